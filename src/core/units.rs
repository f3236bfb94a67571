//! Newtypes for quantities that must not be confused, and the host's monotonic clock.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use az::SaturatingAs;
use serde::{Deserialize, Serialize};

/// A camera's sequence number of a scan line, from 0. Lost lines leave gaps.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct LineNumber(pub u64);

/// The sequence number of a kernel, from 0, in the order of leaving the camera's view.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct KernelId(pub u64);

/// An index into a camera's bands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Band(pub usize);

/// A wavelength in nanometres.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Wavelength(pub f64);

impl fmt::Display for Wavelength {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} nm", self.0)
    }
}

/// A point on the belt: the total belt travel in millimetres when the point was under the camera.
#[derive(Debug, Default, Clone, Copy, PartialEq, PartialOrd)]
pub struct Position(pub f64);

impl Position {
    /// Returns the lesser position.
    pub(crate) fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }

    /// Returns the greater position.
    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }
}

impl Add<f64> for Position {
    type Output = Self;
    fn add(self, mm: f64) -> Self {
        Self(self.0 + mm)
    }
}

impl Sub<f64> for Position {
    type Output = Self;
    fn sub(self, mm: f64) -> Self {
        Self(self.0 - mm)
    }
}

impl Sub for Position {
    type Output = f64;
    fn sub(self, other: Self) -> f64 {
        self.0 - other.0
    }
}

/// An interval along the belt, with `front` <= `rear`.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct BeltInterval {
    /// The end that reaches the camera and the nozzles first.
    pub(crate) front: Position,
    /// The end that reaches the camera and the nozzles last.
    pub(crate) rear: Position,
}

impl BeltInterval {
    /// Returns the position halfway between `front` and `rear`.
    pub(crate) fn midpoint(self) -> Position {
        self.front + self.length_mm() / 2.0
    }

    /// Returns `rear` - `front`.
    pub(crate) fn length_mm(self) -> f64 {
        self.rear - self.front
    }

    /// Returns whether `front` <= `position` <= `rear`.
    pub(crate) fn contains(self, position: Position) -> bool {
        self.front <= position && position <= self.rear
    }
}

/// Nanoseconds since the sorter's clock started, on the host's monotonic clock or in virtual time.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostTime(i64);

impl HostTime {
    /// The time at which the clock started.
    pub const ZERO: Self = Self(0);
    /// The maximum time, for a deadline that never expires.
    pub const NEVER: Self = Self(i64::MAX);

    /// Converts `seconds` since `ZERO`, rounding to nanoseconds and saturating.
    pub fn from_seconds(seconds: f64) -> Self {
        Self((seconds * 1e9).round().saturating_as())
    }

    /// Returns the seconds since `ZERO`.
    pub fn seconds(self) -> f64 {
        to_f64(self.0) / 1e9
    }

    /// Returns the microseconds since `ZERO` modulo 2^32, which is the format of device timestamps.
    pub fn wrapping_micros(self) -> u32 {
        az::wrapping_cast(self.0 / 1000)
    }

    /// Returns the time elapsed since `earlier`, or zero if `earlier` is later than `self`.
    pub fn duration_since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).saturating_as())
    }
}

impl Add<Duration> for HostTime {
    type Output = Self;
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos().saturating_as()))
    }
}

impl Sub<Duration> for HostTime {
    type Output = Self;
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.as_nanos().saturating_as()))
    }
}

/// Converts `count` to `f64`. The result is exact below 2^53.
pub fn to_f64(count: impl az::Cast<f64>) -> f64 {
    count.cast()
}

/// Converts `duration` to fractional milliseconds.
pub fn to_millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
