//! Tracks each kernel from detection to its final outcome.

use std::collections::VecDeque;
use std::ops::Range;

use super::{
    BlastTarget, Classification, Ejection, KernelRecord, Lanes, RejectReason, SortCounters,
    SortOutcome,
};
use crate::limits;
use crate::units::{BeltInterval, KernelId};
use crate::vision::{BlobGeometry, SlotIndex};

/// A kernel whose outcome is not final yet.
#[derive(Debug, Default)]
pub(crate) struct PendingKernel {
    /// Bounding box, area and centroid.
    pub geometry: BlobGeometry,
    /// The slot that holds the kernel. `None` in free flow.
    pub slot_index: Option<SlotIndex>,
    /// The valves that open for this kernel's blast.
    pub valves: Range<usize>,
    /// The valve over the centroid. `None` if no valve covers it.
    pub centre_valve: Option<usize>,
    /// Whether an inference result is still expected.
    pub is_awaiting_inference: bool,
    /// The latest classification, if any has arrived.
    pub classification: Option<Classification>,
    /// The target outlet and the reason for ejection. `None` if the kernel is to be accepted.
    pub ejection: Option<Ejection>,
    /// Number of blasts sent for this kernel that have no report yet.
    pub unreported_blast_count: u32,
    /// Whether a blast for this kernel was unsent, unconfirmed or mistimed.
    pub has_failed_blast: bool,
    /// The lowest outlet at which any confirmed blast covered the centroid.
    pub first_hit_outlet: Option<usize>,
}

/// Holds the pending kernels and counts their outcomes.
#[derive(Default)]
pub(crate) struct KernelTracker {
    /// Ordered by `KernelId`. The front has the ID `counters.kernels`.
    pending: VecDeque<PendingKernel>,
    /// Running totals.
    pub counters: SortCounters,
    /// Running totals per lane.
    pub lanes: Lanes,
}

impl KernelTracker {
    /// Creates a tracker with capacity for `limits::IN_FLIGHT_KERNEL_CAPACITY` pending kernels.
    pub(crate) fn new(lane_count: usize) -> Self {
        let pending = VecDeque::with_capacity(limits::IN_FLIGHT_KERNEL_CAPACITY);
        Self { pending, lanes: Lanes::new(lane_count), ..Self::default() }
    }

    /// Appends `pending_kernel` and returns its ID.
    pub(crate) fn register_kernel(&mut self, pending_kernel: PendingKernel) -> KernelId {
        self.pending.push_back(pending_kernel);
        KernelId(self.counters.kernels + self.pending.len() as u64 - 1)
    }

    /// Returns the pending state of `kernel`, or `None` once its outcome is final.
    pub(crate) fn get_pending_mut(&mut self, kernel: KernelId) -> Option<&mut PendingKernel> {
        let index = kernel.0.checked_sub(self.counters.kernels)?;
        self.pending.get_mut(usize::try_from(index).ok()?)
    }

    /// Returns the pending kernel with the lowest ID.
    pub(crate) fn get_oldest(&self) -> Option<&PendingKernel> {
        self.pending.front()
    }

    /// Returns the most recent pending kernel in `slot_index`.
    pub(crate) fn find_kernel_in_slot(&self, slot_index: SlotIndex) -> Option<KernelId> {
        let index = self
            .pending
            .iter()
            .rposition(|pending_kernel| pending_kernel.slot_index == Some(slot_index))?;
        Some(KernelId(self.counters.kernels + index as u64))
    }

    /// Applies a blast's result to its target kernel, and to any other kernel that the blast
    /// covered.
    pub(crate) fn handle_blast_report(&mut self, target: &BlastTarget, fired: bool) {
        if let Some(pending_kernel) = target.kernel.and_then(|kernel| self.get_pending_mut(kernel))
        {
            pending_kernel.unreported_blast_count -= 1;
            pending_kernel.has_failed_blast |= !fired;
        }
        if !fired {
            self.counters.unsorted_mm += target.purge_mm;
            return;
        }
        for pending_kernel in &mut self.pending {
            if pending_kernel.first_hit_outlet.is_none_or(|hit_outlet| target.outlet < hit_outlet)
                && let Some(valve) = pending_kernel.centre_valve
                && target.covers(valve, pending_kernel.geometry.centroid_position())
            {
                pending_kernel.first_hit_outlet = Some(target.outlet);
            }
        }
    }

    /// Marks the blasts of all pending kernels that overlap `interval` as failed.
    pub(crate) fn mark_unconfirmed(&mut self, interval: BeltInterval) {
        for pending_kernel in &mut self.pending {
            let BeltInterval { front, rear } = pending_kernel.geometry.interval;
            pending_kernel.has_failed_blast |= front <= interval.rear && interval.front <= rear;
        }
    }

    /// Finalises and counts the oldest pending kernel. Returns `None` if none is pending.
    pub(crate) fn finalize_oldest(&mut self) -> Option<KernelRecord> {
        let PendingKernel {
            geometry,
            slot_index,
            centre_valve: valve,
            classification,
            ejection,
            has_failed_blast,
            first_hit_outlet,
            ..
        } = self.pending.pop_front()?;
        let neighbour_outlet = first_hit_outlet
            .filter(|&hit_outlet| ejection.is_none_or(|ejection| hit_outlet < ejection.outlet));
        let (outcome, ejection) = match (neighbour_outlet, ejection) {
            (Some(outlet), _) => {
                (SortOutcome::Rejected, Some(Ejection { outlet, reason: RejectReason::Neighbour }))
            }
            (None, None) => (SortOutcome::Accepted, None),
            (None, Some(_)) if has_failed_blast || geometry.has_late_blast => {
                (SortOutcome::Missed, ejection)
            }
            (None, Some(_)) => (SortOutcome::Rejected, ejection),
        };
        let counters = &mut self.counters;
        let kernel = KernelId(counters.kernels);
        counters.kernels += 1;
        counters.saturated_pixels += geometry.saturated_pixel_count;
        match outcome {
            SortOutcome::Accepted => counters.accepted += 1,
            SortOutcome::Rejected => counters.rejected += 1,
            SortOutcome::Missed => counters.missed += 1,
        }
        if let Some(Ejection { outlet, reason }) = ejection {
            counters.reasons[reason as usize] += 1;
            counters.outlets[outlet] += u64::from(outcome == SortOutcome::Rejected);
        }
        let record =
            KernelRecord { kernel, geometry, slot_index, valve, classification, outcome, ejection };
        self.lanes.add_record(&record);
        Some(record)
    }
}

#[cfg(test)]
mod tests;
