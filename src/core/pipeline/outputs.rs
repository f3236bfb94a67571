//! The pipeline's outputs. The caller takes them after each event. No method here allocates.

use std::time::Duration;

use super::{InferenceRequest, LineBatch, Pipeline};
use crate::sorting::{Blast, KernelRecord};
use crate::units::KernelId;
use crate::vision::Cube;

impl Pipeline {
    /// Removes and returns the oldest kernel that waits for a model.
    pub fn pop_inference_request(&mut self) -> Option<InferenceRequest> {
        self.stages.classification_stage.pop_request()
    }

    /// Drains the blasts to send to the ejector.
    pub fn drain_blasts(&mut self) -> impl Iterator<Item = Blast> {
        self.ejection.drain_blasts()
    }

    /// Drains the records of the kernels whose outcome is final.
    pub fn drain_records(&mut self) -> impl Iterator<Item = KernelRecord> {
        self.ejection.drain_records()
    }

    /// Drains the all-band cubes of the detected kernels. Only `BandMode::Cubes` produces them.
    pub fn drain_cubes(&mut self) -> impl Iterator<Item = (KernelId, Cube)> {
        self.stages.classification_stage.drain_cubes()
    }

    /// Returns the minimum time between an inference result and its deadline since the last call.
    pub fn take_min_deadline_margin(&mut self) -> Option<Duration> {
        self.min_deadline_margin.take()
    }

    /// Begins to copy each processed line and each kernel's spectrum into `empty_batch`.
    pub fn enable_line_batch(&mut self, empty_batch: LineBatch) {
        self.line_batch = Some(empty_batch);
    }

    /// Exchanges the line batch with `empty_batch`. Has no effect before `enable_line_batch`.
    pub fn swap_line_batch(&mut self, empty_batch: &mut LineBatch) {
        if let Some(line_batch) = &mut self.line_batch {
            std::mem::swap(line_batch, empty_batch);
        }
    }

    /// Discards the contents of the line batch.
    pub fn clear_line_batch(&mut self) {
        if let Some(line_batch) = &mut self.line_batch {
            line_batch.clear();
        }
    }

    /// Returns the number of lines in the line batch.
    pub fn get_batched_line_count(&self) -> usize {
        self.line_batch.as_ref().map_or(0, |line_batch| line_batch.lines.len())
    }
}
