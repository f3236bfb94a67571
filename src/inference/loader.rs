//! Builds a `Model` from a recipe: reads, validates, probes, optimizes and verifies each stage.

use prost::Message;
use seedsort_core::error::Result;
use seedsort_core::features::{FeatureExtractor, ModelInputBuilder};
use seedsort_core::limits;
use seedsort_core::recipe::Recipe;
use seedsort_io::parallel::{get_core_count, parallel_map};

use super::backend::{OptimizedSession, adapt_graph, load_optimized_session};
use super::engine::Engine;
use super::executor::{BatchExecutor, generate_trial_input};
use super::model::Model;
use super::{batch_size, file, int8, onnx, probe, validation, verification};

/// The number of synthetic input rows on which a model's outputs are verified.
const TRIAL_ROW_COUNT: usize = 4;

impl Model {
    /// Loads and validates the models of `recipe`. If `engine` is `None`, selects the default.
    pub fn load(recipe: &Recipe, engine: Option<Engine>) -> Result<Self> {
        let engine = Engine::select(engine)?;
        let graph = read_graph(recipe, engine, false)?;
        load_stages(graph, read_slow_graph(recipe, engine)?, recipe, engine)
    }

    /// Loads one instance per core, or a single one for a GPU engine, and at most `max_count`.
    pub fn load_per_core(recipe: &Recipe, engine: Engine, max_count: usize) -> Result<Vec<Self>> {
        let useful_count =
            if engine.is_on_gpu() { 1 } else { get_core_count().min(limits::MAX_MODEL_THREADS) };
        let graph = read_graph(recipe, engine, false)?;
        let slow_graph = read_slow_graph(recipe, engine)?;
        let load = |_| load_stages(graph.clone(), slow_graph.clone(), recipe, engine);
        parallel_map(0..useful_count.min(max_count), load).into_iter().collect()
    }

    /// Loads a `graph` that seedsort has built. The limits on a model file are not applied to it.
    pub fn new(graph: onnx::Model, recipe: &Recipe, engine: Option<Engine>) -> Result<Self> {
        let engine = Engine::select(engine)?;
        load_stages(graph, read_slow_graph(recipe, engine)?, recipe, engine)
    }
}

/// Reads the model of one stage of a recipe. Fails if it exceeds a limit.
fn read_graph(stage: &Recipe, engine: Engine, is_slow: bool) -> Result<onnx::Model> {
    let path = stage.model_path();
    let graph = file::read(&path)?;
    let input_builder = create_input_builder(stage, is_slow)?;
    validation::check_graph(&graph)
        .and_then(|()| probe::check_resource_use(&graph, &input_builder.dimensions, engine))
        .map_err(|error| error.at(&path))?;
    Ok(graph)
}

fn read_slow_graph(recipe: &Recipe, engine: Engine) -> Result<Option<onnx::Model>> {
    recipe.iter_stages().nth(1).map(|stage| read_graph(stage, engine, true)).transpose()
}

/// Loads `graph`, and a cascade's `slow_graph`.
fn load_stages(
    graph: onnx::Model,
    slow_graph: Option<onnx::Model>,
    recipe: &Recipe,
    engine: Engine,
) -> Result<Model> {
    let mut model = load_stage(graph, recipe, engine, false)?;
    if let Some((slow_graph, slow_stage)) = slow_graph.zip(recipe.iter_stages().nth(1)) {
        model.set_slow_model(load_stage(slow_graph, slow_stage, engine, true)?);
    }
    Ok(model)
}

fn load_stage(graph: onnx::Model, stage: &Recipe, engine: Engine, is_slow: bool) -> Result<Model> {
    let input_builder = create_input_builder(stage, is_slow)?;
    load_and_verify(graph, input_builder, stage, engine)
        .map_err(|error| error.at(stage.model_path()))
}

/// Fails if the stage's features cannot be computed.
fn create_input_builder(stage: &Recipe, is_slow: bool) -> Result<ModelInputBuilder> {
    FeatureExtractor::new(stage)?;
    ModelInputBuilder::new(stage, is_slow).map_err(|error| error.at(&stage.path))
}

/// Loads `graph` on the fastest backend that reproduces the engine's outputs, and verifies it
/// against `stage`.
fn load_and_verify(
    mut graph: onnx::Model,
    input_builder: ModelInputBuilder,
    stage: &Recipe,
    engine: Engine,
) -> Result<Model> {
    let signature = adapt_graph(&mut graph, &input_builder.dimensions, engine)?;
    let session = engine.load(graph.encode_to_vec())?;
    let mut executor = BatchExecutor::new(session, signature.layout.clone());
    let trial_rows = generate_trial_input(TRIAL_ROW_COUNT * executor.feature_count());
    let tolerance = verification::get_rounding_tolerance(int8::is_quantized(&graph));
    batch_size::select_batch_size(&mut executor, &trial_rows, tolerance)?;
    let layout = executor.layout().clone();
    let expected = executor.run_rows(&trial_rows)?;
    verification::check_outputs(expected, &signature, stage)?;

    let verify_optimized = |OptimizedSession { session, layout }| {
        let mut candidate = BatchExecutor::new(session, layout);
        let actual = candidate.run_rows(&trial_rows).ok()?;
        verification::are_outputs_equivalent(expected.values, actual.values, stage.model.output)
            .then_some(candidate)
    };
    let optimized = load_optimized_session(&graph, &layout, engine).and_then(verify_optimized);
    let is_rewritten = optimized.is_some();
    let executor = optimized.unwrap_or(executor);

    let mut model = Model::from_executor(executor, input_builder, stage, engine, is_rewritten);
    verification::check_test_vectors(&mut model, stage, tolerance)?;
    Ok(model)
}
