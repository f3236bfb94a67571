//! k-nearest neighbours. A class's probability is its fraction of the neighbours.

use ndarray::{Array1, Array2, s};
use seedsort_core::units::to_f64;

use crate::graph_builder::{GraphBuilder, INPUT_NAME, TrainedModel};
use crate::training_set::TrainingSet;

/// `TopK` is slow, so it first ranks blocks of this many rows, then the rows of the best blocks.
const BLOCK_ROWS: usize = 32;

/// Builds a graph that stores the training rows and votes among the `neighbour_count` nearest.
pub(crate) fn fit(training_set: TrainingSet<'_>, neighbour_count: usize) -> TrainedModel {
    let row_count = training_set.row_count();
    let block_count = training_set.row_count().div_ceil(BLOCK_ROWS);
    let neighbour_count = neighbour_count.min(row_count);
    // similarity = x.row - |row|^2 / 2, which is -distance^2 / 2 plus a term common to all rows.
    let mut weights =
        Array2::<f32>::zeros((training_set.feature_count(), block_count * BLOCK_ROWS));
    let mut bias = Array1::from_elem(block_count * BLOCK_ROWS, f32::MIN / 2.0);
    for (block, members) in
        training_set.x.axis_chunks_iter(ndarray::Axis(0), BLOCK_ROWS).enumerate()
    {
        let columns = block * BLOCK_ROWS..block * BLOCK_ROWS + members.nrows();
        weights
            .slice_mut(s![.., columns])
            .zip_mut_with(&members.t(), |weight, &value| *weight = az::cast(value));
    }
    bias.iter_mut()
        .zip(training_set.x.rows())
        .for_each(|(bias, row)| *bias = az::cast(-0.5 * row.dot(&row)));

    let mut builder = GraphBuilder::default();
    let set_axis_1 = |node: seedsort_inference::onnx::Node| node.with_int("axis", 1);
    let similarity = builder.add_affine(INPUT_NAME, weights.view(), bias.view());
    let members = builder.add_indices(0..block_count * BLOCK_ROWS);
    let shape = [block_count, BLOCK_ROWS].map(az::cast);
    let block_shape = builder.add_int_constant(&shape);
    let batched_block_shape = builder.add_int_constant(&[-1, shape[0], shape[1]]);
    let members = builder.add_op("Reshape", &[&members, &block_shape]);
    let by_block = builder.add_op("Reshape", &[&similarity, &batched_block_shape]);
    let block_maxima = builder.add_op_with_attributes("ReduceMax", &[&by_block], |node| {
        node.with_ints("axes", &[2]).with_int("keepdims", 0)
    });
    let best_blocks = builder.add_top_k(&block_maxima, neighbour_count.min(block_count));
    let candidates = builder.add_op("Gather", &[&members, &best_blocks]);
    let candidates = builder.add_op("Flatten", &[&candidates]);
    let candidate_similarity =
        builder.add_op_with_attributes("GatherElements", &[&similarity, &candidates], set_axis_1);
    let best = builder.add_top_k(&candidate_similarity, neighbour_count);
    let nearest =
        builder.add_op_with_attributes("GatherElements", &[&candidates, &best], set_axis_1);
    let votes = builder.add_floats(&(&training_set.y / to_f64(neighbour_count)));
    let votes = builder.add_op("Gather", &[&votes, &nearest]);
    builder.add_reduce_sum(&votes);
    builder.finish(training_set.feature_count(), training_set.output_count())
}
