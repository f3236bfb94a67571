//! The PackML states in which the sorter spends time. The other states have zero duration.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A PackML state. The discriminant is the PackML state number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The feed and the air are off.
    #[default]
    Stopped = 2,
    /// Waiting for sensor readings and scan lines.
    Starting = 3,
    /// Stopped and reset.
    Idle = 4,
    /// Waiting for the belt, a bin or the hopper. Resumes automatically.
    Suspended = 5,
    /// Feeding and sorting.
    Execute = 6,
    /// The feed is off; the remaining seed is sorted before `Stopped`.
    Stopping = 7,
    /// A fault is latched, and the feed and the air are off.
    Aborted = 9,
    /// The feed is off; the remaining seed is sorted before `Held`.
    Holding = 10,
    /// The feed is off until a `start` command.
    Held = 11,
    /// The feed is off; the remaining seed is sorted before `Suspended`.
    Suspending = 13,
    /// The input has ended; the remaining seed is sorted before `Complete`.
    Completing = 16,
    /// The input has ended, and sorting has finished.
    Complete = 17,
}

impl State {
    /// Returns whether seed on the belt is sorted in this state, whether or not more is fed.
    pub(crate) fn is_sorting(self) -> bool {
        !matches!(self, Self::Stopped | Self::Idle | Self::Aborted | Self::Complete)
    }
}

/// Writes the name in lower case, as in JSON.
impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
