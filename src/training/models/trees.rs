//! Decision tree, random forest and boosted trees. Their graphs traverse all trees one level at a
//! time with `Gather`, so they need no `ai.onnx.ml` operators.

use std::collections::HashMap;

use ndarray::{Array1, Array2, Axis};
use seedsort_core::error::Result;
use seedsort_core::units::to_f64;
use seedsort_inference::onnx::element;

use super::tree_builder::{BinnedFeatures, TreeBuilder, TreeParameters, WeightedSample};
use crate::graph_builder::{GraphBuilder, INPUT_NAME, TrainedModel};
use crate::training_set::{FitOptions, TrainingSet};

const FOREST_MAX_DEPTH: usize = 24;
const BOOSTED_MAX_DEPTH: usize = 3;
const LEARNING_RATE: f32 = 0.1;
/// A boosted node tries 1 / this of the features, which loses little as adjacent bands correlate.
const BOOSTED_FEATURE_DIVISOR: usize = 5;
/// Cost of traversing one level of one tree, in multiplications.
const TREE_LEVEL_COST: usize = 200;

/// The outputs of the leaves. Equal rows are stored once, because most leaves of a forest hold one
/// class, and nodes x classes values would dominate its size.
#[derive(Default)]
struct LeafValues {
    /// Distinct rows x outputs.
    values: Vec<f32>,
    /// The index of each distinct row, by the bits of its values.
    row_indices: HashMap<Vec<u32>, usize>,
    /// The row of each node; 0 for internal nodes.
    node_rows: Vec<usize>,
}

impl LeafValues {
    fn insert(&mut self, node: usize, outputs: impl Iterator<Item = f32>) {
        let new_row = self.row_indices.len();
        let entry = self.row_indices.entry(outputs.map(f32::to_bits).collect());
        let row = entry.or_insert_with_key(|bits| {
            self.values.extend(bits.iter().copied().map(f32::from_bits));
            new_row
        });
        self.node_rows.resize(self.node_rows.len().max(node + 1), 0);
        self.node_rows[node] = *row;
    }
}

/// Fits one tree of at most `max_depth` levels. Ignores the deadline.
pub(crate) fn fit_decision_tree(
    training_set: TrainingSet<'_>,
    max_depth: usize,
    fit_options: FitOptions,
) -> TrainedModel {
    let parameters = TreeParameters {
        output_count: training_set.output_count(),
        max_depth,
        max_features: training_set.feature_count(),
        ridge: 0.0,
    };
    fit_bagged_trees(
        training_set,
        parameters,
        &[vec![1; training_set.row_count()]],
        FitOptions { deadline: None, ..fit_options },
    )
    .expect("a fit without a deadline cannot fail")
}

/// Fits `tree_count` trees to bootstrap samples, trying sqrt(feature count) features per node.
pub(crate) fn fit_random_forest(
    training_set: TrainingSet<'_>,
    tree_count: usize,
    fit_options: FitOptions,
) -> Result<TrainedModel> {
    let max_features = training_set.feature_count().isqrt();
    let mut rng = fit_options.create_rng().fork();
    let mut bags = vec![vec![0_u8; training_set.row_count()]; tree_count];
    for bag in &mut bags {
        (0..training_set.row_count()).for_each(|_| bag[rng.usize(..training_set.row_count())] += 1);
    }
    fit_bagged_trees(
        training_set,
        TreeParameters {
            output_count: training_set.output_count(),
            max_depth: FOREST_MAX_DEPTH,
            max_features,
            ridge: 0.0,
        },
        &bags,
        fit_options,
    )
}

/// Fits one tree per bag and averages their outputs. A bag holds the multiplicity of each row.
fn fit_bagged_trees(
    training_set: TrainingSet<'_>,
    parameters: TreeParameters,
    bags: &[Vec<u8>],
    fit_options: FitOptions,
) -> Result<TrainedModel> {
    let data = BinnedFeatures::new(training_set.x);
    let mut tree_builder = TreeBuilder::new(&data, parameters, fit_options.create_rng());
    let mut leaves = LeafValues::default();
    let tree_count: f32 = az::cast(bags.len());
    for bag in bags {
        fit_options.check_deadline()?;
        let drawn = bag
            .iter()
            .zip(training_set.labels)
            .zip(0..)
            .filter(|((multiplicity, _), _)| **multiplicity > 0);
        let sample = |((&multiplicity, &label), row): ((&u8, &usize), u32)| WeightedSample {
            row,
            output: az::cast(label),
            value: multiplicity.into(),
            weight: multiplicity.into(),
        };
        tree_builder.build_tree(
            &mut drawn.map(sample).collect::<Vec<_>>(),
            |node, class_fractions, _| {
                leaves.insert(node, class_fractions.iter().map(|fraction| fraction / tree_count));
            },
        );
    }
    let (mut builder, leaf_values) = build_traversal_graph(&tree_builder, leaves);
    builder.add_reduce_sum(&leaf_values);
    Ok(builder.finish(training_set.feature_count(), training_set.output_count()))
}

/// Fits gradient-boosted trees. Each round adds one tree per class, or one in total for 2 classes.
pub(crate) fn fit_boosted_trees(
    training_set: TrainingSet<'_>,
    round_count: usize,
    fit_options: FitOptions,
) -> Result<TrainedModel> {
    let data = BinnedFeatures::new(training_set.x);
    let class_count = training_set.output_count();
    let max_features = training_set.feature_count().div_ceil(BOOSTED_FEATURE_DIVISOR);
    let mut tree_builder = TreeBuilder::new(
        &data,
        TreeParameters { output_count: 1, max_depth: BOOSTED_MAX_DEPTH, max_features, ridge: 1.0 },
        fit_options.create_rng(),
    );
    let mut leaves = LeafValues::default();
    let priors = (training_set.count_class_rows() / to_f64(training_set.row_count())).ln();
    let mut logits =
        Array2::from_shape_fn((training_set.row_count(), class_count), |(_, class)| {
            az::cast::<f64, f32>(priors[class])
        });
    for _ in 0..round_count {
        let mut probabilities = logits.exp();
        probabilities /= &probabilities.sum_axis(Axis(1)).insert_axis(Axis(1));
        for class in usize::from(class_count == 2)..class_count {
            fit_options.check_deadline()?;
            let sample = |((&probability, &label), row): ((&f32, &usize), u32)| WeightedSample {
                row,
                output: 0,
                value: f32::from(label == class) - probability,
                weight: probability * (1.0 - probability),
            };
            let mut samples: Vec<_> = probabilities
                .column(class)
                .iter()
                .zip(training_set.labels)
                .zip(0..)
                .map(sample)
                .collect();
            tree_builder.build_tree(&mut samples, |node, step, samples| {
                let step = LEARNING_RATE * step[0];
                // With 2 classes, the leaf also holds a zero for the class that has no trees.
                leaves.insert(node, (class_count == 2).then_some(0.0).into_iter().chain([step]));
                samples.iter().for_each(|sample| logits[[sample.row as usize, class]] += step);
            });
        }
    }
    let (mut builder, leaf_values) = build_traversal_graph(&tree_builder, leaves);
    let steps = builder.add_reshape(&leaf_values, &[round_count, class_count]);
    let sums = builder.add_reduce_sum(&steps);
    let logits = builder.add_broadcast_op("Add", &sums, priors.view());
    Ok(builder.finish_with_softmax(&logits, training_set.feature_count(), class_count))
}

/// Builds a graph that finds the leaf that a row reaches in each tree. Returns the builder, and the
/// name of the leaf values, as batch x trees x outputs.
fn build_traversal_graph(
    tree_builder: &TreeBuilder<'_>,
    leaves: LeafValues,
) -> (GraphBuilder, String) {
    let TreeBuilder { nodes, roots, depth, .. } = tree_builder;
    let mut builder = GraphBuilder::with_cost(roots.len() * depth * TREE_LEVEL_COST);
    let features = builder.add_indices(nodes.iter().map(|node| node.feature));
    let children = builder.add_indices(nodes.iter().map(|node| node.first_child));
    let thresholds =
        builder.add_floats(&nodes.iter().map(|node| node.threshold).collect::<Array1<_>>());
    let mut node_indices = builder.add_indices(roots.iter().copied());
    for level in 0..*depth {
        // At level 0 all rows share the root indices; deeper levels have indices per row.
        let gather_op = if level == 0 { "Gather" } else { "GatherElements" };
        let [feature, threshold, child] = [&features, &thresholds, &children]
            .map(|list| builder.add_op("Gather", &[list, &node_indices]));
        let value = builder.add_op_with_attributes(gather_op, &[INPUT_NAME, &feature], |node| {
            node.with_int("axis", 1)
        });
        let exceeds_threshold = builder.add_op("Greater", &[&value, &threshold]);
        let step = builder.add_op_with_attributes("Cast", &[&exceeds_threshold], |node| {
            node.with_int("to", element::INT64.into())
        });
        node_indices = builder.add_op("Add", &[&child, &step]);
    }
    let row_count = leaves.row_indices.len();
    let values =
        Array2::from_shape_vec((row_count, leaves.values.len() / row_count), leaves.values);
    let values = builder.add_floats(&values.expect("every leaf has the same output count"));
    let node_rows = builder.add_indices(leaves.node_rows);
    let leaf_rows = builder.add_op("Gather", &[&node_rows, &node_indices]);
    let leaf_values = builder.add_op("Gather", &[&values, &leaf_rows]);
    (builder, leaf_values)
}
