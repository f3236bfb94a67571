use fastrand::Rng;

use super::*;
use crate::units::{LineNumber, Position, to_f64};

const LANE_COUNT: usize = 3;

/// The events of one kernel, from which the oracle derives its outcome.
struct KernelHistory {
    valve: usize,
    interval: BeltInterval,
    /// The outlet that the kernel was classified for.
    outlet: Option<usize>,
    has_failure: bool,
    /// The outlets of all fired blasts that covered the kernel.
    hit_outlets: Vec<usize>,
}

impl KernelHistory {
    fn generate(rng: &mut Rng, index: usize) -> Self {
        let front = Position(3.0 * to_f64(index));
        Self {
            valve: rng.usize(..LANE_COUNT),
            interval: BeltInterval { front, rear: front + 8.0 },
            outlet: rng.bool().then(|| rng.usize(..limits::MAX_OUTLETS)),
            has_failure: false,
            hit_outlets: Vec::new(),
        }
    }

    fn to_pending_kernel(&self) -> PendingKernel {
        PendingKernel {
            geometry: BlobGeometry::from_box(0..1, [LineNumber(0); 2], self.interval, 1),
            centre_valve: Some(self.valve),
            ejection: self.outlet.map(|outlet| Ejection { outlet, reason: RejectReason::Class }),
            unreported_blast_count: self.outlet.is_some().into(),
            ..PendingKernel::default()
        }
    }

    /// A kernel leaves the belt at the first outlet that blasts it.
    fn derive_outcome(&self) -> SortOutcome {
        let own_outlet = self.outlet.unwrap_or(usize::MAX);
        if self.hit_outlets.iter().any(|&outlet| outlet < own_outlet) {
            SortOutcome::Rejected
        } else if self.outlet.is_none() {
            SortOutcome::Accepted
        } else if self.has_failure {
            SortOutcome::Missed
        } else {
            SortOutcome::Rejected
        }
    }
}

/// Reports the blast of the kernel at `index`, and updates the histories of all pending kernels.
fn report_blast(
    tracker: &mut KernelTracker,
    histories: &mut [KernelHistory],
    index: usize,
    fired: bool,
) {
    let KernelHistory { valve, interval, outlet: Some(outlet), .. } = histories[index] else {
        return;
    };
    let target = BlastTarget {
        outlet,
        valves: valve..valve + 1,
        interval,
        centre: interval.midpoint(),
        latest_open: interval.front,
        kernel: Some(KernelId(index as u64)),
        purge_mm: 0.0,
    };
    tracker.handle_blast_report(&target, fired);
    histories[index].has_failure |= !fired;
    for (other_index, other) in histories.iter_mut().enumerate() {
        // Centroids are 3 mm apart, and a blast extends 4 mm to each side.
        if fired && other.valve == valve && other_index.abs_diff(index) <= 1 {
            other.hit_outlets.push(outlet);
        }
    }
}

#[test]
fn every_kernel_is_counted_once_with_the_outcome_that_its_blasts_imply() {
    for seed in 0..30 {
        let mut rng = Rng::with_seed(seed);
        let mut tracker = KernelTracker::new(LANE_COUNT);
        let mut histories = Vec::new();
        let mut outcomes = Vec::new();
        for _ in 0..10 {
            let indices = histories.len()..histories.len() + rng.usize(1..30);
            for index in indices.clone() {
                let history = KernelHistory::generate(&mut rng, index);
                let id = tracker.register_kernel(history.to_pending_kernel());
                assert_eq!(id, KernelId(index as u64), "seed {seed}");
                histories.push(history);
            }
            let mut report_order: Vec<_> = indices.clone().collect();
            rng.shuffle(&mut report_order);
            for index in report_order {
                report_blast(&mut tracker, &mut histories, index, rng.u8(..4) > 0);
            }
            for index in indices {
                let record = tracker.finalize_oldest().unwrap();
                assert_eq!(record.kernel, KernelId(index as u64), "seed {seed}");
                assert_eq!(record.outcome, histories[index].derive_outcome(), "seed {seed}");
                assert!(tracker.get_pending_mut(record.kernel).is_none(), "seed {seed}");
                outcomes.push(record.outcome);
            }
        }
        assert!(tracker.finalize_oldest().is_none(), "seed {seed}");
        let count_outcome =
            |expected| outcomes.iter().filter(|&&outcome| outcome == expected).count() as u64;
        let SortCounters { kernels, accepted, rejected, missed, reasons, outlets, .. } =
            tracker.counters;
        assert_eq!(kernels, accepted + rejected + missed, "seed {seed}");
        assert_eq!(accepted, count_outcome(SortOutcome::Accepted), "seed {seed}");
        assert_eq!(rejected, count_outcome(SortOutcome::Rejected), "seed {seed}");
        assert_eq!(missed, count_outcome(SortOutcome::Missed), "seed {seed}");
        assert_eq!(reasons.iter().sum::<u64>(), rejected + missed, "seed {seed}");
        assert_eq!(outlets.iter().sum::<u64>(), rejected, "seed {seed}");
        let lanes = &tracker.lanes.0;
        assert_eq!(lanes.iter().map(|lane| lane.kernels).sum::<u64>(), kernels, "seed {seed}");
        let lane_reject_count: u64 = lanes.iter().map(|lane| lane.reject_count()).sum();
        assert_eq!(lane_reject_count, tracker.counters.reject_count(), "seed {seed}");
    }
}
