//! The monotonic clock that produces `HostTime`.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use seedsort_core::units::HostTime;

/// The real clock. Copies of one clock share its origin.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    epoch: Instant,
}

impl Clock {
    /// Creates a clock whose origin is the current instant.
    pub fn start() -> Self {
        Self { epoch: Instant::now() }
    }

    /// Returns the time elapsed since the origin.
    pub fn now(self) -> HostTime {
        HostTime::ZERO + self.epoch.elapsed()
    }

    /// Returns the duration from now to `time`, or zero if `time` has passed.
    pub fn duration_until(self, time: HostTime) -> Duration {
        time.duration_since(self.now())
    }

    /// Converts `time` to seconds since the Unix epoch, using the current system time.
    pub fn to_unix_seconds(self, time: HostTime) -> f64 {
        let unix = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        unix.as_secs_f64() - self.now().seconds() + time.seconds()
    }
}
