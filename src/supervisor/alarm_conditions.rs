//! The alarm kinds, with their conditions, priorities, delays and remedies.

use std::fmt;
use std::time::Duration;

use seedsort_core::error::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use super::{State, Status, StopCode};

/// The kinds of alarm.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::VariantArray,
    strum::IntoStaticStr,
    strum::EnumMessage,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AlarmKind {
    /// A fault is latched
    Fault,
    /// The ejector link or a camera is down
    Link,
    /// The feed is held by a limit
    Held,
    /// More than 0.2% of the kernels were missed in the last 10 s
    Misses,
    /// The reject rate is above its normal band
    RejectRateHigh,
    /// The reject rate is below its normal band
    RejectRateLow,
    /// A lane differs significantly from the others
    Lane,
    /// More than 0.1% of the camera lines were lost in the last 10 s
    LinesLost,
    /// The illumination has drifted enough to need a new white reference
    LampDrift,
    /// A write to disk failed
    Records,
    /// A disk is nearly full
    Disk,
    /// There were over 50 specks, and more specks than kernels, in the last 10 s
    Specks,
}

/// Alarm priority. More urgent variants sort first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    /// Seed is not being sorted.
    High,
    /// Seed or records are being lost.
    Medium,
    /// Maintenance is needed soon.
    Low,
}

/// Problems reported by the threads that write to disk.
#[derive(Debug, Clone, Default)]
pub struct StorageStatus {
    /// Set while a disk is nearly full.
    pub low_space: Option<Error>,
    /// Set if a write has failed.
    pub write_error: Option<Error>,
}

/// How long a condition must last before its alarm follows it.
pub(super) struct AlarmDelays {
    /// Time for which the condition must be present.
    pub raise: Duration,
    /// Time for which the condition must be absent.
    pub clear: Duration,
}

impl AlarmKind {
    /// Returns the fixed priority of this kind.
    pub fn priority(self) -> Priority {
        match self {
            Self::Fault | Self::Link | Self::Held | Self::Misses => Priority::High,
            Self::Disk | Self::Specks => Priority::Low,
            _ => Priority::Medium,
        }
    }

    pub(super) fn get_delays(self) -> AlarmDelays {
        let (raise_s, clear_s) = match self {
            Self::Fault | Self::Held | Self::Records | Self::Disk => (0, 0),
            Self::Link | Self::Misses | Self::LinesLost => (1, 3),
            Self::RejectRateHigh | Self::RejectRateLow | Self::LampDrift => (5, 5),
            Self::Lane | Self::Specks => (12, 12),
        };
        AlarmDelays { raise: Duration::from_secs(raise_s), clear: Duration::from_secs(clear_s) }
    }

    /// Returns the cause and remedy if the condition is present. The conditions on sorting
    /// statistics apply only in `Execute`, and not during a test run.
    pub(super) fn evaluate_condition(
        self,
        status: &Status,
        storage: &StorageStatus,
    ) -> Option<Error> {
        let get_stop_error = || {
            let stop_reason = status.stop_reason.as_ref()?;
            (stop_reason.code != StopCode::HoldCommand).then(|| stop_reason.error.clone())
        };
        match (self, status.state) {
            (Self::Fault, State::Aborted) | (Self::Held, State::Holding | State::Held) => {
                get_stop_error()
            }
            (Self::Link, _) => {
                let fault = status.blocking_fault.as_ref()?;
                matches!(fault.code, StopCode::Link | StopCode::Camera).then(|| fault.error.clone())
            }
            (Self::Records, _) => storage.write_error.clone(),
            (Self::Disk, _) => storage.low_space.clone(),
            (_, State::Execute) if status.test_run.is_none() => self.evaluate_statistics(status),
            _ => None,
        }
    }

    /// Evaluates a condition on the sorting statistics. Returns `None` for any other kind.
    fn evaluate_statistics(self, status: &Status) -> Option<Error> {
        let recent = &status.recent;
        let counts = &recent.counts;
        let [low_percent, high_percent] = recent.normal_reject_rate.map(|rate| 100.0 * rate);
        let reject_percent = recent.reject_rate.map(|rate| 100.0 * rate);
        let (cause, remedy) = match self {
            Self::RejectRateHigh => {
                let percent = reject_percent.filter(|&percent| percent > high_percent)?;
                (
                    format!("the reject rate is {percent:.1}%, over the normal {high_percent:.1}%"),
                    "inspect the reject bin; if it contains good seed, check the reject reasons, the lamp and the sensitivity",
                )
            }
            Self::RejectRateLow => {
                let percent = reject_percent.filter(|&percent| percent < low_percent)?;
                (
                    format!("the reject rate is {percent:.1}%, under the normal {low_percent:.1}%"),
                    "inspect the product for bad seed; check the recipe, the references and the sensitivity",
                )
            }
            Self::LampDrift => {
                let illumination = status.light.filter(|illumination| illumination.needs_white)?;
                let percent = 100.0 * illumination.intensity_ratio;
                (
                    format!("the illumination is {percent:.0}% of that of the white reference"),
                    "stop the line, clean the white strip or replace the lamp, and take a new white reference",
                )
            }
            Self::Lane if !recent.outlier_lanes.is_empty() => {
                let lanes: Vec<_> = recent.outlier_lanes.iter().map(usize::to_string).collect();
                (
                    format!("lane {} differs from the others", lanes.join(" and lane ")),
                    "clean the window and the belt there, and check the feeder",
                )
            }
            Self::Misses if 500 * counts.missed > counts.kernels => (
                format!("{} bad kernels were missed in 10 s", counts.missed),
                "set the product aside; check the valves' link and duty limit, and lower the feed",
            ),
            Self::LinesLost if 1_000 * counts.lines_lost > counts.lines => (
                format!("{} camera lines were lost in 10 s", counts.lines_lost),
                "check the camera's cable, and the load from other processes on this computer",
            ),
            Self::Specks if counts.specks > counts.kernels.max(50) => (
                format!(
                    "there were {} specks and {} kernels in 10 s",
                    counts.specks, counts.kernels
                ),
                "clean the belt and the window; if the specks are seed, the recipe does not fit it",
            ),
            _ => return None,
        };
        Some(Error::new(ErrorKind::LineCondition, cause, remedy))
    }
}

impl fmt::Display for AlarmKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
