//! Estimates the offset between a device's clock and the host's.
//!
//! The device reads its clock between the sending of a request and the arrival of its reply, so
//! each exchange bounds the offset. The intersection of many bounds is tight despite slow replies.

use az::{SaturatingAs, WrappingAs};
use seedsort_core::units::{HostTime, to_f64};

/// A bound on the relative drift between two crystal oscillators.
const MAX_CLOCK_DRIFT: f64 = 200e-6;

/// Bounds on (host time - device time).
#[derive(Clone, Copy)]
struct OffsetBounds {
    lower_s: f64,
    upper_s: f64,
}

/// Converts between host time and a device's wrapping microsecond counter.
pub(super) struct ClockSync {
    /// The latest device time, unwrapped from 32 bits.
    device_us: i64,
    offset: OffsetBounds,
}

impl ClockSync {
    /// Creates an estimate with unbounded offset at the device time `device_us`.
    pub(crate) fn new(device_us: u32) -> Self {
        Self {
            device_us: device_us.into(),
            offset: OffsetBounds { lower_s: f64::MIN, upper_s: f64::MAX },
        }
    }

    /// Narrows the bounds, given that `device_us` was read between `sent_at` and `received_at`.
    pub(crate) fn record_exchange(
        &mut self,
        sent_at: HostTime,
        device_us: u32,
        received_at: HostTime,
    ) {
        let previous_device_us = self.device_us;
        self.device_us = self.unwrap_device_time(device_us);
        let device_s = to_f64(self.device_us) / 1e6;
        let drift_s = MAX_CLOCK_DRIFT * to_f64(self.device_us - previous_device_us).abs() / 1e6;
        let measured = OffsetBounds {
            lower_s: sent_at.seconds() - device_s,
            upper_s: received_at.seconds() - device_s,
        };
        let intersection = OffsetBounds {
            lower_s: (self.offset.lower_s - drift_s).max(measured.lower_s),
            upper_s: (self.offset.upper_s + drift_s).min(measured.upper_s),
        };
        // If the drift exceeds `MAX_CLOCK_DRIFT`, the bounds are disjoint: use the new ones.
        self.offset =
            if intersection.lower_s <= intersection.upper_s { intersection } else { measured };
    }

    /// Returns the width of the offset bounds.
    pub(crate) fn uncertainty_s(&self) -> f64 {
        self.offset.upper_s - self.offset.lower_s
    }

    /// Converts a wrapping device time to host time.
    pub(crate) fn to_host_time(&self, device_us: u32) -> HostTime {
        HostTime::from_seconds(to_f64(self.unwrap_device_time(device_us)) / 1e6 + self.offset_s())
    }

    /// Converts a host time to wrapping device microseconds.
    pub(crate) fn to_device_time(&self, time: HostTime) -> u32 {
        ((time.seconds() - self.offset_s()) * 1e6).round().saturating_as::<i64>().wrapping_as()
    }

    fn offset_s(&self) -> f64 {
        self.offset.lower_s.midpoint(self.offset.upper_s)
    }

    fn unwrap_device_time(&self, device_us: u32) -> i64 {
        self.device_us
            + i64::from(device_us.wrapping_sub(self.device_us.wrapping_as()).cast_signed())
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Covers the counter's resolution of 1 us.
    const TOLERANCE_S: f64 = 3e-6;

    #[test]
    fn the_error_is_within_half_the_uncertainty_across_a_counter_wrap() {
        for seed in 0..50 {
            let mut rng = Rng::with_seed(seed);
            let initial_us = u32::MAX - rng.u32(..2_000_000);
            let ticks_per_second = 1e6 + f64::from(rng.i32(-150..=150));
            let read_counter = |time_s: f64| {
                initial_us.wrapping_add((time_s * ticks_per_second).round().saturating_as())
            };
            let mut clock_sync = ClockSync::new(initial_us);
            let mut sent_s = 0.0;
            for exchange_index in 0..500 {
                // Replies are usually much slower than requests, which biases a plain average.
                let read_s = sent_s + 100e-6 + 1e-3 * rng.f64().powi(2);
                let received_s = read_s + 100e-6 + 20e-3 * rng.f64().powi(2);
                let device_us = read_counter(read_s);
                clock_sync.record_exchange(
                    HostTime::from_seconds(sent_s),
                    device_us,
                    HostTime::from_seconds(received_s),
                );
                let max_error_s = clock_sync.uncertainty_s() / 2.0 + TOLERANCE_S;
                let estimate = clock_sync.to_host_time(device_us);
                let error_s = (estimate.seconds() - read_s).abs();
                assert!(error_s <= max_error_s, "seed {seed}: the error is {error_s} s");
                assert!(
                    exchange_index < 100 || max_error_s < 500e-6,
                    "seed {seed}: no convergence"
                );
                assert_eq!(clock_sync.to_device_time(estimate), device_us, "seed {seed}");
                sent_s = received_s + 2e-3;
            }
            assert!(read_counter(sent_s) < initial_us, "seed {seed}: the counter did not wrap");
        }
    }

    #[test]
    fn a_clock_step_replaces_the_bounds() {
        let mut clock_sync = ClockSync::new(0);
        clock_sync.record_exchange(HostTime::from_seconds(0.999), 0, HostTime::from_seconds(1.001));
        clock_sync.record_exchange(
            HostTime::from_seconds(4.999),
            1000,
            HostTime::from_seconds(5.001),
        );
        assert!((clock_sync.to_host_time(1000).seconds() - 5.0).abs() < TOLERANCE_S);
        assert!((clock_sync.uncertainty_s() - 0.002).abs() < TOLERANCE_S);
    }
}
