//! The board's queue of blasts, and of reports that the host has not acknowledged.

use heapless::{Deque, Vec};

use crate::message::{Blast, BlastOutcome, BlastReport, DELAY_UNIT_US, saturating_len};
use crate::{QUEUE_CAPACITY, ValveSet, has_reached};

/// The inputs of one queue step.
#[derive(Clone, Copy)]
pub(crate) struct StepInput {
    pub now_us: u32,
    /// The encoder count, or `now_us` in a session without an encoder.
    pub position: u32,
    /// How long the belt has counted as stopped. `None` while it moves, or without an encoder.
    pub stalled_us: Option<u32>,
}

struct QueuedBlast {
    id: u16,
    blast: Blast,
    /// When the valves open. Set once `blast.open` is reached.
    open_time_us: Option<u32>,
    /// When the valves close. Set once `blast.close` is reached.
    close_time_us: Option<u32>,
    is_open: bool,
}

#[derive(Default)]
pub(crate) struct BlastQueue {
    blasts: Vec<QueuedBlast, QUEUE_CAPACITY>,
    pub next_blast: u16,
    pub reports: Deque<BlastReport, QUEUE_CAPACITY>,
    pub first_report: u16,
}

impl BlastQueue {
    /// Returns how many more blasts fit. A blast occupies its slot until its report is
    /// acknowledged, so no report is ever lost.
    pub fn free_slots(&self) -> u16 {
        saturating_len(&[(); QUEUE_CAPACITY][self.blasts.len() + self.reports.len()..])
    }

    /// Queues the blasts that are next in ID order. Duplicates, and blasts after a gap, are
    /// ignored.
    pub fn enqueue_blasts(&mut self, first_id: u16, blasts: &[Blast]) {
        let duplicate_count = usize::from(self.next_blast.wrapping_sub(first_id));
        for &blast in blasts.iter().skip(duplicate_count).take(self.free_slots().into()) {
            let queued = QueuedBlast {
                id: self.next_blast,
                blast,
                open_time_us: None,
                close_time_us: None,
                is_open: false,
            };
            let _ = self.blasts.push(queued);
            self.next_blast = self.next_blast.wrapping_add(1);
        }
    }

    /// Removes the reports that the host has received. Ignores an out-of-range count.
    pub fn acknowledge_reports(&mut self, acknowledged_count: u16) {
        let newly_acknowledged = usize::from(acknowledged_count.wrapping_sub(self.first_report));
        if newly_acknowledged <= self.reports.len() {
            for _ in 0..newly_acknowledged {
                self.reports.pop_front();
            }
            self.first_report = acknowledged_count;
        }
    }

    /// Advances all blasts, and returns the valves to open. `check_valve` returns the outcome to
    /// report if a valve must not be open.
    pub fn step(
        &mut self,
        step_input: &StepInput,
        check_valve: impl Fn(usize) -> Option<BlastOutcome>,
        is_air_on: bool,
    ) -> ValveSet {
        let mut open_valves = ValveSet::default();
        self.blasts.retain_mut(|queued| {
            let outcome = if is_air_on {
                queued.step(step_input, &check_valve, &mut open_valves)
            } else {
                Some(BlastOutcome::Refused)
            };
            if let Some(outcome) = outcome {
                let _ = self.reports.push_back(BlastReport { blast: queued.id, outcome });
            }
            outcome.is_none()
        });
        open_valves
    }
}

impl QueuedBlast {
    fn step(
        &mut self,
        step_input: &StepInput,
        check_valve: impl Fn(usize) -> Option<BlastOutcome>,
        open_valves: &mut ValveSet,
    ) -> Option<BlastOutcome> {
        let blast = &self.blast;
        let StepInput { now_us, position, stalled_us } = *step_input;
        let delay_us = u32::from(blast.delay) * DELAY_UNIT_US;
        if self.open_time_us.is_none() {
            if !has_reached(position, blast.open) {
                return None;
            }
            // A blast that is already past `close` would have zero duration.
            if !has_reached(blast.latest_open, position) || has_reached(position, blast.close) {
                return Some(BlastOutcome::Late);
            }
            self.open_time_us = Some(now_us.wrapping_add(delay_us));
        }
        if self.close_time_us.is_none() && has_reached(position, blast.close) {
            self.close_time_us = Some(now_us.wrapping_add(delay_us));
        }
        let is_due = |edge: Option<u32>| edge.is_some_and(|edge| has_reached(now_us, edge));
        if is_due(self.close_time_us) {
            return Some(if self.is_open { BlastOutcome::Fired } else { BlastOutcome::Late });
        }
        self.is_open |= is_due(self.open_time_us);
        // On a stopped belt the valves close, and the blast resumes when the belt does.
        if self.is_open && stalled_us.is_none_or(|stalled_us| stalled_us < delay_us) {
            let valves = usize::from(blast.first_valve)..=usize::from(blast.last_valve);
            if let Some(outcome) = valves
                .clone()
                .find_map(check_valve)
                .or(valves.is_empty().then_some(BlastOutcome::Refused))
            {
                return Some(outcome);
            }
            valves.for_each(|valve| open_valves.insert(valve));
        }
        None
    }
}
