//! Per-band statistics of a training set.

use ndarray::{Array1, Array2};
use seedsort_core::units::to_f64;

use crate::linalg::{centre_columns, multiply_matrices, sum_column_squares};
use crate::preprocessing::compute_mean_and_std;
use crate::training_set::TrainingSet;

/// Returns the features scaled to zero mean and unit variance.
pub(crate) fn standardise_features(training_set: TrainingSet<'_>) -> Array2<f64> {
    let (mean, std) = compute_mean_and_std(training_set.x);
    (&training_set.x - &mean) / &std
}

/// Returns the fraction of each band's variance that the labels explain.
pub(crate) fn compute_explained_variance(training_set: TrainingSet<'_>) -> Array1<f64> {
    let x = standardise_features(training_set);
    let (y, _) = centre_columns(training_set.y);
    // One-hot columns are normalised by class size, and a regression target by its sum of squares.
    let squared_norms = sum_column_squares(if training_set.output_count() == 1 {
        y.view()
    } else {
        training_set.y
    });
    let covariance =
        multiply_matrices(y.t(), x.view()) / squared_norms.sqrt().insert_axis(ndarray::Axis(1));
    sum_column_squares(covariance.view()) / to_f64(training_set.row_count())
}
