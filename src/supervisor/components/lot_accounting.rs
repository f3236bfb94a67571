//! Attributes the pipeline's running totals to lots.

use jiff::Timestamp;
use seedsort_core::sorting::{Lanes, SortCounters};

use crate::Lot;

/// The current lot, and the pipeline's totals that have already been attributed.
#[derive(Default)]
pub(crate) struct LotAccounting {
    lot: Lot,
    /// Number of lot changes in this run.
    lot_number: u64,
    counters_snapshot: SortCounters,
    lanes_snapshot: Lanes,
}

impl LotAccounting {
    /// Continues `lot`, from which an unclean exit left `unsorted_mm` of belt unsorted.
    pub(crate) fn restore(&mut self, lot: Lot, unsorted_mm: f64) {
        self.lot = lot;
        self.lot.counters.unsorted_mm += unsorted_mm;
    }

    pub(crate) fn lot_number(&self) -> u64 {
        self.lot_number
    }

    /// Adds the increase in the running totals since the previous call to the lot.
    pub(crate) fn add_counts(&mut self, counters: &SortCounters, lanes: &Lanes) {
        self.lot.counters.add_delta(&self.counters_snapshot, counters);
        self.lot.lanes.add_delta(&self.lanes_snapshot, lanes);
        self.skip_counts(counters, lanes);
    }

    /// Excludes the increase in the running totals since the previous call from the lot.
    pub(crate) fn skip_counts(&mut self, counters: &SortCounters, lanes: &Lanes) {
        self.lanes_snapshot.0.clone_from(&lanes.0);
        self.counters_snapshot = *counters;
    }

    /// Records that some of the lot was fed during a dry run.
    pub(crate) fn mark_dry_run(&mut self) {
        self.lot.dry = true;
    }

    /// Sets the lot's start time to `get_time()`, unless it has one.
    pub(crate) fn ensure_start_time(&mut self, get_time: impl FnOnce() -> Timestamp) {
        self.lot.started_at.get_or_insert_with(get_time);
    }

    /// Begins an empty lot, and returns the one that has ended.
    pub(crate) fn begin_lot(&mut self, name: String) -> Lot {
        self.lot_number += 1;
        std::mem::replace(&mut self.lot, Lot { name, ..Lot::default() })
    }

    /// Copies the lot into `target`, reusing its allocations.
    pub(crate) fn write_lot(&self, target: &mut Lot) {
        let Lot { name, dry, counters, lanes, started_at } = &self.lot;
        target.name.clone_from(name);
        target.lanes.0.clone_from(&lanes.0);
        target.dry = *dry;
        target.counters = *counters;
        target.started_at = *started_at;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kernel_is_counted_in_one_lot_or_skipped() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut accounting = LotAccounting::default();
            let mut counters = SortCounters::default();
            let mut lanes = Lanes::new(1);
            let mut expected_count = 0;
            for _ in 0..100 {
                let kernel_count = rng.u64(..50);
                counters.kernels += kernel_count;
                lanes.0[0].kernels += kernel_count;
                if rng.u8(..4) == 0 {
                    accounting.skip_counts(&counters, &lanes);
                    continue;
                }
                accounting.add_counts(&counters, &lanes);
                expected_count += kernel_count;
                let mut lot = Lot::default();
                accounting.write_lot(&mut lot);
                assert_eq!(lot.counters.kernels, expected_count, "seed {seed}");
                assert_eq!(lot.lanes.0[0].kernels, expected_count, "seed {seed}");
                if rng.u8(..8) == 0 {
                    assert_eq!(accounting.begin_lot("next".to_owned()), lot, "seed {seed}");
                    expected_count = 0;
                }
            }
        }
    }
}
