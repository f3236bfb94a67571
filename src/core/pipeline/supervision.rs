//! Passes each line of a live pipeline to the belt monitor, and applies its assessment.

use super::Pipeline;
use crate::limits;
use crate::sorting::TrackingMode;
use crate::supervision::{BeltMonitor, Geometry};
use crate::units::{BeltInterval, Position};
use crate::vision::{KernelDetector, ScanLine};

pub(super) struct Supervision {
    geometry: Geometry,
    monitor: BeltMonitor,
    /// Position of the first line after the last single kernel.
    last_kernel_position: Option<Position>,
}

impl Supervision {
    fn new(geometry: Geometry, detector: &KernelDetector) -> Self {
        let visible_pixels = detector.get_belt_pixels();
        let start = geometry.belt_pixels.start.clamp(visible_pixels.start, visible_pixels.end);
        let belt_pixels = start..geometry.belt_pixels.end.clamp(start, visible_pixels.end);
        let monitor = BeltMonitor::new(
            &Geometry { belt_pixels, ..geometry.clone() },
            detector.get_probe_levels(),
        );
        Self { geometry, monitor, last_kernel_position: None }
    }
}

impl Pipeline {
    /// Enables line supervision and preallocates the buffers, for use on a live belt.
    pub fn with_supervision(mut self, geometry: Geometry) -> Self {
        self.ejection.verification.max_unscanned_mm = geometry.kernel_mm;
        self.ejection.reserve_outputs();
        self.resampler.pending_lines.reserve(limits::MAX_RING_LINES);
        self.supervision = Some(Supervision::new(geometry, &self.stages.detector));
        self
    }

    /// Returns the belt monitor. Panics unless `with_supervision` was called.
    pub fn get_monitor(&self) -> &BeltMonitor {
        &self.supervision.as_ref().expect("a live pipeline is supervised").monitor
    }

    /// Returns the position at which a single kernel was last detected.
    pub fn get_last_kernel_position(&self) -> Option<Position> {
        self.supervision.as_ref()?.last_kernel_position
    }

    /// Notifies the belt monitor that the feed has been started.
    pub fn handle_start(&mut self) {
        if let Some(supervision) = &mut self.supervision {
            supervision.monitor.handle_start();
        }
    }

    /// Rebuilds the belt monitor, because a new recipe or new references change the belt's levels.
    pub(super) fn restart_supervision(&mut self) {
        if let Some(Supervision { geometry, last_kernel_position, .. }) = self.supervision.take() {
            let supervision = Supervision::new(geometry, &self.stages.detector);
            self.supervision = Some(Supervision { last_kernel_position, ..supervision });
        }
    }

    pub(super) fn supervise_motion(&mut self) {
        let is_stopped = self.motion().speed_mm_s <= 0.0;
        if let Some(supervision) = self.supervision.as_mut().filter(|_| is_stopped) {
            supervision.monitor.handle_belt_stop();
        }
    }

    /// Returns whether `line` is to be segmented.
    pub(super) fn supervise_line(&mut self, line: &mut ScanLine, position: Position) -> bool {
        let Self { supervision: Some(supervision), stages, ejection, resampler, config, .. } = self
        else {
            return true;
        };
        if !resampler.is_line_due(position, config.line_mm) {
            if config.tracking_mode == TrackingMode::Encoder {
                supervision.monitor.handle_stationary_line(stages.detector.probe_line(line));
            }
            return false;
        }
        let objects = std::mem::take(&mut ejection.objects);
        if objects.kernel_count > 0 && supervision.monitor.is_ready() {
            supervision.last_kernel_position = Some(position);
        }
        let probe_line = stages.detector.probe_line(line);
        let assessment = supervision.monitor.handle_line(probe_line, objects, position);
        // A kernel that starts on unverified belt can extend `kernel_mm` beyond it.
        let rear = position + supervision.geometry.kernel_mm;
        if let Some(onset) = assessment.unsorted_from {
            let front = onset.max(ejection.verification.mode_change_position);
            ejection.mark_unsorted(BeltInterval { front, rear: position });
        }
        if assessment.is_unverified {
            ejection.mark_unverified(rear);
        }
        if assessment.is_dark {
            resampler.discard_line(position, config.line_mm);
        }
        !assessment.is_dark
    }
}
