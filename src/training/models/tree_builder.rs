//! Builds decision trees on binned features, for class labels or gradients.
//!
//! A split maximises the sum, over its two sides and every output, of `value^2 / weight`. With
//! one-hot classes this is the Gini criterion, and with gradients it is the Newton gain.

use fastrand::Rng;
use ndarray::ArrayView2;

const MAX_BINS: usize = 256;
/// Maximum number of rows sampled to compute the bin edges.
const MAX_ROWS_FOR_EDGES: usize = 2_048;

/// Features quantised into at most `MAX_BINS` bins each.
pub(crate) struct BinnedFeatures {
    /// The ascending bin thresholds of each feature.
    edges: Vec<Vec<f32>>,
    /// The bin index of each row, as features x rows.
    bins: Vec<Vec<u8>>,
}

impl BinnedFeatures {
    /// Bins each column of `x` at the quantiles of its distinct values.
    pub(crate) fn new(x: ArrayView2<'_, f64>) -> Self {
        let mut columns = vec![Vec::<f32>::with_capacity(x.nrows()); x.ncols()];
        for row in x.rows() {
            columns.iter_mut().zip(row).for_each(|(column, &value)| column.push(az::cast(value)));
        }
        let edges: Vec<_> = columns.iter().map(|column| compute_bin_edges(column)).collect();
        let bins = columns.iter().zip(&edges).map(|(column, edges)| {
            let mut padded = [f32::MAX; MAX_BINS];
            padded[..edges.len()].copy_from_slice(edges);
            // Branchless binary search, so that the searches of several rows can overlap.
            let bin = |&value: &f32| {
                [128, 64, 32, 16, 8, 4, 2, 1].iter().fold(0, |bin: u8, step| {
                    bin + step * u8::from(value > padded[usize::from(bin + (step - 1))])
                })
            };
            column.iter().map(bin).collect()
        });
        Self { bins: bins.collect(), edges }
    }
}

fn compute_bin_edges(column: &[f32]) -> Vec<f32> {
    let mut sorted: Vec<_> =
        column.iter().copied().step_by(column.len().div_ceil(MAX_ROWS_FOR_EDGES)).collect();
    sorted.sort_unstable_by(f32::total_cmp);
    sorted.dedup();
    let bin_count = sorted.len().min(MAX_BINS);
    (1..bin_count)
        .map(|bin| bin * sorted.len() / bin_count)
        .map(|upper_index| sorted[upper_index - 1].midpoint(sorted[upper_index]))
        .collect()
}

/// The contribution of one training row to a node's sums.
#[derive(Clone, Copy)]
pub(crate) struct WeightedSample {
    /// Row index in the `BinnedFeatures`.
    pub row: u32,
    /// Index of the output to which `value` is added.
    pub output: u32,
    /// The row's multiplicity, or its negative gradient in boosting.
    pub value: f32,
    /// The row's multiplicity, or its Hessian in boosting.
    pub weight: f32,
}

/// A tree node. A row goes to `first_child + 1` if its `feature` > `threshold`, else `first_child`.
pub(crate) struct Node {
    /// Index of the feature to test.
    pub feature: usize,
    /// Split threshold; `f32::MAX` for a leaf.
    pub threshold: f32,
    /// Index of the left child; the node's own index for a leaf.
    pub first_child: usize,
}

/// Hyperparameters of a tree.
#[derive(Clone, Copy)]
pub(crate) struct TreeParameters {
    /// Number of values per leaf.
    pub output_count: usize,
    /// Maximum number of splits from the root to a leaf.
    pub max_depth: usize,
    /// Number of random features tried per node.
    pub max_features: usize,
    /// L2 regularisation, added to the weight of each side of a split.
    pub ridge: f32,
}

/// Builds trees into one shared node list.
pub(crate) struct TreeBuilder<'a> {
    data: &'a BinnedFeatures,
    parameters: TreeParameters,
    rng: Rng,
    feature_order: Vec<usize>,
    /// Per bin: the sum of each output, then the weight. Reset to zero after each feature.
    histogram: Vec<f32>,
    /// The nodes of all trees built so far.
    pub nodes: Vec<Node>,
    /// Index in `nodes` of each tree's root.
    pub roots: Vec<usize>,
    /// Depth of the deepest tree; at least 1.
    pub depth: usize,
}

struct Split {
    gain: f32,
    feature: usize,
    /// The last bin of the lower side.
    bin: u8,
}

impl<'a> TreeBuilder<'a> {
    /// Creates a builder with no trees.
    pub(crate) fn new(data: &'a BinnedFeatures, parameters: TreeParameters, rng: Rng) -> Self {
        let feature_order = (0..data.bins.len()).collect();
        let histogram = vec![0.0; MAX_BINS * (parameters.output_count + 1)];
        Self {
            data,
            parameters,
            rng,
            feature_order,
            histogram,
            nodes: Vec::new(),
            roots: Vec::new(),
            depth: 1,
        }
    }

    /// Builds one tree on `samples`. Calls `on_leaf(node index, outputs, samples)` for each leaf.
    pub(crate) fn build_tree(
        &mut self,
        samples: &mut [WeightedSample],
        mut on_leaf: impl FnMut(usize, &[f32], &[WeightedSample]),
    ) {
        let TreeParameters { output_count, ridge, .. } = self.parameters;
        let root = self.add_node();
        self.roots.push(root);
        let mut pending_nodes = vec![(root, 0, samples)];
        let mut totals = vec![0.0; output_count + 1];
        while let Some((node, depth, samples)) = pending_nodes.pop() {
            totals.fill(0.0);
            for sample in &*samples {
                totals[sample.output as usize] += sample.value;
                totals[output_count] += sample.weight;
            }
            let is_pure =
                output_count > 1 && totals[..output_count].contains(&totals[output_count]);
            let may_split = depth < self.parameters.max_depth && samples.len() > 1 && !is_pure;
            let Some(Split { feature, bin, .. }) =
                may_split.then(|| self.find_best_split(samples, &totals)).flatten()
            else {
                let weight = totals[output_count] + ridge;
                totals.iter_mut().for_each(|total| *total /= weight);
                on_leaf(node, &totals[..output_count], samples);
                continue;
            };
            let bins = &self.data.bins[feature];
            let mut lower = 0;
            for index in 0..samples.len() {
                let is_lower = bins[samples[index].row as usize] <= bin;
                samples.swap(lower, index);
                lower += usize::from(is_lower);
            }
            let first_child = self.add_node();
            let second_child = self.add_node();
            self.nodes[node] = Node {
                feature,
                threshold: self.data.edges[feature][usize::from(bin)],
                first_child,
            };
            self.depth = self.depth.max(depth + 1);
            let (lower, upper) = samples.split_at_mut(lower);
            pending_nodes
                .extend([(first_child, depth + 1, lower), (second_child, depth + 1, upper)]);
        }
    }

    fn add_node(&mut self) -> usize {
        let first_child = self.nodes.len();
        self.nodes.push(Node { feature: 0, threshold: f32::MAX, first_child });
        first_child
    }

    /// Returns the best split among `max_features` random features, trying more until one splits.
    fn find_best_split(&mut self, samples: &[WeightedSample], totals: &[f32]) -> Option<Split> {
        let mut best: Option<Split> = None;
        for tried_count in 0..self.feature_order.len() {
            if tried_count >= self.parameters.max_features && best.is_some() {
                break;
            }
            let drawn_index = self.rng.usize(tried_count..self.feature_order.len());
            self.feature_order.swap(tried_count, drawn_index);
            let split = match self.parameters.output_count {
                1 => self.find_feature_split::<2>(self.feature_order[tried_count], samples, totals),
                2 => self.find_feature_split::<3>(self.feature_order[tried_count], samples, totals),
                _ => self.find_feature_split::<0>(self.feature_order[tried_count], samples, totals),
            };
            best = split
                .filter(|split| best.as_ref().is_none_or(|best| split.gain > best.gain))
                .or(best);
        }
        best
    }

    /// Returns the best split on `feature`. `WIDTH` is the number of histogram values per bin as a
    /// compile-time constant, or 0 to use `totals.len()`.
    fn find_feature_split<const WIDTH: usize>(
        &mut self,
        feature: usize,
        samples: &[WeightedSample],
        totals: &[f32],
    ) -> Option<Split> {
        let width = if WIDTH == 0 { totals.len() } else { WIDTH };
        let bins = &self.data.bins[feature];
        let output_count = width - 1;
        let ridge = self.parameters.ridge;
        let histogram = &mut self.histogram[..MAX_BINS * width];
        let totals = &totals[..width];
        let mut is_used = [0_u8; MAX_BINS];
        for sample in samples {
            let bin = usize::from(bins[sample.row as usize]);
            histogram[bin * width + if output_count == 1 { 0 } else { sample.output as usize }] +=
                sample.value;
            histogram[bin * width + output_count] += sample.weight;
            is_used[bin] = 1;
        }
        // Accumulate a prefix sum over the non-empty bins, clearing each bin after use.
        let mut used_bins = memchr::memchr_iter(1, &is_used);
        let mut previous_bin = used_bins.next()?;
        let mut best = None::<Split>;
        for bin in used_bins {
            let (lower_bins, upper_bins) = histogram.split_at_mut(bin * width);
            let lower = &mut lower_bins[previous_bin * width..][..width];
            let current = &mut upper_bins[..width];
            let mut lower_squares = 0.0;
            let mut upper_squares = 0.0;
            for output in 0..output_count {
                lower_squares += lower[output].powi(2);
                upper_squares += (totals[output] - lower[output]).powi(2);
            }
            let gain = lower_squares / (lower[output_count] + ridge)
                + upper_squares / (totals[output_count] - lower[output_count] + ridge);
            if best.as_ref().is_none_or(|best| gain > best.gain) {
                best = Some(Split { gain, feature, bin: az::cast((previous_bin + bin - 1) / 2) });
            }
            current.iter_mut().zip(lower).for_each(|(sum, lower)| *sum += std::mem::take(lower));
            previous_bin = bin;
        }
        histogram[previous_bin * width..][..width].fill(0.0);
        best
    }
}
