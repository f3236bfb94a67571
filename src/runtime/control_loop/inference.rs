//! Runs a model on pending requests, in batches that meet every deadline.

use std::collections::VecDeque;
use std::time::Duration;

use seedsort_core::limits;
use seedsort_core::pipeline::{InferenceFailure, InferenceRequest};
use seedsort_core::units::HostTime;
use seedsort_inference::{Classifier, Model};

use crate::InferenceTiming;

/// The primary model, and the requests that wait for it.
pub(super) struct InferenceQueue {
    model: Box<dyn Classifier>,
    timing: InferenceTiming,
    pending: VecDeque<InferenceRequest>,
    /// The last batch, in reverse order, until its results are taken.
    results: Vec<InferenceRequest>,
}

impl InferenceQueue {
    pub(crate) fn new(model: Box<dyn Classifier>, timing: InferenceTiming) -> Self {
        Self {
            model,
            timing,
            pending: VecDeque::with_capacity(limits::IN_FLIGHT_KERNEL_CAPACITY),
            results: Vec::with_capacity(limits::MAX_BATCH_SIZE),
        }
    }

    pub(crate) fn push(&mut self, request: InferenceRequest) {
        self.pending.push_back(request);
    }

    /// Returns the next result. If the last batch is exhausted, runs another on the requests that
    /// are already pending, so batching adds no waiting time.
    pub(crate) fn get_next_result(&mut self, now: HostTime) -> Option<InferenceRequest> {
        if self.results.is_empty() {
            // The pipeline has already rejected expired requests, and they would delay the rest.
            self.pending.retain(|request| request.deadline > now);
            if self.pending.is_empty() {
                return None;
            }
            let batch_size = self.timing.select_batch_size(&self.pending, now);
            self.results.extend(self.pending.drain(..batch_size));
            self.model.classify(&mut self.results);
            self.results.reverse();
        }
        self.results.pop()
    }
}

/// A cascade's slow model, which classifies one kernel at a time.
pub(super) struct SlowModel {
    model: Model,
    timing: InferenceTiming,
}

impl SlowModel {
    pub(crate) fn new(model: Model, timing: InferenceTiming) -> Self {
        Self { model, timing }
    }

    /// Returns whether `request` would meet its deadline if it were started at `now`. If not, its
    /// result becomes `InferenceFailure::Deadline`, and it should be returned immediately.
    #[must_use]
    pub(crate) fn admit_request(&self, request: &mut InferenceRequest, now: HostTime) -> bool {
        let can_meet_deadline = self.timing.can_meet_deadline(request, now);
        if !can_meet_deadline {
            request.result.set_failure(InferenceFailure::Deadline);
        }
        can_meet_deadline
    }

    /// Returns the expected time for one kernel.
    pub(crate) fn estimate_duration(&self) -> Duration {
        self.timing.estimate_duration(1)
    }

    pub(crate) fn classify(&mut self, request: &mut InferenceRequest) {
        self.model.classify(std::slice::from_mut(request));
    }
}
