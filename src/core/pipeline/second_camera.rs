//! Processes the lines of the second camera.

use super::camera_matching::ScanProgress;
use super::line_resampler::{LineContinuity, LocatedLine};
use super::{Pipeline, RecipeStages};
use crate::sorting::RejectReason;
use crate::units::{HostTime, LineNumber, Position};
use crate::vision::{Kernel, ScanLine};

impl Pipeline {
    /// Returns a buffer for the second camera, or `None` if the recipe does not use that camera.
    pub fn take_second_line_buffer(&mut self) -> Option<ScanLine> {
        self.stages.second_detector.as_mut().map(|detector| detector.acquire_line_buffer())
    }

    /// Queues a line from the second camera, and returns a free buffer in exchange.
    pub fn handle_second_line(&mut self, line: ScanLine, now: HostTime) -> ScanLine {
        let Some(detector) = &mut self.stages.second_detector else { return line };
        detector.update_drift_correction(&line);
        let free_buffer = detector.acquire_line_buffer();
        self.second_resampler.pending_lines.push_back(line);
        self.advance(now);
        free_buffer
    }

    pub(super) fn process_pending_second_lines(&mut self) {
        let Self {
            stages: RecipeStages { second_detector, classification_stage, .. },
            second_resampler: resampler,
            belt_tracker,
            ..
        } = self;
        let Some((detector, matcher)) =
            second_detector.as_mut().zip(classification_stage.matcher.as_mut())
        else {
            return resampler.discard_pending_lines();
        };
        let upstream_mm = matcher.geometry.upstream_mm;
        let line_mm = matcher.second_scale.line_mm;
        while let Some(LocatedLine { line, position, lost_count }) =
            resampler.pop_line(belt_tracker, detector.max_kernel_line_count())
        {
            self.ejection.kernel_tracker.counters.lines_lost += lost_count;
            let position = position.filter(|_| detector.can_read(&line));
            if position.is_none() {
                resampler.skip_line();
            }
            let Some((interval, continuity)) = position
                .and_then(|position| resampler.sample_line(position + upstream_mm, line_mm))
            else {
                detector.recycle_line(line);
                continue;
            };
            match continuity {
                LineContinuity::Start => detector.flush(|_| {}),
                LineContinuity::Gap { line_count, .. } => {
                    detector.skip_lines(line_count, |kernel| matcher.push_detection(&kernel))
                }
                LineContinuity::Contiguous => {}
            }
            detector.push_line(line, interval, |kernel| matcher.push_detection(&kernel));
        }
    }

    /// Rejects the expired detections of the second camera that the first camera did not match.
    /// Returns the front of the earliest detection that is still unmatched.
    pub(super) fn reject_unmatched(&mut self, first_open_position: Position) -> Option<Position> {
        let Self { stages, ejection, resampler, .. } = self;
        let matcher = stages.classification_stage.matcher.as_mut()?;
        let progress = ScanProgress {
            first_open_position,
            due_position: ejection.get_due_position().unwrap_or(Position(f64::MIN)),
            scanned_to: resampler.scanned_to.unwrap_or(Position(f64::MIN)),
            last_line_number: LineNumber(resampler.next_line_number.0.saturating_sub(1)),
        };
        matcher.expire_detections(progress, |geometry| {
            let id = ejection.register_kernel(&Kernel::unmeasured(&geometry), false);
            ejection.reject_kernel(id, RejectReason::Unmatched);
        });
        matcher.find_first_unmatched_position()
    }
}
