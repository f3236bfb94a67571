//! Tracks the conditions for `product_ok`, and the length of belt that passed unsorted.
//!
//! `product_ok` is cleared as soon as any belt is known to be unverified, and is set again when all
//! of that belt has passed the last nozzles. Clearing it early compensates for the link latency.

use std::time::Duration;

use super::EjectionController;
use crate::pipeline::EjectionMode;
use crate::units::{BeltInterval, Position};

/// A failed blast is reported only after its kernel has passed. `product_ok` then stays off for
/// this long at maximum belt speed, so that a PLC scan and a diverter can react.
const FAILED_BLAST_HOLD_OFF: Duration = Duration::from_millis(250);

pub(crate) struct Verification {
    /// The position under the camera at the last change of `EjectionMode`.
    pub mode_change_position: Position,
    /// A longer gap in the image clears `product_ok`, even though the gap is purged.
    pub max_unscanned_mm: f64,
    /// No belt after this position has been marked as unverified.
    verified_from: Position,
    /// Belt up to this position is already included in `unsorted_mm`.
    counted_to: Position,
}

impl Default for Verification {
    fn default() -> Self {
        let origin = Position(f64::MIN);
        Self {
            mode_change_position: origin,
            max_unscanned_mm: f64::INFINITY,
            verified_from: origin,
            counted_to: origin,
        }
    }
}

impl Verification {
    /// Restarts verification after a change of `EjectionMode`, with `position` under the camera.
    pub(crate) fn restart(&mut self, position: Position) {
        self.mode_change_position = position;
        self.verified_from = position;
        self.counted_to = Position(f64::MIN);
    }
}

impl EjectionController {
    /// Keeps `product_ok` off until the belt up to `rear` has passed the nozzles.
    pub(crate) fn mark_unverified(&mut self, rear: Position) {
        self.verification.verified_from = self.verification.verified_from.max(rear);
    }

    /// Holds `product_ok` off after a blast for the belt up to `rear` was unsent or unconfirmed.
    pub(crate) fn mark_failed_blast(&mut self, rear: Position) {
        if let Some(scheduler) = self.scheduler.as_ref().filter(|_| self.mode == EjectionMode::On) {
            let hold_off_mm = scheduler.compute_travel_mm(FAILED_BLAST_HOLD_OFF);
            self.mark_unverified(rear.max(scheduler.get_exit_position() + hold_off_mm));
        }
    }

    /// Marks `interval` as unverified. In `EjectionMode::On`, also adds the part that has not been
    /// counted yet to `unsorted_mm`.
    pub(crate) fn mark_unsorted(&mut self, interval: BeltInterval) {
        self.mark_unverified(interval.rear);
        let counted_to = &mut self.verification.counted_to;
        if self.mode == EjectionMode::On && interval.rear > *counted_to {
            let length_mm = interval.rear - interval.front.max(*counted_to);
            self.kernel_tracker.counters.unsorted_mm += length_mm.max(0.0);
            *counted_to = interval.rear;
        }
    }

    /// Returns whether the mode is `On`, all unverified belt has passed, and no report is overdue.
    pub(crate) fn is_product_sorted(&self) -> bool {
        self.mode == EjectionMode::On
            && self.scheduler.as_ref().is_some_and(|scheduler| {
                scheduler.get_exit_position() > self.verification.verified_from
                    && !scheduler.is_report_overdue()
            })
    }
}
