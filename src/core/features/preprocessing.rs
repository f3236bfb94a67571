//! Validates and applies a recipe's spectral preprocessing steps.

use std::mem;

use ndarray::{Array1, ArrayView1, ArrayViewMut1};

use super::savgol::SavgolFilter;
use crate::error::{Result, bail, check_range};
use crate::limits;
use crate::recipe::{Spectrum, Step, find_nearest_band};
use crate::units::{Wavelength, to_f64};

/// A spectrum with spread <= this x |mean| is constant up to rounding. Normalising it would
/// amplify rounding noise into a plausible model input.
const FLAT_TOLERANCE: f64 = 1e-6;
/// The band-pair matrix divides by reflectance, so lower values are clamped to this.
const MIN_PAIR_REFLECTANCE: f64 = 0.01;

enum Stage {
    Savgol(SavgolFilter),
    Snv,
    /// `slope` gives the least-squares slope against the reference as one dot product.
    Msc {
        slope: Array1<f64>,
        reference_mean: f64,
    },
    /// `ramp` is the band index, centred and normalised to unit length.
    Detrend {
        ramp: Array1<f64>,
    },
    Select(Vec<usize>),
    Zscore {
        mean: Array1<f64>,
        std: Array1<f64>,
    },
    Gradient,
    Absorbance,
    Pairs,
    /// One step, applied to each camera's bands separately.
    PerCamera(Box<[Preprocessor; 2]>),
    Osc {
        mean: Array1<f64>,
        components: Vec<OscComponent>,
    },
    Pca {
        mean: Array1<f64>,
        components: Vec<Array1<f64>>,
    },
}

/// One component of orthogonal signal correction.
struct OscComponent {
    weights: Array1<f64>,
    loadings: Array1<f64>,
}

/// A validated sequence of preprocessing steps, with reusable buffers.
pub struct Preprocessor {
    stages: Vec<Stage>,
    feature_count: usize,
    values: Vec<f64>,
    scratch: Vec<f64>,
}

impl Preprocessor {
    /// Creates the preprocessor of a single-camera `spectrum`. Fails if a step is invalid.
    pub fn new(spectrum: &Spectrum) -> Result<Self> {
        Self::with_seam(spectrum, None)
    }

    /// Like `new`, for a spectrum whose bands are divided between two cameras at `seam`.
    pub fn with_seam(spectrum: &Spectrum, seam: Option<Wavelength>) -> Result<Self> {
        let feature_count = spectrum.wavelengths_nm.len();
        check_range("the length of spectrum.wavelengths_nm", feature_count, 1, limits::MAX_BANDS)?;
        let mut preprocessor =
            Self { stages: Vec::new(), feature_count, values: Vec::new(), scratch: Vec::new() };
        let mut axis = spectrum.wavelengths_nm.clone();
        for step in &spectrum.steps {
            let lower_band_count =
                axis.iter().filter(|&&wavelength| Some(wavelength) < seam).count();
            if step.needs_contiguous_spectrum() && (1..axis.len()).contains(&lower_band_count) {
                if axis[..lower_band_count].iter().any(|&wavelength| Some(wavelength) >= seam) {
                    bail!(
                        InvalidRecipe,
                        "the bands of the two cameras are interleaved",
                        "list the wavelengths below second_camera.seam_nm first"
                    );
                }
                preprocessor.add_per_camera_step(step, &axis, lower_band_count)?;
            } else {
                preprocessor.add_step(step, &mut axis)?;
            }
        }
        Ok(preprocessor)
    }

    /// Returns the number of output features.
    pub fn feature_count(&self) -> usize {
        self.feature_count
    }

    /// Returns the features of `spectrum` in `f64`, as needed to fit a subsequent step.
    pub fn apply_f64(&mut self, spectrum: impl Iterator<Item = f64>) -> &[f64] {
        self.values.clear();
        self.values.extend(spectrum);
        for stage in &mut self.stages {
            stage.apply(&mut self.values, &mut self.scratch);
        }
        &self.values
    }

    /// Replaces `features`. Returns whether the spectrum and every feature are finite.
    pub fn apply(&mut self, spectrum: &[f32], features: &mut Vec<f32>) -> bool {
        let values = self.apply_f64(spectrum.iter().map(|&value| f64::from(value)));
        features.clear();
        features.extend(values.iter().map(|&value| az::cast::<f64, f32>(value)));
        spectrum.iter().chain(features.iter()).all(|value| value.is_finite())
    }

    fn add_per_camera_step(
        &mut self,
        step: &Step,
        axis: &[Wavelength],
        lower_band_count: usize,
    ) -> Result<()> {
        let build_part = |bands: std::ops::Range<usize>| {
            let camera_step = match step {
                Step::Msc { reference } => {
                    let reference = self.validate_vector("msc's reference", reference)?.to_vec();
                    Step::Msc { reference: reference[bands.clone()].to_vec() }
                }
                step => step.clone(),
            };
            Self::new(&Spectrum::new(axis[bands].to_vec(), vec![camera_step]))
        };
        if lower_band_count.min(axis.len() - lower_band_count) < 2 {
            bail!(
                InvalidRecipe,
                "one of the two cameras has only one band at a step that needs at least two",
                "measure more bands of that camera, or none"
            );
        }
        let parts = [build_part(0..lower_band_count)?, build_part(lower_band_count..axis.len())?];
        self.stages.push(Stage::PerCamera(Box::new(parts)));
        Ok(())
    }

    fn add_step(&mut self, step: &Step, axis: &mut Vec<Wavelength>) -> Result<()> {
        let feature_count = self.feature_count;
        if feature_count < 2 && !matches!(step, Step::Zscore { .. } | Step::Absorbance {}) {
            bail!(
                InvalidRecipe,
                "a step of spectrum.steps has only one input value",
                "measure more bands"
            );
        }
        let stage = match step {
            &Step::Savgol { window, order, derivative } => {
                Stage::Savgol(SavgolFilter::new(window, order, derivative, feature_count)?)
            }
            Step::Snv {} => Stage::Snv,
            Step::Msc { reference } => {
                let reference = self.validate_vector("msc's reference", reference)?;
                let reference_mean = reference.sum() / to_f64(feature_count);
                let centred = reference - reference_mean;
                let spread = centred.dot(&centred);
                if spread.sqrt() <= FLAT_TOLERANCE * reference_mean.abs() {
                    bail!(
                        InvalidRecipe,
                        "msc's reference is flat",
                        "give the training set's mean spectrum"
                    );
                }
                Stage::Msc { slope: centred / spread, reference_mean }
            }
            Step::Detrend {} => {
                let ramp = Array1::from_shape_fn(feature_count, |i| {
                    to_f64(i) - to_f64(feature_count - 1) / 2.0
                });
                Stage::Detrend { ramp: &ramp / ramp.dot(&ramp).sqrt() }
            }
            Step::Select { wavelengths_nm } => {
                check_range(
                    "the length of select's list",
                    wavelengths_nm.len(),
                    1,
                    limits::MAX_BANDS,
                )?;
                let selected_indices = wavelengths_nm
                    .iter()
                    .map(|&wavelength| Ok(find_nearest_band(axis, wavelength, "select")?.0));
                let selected_indices = selected_indices.collect::<Result<Vec<_>>>()?;
                *axis = selected_indices.iter().map(|&index| axis[index]).collect();
                self.feature_count = selected_indices.len();
                Stage::Select(selected_indices)
            }
            Step::Zscore { mean, std } => {
                if let Some(invalid_value) = std.iter().find(|&&value| value <= 0.0) {
                    bail!(
                        InvalidRecipe,
                        "zscore's std holds {invalid_value}",
                        "use 1 for a constant feature"
                    );
                }
                let mean = self.validate_vector("zscore's mean", mean)?;
                Stage::Zscore { mean, std: self.validate_vector("zscore's std", std)? }
            }
            Step::Derivative1 {} => Stage::Gradient,
            Step::Derivative2 {} => {
                self.stages.push(Stage::Gradient);
                Stage::Gradient
            }
            Step::Absorbance {} => Stage::Absorbance,
            Step::Pairs {} => {
                check_range(
                    "the number of bands for `pairs`",
                    feature_count,
                    2,
                    limits::MAX_PAIRWISE_BANDS,
                )?;
                self.feature_count *= feature_count;
                axis.clear();
                Stage::Pairs
            }
            Step::Osc { mean, weights, loadings } => {
                if weights.len() != loadings.len() {
                    bail!(
                        InvalidRecipe,
                        "osc's weights and loadings have different row counts",
                        "give one row of each per component"
                    );
                }
                let weights = self.validate_vectors("a row of osc's weights", weights)?;
                let loadings = self.validate_vectors("a row of osc's loadings", loadings)?;
                let components = weights
                    .into_iter()
                    .zip(loadings)
                    .map(|(weights, loadings)| OscComponent { weights, loadings })
                    .collect();
                Stage::Osc { mean: self.validate_vector("osc's mean", mean)?, components }
            }
            Step::Pca { mean, components } | Step::Lda { mean, components } => {
                check_range("the number of pca's components", components.len(), 1, feature_count)?;
                let mean = self.validate_vector("pca's mean", mean)?;
                let components = self.validate_vectors("a row of pca's components", components)?;
                self.feature_count = components.len();
                axis.clear();
                Stage::Pca { mean, components }
            }
        };
        self.stages.push(stage);
        Ok(())
    }

    fn validate_vector(&self, name: &str, values: &[f64]) -> Result<Array1<f64>> {
        let actual_count = values.len();
        let feature_count = self.feature_count;
        if actual_count != feature_count {
            bail!(
                InvalidRecipe,
                "{name} has {actual_count} values, but {feature_count} features are input to that step",
                "give one value per feature, or check the order of spectrum.steps"
            );
        }
        if let Some(invalid_value) = values.iter().find(|value| !value.is_finite()) {
            bail!(InvalidRecipe, "{name} contains {invalid_value}", "give finite numbers");
        }
        Ok(Array1::from(values.to_vec()))
    }

    fn validate_vectors(&self, name: &str, rows: &[Vec<f64>]) -> Result<Vec<Array1<f64>>> {
        rows.iter().map(|row| self.validate_vector(name, row)).collect()
    }
}

impl Stage {
    /// Applies the stage to `values`. A stage that cannot work in place fills `scratch`, which is
    /// then swapped with `values`.
    fn apply(&mut self, values: &mut Vec<f64>, scratch: &mut Vec<f64>) {
        scratch.clear();
        let count = to_f64(values.len());
        let mut x = ArrayViewMut1::from(values.as_mut_slice());
        match self {
            Self::Snv => {
                let mean = x.sum() / count;
                x -= mean;
                let std = (x.dot(&x) / count).sqrt();
                x /= replace_flat_with_nan(std, mean);
            }
            Self::Msc { slope, reference_mean } => {
                let mean = x.sum() / count;
                let slope = slope.dot(&x);
                x -= mean - slope * *reference_mean;
                x /= replace_flat_with_nan(slope, mean);
            }
            Self::Detrend { ramp } => {
                x -= x.sum() / count;
                let slope = ramp.dot(&x);
                x.scaled_add(-slope, ramp);
            }
            Self::Zscore { mean, std } => {
                x -= &*mean;
                x /= &*std;
            }
            Self::Absorbance => x.mapv_inplace(|reflectance| -reflectance.log10()),
            Self::Osc { mean, components } => {
                x -= &*mean;
                for OscComponent { weights, loadings } in &*components {
                    let score = weights.dot(&x);
                    x.scaled_add(-score, loadings);
                }
                x += &*mean;
            }
            Self::Pca { mean, components } => {
                x -= &*mean;
                scratch.extend(components.iter().map(|component| component.dot(&x)));
            }
            Self::Select(selected_indices) => {
                scratch.extend(selected_indices.iter().map(|&index| x[index]))
            }
            Self::Pairs => compute_pair_matrix(x, scratch),
            Self::PerCamera(parts) => {
                let mut remaining_values = x.iter().copied();
                for part in parts.iter_mut() {
                    scratch.extend_from_slice(
                        part.apply_f64(remaining_values.by_ref().take(part.feature_count)),
                    );
                }
            }
            Self::Gradient => scratch.extend(compute_gradient(x.view())),
            Self::Savgol(filter) => filter.apply(values, scratch),
        }
        if !scratch.is_empty() {
            mem::swap(values, scratch);
        }
    }
}

/// Fills `matrix` with the mean-centred band-pair matrix, in row-major order. For bands a (row) and
/// b (column), it is a / b above the diagonal, a on it, and (a + b) / 4ab below it.
fn compute_pair_matrix(mut x: ArrayViewMut1<'_, f64>, matrix: &mut Vec<f64>) {
    x.mapv_inplace(|value| if value < MIN_PAIR_REFLECTANCE { MIN_PAIR_REFLECTANCE } else { value });
    for (i, &a) in x.iter().enumerate() {
        matrix.extend(x.iter().take(i).map(|b| (a + b) / (4.0 * a * b)));
        matrix.push(a);
        matrix.extend(x.iter().skip(i + 1).map(|b| a / b));
    }
    let mut matrix = ArrayViewMut1::from(matrix.as_mut_slice());
    matrix -= matrix.sum() / to_f64(matrix.len());
}

fn replace_flat_with_nan(spread: f64, level: f64) -> f64 {
    if spread.abs() > FLAT_TOLERANCE * level.abs() { spread } else { f64::NAN }
}

/// Computes central differences, and one-sided differences at the ends.
fn compute_gradient(x: ArrayView1<'_, f64>) -> impl Iterator<Item = f64> {
    (0..x.len()).map(move |i| {
        let before = i.saturating_sub(1);
        let after = (i + 1).min(x.len() - 1);
        (x[after] - x[before]) / to_f64(after - before)
    })
}
