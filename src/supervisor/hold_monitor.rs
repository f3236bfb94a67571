//! Limits on recent outcomes that hold the feed, so that a lot is neither dumped nor passed
//! unsorted.

use std::collections::VecDeque;

use seedsort_core::sorting::{KernelRecord, RejectReason, SortOutcome};
use seedsort_core::supervision::Cusum;
use seedsort_core::units::Position;

use super::StopCode;
use super::reject_rate::{RATE_WINDOW_KERNELS, compute_reject_rate};

/// Fraction of the window that may be rejected without a classification.
const MAX_UNCERTAIN_FRACTION: f64 = 0.5;
/// Fraction of the kernels needing a blast that may be missed.
const ALLOWED_MISS_FRACTION: f64 = 0.05;
/// Number of misses above `ALLOWED_MISS_FRACTION` that holds the feed.
const MAX_EXCESS_MISSES: f64 = 8.0;
/// Fraction of the belt travel that may pass unscanned.
const ALLOWED_UNSCANNED_FRACTION: f64 = 0.2;

#[derive(Clone, Copy)]
struct KernelFlags {
    is_reject: bool,
    is_uncertain: bool,
}

#[derive(Clone, Copy)]
struct BeltSample {
    position: Position,
    total_unscanned_mm: f64,
}

/// Tracks recent rejects, misses and unscanned belt against their limits.
pub(crate) struct HoldMonitor {
    window: VecDeque<KernelFlags>,
    reject_count: u64,
    uncertain_count: u64,
    misses: Cusum,
    unscanned_belt: Cusum,
    last_sample: Option<BeltSample>,
}

impl HoldMonitor {
    /// Creates the monitor. `max_unscanned_mm` is the excess of unscanned belt that holds the feed.
    pub(crate) fn new(max_unscanned_mm: f64) -> Self {
        Self {
            window: VecDeque::with_capacity(
                usize::try_from(RATE_WINDOW_KERNELS).expect("the window fits in memory"),
            ),
            reject_count: 0,
            uncertain_count: 0,
            misses: Cusum::new(MAX_EXCESS_MISSES),
            unscanned_belt: Cusum::new(max_unscanned_mm),
            last_sample: None,
        }
    }

    /// Clears the kernel window and the accumulated excesses.
    pub(crate) fn reset(&mut self) {
        self.window.clear();
        self.reject_count = 0;
        self.uncertain_count = 0;
        self.misses.truncate(0.0);
        self.unscanned_belt.truncate(0.0);
    }

    /// Adds a finalised kernel to the window and to the miss statistics.
    pub(crate) fn handle_record(&mut self, record: &KernelRecord) {
        if self.window.len() as u64 == RATE_WINDOW_KERNELS
            && let Some(oldest) = self.window.pop_front()
        {
            self.reject_count -= u64::from(oldest.is_reject);
            self.uncertain_count -= u64::from(oldest.is_uncertain);
        }
        let reason = record.get_reject_reason();
        let flags = KernelFlags {
            is_reject: reason.is_some(),
            is_uncertain: reason.is_some_and(RejectReason::is_uncertain),
        };
        self.reject_count += u64::from(flags.is_reject);
        self.uncertain_count += u64::from(flags.is_uncertain);
        self.window.push_back(flags);
        // Only a kernel that needed a blast is evidence of whether the valves work.
        if record.outcome != SortOutcome::Accepted {
            let miss_count = f64::from(u8::from(record.outcome == SortOutcome::Missed));
            self.misses
                .add(miss_count - ALLOWED_MISS_FRACTION, record.geometry.centroid_position());
        }
    }

    /// Accumulates the unscanned belt since the previous call, less its allowed fraction of travel.
    pub(crate) fn handle_travel(&mut self, position: Position, total_unscanned_mm: f64) {
        if let Some(last) = self.last_sample.replace(BeltSample { position, total_unscanned_mm }) {
            let allowed_mm = ALLOWED_UNSCANNED_FRACTION * (position - last.position);
            self.unscanned_belt
                .add(total_unscanned_mm - last.total_unscanned_mm - allowed_mm, position);
        }
    }

    /// Returns the fraction of the kernels in the window that were sent to the reject outlet.
    pub(crate) fn get_reject_rate(&self) -> f64 {
        compute_reject_rate(self.reject_count, self.window.len() as u64)
    }

    /// Returns the first exceeded limit. Fractions are divided by `RATE_WINDOW_KERNELS` even before
    /// the window is full, so that the first few kernels cannot cause a hold.
    pub(crate) fn get_hold_reason(&self, max_reject_rate: Option<f64>) -> Option<StopCode> {
        let get_fraction = |count| compute_reject_rate(count, RATE_WINDOW_KERNELS);
        if self.unscanned_belt.is_over_limit() {
            Some(StopCode::UnseenBelt)
        } else if self.misses.is_over_limit() {
            Some(StopCode::Misses)
        } else if get_fraction(self.uncertain_count) > MAX_UNCERTAIN_FRACTION {
            Some(StopCode::Doubt)
        } else {
            (get_fraction(self.reject_count) > max_reject_rate?).then_some(StopCode::RejectRate)
        }
    }
}

#[cfg(test)]
mod tests {
    use seedsort_core::sorting::{Ejection, REJECT};
    use seedsort_core::units::to_f64;

    use super::*;

    fn add_kernel(monitor: &mut HoldMonitor, outcome: SortOutcome, reason: Option<RejectReason>) {
        let mut record = KernelRecord {
            kernel: Default::default(),
            geometry: Default::default(),
            slot_index: None,
            valve: None,
            classification: None,
            outcome,
            ejection: reason.map(|reason| Ejection { outlet: REJECT, reason }),
        };
        record.geometry.pixel_count = 1;
        monitor.handle_record(&record);
    }

    #[test]
    fn rates_match_a_recount_of_the_last_200_kernels() {
        for seed in 0..10 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut monitor = HoldMonitor::new(100.0);
            let mut reasons = Vec::new();
            for index in 0..600 {
                let reason = match rng.u32(..600) {
                    draw if draw < index => Some(RejectReason::Late),
                    _ => rng.bool().then_some(RejectReason::Class),
                };
                let outcome = reason.map_or(SortOutcome::Accepted, |_| SortOutcome::Rejected);
                add_kernel(&mut monitor, outcome, reason);
                reasons.push(reason);

                let window = &reasons[reasons.len().saturating_sub(200)..];
                let reject_count = window.iter().flatten().count();
                let late_count =
                    window.iter().filter(|&&reason| reason == Some(RejectReason::Late)).count();
                let expected_rate = to_f64(reject_count) / to_f64(window.len());
                assert_eq!(monitor.get_reject_rate(), expected_rate, "seed {seed}");
                let expected = (late_count > 100)
                    .then_some(StopCode::Doubt)
                    .or((reject_count > 120).then_some(StopCode::RejectRate));
                assert_eq!(monitor.get_hold_reason(Some(0.6)), expected, "seed {seed}");
            }
        }
    }

    #[test]
    fn accepted_kernels_do_not_offset_misses() {
        let mut monitor = HoldMonitor::new(100.0);
        for _ in 0..9 {
            assert_eq!(monitor.get_hold_reason(None), None);
            add_kernel(&mut monitor, SortOutcome::Missed, Some(RejectReason::Class));
            for _ in 0..50 {
                add_kernel(&mut monitor, SortOutcome::Accepted, None);
            }
        }
        assert_eq!(monitor.get_hold_reason(None), Some(StopCode::Misses));
        monitor.reset();
        assert_eq!(monitor.get_hold_reason(Some(0.0)), None);
    }

    #[test]
    fn only_unscanned_belt_above_the_allowed_fraction_holds_the_feed() {
        for (unscanned_fraction, expected) in [(0.19, None), (0.25, Some(StopCode::UnseenBelt))] {
            let mut monitor = HoldMonitor::new(100.0);
            for travel_mm in (0..3_000).map(f64::from) {
                monitor.handle_travel(Position(travel_mm), unscanned_fraction * travel_mm);
            }
            assert_eq!(monitor.get_hold_reason(None), expected);
        }
    }
}
