//! Checks and conversions of single values, shared by the sections.

use std::fmt::Display;
use std::time::Duration;

use seedsort_core::error::{Result, check_range};

/// Fails if `value` is set and is outside `min..=max`.
pub(super) fn check_optional_range<T: PartialOrd + Display>(
    key: &str,
    value: Option<T>,
    min: T,
    max: T,
) -> Result<()> {
    value.map_or(Ok(()), |value| check_range(key, value, min, max))
}

/// Converts milliseconds. Panics unless `duration_ms` has passed a range check.
pub(super) fn ms_to_duration(duration_ms: f64) -> Duration {
    Duration::from_secs_f64(duration_ms / 1e3)
}
