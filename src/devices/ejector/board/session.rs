//! The host's side of the valve protocol. It does no I/O and reads no clock, so the drivers and
//! the simulator share it. Any message may be lost, duplicated or reordered.

use std::collections::VecDeque;
use std::time::Duration;

use az::{SaturatingAs, WrappingAs};
use firmware_interface::message::{
    self, BlastOutcome, Body, DELAY_UNIT_US, DecodeError, MAX_BLASTS_PER_POLL, MessageWords, Poll,
    REPORT_ID_MASK, Request, Status, VERSION,
};
use seedsort_core::error::{Error, ErrorKind};
use seedsort_core::limits;
use seedsort_core::sorting::{
    Blast, BlastId, BlastReport, LinkTiming, Motion, Pulse, SensorReading,
};
use seedsort_core::units::{HostTime, Position, to_f64, to_millis};
use seedsort_supervisor::{EjectorEvent, EjectorSetpoint};

use super::BoardConfig;
use super::clock_sync::ClockSync;
use crate::ejector::OutputCommand;

/// The belt counts as stopped after this long without an encoder count.
const STALL_TIMEOUT_MS: u16 = 100;
/// Replies are accepted for this many of the latest requests.
const MAX_PENDING_REQUESTS: usize = 32;
const SETTLING_REPLY_COUNT: u32 = 50;
/// Slots in the device's queue that are reserved for blasts within the minimum lead time.
const RESERVED_SLOTS: usize = 2 * MAX_BLASTS_PER_POLL;

/// A request that awaits its reply.
struct PendingRequest {
    sequence: u16,
    sent_at: HostTime,
}

/// A blast that has a protocol ID and whose outcome the device has not yet reported.
struct UnreportedBlast {
    protocol_id: u16,
    id: BlastId,
}

/// State that is valid only while the device keeps its session.
struct ActiveSession {
    clock_sync: ClockSync,
    /// Readings are suppressed for this many more replies, unless `clock_sync` converges first.
    remaining_settling_replies: u32,
    last_reply_at: HostTime,
    /// The device's encoder count at the latest reading.
    encoder_count: u32,
    pulse_count: u16,
    /// Blasts that have a protocol ID and that the device has not yet acknowledged.
    unacknowledged_blasts: VecDeque<message::Blast>,
    first_unacknowledged_id: u16,
    free_slots: usize,
    unreported_blasts: VecDeque<UnreportedBlast>,
    received_report_count: u16,
    has_more_reports: bool,
}

impl ActiveSession {
    /// Starts from the device's counters in its first `status`.
    fn new(status: &Status, now: HostTime) -> Self {
        Self {
            clock_sync: ClockSync::new(status.now_us),
            remaining_settling_replies: SETTLING_REPLY_COUNT,
            last_reply_at: now,
            encoder_count: status.encoder,
            pulse_count: status.pulse.count,
            unacknowledged_blasts: VecDeque::with_capacity(MAX_BLASTS_PER_POLL),
            first_unacknowledged_id: 0,
            free_slots: 0,
            unreported_blasts: VecDeque::with_capacity(firmware_interface::QUEUE_CAPACITY),
            received_report_count: 0,
            has_more_reports: false,
        }
    }

    /// Stops retransmitting the blasts that precede the protocol ID `next_blast`.
    fn acknowledge_blasts(&mut self, next_blast: u16) {
        // A duplicated request can get a newer status than its successor, so `next_blast` can
        // decrease. Treating that as a wrap would skip IDs, and the device rejects blasts after a
        // gap.
        let advance = next_blast.wrapping_sub(self.first_unacknowledged_id).cast_signed();
        let acknowledged_count =
            usize::try_from(advance).unwrap_or(0).min(self.unacknowledged_blasts.len());
        self.unacknowledged_blasts.drain(..acknowledged_count);
        self.first_unacknowledged_id =
            self.first_unacknowledged_id.wrapping_add(acknowledged_count.wrapping_as());
    }

    /// Appends an event for each report in `status` that no earlier status contained.
    fn receive_reports(&mut self, status: &Status, events: &mut VecDeque<EjectorEvent>) {
        let duplicate_count =
            usize::from(self.received_report_count.wrapping_sub(status.first_report));
        for report in status.reports.iter().skip(duplicate_count) {
            self.received_report_count = self.received_report_count.wrapping_add(1);
            let index = self
                .unreported_blasts
                .iter()
                .position(|blast| blast.protocol_id & REPORT_ID_MASK == report.blast);
            if let Some(blast) = index.and_then(|index| self.unreported_blasts.remove(index)) {
                let fired = report.outcome == BlastOutcome::Fired;
                events.push_back(EjectorEvent::Report(BlastReport { blast: blast.id, fired }));
            }
        }
    }
}

/// The host's protocol state machine: builds requests and turns replies into events.
pub struct Session {
    config: BoardConfig,
    timing: LinkTiming,
    id: u16,
    sequence: u16,
    /// The requests since the last acknowledged one.
    pending_requests: VecDeque<PendingRequest>,
    active: Option<ActiveSession>,
    /// Set on a failure, and cleared once the controller has sent an all-off command.
    is_command_stale: bool,
    /// Blasts that have not been sent yet, in order of opening position.
    queued_blasts: VecDeque<Blast>,
    /// Positions and pulse counts continue across sessions, even if the device's counters reset.
    reading: SensorReading,
    total_pulse_count: u64,
    /// Events for the caller to drain, oldest first.
    pub events: VecDeque<EjectorEvent>,
}

impl Session {
    /// Creates a session. `id` should differ from the device's previous session ID.
    pub fn new(config: BoardConfig, id: u16) -> Self {
        Self {
            config,
            timing: LinkTiming::default(),
            id: id.max(1),
            sequence: 0,
            pending_requests: VecDeque::with_capacity(MAX_PENDING_REQUESTS),
            active: None,
            is_command_stale: false,
            queued_blasts: VecDeque::with_capacity(limits::IN_FLIGHT_KERNEL_CAPACITY),
            reading: SensorReading::default(),
            total_pulse_count: 0,
            events: VecDeque::with_capacity(firmware_interface::QUEUE_CAPACITY),
        }
    }

    /// Starts a new session with the measured link `timing` and the final `watchdog_timeout`.
    pub(crate) fn restart(&mut self, watchdog_timeout: Duration, timing: LinkTiming) {
        *self = Self {
            timing,
            ..Self::new(BoardConfig { watchdog_timeout, ..self.config }, self.id.wrapping_add(1))
        };
    }

    /// Queues `blast` until it is due to be sent.
    pub(crate) fn enqueue_blast(&mut self, blast: Blast) {
        let index = self.queued_blasts.partition_point(|other| other.open <= blast.open);
        self.queued_blasts.insert(index, blast);
    }

    /// Returns whether the device has accepted the session.
    pub fn is_active(&self) -> bool {
        self.active.is_some()
    }

    /// Returns whether the latest request has been replied to.
    pub(crate) fn has_reply(&self) -> bool {
        self.pending_requests.is_empty()
    }

    /// Returns whether a blast is due or the device may have more reports.
    pub(crate) fn should_poll_now(&self, motion: Motion, now: HostTime) -> bool {
        self.active.as_ref().is_some_and(|active| {
            active.has_more_reports || self.is_next_blast_due(active, motion, now)
        })
    }

    /// Builds the next request: a hello until the session is active, then a poll. Aborts the
    /// session first if there has been no reply for the watchdog timeout.
    pub fn build_request(&mut self, setpoint: &EjectorSetpoint, now: HostTime) -> MessageWords {
        let watchdog_timeout = self.config.watchdog_timeout;
        if self.active.as_ref().is_some_and(|active| now > active.last_reply_at + watchdog_timeout)
        {
            let remedy = "check the device's power and its cable";
            self.abort(Error::new(
                ErrorKind::Ejector,
                format!("the valve device has not answered for {} ms", to_millis(watchdog_timeout)),
                remedy,
            ));
        }
        self.is_command_stale &= setpoint.output_command != OutputCommand::default();
        let output_command =
            if self.is_command_stale { OutputCommand::default() } else { setpoint.output_command };
        if !output_command.air || self.active.is_none() {
            self.events
                .extend(self.queued_blasts.drain(..).map(|blast| make_not_fired_report(blast.id)));
        }
        self.stage_due_blasts(setpoint.motion, now);
        // An all-off command is leased from `now`, since it needs no pipeline progress.
        let lease_start =
            if output_command == OutputCommand::default() { now } else { setpoint.issued_at };
        let body = match &self.active {
            None => Body::Hello(message::SessionSettings {
                encoder: self.config.encoder_counts_per_mm.is_some(),
                watchdog_ms: watchdog_timeout.as_millis().saturating_as(),
                duty_permille: self.config.duty_limit.permille,
                burst_ms: self.config.duty_limit.burst_ms,
                stall_ms: STALL_TIMEOUT_MS,
            }),
            Some(active) => Body::Poll(Poll {
                lease_us: active.clock_sync.to_device_time(lease_start + watchdog_timeout),
                output_command,
                acknowledged_report_count: active.received_report_count,
                first_blast: active.first_unacknowledged_id,
                blasts: active.unacknowledged_blasts.iter().copied().collect(),
            }),
        };
        self.sequence = self.sequence.wrapping_add(1);
        self.pending_requests
            .drain(..(self.pending_requests.len() + 1).saturating_sub(MAX_PENDING_REQUESTS));
        self.pending_requests.push_back(PendingRequest { sequence: self.sequence, sent_at: now });
        Request { session: self.id, sequence: self.sequence, body }.encode()
    }

    /// Processes a reply received at `now`. Malformed, stale and duplicate replies are ignored.
    pub fn handle_reply(&mut self, words: &[u16], now: HostTime) {
        let status = match Status::decode(words) {
            Ok(status) if status.session == self.id => status,
            Err(DecodeError::Version(device_version)) => {
                let cause = format!(
                    "the device uses version {device_version} of the protocol, and seedsort uses version {VERSION}"
                );
                return self.abort(Error::new(
                    ErrorKind::Ejector,
                    cause,
                    "install the firmware or PLC block of this release",
                ));
            }
            _ => return,
        };
        let Some(index) =
            self.pending_requests.iter().position(|request| request.sequence == status.sequence)
        else {
            return;
        };
        let PendingRequest { sent_at, .. } =
            self.pending_requests.drain(..=index).next_back().expect("the index is in range");
        if let Err(error) = self.config.check_valve_count(status.valve_count.into()) {
            return self.abort(error);
        }
        if !status.live {
            let cause = "the valve device has restarted, or its watchdog has closed the valves";
            return self.abort(Error::new(
                ErrorKind::Ejector,
                cause,
                "check its power and its cable, and that this computer is not overloaded",
            ));
        }
        self.apply_status(&status, sent_at, now);
    }

    /// Aborts the session and reports its blasts as not fired. The next request starts a new one.
    pub(crate) fn abort(&mut self, error: Error) {
        let unreported = self.active.take().into_iter().flat_map(|active| active.unreported_blasts);
        self.events.extend(unreported.map(|blast| make_not_fired_report(blast.id)));
        self.events.push_back(EjectorEvent::LinkDown(error));
        self.id = self.id.wrapping_add(1).max(1);
        self.pending_requests.clear();
        self.is_command_stale = true;
        self.reading.epoch += 1;
    }

    fn apply_status(&mut self, status: &Status, sent_at: HostTime, now: HostTime) {
        let active = self.active.get_or_insert_with(|| ActiveSession::new(status, now));
        active.clock_sync.record_exchange(sent_at, status.now_us, now);
        active.acknowledge_blasts(status.next_blast);
        active.last_reply_at = now;
        active.free_slots = status.free_slots.into();
        active.has_more_reports = status.reports.is_full();

        active.receive_reports(status, &mut self.events);

        self.update_reading(status);
    }

    /// Converts the sensor values in `status`, and emits them once the clocks are synchronised.
    fn update_reading(&mut self, status: &Status) {
        let active = self.active.as_mut().expect("the device has accepted the session");
        let previous_position = self.reading.position;
        let counts_per_mm = self.config.encoder_counts_per_mm;
        let to_position = |count: u32| {
            previous_position
                + counts_per_mm.map_or(0.0, |counts_per_mm| {
                    to_f64(count.wrapping_sub(active.encoder_count).cast_signed()) / counts_per_mm
                })
        };
        let new_pulse_count = status.pulse.count.wrapping_sub(active.pulse_count);
        self.total_pulse_count += u64::from(new_pulse_count);
        let pulse = (new_pulse_count > 0).then(|| Pulse {
            count: self.total_pulse_count,
            time: active.clock_sync.to_host_time(status.pulse.time_us),
            position: to_position(status.pulse.encoder),
        });
        let reading_time = active.clock_sync.to_host_time(status.now_us);
        self.reading = SensorReading {
            time: reading_time,
            inputs: status.inputs,
            position: to_position(status.encoder),
            pulse,
            ..self.reading
        };
        active.encoder_count = status.encoder;
        active.pulse_count = status.pulse.count;
        let is_synced =
            active.clock_sync.uncertainty_s() <= 1.01 * self.timing.round_trip.as_secs_f64();
        active.remaining_settling_replies =
            if is_synced { 0 } else { active.remaining_settling_replies.saturating_sub(1) };
        if active.remaining_settling_replies == 0 {
            self.events.push_back(EjectorEvent::Reading(self.reading));
        }
    }

    fn is_next_blast_due(&self, active: &ActiveSession, motion: Motion, now: HostTime) -> bool {
        let Some(blast) = self.queued_blasts.front() else { return false };
        let free_slots = active.free_slots.saturating_sub(active.unacknowledged_blasts.len());
        let horizon = self.timing.lead_time
            + if free_slots > RESERVED_SLOTS {
                self.config.send_ahead_time
            } else {
                Duration::ZERO
            };
        let is_within_horizon = match self.config.encoder_counts_per_mm {
            // The belt may reach maximum speed by the next poll, even if it is stopped now.
            Some(_) => {
                let seconds = horizon.as_secs_f64() - blast.offset_s.min(0.0);
                blast.open <= motion.position_at(now) + seconds * self.config.max_speed_mm_s
            }
            None => blast.compute_times(motion).open <= now + horizon,
        };
        is_within_horizon
            && free_slots > 0
            && active.unacknowledged_blasts.len() < MAX_BLASTS_PER_POLL
    }

    /// Assigns protocol IDs to the due blasts. A blast that is already too late is reported as not
    /// fired and uses no slot.
    fn stage_due_blasts(&mut self, motion: Motion, now: HostTime) {
        while self.active.as_ref().is_some_and(|active| self.is_next_blast_due(active, motion, now))
        {
            let (active, blast) =
                self.active.as_mut().zip(self.queued_blasts.pop_front()).expect("a blast is due");
            let times = blast.compute_times(motion);
            if times.latest_open < now {
                self.events.push_back(make_not_fired_report(blast.id));
                continue;
            }
            let ([open, latest_open, close], delay_s) = match self.config.encoder_counts_per_mm {
                None => (
                    [times.open, times.latest_open, times.close]
                        .map(|time| active.clock_sync.to_device_time(time)),
                    0.0,
                ),
                Some(counts_per_mm) => {
                    // The device can only delay, so a negative offset is converted to a distance.
                    let early_mm = -blast.offset_s.min(0.0) * motion.speed_mm_s;
                    let to_encoder_count = |position: Position| {
                        let counts =
                            ((position - early_mm - self.reading.position) * counts_per_mm).round();
                        active.encoder_count.wrapping_add_signed(counts.saturating_as())
                    };
                    (
                        [blast.open, blast.latest_open, blast.close].map(to_encoder_count),
                        blast.offset_s.max(0.0),
                    )
                }
            };
            let protocol_id = active
                .first_unacknowledged_id
                .wrapping_add(active.unacknowledged_blasts.len().wrapping_as());
            active.unreported_blasts.push_back(UnreportedBlast { protocol_id, id: blast.id });
            active.unacknowledged_blasts.push_back(message::Blast {
                first_valve: az::cast(blast.valves.start),
                last_valve: az::cast(blast.valves.end - 1),
                open,
                latest_open,
                close,
                delay: (delay_s * 1e6 / to_f64(DELAY_UNIT_US)).round().saturating_as(),
            });
        }
    }
}

fn make_not_fired_report(blast: BlastId) -> EjectorEvent {
    EjectorEvent::Report(BlastReport { blast, fired: false })
}

#[cfg(test)]
mod tests;
