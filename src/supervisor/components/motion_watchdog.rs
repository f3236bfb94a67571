//! Detects a belt that is too fast, or that runs without measured travel.

use std::time::Duration;

use seedsort_core::sorting::TrackingMode;
use seedsort_core::units::HostTime;

use crate::StopCode;

/// A speed above this multiple of `belt.speed_mm_s` for `OVERSPEED_DELAY` exceeds the latency
/// budget.
const OVERSPEED_RATIO: f64 = 1.2;
const OVERSPEED_DELAY: Duration = Duration::from_millis(200);
/// The belt-running input may be on for this long without travel, while the belt accelerates.
const TRAVEL_TIMEOUT: Duration = Duration::from_secs(2);
/// With pulse tracking, `TRAVEL_TIMEOUT` is extended by this many slot periods: two pulses at 10%
/// of the maximum speed.
const SLOT_PERIODS_TO_TRACK: f64 = 20.0;

/// Compares the measured belt speed with its limit and with the belt-running input.
pub(crate) struct MotionWatchdog {
    max_speed_mm_s: f64,
    travel_timeout: Duration,
    speed_in_range_at: HostTime,
    /// When the belt-running input and the measured travel last agreed.
    travel_confirmed_at: HostTime,
}

impl MotionWatchdog {
    pub(crate) fn new(top_speed_mm_s: f64, tracking_mode: TrackingMode) -> Self {
        let tracking_s = match tracking_mode {
            TrackingMode::Pulse { pitch_mm } => SLOT_PERIODS_TO_TRACK * pitch_mm / top_speed_mm_s,
            TrackingMode::Timed | TrackingMode::Encoder => 0.0,
        };
        Self {
            max_speed_mm_s: OVERSPEED_RATIO * top_speed_mm_s,
            travel_timeout: TRAVEL_TIMEOUT + Duration::from_secs_f64(tracking_s),
            speed_in_range_at: HostTime::ZERO,
            travel_confirmed_at: HostTime::ZERO,
        }
    }

    /// Takes a speed estimate. `is_running_input_high` is `false` if that input is not wired.
    pub(crate) fn update(&mut self, speed_mm_s: f64, is_running_input_high: bool, now: HostTime) {
        if speed_mm_s <= self.max_speed_mm_s {
            self.speed_in_range_at = now;
        }
        if speed_mm_s > 0.0 || !is_running_input_high {
            self.travel_confirmed_at = now;
        }
    }

    /// Returns `Encoder` or `Overspeed` if its condition has lasted longer than its timeout.
    pub(crate) fn get_fault(&self, now: HostTime) -> Option<StopCode> {
        if now > self.travel_confirmed_at + self.travel_timeout {
            Some(StopCode::Encoder)
        } else {
            (now > self.speed_in_range_at + OVERSPEED_DELAY).then_some(StopCode::Overspeed)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fault_needs_its_condition_for_its_whole_timeout() {
        let pulse = TrackingMode::Pulse { pitch_mm: 10.0 };
        for (tracking_mode, speed_mm_s, is_running, seconds, expected) in [
            (TrackingMode::Encoder, 119.0, true, 9.0, None),
            (TrackingMode::Encoder, 121.0, true, 0.19, None),
            (TrackingMode::Encoder, 121.0, true, 0.21, Some(StopCode::Overspeed)),
            (TrackingMode::Encoder, 0.0, false, 9.0, None),
            (TrackingMode::Encoder, 0.0, true, 1.9, None),
            (TrackingMode::Encoder, 0.0, true, 2.1, Some(StopCode::Encoder)),
            (pulse, 0.0, true, 3.9, None),
            (pulse, 0.0, true, 4.1, Some(StopCode::Encoder)),
        ] {
            let mut watchdog = MotionWatchdog::new(100.0, tracking_mode);
            let now = HostTime::from_seconds(seconds);
            watchdog.update(speed_mm_s, is_running, now);
            assert_eq!(watchdog.get_fault(now), expected, "{speed_mm_s} mm/s for {seconds} s");
        }
    }
}
