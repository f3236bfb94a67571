//! Blast commands, blast reports and link timing exchanged between the pipeline and an ejector.

use std::ops::Range;
use std::time::Duration;

use super::Motion;
use crate::units::{HostTime, Position};

/// Identifier of a blast, assigned in increasing order from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlastId(pub u64);

/// A command to open a range of valves. Each position is the belt position under the camera at
/// the time when the target reaches the nozzles, or leaves the belt towards them.
#[derive(Debug, Clone, PartialEq)]
pub struct Blast {
    /// Identifier that the `BlastReport` refers to.
    pub id: BlastId,
    /// Device valve indices: `outlet * valves_per_outlet + valve`.
    pub valves: Range<usize>,
    /// Position at which the valves open.
    pub open: Position,
    /// Valves that have not opened by this position stay closed: too much of the kernel has passed.
    pub latest_open: Position,
    /// Position at which the valves close.
    pub close: Position,
    /// Time from reaching each position to the valve signal: flight time minus valve delay.
    pub offset_s: f64,
}

/// The times at which the valves of a `Blast` must be signalled. Each is `HostTime::NEVER` on a
/// stopped belt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BlastTimes {
    /// Signal time for `Blast::open`.
    pub open: HostTime,
    /// Signal time for `Blast::latest_open`.
    pub latest_open: HostTime,
    /// Signal time for `Blast::close`.
    pub close: HostTime,
}

impl Blast {
    /// Returns the signal times, assuming constant belt speed.
    pub fn compute_times(&self, motion: Motion) -> BlastTimes {
        let compute_time = |position| match motion.time_at(position) {
            HostTime::NEVER => HostTime::NEVER,
            time => HostTime::from_seconds(time.seconds() + self.offset_s),
        };
        BlastTimes {
            open: compute_time(self.open),
            latest_open: compute_time(self.latest_open),
            close: compute_time(self.close),
        }
    }
}

/// The final result of a blast, as reported by the ejector.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BlastReport {
    /// The blast that is reported.
    pub blast: BlastId,
    /// Whether the device confirmed that the valves opened in time and stayed open.
    pub fired: bool,
}

/// Timing of the ejector link, measured when the link is opened.
#[derive(Debug, Clone, Copy, Default)]
pub struct LinkTiming {
    /// Round-trip time of one message.
    pub round_trip: Duration,
    /// How long before its opening time a blast must be submitted, including a safety margin.
    pub lead_time: Duration,
    /// Maximum error of a valve's switching time.
    pub jitter: Duration,
    /// Interval between two readings of the encoder and the inputs.
    pub poll_interval: Duration,
    /// Blast throughput that the link can sustain.
    pub max_blasts_per_second: f64,
}
