//! Estimates the belt position and speed, and the position at which each line was exposed.

use std::collections::VecDeque;
use std::time::Duration;

use super::Motion;
use crate::units::{BeltInterval, HostTime, Position, to_f64};

/// How long samples are retained. Exceeds the longest delay from exposure to processing.
const HISTORY_DURATION: Duration = Duration::from_secs(2);
/// Number of readings in `HISTORY_DURATION` on the fastest link.
const SAMPLE_CAPACITY: usize = 8_192;
/// Encoder speed is averaged over this much travel, but over no less than `MIN_SPEED_WINDOW` and
/// no more than `MAX_SPEED_WINDOW`.
const SPEED_WINDOW_MM: f64 = 2.0;
const MIN_SPEED_WINDOW: Duration = Duration::from_millis(20);
const MAX_SPEED_WINDOW: Duration = Duration::from_millis(200);
/// An encoder speed below this fraction of the maximum speed is vibration of a stopped belt.
const STOPPED_SPEED_FRACTION: f64 = 0.002;
/// The belt counts as stopped if a pulse takes this many times its expected interval.
const PULSE_TIMEOUT_FACTOR: f64 = 1.5;
/// Minimum speed, as a fraction of the maximum speed, at which pulse tracking can resume.
const MIN_PULSE_SPEED_FRACTION: f64 = 0.1;
/// A position error above this fraction of the slot pitch at a pulse counts as slip.
const MAX_SLIP_FRACTION: f64 = 0.2;

/// How the belt position is measured.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TrackingMode {
    /// Position = elapsed time x configured speed.
    Timed,
    /// Position is read from an encoder.
    Encoder,
    /// Position = slot pulse count x `pitch_mm`.
    Pulse {
        /// Belt travel between two pulses.
        pitch_mm: f64,
    },
}

/// One sample of the ejector device's sensors, converted to host time and millimetres.
#[derive(Debug, Clone, Copy, Default)]
pub struct SensorReading {
    /// Time at which the sensors were sampled.
    pub time: HostTime,
    /// Changes each time the link is interrupted.
    pub epoch: u32,
    /// Bit mask of the `firmware_interface::message::input` constants.
    pub inputs: u16,
    /// Belt position according to the encoder.
    pub position: Position,
    /// The latest slot pulse, if one occurred since the previous reading.
    pub pulse: Option<Pulse>,
}

/// A rising edge of the slot pulse input.
#[derive(Debug, Clone, Copy)]
pub struct Pulse {
    /// Running count of pulses. It never decreases, even if the device restarts.
    pub count: u64,
    /// Time of the edge.
    pub time: HostTime,
    /// Encoder position at the edge.
    pub position: Position,
}

/// The result of looking up the belt position at an exposure time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PositionLookup {
    /// The position is known.
    Known(Position),
    /// The time is after the latest sample; a later reading will resolve it.
    Pending,
    /// The time is before the retained samples, or in a tracking gap.
    Unknown,
}

/// A deviation of the actual belt position from the estimate.
#[derive(Debug, Clone, Copy)]
pub enum Slip {
    /// The estimate was wrong while the belt moved through this interval.
    Bounded(BeltInterval),
    /// The error is of unknown size, and affects all belt between the camera and the nozzles.
    Unbounded,
}

/// The belt position at one time.
#[derive(Debug, Clone, Copy, Default)]
struct Sample {
    time: HostTime,
    position: Position,
}

/// Estimates the belt position and speed from sensor readings.
pub struct BeltTracker {
    mode: TrackingMode,
    max_speed_mm_s: f64,
    /// Monotonically increasing times and positions. Never empty.
    samples: VecDeque<Sample>,
    speed_mm_s: f64,
    /// Start of the current gap-free sequence of samples. `None` while tracking is lost.
    continuous_since: Option<HostTime>,
}

impl BeltTracker {
    /// Creates a tracker at position 0. In `Timed` mode the belt starts at `max_speed_mm_s`.
    pub fn new(mode: TrackingMode, max_speed_mm_s: f64) -> Self {
        let is_timed = mode == TrackingMode::Timed;
        let mut samples = VecDeque::with_capacity(if is_timed { 16 } else { SAMPLE_CAPACITY });
        samples.push_back(Sample::default());
        Self {
            mode,
            max_speed_mm_s,
            samples,
            speed_mm_s: if is_timed { max_speed_mm_s } else { 0.0 },
            continuous_since: is_timed.then_some(HostTime::ZERO),
        }
    }

    /// Returns the latest sample and the current speed estimate.
    pub fn motion(&self) -> Motion {
        let Sample { time, position } = self.samples[self.samples.len() - 1];
        Motion { time, position, speed_mm_s: self.speed_mm_s }
    }

    /// Returns the belt position at `exposure_time`. Sensor positions are interpolated and never
    /// extrapolated, so that acceleration cannot cause a position error.
    pub fn look_up_position(&self, exposure_time: HostTime) -> PositionLookup {
        match self.continuous_since {
            _ if self.mode == TrackingMode::Timed => {
                PositionLookup::Known(self.interpolate_position(exposure_time))
            }
            Some(_) if exposure_time > self.motion().time => PositionLookup::Pending,
            Some(continuous_since)
                if exposure_time >= continuous_since.max(self.samples[0].time) =>
            {
                PositionLookup::Known(self.interpolate_position(exposure_time))
            }
            _ => PositionLookup::Unknown,
        }
    }

    /// Returns the position that the belt is known to have reached by `time`. Only `Timed` mode
    /// extrapolates past the latest sample.
    pub(crate) fn interpolate_position(&self, time: HostTime) -> Position {
        let next_index = self.samples.partition_point(|sample| sample.time <= time);
        let previous = self.samples[next_index.saturating_sub(1)];
        match self.samples.get(next_index) {
            Some(next) if next_index > 0 => {
                let sample_interval = next.time.duration_since(previous.time);
                let fraction = time.duration_since(previous.time).div_duration_f64(sample_interval);
                previous.position + (next.position - previous.position) * fraction
            }
            None if self.mode == TrackingMode::Timed => self.motion().position_at(time),
            _ => previous.position,
        }
    }

    /// Updates the estimate, and returns any detected slip. `is_running` is the belt-running input,
    /// or `true` if that input is not wired.
    pub fn handle_reading(&mut self, reading: &SensorReading, is_running: bool) -> Option<Slip> {
        match self.mode {
            TrackingMode::Timed => self.handle_running_input(reading.time, is_running),
            TrackingMode::Encoder => {
                self.handle_encoder_position(reading.time, reading.position);
                None
            }
            TrackingMode::Pulse { pitch_mm } => self.handle_pulse_reading(reading, pitch_mm),
        }
    }

    /// Marks tracking as lost and the speed as 0. Has no effect in `Timed` mode.
    pub(crate) fn handle_tracking_loss(&mut self) {
        if self.mode != TrackingMode::Timed {
            self.continuous_since = None;
            self.speed_mm_s = 0.0;
        }
    }

    /// Reports a stop as slip: time x speed does not model deceleration or acceleration.
    fn handle_running_input(&mut self, time: HostTime, is_running: bool) -> Option<Slip> {
        if is_running == (self.speed_mm_s > 0.0) {
            return None;
        }
        self.push_sample(time, self.motion().position_at(time));
        self.speed_mm_s = if is_running { self.max_speed_mm_s } else { 0.0 };
        (!is_running).then_some(Slip::Unbounded)
    }

    fn handle_encoder_position(&mut self, time: HostTime, position: Position) {
        self.push_sample(time, position);
        let Motion { time, position, .. } = self.motion();
        let continuous_since = *self.continuous_since.get_or_insert(time);
        let spans_window = |sample: &&Sample| {
            let elapsed = time.duration_since(sample.time);
            elapsed >= MAX_SPEED_WINDOW
                || elapsed >= MIN_SPEED_WINDOW && position - sample.position >= SPEED_WINDOW_MM
        };
        let mut earlier_samples =
            self.samples.iter().rev().take_while(|sample| sample.time >= continuous_since);
        if let Some(start) = earlier_samples.find(spans_window) {
            let speed_mm_s =
                (position - start.position) / time.duration_since(start.time).as_secs_f64();
            let is_stopped = speed_mm_s < STOPPED_SPEED_FRACTION * self.max_speed_mm_s;
            self.speed_mm_s = if is_stopped { 0.0 } else { speed_mm_s };
        }
    }

    fn handle_pulse_reading(&mut self, reading: &SensorReading, pitch_mm: f64) -> Option<Slip> {
        let previous = self.motion();
        let Some(pulse) = reading.pulse else {
            let expected_mm_s =
                previous.speed_mm_s.max(MIN_PULSE_SPEED_FRACTION * self.max_speed_mm_s);
            if reading.time.duration_since(previous.time).as_secs_f64()
                > PULSE_TIMEOUT_FACTOR * pitch_mm / expected_mm_s
            {
                self.handle_tracking_loss();
            }
            return None;
        };
        let position = Position(to_f64(pulse.count) * pitch_mm);
        self.push_sample(pulse.time, position);
        let time = self.motion().time;
        if *self.continuous_since.get_or_insert(time) < time {
            self.speed_mm_s =
                (position - previous.position) / time.duration_since(previous.time).as_secs_f64();
        }
        let has_slipped =
            (previous.position_at(time) - position).abs() > MAX_SLIP_FRACTION * pitch_mm;
        // `rear` includes half of the next pitch, for which blasts have already been sent.
        has_slipped.then_some(Slip::Bounded(BeltInterval {
            front: previous.position,
            rear: position + pitch_mm / 2.0,
        }))
    }

    /// Appends a sample. The position never decreases, so that a belt that vibrates or rolls back
    /// is not scanned twice.
    fn push_sample(&mut self, time: HostTime, position: Position) {
        let previous = self.motion();
        let time = time.max(previous.time + Duration::from_micros(1));
        while self
            .samples
            .get(2)
            .is_some_and(|third_sample| third_sample.time + HISTORY_DURATION < time)
        {
            self.samples.pop_front();
        }
        self.samples.push_back(Sample { time, position: position.max(previous.position) });
    }
}

#[cfg(test)]
mod tests;
