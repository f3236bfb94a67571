//! Extreme learning machine: a fixed random hidden layer, with ridge regression on its outputs.

use ndarray::{Array1, Array2};
use rten_simd::SimdUnaryOp;
use rten_vecmath::Sigmoid;
use seedsort_core::error::Result;
use seedsort_core::units::to_f64;

use super::temperature_scaling::fit_inverse_temperature;
use crate::graph_builder::{GraphBuilder, INPUT_NAME, TrainedModel};
use crate::linalg::{
    Moments, add_to_diagonal, centre_columns, multiply_matrices, solve_positive_definite,
};
use crate::training_set::{FitOptions, TrainingSet};

const RIDGE: f64 = 1e-3;

/// Fits a classifier with `hidden_count` sigmoid units.
pub(crate) fn fit(
    training_set: TrainingSet<'_>,
    hidden_count: usize,
    fit_options: FitOptions,
) -> Result<TrainedModel> {
    let mut rng = fit_options.create_rng();
    let feature_count = training_set.feature_count();
    let mut uniform = |bound: f32| bound * (2.0 * rng.f32() - 1.0);
    let bound = az::cast((3.0 / to_f64(feature_count)).sqrt());
    let weights = Array2::from_shape_simple_fn((feature_count, hidden_count), || uniform(bound));
    let bias = Array1::from_shape_simple_fn(hidden_count, || uniform(1.0));
    let mut activations =
        multiply_matrices(training_set.x.mapv(az::cast).view(), weights.view()) + &bias;
    Sigmoid {}.map_mut(activations.as_slice_mut().expect("a product is dense"));
    let (y, priors) = centre_columns(training_set.y);
    let Moments { mean, mut gram, cross } = Moments::compute(activations.view(), y.view());
    add_to_diagonal(&mut gram, RIDGE);
    let output_weights = solve_positive_definite(gram.view(), cross.view())?;
    let scores =
        multiply_matrices(activations.view(), output_weights.mapv(az::cast).view()).mapv(f64::from);
    let scale = fit_inverse_temperature(
        (scores + (&priors - mean.dot(&output_weights))).view(),
        training_set.labels,
    );

    let mut builder = GraphBuilder::default();
    let sums = builder.add_affine(INPUT_NAME, weights.view(), bias.view());
    let activations = builder.add_op("Sigmoid", &[&sums]);
    let activations = builder.add_broadcast_op("Sub", &activations, mean.view());
    let logits =
        builder.add_affine(&activations, (output_weights * scale).view(), (priors * scale).view());
    Ok(builder.finish_with_softmax(&logits, feature_count, training_set.output_count()))
}
