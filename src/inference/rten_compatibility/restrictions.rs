//! Rejects nodes that `rten` would load and then compute differently from ONNX Runtime.

use seedsort_core::error::Result;

use super::measurement::measure_integers;
use super::{describe_unsupported, describe_unsupported_value};
use crate::input_layout::InputLayout;
use crate::onnx::{Graph, Model, Node, Tensor};

/// With automatic padding and a stride that exceeds the kernel by more than this, ONNX Runtime can
/// skip the first input positions, and `rten` does not.
const MAX_STRIDE_EXCESS: i64 = 2;

/// Fails if `rten` would ignore or approximate a part of `node`, which is in `graph`.
pub(super) fn check_node(node: &Node, graph: &Graph) -> Result<()> {
    let has_value = |name, value: &str| node.get_string(name) == Some(value.as_bytes());
    let is_padded = has_value("auto_pad", "SAME_UPPER") || has_value("auto_pad", "SAME_LOWER");
    let attribute = match node.op_type.as_str() {
        // `rten` would interpolate linearly.
        "Resize" if has_value("mode", "cubic") => "mode",
        // The engines round a coordinate that is halfway between two positions differently.
        "Resize"
            if has_value("nearest_mode", "round_prefer_ceil")
                && !has_value("mode", "linear")
                && has_inexact_scale(node, graph) =>
        {
            "nearest_mode"
        }
        "ConvTranspose" if has_value("auto_pad", "SAME_LOWER") => "auto_pad",
        _ if is_padded && has_excessive_stride(node) => "auto_pad",
        // `rten` would infer the output shape of a reduction over every axis.
        _ if node.get_int("noop_with_empty_axes") == Some(1) && has_no_axes(node, graph) => {
            return Err(describe_unsupported(node, "attribute `noop_with_empty_axes` = 1"));
        }
        // `rten` reports these only when it runs, and without the node's name.
        "GRU" if node.get_int("linear_before_reset").unwrap_or(0) == 0 => {
            return Err(describe_unsupported(node, "attribute `linear_before_reset` = 0"));
        }
        "Pad" if node.get_input(3).is_some() => {
            return Err(describe_unsupported(node, "input `axes`"));
        }
        _ => return Ok(()),
    };
    Err(describe_unsupported_value(node, attribute))
}

/// Returns whether a `Resize` has a constant scale that is not a multiple of 0.25.
fn has_inexact_scale(node: &Node, graph: &Graph) -> bool {
    let scales = node.get_input(2).and_then(|name| graph.find_constant(name));
    let scales = scales.as_ref().and_then(Tensor::to_floats).unwrap_or_default();
    scales.iter().any(|scale| (4.0 * scale).fract() != 0.0)
}

fn has_no_axes(node: &Node, graph: &Graph) -> bool {
    let is_empty = |name| graph.find_constant(name).is_some_and(|axes| axes.dims == [0]);
    node.get_input(1).is_none_or(is_empty)
}

fn has_excessive_stride(node: &Node) -> bool {
    let mut axes = node.get_ints("strides").iter().zip(node.get_ints("kernel_shape"));
    axes.any(|(stride, &width)| stride.saturating_sub(width) > MAX_STRIDE_EXCESS)
}

/// Returns the `sequence_lens` input of `node`, if it is a recurrent layer that has one.
pub(super) fn get_sequence_lengths(node: &Node) -> Option<&str> {
    node.get_input(4).filter(|_| matches!(node.op_type.as_str(), "GRU" | "LSTM"))
}

/// Fails if a recurrent layer's `sequence_lens`, which `rten` ignores, shortens a sequence.
pub(super) fn check_sequence_lengths(model: &Model, layout: &InputLayout) -> Result<()> {
    for node in &model.graph.node {
        let Some(lengths) = get_sequence_lengths(node) else { continue };
        let [full_length, differences] = ["seedsort.full_length", "seedsort.length_differences"];
        let nodes = vec![
            Node::new("Shape", &[&node.input[0]], full_length).with_int("end", 1),
            Node::new("Sub", &[full_length, lengths], differences),
        ];
        if measure_integers(model, layout, nodes, differences)?.iter().any(|&value| value != 0) {
            return Err(describe_unsupported(node, "input `sequence_lens`"));
        }
    }
    Ok(())
}

/// Fails if a `MatMul` multiplies a stack of matrices by a computed vector, for which `rten` gives
/// an extra axis.
pub(super) fn check_vector_products(model: &Model, layout: &InputLayout) -> Result<()> {
    let graph = &model.graph;
    let has_computed_weights = |node: &&Node| {
        node.op_type == "MatMul"
            && matches!(&node.input[..], [_, name] if graph.find_constant(name).is_none())
    };
    let products: Vec<_> = graph.node.iter().filter(has_computed_weights).collect();
    if products.is_empty() {
        return Ok(());
    }
    let output = "seedsort.ranks";
    let mut concatenation = Node::new("Concat", &[], output).with_int("axis", 0);
    let mut nodes = Vec::new();
    for (index, input) in products.iter().flat_map(|node| &node.input).enumerate() {
        let [shape, rank] = ["shape", "rank"].map(|suffix| format!("{output}.{suffix}{index}"));
        nodes.extend([Node::new("Shape", &[input], &shape), Node::new("Shape", &[&shape], &rank)]);
        concatenation.input.push(rank);
    }
    nodes.push(concatenation);
    let ranks = measure_integers(model, layout, nodes, output)?;
    match products.iter().zip(ranks.chunks(2)).find(|(_, ranks)| matches!(ranks, [(3..), 1])) {
        Some((node, _)) => Err(describe_unsupported(node, "input `B` of rank 1")),
        None => Ok(()),
    }
}
