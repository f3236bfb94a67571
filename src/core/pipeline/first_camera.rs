//! Processes the lines of the first camera.

use super::line_resampler::{LineContinuity, LocatedLine};
use super::{LineMetadata, Pipeline, RecipeStages};
use crate::units::Position;
use crate::vision::ScanLine;

/// Rows skipped in `LineMetadata::row` when segmentation restarts. No kernel can span this many.
const DISCONTINUITY_ROW_COUNT: u64 = 256;

impl Pipeline {
    pub(super) fn process_pending_lines(&mut self) {
        while let Some(LocatedLine { mut line, position, lost_count }) = self
            .resampler
            .pop_line(&self.belt_tracker, self.stages.detector.max_kernel_line_count())
        {
            let counters = &mut self.ejection.kernel_tracker.counters;
            counters.lines += 1;
            counters.lines_lost += lost_count;
            let can_process = !self.has_invalid_references
                && self.is_slot_phase_known()
                && self.stages.detector.can_read(&line);
            match position.filter(|_| can_process) {
                Some(position) if self.supervise_line(&mut line, position) => {
                    self.process_line(line, position);
                }
                Some(_) => self.stages.detector.recycle_line(line),
                None => {
                    self.resampler.skip_line();
                    self.stages.detector.recycle_line(line);
                }
            }
        }
    }

    /// Emits all open blobs as cut kernels.
    pub(super) fn flush_detector(&mut self) {
        let RecipeStages { detector, classification_stage, .. } = &mut self.stages;
        detector.flush(|kernel| {
            classification_stage.handle_kernel(
                kernel,
                self.last_arrival_time,
                &mut self.ejection,
                self.line_batch.as_mut(),
            )
        });
    }

    fn is_slot_phase_known(&self) -> bool {
        self.ejection.slots.is_some() || !self.config.slots.is_some_and(|slots| slots.pulse)
    }

    fn process_line(&mut self, line: ScanLine, position: Position) {
        let Self { stages, ejection, line_batch, config, .. } = self;
        let RecipeStages { detector, classification_stage, .. } = stages;
        let Some((interval, continuity)) = self.resampler.sample_line(position, config.line_mm)
        else {
            return detector.recycle_line(line);
        };
        let arrival_time = line.arrived_at;
        match continuity {
            LineContinuity::Gap { unscanned, line_count } => {
                self.row += az::saturating_cast::<f64, u64>(line_count);
                ejection.purge_interval(unscanned);
                detector.skip_lines(line_count, |kernel| {
                    classification_stage.handle_kernel(
                        kernel,
                        arrival_time,
                        ejection,
                        line_batch.as_mut(),
                    )
                });
            }
            LineContinuity::Start => {
                self.row += DISCONTINUITY_ROW_COUNT;
                ejection.handle_scan_start(interval.front, config.slots);
            }
            LineContinuity::Contiguous => {}
        }
        self.row += 1;
        if let Some(line_batch) = line_batch {
            let metadata = LineMetadata {
                row: self.row,
                number: line.number,
                exposure_time: line.exposed_at,
                position,
                slot_offset_mm: ejection
                    .slots
                    .map(|slots| (interval.front.0 - slots.offset_mm).rem_euclid(slots.pitch_mm)),
                kernel_pixels: detector.get_estimated_kernel_pixels(&line),
            };
            line_batch.add_line(metadata, &line);
        }
        self.last_arrival_time = arrival_time;
        detector.push_line(line, interval, |kernel| {
            classification_stage.handle_kernel(kernel, arrival_time, ejection, line_batch.as_mut())
        });
    }
}
