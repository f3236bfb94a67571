use fastrand::Rng;

use super::*;
use crate::test_support::sample_uniform;

const MAX_SPEED_MM_S: f64 = 1_000.0;

/// A belt whose speed changes linearly for `RAMP_SECONDS` and is constant afterwards.
struct Ramp {
    initial_speed_mm_s: f64,
    acceleration_mm_s2: f64,
}

const RAMP_SECONDS: f64 = 1.5;
/// Longer than `HISTORY_DURATION`, so that samples are evicted.
const RUN_SECONDS: f64 = 3.0;

impl Ramp {
    fn generate(rng: &mut Rng) -> Self {
        let initial_speed_mm_s = sample_uniform(rng, 500.0..MAX_SPEED_MM_S);
        let final_speed_mm_s = sample_uniform(rng, 500.0..MAX_SPEED_MM_S);
        let acceleration_mm_s2 = (final_speed_mm_s - initial_speed_mm_s) / RAMP_SECONDS;
        Self { initial_speed_mm_s, acceleration_mm_s2 }
    }

    fn compute_speed_mm_s(&self, seconds: f64) -> f64 {
        self.initial_speed_mm_s + self.acceleration_mm_s2 * seconds.min(RAMP_SECONDS)
    }

    fn compute_position(&self, seconds: f64) -> Position {
        let ramp_seconds = seconds.min(RAMP_SECONDS);
        let speed_mm_s = self.compute_speed_mm_s(seconds);
        let ramp_mm = self.initial_speed_mm_s.midpoint(speed_mm_s) * ramp_seconds;
        Position(ramp_mm + speed_mm_s * (seconds - ramp_seconds))
    }

    /// Inverts `compute_position` by bisection.
    fn find_time(&self, position: Position) -> HostTime {
        let mut bracket = 0.0..RUN_SECONDS + 1.0;
        for _ in 0..40 {
            let middle = bracket.start.midpoint(bracket.end);
            if self.compute_position(middle) < position {
                bracket.start = middle;
            } else {
                bracket.end = middle;
            }
        }
        HostTime::from_seconds(bracket.start)
    }
}

fn create_reading(seconds: f64, position: Position) -> SensorReading {
    SensorReading { time: HostTime::from_seconds(seconds), position, ..SensorReading::default() }
}

fn get_known_position(tracker: &BeltTracker, seconds: f64) -> Option<Position> {
    match tracker.look_up_position(HostTime::from_seconds(seconds)) {
        PositionLookup::Known(position) => Some(position),
        PositionLookup::Pending | PositionLookup::Unknown => None,
    }
}

#[test]
fn encoder_error_is_bounded_by_timestamp_jitter_and_resolution() {
    const JITTER_SECONDS: f64 = 1e-4;
    const RESOLUTION_MM: f64 = 0.05;
    // The last term covers linear interpolation of the ramp.
    const MAX_ERROR_MM: f64 = JITTER_SECONDS * MAX_SPEED_MM_S + RESOLUTION_MM + 0.01;
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let ramp = Ramp::generate(&mut rng);
        let mut tracker = BeltTracker::new(TrackingMode::Encoder, MAX_SPEED_MM_S);
        let mut seconds = 0.0;
        while seconds < RUN_SECONDS {
            seconds += sample_uniform(&mut rng, 0.001..0.01);
            let counts = (ramp.compute_position(seconds).0 / RESOLUTION_MM).floor();
            let timestamp = seconds + sample_uniform(&mut rng, -JITTER_SECONDS..JITTER_SECONDS);
            tracker
                .handle_reading(&create_reading(timestamp, Position(counts * RESOLUTION_MM)), true);
            if seconds < 0.1 {
                continue;
            }
            let exposure_seconds = sample_uniform(&mut rng, (seconds - 1.9).max(0.02)..timestamp);
            let position = get_known_position(&tracker, exposure_seconds);
            let error_mm =
                position.map(|position| position - ramp.compute_position(exposure_seconds));
            assert!(
                error_mm.is_some_and(|mm| mm.abs() <= MAX_ERROR_MM),
                "seed {seed}: {error_mm:?}"
            );
            let speed_ratio = tracker.motion().speed_mm_s / ramp.compute_speed_mm_s(seconds);
            assert!((speed_ratio - 1.0).abs() < 0.03, "seed {seed}: {speed_ratio}");
            let future = HostTime::from_seconds(timestamp + 1e-4);
            assert_eq!(tracker.look_up_position(future), PositionLookup::Pending, "seed {seed}");
        }
    }
}

#[test]
fn pulse_tracking_follows_a_ramp_without_slip_and_is_lost_when_pulses_stop() {
    const PITCH_MM: f64 = 20.0;
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let ramp = Ramp::generate(&mut rng);
        let mode = TrackingMode::Pulse { pitch_mm: PITCH_MM };
        let mut tracker = BeltTracker::new(mode, MAX_SPEED_MM_S);
        let mut seconds = 0.0;
        let mut pulse_count = 0;
        while seconds < RUN_SECONDS {
            seconds += sample_uniform(&mut rng, 0.001..0.01);
            let mut reading = create_reading(seconds, Position::default());
            let position = Position(to_f64(pulse_count + 1) * PITCH_MM);
            if ramp.compute_position(seconds) >= position {
                pulse_count += 1;
                let time = ramp.find_time(position);
                reading.pulse = Some(Pulse { count: pulse_count, time, position: Position(0.0) });
            }
            let slip = tracker.handle_reading(&reading, true);
            // The first two pulses establish the speed.
            if pulse_count <= 2 {
                continue;
            }
            assert!(slip.is_none(), "seed {seed}");
            let latest_seconds = tracker.motion().time.seconds();
            let exposure_seconds = latest_seconds - sample_uniform(&mut rng, 0.0..0.03);
            let position = get_known_position(&tracker, exposure_seconds);
            let error_mm =
                position.map(|position| position - ramp.compute_position(exposure_seconds));
            // Interpolation error <= acceleration x interval^2 / 8 = 334 x 0.04^2 / 8.
            assert!(error_mm.is_some_and(|mm| mm.abs() < 0.07), "seed {seed}: {error_mm:?}");
        }
        tracker.handle_reading(&create_reading(seconds + 0.07, Position::default()), true);
        assert_eq!(tracker.motion().speed_mm_s, 0.0, "seed {seed}");
        assert_eq!(get_known_position(&tracker, seconds - 0.1), None, "seed {seed}");
    }
}

#[test]
fn timed_position_is_speed_times_running_time_and_each_stop_is_a_slip() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let mut tracker = BeltTracker::new(TrackingMode::Timed, MAX_SPEED_MM_S);
        let mut seconds = 0.0;
        let mut running_seconds = 0.0;
        let mut was_running = true;
        for _ in 0..200 {
            let interval_seconds = sample_uniform(&mut rng, 0.001..0.1);
            seconds += interval_seconds;
            running_seconds += if was_running { interval_seconds } else { 0.0 };
            let is_running = rng.bool();
            let slip = tracker.handle_reading(&create_reading(seconds, Position(0.0)), is_running);
            assert_eq!(slip.is_some(), was_running && !is_running, "seed {seed}");
            let position = get_known_position(&tracker, seconds).unwrap();
            assert!((position.0 - running_seconds * MAX_SPEED_MM_S).abs() < 1e-3, "seed {seed}");
            was_running = is_running;
        }
    }
}

#[test]
fn position_is_monotonic_under_rollback_reordered_timestamps_and_tracking_loss() {
    let modes =
        [TrackingMode::Timed, TrackingMode::Encoder, TrackingMode::Pulse { pitch_mm: 20.0 }];
    for (seed, mode) in (0..30).zip(modes.into_iter().cycle()) {
        let mut rng = Rng::with_seed(seed);
        let mut tracker = BeltTracker::new(mode, MAX_SPEED_MM_S);
        let mut pulse_count = 0;
        for step in 1..200 {
            let seconds = to_f64(step) * 0.005 + sample_uniform(&mut rng, -0.004..0.004);
            let position = Position(to_f64(step) + sample_uniform(&mut rng, -5.0..5.0));
            let mut reading = create_reading(seconds, position);
            pulse_count += rng.u64(..3);
            let pulse = Pulse { count: pulse_count, time: reading.time, position };
            reading.pulse = rng.bool().then_some(pulse);
            tracker.handle_reading(&reading, rng.bool());
            if rng.u8(..20) == 0 {
                tracker.handle_tracking_loss();
            }
            assert!(tracker.motion().speed_mm_s >= 0.0, "seed {seed}");
        }
        let positions = (0..1_100)
            .map(|ms| tracker.interpolate_position(HostTime::ZERO + Duration::from_millis(ms)));
        assert!(positions.is_sorted(), "seed {seed}");
    }
}
