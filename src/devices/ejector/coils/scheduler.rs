//! Schedules coil edges. It does no I/O and reads no clock.

use std::time::Duration;

use firmware_interface::{DutyAccumulator, DutyLimit};
use seedsort_core::sorting::{Blast, BlastReport, BlastTimes, Motion};
use seedsort_core::units::HostTime;
use seedsort_supervisor::EjectorSetpoint;

#[derive(Clone, Copy, PartialEq, Eq)]
enum BlastState {
    Waiting,
    /// The opening write is in flight.
    Opening,
    Open {
        is_on_time: bool,
    },
    /// The closing write is in flight.
    Closing {
        fired: bool,
    },
}

struct ScheduledBlast {
    blast: Blast,
    state: BlastState,
    /// This and `close` are fixed on opening, so a belt that stops cannot leave the valves open.
    latest_open: HostTime,
    close: HostTime,
}

/// Converts blasts to coil states and write times, and reports their outcomes.
pub struct CoilScheduler {
    /// The maximum duration of a write. Each write is sent this much early.
    write_duration: Duration,
    duty_limit: DutyLimit,
    blasts: Vec<ScheduledBlast>,
    coils: Vec<bool>,
    duty_accumulators: Vec<DutyAccumulator>,
    /// When the device last acknowledged a write.
    acknowledged_at: HostTime,
}

impl CoilScheduler {
    /// Creates a scheduler with all coils off.
    pub fn new(valve_count: usize, write_duration: Duration, duty_limit: DutyLimit) -> Self {
        Self {
            write_duration,
            duty_limit,
            blasts: Vec::new(),
            coils: vec![false; valve_count],
            duty_accumulators: vec![DutyAccumulator::default(); valve_count],
            acknowledged_at: HostTime::ZERO,
        }
    }

    /// Adds `blast` to the schedule.
    pub fn enqueue_blast(&mut self, blast: Blast) {
        self.blasts.push(ScheduledBlast {
            blast,
            state: BlastState::Waiting,
            latest_open: HostTime::NEVER,
            close: HostTime::NEVER,
        });
    }

    /// Returns the time at which the next write must start, or `HostTime::NEVER`.
    pub fn get_next_write_time(&self, motion: Motion) -> HostTime {
        let edges = self.blasts.iter().map(|scheduled| match scheduled.state {
            BlastState::Waiting => scheduled.blast.compute_times(motion).open,
            _ => scheduled.close,
        });
        edges.min().map_or(HostTime::NEVER, |edge| edge - self.write_duration)
    }

    /// Returns the coil states for a write that starts at `now`. Late blasts are dropped.
    pub fn begin_write(&mut self, setpoint: &EjectorSetpoint, now: HostTime) -> &[bool] {
        let arrival_time = now + self.write_duration;
        let now_us = now.wrapping_micros();
        // As on a valve board, a valve that does not exist never opens.
        let can_be_open = |valve: usize| {
            self.duty_accumulators
                .get(valve)
                .is_some_and(|accumulator| accumulator.can_be_open(self.duty_limit, now_us))
        };
        self.coils.fill(false);
        for scheduled in &mut self.blasts {
            let BlastTimes { open, latest_open, close } =
                scheduled.blast.compute_times(setpoint.motion);
            let valves = scheduled.blast.valves.clone();
            scheduled.state = match scheduled.state {
                BlastState::Waiting if arrival_time < open && setpoint.output_command.air => {
                    continue;
                }
                BlastState::Open { is_on_time } if arrival_time >= scheduled.close => {
                    BlastState::Closing { fired: is_on_time }
                }
                _ if !setpoint.output_command.air || !valves.clone().all(can_be_open) => {
                    BlastState::Closing { fired: false }
                }
                BlastState::Waiting if arrival_time > latest_open => {
                    BlastState::Closing { fired: false }
                }
                BlastState::Waiting => {
                    scheduled.latest_open = latest_open;
                    scheduled.close = close;
                    BlastState::Opening
                }
                unchanged => unchanged,
            };
            if matches!(scheduled.state, BlastState::Opening | BlastState::Open { .. }) {
                self.coils[valves].fill(true);
            }
        }
        if let Some(valve) = setpoint.output_command.test_valve.map(usize::from)
            && can_be_open(valve)
        {
            self.coils[valve] = true;
        }
        for (accumulator, &open) in self.duty_accumulators.iter_mut().zip(&self.coils) {
            accumulator.set_open(open, self.duty_limit, now_us);
        }
        &self.coils
    }

    /// Records that the device acknowledged the write at `now`. A blast needs two acknowledgements:
    /// one shows that its valves opened on time, the other that the link lasted until they closed.
    pub fn end_write(&mut self, now: HostTime, mut on_report: impl FnMut(BlastReport)) {
        self.acknowledged_at = now;
        self.blasts.retain_mut(|scheduled| {
            match scheduled.state {
                BlastState::Opening => {
                    scheduled.state = BlastState::Open { is_on_time: now <= scheduled.latest_open }
                }
                BlastState::Closing { fired } => {
                    on_report(BlastReport { blast: scheduled.blast.id, fired })
                }
                _ => {}
            }
            !matches!(scheduled.state, BlastState::Closing { .. })
        });
    }

    /// Reports and removes all blasts after a link failure or a stop. A blast counts as fired only
    /// if it was acknowledged as open at least halfway from `latest_open` to `close`.
    pub fn interrupt(&mut self, now: HostTime, mut on_report: impl FnMut(BlastReport)) {
        for ScheduledBlast { blast, state, latest_open, close } in self.blasts.drain(..) {
            let was_open = matches!(
                state,
                BlastState::Open { is_on_time: true } | BlastState::Closing { fired: true }
            );
            let fired = was_open
                && self.acknowledged_at >= latest_open + close.duration_since(latest_open) / 2;
            on_report(BlastReport { blast: blast.id, fired });
        }
        for accumulator in &mut self.duty_accumulators {
            accumulator.set_open(false, self.duty_limit, now.wrapping_micros());
        }
    }
}

#[cfg(test)]
mod tests;
