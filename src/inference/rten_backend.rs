//! Backend for `rten`, the built-in engine.

use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message;
use rten::{Model, ModelOptions, RunOptions, ThreadPool, ValueView};
use seedsort_core::error::{BoxedError, Error, ErrorKind, Result};
use seedsort_core::limits;

use super::input_layout::InputLayout;
use super::onnx;
use super::session::Session;
use super::stack::run_on_large_stack;

/// Batch size of `run_graph`. It has no deadline, and larger batches need fewer thread switches.
const MAX_BATCH_ROWS: usize = 128;

/// A model loaded on `rten`.
pub(super) struct RtenSession {
    model: Model,
    options: RunOptions,
    /// The first run plans the graph on the calling thread, with one stack frame for each node.
    needs_large_stack: bool,
}

/// Reports that the built-in engine cannot run a model, because of `cause`.
pub(super) fn to_engine_error(cause: impl Into<BoxedError>) -> Error {
    Error::from_source(
        ErrorKind::InvalidModel,
        "the built-in engine cannot run this model",
        cause,
        "install ONNX Runtime, which has every operator, set ORT_DYLIB_PATH to its library, and use --engine ort",
    )
}

/// Loads a serialized model with a dedicated single-thread pool.
pub(super) fn load(model: Vec<u8>) -> Result<RtenSession> {
    Ok(RtenSession {
        needs_large_stack: true,
        ..load_with_pool(model, create_single_thread_pool())?
    })
}

fn create_single_thread_pool() -> Arc<ThreadPool> {
    Arc::new(ThreadPool::with_num_threads(1))
}

fn load_with_pool(model: Vec<u8>, pool: Arc<ThreadPool>) -> Result<RtenSession> {
    let model =
        ModelOptions::with_all_ops().prepack_weights(true).load(model).map_err(to_engine_error)?;
    let options = RunOptions::default().with_thread_pool(Some(pool));
    Ok(RtenSession { model, options, needs_large_stack: false })
}

/// Runs a `graph` built by seedsort on row-major `features`. Returns the outputs and the inference
/// time, which excludes loading.
pub fn run_graph(graph: &onnx::Model, features: &[f32]) -> Result<(Vec<f32>, Duration)> {
    thread_local!(static POOL: Arc<ThreadPool> = create_single_thread_pool());
    let mut session = load_with_pool(graph.encode_to_vec(), POOL.with(Arc::clone))?;
    let mut outputs = Vec::new();
    let sizes: Vec<_> = graph.graph.input[0].sizes().into_iter().flatten().flatten().collect();
    let feature_count: usize = sizes.iter().product();
    let layout =
        InputLayout { row_shape: sizes, has_batch_dimension: true, fixed_batch_size: None };
    let batch_size = (limits::MAX_BATCH_VALUES / feature_count).clamp(1, MAX_BATCH_ROWS);
    let start = Instant::now();
    for batch in features.chunks(batch_size * feature_count) {
        let shape: Vec<_> = layout.iter_batch_shape(batch.len() / feature_count).collect();
        session.run(&shape, batch, &mut outputs)?;
    }
    Ok((outputs, start.elapsed()))
}

impl Session for RtenSession {
    fn run(&mut self, shape: &[usize], input: &[f32], output: &mut Vec<f32>) -> Result<()> {
        if std::mem::take(&mut self.needs_large_stack) {
            return run_on_large_stack(|| self.run(shape, input, output));
        }
        let input = ValueView::from_shape(shape, input).map_err(to_engine_error)?;
        let value = self
            .model
            .run_one(input.into(), Some(self.options.clone()))
            .map_err(to_engine_error)?;
        let tensor =
            value.into_tensor::<f32>().ok_or_else(|| to_engine_error("its output is not float"))?;
        output.extend(tensor.into_data());
        Ok(())
    }
}
