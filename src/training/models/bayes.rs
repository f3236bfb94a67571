//! Gaussian naive Bayes.

use ndarray::{Array1, Axis};

use crate::graph_builder::{GraphBuilder, INPUT_NAME, TrainedModel};
use crate::training_set::TrainingSet;

/// Fraction of the largest variance added to all variances, in case a band is constant in a class.
const VARIANCE_SMOOTHING: f64 = 1e-9;

/// Fits a mean and variance for each class and feature.
pub(crate) fn fit(training_set: TrainingSet<'_>) -> TrainedModel {
    let means = training_set.compute_class_means();
    let counts = training_set.count_class_rows();
    let mut variances = &means * 0.0;
    for (row, &label) in training_set.x.rows().into_iter().zip(training_set.labels) {
        let means = means.row(label).to_slice().expect("rows are dense");
        let sums = variances.row_mut(label).into_slice().expect("rows are dense");
        for ((sum, value), mean) in
            sums.iter_mut().zip(row.to_slice().expect("rows are dense")).zip(means)
        {
            *sum += (value - mean).powi(2);
        }
    }
    variances /= &counts.view().insert_axis(Axis(1));
    let total_variances = counts.dot(&variances) / counts.sum() + means.var_axis(Axis(0), 0.0);
    variances +=
        VARIANCE_SMOOTHING * total_variances.fold(1e-20, |max, &variance| f64::max(max, variance));
    let bias: Array1<f64> = counts.ln() - 0.5 * variances.ln().sum_axis(Axis(1));

    let mut builder = GraphBuilder::with_cost(3 * means.len());
    let axis = builder.add_int_constant(&[1]);
    let expanded_input = builder.add_op("Unsqueeze", &[INPUT_NAME, &axis]);
    let means = builder.add_floats(&means);
    let scales = builder.add_floats(&(2.0 * variances).powf(-0.5));
    let deviations = builder.add_op("Sub", &[&expanded_input, &means]);
    let scaled = builder.add_op("Mul", &[&deviations, &scales]);
    let distance = builder.add_op_with_attributes("ReduceSumSquare", &[&scaled], |node| {
        node.with_ints("axes", &[2]).with_int("keepdims", 0)
    });
    let bias = builder.add_floats(&(&bias - bias[0]));
    let logits = builder.add_op("Sub", &[&bias, &distance]);
    builder.finish_with_softmax(&logits, training_set.feature_count(), training_set.output_count())
}
