//! Builds the part of an SVM's graph that converts kernel values to class logits.

use ndarray::{Array1, Array2, Axis};

use crate::graph_builder::GraphBuilder;
use crate::linalg::select_rows;

/// Up to this class count, one product with a support vectors x class pairs matrix is fastest.
/// That matrix is mostly zeros, and grows with the square of the class count.
const MAX_DENSE_CLASSES: usize = 16;
/// Margins are clipped to this magnitude, so that `Softplus` cannot overflow.
const MAX_MARGIN: f64 = 30.0;

/// The one-versus-one decision functions. The margin of class `a` against class `b` is
/// `evidence(a, b) - evidence(b, a)`, where `evidence(a, b)` is `bias[[a, b]]` plus the sum of
/// kernel value x `weights[[vector, b]]` over the support vectors of `a`.
pub(super) struct PairwiseMargins {
    /// The class of each support vector.
    pub labels: Vec<usize>,
    /// Support vectors x opposing classes.
    pub weights: Array2<f32>,
    /// Classes x opposing classes. Zero on and below the diagonal.
    pub bias: Array2<f32>,
}

/// Returns each pair of distinct classes once, with the lower index first.
pub(super) fn list_class_pairs(class_count: usize) -> Vec<(usize, usize)> {
    (0..class_count).flat_map(|a| (a + 1..class_count).map(move |b| (a, b))).collect()
}

impl PairwiseMargins {
    /// Adds nodes that compute each class's logit: the log-probability that it wins all its pairs.
    /// `kernel` is batch x support vectors.
    pub(super) fn add_logits(&self, builder: &mut GraphBuilder, kernel: &str) -> String {
        if self.bias.nrows() <= MAX_DENSE_CLASSES {
            self.add_dense_logits(builder, kernel)
        } else {
            self.add_blockwise_logits(builder, kernel)
        }
    }

    fn add_dense_logits(&self, builder: &mut GraphBuilder, kernel: &str) -> String {
        let class_count = self.bias.nrows();
        let pairs = list_class_pairs(class_count);
        let weights = Array2::from_shape_fn((self.labels.len(), pairs.len()), |(vector, pair)| {
            let (first, second) = pairs[pair];
            match self.labels[vector] {
                label if label == first => self.weights[[vector, second]],
                label if label == second => -self.weights[[vector, first]],
                _ => 0.0,
            }
        });
        let bias: Array1<_> = pairs.iter().map(|&pair| self.bias[pair]).collect();
        let margins = builder.add_affine(kernel, weights.view(), bias.view());
        let margins = add_margin_clip(builder, &margins);
        let negated_margins = builder.add_op("Neg", &[&margins]);
        let all_margins =
            builder.add_op_with_attributes("Concat", &[&negated_margins, &margins], |node| {
                node.with_int("axis", 1)
            });
        let losses = builder.add_op("Softplus", &[&all_margins]);
        let column_classes: Vec<_> = pairs
            .iter()
            .map(|&(first, _)| first)
            .chain(pairs.iter().map(|&(_, second)| second))
            .collect();
        let sums = Array2::from_shape_fn((column_classes.len(), class_count), |(row, class)| {
            -f32::from(column_classes[row] == class)
        });
        builder.add_affine(&losses, sums.view(), Array1::zeros(class_count).view())
    }

    /// Uses one product per class. Pairing a class with itself adds the same constant to all logits.
    fn add_blockwise_logits(&self, builder: &mut GraphBuilder, kernel: &str) -> String {
        let class_count = self.bias.nrows();
        let mut blocks = Vec::new();
        for (class, bias) in self.bias.axis_iter(Axis(0)).enumerate() {
            let vectors: Vec<_> =
                (0..self.labels.len()).filter(|&vector| self.labels[vector] == class).collect();
            let weights = select_rows(self.weights.view(), &vectors);
            let indices = builder.add_indices(vectors);
            let class_kernel =
                builder.add_op_with_attributes("Gather", &[kernel, &indices], |node| {
                    node.with_int("axis", 1)
                });
            blocks.push(builder.add_affine(&class_kernel, weights.view(), bias));
        }
        let blocks: Vec<_> = blocks.iter().map(String::as_str).collect();
        let evidence =
            builder.add_op_with_attributes("Concat", &blocks, |node| node.with_int("axis", 1));
        let evidence = builder.add_reshape(&evidence, &[class_count, class_count]);
        let opposing_evidence = builder.add_op_with_attributes("Transpose", &[&evidence], |node| {
            node.with_ints("perm", &[0, 2, 1])
        });
        let margins = builder.add_op("Sub", &[&evidence, &opposing_evidence]);
        let margins = add_margin_clip(builder, &margins);
        // At [a, b], -ln P(b wins against a).
        let losses = builder.add_op("Softplus", &[&margins]);
        let total_losses = builder.add_reduce_sum(&losses);
        builder.add_op("Neg", &[&total_losses])
    }
}

fn add_margin_clip(builder: &mut GraphBuilder, margins: &str) -> String {
    let min_margin = builder.add_floats(&ndarray::arr0(-MAX_MARGIN));
    let max_margin = builder.add_floats(&ndarray::arr0(MAX_MARGIN));
    builder.add_op("Clip", &[margins, &min_margin, &max_margin])
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::graph_builder::INPUT_NAME;

    #[test]
    fn blockwise_and_dense_graphs_give_the_same_probabilities() {
        let mut rng = Rng::with_seed(0);
        let class_count = 5;
        let vector_count = 12;
        let margins = PairwiseMargins {
            labels: (0..vector_count).map(|vector| vector % class_count).collect(),
            weights: Array2::from_shape_simple_fn((vector_count, class_count), || rng.f32()),
            bias: Array2::from_shape_fn((class_count, class_count), |(first, second)| {
                f32::from(first < second) * (rng.f32() - 0.5)
            }),
        };
        let kernel = Array2::from_shape_simple_fn((7, vector_count), || rng.f64());
        let [dense, blockwise] =
            [PairwiseMargins::add_dense_logits, PairwiseMargins::add_blockwise_logits].map(
                |add_logits| {
                    let mut builder = GraphBuilder::default();
                    let logits = add_logits(&margins, &mut builder, INPUT_NAME);
                    let model = builder.finish_with_softmax(&logits, vector_count, class_count);
                    model.predict(kernel.view()).unwrap().0
                },
            );
        assert!((&dense - &blockwise).iter().all(|error| error.abs() < 1e-5), "{dense}{blockwise}");
    }
}
