//! Replaces nodes that `rten` misreads with equivalent ones that it reads correctly.

use crate::onnx::{Graph, Node, Tensor, element};

/// From this opset, a softmax is over one axis. Before it, it is over all axes from `axis` on.
const SINGLE_AXIS_SOFTMAX_OPSET: i64 = 13;
/// Operators whose output is boolean.
const BOOLEAN_OPS: [&str; 11] = [
    "And",
    "Equal",
    "Greater",
    "GreaterOrEqual",
    "IsInf",
    "IsNaN",
    "Less",
    "LessOrEqual",
    "Not",
    "Or",
    "Xor",
];

/// Appends `node`, or nodes that are equivalent to it in `opset`, to `graph`. `rten` accepts the
/// attribute form of `axes` and `k` in every opset.
pub(super) fn append_normalized(graph: &mut Graph, node: Node, opset: i64) {
    let (Some(input), Some(output)) = (node.input.first(), node.output.first()) else {
        return graph.node.push(node);
    };
    let name_value = |suffix: &str| format!("{output}.seedsort.{suffix}");
    match node.op_type.as_str() {
        "Softmax" | "LogSoftmax"
            if opset < SINGLE_AXIS_SOFTMAX_OPSET && node.get_int("axis") != Some(-1) =>
        {
            let [shape, matrix, result] = ["shape", "matrix", "result"].map(name_value);
            let axis = node.get_int("axis").unwrap_or(1);
            graph.node.extend([
                Node::new("Shape", &[input], &shape),
                Node::new("Flatten", &[input], &matrix).with_int("axis", axis),
                Node::new(&node.op_type, &[&matrix], &result),
                Node::new("Reshape", &[&result, &shape], output),
            ]);
        }
        // `rten` stores booleans as integers, and would truncate 0.5 to false and keep 2 as 2.
        "Cast" | "CastLike" if is_boolean_cast(&node, graph) => {
            let [float, zero, is_zero] = ["float", "zero", "is_zero"].map(name_value);
            graph.initializer.push(Tensor::from_floats(&zero, &[], vec![0.0]));
            graph.node.extend([
                Node::new("Cast", &[input], &float).with_int("to", element::FLOAT.into()),
                Node::new("Equal", &[&float, &zero], &is_zero),
                Node::new("Not", &[&is_zero], output),
            ]);
        }
        // `rten` would keep the last axis of a product with a constant vector.
        "MatMul" if has_vector_weights(&node, graph) => {
            let [column, product] = ["column", "product"].map(name_value);
            graph.node.extend([
                Node::new("Unsqueeze", &[&node.input[1]], &column).with_ints("axes", &[1]),
                Node::new("MatMul", &[input, &column], &product),
                Node::new("Squeeze", &[&product], output).with_ints("axes", &[-1]),
            ]);
        }
        // `rten` has no power of a float with an integer exponent.
        "Pow" if has_integer_exponent(&node, graph) => {
            let exponent = name_value("exponent");
            graph.node.extend([
                Node::new("CastLike", &[&node.input[1], input], &exponent),
                Node::new("Pow", &[input, &exponent], output),
            ]);
        }
        // `rten` has no default for the zero point.
        "QuantizeLinear"
            if node.input.len() == 2 && node.get_attribute("output_dtype").is_none() =>
        {
            graph.node.push(node.with_int("output_dtype", element::UINT8.into()));
        }
        // Of equal values, `rten`'s `ArgMax` returns the last index, and its `TopK` the first.
        "ArgMax" | "ArgMin" if node.get_int("select_last_index").unwrap_or(0) == 0 => {
            let [values, indices] = ["values", "indices"].map(name_value);
            let axis = node.get_int("axis").unwrap_or(0);
            let mut top = Node::new("TopK", &[input], &values)
                .with_int("k", 1)
                .with_int("axis", axis)
                .with_int("largest", (node.op_type == "ArgMax").into());
            top.output.push(indices.clone());
            let result = match node.get_int("keepdims") {
                Some(0) => Node::new("Squeeze", &[&indices], output).with_ints("axes", &[axis]),
                _ => Node::new("Identity", &[&indices], output),
            };
            graph.node.extend([top, result]);
        }
        _ => graph.node.push(node),
    }
}

/// Returns `node` with the omitted attributes for which `rten` has no default, or a wrong one.
pub(super) fn add_default_attributes(node: Node, graph: &Graph) -> Node {
    let is_missing = |name| node.get_attribute(name).is_none();
    match node.op_type.as_str() {
        "QuantizeLinear" if is_missing("axis") => node.with_int("axis", 1),
        "MaxPool" | "AveragePool" if is_missing("strides") => {
            let strides = vec![1; node.get_ints("kernel_shape").len()];
            node.with_ints("strides", &strides)
        }
        "Conv" | "ConvInteger" | "ConvTranspose" if is_missing("kernel_shape") => {
            let weights = node.get_input(1).and_then(|name| graph.find_constant(name));
            match weights.as_ref().and_then(|weights| weights.dims.get(2..)) {
                Some(kernel_shape) => node.with_ints("kernel_shape", kernel_shape),
                None => node,
            }
        }
        _ => node,
    }
}

fn has_integer_exponent(node: &Node, graph: &Graph) -> bool {
    let exponent = node.get_input(1).and_then(|name| graph.find_constant(name));
    exponent.is_some_and(|exponent| matches!(exponent.data_type, element::INT32 | element::INT64))
}

fn has_vector_weights(node: &Node, graph: &Graph) -> bool {
    let weights = node.get_input(1).and_then(|name| graph.find_constant(name));
    weights.is_some_and(|weights| weights.dims.len() == 1)
}

/// Returns whether the `Cast` or `CastLike` `node` is known to convert to booleans.
fn is_boolean_cast(node: &Node, graph: &Graph) -> bool {
    let Some(target) = node.get_input(1) else {
        return node.get_int("to") == Some(element::BOOL.into());
    };
    let is_boolean_source = |source: &Node| BOOLEAN_OPS.contains(&source.op_type.as_str());
    graph.find_constant(target).is_some_and(|tensor| tensor.data_type == element::BOOL)
        || graph.find_producer(target).is_some_and(is_boolean_source)
}
