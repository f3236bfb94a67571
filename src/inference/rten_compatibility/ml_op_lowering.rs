//! Lowers scikit-learn's scalers and linear models to standard operators, because `rten` has none
//! from `ai.onnx.ml`.

use seedsort_core::error::Result;

use super::{describe_unsupported, describe_unsupported_value};
use crate::onnx::{Graph, Node, Tensor};

/// Appends standard nodes that are equivalent to the `ai.onnx.ml` `node` to `graph`.
pub(super) fn append_lowered(graph: &mut Graph, node: &Node, opset: i64) -> Result<()> {
    let chain = NodeChain::from_ml_node(node, opset)?;
    graph.node.extend(chain.nodes);
    graph.initializer.extend(chain.weights);
    Ok(())
}

/// A sequence of nodes, each of which takes the output of the previous one.
struct NodeChain {
    /// Required name of the last node's output.
    output: String,
    last_value: String,
    nodes: Vec<Node>,
    weights: Vec<Tensor>,
}

impl NodeChain {
    fn from_ml_node(node: &Node, opset: i64) -> Result<Self> {
        // A classifier's first output is its label, which is unused.
        let last_value = node.input.first().cloned().unwrap_or_default();
        let output = node.output.last().cloned().unwrap_or_default();
        let mut chain = Self { output, last_value, nodes: Vec::new(), weights: Vec::new() };
        let get_floats = |name: &str| {
            let values = node.get_attribute(name).map(|attribute| attribute.floats.clone());
            values
                .filter(|values| !values.is_empty())
                .ok_or_else(|| describe_unsupported(node, format!("empty attribute `{name}`")))
        };
        match node.op_type.as_str() {
            "Scaler" => {
                chain.append_broadcast_op("Sub", get_floats("offset")?);
                chain.append_broadcast_op("Mul", get_floats("scale")?);
            }
            "LinearClassifier" | "LinearRegressor" => {
                let coefficients = get_floats("coefficients")?;
                let intercepts = get_floats("intercepts")?;
                // ONNX Runtime adds a column to a classifier's single score, and does not apply
                // `post_transform` to any single score.
                let is_single_score = intercepts.len() == 1;
                if is_single_score && node.op_type == "LinearClassifier" {
                    return Err(describe_unsupported(node, "attribute `intercepts` of length 1"));
                }
                let dims = [intercepts.len(), coefficients.len() / intercepts.len()];
                let inputs = [
                    chain.add_weights(&dims, coefficients),
                    chain.add_weights(&dims[..1], intercepts),
                ];
                chain.append_node("Gemm", &[&inputs[0], &inputs[1]], |gemm| {
                    gemm.with_int("transB", 1)
                });
                match node.get_string("post_transform").unwrap_or(b"NONE") {
                    b"NONE" => {}
                    b"LOGISTIC" if !is_single_score => {
                        chain.append_node("Sigmoid", &[], |node| node)
                    }
                    b"SOFTMAX" if !is_single_score => {
                        chain.append_node("Softmax", &[], |node| node.with_int("axis", -1))
                    }
                    _ => return Err(describe_unsupported_value(node, "post_transform")),
                }
            }
            "Normalizer" if node.get_string("norm") == Some(b"L1") => {
                let scores = chain.last_value.clone();
                if opset >= 18 {
                    let axes = format!("{}.axes", chain.output);
                    chain.weights.push(Tensor::from_integers(&axes, &[1]));
                    chain.append_node("ReduceL1", &[&axes], |node| node);
                } else {
                    chain.append_node("ReduceL1", &[], |node| node.with_ints("axes", &[1]));
                }
                // A row of zeros stays zero.
                chain.append_broadcast_op("Max", vec![f32::MIN_POSITIVE]);
                let sums = std::mem::replace(&mut chain.last_value, scores);
                chain.append_node("Div", &[&sums], |node| node);
            }
            "Normalizer" => return Err(describe_unsupported_value(node, "norm")),
            _ => return Err(describe_unsupported(node, "operator")),
        }
        chain.nodes.last_mut().expect("each operator adds a node").output =
            vec![chain.output.clone()];
        Ok(chain)
    }

    fn add_weights(&mut self, dims: &[usize], values: Vec<f32>) -> String {
        let name = format!("{}.weight{}", self.output, self.weights.len());
        self.weights.push(Tensor::from_floats(&name, dims, values));
        name
    }

    fn append_broadcast_op(&mut self, op_type: &str, values: Vec<f32>) {
        let row = self.add_weights(&[values.len()], values);
        self.append_node(op_type, &[&row], |node| node);
    }

    fn append_node(
        &mut self,
        op_type: &str,
        extra_inputs: &[&str],
        set_attributes: impl FnOnce(Node) -> Node,
    ) {
        let output = format!("{}.step{}", self.output, self.nodes.len());
        let inputs = [&[self.last_value.as_str()], extra_inputs].concat();
        self.nodes.push(set_attributes(Node::new(op_type, &inputs, &output)));
        self.last_value = output;
    }
}
