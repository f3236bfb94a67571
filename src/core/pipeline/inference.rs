//! The pooled buffer that carries one kernel to a model, and its result back.

use crate::features::KernelData;
use crate::units::{HostTime, KernelId};

/// One kernel's inputs for a model. The model fills in `result`, and the pipeline recycles it.
#[derive(Debug, Clone, Default)]
pub struct InferenceRequest {
    /// The kernel to classify.
    pub kernel: KernelId,
    /// When the result is needed. `HostTime::NEVER` without nozzles, or on a stopped belt.
    pub deadline: HostTime,
    /// Arrival time of the scan line that completed the kernel.
    pub arrival_time: HostTime,
    /// The preprocessed spectrum.
    pub features: Vec<f32>,
    /// Spectrum, shape and pixels, for a model that needs more than `features`.
    pub kernel_data: Box<KernelData>,
    /// Whether the request is for a cascade's slow model.
    pub is_slow: bool,
    /// The model's outputs, or why there are none.
    pub result: InferenceResult,
}

/// Why a request has no outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InferenceFailure {
    /// No model has stored a result.
    NotRun,
    /// The model was skipped, because it could not have finished by the deadline.
    Deadline,
    /// The model failed, or produced no usable outputs.
    Model,
}

/// A model's outputs or its failure. Unlike a `Result`, it keeps its buffer across a failure.
#[derive(Debug, Clone)]
pub struct InferenceResult {
    outputs: Vec<f32>,
    failure: Option<InferenceFailure>,
}

impl Default for InferenceResult {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl InferenceResult {
    /// Creates a `NotRun` result that can store `output_count` outputs without allocating.
    pub(crate) fn with_capacity(output_count: usize) -> Self {
        Self { outputs: Vec::with_capacity(output_count), failure: Some(InferenceFailure::NotRun) }
    }

    /// Returns the outputs, which may be non-finite, or why there are none.
    pub fn get_outputs(&self) -> Result<&[f32], InferenceFailure> {
        self.failure.map_or(Ok(&self.outputs), Err)
    }

    /// Replaces the result with a copy of `outputs`.
    pub fn set_outputs(&mut self, outputs: &[f32]) {
        self.outputs.clear();
        self.outputs.extend_from_slice(outputs);
        self.failure = None;
    }

    /// Replaces the result with `failure`.
    pub fn set_failure(&mut self, failure: InferenceFailure) {
        self.failure = Some(failure);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_hides_earlier_outputs_and_keeps_their_buffer() {
        let mut result = InferenceResult::with_capacity(2);
        assert_eq!(result.get_outputs(), Err(InferenceFailure::NotRun));
        result.set_outputs(&[1.0, 2.0]);
        let buffer = result.get_outputs().unwrap().as_ptr();
        result.set_failure(InferenceFailure::Model);
        assert_eq!(result.get_outputs(), Err(InferenceFailure::Model));
        result.set_outputs(&[3.0]);
        assert_eq!(result.get_outputs(), Ok(&[3.0][..]));
        assert_eq!(result.get_outputs().unwrap().as_ptr(), buffer);
    }
}
