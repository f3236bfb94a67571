//! Partial least squares by Dayal and MacGregor's kernel algorithm, which deflates only `x^T * y`.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use seedsort_core::error::Result;

use super::temperature_scaling::fit_inverse_temperature;
use crate::graph_builder::{GraphBuilder, TrainedModel};
use crate::linalg::{self, centre_columns, compute_eigenpairs, compute_gram, multiply_matrices};
use crate::training_set::TrainingSet;

/// Fitting stops when the squared covariance norm falls to this fraction of its initial value,
/// because further components would fit rounding error.
const MIN_RELATIVE_COVARIANCE: f64 = 1e-22;

/// Returns the regression coefficients for centred `x`, as features x outputs.
/// `multiply_by_gram(v)` must return `x^T * x * v`, and `covariance` is `x^T * y`.
pub(crate) fn compute_coefficients(
    multiply_by_gram: impl Fn(ArrayView2<'_, f64>) -> Array2<f64>,
    mut covariance: Array2<f64>,
    component_count: usize,
) -> Result<Array2<f64>> {
    let mut coefficients = Array2::zeros(covariance.dim());
    let mut previous_components: Vec<(Array1<f64>, Array1<f64>)> = Vec::new();
    let initial_squared_norm = covariance.pow2().sum();
    for _ in 0..component_count.min(covariance.nrows()) {
        let (values, vectors) = compute_eigenpairs(compute_gram(covariance.view()).view())?;
        if values[0] <= MIN_RELATIVE_COVARIANCE * initial_squared_norm {
            break;
        }
        let weight = covariance.dot(&vectors.row(0));
        let mut rotation = weight.clone();
        for (previous_rotation, loading) in &previous_components {
            rotation.scaled_add(-loading.dot(&weight), previous_rotation);
        }
        let column = rotation.view().insert_axis(Axis(1));
        let gram_rotation = multiply_by_gram(column);
        let score_squared_norm = rotation.dot(&gram_rotation.column(0));
        let response = multiply_matrices(column.t(), covariance.view()) / score_squared_norm;
        covariance -= &(&gram_rotation * &response);
        coefficients += &(&column * &response);
        previous_components.push((rotation, &gram_rotation.column(0) / score_squared_norm));
    }
    Ok(coefficients)
}

/// Fits PLS regression, or PLS-DA with temperature scaling if there are several outputs.
pub(crate) fn fit(training_set: TrainingSet<'_>, component_count: usize) -> Result<TrainedModel> {
    let (x, mean) = centre_columns(training_set.x);
    let (y, bias) = centre_columns(training_set.y);
    let weights = compute_coefficients(
        |column| linalg::multiply_by_gram(x.view(), column),
        multiply_matrices(x.t(), y.view()),
        component_count.min(training_set.row_count() - 1),
    )?;
    let mut builder = GraphBuilder::default();
    if training_set.output_count() == 1 {
        builder.add_centred_affine(mean.view(), weights.view(), bias.view());
        return Ok(builder.finish(training_set.feature_count(), 1));
    }
    let scale = fit_inverse_temperature(
        (multiply_matrices(x.view(), weights.view()) + &bias).view(),
        training_set.labels,
    );
    let logits =
        builder.add_centred_affine(mean.view(), (weights * scale).view(), (bias * scale).view());
    Ok(builder.finish_with_softmax(
        &logits,
        training_set.feature_count(),
        training_set.output_count(),
    ))
}
