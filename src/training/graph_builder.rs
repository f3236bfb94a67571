//! Builds a model as a graph of standard ONNX operators. The graph is a model's only
//! representation, so the metrics are those of the exported model.

use std::time::Duration;

use ndarray::{Array2, ArrayRef, ArrayView1, ArrayView2, Dimension};
use seedsort_core::error::Result;
use seedsort_inference::onnx;
use seedsort_inference::onnx::{Graph, Node, OperatorSet, Tensor, ValueInfo};

/// The name of the graph's input.
pub(crate) const INPUT_NAME: &str = "features";
const OPSET: i64 = 17;
const IR_VERSION: i64 = 8;

/// A trained model, as an ONNX graph.
pub struct TrainedModel {
    /// The model to run and export.
    pub(crate) graph: onnx::Model,
    /// Approximate number of multiplications per kernel.
    pub(crate) cost: usize,
    /// Mean training loss of each epoch. Empty unless the model is a network.
    pub(crate) losses: Vec<f64>,
    output_count: usize,
}

impl TrainedModel {
    /// Runs the model on `x`. Returns rows x outputs, and the inference time.
    pub fn predict(&self, x: ArrayView2<'_, f64>) -> Result<(Array2<f64>, Duration)> {
        self.predict_flat(&flatten_to_f32(&x))
    }

    /// Runs the model on `rows`, a flat row-major buffer. Returns the same as `predict`.
    pub(super) fn predict_flat(&self, rows: &[f32]) -> Result<(Array2<f64>, Duration)> {
        let (outputs, inference_time) = seedsort_inference::run_graph(&self.graph, rows)?;
        let shape = (outputs.len() / self.output_count, self.output_count);
        Ok((
            Array2::from_shape_vec(shape, outputs)
                .expect("the output length is a multiple of the output count")
                .mapv(f64::from),
            inference_time,
        ))
    }
}

/// Returns `values` as `f32`, in row-major order.
fn flatten_to_f32<T: Copy + az::Cast<f32>, D: Dimension>(values: &ArrayRef<T, D>) -> Vec<f32> {
    let row_major = values.as_standard_layout();
    row_major
        .as_slice()
        .expect("standard layout is contiguous")
        .iter()
        .map(|&value| az::cast(value))
        .collect()
}

/// Builds an ONNX graph. Each `add_*` method returns the name of the value that it creates.
#[derive(Default)]
pub(crate) struct GraphBuilder {
    graph: Graph,
    cost: usize,
}

impl GraphBuilder {
    /// Creates a builder with an initial `cost` in multiplications. Exclude the layers created by
    /// `add_affine`, which adds their cost itself.
    pub(crate) fn with_cost(cost: usize) -> Self {
        Self { cost, ..Self::default() }
    }

    /// Adds a node of `op_type` with no attributes.
    pub(crate) fn add_op(&mut self, op_type: &str, inputs: &[&str]) -> String {
        self.add_op_with_attributes(op_type, inputs, |node| node)
    }

    /// Adds a node of `op_type`, with the attributes that `attributes` sets.
    pub(crate) fn add_op_with_attributes(
        &mut self,
        op_type: &str,
        inputs: &[&str],
        attributes: impl FnOnce(Node) -> Node,
    ) -> String {
        let name = format!("{}_{}", op_type.to_lowercase(), self.graph.node.len());
        self.graph.node.push(attributes(Node::new(op_type, inputs, &name)));
        name
    }

    /// Adds a `TopK` node. Its result is the indices of the `count` largest values in each row.
    pub(crate) fn add_top_k(&mut self, x: &str, count: usize) -> String {
        let count = self.add_int_constant(&[az::cast(count)]);
        let indices = self.add_op("TopK", &[x, &count]) + "_indices";
        self.graph
            .node
            .last_mut()
            .expect("the TopK node was just added")
            .output
            .push(indices.clone());
        indices
    }

    /// Adds `values` as an `f32` initializer of the same shape.
    pub(crate) fn add_floats<T: Copy + az::Cast<f32>, D: Dimension>(
        &mut self,
        values: &ArrayRef<T, D>,
    ) -> String {
        let name = format!("weights_{}", self.graph.initializer.len());
        let floats = flatten_to_f32(values);
        self.graph.initializer.push(Tensor::from_floats(&name, values.shape(), floats));
        name
    }

    /// Adds `values` as a one-dimensional `i64` initializer.
    pub(crate) fn add_indices(&mut self, values: impl IntoIterator<Item = usize>) -> String {
        let name = format!("indices_{}", self.graph.initializer.len());
        let values: Vec<i64> = values.into_iter().map(az::cast).collect();
        self.graph.initializer.push(Tensor::from_integers(&name, &values));
        name
    }

    /// Adds a `Constant` node for axes or sizes, which are not model parameters.
    pub(crate) fn add_int_constant(&mut self, values: &[i64]) -> String {
        self.add_op_with_attributes("Constant", &[], |node| node.with_ints("value_ints", values))
    }

    /// Adds a node of `op_type` on `x` and the constant `row`, which is broadcast over the batch.
    pub(crate) fn add_broadcast_op(
        &mut self,
        op_type: &str,
        x: &str,
        row: ArrayView1<'_, f64>,
    ) -> String {
        let row = self.add_floats(&row);
        self.add_op(op_type, &[x, &row])
    }

    /// Adds `x * weights + bias`, where `weights` is inputs x outputs.
    pub(crate) fn add_affine<T: Copy + az::Cast<f32>>(
        &mut self,
        x: &str,
        weights: ArrayView2<'_, T>,
        bias: ArrayView1<'_, T>,
    ) -> String {
        self.cost += weights.len();
        let weights = self.add_floats(&weights);
        let bias = self.add_floats(&bias);
        self.add_op("Gemm", &[x, &weights, &bias])
    }

    /// Adds `(input - mean) * weights + bias`. Centring avoids cancellation between large weights
    /// in single precision.
    pub(crate) fn add_centred_affine(
        &mut self,
        mean: ArrayView1<'_, f64>,
        weights: ArrayView2<'_, f64>,
        bias: ArrayView1<'_, f64>,
    ) -> String {
        let centred = self.add_broadcast_op("Sub", INPUT_NAME, mean);
        self.add_affine(&centred, weights, bias)
    }

    /// Reshapes `x` to `[-1, shape...]`.
    pub(crate) fn add_reshape(&mut self, x: &str, shape: &[usize]) -> String {
        let shape: Vec<_> =
            [-1].into_iter().chain(shape.iter().map(|&size| az::cast(size))).collect();
        let shape = self.add_int_constant(&shape);
        self.add_op("Reshape", &[x, &shape])
    }

    /// Sums `x` over axis 1 and removes that axis.
    pub(crate) fn add_reduce_sum(&mut self, x: &str) -> String {
        let axis = self.add_int_constant(&[1]);
        self.add_op_with_attributes("ReduceSum", &[x, &axis], |node| node.with_int("keepdims", 0))
    }

    /// Applies a softmax to `logits` and finishes the graph as a classifier.
    pub(crate) fn finish_with_softmax(
        mut self,
        logits: &str,
        feature_count: usize,
        class_count: usize,
    ) -> TrainedModel {
        self.add_op("Softmax", &[logits]);
        self.finish(feature_count, class_count)
    }

    /// Finishes the graph. The last node's value is the output: class probabilities, or one value.
    pub(crate) fn finish(self, feature_count: usize, output_count: usize) -> TrainedModel {
        self.finish_with_input_shape(&[feature_count], output_count)
    }

    /// Finishes the graph like `finish`. `input_shape` excludes the batch dimension.
    pub(crate) fn finish_with_input_shape(
        mut self,
        input_shape: &[usize],
        output_count: usize,
    ) -> TrainedModel {
        let input_shape: Vec<_> =
            [None].into_iter().chain(input_shape.iter().copied().map(Some)).collect();
        let name = if output_count == 1 { "value" } else { "probabilities" };
        self.graph.node.last_mut().expect("a model has a node").output = vec![name.to_owned()];
        let graph = Graph {
            name: "seedsort".to_owned(),
            input: vec![ValueInfo::new_float_tensor(INPUT_NAME, &input_shape)],
            output: vec![ValueInfo::new_float_tensor(name, &[None, Some(output_count)])],
            ..self.graph
        };
        let graph = onnx::Model {
            ir_version: IR_VERSION,
            producer_name: "seedsort".to_owned(),
            opset_import: vec![OperatorSet { domain: String::new(), version: OPSET }],
            graph,
            functions: Vec::new(),
        };
        TrainedModel { graph, cost: self.cost, losses: Vec::new(), output_count }
    }
}
