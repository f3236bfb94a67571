//! Replaces `auto_pad` = `SAME_LOWER`, which `rten` reads as `SAME_UPPER`, with explicit `pads`.
//!
//! The padding depends on the size of the node's input. Both modes give the same sizes, so one run
//! of the unconverted graph measures them.

use seedsort_core::error::Result;

use super::describe_unsupported_value;
use super::measurement::measure_integers;
use crate::input_layout::InputLayout;
use crate::onnx::{Model, Node};

/// Returns whether `node` has `auto_pad` = `SAME_LOWER`.
pub(super) fn is_same_lower(node: &Node) -> bool {
    node.get_string("auto_pad") == Some(b"SAME_LOWER")
}

/// Gives explicit `pads` to each `SAME_LOWER` node in the main graph of `model`.
pub(super) fn replace_same_lower(model: &mut Model, layout: &InputLayout) -> Result<()> {
    if !model.graph.node.iter().any(is_same_lower) {
        return Ok(());
    }
    let mut sizes = measure_spatial_sizes(model, layout)?.into_iter();
    for node in model.graph.node.iter_mut().filter(|node| is_same_lower(node)) {
        let rank = node.get_ints("kernel_shape").len();
        let node_sizes: Vec<_> = sizes.by_ref().take(rank).collect();
        let pads = compute_pads(node, &node_sizes)
            .ok_or_else(|| describe_unsupported_value(node, "auto_pad"))?;
        node.attribute.retain(|attribute| !matches!(&*attribute.name, "auto_pad" | "pads"));
        *node = std::mem::take(node).with_ints("pads", &pads);
    }
    Ok(())
}

/// Returns the `pads` of `node` for an input with spatial `sizes`. Returns `None` if its attributes
/// do not determine them.
fn compute_pads(node: &Node, sizes: &[i64]) -> Option<Vec<i64>> {
    let mut pads = vec![0; 2 * sizes.len()];
    for (axis, &size) in sizes.iter().enumerate() {
        let get_value = |name| node.get_ints(name).get(axis).copied().unwrap_or(1);
        let extent =
            get_value("kernel_shape").checked_sub(1)?.checked_mul(get_value("dilations"))?;
        let last_window_extent = (size - 1).checked_rem(get_value("strides"))?;
        let total = extent.saturating_sub(last_window_extent).max(0);
        pads[axis] = total - total / 2;
        pads[sizes.len() + axis] = total / 2;
    }
    (!pads.is_empty()).then_some(pads)
}

/// Returns the concatenated spatial sizes of the inputs of the `SAME_LOWER` nodes.
fn measure_spatial_sizes(model: &Model, layout: &InputLayout) -> Result<Vec<i64>> {
    let mut nodes = Vec::new();
    let mut size_names = Vec::new();
    for (index, node) in model.graph.node.iter().filter(|node| is_same_lower(node)).enumerate() {
        let name = format!("seedsort.spatial_sizes{index}");
        let end = az::cast(2 + node.get_ints("kernel_shape").len());
        let shape = Node::new("Shape", &[node.get_input(0).unwrap_or_default()], &name);
        nodes.push(shape.with_int("start", 2).with_int("end", end));
        size_names.push(name);
    }
    let size_names: Vec<_> = size_names.iter().map(String::as_str).collect();
    let output = "seedsort.spatial_sizes";
    nodes.push(Node::new("Concat", &size_names, output).with_int("axis", 0));
    measure_integers(model, layout, nodes, output)
}
