//! `seedsort predict`: applies a recipe to each row of a table, or to each kernel in a directory.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use seedsort_core::error::Result;
use seedsort_core::recipe::Output;
use seedsort_core::sorting::SortOutcome;
use seedsort_inference::{Engine, Model};
use seedsort_io::recipe_file::load_recipe;
use seedsort_io::table::{Spectra, TableWriter, escape_formula, is_same_name};
use seedsort_training::metrics::Metrics;
use seedsort_training::predict::{Prediction, TrainingOverlap, score_predictions};
use seedsort_training::{LabelColumns, Samples};
use serde::Serialize;

use super::GlobalOptions;
use super::dataset_args::{DatasetArgs, LoadedDataset, build_prediction_rows};
use super::output::write_notes;

const COLUMNS: [&str; 4] = ["class", "score", "fate", "reason"];
const NO_DECISION_NOTE: &str = "The recipe has no [decision], so no row is accepted or rejected. To add one, train with --reject, --below or --above.";

/// Arguments of `seedsort predict`.
#[derive(clap::Args)]
pub struct PredictArgs {
    /// Recipe directory
    recipe: PathBuf,
    /// A CSV, TSV or XLSX table, or a directory with one subdirectory of captures or cubes per
    /// class
    table: PathBuf,
    /// The table's column of true classes or values, to score against
    #[arg(long, value_name = "COL")]
    label: Option<String>,
    /// Write each row's non-spectral columns, followed by its class and score
    #[arg(long, value_name = "OUT.csv")]
    out: Option<PathBuf>,
    /// Score only the rows that have a label
    #[arg(long)]
    skip_unlabelled: bool,
    #[command(flatten)]
    source: DatasetArgs,
}

#[derive(Serialize)]
struct PredictionReport {
    rows: usize,
    /// `None` if the recipe has no decision, as is `rejected`.
    accepted: Option<usize>,
    rejected: Option<usize>,
    reasons: BTreeMap<String, usize>,
    #[serde(flatten)]
    metrics: Metrics,
    engine: Engine,
    notes: Vec<String>,
    /// The rows that the recipe was trained on. `None` if it does not record them.
    training_rows: Option<usize>,
}

impl PredictArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        let recipe = load_recipe(&self.recipe)?;
        let engine = Engine::select(options.engine)?;
        let models = Model::load_per_core(&recipe, engine, usize::MAX)?;
        let LoadedDataset { spectra, cubes, label_column, mut notes, .. } =
            self.source.load_dataset(
                &self.table,
                self.source.build_extraction_options(&recipe),
                self.label.as_deref(),
                None,
            )?;
        let rows = build_prediction_rows(&recipe, &spectra, &cubes)?;
        let predictions = rows.predict(&recipe, models)?;
        let training_overlap = rows.find_training_overlap(&recipe);
        notes.extend(training_overlap.as_ref().and_then(describe_training_overlap));
        let has_decision = !recipe.decision.is_empty();
        if !has_decision {
            notes.push(NO_DECISION_NOTE.to_owned());
        }

        let mut metrics = None;
        if let Some(label_column) = &label_column {
            let is_regression = Some(recipe.model.output == Output::Value);
            let mut samples = Samples::new(
                &spectra,
                LabelColumns {
                    label: label_column,
                    group: None,
                    is_regression,
                    skip_unlabelled: self.skip_unlabelled,
                },
            )?;
            notes.append(&mut samples.notes);
            // Without `--label`, subdirectory names that are not the recipe's classes are no error.
            match score_predictions(&mut samples, &recipe, &predictions) {
                Err(error) if self.label.is_none() => {
                    notes.push(format!("Nothing is scored: {}.", error.cause()))
                }
                score_result => metrics = score_result?,
            }
            let unsure_rows: Vec<_> = (0..predictions.len())
                .filter(|&row| predictions[row].is_unsure_value(&recipe))
                .collect();
            if !unsure_rows.is_empty() {
                notes.push(format!(
                    "{} unsure, and excluded from the RMSE: {}.",
                    unsure_rows.len(),
                    spectra.table.describe_rows(&unsure_rows)
                ));
            }
        }
        let unclassified_rows: Vec<_> = (0..predictions.len())
            .filter(|&row| predictions[row].classification.is_none())
            .collect();
        if !unclassified_rows.is_empty() {
            notes.push(format!(
                "These have no prediction, and are not scored: {}.",
                spectra.table.describe_rows(&unclassified_rows)
            ));
        }
        let reasons: Vec<_> = predictions
            .iter()
            .enumerate()
            .map(|(row, prediction)| get_reject_reason(&spectra, row, prediction))
            .collect();
        if let Some(path) = &self.out {
            let input_paths = [vec![self.table.clone()], recipe.get_file_paths()].concat();
            write_predictions(
                TableWriter::create(path, "--out", &input_paths)?,
                &spectra,
                &predictions,
                &reasons,
                has_decision,
            )?;
        }
        let mut reason_counts = BTreeMap::new();
        for reason in reasons.into_iter().flatten() {
            *reason_counts.entry(reason).or_default() += 1;
        }
        let row_count = predictions.len();
        let rejected_count: usize = reason_counts.values().sum();
        options.print_result(&PredictionReport {
            rows: row_count,
            accepted: has_decision.then_some(row_count - rejected_count),
            rejected: has_decision.then_some(rejected_count),
            reasons: reason_counts,
            metrics: metrics.unwrap_or_default(),
            engine,
            notes,
            training_rows: training_overlap.map(|overlap| overlap.row_count),
        })
    }
}

/// Returns a warning if any row was in the training data.
fn describe_training_overlap(overlap: &TrainingOverlap) -> Option<String> {
    let qualifier = if overlap.is_lower_bound { "At least " } else { "" };
    (overlap.row_count > 0).then(|| {
        format!(
            "{qualifier}{} of these rows were in the training data, so a score on them is optimistic.",
            overlap.row_count
        )
    })
}

/// Returns the reject reason of `row`. As on a live line, an uncertain detection takes precedence
/// over the prediction.
fn get_reject_reason(spectra: &Spectra, row: usize, prediction: &Prediction) -> Option<String> {
    let uncertainty =
        Some(spectra.get_uncertainty(row)).filter(|uncertainty| !uncertainty.is_empty());
    uncertainty.map(escape_formula).or(prediction.reason.map(|reason| reason.to_string()))
}

fn write_predictions(
    mut writer: TableWriter,
    spectra: &Spectra,
    predictions: &[Prediction],
    reasons: &[Option<String>],
    has_decision: bool,
) -> Result<()> {
    let Spectra { table, non_band_columns: metadata_columns, .. } = spectra;
    table.check_columns_decoded(metadata_columns.iter().copied())?;
    let format_header = |&column: &usize| match &table.columns[column] {
        name if COLUMNS.iter().any(|output_column| is_same_name(output_column, name)) => {
            format!("given_{name}")
        }
        name => escape_formula(name),
    };
    writer.write_row((metadata_columns.iter().map(format_header).collect::<Vec<_>>(), COLUMNS))?;
    for (row, (Prediction { classification, .. }, reason)) in
        predictions.iter().zip(reasons).enumerate()
    {
        let outcome = if reason.is_some() { SortOutcome::Rejected } else { SortOutcome::Accepted };
        writer.write_row((
            metadata_columns
                .iter()
                .map(|&column| escape_formula(table.cell(row, column)))
                .collect::<Vec<_>>(),
            classification
                .as_ref()
                .and_then(|classification| classification.class.as_deref())
                .map(escape_formula),
            classification.as_ref().map(|classification| format!("{:.6}", classification.score)),
            has_decision.then_some(outcome),
            reason,
        ))?;
    }
    writer.publish()
}

impl fmt::Display for PredictionReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows: row_count, metrics, .. } = self;
        write!(f, "rows          {row_count}")?;
        if let Some((accepted_count, rejected_count)) = self.accepted.zip(self.rejected) {
            write!(f, ": {accepted_count} accepted, {rejected_count} rejected")?;
        }
        writeln!(f)?;
        let reasons: Vec<_> =
            self.reasons.iter().map(|(reason, count)| format!("{reason} {count}")).collect();
        if !reasons.is_empty() {
            writeln!(f, "reasons       {}", reasons.join(", "))?;
        }
        write!(f, "{metrics}")?;
        write_notes(f, &self.notes)
    }
}
