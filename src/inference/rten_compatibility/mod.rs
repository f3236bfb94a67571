//! Converts a graph to a form that `rten` computes as ONNX Runtime does, or rejects it.
//!
//! `rten` reports most of what it lacks. This module handles what it would compute differently
//! without an error, and limits it to the operators and attributes that are tested.

mod measurement;
mod ml_op_lowering;
mod normalization;
mod operators;
mod padding;
mod restrictions;

use std::collections::HashMap;
use std::fmt::Display;

pub use operators::AcceptedOperator;
use prost::Message;
use seedsort_core::error::{Error, Result};

use super::input_layout::InputLayout;
use super::onnx::{Graph, Model, Node, OperatorSet};
use super::rten_backend::to_engine_error;
use super::validation::decode_message;

/// The standard operator set of a model that imports only `ai.onnx.ml`.
const DEFAULT_OPSET: i64 = 13;

/// Converts `model`, whose input has `layout`. Fails at the first node that is not accepted.
pub(super) fn convert_model(model: &mut Model, layout: &InputLayout) -> Result<()> {
    if model.opset() == 0 {
        model.opset_import.push(OperatorSet { domain: String::new(), version: DEFAULT_OPSET });
    }
    let converter = GraphConverter {
        opset: model.opset(),
        operators: AcceptedOperator::iter_all().map(|entry| (entry.op_type, entry)).collect(),
    };
    converter.convert_graph(&mut model.graph)?;
    restrictions::check_sequence_lengths(model, layout)?;
    restrictions::check_vector_products(model, layout)?;
    padding::replace_same_lower(model, layout)
}

struct GraphConverter {
    opset: i64,
    operators: HashMap<&'static str, AcceptedOperator>,
}

impl GraphConverter {
    fn convert_graph(&self, graph: &mut Graph) -> Result<()> {
        for mut node in std::mem::take(&mut graph.node) {
            // `rten` identifies a node in its own errors only by name.
            if node.name.is_empty() {
                node.name = node.output.last().cloned().unwrap_or_default();
            }
            self.check_names(&node)?;
            let mut node = normalization::add_default_attributes(node, graph);
            restrictions::check_node(&node, graph)?;
            for bytes in node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_mut()) {
                let mut subgraph: Graph = decode_message(bytes)?;
                self.convert_graph(&mut subgraph)?;
                subgraph.node.iter().try_for_each(check_subgraph_node)?;
                *bytes = subgraph.encode_to_vec().into();
            }
            if node.domain == "ai.onnx.ml" {
                ml_op_lowering::append_lowered(graph, &node, self.opset)?;
            } else {
                normalization::append_normalized(graph, node, self.opset);
            }
        }
        Ok(())
    }

    /// Fails unless the operator of `node` and each of its attributes are accepted.
    fn check_names(&self, node: &Node) -> Result<()> {
        let is_known_domain = matches!(&*node.domain, "" | "ai.onnx" | "ai.onnx.ml");
        let Some(operator) = self.operators.get(&*node.op_type).filter(|_| is_known_domain) else {
            return Err(describe_unsupported(node, "operator"));
        };
        for attribute in &node.attribute {
            if !operator.iter_attributes().any(|name| name == attribute.name) {
                let feature = format!("attribute `{}`", attribute.name);
                return Err(describe_unsupported(node, feature));
            }
        }
        Ok(())
    }
}

/// Fails if `node` needs a measurement, which is possible only in the main graph.
fn check_subgraph_node(node: &Node) -> Result<()> {
    if padding::is_same_lower(node) {
        return Err(describe_unsupported(node, "attribute `auto_pad` = SAME_LOWER in a subgraph"));
    }
    if restrictions::get_sequence_lengths(node).is_some() {
        return Err(describe_unsupported(node, "input `sequence_lens` in a subgraph"));
    }
    Ok(())
}

/// Reports that `feature` of `node`, such as "attribute `axis`", is not supported.
fn describe_unsupported(node: &Node, feature: impl Display) -> Error {
    let Node { name, op_type, .. } = node;
    to_engine_error(format!("the `{op_type}` node \"{name}\" has an unsupported {feature}"))
}

/// Reports that the value of the string attribute `name` of `node` is not supported.
fn describe_unsupported_value(node: &Node, name: &str) -> Error {
    let value = String::from_utf8_lossy(node.get_string(name).unwrap_or_default());
    describe_unsupported(node, format!("attribute `{name}` = {value}"))
}
