//! Converts between host time and belt position.

use crate::units::{HostTime, Position};

/// The last known belt position and speed, for linear extrapolation.
#[derive(Debug, Clone, Copy, Default)]
pub struct Motion {
    /// Time at which `position` was sampled.
    pub time: HostTime,
    /// Belt position under the camera at `time`.
    pub position: Position,
    /// Belt speed. 0 if the belt is stopped or tracking is lost.
    pub speed_mm_s: f64,
}

impl Motion {
    /// Returns the belt position under the camera at `time`.
    pub fn position_at(self, time: HostTime) -> Position {
        self.position + (time.seconds() - self.time.seconds()) * self.speed_mm_s
    }

    /// Returns when `position` is under the camera, or `HostTime::NEVER` if the belt is stopped.
    pub(crate) fn time_at(self, position: Position) -> HostTime {
        if self.speed_mm_s <= 0.0 {
            return HostTime::NEVER;
        }
        HostTime::from_seconds(self.time.seconds() + (position - self.position) / self.speed_mm_s)
    }
}
