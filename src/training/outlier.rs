//! Fits the outlier model, with which the sorter rejects objects unlike the training kernels.

use ndarray::Array2;
use seedsort_core::error::Result;
use seedsort_core::features::{OutlierDetector, compute_profile};
use seedsort_core::recipe::OutlierModel;
use seedsort_core::units::to_f64;

use super::linalg::{PrincipalComponents, multiply_matrices, to_nested_vec};
use super::samples::Samples;
use super::split::{exclude_samples, subsample_stratified};
use super::training_set::{TrainingSet, encode_one_hot};

const MAX_ROWS: usize = 4_000;
const MAX_COMPONENTS: usize = 8;
/// In standard deviations. The distance limit is
/// max(`MIN_DISTANCE_LIMIT`, `LIMIT_MARGIN_FACTOR` x the 99th percentile of training distances).
const MIN_DISTANCE_LIMIT: f64 = 6.0;
const LIMIT_MARGIN_FACTOR: f64 = 1.5;
/// Lower bounds on the standard deviations of brightness and spectral shape, which allow for
/// day-to-day changes in illumination however uniform the training kernels are.
const MIN_LEVEL_STD: f64 = 0.08;
const MIN_SHAPE_STD: f64 = 0.001;

/// Fits the outlier model, then refits it without the outliers that it detects, so that foreign
/// matter among `train_samples` is not modelled as a kernel.
pub(crate) fn fit(
    samples: &Samples<'_>,
    train_samples: &[usize],
    bands: &[usize],
) -> Result<OutlierModel> {
    let train_samples =
        subsample_stratified(samples, train_samples, MAX_ROWS, &mut fastrand::Rng::with_seed(0));
    let initial_model = fit_once(samples, &train_samples, bands)?;
    let outliers = find_outliers(&initial_model, samples, &train_samples, bands)?;
    if outliers.is_empty() {
        Ok(initial_model)
    } else {
        fit_once(samples, &exclude_samples(&train_samples, &outliers), bands)
    }
}

/// Returns the entries of `sample_indices` that would be rejected as `unsure`.
pub(crate) fn find_outliers(
    outlier_model: &OutlierModel,
    samples: &Samples<'_>,
    sample_indices: &[usize],
    bands: &[usize],
) -> Result<Vec<usize>> {
    let distances = sample_indices
        .iter()
        .zip(compute_distances(outlier_model, &samples.select_spectra(sample_indices, bands))?);
    Ok(distances
        .filter(|(_, distance)| *distance > outlier_model.limit)
        .map(|(&sample, _)| sample)
        .collect())
}

fn compute_distances(outlier_model: &OutlierModel, spectra: &Array2<f32>) -> Result<Vec<f64>> {
    let mut detector = OutlierDetector::new(outlier_model, spectra.ncols())?;
    Ok(spectra
        .rows()
        .into_iter()
        .map(|row| detector.compute_distance(row.to_slice().expect("rows are dense")))
        .collect())
}

fn fit_once(
    samples: &Samples<'_>,
    train_samples: &[usize],
    bands: &[usize],
) -> Result<OutlierModel> {
    let classes: Vec<_> = samples
        .group_by_class(train_samples)
        .into_iter()
        .filter(|members| !members.is_empty())
        .collect();
    let labels: Vec<_> = classes
        .iter()
        .enumerate()
        .flat_map(|(class, members)| vec![class; members.len()])
        .collect();
    let spectra = samples.select_spectra(&classes.concat(), bands);
    let level_column = bands.len();
    let mut profiles = Array2::zeros((0, level_column + 1));
    let mut row_profile = Vec::new();
    for spectrum in spectra.rows() {
        compute_profile(spectrum.to_slice().expect("rows are dense"), &mut row_profile);
        profiles
            .push_row(ndarray::aview1(&row_profile))
            .expect("a profile has one value per band, plus the level");
    }
    let y = encode_one_hot(&labels, classes.len());
    let training_set = TrainingSet { x: profiles.view(), y: y.view(), labels: &labels };
    let means = training_set.compute_class_means();
    let mut deviations = training_set.subtract_class_means(&means);
    let level_std = deviations.column(level_column).std(0.0).max(MIN_LEVEL_STD);
    deviations.column_mut(level_column).fill(0.0);

    let max_components = MAX_COMPONENTS.min(train_samples.len() / 15).min(bands.len() / 4);
    let PrincipalComponents { variances, mut components } =
        PrincipalComponents::fit(deviations.view(), max_components)?;
    let residuals = &deviations
        - multiply_matrices(
            multiply_matrices(deviations.view(), components.t()).view(),
            components.view(),
        );
    // A small training set underestimates the variance of new rows.
    let inflation_factor = (1.0 + 20.0 / to_f64(train_samples.len())).sqrt();
    let variance_to_std = |variance: f64| {
        inflation_factor * variance.sqrt().max(MIN_SHAPE_STD * to_f64(bands.len()).sqrt())
    };
    components
        .push_row(encode_one_hot(&[level_column], level_column + 1).row(0))
        .expect("the column counts match");
    let mut outlier_model = OutlierModel {
        limit: MIN_DISTANCE_LIMIT,
        spreads: variances
            .iter()
            .map(|&variance| variance_to_std(variance))
            .chain([level_std])
            .collect(),
        residual: variance_to_std(residuals.pow2().sum() / to_f64(train_samples.len())),
        means: to_nested_vec(means.view()),
        components: to_nested_vec(components.view()),
    };
    let mut distances = compute_distances(&outlier_model, &spectra)?;
    distances.sort_by(f64::total_cmp);
    outlier_model.limit = MIN_DISTANCE_LIMIT.max(
        (10.0 * LIMIT_MARGIN_FACTOR * distances[(distances.len() - 1) * 99 / 100]).ceil() / 10.0,
    );
    Ok(outlier_model)
}
