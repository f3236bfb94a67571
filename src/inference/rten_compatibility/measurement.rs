//! Runs a graph once to read integers, such as sizes, that its file does not state.

use prost::Message;
use seedsort_core::error::Result;

use crate::batch_size::try_batch_sizes;
use crate::engine::Engine;
use crate::executor::generate_trial_input;
use crate::input_layout::InputLayout;
use crate::onnx::{Model, Node, ValueInfo, element};

/// Appends `nodes` to a copy of `model`, and returns their integer value `name` for a trial input.
pub(super) fn measure_integers(
    model: &Model,
    layout: &InputLayout,
    nodes: Vec<Node>,
    name: &str,
) -> Result<Vec<i64>> {
    let mut model = model.clone();
    let graph = &mut model.graph;
    let output = "seedsort.measurement";
    graph.node.extend(nodes);
    graph.node.push(Node::new("Cast", &[name], output).with_int("to", element::FLOAT.into()));
    graph.output = vec![ValueInfo::new_float_tensor(output, &[])];
    graph.prune();
    let mut session = Engine::Rten.load(model.encode_to_vec())?;
    try_batch_sizes(layout, |layout| {
        let shape: Vec<_> = layout.iter_batch_shape(layout.fixed_batch_size.unwrap_or(1)).collect();
        let mut values = Vec::new();
        session.run(&shape, &generate_trial_input(shape.iter().product()), &mut values)?;
        Ok(values.into_iter().map(az::saturating_cast).collect())
    })
}
