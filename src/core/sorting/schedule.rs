//! Computes blast intervals, drops blasts that would be late, and tracks the rest until reported.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::{BeltTracker, Blast, BlastId, LinkTiming, Motion, Nozzles, REJECT};
use crate::limits;
use crate::units::{BeltInterval, HostTime, KernelId, Position, to_f64};

/// Allowance for host scheduling, added to the link's timing before a report is overdue.
const REPORT_MARGIN: Duration = Duration::from_millis(50);

/// The kernel or purge interval that a blast must hit.
#[derive(Debug, Clone)]
pub(crate) struct BlastTarget {
    /// Index of the outlet.
    pub outlet: usize,
    /// Valve indices within the outlet's bar.
    pub valves: Range<usize>,
    /// Belt interval to cover.
    pub interval: BeltInterval,
    /// Position that the blast must cover despite link jitter.
    pub centre: Position,
    /// A blast that starts after this position is too late.
    pub latest_open: Position,
    /// `None` for a purge.
    pub kernel: Option<KernelId>,
    /// Belt length counted as unsorted if the blast fails. 0 for a kernel, which counts as missed.
    pub purge_mm: f64,
}

/// When one valve is open. Adjacent valves with equal timing share a blast.
#[derive(Clone, Copy, PartialEq)]
struct ValveTiming {
    interval: BeltInterval,
    is_merged: bool,
    delay: Duration,
}

struct SentBlast {
    id: BlastId,
    /// The target, with the valves and the interval that this blast actually covers.
    target: BlastTarget,
    /// The valves stay open from or into another blast, so this one adds no valve cycle.
    is_merged: bool,
    /// When `poll_timed_out_blast` first found that the blast had ended. `None` until then.
    report_due_time: Option<HostTime>,
}

/// Converts targets into blasts, and tracks each blast until it is reported.
pub(crate) struct BlastScheduler {
    /// Geometry and timing of the nozzle bars.
    pub nozzles: Nozzles,
    /// Number of times that each valve has opened.
    pub valve_cycles: Vec<u64>,
    link: LinkTiming,
    max_speed_mm_s: f64,
    /// Cached result of `Nozzles::compute_signal_advance`.
    signal_advance: Duration,
    now: HostTime,
    motion: Motion,
    /// The known belt position at `now - flight_time`.
    flight_start_position: Position,
    /// Ordered by `BlastId`.
    unreported: VecDeque<SentBlast>,
    /// For each valve, the scheduled interval with the greatest `rear`.
    latest_intervals: Vec<BeltInterval>,
    next_id: u64,
}

impl BlastScheduler {
    /// Creates a scheduler with no blasts in flight.
    pub(crate) fn new(nozzles: Nozzles, link: LinkTiming, max_speed_mm_s: f64) -> Self {
        let empty_interval = BeltInterval { front: Position(f64::MIN), rear: Position(f64::MIN) };
        Self {
            valve_cycles: vec![0; nozzles.delays.len()],
            latest_intervals: vec![empty_interval; nozzles.delays.len()],
            signal_advance: nozzles.compute_signal_advance(),
            nozzles,
            link,
            max_speed_mm_s,
            now: HostTime::ZERO,
            motion: Motion::default(),
            flight_start_position: Position(0.0),
            unreported: VecDeque::with_capacity(limits::IN_FLIGHT_KERNEL_CAPACITY),
            next_id: 0,
        }
    }

    /// Updates the current time and the belt motion from `tracker`.
    pub(crate) fn advance(&mut self, tracker: &BeltTracker, now: HostTime) {
        self.now = now;
        self.motion = tracker.motion();
        self.flight_start_position = tracker.interpolate_position(now - self.nozzles.flight_time);
    }

    /// Returns the position before which all belt is known to have passed the nozzles of `outlet`.
    pub(crate) fn get_passed_position(&self, outlet: usize) -> Position {
        self.flight_start_position - self.nozzles.distances_mm[outlet]
    }

    /// Returns the position before which all belt is known to have passed the last outlet.
    pub(crate) fn get_exit_position(&self) -> Position {
        self.get_passed_position(self.nozzles.distances_mm.len() - 1)
    }

    /// Returns the first position that a blast sent now can still hit at `outlet`.
    pub(crate) fn get_first_reachable_position(&self, outlet: usize) -> Position {
        let earliest_time = self.now + self.link.round_trip + self.signal_advance;
        self.motion.position_at(earliest_time) - self.nozzles.distances_mm[outlet]
    }

    /// Returns the position up to which blasts must be sent now.
    pub(crate) fn get_due_position(&self) -> Position {
        self.motion.position_at(self.now) - self.compute_decision_distance_mm()
    }

    /// Returns the travel from the camera to the point at which a blast must be sent.
    pub(crate) fn compute_decision_distance_mm(&self) -> f64 {
        let lead_time = self.link.lead_time + self.signal_advance + limits::WAKE_MARGIN;
        self.nozzles.distances_mm[REJECT]
            - self.nozzles.blast_profile.lead_mm
            - self.compute_travel_mm(lead_time)
    }

    /// Returns when a blast for `position` must be sent, assuming constant belt speed.
    pub(crate) fn compute_deadline(&self, position: Position) -> HostTime {
        self.motion.time_at(position + self.compute_decision_distance_mm())
    }

    /// Appends one blast to `blasts` for each group of adjacent valves with equal timing. Returns
    /// the number added, which is 0 if `target.valves` is empty or the blast would be late.
    pub(crate) fn schedule_blasts(&mut self, target: &BlastTarget, blasts: &mut Vec<Blast>) -> u32 {
        let first_reachable = self.get_first_reachable_position(target.outlet);
        if target.latest_open < first_reachable {
            return 0;
        }
        let air_interval = self.compute_air_interval(target);
        let first_valve = target.outlet * self.nozzles.valves_per_outlet;
        let mut blast_count = 0;
        let mut start = target.valves.start;
        while start < target.valves.end {
            let compute_timing =
                |valve| self.compute_valve_timing(first_valve + valve, air_interval);
            let mut timing = compute_timing(start);
            let end = (start + 1..target.valves.end)
                .find(|&valve| compute_timing(valve) != timing)
                .unwrap_or(target.valves.end);
            timing.interval.front = timing.interval.front.max(first_reachable);
            blasts.push(self.register_blast(target, start..end, timing));
            blast_count += 1;
            start = end;
        }
        blast_count
    }

    /// Widens the interval of `target` by the blast profile, and so that link jitter cannot move
    /// the blast off its centre.
    fn compute_air_interval(&self, target: &BlastTarget) -> BeltInterval {
        let BlastTarget { interval: BeltInterval { front, rear }, centre, latest_open, .. } =
            *target;
        let profile = self.nozzles.blast_profile;
        let jitter_mm = self.compute_travel_mm(self.link.jitter);
        let half_pulse_mm = self.compute_travel_mm(profile.min_pulse) / 2.0;
        BeltInterval {
            front: (front - profile.lead_mm)
                .min(latest_open - jitter_mm)
                .min(centre - half_pulse_mm),
            rear: (rear + profile.trail_mm).max(centre + jitter_mm).max(centre + half_pulse_mm),
        }
    }

    /// Records a blast of `valves`, a subrange of `target.valves`, and returns its command.
    fn register_blast(
        &mut self,
        target: &BlastTarget,
        valves: Range<usize>,
        timing: ValveTiming,
    ) -> Blast {
        let ValveTiming { interval, is_merged, delay } = timing;
        let id = BlastId(self.next_id);
        self.next_id += 1;
        let first_valve = target.outlet * self.nozzles.valves_per_outlet;
        let device_valves = first_valve + valves.start..first_valve + valves.end;
        for latest_interval in &mut self.latest_intervals[device_valves.clone()] {
            if latest_interval.rear < interval.rear {
                *latest_interval = interval;
            }
        }
        let purge_mm = target.purge_mm * to_f64(valves.len()) / to_f64(target.valves.len());
        self.unreported.push_back(SentBlast {
            id,
            target: BlastTarget { valves, interval, purge_mm, ..*target },
            is_merged,
            report_due_time: None,
        });
        let distance_mm = self.nozzles.distances_mm[target.outlet];
        Blast {
            id,
            valves: device_valves,
            open: interval.front + distance_mm,
            latest_open: target.latest_open + distance_mm,
            close: interval.rear + distance_mm,
            offset_s: self.nozzles.flight_time.as_secs_f64() - delay.as_secs_f64(),
        }
    }

    /// Extends `air_interval` to overlap the latest interval of `valve` if their gap is at most
    /// `merge_gap`.
    fn compute_valve_timing(&self, valve: usize, air_interval: BeltInterval) -> ValveTiming {
        let delay = self.nozzles.delays[valve];
        let latest_interval = self.latest_intervals[valve];
        let merge_gap_mm = self.compute_travel_mm(self.nozzles.blast_profile.merge_gap);
        if air_interval.front > latest_interval.rear + merge_gap_mm
            || air_interval.rear < latest_interval.front - merge_gap_mm
        {
            return ValveTiming { interval: air_interval, is_merged: false, delay };
        }
        let front = if air_interval.front > latest_interval.rear {
            latest_interval.rear - merge_gap_mm / 2.0
        } else {
            air_interval.front
        };
        let rear = if air_interval.rear < latest_interval.front {
            latest_interval.front + merge_gap_mm / 2.0
        } else {
            air_interval.rear
        };
        ValveTiming { interval: BeltInterval { front, rear }, is_merged: true, delay }
    }

    /// Removes `blast` from the unreported blasts and returns its target. Returns `None` for an
    /// unknown or already reported blast.
    pub(crate) fn handle_report(&mut self, blast: BlastId, fired: bool) -> Option<BlastTarget> {
        let index = self.unreported.binary_search_by_key(&blast, |sent| sent.id).ok()?;
        let SentBlast { target, is_merged, .. } = self.unreported.remove(index)?;
        if fired && !is_merged {
            let outlet_cycles =
                &mut self.valve_cycles[target.outlet * self.nozzles.valves_per_outlet..];
            outlet_cycles[target.valves.clone()].iter_mut().for_each(|cycles| *cycles += 1);
        }
        Some(target)
    }

    /// Returns the oldest blast that has no report.
    pub(crate) fn get_oldest_unreported(&self) -> Option<BlastId> {
        self.unreported.front().map(|sent| sent.id)
    }

    /// Starts the report timeout of each blast that has ended, and returns the first blast that
    /// ended more than `limits::BLAST_REPORT_TIMEOUT` ago. Pass that blast to `handle_report`, and
    /// repeat until the result is `None`.
    pub(crate) fn poll_timed_out_blast(&mut self) -> Option<BlastId> {
        // Blasts do not end in ID order: they differ in length and in outlet.
        for sent in &mut self.unreported {
            let distance_mm = self.nozzles.distances_mm[sent.target.outlet];
            if sent.target.interval.rear < self.flight_start_position - distance_mm {
                let due_time = *sent.report_due_time.get_or_insert(self.now);
                if due_time + limits::BLAST_REPORT_TIMEOUT < self.now {
                    return Some(sent.id);
                }
            }
        }
        None
    }

    /// Returns whether a blast has ended and its report is later than a healthy link would allow.
    pub(crate) fn is_report_overdue(&self) -> bool {
        let timeout = 2 * self.link.lead_time + REPORT_MARGIN;
        let mut due_times = self.unreported.iter().filter_map(|sent| sent.report_due_time);
        due_times.any(|due_time| due_time + timeout < self.now)
    }

    /// Returns whether any unreported blast covers `valve` at `position`.
    pub(crate) fn may_hit(&self, valve: usize, position: Position) -> bool {
        self.unreported.iter().any(|sent| sent.target.covers(valve, position))
    }

    /// Converts `duration` to belt travel at no less than `max_speed_mm_s`, so that a margin still
    /// holds if the belt accelerates.
    pub(crate) fn compute_travel_mm(&self, duration: Duration) -> f64 {
        duration.as_secs_f64() * self.max_speed_mm_s.max(self.motion.speed_mm_s)
    }
}

impl BlastTarget {
    /// Returns whether the target includes `valve` and `position`.
    pub(crate) fn covers(&self, valve: usize, position: Position) -> bool {
        self.interval.contains(position) && self.valves.contains(&valve)
    }
}

#[cfg(test)]
mod tests;
