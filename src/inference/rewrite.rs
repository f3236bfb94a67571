//! Rewrites one-dimensional convolutional networks into the form that ONNX Runtime runs fastest.
//!
//! ONNX Runtime optimizes only 2D convolutions, and its ELU is not vectorised. This applies to
//! graphs that `native_backend` cannot run. The caller verifies the result against the original.

use std::collections::{HashMap, HashSet};

use super::onnx::{Graph, Model, Node, Tensor, element};

const AXES_TENSOR: &str = "seedsort.axes";
const ONE_TENSOR: &str = "seedsort.one";

/// Returns the rewritten model, or `None` if no rewrite applies.
pub(super) fn rewrite_for_onnx_runtime(model: &Model) -> Option<Model> {
    // Before opset 13, Squeeze and Unsqueeze take their axes as an attribute.
    if model.opset() < 13 || model.graph.has_subgraphs() {
        return None;
    }
    let mut model = model.clone();
    let graph = &mut model.graph;
    move_pooling_before_elu(graph);
    if !convert_convolutions_to_2d(graph) {
        return None;
    }
    graph.initializer.extend([
        Tensor::from_integers(AXES_TENSOR, &[2]),
        Tensor::from_floats(ONE_TENSOR, &[], vec![1.0]),
    ]);
    graph.prune();
    Some(model)
}

fn is_standard_op(node: &Node, op_type: &str) -> bool {
    node.op_type == op_type
        && node.domain.is_empty()
        && node.output.len() == 1
        && !node.input.is_empty()
}

fn is_unit_alpha_elu(node: &Node) -> bool {
    is_standard_op(node, "Elu") && node.get_float("alpha").is_none_or(|alpha| alpha == 1.0)
}

/// Swaps each ELU with the `MaxPool` after it. ELU is monotonic, so the result is the same, and
/// pooling then directly follows the convolution.
fn move_pooling_before_elu(graph: &mut Graph) {
    let mut use_counts = HashMap::<String, usize>::new();
    for input in graph.node.iter().flat_map(|node| &node.input) {
        *use_counts.entry(input.clone()).or_default() += 1;
    }
    for index in 1..graph.node.len() {
        let [elu, pool] = &mut graph.node[index - 1..=index] else { continue };
        if is_unit_alpha_elu(elu)
            && is_standard_op(pool, "MaxPool")
            && pool.input == elu.output
            && use_counts[&pool.input[0]] == 1
        {
            std::mem::swap(&mut elu.op_type, &mut pool.op_type);
            std::mem::swap(&mut elu.attribute, &mut pool.attribute);
        }
    }
}

/// Adds a height axis of size 1 to each 1D convolution and to the pooling and activations after
/// it. Returns whether any node was converted.
fn convert_convolutions_to_2d(graph: &mut Graph) -> bool {
    let mut converted_values = HashSet::new();
    let get_2d_name = |name: &str| format!("{name}.as_2d");
    for node in std::mem::take(&mut graph.node) {
        let is_filter = |tensor: &&Tensor| {
            node.input.get(1) == Some(&tensor.name)
                && tensor.dims.len() == 3
                && tensor.data_type == element::FLOAT
        };
        let filter = graph
            .initializer
            .iter()
            .filter(|_| is_standard_op(&node, "Conv"))
            .find(is_filter)
            .cloned();
        let has_2d_input = (is_standard_op(&node, "MaxPool")
            || is_standard_op(&node, "Relu")
            || is_unit_alpha_elu(&node))
            && converted_values.contains(&node.input[0]);
        if filter.is_none() && !has_2d_input {
            graph.node.push(node);
            continue;
        }
        let input = node.input[0].clone();
        let output = node.output[0].clone();
        if converted_values.insert(input.clone()) {
            graph.node.push(Node::new("Unsqueeze", &[&input, AXES_TENSOR], &get_2d_name(&input)));
        }
        let mut node_2d = convert_attributes_to_2d(node);
        node_2d.input[0] = get_2d_name(&input);
        node_2d.output[0] = get_2d_name(&output);
        if let Some(mut filter) = filter {
            filter.dims.insert(2, 1);
            filter.name = format!("{output}.filter");
            node_2d.input[1] = filter.name.clone();
            graph.initializer.push(filter);
        }
        if is_unit_alpha_elu(&node_2d) {
            graph.node.extend(build_elu_nodes(&get_2d_name(&input), &get_2d_name(&output)));
        } else {
            graph.node.push(node_2d);
        }
        // This node is pruned unless another node uses the 1D value.
        graph.node.push(Node::new("Squeeze", &[&get_2d_name(&output), AXES_TENSOR], &output));
        converted_values.insert(output);
    }
    !converted_values.is_empty()
}

fn convert_attributes_to_2d(mut node: Node) -> Node {
    for attribute in &mut node.attribute {
        attribute.ints = match (attribute.name.as_str(), attribute.ints.as_slice()) {
            ("pads", &[pad_begin, pad_end]) => vec![0, pad_begin, 0, pad_end],
            ("kernel_shape" | "strides" | "dilations", &[size]) => vec![1, size],
            _ => continue,
        };
    }
    node
}

/// Builds ELU as `relu(x) + exp(x - relu(x)) - 1`.
fn build_elu_nodes(x: &str, output: &str) -> [Node; 5] {
    let [positive, negative, exponential, sum] =
        ["positive", "negative", "exponential", "sum"].map(|suffix| format!("{output}.{suffix}"));
    [
        Node::new("Relu", &[x], &positive),
        Node::new("Sub", &[x, &positive], &negative),
        Node::new("Exp", &[&negative], &exponential),
        Node::new("Add", &[&positive, &exponential], &sum),
        Node::new("Sub", &[&sum, ONE_TENSOR], output),
    ]
}
