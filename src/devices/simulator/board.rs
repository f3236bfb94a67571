//! The simulated ejector. It runs the production host session and firmware logic, with a
//! simulated serial link and simulated I/O pins.

use std::time::Duration;

use az::{SaturatingAs, WrappingAs};
use fastrand::Rng;
use firmware_interface::message::input;
use firmware_interface::{Board, Outputs, Sensors};
use seedsort_core::error::Result;
use seedsort_core::sorting::{Blast, LinkTiming};
use seedsort_core::units::HostTime;
use seedsort_supervisor::{EjectorEvent, EjectorSetpoint};

use super::distributions::sample_uniform;
use super::lossy_link::{LossyLink, ROUND_TRIP};
use super::{Belt, SharedProcessModel, SimulatorConfig};
use crate::ejector::board::{BOARD_SCAN_PERIOD, BoardConfig, POLL_INTERVAL, Session};
use crate::ejector::{Ejector, board};

/// The belt travel per board step, within the limits `MIN_STEP_S` and `MAX_STEP_S`.
const STEP_MM: f64 = 0.15;
const MIN_STEP_S: f64 = 25e-6;
const MAX_STEP_S: f64 = 400e-6;
/// The clock wraps within this time of a boot, so every run tests wraparound.
const MAX_CLOCK_WRAP_DELAY_US: u32 = 2_000_000;
/// The encoder wraps within this many counts of a boot.
const MAX_ENCODER_WRAP_COUNTS: u32 = 20_000;
/// The fraction of a slot during which its pulse is high.
const PULSE_DUTY_CYCLE: f64 = 0.3;

/// The values of the board's counters at time zero.
#[derive(Default)]
struct CounterOffsets {
    clock_us: u32,
    encoder_counts: u32,
}

/// An `Ejector` that acts on the simulated process.
pub struct SimulatedBoard {
    process: SharedProcessModel,
    config: SimulatorConfig,
    belt: Belt,
    rng: Rng,
    session: Session,
    setpoint: EjectorSetpoint,
    next_poll: HostTime,
    to_board: LossyLink,
    to_host: LossyLink,
    board: Board,
    outputs: Outputs,
    counter_offsets: CounterOffsets,
    now: HostTime,
    has_stopped: bool,
}

impl SimulatedBoard {
    /// Creates and boots a board that drives `process`.
    pub fn new(process: SharedProcessModel, board_config: BoardConfig) -> Self {
        let config = process.lock().config.clone();
        let belt = Belt::new(&config);
        let mut session = Session::new(board_config, 1);
        session.restart(board_config.watchdog_timeout, compute_link_timing());
        let mut board = Self {
            rng: Rng::with_seed(config.seed.rotate_left(32) ^ 1),
            process,
            config,
            belt,
            session,
            setpoint: EjectorSetpoint::default(),
            next_poll: HostTime::ZERO,
            to_board: LossyLink::default(),
            to_host: LossyLink::default(),
            board: Board::new(0, Sensors::default()),
            outputs: Outputs::default(),
            counter_offsets: CounterOffsets::default(),
            now: HostTime::ZERO,
            has_stopped: false,
        };
        board.boot();
        board
    }

    /// Creates a board with a simulated belt and inputs but no seeds, for a non-simulated camera.
    pub fn without_seeds(config: &SimulatorConfig, board_config: BoardConfig) -> Self {
        let empty_config = SimulatorConfig {
            valve_count: board_config.valve_count,
            camera_to_grade_nozzles_mm: Vec::new(),
            speed_mm_s: board_config.max_speed_mm_s,
            kernels_per_second: 0.0,
            ..config.clone()
        };
        Self::new(SharedProcessModel::new(&empty_config), board_config)
    }

    fn boot(&mut self) {
        self.counter_offsets = CounterOffsets::default();
        let Sensors { now_us, encoder, .. } = self.read_sensors();
        let wrap_delay_us = self.rng.u32(..MAX_CLOCK_WRAP_DELAY_US);
        let wrap_counts = self.rng.u32(..MAX_ENCODER_WRAP_COUNTS);
        self.counter_offsets = CounterOffsets {
            clock_us: now_us.wrapping_add(wrap_delay_us).wrapping_neg(),
            encoder_counts: encoder.wrapping_add(wrap_counts).wrapping_neg(),
        };
        self.board = Board::new(az::cast(self.config.total_valve_count()), self.read_sensors());
    }

    fn read_sensors(&mut self) -> Sensors {
        let time_s = self.now.seconds();
        let config = &self.config;
        let position_mm = self.belt.position_mm_at(time_s);
        let faults = &config.faults;
        let jitter_mm = faults.encoder_jitter_mm * sample_uniform(&mut self.rng, -1.0, 1.0);
        let lost_mm: f64 = (faults.encoder_frozen_s.0.iter())
            .filter(|[start_s, _]| *start_s < time_s)
            .map(|&[start_s, end_s]| {
                self.belt.position_mm_at(end_s.min(time_s)) - self.belt.position_mm_at(start_s)
            })
            .sum();
        let to_counter = |value: f64| value.saturating_as::<i64>().wrapping_as::<u32>();
        let pulse = config
            .slots
            .is_some_and(|slots| (position_mm / slots.pitch_mm).fract() < PULSE_DUTY_CYCLE);
        let bit = |bit: u16, is_set: bool| if is_set { bit } else { 0 };
        Sensors {
            now_us: self
                .counter_offsets
                .clock_us
                .wrapping_add(to_counter(time_s * (1e6 + faults.clock_drift_ppm))),
            encoder: self.counter_offsets.encoder_counts.wrapping_add(to_counter(
                (position_mm - lost_mm + jitter_mm) * config.encoder_counts_per_mm,
            )),
            inputs: bit(input::AIR_PRESSURE, !faults.no_air_s.contains(time_s))
                | bit(input::BELT_RUNNING, self.belt.speed_at(time_s) >= 0.99 * config.speed_mm_s)
                | bit(input::LAMP, !faults.lamp_off_s.contains(time_s))
                | bit(input::BIN_NOT_FULL, !faults.bin_full_s.contains(time_s))
                | bit(input::SLOT_PULSE, pulse),
        }
    }

    fn advance_to(&mut self, end: HostTime) {
        if end <= self.now {
            return;
        }
        while self.now < end {
            let previous_s = self.now.seconds();
            let step_s =
                (STEP_MM / self.belt.speed_at(previous_s).abs()).clamp(MIN_STEP_S, MAX_STEP_S);
            let next_message =
                self.to_board.next_arrival().min(self.to_host.next_arrival()).min(self.next_poll);
            self.now = HostTime::from_seconds(previous_s + step_s)
                .min(next_message.max(self.now))
                .min(end);
            let is_in_step = |&time_s: &f64| previous_s < time_s && time_s <= self.now.seconds();
            if self.config.faults.reboots_s.iter().any(is_in_step) {
                self.boot();
            }
            self.step_board();
            self.step_host();
        }
        self.process.lock().advance_to(end.seconds());
    }

    fn step_board(&mut self) {
        let sensors = self.read_sensors();
        let mut outputs = self.board.step(sensors);
        if sensors.inputs & input::AIR_PRESSURE == 0 {
            outputs.valves = Default::default();
        }
        if outputs != self.outputs {
            self.outputs = outputs;
            self.process.lock().set_outputs(outputs, self.now.seconds());
        }
        self.to_board.receive(self.now, |request| {
            if let Some(status) = self.board.handle_request(&request) {
                self.to_host.send(&status, self.now, &self.config.faults, &mut self.rng);
            }
        });
    }

    fn step_host(&mut self) {
        let now = self.now;
        let session = &mut self.session;
        self.to_host.receive(now, |status| {
            session.handle_reply(&status, now);
            if session.has_reply() && !self.has_stopped {
                self.next_poll = if session.should_poll_now(self.setpoint.motion, now) {
                    now
                } else {
                    now + POLL_INTERVAL
                };
            }
        });
        if now >= self.next_poll {
            self.to_board.send(
                &session.build_request(&self.setpoint, now),
                now,
                &self.config.faults,
                &mut self.rng,
            );
            self.next_poll = if self.has_stopped {
                HostTime::NEVER
            } else {
                now + board::compute_reply_timeout(ROUND_TRIP)
            };
        }
    }
}

fn compute_link_timing() -> LinkTiming {
    board::compute_link_timing(ROUND_TRIP, BOARD_SCAN_PERIOD)
}

impl Ejector for SimulatedBoard {
    fn timing(&self) -> LinkTiming {
        compute_link_timing()
    }

    fn update_setpoint(&mut self, setpoint: EjectorSetpoint) {
        // Advance first, so that the setpoint cannot take effect before it was issued.
        self.advance_to(setpoint.issued_at);
        self.setpoint = setpoint;
    }

    fn send(&mut self, blast: Blast) {
        self.session.enqueue_blast(blast);
    }

    fn poll(&mut self, now: HostTime) -> Option<EjectorEvent> {
        self.advance_to(now);
        self.session.events.pop_front()
    }

    /// Sends one final poll. If it is lost, the board's watchdog turns the outputs off.
    fn stop(&mut self, now: HostTime) -> Result<()> {
        self.advance_to(now);
        self.setpoint = EjectorSetpoint::default();
        self.next_poll = self.now;
        self.has_stopped = true;
        self.advance_to(self.now + Duration::from_millis(100));
        self.process.lock().drain_belt();
        Ok(())
    }
}
