//! Chooses the backend that runs a graph, and creates its session.

use prost::Message;
use seedsort_core::error::Result;

use super::engine::Engine;
use super::input_layout::InputLayout;
use super::io_adapter::{ModelSignature, adapt_io};
use super::native_backend::Network;
use super::session::Session;
use super::stack::run_on_large_stack;
use super::{onnx, ort_backend, rewrite, rten_backend, rten_compatibility};

impl Engine {
    /// Returns `requested`, or fails if it needs ONNX Runtime and that cannot be loaded. For
    /// `None`, returns ONNX Runtime if its library is found, and otherwise `rten`.
    pub fn select(requested: Option<Self>) -> Result<Self> {
        if requested != Some(Self::Rten) {
            match ort_backend::get_library_path() {
                Ok(path) => {
                    let engine = requested.unwrap_or(Self::Ort);
                    tracing::info!("engine: {engine}, ONNX Runtime from {}", path.display());
                    return Ok(engine);
                }
                Err(error) if requested.is_some() => return Err(error),
                Err(error) if ort_backend::get_configured_library_path().is_some() => {
                    tracing::warn!("{}", error.cause())
                }
                Err(_) => {}
            }
        }
        tracing::info!("engine: rten, built in");
        Ok(Self::Rten)
    }

    /// Creates a session from a serialized ONNX model.
    pub(super) fn load(self, model_bytes: Vec<u8>) -> Result<Box<dyn Session>> {
        run_on_large_stack(|| -> Result<Box<dyn Session>> {
            Ok(match self {
                Self::Rten => Box::new(rten_backend::load(model_bytes)?),
                _ => Box::new(ort_backend::load(&model_bytes, self)?),
            })
        })
    }
}

/// Converts `graph` to the form that `engine` loads. `input_sizes` is the shape of one input row.
pub(super) fn adapt_graph(
    graph: &mut onnx::Model,
    input_sizes: &[usize],
    engine: Engine,
) -> Result<ModelSignature> {
    let signature = adapt_io(&mut graph.graph, input_sizes)?;
    convert_for_engine(graph, &signature.layout, engine)?;
    Ok(signature)
}

/// Replaces the nodes of `graph` that `engine` would compute incorrectly, or fails.
pub(super) fn convert_for_engine(
    graph: &mut onnx::Model,
    layout: &InputLayout,
    engine: Engine,
) -> Result<()> {
    if engine == Engine::Rten { rten_compatibility::convert_model(graph, layout) } else { Ok(()) }
}

/// A session that is faster than the engine's session of the original graph.
pub(super) struct OptimizedSession {
    pub session: Box<dyn Session>,
    /// The input that `session` takes.
    pub layout: InputLayout,
}

/// Loads a faster equivalent of `graph`, if there is one. The caller must verify its outputs.
pub(super) fn load_optimized_session(
    graph: &onnx::Model,
    layout: &InputLayout,
    engine: Engine,
) -> Option<OptimizedSession> {
    match (engine, Network::from_graph(&graph.graph, layout.feature_count())) {
        (Engine::Ort | Engine::Rten, Some(network)) => Some(OptimizedSession {
            session: Box::new(network),
            layout: InputLayout { fixed_batch_size: None, ..layout.clone() },
        }),
        (Engine::Ort, None) => {
            let rewritten_graph = rewrite::rewrite_for_onnx_runtime(graph)?;
            let session = engine.load(rewritten_graph.encode_to_vec()).ok()?;
            Some(OptimizedSession { session, layout: layout.clone() })
        }
        _ => None,
    }
}
