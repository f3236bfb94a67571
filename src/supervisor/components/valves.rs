//! The dry run, the valve test, and the valves' cycle counts.

use std::time::Duration;

use seedsort_core::error::{Result, check_range};
use seedsort_core::limits;
use seedsort_core::pipeline::EjectionMode;
use seedsort_core::units::HostTime;

const MIN_VALVE_TEST_MS: u64 = 10;

struct ValveTest {
    valve: u16,
    closes_at: HostTime,
}

/// Whether the valves may open, and how often they have.
pub(crate) struct Valves {
    valve_count: usize,
    is_dry_run: bool,
    has_used_air: bool,
    test: Option<ValveTest>,
    /// Valve cycles that the pipeline has not counted: those of earlier runs and of valve tests.
    cycle_offsets: Vec<u64>,
}

impl Valves {
    pub(crate) fn new(valve_count: usize, is_dry_run: bool) -> Self {
        Self { valve_count, is_dry_run, has_used_air: false, test: None, cycle_offsets: Vec::new() }
    }

    /// Continues from an earlier run. A dry run in either run stays on.
    pub(crate) fn restore(&mut self, valve_cycles: Vec<u64>, is_dry_run: bool) {
        self.cycle_offsets = valve_cycles;
        self.is_dry_run |= is_dry_run;
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.is_dry_run
    }

    pub(crate) fn set_dry_run(&mut self, is_dry_run: bool) {
        self.is_dry_run = is_dry_run;
    }

    /// Records that `mode` is in effect, for `has_used_air`.
    pub(crate) fn handle_ejection_mode(&mut self, mode: EjectionMode) {
        self.has_used_air |= mode == EjectionMode::On;
    }

    pub(crate) fn has_used_air(&self) -> bool {
        self.has_used_air
    }

    /// Opens `valve` for `duration_ms`, and counts the cycle. Fails if either is out of range.
    pub(crate) fn begin_test(&mut self, valve: u16, duration_ms: u64, now: HostTime) -> Result<()> {
        let index = usize::from(valve);
        check_range("the valve", index, 0, self.valve_count - 1)?;
        check_range("--ms", duration_ms, MIN_VALVE_TEST_MS, limits::MAX_VALVE_TEST_MS)?;
        self.test = Some(ValveTest { valve, closes_at: now + Duration::from_millis(duration_ms) });
        self.cycle_offsets.resize(self.cycle_offsets.len().max(self.valve_count), 0);
        self.cycle_offsets[index] += 1;
        Ok(())
    }

    /// Returns the valve that a test holds open at `now`.
    pub(crate) fn get_test_valve(&self, now: HostTime) -> Option<u16> {
        self.test.as_ref().filter(|test| now < test.closes_at).map(|test| test.valve)
    }

    /// Fills `totals` with each valve's cycles over all runs, given this run's `blast_cycles`.
    pub(crate) fn write_total_cycles(&self, blast_cycles: &[u64], totals: &mut Vec<u64>) {
        let offsets = self.cycle_offsets.iter().chain(std::iter::repeat(&0));
        totals.clear();
        totals.extend(blast_cycles.iter().zip(offsets).map(|(cycles, offset)| cycles + offset));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_test_opens_a_valve_and_counts_a_cycle() {
        let mut valves = Valves::new(3, false);
        valves.restore(vec![100], false);
        assert!(valves.begin_test(3, 50, HostTime::ZERO).is_err());
        assert!(valves.begin_test(1, 9, HostTime::ZERO).is_err());
        assert_eq!(valves.get_test_valve(HostTime::ZERO), None);

        valves.begin_test(2, 50, HostTime::ZERO).unwrap();
        let get_valve = |ms| valves.get_test_valve(HostTime::ZERO + Duration::from_millis(ms));
        assert_eq!([49, 50].map(get_valve), [Some(2), None]);
        let mut totals = vec![7];
        valves.write_total_cycles(&[10, 20, 30], &mut totals);
        assert_eq!(totals, [110, 20, 31]);
    }

    #[test]
    fn a_restart_never_turns_a_dry_run_off() {
        for (is_configured, was_commanded) in [(true, false), (false, true)] {
            let mut valves = Valves::new(1, is_configured);
            valves.restore(Vec::new(), was_commanded);
            assert!(valves.is_dry_run());
        }
    }
}
