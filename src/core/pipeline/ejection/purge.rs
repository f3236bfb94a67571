//! Handles belt that was not scanned, or whose position estimate was wrong.

use std::ops::Range;

use super::EjectionController;
use crate::pipeline::EjectionMode;
use crate::sorting::{BlastTarget, REJECT, Slip};
use crate::units::{BeltInterval, Position};

/// Length in lines of a purge's first segment, and of each segment while no lines arrive.
const PURGE_SEGMENT_LINES: f64 = 8.0;

impl EjectionController {
    /// Opens all valves over the part of `unscanned` that has not been purged yet.
    pub(crate) fn purge_interval(&mut self, unscanned: BeltInterval) {
        let interval = BeltInterval { front: unscanned.front.max(self.purged_to), ..unscanned };
        if interval.length_mm() > 0.0 {
            self.purged_to = interval.rear;
            self.unscanned_mm +=
                if self.mode == EjectionMode::Off { 0.0 } else { interval.length_mm() };
            self.purge_pixels(0..usize::MAX, interval);
        }
        if unscanned.length_mm() > self.verification.max_unscanned_mm {
            self.mark_unverified(unscanned.rear);
        }
    }

    /// Purges the belt after `scanned_to` if it reaches `due_position` without having been scanned.
    pub(crate) fn purge_overdue_belt(&mut self, scanned_to: Position, due_position: Position) {
        if scanned_to.max(self.purged_to) < due_position {
            self.purge_interval(BeltInterval {
                front: scanned_to,
                rear: due_position + PURGE_SEGMENT_LINES * self.line_mm,
            });
        }
    }

    /// Blasts the columns `pixels` over the reachable part of `interval`. Returns whether all of
    /// `interval` was reachable.
    pub(crate) fn purge_pixels(&mut self, pixels: Range<usize>, interval: BeltInterval) -> bool {
        let Some(scheduler) = self.scheduler.as_mut().filter(|_| self.mode == EjectionMode::On)
        else {
            return self.mode == EjectionMode::DryRun;
        };
        let mut front =
            interval.front.max(scheduler.get_first_reachable_position(REJECT)).min(interval.rear);
        let mut unreachable_mm = front - interval.front;
        let mut length_mm = PURGE_SEGMENT_LINES * self.line_mm;
        // A kernel may lie anywhere in `interval`, so no segment may start late. Segment lengths
        // double: a delayed message loses only the first few, and a long purge needs few blasts.
        while front < interval.rear {
            let segment = BeltInterval { front, rear: interval.rear.min(front + length_mm) };
            let target = BlastTarget {
                outlet: REJECT,
                valves: scheduler.nozzles.find_valve_range(pixels.clone()),
                interval: segment,
                centre: segment.midpoint(),
                latest_open: segment.midpoint().min(front + self.line_mm),
                kernel: None,
                purge_mm: segment.length_mm(),
            };
            if scheduler.schedule_blasts(&target, &mut self.blasts) == 0 {
                unreachable_mm += segment.length_mm();
            }
            front = segment.rear;
            length_mm *= 2.0;
        }
        self.kernel_tracker.counters.unsorted_mm += unreachable_mm;
        if unreachable_mm > 0.0 {
            self.mark_failed_blast(interval.rear);
        }
        unreachable_mm == 0.0
    }

    /// Marks the blasts that `slip` may have mistimed as failed, and their belt as unsorted.
    /// `position` is the current belt position.
    pub(crate) fn handle_slip(&mut self, slip: Slip, position: Position) {
        let Some(scheduler) = self.scheduler.as_ref().filter(|_| self.mode == EjectionMode::On)
        else {
            return;
        };
        let distances_mm = &scheduler.nozzles.distances_mm;
        let first_distance_mm = distances_mm[REJECT];
        let last_distance_mm = distances_mm[distances_mm.len() - 1];
        let affected_interval = match slip {
            Slip::Bounded(BeltInterval { front, rear }) => {
                BeltInterval { front: front - last_distance_mm, rear: rear - first_distance_mm }
            }
            Slip::Unbounded => BeltInterval { front: position - last_distance_mm, rear: position },
        };
        self.kernel_tracker.mark_unconfirmed(affected_interval);
        let front = affected_interval.front.max(self.verification.mode_change_position);
        self.mark_unsorted(BeltInterval { front, ..affected_interval });
    }
}
