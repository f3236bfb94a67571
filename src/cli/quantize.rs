//! `seedsort quantize`: writes an int8 copy of a recipe, and lists the decisions that change.

use std::fmt;
use std::path::{Path, PathBuf};

use prost::Message;
use seedsort_core::error::Result;
use seedsort_core::limits;
use seedsort_core::recipe::Recipe;
use seedsort_inference::{Engine, Model, file, int8, onnx};
use seedsort_io::atomic_write::AtomicDirectory;
use seedsort_io::envi::locate_capture;
use seedsort_io::recipe_file::{canonicalize_recipe_path, load_recipe};
use seedsort_io::table::{format_truncated_list, is_table};
use seedsort_runtime::InferenceTiming;
use seedsort_training::extract::{ExtractedDataset, InputCapture};
use seedsort_training::predict::Prediction;
use serde::Serialize;

use super::GlobalOptions;
use super::dataset_args::{DatasetArgs, LoadedDataset, build_prediction_rows, extract_dataset};

const MODEL_FILE: &str = "model.onnx";

/// Arguments of `seedsort quantize`.
#[derive(clap::Args)]
pub struct QuantizeArgs {
    /// Recipe directory
    recipe: PathBuf,
    /// Calibration data covering every class: a capture, a table, or a directory with one
    /// subdirectory per class
    seed: PathBuf,
    /// Output directory for the int8 recipe; must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    source: DatasetArgs,
}

#[derive(Serialize)]
struct QuantizationReport {
    rows: usize,
    calibrated_on: usize,
    changed: usize,
    newly_accepted: Vec<String>,
    newly_rejected: Vec<String>,
    largest_score_change: f64,
    float_us_per_kernel: f64,
    int8_us_per_kernel: f64,
    engine: Engine,
}

impl QuantizeArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        let recipe = load_recipe(&self.recipe)?;
        let engine = Engine::select(options.engine)?;
        let mut models = Model::load_per_core(&recipe, engine, usize::MAX)?;
        let output_directory = AtomicDirectory::create_new(&self.out, "--out")?;
        let extraction_options = self.source.build_extraction_options(&recipe);
        let (spectra, cubes) = if !is_table(&self.seed) && locate_capture(&self.seed).is_ok() {
            let capture_options = self.source.load_capture_options()?;
            let captures =
                InputCapture::from_paths(std::slice::from_ref(&self.seed), &capture_options)?;
            let ExtractedDataset { spectra, cubes, .. } =
                extract_dataset(&self.seed, &captures, &capture_options, extraction_options)?;
            (spectra, cubes)
        } else {
            let LoadedDataset { spectra, cubes, .. } =
                self.source.load_dataset(&self.seed, extraction_options, None, None)?;
            (spectra, cubes)
        };
        let rows = build_prediction_rows(&recipe, &spectra, &cubes)?;
        let row_count = spectra.table.row_count();
        let float_us_per_kernel =
            InferenceTiming::measure_us_per_kernel(&mut models[0], &recipe, limits::MAX_BATCH_SIZE);
        let float_predictions = rows.predict(&recipe, models)?;

        // Calibrate on at most every second row, so that the rest are held out. Exclude outliers
        // and uncertain detections, because one extreme value would widen the quantization step.
        let is_valid_row = |&row: &usize| {
            spectra.get_uncertainty(row).is_empty()
                && float_predictions[row].reason.is_none_or(|reason| !reason.is_uncertain())
        };
        let calibration_rows: Vec<_> = (0..row_count)
            .filter(is_valid_row)
            .step_by(row_count.div_ceil(limits::MAX_CALIBRATION_ROWS).max(2))
            .collect();
        let calibration_kernels = calibration_rows.iter().map(|&row| rows.build_kernel_data(row));
        let path = recipe.model_path();
        let graph = int8::quantize(file::read(&path)?, &recipe, engine, calibration_kernels)
            .map_err(|error| error.at(&path))?;
        output_directory.write_file(MODEL_FILE, graph.encode_to_vec())?;
        let quantized_recipe = build_quantized_recipe(
            &recipe,
            graph,
            engine,
            &output_directory.get_temporary_path("recipe.toml"),
        )?;
        output_directory.write_file(
            "recipe.toml",
            toml::to_string(&quantized_recipe).expect("a recipe serialises to TOML"),
        )?;
        let mut models = Model::load_per_core(&quantized_recipe, engine, usize::MAX)?;
        let int8_us_per_kernel = InferenceTiming::measure_us_per_kernel(
            &mut models[0],
            &quantized_recipe,
            limits::MAX_BATCH_SIZE,
        );
        let int8_predictions = rows.predict(&quantized_recipe, models)?;
        output_directory.publish()?;

        let list_changed_rows = |accepting: &[Prediction], rejecting: &[Prediction]| {
            (0..row_count)
                .filter(|&row| spectra.get_uncertainty(row).is_empty())
                .filter(|&row| accepting[row].reason.is_none() && rejecting[row].reason.is_some())
                .map(|row| spectra.table.describe_row(row))
                .collect::<Vec<_>>()
        };
        let newly_accepted = list_changed_rows(&int8_predictions, &float_predictions);
        let newly_rejected = list_changed_rows(&float_predictions, &int8_predictions);
        let compute_score_change = |(a, b): (&Prediction, &Prediction)| {
            Some((a.classification.as_ref()?.score - b.classification.as_ref()?.score).abs())
        };
        options.print_result(&QuantizationReport {
            rows: row_count,
            calibrated_on: calibration_rows.len(),
            changed: newly_accepted.len() + newly_rejected.len(),
            newly_accepted,
            newly_rejected,
            largest_score_change: float_predictions
                .iter()
                .zip(&int8_predictions)
                .filter_map(compute_score_change)
                .fold(0.0, f64::max),
            float_us_per_kernel,
            int8_us_per_kernel,
            engine,
        })
    }
}

/// Returns a copy of `recipe` at `path`, with test vectors recomputed for `graph`. A cascade's slow
/// recipe is referenced, not copied.
fn build_quantized_recipe(
    recipe: &Recipe,
    graph: onnx::Model,
    engine: Engine,
    path: &Path,
) -> Result<Recipe> {
    let mut quantized_recipe = Recipe {
        name: format!("{} int8", recipe.name).trim().to_owned(),
        path: path.to_owned(),
        test_vectors: Vec::new(),
        ..recipe.clone()
    };
    quantized_recipe.model.file = MODEL_FILE.into();
    if let Some((cascade, slow)) =
        quantized_recipe.cascade.as_mut().zip(recipe.iter_stages().nth(1))
    {
        cascade.recipe = canonicalize_recipe_path(&slow.path);
    }
    let mut model = Model::new(graph, &quantized_recipe, Some(engine))?;
    quantized_recipe.test_vectors.clone_from(&recipe.test_vectors);
    for vector in &mut quantized_recipe.test_vectors {
        vector.outputs = model.compute_test_vector_outputs(&vector.spectrum)?;
    }
    Ok(quantized_recipe)
}

impl fmt::Display for QuantizationReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            rows: row_count,
            calibrated_on: calibration_row_count,
            changed: changed_count,
            engine,
            float_us_per_kernel: float_us,
            int8_us_per_kernel: int8_us,
            ..
        } = self;
        writeln!(f, "rows          {row_count}, of which {calibration_row_count} calibrated it")?;
        writeln!(
            f,
            "changed       {changed_count} decisions, and no score by over {:.4}",
            self.largest_score_change
        )?;
        for (title, locations) in
            [("now accepted", &self.newly_accepted), ("now rejected", &self.newly_rejected)]
        {
            if !locations.is_empty() {
                writeln!(
                    f,
                    "{title}  {}: {}",
                    locations.len(),
                    format_truncated_list(locations).replace(char::is_control, " ")
                )?;
            }
        }
        writeln!(f, "us a kernel   {int8_us:.1} in 8 bits, and {float_us:.1} before, on {engine}")?;
        if int8_us >= float_us {
            writeln!(
                f,
                "\nThe int8 model is no faster on this computer and engine. Keep the original recipe."
            )?;
        }
        Ok(())
    }
}
