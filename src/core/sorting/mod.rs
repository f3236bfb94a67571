//! Belt tracking, classification rules, blast scheduling and per-kernel outcome tracking.

mod belt_tracker;
mod blast;
mod counters;
mod decision;
mod kernel_tracker;
mod lanes;
mod motion;
mod nozzles;
mod record;
mod schedule;

pub use belt_tracker::{BeltTracker, PositionLookup, Pulse, SensorReading, Slip, TrackingMode};
pub use blast::{Blast, BlastId, BlastReport, BlastTimes, LinkTiming};
pub use counters::{RejectReason, SortCounters, SortOutcome, format_count_with_percent};
pub use decision::{Classification, DecisionRule, is_distribution};
pub(crate) use kernel_tracker::{KernelTracker, PendingKernel};
pub use lanes::{LaneCounters, Lanes};
pub use motion::Motion;
pub use nozzles::{BlastProfile, Nozzles};
pub use record::{Ejection, KernelRecord};
pub(crate) use schedule::{BlastScheduler, BlastTarget};

/// Index of the reject outlet. Higher indices are grading outlets.
pub const REJECT: usize = 0;
