//! A valve board's session, lease and output logic. It does not access hardware.

use crate::message::{
    BlastOutcome, Body, DecodeError, MAX_REPORTS_PER_STATUS, MessageWords, OutputCommand, Poll,
    Pulse, Request, SessionSettings, Status, input,
};
use crate::queue::{BlastQueue, StepInput};
use crate::{DutyAccumulator, DutyLimit, MAX_VALVES, ValveSet, has_reached};

/// A slot pulse edge within this time of the previous edge is contact bounce.
const DEBOUNCE_US: u32 = 1_000;

/// One sample of the board's clock and inputs.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sensors {
    /// The wrapping microsecond clock.
    pub now_us: u32,
    /// The wrapping encoder count.
    pub encoder: u32,
    /// Mask of `message::input` bits.
    pub inputs: u16,
}

/// The levels to drive on the board's outputs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Outputs {
    /// The valves that are open.
    pub valves: ValveSet,
    /// The feed permit.
    pub feed: bool,
    /// The `product_ok` signal.
    pub product_ok: bool,
}

#[derive(Default)]
struct Session {
    id: u16,
    sequence: u16,
    settings: SessionSettings,
    /// Cleared when the lease expires. Only a new session enables the outputs again.
    is_live: bool,
    lease_us: u32,
    output_command: OutputCommand,
    queue: BlastQueue,
}

/// The state of a valve board.
pub struct Board {
    valve_count: u16,
    session: Session,
    sensors: Sensors,
    outputs: Outputs,
    duty: [DutyAccumulator; MAX_VALVES],
    pulse: Pulse,
    pulse_changed_us: u32,
    /// The highest encoder count so far. Using the maximum makes a stopped belt that vibrates
    /// count as stationary.
    max_encoder_count: u32,
    /// Time since `max_encoder_count` last increased.
    stationary_us: u32,
}

impl Board {
    /// Creates a board with no session and all outputs off. Panics if `valve_count > MAX_VALVES`.
    pub fn new(valve_count: u16, sensors: Sensors) -> Self {
        assert!(usize::from(valve_count) <= MAX_VALVES);
        Self {
            valve_count,
            session: Session::default(),
            sensors,
            outputs: Outputs::default(),
            duty: [DutyAccumulator::default(); MAX_VALVES],
            pulse: Pulse::default(),
            pulse_changed_us: sensors.now_us,
            max_encoder_count: sensors.encoder,
            stationary_us: 0,
        }
    }

    /// Computes the outputs for `sensors`. Call it as often as possible: a valve edge is late by up
    /// to the interval between calls.
    pub fn step(&mut self, sensors: Sensors) -> Outputs {
        self.update_sensors(sensors);
        let Sensors { now_us, encoder, .. } = sensors;
        let session = &mut self.session;
        session.is_live &= !has_reached(now_us, session.lease_us);
        let output_command =
            if session.is_live { session.output_command } else { OutputCommand::default() };
        let settings = session.settings;
        let limit = DutyLimit { permille: settings.duty_permille, burst_ms: settings.burst_ms };
        let check_valve = |valve: usize| match self.duty[..self.valve_count.into()].get(valve) {
            Some(duty) => (!duty.can_be_open(limit, now_us)).then_some(BlastOutcome::Hot),
            None => Some(BlastOutcome::Refused),
        };
        let step_input = StepInput {
            now_us,
            position: if settings.encoder { encoder } else { now_us },
            stalled_us: self
                .stationary_us
                .checked_sub(u32::from(settings.stall_ms) * 1000)
                .filter(|_| settings.encoder),
        };
        let mut valves = session.queue.step(&step_input, check_valve, output_command.air);
        if let Some(valve) =
            output_command.test_valve.map(usize::from).filter(|&valve| check_valve(valve).is_none())
        {
            valves.insert(valve);
        }
        if valves != self.outputs.valves {
            for valve in valves.symmetric_difference(self.outputs.valves) {
                self.duty[valve].set_open(valves.contains(valve), limit, now_us);
            }
        }
        self.outputs =
            Outputs { valves, feed: output_command.feed, product_ok: output_command.product_ok };
        self.outputs
    }

    /// Applies a request and returns the encoded `Status`, or `None` if `words` is malformed. The
    /// status has the readings of the latest `step`, so call `step` first.
    pub fn handle_request(&mut self, words: &[u16]) -> Option<MessageWords> {
        let request = match Request::decode(words) {
            Ok(request) => request,
            // Every status carries `VERSION`, which tells the host about the mismatch.
            Err(DecodeError::Version(_)) => return Some(Status::default().encode()),
            Err(DecodeError::Malformed) => return None,
        };
        let is_current_session = request.session == self.session.id;
        let is_new = request.sequence.wrapping_sub(self.session.sequence).cast_signed() > 0;
        match &request.body {
            &Body::Hello(settings) if !is_current_session => {
                let id = request.session;
                let sequence = request.sequence;
                self.session =
                    Session { id, sequence, settings, is_live: true, ..Session::default() };
                self.session.lease_us = self.compute_max_lease_us();
            }
            Body::Poll(poll) if is_current_session && is_new && self.session.is_live => {
                self.session.sequence = request.sequence;
                self.apply_poll(poll);
            }
            _ => {}
        }
        Some(self.build_status(&request).encode())
    }

    fn apply_poll(&mut self, poll: &Poll) {
        let now_us = self.sensors.now_us;
        let max_lease_us = self.compute_max_lease_us();
        let session = &mut self.session;
        // The lease is an absolute time, so a delayed poll cannot extend it. An expired lease is
        // clamped to `now_us`, so that it cannot wrap into the future before the next step.
        session.lease_us = match poll.lease_us {
            lease_us if has_reached(now_us, lease_us) => now_us,
            lease_us if has_reached(lease_us, max_lease_us) => max_lease_us,
            lease_us => lease_us,
        };
        session.output_command = poll.output_command;
        session.queue.acknowledge_reports(poll.acknowledged_report_count);
        session.queue.enqueue_blasts(poll.first_blast, &poll.blasts);
    }

    fn compute_max_lease_us(&self) -> u32 {
        self.sensors.now_us.wrapping_add(u32::from(self.session.settings.watchdog_ms) * 1000)
    }

    fn build_status(&self, request: &Request) -> Status {
        let queue = &self.session.queue;
        Status {
            session: request.session,
            sequence: request.sequence,
            live: self.session.is_live && request.session == self.session.id,
            valve_count: self.valve_count,
            now_us: self.sensors.now_us,
            encoder: self.sensors.encoder,
            pulse: self.pulse,
            inputs: self.sensors.inputs,
            next_blast: queue.next_blast,
            free_slots: queue.free_slots(),
            first_report: queue.first_report,
            reports: queue.reports.iter().copied().take(MAX_REPORTS_PER_STATUS).collect(),
        }
    }

    fn update_sensors(&mut self, sensors: Sensors) {
        let Sensors { now_us, encoder, inputs } = sensors;
        self.stationary_us =
            self.stationary_us.saturating_add(now_us.wrapping_sub(self.sensors.now_us));
        if !has_reached(self.max_encoder_count, encoder) {
            self.max_encoder_count = encoder;
            self.stationary_us = 0;
        }
        if (inputs ^ self.sensors.inputs) & input::SLOT_PULSE != 0 {
            if inputs & input::SLOT_PULSE != 0
                && now_us.wrapping_sub(self.pulse_changed_us) >= DEBOUNCE_US
            {
                self.pulse =
                    Pulse { count: self.pulse.count.wrapping_add(1), time_us: now_us, encoder };
            }
            self.pulse_changed_us = now_us;
        }
        self.sensors = sensors;
    }
}
