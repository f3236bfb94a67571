//! Fits a recipe's preprocessing steps. `Preprocessor` applies them, in training and at run time.

use std::cell::OnceCell;

use ndarray::{Array1, Array2, ArrayView2, Axis};
use seedsort_core::error::{Result, bail};
use seedsort_core::features::Preprocessor;
use seedsort_core::recipe::{Spectrum, Step};
use seedsort_core::units::{Wavelength, to_f64};

use super::linalg::{
    PrincipalComponents, centre_columns, compute_column_means, multiply_matrices,
    subtract_column_means, sum_column_squares, to_nested_vec,
};
use super::method_spec::{Hyperparameter, MethodKind, MethodSpec};
use super::models::lda;
use super::training_set::TrainingSet;

const DEFAULT_SAVGOL_WINDOW: usize = 11;
const DEFAULT_PCA_COMPONENTS: usize = 10;
const MAX_PCA_COMPONENTS: usize = 256;
/// A column with std below this fraction of |mean| is treated as constant.
const MIN_RELATIVE_STD: f64 = 1e-7;

/// A preprocessing step that `--preprocess` can name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum PreprocessingMethod {
    /// Savitzky-Golay smoothing.
    Savgol,
    /// Standard normal variate.
    Snv,
    /// Multiplicative scatter correction against the mean training spectrum.
    Msc,
    /// Baseline trend removal.
    Detrend,
    /// First derivative; Savitzky-Golay if a window is specified.
    Derivative1,
    /// Second derivative; Savitzky-Golay if a window is specified.
    Derivative2,
    /// Orthogonal signal correction.
    Osc,
    /// Standardisation of each feature to zero mean and unit variance.
    Zscore,
    /// Conversion from reflectance to absorbance.
    Absorbance,
    /// Projection onto principal components.
    Pca,
    /// Projection onto linear discriminant axes.
    Lda,
}

const WINDOW: Hyperparameter = Hyperparameter::integer("window", 3, 255);
const SMOOTHING_ORDER: Hyperparameter = Hyperparameter::integer("order", 1, 12);
const DERIVATIVE_ORDER: Hyperparameter = Hyperparameter::integer("order", 2, 12);
const COMPONENT_COUNT: Hyperparameter = Hyperparameter::integer("number of components", 1, 256);

impl MethodKind for PreprocessingMethod {
    fn hyperparameters(self) -> &'static [Hyperparameter] {
        match self {
            Self::Savgol => &[WINDOW, SMOOTHING_ORDER],
            Self::Derivative1 | Self::Derivative2 => &[WINDOW, DERIVATIVE_ORDER],
            Self::Osc | Self::Pca => &[COMPONENT_COUNT],
            Self::Lda => &[lda::SHRINKAGE],
            Self::Snv | Self::Msc | Self::Detrend | Self::Zscore | Self::Absorbance => &[],
        }
    }
}

impl PreprocessingMethod {
    /// Returns whether the step's outputs are components instead of bands.
    pub(crate) fn is_projection(self) -> bool {
        matches!(self, Self::Pca | Self::Lda)
    }

    /// Returns whether an output of the step depends on more than one input band.
    pub(crate) fn mixes_bands(self) -> bool {
        !matches!(self, Self::Zscore | Self::Absorbance)
    }
}

/// Fits the step `spec` to `training_set`.
///
/// The first `lower_band_count` features come from one camera, and any others from a second.
/// `pca_cache` holds the principal components of `training_set`, shared by every size of `pca`.
pub(super) fn fit_step(
    spec: MethodSpec<PreprocessingMethod>,
    training_set: TrainingSet<'_>,
    lower_band_count: usize,
    pca_cache: &OnceCell<Result<PrincipalComponents>>,
) -> Result<Step> {
    let savgol = |derivative| {
        // Limit the window to the band count of the camera with fewer bands.
        let band_count = [lower_band_count, training_set.feature_count() - lower_band_count]
            .into_iter()
            .filter(|&band_count| band_count > 0)
            .min()
            .unwrap_or(1);
        let window = spec.get_count_or(DEFAULT_SAVGOL_WINDOW).min((band_count - 1) / 2 * 2 + 1);
        let order = spec.second_parameter.map_or(2, az::cast::<f64, usize>).min(window - 1);
        Step::Savgol { window, order, derivative }
    };
    let is_smoothed = spec.first_parameter.is_some();
    Ok(match spec.kind {
        PreprocessingMethod::Savgol => savgol(0),
        PreprocessingMethod::Derivative1 if is_smoothed => savgol(1),
        PreprocessingMethod::Derivative2 if is_smoothed => savgol(2),
        PreprocessingMethod::Derivative1 => Step::Derivative1 {},
        PreprocessingMethod::Derivative2 => Step::Derivative2 {},
        PreprocessingMethod::Snv => Step::Snv {},
        PreprocessingMethod::Detrend => Step::Detrend {},
        PreprocessingMethod::Absorbance => Step::Absorbance {},
        PreprocessingMethod::Msc => {
            Step::Msc { reference: compute_column_means(training_set.x).to_vec() }
        }
        PreprocessingMethod::Zscore => {
            let (mean, std) = compute_mean_and_std(training_set.x);
            Step::Zscore { mean: mean.to_vec(), std: std.to_vec() }
        }
        PreprocessingMethod::Osc => fit_osc(training_set, spec.get_count_or(1))?,
        PreprocessingMethod::Pca => {
            let pca_cache = pca_cache.get_or_init(|| {
                PrincipalComponents::fit(
                    subtract_column_means(training_set.x).view(),
                    MAX_PCA_COMPONENTS,
                )
            });
            let mut components =
                to_nested_vec(pca_cache.as_ref().map_err(Clone::clone)?.components.view());
            components.truncate(spec.get_count_or(DEFAULT_PCA_COMPONENTS));
            Step::Pca { mean: compute_column_means(training_set.x).to_vec(), components }
        }
        PreprocessingMethod::Lda if training_set.output_count() < 2 => {
            bail!(
                InvalidArgument,
                "`lda` requires class labels, but the labels are continuous values",
                "remove it from --preprocess"
            )
        }
        PreprocessingMethod::Lda => {
            let components = to_nested_vec(
                lda::compute_discriminant_axes(training_set, spec.first_parameter)?.view(),
            );
            Step::Lda { mean: compute_column_means(training_set.x).to_vec(), components }
        }
    })
}

/// Returns the mean and standard deviation of each column. A constant column gets a standard
/// deviation of 1, so that it stays near zero after standardisation.
pub(super) fn compute_mean_and_std(x: ArrayView2<'_, f64>) -> (Array1<f64>, Array1<f64>) {
    let (deviations, mean) = centre_columns(x);
    let mut std = (sum_column_squares(deviations.view()) / to_f64(x.nrows())).sqrt();
    let max_std = std.fold(0.0, |max_std, &std| f64::max(max_std, std));
    std.zip_mut_with(&mean, |std, mean| {
        let varies = *std > MIN_RELATIVE_STD * mean.abs().max(MIN_RELATIVE_STD * max_std);
        if !varies {
            *std = 1.0;
        }
    });
    (mean, std)
}

/// Fits Fearn's orthogonal signal correction: the `component_count` directions of largest variance
/// that have zero covariance with the labels.
fn fit_osc(training_set: TrainingSet<'_>, component_count: usize) -> Result<Step> {
    let (x, mean) = centre_columns(training_set.x);
    let label_subspace = PrincipalComponents::fit(
        multiply_matrices(training_set.y.t(), x.view()).view(),
        usize::MAX,
    )?
    .components;
    let orthogonal_part = &x
        - multiply_matrices(
            multiply_matrices(x.view(), label_subspace.t()).view(),
            label_subspace.view(),
        );
    let max_components = training_set.feature_count().saturating_sub(label_subspace.nrows());
    let weights =
        PrincipalComponents::fit(orthogonal_part.view(), component_count.min(max_components))?
            .components;
    let scores = multiply_matrices(x.view(), weights.t());
    let loadings = multiply_matrices(scores.t(), x.view())
        / sum_column_squares(scores.view()).insert_axis(Axis(1));
    Ok(Step::Osc {
        mean: mean.to_vec(),
        weights: to_nested_vec(weights.view()),
        loadings: to_nested_vec(loadings.view()),
    })
}

/// Applies `step`, which must not be `Step::Select`, to each row of `x`.
/// `lower_band_count` is as in `fit_step`.
pub(super) fn apply_step(
    step: &Step,
    lower_band_count: usize,
    x: ArrayView2<'_, f64>,
) -> Result<Array2<f64>> {
    let wavelengths_nm = (0..x.ncols()).map(|column| Wavelength(to_f64(column))).collect();
    let spectrum = Spectrum::new(wavelengths_nm, vec![step.clone()]);
    transform_rows(
        Preprocessor::with_seam(&spectrum, Some(Wavelength(to_f64(lower_band_count))))?,
        x,
    )
}

/// Applies `preprocessor` to each row of `x`.
pub(super) fn transform_rows(
    mut preprocessor: Preprocessor,
    x: ArrayView2<'_, f64>,
) -> Result<Array2<f64>> {
    let mut values = Vec::with_capacity(x.nrows() * preprocessor.feature_count());
    for row in x.rows() {
        values.extend_from_slice(preprocessor.apply_f64(row.iter().copied()));
    }
    Ok(Array2::from_shape_vec((x.nrows(), preprocessor.feature_count()), values)
        .expect("each row has that width"))
}
