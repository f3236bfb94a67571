//! The result that `seedsort train` prints.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use seedsort_core::recipe::{Decision, Quality};
use seedsort_core::units::Wavelength;
use seedsort_inference::Engine;
use seedsort_training::method::Method;
use seedsort_training::metrics::{Metrics, format_percent};
use seedsort_training::roi_cost::RoiEstimate;
use seedsort_training::{Samples, ThresholdTradeoff, TrainedRecipe, Trial};
use serde::{Serialize, Serializer};

use crate::cli::output::write_notes;

/// The quality, scores, method and speed of a trained recipe.
#[derive(Serialize)]
pub(super) struct TrainReport<'a> {
    quality: &'a Option<Quality>,
    #[serde(flatten)]
    metrics: &'a Metrics,
    optimistic: bool,
    unsure: f64,
    rows: usize,
    groups: Option<usize>,
    classes: &'a [String],
    #[serde(flatten)]
    method: &'a Method,
    /// The wavelengths that the model uses as features.
    wavelengths_nm: Vec<Wavelength>,
    /// The number of bands that must be measured to compute those features.
    measured_bands: usize,
    #[serde(serialize_with = "serialize_decision")]
    decision: &'a Decision,
    us_per_kernel: f64,
    engine: Engine,
    readout: &'a Option<RoiEstimate>,
    trials: &'a [Trial],
    notes: &'a [String],
    recipe: &'a Path,
    seconds: f64,
    #[serde(skip)]
    tradeoff: Option<String>,
}

impl<'a> TrainReport<'a> {
    /// Describes `trained_recipe`, which took `elapsed` and was saved in `recipe_directory`.
    pub fn new(
        trained_recipe: &'a TrainedRecipe,
        samples: &'a Samples<'_>,
        recipe_directory: &'a Path,
        elapsed: Duration,
    ) -> Self {
        let TrainedRecipe { recipe, training_run, engine, us_per_kernel, roi_estimate, notes } =
            trained_recipe;
        Self {
            quality: &recipe.quality,
            metrics: &training_run.metrics,
            optimistic: training_run.is_optimistic,
            unsure: training_run.unsure_fraction,
            rows: samples.sample_count(),
            groups: samples.groups.as_ref().map(|groups| groups.categories.len()),
            classes: samples.classes(),
            method: &training_run.method,
            wavelengths_nm: training_run
                .fitted
                .preprocessing
                .bands
                .iter()
                .map(|&band| samples.wavelengths[band])
                .collect(),
            measured_bands: recipe.spectrum.wavelengths_nm.len(),
            decision: &recipe.decision,
            us_per_kernel: *us_per_kernel,
            engine: *engine,
            readout: roi_estimate,
            trials: &training_run.trials,
            notes,
            recipe: recipe_directory,
            seconds: elapsed.as_secs_f64(),
            tradeoff: ThresholdTradeoff::compute(
                samples,
                &training_run.predictions,
                &recipe.decision,
            )
            .format_summary(),
        }
    }
}

/// Serializes an empty decision as null.
fn serialize_decision<S: Serializer>(
    decision: &Decision,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    (!decision.is_empty()).then_some(decision).serialize(serializer)
}

impl fmt::Display for TrainReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { metrics, method, measured_bands, us_per_kernel, engine, .. } = self;
        if let Some(quality) = self.quality {
            writeln!(f, "quality       {}", quality.grade)?;
            for reason in &quality.reasons {
                writeln!(f, "              {}", reason.replace(char::is_control, " "))?;
            }
        }
        write!(f, "{metrics}")?;
        writeln!(f, "method        {method}")?;
        writeln!(f, "bands         {} used, {measured_bands} measured", self.wavelengths_nm.len())?;
        writeln!(f, "rejects       {}", self.decision.to_string().replace(char::is_control, " "))?;
        if let Some(tradeoff) = &self.tradeoff {
            writeln!(f, "              {tradeoff}")?;
        }
        writeln!(f, "unsure        {} of the held-out rows", format_percent(self.unsure))?;
        writeln!(f, "speed         {us_per_kernel:.1} us per kernel, on {engine}")?;
        if let Some(roi_estimate) = self.readout {
            writeln!(f, "camera        {roi_estimate}")?;
        }
        writeln!(f, "report        {}", self.recipe.join("report.html").display())?;
        write_notes(f, self.notes)
    }
}
