//! Runs a chain of one-dimensional convolutions and dense layers on `faer`'s matrix products.
//!
//! For such small networks, a general engine's time is mostly overhead between layers. Here a group
//! of kernels passes through all the convolutions while its values stay in the cache.

mod buffer;
mod graph_parser;
mod layer;
mod window;
mod winograd;

use layer::{Layer, Workspace};
use seedsort_core::error::Result;

use super::onnx::Graph;
use super::session::Session;

/// Approximate number of values that a group of kernels has in its largest layer.
const GROUP_VALUE_COUNT: usize = 32_768;

/// A sequential 1D network that runs without an engine.
pub(super) struct Network {
    /// Layers up to the last convolution or pooling, including its activation.
    convolution_layers: Vec<Layer>,
    /// The remaining layers.
    dense_layers: Vec<Layer>,
    feature_count: usize,
    group_size: usize,
    workspace: Workspace,
    convolution_outputs: Vec<f32>,
}

impl Network {
    /// Returns `None` unless `graph` is a chain of supported layers. The caller must verify the
    /// outputs against those of `graph`.
    pub(crate) fn from_graph(graph: &Graph, feature_count: usize) -> Option<Self> {
        let graph_parser::LayerChain {
            mut layers, convolution_stage_length, max_layer_size, ..
        } = graph_parser::parse_layer_chain(graph, feature_count)?;
        Some(Self {
            dense_layers: layers.split_off(convolution_stage_length),
            convolution_layers: layers,
            feature_count,
            group_size: (GROUP_VALUE_COUNT / max_layer_size).max(1),
            workspace: Workspace::default(),
            convolution_outputs: Vec::new(),
        })
    }
}

impl Session for Network {
    fn run(&mut self, _: &[usize], input: &[f32], output: &mut Vec<f32>) -> Result<()> {
        self.convolution_outputs.clear();
        for group in input.chunks(self.group_size * self.feature_count) {
            self.convolution_outputs
                .extend_from_slice(self.workspace.apply_layers(&self.convolution_layers, group));
        }
        // Dense weights exceed the cache, so the whole batch shares one pass over them.
        output.extend_from_slice(
            self.workspace.apply_layers(&self.dense_layers, &self.convolution_outputs),
        );
        Ok(())
    }

    fn is_constant_time(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests;
