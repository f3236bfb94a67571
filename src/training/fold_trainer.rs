//! Fits methods to the training rows of one split and predicts its test rows, which no fit uses.

use std::time::Duration;

use ndarray::{Array2, Axis, s};
use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_core::features::append_cube;

use super::fold::Fold;
use super::graph_builder::TrainedModel;
use super::method::{Method, Stage};
use super::method_spec::MethodSpec;
use super::metrics::Predictions;
use super::network::ImageSource;
use super::preprocessing::PreprocessingMethod;
use super::roi_cost::CameraModel;
use super::samples::Samples;
use super::select::compute_explained_variance;
use super::stage_cache::{FittedPreprocessing, StageCache};
use super::training_set::{FitOptions, TrainingSet};

/// Cost of reading one sensor row, in multiplications.
const SENSOR_ROW_COST: usize = 10_000;
/// Number of cubes per inference batch.
const CUBE_BATCH_SIZE: usize = 256;

/// Fits and evaluates methods on one train/test split.
pub struct FoldTrainer<'a> {
    stages: StageCache<'a>,
}

/// A method fitted to the training rows, with its predictions for the test rows.
pub struct FittedPipeline {
    /// The fitted stages before the model.
    pub preprocessing: FittedPreprocessing,
    /// The trained model.
    pub(crate) model: TrainedModel,
    /// Predictions for the test rows.
    pub predictions: Predictions,
    /// Total model time for the test rows.
    pub(crate) inference_time: Duration,
    /// Approximate cost per kernel from sensor readout to classification, in multiplications.
    pub(crate) cost: usize,
}

/// A trained model and its outputs for the test rows.
struct ModelFit {
    model: TrainedModel,
    /// Test rows x `Fold::present_classes`.
    test_outputs: Array2<f64>,
    inference_time: Duration,
}

impl<'a> FoldTrainer<'a> {
    /// Creates a trainer for one split. With `camera`, only the selected bands are measured.
    pub fn new(
        samples: &'a Samples<'a>,
        train_samples: &[usize],
        test_samples: &[usize],
        camera: Option<CameraModel>,
    ) -> Self {
        Self { stages: StageCache::new(Fold::new(samples, train_samples, test_samples), camera) }
    }

    /// Fits `method` to the training rows and predicts the test rows.
    pub fn fit(&mut self, method: &Method, fit_options: FitOptions) -> Result<FittedPipeline> {
        fit_options.check_deadline()?;
        let class_count = self.stages.fold.samples.classes().len();
        if self.stages.fold.train_count() == 0 {
            bail!(Training, "a split leaves no training rows", "add rows from more groups");
        }
        if class_count > 0 && self.stages.fold.present_classes.len() < 2 {
            return Err(Error::new(
                ErrorKind::Training,
                "a split leaves only one class in the training rows",
                "add groups to every class",
            ));
        }
        self.stages.run_stages(
            &method.build_stages(self.stages.camera.is_some(), &self.stages.fold.samples.auxiliary),
            fit_options,
        )?;
        let preprocessing = &self.stages.last_output().preprocessing;
        let ModelFit { model, test_outputs, inference_time } = match preprocessing.cube {
            Some(cube) => self.fit_cubes(method, cube.pixels, fit_options)?,
            None => self.fit_features(method, fit_options)?,
        };
        let fold = &self.stages.fold;
        let mut outputs = Array2::zeros((test_outputs.nrows(), class_count.max(1)));
        for (&class, class_outputs) in fold.present_classes.iter().zip(test_outputs.columns()) {
            outputs.column_mut(class).assign(&class_outputs);
        }
        let sensor_row_count = self.stages.camera.map_or(0, |camera| {
            camera.estimate_roi(preprocessing.spectrum.wavelengths_nm.clone()).row_count
        });
        Ok(FittedPipeline {
            cost: preprocessing.cost + model.cost + SENSOR_ROW_COST * sensor_row_count,
            preprocessing: preprocessing.clone(),
            model,
            predictions: Predictions { samples: fold.test_samples().to_vec(), outputs },
            inference_time,
        })
    }

    /// Fits the model to the feature vectors of the last stage.
    fn fit_features(&self, method: &Method, fit_options: FitOptions) -> Result<ModelFit> {
        let model = method.model.fit(self.stages.training_set(), fit_options)?;
        let test_x = self.stages.last_output().x.slice(s![self.stages.fold.train_count().., ..]);
        let (test_outputs, inference_time) = model.predict(test_x)?;
        Ok(ModelFit { model, test_outputs, inference_time })
    }

    /// Fits the model to cubes of `side` x `side` pixels, which are preprocessed on demand.
    fn fit_cubes(&self, method: &Method, side: usize, fit_options: FitOptions) -> Result<ModelFit> {
        let fold = &self.stages.fold;
        let mut preprocessor = self.stages.build_preprocessor()?;
        let bands = &self.stages.last_output().preprocessing.measured_bands;
        let plane_count = preprocessor.feature_count();
        let mut append_image = |row: usize, out: &mut Vec<f32>| {
            append_cube(
                &mut preprocessor,
                fold.samples.get_cube(fold.rows[row], bands).view(),
                side,
                out,
            )
        };
        let model = method.model.fit_image_network(
            ImageSource { plane_count, side, append_image: &mut append_image, y: fold.y.view() },
            fit_options,
        )?;
        let mut test_outputs = Array2::zeros((0, fold.y.ncols()));
        let mut inference_time = Duration::ZERO;
        let mut cubes = Vec::new();
        for batch_start in (fold.train_count()..fold.rows.len()).step_by(CUBE_BATCH_SIZE) {
            cubes.clear();
            (batch_start..fold.rows.len())
                .take(CUBE_BATCH_SIZE)
                .for_each(|row| append_image(row, &mut cubes));
            let (outputs, batch_time) = model.predict_flat(&cubes)?;
            test_outputs
                .append(Axis(0), outputs.view())
                .expect("every batch has the same output count");
            inference_time += batch_time;
        }
        Ok(ModelFit { model, test_outputs, inference_time })
    }

    /// Fits `steps` and returns the transformed training rows.
    pub(crate) fn preprocess_training_set(
        &mut self,
        steps: &[MethodSpec<PreprocessingMethod>],
    ) -> Result<TrainingSet<'_>> {
        self.stages.run_stages(
            &steps.iter().copied().map(Stage::Preprocess).collect::<Vec<_>>(),
            FitOptions::default(),
        )?;
        Ok(self.stages.training_set())
    }

    /// Returns the fraction of each band's variance that the labels explain, after `steps`.
    pub(crate) fn compute_explained_variance(
        &mut self,
        steps: &[MethodSpec<PreprocessingMethod>],
    ) -> Result<Vec<f64>> {
        Ok(compute_explained_variance(self.preprocess_training_set(steps)?).to_vec())
    }
}
