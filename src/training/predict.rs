//! Applies a recipe to measured spectra, with the sorter's preprocessing, model and decision rule.

use ndarray::Array2;
use seedsort_core::error::Result;
use seedsort_core::features::{FeatureExtractor, KernelData, SpectrumCheck};
use seedsort_core::limits;
use seedsort_core::pipeline::InferenceRequest;
use seedsort_core::recipe::{Output, Recipe, Shape, ShapeSection};
use seedsort_core::sorting::{Classification, DecisionRule, RejectReason};
use seedsort_core::units::KernelId;
use seedsort_core::vision::{BandResampler, Cube};
use seedsort_inference::{Classifier, Model};
use seedsort_io::parallel::parallel_map;
use seedsort_io::table::{CategoricalColumn, Spectra};

use super::metrics::{Metrics, Predictions};
use super::row_hashes::{MAX_ROW_HASHES, compute_row_hash};
use super::samples::{Samples, Target};

/// Classifies batches of kernels with one recipe and model.
pub(crate) struct Predictor {
    feature_extractor: FeatureExtractor,
    /// Number of leading bands of `KernelData::spectrum` that `feature_extractor` takes.
    band_count: usize,
    shape: Option<ShapeSection>,
    model: Model,
    rule: DecisionRule,
}

/// The result for one kernel.
pub struct Prediction {
    /// The decision rule's result. `None` if the spectrum or the model output is invalid.
    pub classification: Option<Classification>,
    /// The reject reason, or `None` if the kernel is accepted.
    pub reason: Option<RejectReason>,
    /// One probability per class, or the single regression value.
    probabilities: Vec<f64>,
}

/// The rows whose spectrum is that of one of a recipe's training rows.
pub struct TrainingOverlap {
    /// The number of rows that matched a stored hash.
    pub row_count: usize,
    /// Whether the recipe stores the hashes of only some of its training rows.
    pub is_lower_bound: bool,
}

impl Prediction {
    /// Returns whether the output is a value predicted for an outlier. Such an extrapolation is
    /// unbounded, so one would dominate the RMSE.
    pub fn is_unsure_value(&self, recipe: &Recipe) -> bool {
        recipe.model.output == Output::Value && self.reason == Some(RejectReason::Unsure)
    }
}

/// The rows of a table, with the recipe's wavelengths mapped to its bands.
pub struct PredictionInput<'a> {
    spectra: &'a Spectra,
    /// The source bands of `resampler`.
    bands: Vec<usize>,
    resampler: BandResampler,
    cubes: &'a [Cube],
    shapes: Vec<Shape>,
}

impl<'a> PredictionInput<'a> {
    /// Fails if `spectra` lacks a wavelength of `recipe`. `cubes` and `shapes` must have one entry
    /// per row if the recipe uses them.
    pub fn new(
        recipe: &Recipe,
        spectra: &'a Spectra,
        cubes: &'a [Cube],
        shapes: Vec<Shape>,
    ) -> Result<Self> {
        let resampler =
            BandResampler::new(&spectra.wavelengths, &recipe.get_targets(), "the recipe")
                .map_err(|error| error.at(&spectra.table.path))?;
        let bands = resampler.get_source_bands().iter().map(|band| band.0).collect();
        Ok(Self { spectra, bands, resampler, cubes, shapes })
    }

    /// Returns the spectrum, shape and pixels of `row`, restricted to the recipe's bands.
    pub fn build_kernel_data(&self, row: usize) -> KernelData {
        let cube = self.cubes.get(row).filter(|cube| !cube.mask.is_empty());
        let spectrum = self.bands.iter().map(|&band| self.spectra.values[[row, band]]).collect();
        let resample_cube = |cube: &Cube| {
            let Cube { planes, mask } = cube.select_bands(&self.bands);
            Cube { planes: self.resampler.resample_array(planes), mask }
        };
        KernelData {
            spectrum: self.resampler.resample_array::<ndarray::Ix1>(spectrum).to_vec(),
            shape: self.shapes.get(row).copied().unwrap_or_default(),
            cube: cube.map(resample_cube).unwrap_or_default(),
        }
    }

    /// Counts the rows that `recipe` was trained on. Returns `None` if it has no `[training_data]`.
    pub fn find_training_overlap(&self, recipe: &Recipe) -> Option<TrainingOverlap> {
        let training_data = recipe.training_data.as_ref()?;
        let band_count = recipe.spectrum.wavelengths_nm.len();
        let is_training_row = |&row: &usize| {
            let spectrum = self.build_kernel_data(row).spectrum.into_iter().take(band_count);
            training_data.row_hashes.contains(&compute_row_hash(spectrum))
        };
        Some(TrainingOverlap {
            row_count: (0..self.spectra.table.row_count()).filter(is_training_row).count(),
            is_lower_bound: training_data.row_count > MAX_ROW_HASHES,
        })
    }

    /// Predicts all rows, in parallel over `models`. Partitions are multiples of the batch size, so
    /// the batches do not depend on the number of models.
    pub fn predict(&self, recipe: &Recipe, models: Vec<Model>) -> Result<Vec<Prediction>> {
        // The decision's score selects a kernel's patch, and the kernels of a second stage.
        if recipe.regions.is_some() || recipe.cascade.is_some() {
            recipe.require_decision()?;
        }
        let rows: Vec<_> = (0..self.spectra.table.row_count()).collect();
        let partitions = rows.chunks(
            rows.len().div_ceil(models.len()).max(1).next_multiple_of(limits::MAX_BATCH_SIZE),
        );
        let predicted = parallel_map(models.into_iter().zip(partitions), |(model, partition)| {
            let mut predictor = Predictor::new(recipe, model)?;
            let predict = |batch: &[usize]| {
                predictor.predict(batch.iter().map(|&row| self.build_kernel_data(row)).collect())
            };
            Ok(partition.chunks(limits::MAX_BATCH_SIZE).flat_map(predict).collect::<Vec<_>>())
        });
        Ok(predicted.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

impl Predictor {
    /// Creates a predictor. Fails if the recipe's feature settings are invalid.
    pub(crate) fn new(recipe: &Recipe, model: Model) -> Result<Self> {
        Ok(Self {
            feature_extractor: FeatureExtractor::new(recipe)?,
            band_count: recipe.spectrum.wavelengths_nm.len(),
            shape: recipe.shape.clone(),
            model,
            rule: DecisionRule::new(recipe),
        })
    }

    /// Returns one prediction per kernel. In a cascade, uncertain kernels go to the second stage.
    pub(crate) fn predict(&mut self, kernels: Vec<KernelData>) -> Vec<Prediction> {
        let mut predictions = Vec::new();
        let mut requests = Vec::new();
        for (kernel_data, index) in kernels.into_iter().zip(0..) {
            let mut values = Vec::new();
            let spectrum_check = self
                .feature_extractor
                .extract_features(&kernel_data.spectrum[..self.band_count], &mut values);
            let fails_shape_limits =
                self.shape.as_ref().is_some_and(|rules| rules.rejects(kernel_data.shape));
            let reason = (spectrum_check == SpectrumCheck::Outlier)
                .then_some(RejectReason::Unsure)
                .or(fails_shape_limits.then_some(RejectReason::Shape));
            predictions.push(Prediction {
                classification: None,
                reason,
                probabilities: Vec::new(),
            });
            if spectrum_check != SpectrumCheck::NonFinite {
                requests.push(InferenceRequest {
                    kernel: KernelId(index),
                    features: values,
                    kernel_data: Box::new(kernel_data),
                    ..InferenceRequest::default()
                });
            }
        }
        while !requests.is_empty() {
            self.model.classify(&mut requests);
            requests.retain_mut(|request| {
                let prediction = &mut predictions[az::cast::<u64, usize>(request.kernel.0)];
                let rule = self.rule.select_stage(request.is_slow);
                prediction.classification =
                    rule.classify(request.result.get_outputs().unwrap_or_default());
                prediction.probabilities = rule.probabilities().to_vec();
                let needs_second_stage = prediction.reason.is_none()
                    && prediction
                        .classification
                        .as_ref()
                        .is_some_and(|classification| rule.is_uncertain(classification));
                request.is_slow = needs_second_stage;
                needs_second_stage
            });
        }
        for Prediction { classification, reason, .. } in &mut predictions {
            *reason = match classification {
                Some(classification) => reason
                    .iter()
                    .copied()
                    .chain(classification.outlet.map(|_| RejectReason::Class))
                    .min(),
                None => Some(RejectReason::Error),
            };
        }
        predictions
    }
}

/// Reindexes the classes of `samples` to the recipe's order, and computes metrics over the samples
/// that were classified, except unsure values. Returns `None` if there are none; fails on a class
/// not in the recipe.
pub fn score_predictions(
    samples: &mut Samples<'_>,
    recipe: &Recipe,
    predictions: &[Prediction],
) -> Result<Option<Metrics>> {
    if let Target::Classes(table_classes) = &samples.target {
        let mut recipe_classes =
            CategoricalColumn { categories: recipe.model.classes.clone(), codes: Vec::new() };
        let class_indices: Vec<_> =
            table_classes.categories.iter().map(|name| recipe_classes.position(name)).collect();
        for (&class, &row) in table_classes.codes.iter().zip(&samples.rows) {
            recipe_classes.codes.push(class_indices[class].ok_or_else(|| {
                let problem = format!(
                    "holds `{}`, which is none of the recipe's classes",
                    table_classes.categories[class]
                );
                let remedy = format!(
                    "correct it to one of: {}; or omit --label",
                    recipe_classes.categories.join(", ")
                );
                samples.source.table.make_cell_error(row, samples.label_column, &problem, &remedy)
            })?);
        }
        samples.target = Target::Classes(recipe_classes);
    }
    let get_prediction = |sample: usize| &predictions[samples.rows[sample]];
    let classified_samples: Vec<_> = (0..samples.sample_count())
        .filter(|&sample| get_prediction(sample).classification.is_some())
        .filter(|&sample| !get_prediction(sample).is_unsure_value(recipe))
        .collect();
    let shape = (classified_samples.len(), samples.classes().len().max(1));
    let outputs = Array2::from_shape_fn(shape, |(row, class)| {
        get_prediction(classified_samples[row]).probabilities[class]
    });
    Ok((!classified_samples.is_empty())
        .then(|| Metrics::compute(samples, &Predictions { samples: classified_samples, outputs })))
}
