//! The final outcome of one kernel.

use super::{Classification, REJECT, RejectReason, SortOutcome};
use crate::units::KernelId;
use crate::vision::{BlobGeometry, SlotIndex};

/// Where a kernel is ejected, and why. If several ejections apply, the least takes precedence: the
/// one with the lowest `outlet`, and then the first `reason`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ejection {
    /// Index of the outlet.
    pub outlet: usize,
    /// Why the kernel is ejected.
    pub reason: RejectReason,
}

/// The final outcome of a kernel.
#[derive(Debug, Clone)]
pub struct KernelRecord {
    /// Sequence number of the kernel.
    pub kernel: KernelId,
    /// Bounding box, area and centroid.
    pub geometry: BlobGeometry,
    /// The slot that held the kernel. `None` in free flow.
    pub slot_index: Option<SlotIndex>,
    /// The valve over the centroid. `None` without nozzles, or if no valve covers it.
    pub valve: Option<usize>,
    /// `None` if the kernel got no valid inference result before it was finalised.
    pub classification: Option<Classification>,
    /// Whether the kernel was accepted, rejected or missed.
    pub outcome: SortOutcome,
    /// The actual or intended outlet, and the reason for ejection. `None` if accepted.
    pub ejection: Option<Ejection>,
}

impl KernelRecord {
    /// Returns the reason for ejection if the outlet is `REJECT`.
    pub fn get_reject_reason(&self) -> Option<RejectReason> {
        self.ejection.filter(|ejection| ejection.outlet == REJECT).map(|ejection| ejection.reason)
    }
}
