//! Builds a recipe from a training run, verifies that it loads, and times it.

use std::path::Path;
use std::time::Instant;

use ndarray::Array2;
use seedsort_core::error::Result;
use seedsort_core::features::KernelData;
use seedsort_core::limits;
use seedsort_core::recipe::{
    Decision, DetectionConfig, ModelSection, PatchConfig, Recipe, SegmentationConfig, ShapeSection,
    TestVector, TrainingData,
};
use seedsort_core::units::to_f64;
use seedsort_inference::{Engine, Model};

use super::linalg::argmax;
use super::nested_cv::TrainingRun;
use super::predict::Predictor;
use super::quality::assess_quality;
use super::roi_cost::{CameraModel, RoiEstimate};
use super::row_hashes::{compute_row_hash, sample_row_hashes};
use super::samples::Samples;

const TEST_VECTOR_COUNT: usize = 4;
const MAX_TIMED_BATCHES: usize = 9;

/// A verified recipe and the training run that produced it.
pub struct TrainedRecipe {
    /// The recipe, including its test vectors.
    pub recipe: Recipe,
    /// The selected method, fitted model and evaluation results.
    pub training_run: TrainingRun,
    /// The inference engine on which `us_per_kernel` was measured.
    pub engine: Engine,
    /// Microseconds per kernel for preprocessing, outlier detection and inference, in full batches.
    pub us_per_kernel: f64,
    /// Sensor regions and line rate, if a camera model was specified.
    pub roi_estimate: Option<RoiEstimate>,
    /// Warnings for the user.
    pub notes: Vec<String>,
}

/// The parts of a recipe that training does not determine.
pub struct RecipeTemplate {
    /// The recipe's name.
    pub name: String,
    /// Kernel detection settings. `None` if the input had none; they are then estimated.
    pub detection_config: Option<DetectionConfig>,
    /// Patch settings, if the rows are patches and not complete kernels.
    pub patch_config: Option<PatchConfig>,
    /// The `[model]` section.
    pub model: ModelSection,
    /// The `[decision]` section.
    pub decision: Decision,
    /// Whether the spectra are known to be reflectance, as a line measures it.
    pub is_unit_known: bool,
    /// The camera model for which to estimate the line rate, if any.
    pub camera: Option<CameraModel>,
    /// Warnings to add to those from training.
    pub notes: Vec<String>,
}

impl TrainedRecipe {
    /// Builds the recipe and its test vectors, verifies that it loads, and times it on `engine`.
    pub fn new(
        samples: &Samples<'_>,
        training_run: TrainingRun,
        template: RecipeTemplate,
        engine: Option<Engine>,
    ) -> Result<Self> {
        let preprocessing = &training_run.fitted.preprocessing;
        let trained_model = &training_run.fitted.model;
        let mut notes = [&training_run.notes[..], &samples.notes, &template.notes].concat();
        let detection_config = template.detection_config.unwrap_or_else(|| {
            estimate_detection_config(samples, &preprocessing.measured_bands, &mut notes)
        });
        let mut recipe = Recipe::new(
            detection_config,
            preprocessing.spectrum.clone(),
            template.model,
            template.decision,
        );
        recipe.name = template.name;
        recipe.foreign = Some(training_run.outlier_model.clone());

        recipe.regions = template.patch_config;
        recipe.cube = preprocessing.cube;
        recipe.texture = preprocessing.texture.clone();
        recipe.shape = preprocessing
            .shape
            .clone()
            .map(|scaling| ShapeSection { scaling: Some(scaling), ..ShapeSection::default() });

        let sample_indices: Vec<_> = (0..limits::MAX_BATCH_SIZE)
            .map(|index| index * samples.sample_count() / limits::MAX_BATCH_SIZE)
            .collect();
        let spectra = samples.select_spectra(&sample_indices, &preprocessing.measured_bands);
        let reload_recipe = |recipe: &Recipe| {
            Recipe::parse(&serialize_recipe(recipe, &training_run), Path::new("the trained recipe"))
        };
        let mut rten_model =
            Model::new(trained_model.graph.clone(), &reload_recipe(&recipe)?, Some(Engine::Rten))?;
        for spectrum in
            spectra.rows().into_iter().step_by(limits::MAX_BATCH_SIZE / TEST_VECTOR_COUNT)
        {
            let spectrum = spectrum.to_vec();
            recipe.test_vectors.push(TestVector {
                outputs: rten_model.compute_test_vector_outputs(&spectrum)?,
                spectrum,
            });
        }
        recipe.quality = Some(assess_quality(samples, &training_run, &recipe));
        recipe.training_data = Some(TrainingData {
            row_count: samples.sample_count(),
            is_unit_unknown: !template.is_unit_known,
            row_hashes: sample_row_hashes(samples.x.rows().into_iter().map(|spectrum| {
                compute_row_hash(preprocessing.measured_bands.iter().map(|&band| spectrum[band]))
            })),
        });
        let recipe = reload_recipe(&recipe)?;
        let model = Model::new(trained_model.graph.clone(), &recipe, engine)?;
        let required_wavelengths = recipe
            .segment
            .wavelengths()
            .into_iter()
            .map(|rule| rule.wavelength)
            .chain(recipe.spectrum.wavelengths_nm.clone());
        Ok(Self {
            engine: model.engine(),
            us_per_kernel: measure_us_per_kernel(
                Predictor::new(&recipe, model)?,
                &recipe,
                &spectra,
            ),
            roi_estimate: template.camera.map(|camera| camera.estimate_roi(required_wavelengths)),
            recipe,
            training_run,
            notes,
        })
    }
}

/// Returns `recipe` as TOML, after a comment with the options that reproduce it.
pub(crate) fn serialize_recipe(recipe: &Recipe, training_run: &TrainingRun) -> String {
    let body = toml::to_string(recipe).expect("a recipe is serialisable as TOML");
    format!(
        "# Trained by seedsort train {} --seed {}\n{body}",
        training_run.method, training_run.options.seed
    )
}

/// Returns the median prediction time of a batch divided by its size, in microseconds.
fn measure_us_per_kernel(mut predictor: Predictor, recipe: &Recipe, spectra: &Array2<f32>) -> f64 {
    let pixel_count = if recipe.needs_pixels() {
        recipe.segment.kernel_pixels.unwrap_or(KernelData::DEFAULT_PIXEL_COUNT)
    } else {
        0
    };
    let batch: Vec<_> = spectra
        .rows()
        .into_iter()
        .map(|spectrum| KernelData::synthesize(&spectrum.to_vec(), pixel_count))
        .collect();
    let mut seconds = Vec::new();
    while seconds.len() < MAX_TIMED_BATCHES && seconds.iter().sum::<f64>() < 1.0 {
        let batch = batch.clone();
        let start_time = Instant::now();
        predictor.predict(batch);
        seconds.push(start_time.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    1e6 * seconds[(seconds.len() - 1) / 2] / to_f64(spectra.nrows())
}

/// Estimates segmentation settings from the spectra alone. Uses the band with the highest 2nd
/// percentile of reflectance, and half that percentile, clamped to 0.05..=0.5, as the threshold.
fn estimate_detection_config(
    samples: &Samples<'_>,
    measured_bands: &[usize],
    notes: &mut Vec<String>,
) -> DetectionConfig {
    notes.push(if samples.source.has_wavelengths() {  "The input has no belt background, so [segment] is an estimate, and a line refuses this recipe. Give --segment a recipe for this belt, or check the kernels with `replay` and then delete segment.estimated." } else {  "The bands have no wavelengths, so this recipe can predict on such tables, but cannot sort on a line." }.to_owned());
    let compute_second_percentile = |&band: &usize| {
        let mut values = samples.x.column(band).to_vec();
        let rank = samples.sample_count() / 50;
        let (_, percentile, _) = values.select_nth_unstable_by(rank, f32::total_cmp);
        f64::from(*percentile)
    };
    let second_percentile: Vec<_> = measured_bands.iter().map(compute_second_percentile).collect();
    let best_index = argmax(second_percentile.iter().copied());
    let threshold = Some(((50.0 * second_percentile[best_index]).round() / 100.0).clamp(0.05, 0.5));
    let wavelength_nm = Some(samples.wavelengths[measured_bands[best_index]]);
    DetectionConfig::new(
        None,
        SegmentationConfig {
            wavelength_nm,
            threshold,
            min_pixels: 10,
            is_estimated: true,
            ..SegmentationConfig::default()
        },
    )
}
