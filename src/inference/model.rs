//! Runs the pipeline's requests on a loaded model. `loader` has the public constructors.

use std::path::PathBuf;

use seedsort_core::error::Result;
use seedsort_core::features::{KernelData, ModelInputBuilder};
use seedsort_core::pipeline::{InferenceFailure, InferenceRequest};
use seedsort_core::recipe::Recipe;

use super::engine::Engine;
use super::executor::{BatchExecutor, OutputRows};
use super::patch_aggregation::PatchAggregator;

/// Runs inference for the pipeline's requests.
pub trait Classifier: Send {
    /// Stores the model's outputs, or its failure, in each request's `result`.
    fn classify(&mut self, requests: &mut [InferenceRequest]);

    /// Returns whether inference takes the same time for every kernel, and so cannot hang.
    fn is_constant_time(&self) -> bool {
        false
    }
}

/// A loaded and verified model.
pub struct Model {
    engine: Engine,
    executor: BatchExecutor,
    is_rewritten: bool,
    path: PathBuf,
    /// Only the first failure is logged, because it would repeat for every kernel.
    has_failed: bool,
    input_builder: ModelInputBuilder,
    patch_aggregator: Option<PatchAggregator>,
    /// The pixel count that each input row represents.
    row_areas: Vec<usize>,
    /// The exclusive end of each request's input rows.
    request_row_ends: Vec<usize>,
    /// The second stage of a cascade.
    slow_model: Option<Box<Self>>,
}

impl Model {
    /// Creates the model of the single stage `recipe`.
    pub(super) fn from_executor(
        executor: BatchExecutor,
        input_builder: ModelInputBuilder,
        recipe: &Recipe,
        engine: Engine,
        is_rewritten: bool,
    ) -> Self {
        Self {
            engine,
            executor,
            is_rewritten,
            path: recipe.model_path(),
            has_failed: false,
            input_builder,
            patch_aggregator: PatchAggregator::from_recipe(recipe),
            row_areas: Vec::new(),
            request_row_ends: Vec::new(),
            slow_model: None,
        }
    }

    /// Makes `slow_model` the second stage of a cascade.
    pub(super) fn set_slow_model(&mut self, slow_model: Self) {
        self.slow_model = Some(Box::new(slow_model));
    }

    /// Returns the engine that the model was loaded on.
    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// Returns whether an optimized form of the graph runs in place of the file's graph.
    pub fn is_rewritten(&self) -> bool {
        self.is_rewritten
    }

    /// Returns the number of values in one input row.
    pub fn feature_count(&self) -> usize {
        self.executor.feature_count()
    }

    /// Removes and returns the second stage of a cascade, so that it can run on another thread.
    pub fn take_slow_model(&mut self) -> Option<Self> {
        self.slow_model.take().map(|slow_model| *slow_model)
    }

    /// Creates a request with a synthetic kernel that matches `recipe`, for timing the model.
    pub fn create_synthetic_request(&self, recipe: &Recipe) -> InferenceRequest {
        let mut rng = fastrand::Rng::with_seed(0);
        let spectrum: Vec<_> =
            recipe.spectrum.wavelengths_nm.iter().map(|_| 0.2 + 0.5 * rng.f32()).collect();
        let pixel_count = recipe.segment.kernel_pixels.unwrap_or(KernelData::DEFAULT_PIXEL_COUNT);
        let features = (0..self.feature_count()).map(|_| rng.f32()).collect();
        InferenceRequest {
            features,
            kernel_data: self.create_synthetic_kernel(&spectrum, pixel_count),
            ..InferenceRequest::default()
        }
    }

    fn create_synthetic_kernel(&self, spectrum: &[f32], pixel_count: u64) -> Box<KernelData> {
        Box::new(KernelData::synthesize(
            spectrum,
            if self.input_builder.needs_pixels() { pixel_count } else { 0 },
        ))
    }

    /// Computes the expected outputs of a test vector with `spectrum`.
    pub fn compute_test_vector_outputs(&mut self, spectrum: &[f32]) -> Result<Vec<f32>> {
        let mut request = InferenceRequest {
            kernel_data: self.create_synthetic_kernel(spectrum, KernelData::DEFAULT_PIXEL_COUNT),
            ..InferenceRequest::default()
        };
        self.infer_requests(std::slice::from_mut(&mut request), true)?;
        Ok(request.result.get_outputs().unwrap_or_default().to_vec())
    }

    /// Stores each request's outputs in its `result`, or a failure if there are none.
    /// With `uses_kernel_data`, the input is built from the kernel's data instead of `features`.
    fn infer_requests(
        &mut self,
        requests: &mut [InferenceRequest],
        uses_kernel_data: bool,
    ) -> Result<()> {
        let input = self.executor.reset_input();
        self.row_areas.clear();
        self.request_row_ends.clear();
        for InferenceRequest { features, kernel_data, result, .. } in requests.iter_mut() {
            if uses_kernel_data {
                self.input_builder.append_rows(kernel_data, input, &mut self.row_areas);
            } else {
                input.extend_from_slice(features);
                self.row_areas.push(1);
            }
            result.set_failure(InferenceFailure::Model);
            self.request_row_ends.push(self.row_areas.len());
        }
        if self.row_areas.is_empty() {
            return Ok(());
        }
        let OutputRows { values, width } = self.executor.run()?;
        let mut start = 0;
        for (request, &end) in requests.iter_mut().zip(&self.request_row_ends) {
            let outputs = &values[start * width..end * width];
            let outputs = match &mut self.patch_aggregator {
                Some(aggregator) => {
                    aggregator.select_patch_outputs(outputs, &self.row_areas[start..end])
                }
                None => Some(outputs),
            };
            if let Some(outputs) = outputs {
                request.result.set_outputs(outputs);
            }
            start = end;
        }
        Ok(())
    }
}

impl Classifier for Model {
    fn is_constant_time(&self) -> bool {
        self.executor.is_constant_time() && !self.input_builder.needs_pixels()
    }

    fn classify(&mut self, requests: &mut [InferenceRequest]) {
        for requests in requests.chunk_by_mut(|a, b| a.is_slow == b.is_slow) {
            if let Some(slow_model) = self.slow_model.as_mut().filter(|_| requests[0].is_slow) {
                slow_model.classify(requests);
            } else if let Err(error) =
                self.infer_requests(requests, self.input_builder.needs_kernel_data())
                && !std::mem::replace(&mut self.has_failed, true)
            {
                tracing::error!("{}", error.at(&self.path));
            }
        }
    }
}
