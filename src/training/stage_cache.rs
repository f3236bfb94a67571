//! Fits the stages that precede the model to the training rows of one fold, and applies them to
//! all its rows. Consecutive methods with a common prefix of stages share its cached results.

use std::cell::{OnceCell, RefCell};

use ndarray::{Array2, s};
use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::features::Preprocessor;
use seedsort_core::recipe::{CubeSection, Scaling, Spectrum, Step, Texture};

use super::auxiliary_features::{CombinedFeatures, TextureCache};
use super::fold::Fold;
use super::linalg::{PrincipalComponents, argsort_descending, select_columns, select_rows};
use super::method::Stage;
use super::method_spec::MethodSpec;
use super::preprocessing;
use super::preprocessing::PreprocessingMethod;
use super::roi_cost::{BANDS_PER_CLUSTER, CameraModel, expand_band_clusters};
use super::samples::Samples;
use super::select::{Selection, Selector, gdi};
use super::training_set::{FitOptions, TrainingSet};

/// Cost of summing one band over a kernel's pixels, in multiplications.
const BAND_COST: usize = 100;

/// The most recently fitted sequence of stages on one fold, with the output of each.
pub(crate) struct StageCache<'a> {
    /// The split to which the stages are fitted.
    pub fold: Fold<'a>,
    /// If set, bands are selected in clusters for this camera.
    pub camera: Option<CameraModel>,
    raw: StageOutput,
    outputs: Vec<(Stage, StageOutput)>,
    texture_cache: RefCell<Option<TextureCache>>,
}

/// The features of all rows after a sequence of stages, and the fitted parameters of those stages.
pub(crate) struct StageOutput {
    /// Rows x features, in the order of `Fold::rows`.
    pub x: Array2<f64>,
    /// The fitted parameters of the stages.
    pub preprocessing: FittedPreprocessing,
    pca_cache: OnceCell<Result<PrincipalComponents>>,
}

/// The fitted parameters of all stages before the model.
#[derive(Clone)]
pub struct FittedPreprocessing {
    /// The measured wavelengths and preprocessing steps.
    pub(crate) spectrum: Spectrum,
    /// The selected bands, as indices into `Samples::wavelengths`.
    pub bands: Vec<usize>,
    /// The selector's importance score of each band in `Samples`. `None` without a selector.
    pub(crate) importance: Option<Vec<f64>>,
    /// The bands that must be measured; a superset of `bands`.
    pub(crate) measured_bands: Vec<usize>,
    /// Texture parameters, if texture features are used.
    pub(crate) texture: Option<Texture>,
    /// Scaling of the shape features, if they are used.
    pub(crate) shape: Option<Scaling>,
    /// The cube size, if the model takes cubes.
    pub(crate) cube: Option<CubeSection>,
    /// Approximate cost of the stages per kernel, in multiplications.
    pub(crate) cost: usize,
}

impl<'a> StageCache<'a> {
    /// Creates a cache with no stages.
    pub(crate) fn new(fold: Fold<'a>, camera: Option<CameraModel>) -> Self {
        let all_bands = (0..fold.samples.wavelengths.len()).collect();
        let raw = StageOutput::from_measured_bands(fold.samples, &fold.rows, all_bands, None);
        Self { fold, camera, raw, outputs: Vec::new(), texture_cache: RefCell::default() }
    }

    /// Builds a preprocessor for all the steps fitted so far.
    pub(crate) fn build_preprocessor(&self) -> Result<Preprocessor> {
        Preprocessor::with_seam(
            &self.last_output().preprocessing.spectrum,
            self.fold.samples.auxiliary.seam_nm,
        )
    }

    /// Returns the number of features that are bands below `seam_nm`, or 0 after a projection or
    /// band pairing.
    fn count_lower_bands(&self) -> usize {
        let FittedPreprocessing { spectrum, bands, .. } = &self.last_output().preprocessing;
        let is_mixed = spectrum
            .steps
            .iter()
            .any(|step| matches!(step, Step::Pca { .. } | Step::Lda { .. } | Step::Pairs {}));
        let is_lower = |&&band: &&usize| {
            Some(self.fold.samples.wavelengths[band]) < self.fold.samples.auxiliary.seam_nm
        };
        if is_mixed { 0 } else { bands.iter().filter(is_lower).count() }
    }

    /// Returns the output of the last stage, or the raw spectra if there is none.
    pub(crate) fn last_output(&self) -> &StageOutput {
        self.outputs.last().map_or(&self.raw, |(_, output)| output)
    }

    /// Returns the training rows of `last_output`.
    pub(crate) fn training_set(&self) -> TrainingSet<'_> {
        TrainingSet {
            x: self.last_output().x.slice(s![..self.fold.train_count(), ..]),
            y: self.fold.y.view(),
            labels: &self.fold.labels,
        }
    }

    /// Fits `stages`, reusing the longest prefix that the previous call fitted.
    pub(crate) fn run_stages(&mut self, stages: &[Stage], fit_options: FitOptions) -> Result<()> {
        let cached_count = self
            .outputs
            .iter()
            .zip(stages)
            .take_while(|((cached_stage, _), stage)| cached_stage == *stage)
            .count();
        self.outputs.truncate(cached_count);
        for &stage in &stages[cached_count..] {
            fit_options.check_deadline()?;
            let output = self.run_stage(stage, fit_options)?;
            self.outputs.push((stage, output));
        }
        Ok(())
    }

    /// Fits `stage` to the training rows of `last_output`, and applies it to all rows.
    fn run_stage(&self, stage: Stage, fit_options: FitOptions) -> Result<StageOutput> {
        match stage {
            Stage::Preprocess(spec) => self.run_preprocessing_step(spec),
            Stage::SelectBands(selector) => {
                Ok(self.retain_bands(self.select_bands(selector, fit_options)?))
            }
            Stage::MeasureSelectedBands(selector) => {
                let Selection { bands, importance } = self.select_bands(selector, fit_options)?;
                let Fold { samples, rows, .. } = &self.fold;
                Ok(StageOutput::from_measured_bands(samples, rows, bands, Some(importance)))
            }
            Stage::BandPairs => self.expand_band_pairs(),
            Stage::AppendAuxiliary => self.append_auxiliary_features(),
            Stage::ScalePixels => self.scale_pixels(),
        }
    }

    fn retain_bands(&self, Selection { bands, importance }: Selection) -> StageOutput {
        let StageOutput { x, preprocessing, .. } = self.last_output();
        let x = select_columns(x.view(), &bands);
        let wavelengths_nm =
            bands.iter().map(|&band| self.fold.samples.wavelengths[band]).collect();
        let mut preprocessing =
            FittedPreprocessing { bands, importance: Some(importance), ..preprocessing.clone() };
        preprocessing.spectrum.steps.push(Step::Select { wavelengths_nm });
        StageOutput::new(x, preprocessing)
    }

    fn expand_band_pairs(&self) -> Result<StageOutput> {
        let StageOutput { x, preprocessing, .. } = self.last_output();
        let x = preprocessing::apply_step(&Step::Pairs {}, 0, x.view())?;
        let mut preprocessing = preprocessing.clone();
        preprocessing.spectrum.steps.push(Step::Pairs {});
        Ok(StageOutput::new(x, preprocessing))
    }

    fn append_auxiliary_features(&self) -> Result<StageOutput> {
        let StageOutput { x, preprocessing, .. } = self.last_output();
        let CombinedFeatures { x, texture, shape } = self.fold.samples.append_auxiliary_features(
            x.view(),
            &self.fold.rows,
            self.fold.train_count(),
            &preprocessing.measured_bands,
            &mut self.texture_cache.borrow_mut(),
        )?;
        Ok(StageOutput::new(x, FittedPreprocessing { texture, shape, ..preprocessing.clone() }))
    }

    /// Runs `selector` and returns the bands in ascending order. With a camera, the selector
    /// chooses the centres of clusters of adjacent bands.
    fn select_bands(
        &self,
        selector: MethodSpec<Selector>,
        fit_options: FitOptions,
    ) -> Result<Selection> {
        let training_set = self.training_set();
        let band_count = selector.get_count_or(1);
        let centre_count =
            if self.camera.is_some() { band_count.div_ceil(BANDS_PER_CLUSTER) } else { band_count };
        let compute_separability = |bands: &[usize]| -> Vec<f64> {
            gdi::compute_overlaps(self.fold.samples, self.fold.train_samples(), bands)
                .iter()
                .map(|overlap| -overlap)
                .collect()
        };
        let Selection { bands, importance } = match selector.kind {
            Selector::Gdi => {
                let importance = compute_separability(&self.last_output().preprocessing.bands);
                Selection {
                    bands: argsort_descending(&importance).into_iter().take(centre_count).collect(),
                    importance,
                }
            }
            kind => kind.select_bands(training_set, centre_count, fit_options)?,
        };
        let mut bands = expand_band_clusters(&bands, training_set.feature_count(), band_count);
        if let Some(refined_count) = selector.get_refined_count() {
            bands = argsort_descending(&compute_separability(&bands))
                .into_iter()
                .take(refined_count)
                .map(|rank| bands[rank])
                .collect();
        }
        bands.sort_unstable();
        Ok(Selection { bands, importance })
    }

    fn scale_pixels(&self) -> Result<StageOutput> {
        let StageOutput { x, preprocessing, .. } = self.last_output();
        let pixels = self
            .fold
            .samples
            .sample_pixels(self.fold.train_samples(), &preprocessing.measured_bands);
        let pixels = preprocessing::transform_rows(self.build_preprocessor()?, pixels.view())?;
        let finite: Vec<_> =
            (0..pixels.nrows()).filter(|&row| pixels.row(row).sum().is_finite()).collect();
        let (mean, std) =
            preprocessing::compute_mean_and_std(select_rows(pixels.view(), &finite).view());
        let mut preprocessing = FittedPreprocessing {
            cube: Some(CubeSection { pixels: self.fold.samples.auxiliary.cube_pixels }),
            ..preprocessing.clone()
        };
        preprocessing.spectrum.steps.push(Step::Zscore { mean: mean.to_vec(), std: std.to_vec() });
        Ok(StageOutput::new(x.clone(), preprocessing))
    }

    fn run_preprocessing_step(&self, spec: MethodSpec<PreprocessingMethod>) -> Result<StageOutput> {
        let StageOutput { x, preprocessing, pca_cache } = self.last_output();
        let step = preprocessing::fit_step(
            spec,
            self.training_set(),
            self.count_lower_bands(),
            pca_cache,
        )?;
        let transformed = preprocessing::apply_step(&step, self.count_lower_bands(), x.view())?;
        if let Some(flat_index) = transformed.iter().position(|value| !value.is_finite()) {
            let row = flat_index / transformed.ncols();
            let column = flat_index % transformed.ncols();
            return Err(self.make_non_finite_error(spec, row, column));
        }
        let mut preprocessing = preprocessing.clone();
        preprocessing.cost += x.ncols()
            * match &step {
                Step::Savgol { window, .. } => *window,
                Step::Pca { components, .. } | Step::Lda { components, .. } => components.len(),
                _ => 4,
            };
        preprocessing.spectrum.steps.push(step);
        Ok(StageOutput::new(transformed, preprocessing))
    }

    /// Returns the error for a step `spec` whose output at `row` and `column` is not finite.
    fn make_non_finite_error(
        &self,
        spec: MethodSpec<PreprocessingMethod>,
        row: usize,
        column: usize,
    ) -> Error {
        let StageOutput { x, preprocessing, .. } = self.last_output();
        let Fold { samples, rows, .. } = &self.fold;
        let value = x[[row, column]];
        let is_projected = preprocessing
            .spectrum
            .steps
            .iter()
            .any(|step| matches!(step, Step::Pca { .. } | Step::Lda { .. }));
        let row_remedy = "delete that row, narrow --range, or omit the step";
        let (reason, remedy) = match spec.kind {
            // After a projection, `column` is a component and has no wavelength.
            PreprocessingMethod::Absorbance if is_projected => (
                format!("it has {value:.4} in component {}", column + 1),
                "put `absorbance` before `pca` and `lda`, or omit it",
            ),
            PreprocessingMethod::Absorbance => (
                format!(
                    "it has {value:.4} at {}",
                    samples.wavelengths[preprocessing.bands[column]]
                ),
                row_remedy,
            ),
            _ => ("its spectrum is flat".to_owned(), row_remedy),
        };
        let table = &samples.source.table;
        let cause = format!(
            "{} cannot go through `{spec}`: {reason}",
            table.describe_row(samples.rows[rows[row]])
        );
        Error::new(ErrorKind::Training, cause, remedy).at(&table.path)
    }
}

impl StageOutput {
    fn new(x: Array2<f64>, preprocessing: FittedPreprocessing) -> Self {
        Self { x, preprocessing, pca_cache: OnceCell::new() }
    }

    fn from_measured_bands(
        samples: &Samples<'_>,
        sample_indices: &[usize],
        bands: Vec<usize>,
        importance: Option<Vec<f64>>,
    ) -> Self {
        let x = samples.select_spectra(sample_indices, &bands).mapv(f64::from);
        let wavelengths_nm = bands.iter().map(|&band| samples.wavelengths[band]).collect();
        let spectrum = Spectrum::new(wavelengths_nm, Vec::new());
        let cost = BAND_COST * bands.len();
        Self::new(
            x,
            FittedPreprocessing {
                spectrum,
                measured_bands: bands.clone(),
                bands,
                importance,
                texture: None,
                shape: None,
                cube: None,
                cost,
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;
    use crate::test_data::{build_spectra, read_classes};

    /// Returns the cause of the error from fitting `steps` to three spectra.
    fn get_failure_cause(values: Array2<f32>, steps: &[&str]) -> String {
        let spectra = build_spectra(&["a", "b", "b"], values);
        let samples = read_classes(&spectra);
        let stages: Vec<_> =
            steps.iter().map(|step| Stage::Preprocess(step.parse().unwrap())).collect();
        let mut cache = StageCache::new(Fold::new(&samples, &[0, 1, 2], &[]), None);
        cache.run_stages(&stages, FitOptions::default()).unwrap_err().cause().to_owned()
    }

    #[test]
    fn an_absorbance_error_names_the_wavelength() {
        let cause =
            get_failure_cause(array![[0.5, 0.5], [0.5, -0.25], [0.5, 0.5]], &["absorbance"]);
        assert!(cause.ends_with("-0.2500 at 1010 nm"), "{cause}");
    }

    #[test]
    fn an_absorbance_error_after_a_projection_names_the_component() {
        // Only the second band varies, so the first band's wavelength would be wrong.
        let cause =
            get_failure_cause(array![[0.5, 0.25], [0.5, 0.5], [0.5, 0.75]], &["pca", "absorbance"]);
        assert!(cause.ends_with("-0.2500 in component 1"), "{cause}");
    }
}
