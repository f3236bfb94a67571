//! Estimates `kernel_pixels` from the most recent single kernels, for a recipe that omits it.

/// The number of kernels in the sliding window.
const WINDOW_LENGTH: usize = 64;
/// The estimate is first computed after this many kernels, and recomputed at this interval.
const UPDATE_INTERVAL: usize = 8;
/// The largest 1 / `OUTLIER_DIVISOR` of the samples are clamped to the next largest.
const OUTLIER_DIVISOR: usize = 8;

pub(super) struct SizeEstimator {
    /// A circular buffer of areas, in pixels.
    window: [u64; WINDOW_LENGTH],
    next_index: usize,
    sample_count: usize,
    samples_since_update: usize,
    estimate: Option<u64>,
}

impl Default for SizeEstimator {
    fn default() -> Self {
        Self {
            window: [0; WINDOW_LENGTH],
            next_index: 0,
            sample_count: 0,
            samples_since_update: 0,
            estimate: None,
        }
    }
}

impl SizeEstimator {
    /// Returns the estimated area in pixels, or `None` before the first update.
    pub(crate) fn get_estimate(&self) -> Option<u64> {
        self.estimate
    }

    /// Returns the maximum area in the window, or 0. It serves as a bound before the first update.
    pub(crate) fn get_max_sample(&self) -> u64 {
        self.window.into_iter().max().unwrap_or(0)
    }

    /// Replaces the estimate with a recorded one, where 0 means that there was none.
    pub(crate) fn restore_estimate(&mut self, recorded_pixels: u64) {
        self.estimate = Some(recorded_pixels).filter(|&pixels| pixels > 0);
    }

    pub(crate) fn add_sample(&mut self, pixels: u64) {
        self.window[self.next_index] = pixels;
        self.next_index = (self.next_index + 1) % WINDOW_LENGTH;
        self.sample_count = (self.sample_count + 1).min(WINDOW_LENGTH);
        self.samples_since_update += 1;
    }

    /// Computes the area-weighted median, on which fragments have little effect even as a majority.
    /// It is called between lines, so one recorded value applies to all kernels of a line.
    pub(crate) fn update_estimate(&mut self) {
        if self.samples_since_update < UPDATE_INTERVAL {
            return;
        }
        self.samples_since_update = 0;
        let mut window = self.window;
        let areas = &mut window[..self.sample_count];
        areas.sort_unstable();
        let last_inlier_index = areas.len() - 1 - areas.len() / OUTLIER_DIVISOR;
        let max_area = areas[last_inlier_index];
        areas[last_inlier_index..].fill(max_area);
        let total_area: u64 = areas.iter().sum();
        let mut cumulative_area = 0;
        self.estimate = areas.iter().copied().find(|area| {
            cumulative_area += area;
            2 * cumulative_area >= total_area
        });
    }
}
