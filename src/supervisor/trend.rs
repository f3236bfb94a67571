//! Sliding-window statistics: compares the recent reject rate with the lot's baseline, and each
//! lane with the others.

use std::collections::VecDeque;
use std::time::Duration;

use seedsort_core::recipe::Decision;
use seedsort_core::sorting::{LaneCounters, Lanes, RejectReason, SortCounters};
use seedsort_core::units::{HostTime, to_f64, to_millis};
use serde::{Deserialize, Serialize};

use crate::reject_rate::{RATE_WINDOW_KERNELS, compute_reject_rate};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// Length of the throughput window, in samples.
const THROUGHPUT_WINDOW_SAMPLES: usize = 3;
/// Length of the other windows, in samples, before they are extended to contain enough kernels.
const MIN_WINDOW_SAMPLES: usize = 10;
/// Length, in samples, to which a window can be extended.
const MAX_WINDOW_SAMPLES: usize = 600;
/// The lane window is extended until it averages this many kernels per lane.
const MIN_KERNELS_PER_LANE: u64 = 100;
/// Number of kernels from which the normal reject rate band is learned.
const MIN_LEARNING_KERNELS: u64 = 1_000;
/// A rate is abnormal only if it deviates by this many standard errors.
const Z_SCORE_THRESHOLD: f64 = 4.5;
/// The learned band is capped at this fraction of `max_reject_rate`.
const MAX_BAND_TO_HOLD_RATIO: f64 = 0.8;

/// Statistics over the most recent seconds of sorting.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WindowStatistics {
    /// Throughput over the last 3 s.
    pub kernels_per_second: f64,
    /// Counters of the last 10 s.
    pub(crate) counts: SortCounters,
    /// Over the last 10 s, extended to 200 kernels. `None` if the window has fewer.
    pub reject_rate: Option<f64>,
    /// The `[low, high]` band of the normal reject rate, from the recipe or learned.
    pub normal_reject_rate: [f64; 2],
    /// Whether the band has not been learned yet, and is only an upper limit.
    pub learning: bool,
    /// Per-lane counters of the last 10 s, extended to an average of 100 kernels per lane.
    pub(crate) lanes: Lanes,
    /// Indices of the lanes that differ significantly from the others.
    #[serde(rename = "odd_lanes")]
    pub outlier_lanes: Vec<usize>,
    /// Minimum time between an inference result and its deadline in the last 10 s.
    pub margin_ms: Option<f64>,
}

struct Sample {
    time: HostTime,
    counters: SortCounters,
    lanes: Lanes,
    /// Minimum deadline margin until the next sample.
    min_margin: Option<Duration>,
}

/// Counter samples at 1 s intervals, and the learned band of the normal reject rate.
#[derive(Default)]
pub struct Trend {
    /// Newest first.
    samples: VecDeque<Sample>,
    initial_counters: Option<SortCounters>,
    learned_band: Option<[f64; 2]>,
    /// Set during a test run, whose seed is not representative of the lot.
    is_learning_paused: bool,
}

impl Trend {
    /// Creates a trend with no samples, and with `learned_band` already learned if it is `Some`.
    pub(crate) fn with_learned_band(learned_band: Option<[f64; 2]>) -> Self {
        Self { learned_band, ..Self::default() }
    }

    /// Suspends or resumes the learning of the band.
    pub(crate) fn set_learning_paused(&mut self, is_paused: bool) {
        self.is_learning_paused = is_paused;
    }

    /// Returns the learned `[low, high]` reject rate band, or `None` while it is being learned.
    pub(crate) fn get_learned_band(&self) -> Option<[f64; 2]> {
        self.learned_band
    }

    /// Samples the running totals `counters` and `lanes` at most once per `SAMPLE_INTERVAL`, and
    /// updates the minimum margin.
    pub fn record_sample(
        &mut self,
        now: HostTime,
        counters: &SortCounters,
        lanes: &Lanes,
        margin: Option<Duration>,
    ) {
        self.initial_counters.get_or_insert(*counters);
        if self.samples.front().is_none_or(|newest| now >= newest.time + SAMPLE_INTERVAL) {
            self.samples.truncate(MAX_WINDOW_SAMPLES);
            self.samples.push_front(Sample {
                time: now,
                counters: *counters,
                lanes: lanes.clone(),
                min_margin: margin,
            });
        }
        let min_margin = &mut self.samples[0].min_margin;
        *min_margin = min_margin.iter().chain(&margin).min().copied();
    }

    /// Computes the window statistics, and learns the band once there are enough kernels. If
    /// `has_slots`, a lane with almost no seed is also an outlier. Panics before `record_sample`.
    pub fn compute_statistics(
        &mut self,
        now: HostTime,
        counters: &SortCounters,
        lanes: &Lanes,
        decision: &Decision,
        has_slots: bool,
    ) -> WindowStatistics {
        let find_start = |min_sample_count, min_kernel_count| {
            self.find_window_start(counters, min_sample_count, min_kernel_count)
        };
        let throughput_start = find_start(THROUGHPUT_WINDOW_SAMPLES, 0);
        let kernels_per_second = to_f64(counters.kernels - throughput_start.counters.kernels)
            / now.duration_since(throughput_start.time).max(SAMPLE_INTERVAL).as_secs_f64();
        let counts = counters.delta_since(&find_start(MIN_WINDOW_SAMPLES, 0).counters);
        let rate_window =
            counters.delta_since(&find_start(MIN_WINDOW_SAMPLES, RATE_WINDOW_KERNELS).counters);
        let min_lane_kernel_count = MIN_KERNELS_PER_LANE * lanes.0.len() as u64;
        let lanes = lanes.delta_since(&find_start(MIN_WINDOW_SAMPLES, min_lane_kernel_count).lanes);

        self.learn_band(counters, rate_window.kernels);
        let max_normal_rate =
            decision.max_reject_rate.map_or(1.0, |hold_rate| MAX_BAND_TO_HOLD_RATIO * hold_rate);
        let learned_band =
            self.learned_band.map(|band| band.map(|bound| bound.min(max_normal_rate)));
        let band = decision.normal_reject_rate.or(learned_band);
        WindowStatistics {
            kernels_per_second,
            counts,
            reject_rate: (rate_window.kernels >= RATE_WINDOW_KERNELS)
                .then(|| compute_reject_rate(rate_window.reject_count(), rate_window.kernels)),
            normal_reject_rate: band.unwrap_or([0.0, max_normal_rate]),
            learning: band.is_none(),
            outlier_lanes: find_outlier_lanes(&lanes.0, has_slots),
            lanes,
            margin_ms: self.find_min_margin(&counts).map(to_millis),
        }
    }

    /// Returns the newest sample that is at least `min_sample_count` samples and
    /// `min_kernel_count` kernels before `counters`, or else the oldest sample.
    fn find_window_start(
        &self,
        counters: &SortCounters,
        min_sample_count: usize,
        min_kernel_count: u64,
    ) -> &Sample {
        let mut samples = self.samples.iter().skip(min_sample_count);
        let window_start =
            samples.find(|sample| counters.kernels - sample.counters.kernels >= min_kernel_count);
        window_start.or(self.samples.back()).expect("record_sample was called")
    }

    /// Learns the band once, for rates that are computed over `window_kernel_count` kernels.
    fn learn_band(&mut self, counters: &SortCounters, window_kernel_count: u64) {
        let total = counters.delta_since(&self.initial_counters.unwrap_or_default());
        if self.learned_band.is_some()
            || self.is_learning_paused
            || total.kernels < MIN_LEARNING_KERNELS
        {
            return;
        }
        let baseline_rate = compute_reject_rate(total.reject_count(), total.kernels);
        let window_kernel_count = window_kernel_count.max(RATE_WINDOW_KERNELS);
        let standard_error =
            compute_standard_error(baseline_rate, window_kernel_count, total.kernels);
        let tolerance = (Z_SCORE_THRESHOLD * standard_error).max(baseline_rate / 2.0);
        self.learned_band =
            Some([(baseline_rate - tolerance).max(0.0), baseline_rate + tolerance.max(0.02)]);
    }

    /// Returns the minimum deadline margin of the window, which is 0 if `counts` has a late kernel.
    fn find_min_margin(&self, counts: &SortCounters) -> Option<Duration> {
        if counts.reasons[RejectReason::Late as usize] > 0 {
            return Some(Duration::ZERO);
        }
        self.samples.iter().take(MIN_WINDOW_SAMPLES).filter_map(|sample| sample.min_margin).min()
    }
}

/// Computes the standard error of the difference between two sample proportions that have the
/// same true value `proportion`.
fn compute_standard_error(proportion: f64, first_count: u64, second_count: u64) -> f64 {
    (proportion * (1.0 - proportion) * (1.0 / to_f64(first_count) + 1.0 / to_f64(second_count)))
        .sqrt()
}

/// Returns the lanes whose reject rate is significantly over twice, or under half, that of the
/// other lanes. If `has_slots`, also those with under 20% of the others' mean kernel count.
fn find_outlier_lanes(lanes: &[LaneCounters], has_slots: bool) -> Vec<usize> {
    let kernel_count: u64 = lanes.iter().map(|lane| lane.kernels).sum();
    let reject_count: u64 = lanes.iter().map(|lane| lane.reject_count()).sum();
    let is_outlier = |lane: &LaneCounters| {
        let other_kernel_count = kernel_count - lane.kernels;
        let mean_other_kernel_count = other_kernel_count / (lanes.len() as u64 - 1).max(1);
        if has_slots
            && mean_other_kernel_count >= MIN_KERNELS_PER_LANE / 2
            && 5 * lane.kernels < mean_other_kernel_count
        {
            return true;
        }
        let lane_rate = compute_reject_rate(lane.reject_count(), lane.kernels);
        let other_rate =
            compute_reject_rate(reject_count - lane.reject_count(), other_kernel_count);
        // The normal approximation does not hold for fewer than 10 rejects.
        let has_enough_samples = to_f64(lane.kernels) * lane_rate.max(other_rate) >= 10.0
            && other_kernel_count >= RATE_WINDOW_KERNELS;
        let tolerance = Z_SCORE_THRESHOLD
            * compute_standard_error(
                lane_rate.max(other_rate).min(0.5),
                lane.kernels,
                other_kernel_count,
            );
        has_enough_samples
            && (lane_rate - other_rate).abs() > tolerance.max(lane_rate.min(other_rate))
    };
    (0..lanes.len()).filter(|&index| is_outlier(&lanes[index])).collect()
}
