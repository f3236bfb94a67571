//! The classification stage: from detected kernels to inference requests, and from their results
//! to decisions.

use std::collections::VecDeque;

use super::camera_matching::CameraMatcher;
use super::ejection::EjectionController;
use super::inference::{InferenceFailure, InferenceRequest, InferenceResult};
use super::line_batch::LineBatch;
use crate::error::Result;
use crate::features::{FeatureExtractor, SpectrumCheck};
use crate::limits;
use crate::recipe::{Recipe, ShapeSection};
use crate::sorting::{DecisionRule, RejectReason};
use crate::units::{HostTime, KernelId};
use crate::vision::{Cube, Kernel};

/// Number of inference requests that can be in flight without an allocation.
const REQUEST_POOL_SIZE: usize = 256;

/// Extracts features from detected kernels, and applies the decision rule to inference results.
pub(super) struct ClassificationStage {
    feature_extractor: FeatureExtractor,
    /// Number of leading bands that `feature_extractor` uses. Any others are for a cascade.
    feature_band_count: usize,
    /// The most outputs that a model of this recipe returns for one kernel.
    max_output_count: usize,
    shape_limits: Option<ShapeSection>,
    pub matcher: Option<CameraMatcher>,
    pub rule: DecisionRule,
    request_pool: Vec<InferenceRequest>,
    pending_requests: VecDeque<InferenceRequest>,
    cubes: Vec<(KernelId, Cube)>,
}

impl ClassificationStage {
    pub(crate) fn new(recipe: &Recipe, matcher: Option<CameraMatcher>) -> Result<Self> {
        Ok(Self {
            feature_extractor: FeatureExtractor::new(recipe)?,
            feature_band_count: recipe.spectrum.wavelengths_nm.len(),
            max_output_count: recipe.model.classes.len().max(1),
            shape_limits: recipe.shape.clone(),
            matcher,
            rule: DecisionRule::new(recipe),
            request_pool: Vec::new(),
            pending_requests: VecDeque::new(),
            cubes: Vec::new(),
        })
    }

    /// Preallocates the requests and their queue.
    pub(crate) fn reserve_requests(&mut self) {
        self.pending_requests.reserve(limits::IN_FLIGHT_KERNEL_CAPACITY);
        self.request_pool.resize_with(REQUEST_POOL_SIZE, || {
            let mut request = InferenceRequest {
                features: Vec::with_capacity(self.feature_extractor.get_feature_count()),
                result: InferenceResult::with_capacity(self.max_output_count),
                ..InferenceRequest::default()
            };
            request.kernel_data.spectrum.reserve(self.feature_band_count);
            request
        });
    }

    pub(crate) fn pop_request(&mut self) -> Option<InferenceRequest> {
        self.pending_requests.pop_front()
    }

    /// Drops the requests that no model has received.
    pub(crate) fn discard_requests(&mut self) {
        self.pending_requests.clear();
    }

    pub(crate) fn drain_cubes(&mut self) -> impl Iterator<Item = (KernelId, Cube)> {
        self.cubes.drain(..)
    }

    /// Extracts the features of `kernel`, registers it and queues its inference request. A kernel
    /// rejected for its shape or as an outlier is still scored, so that its record has a score.
    pub(crate) fn handle_kernel(
        &mut self,
        mut kernel: Kernel<'_>,
        arrival_time: HostTime,
        ejection: &mut EjectionController,
        line_batch: Option<&mut LineBatch>,
    ) {
        let mut request = self.request_pool.pop().unwrap_or_default();
        let InferenceRequest { features, kernel_data, .. } = &mut request;
        let measurement = match &mut self.matcher {
            Some(matcher) => matcher.merge_kernel(&kernel, kernel_data),
            None => {
                kernel.spectrum.map(|_| kernel_data.copy_from(&kernel)).ok_or(RejectReason::Late)
            }
        };
        let spectrum = measurement.map(|()| &kernel_data.spectrum[..self.feature_band_count]);
        let spectrum_check =
            spectrum.map(|spectrum| self.feature_extractor.extract_features(spectrum, features));
        let is_readable =
            spectrum_check.is_ok_and(|spectrum_check| spectrum_check != SpectrumCheck::NonFinite);
        let id = ejection.register_kernel(&kernel, is_readable);
        if let Some(cube) = kernel.full_cube.take() {
            self.cubes.push((id, cube));
        }
        if let Some(line_batch) = line_batch
            && let Ok(spectrum) = spectrum
        {
            line_batch.add_spectrum(id, spectrum);
        }
        match spectrum_check {
            Err(reason) => ejection.reject_kernel(id, reason),
            Ok(SpectrumCheck::NonFinite) => ejection.reject_kernel(id, RejectReason::Error),
            Ok(SpectrumCheck::Outlier) => ejection.reject_kernel(id, RejectReason::Unsure),
            Ok(SpectrumCheck::Inlier) => {}
        }
        if let Some(shape_limits) = &self.shape_limits
            && kernel.geometry.shape.is_some_and(|shape| shape_limits.rejects(shape))
        {
            ejection.reject_kernel(id, RejectReason::Shape);
        }
        if is_readable {
            self.queue_request(InferenceRequest {
                kernel: id,
                deadline: ejection.compute_deadline(kernel.geometry.interval.front),
                arrival_time,
                is_slow: false,
                ..request
            });
        } else {
            self.request_pool.push(request);
        }
    }

    /// Classifies the result of `request`, or forwards the request to a cascade's slow model if
    /// the score is uncertain.
    pub(crate) fn handle_inference_result(
        &mut self,
        request: InferenceRequest,
        ejection: &mut EjectionController,
    ) {
        let InferenceRequest { kernel, is_slow, .. } = request;
        let outputs = request.result.get_outputs().ok();
        match outputs.and_then(|outputs| self.rule.select_stage(is_slow).classify(outputs)) {
            Some(classification) if !is_slow && self.rule.is_uncertain(&classification) => {
                if ejection.handle_uncertain_classification(kernel, classification) {
                    return self.queue_request(InferenceRequest { is_slow: true, ..request });
                }
            }
            None if is_slow => ejection.reject_on_timeout(kernel),
            classification => ejection.handle_classification(kernel, classification),
        }
        self.request_pool.push(request);
    }

    /// Queues `request` without the result of its previous use.
    fn queue_request(&mut self, mut request: InferenceRequest) {
        request.result.set_failure(InferenceFailure::NotRun);
        self.pending_requests.push_back(request);
    }
}
