//! Measures inference time on this computer, and selects batch sizes that meet kernel deadlines.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use seedsort_core::limits;
use seedsort_core::pipeline::InferenceRequest;
use seedsort_core::recipe::Recipe;
use seedsort_core::units::{HostTime, to_f64, to_millis};
use seedsort_inference::{Classifier, Model};

/// Time limit for the measurement. Batch sizes that are not reached within it are never used.
const MEASUREMENT_TIME_LIMIT: Duration = Duration::from_secs(1);

/// Multiplier on a slow model's measured time, to allow for variation.
const SLOW_MODEL_SAFETY_FACTOR: f64 = 1.25;

/// Inference time by batch size.
#[derive(Debug, Clone)]
pub struct InferenceTiming {
    /// Element `i` is the time for a batch of `i + 1` kernels. Never empty.
    batch_durations: Vec<Duration>,
}

impl InferenceTiming {
    /// Creates a timing from the durations of batches of 1, 2, 3... kernels. Panics if
    /// `batch_durations` is empty.
    pub fn new(batch_durations: Vec<Duration>) -> Self {
        assert!(!batch_durations.is_empty(), "`batch_durations` is empty");
        Self { batch_durations }
    }

    /// Times batch sizes from 1 to `max_batch_size`. This also warms up the engine, which plans its
    /// memory on the first run of each batch size.
    pub(crate) fn measure(
        model: &mut dyn Classifier,
        request: &InferenceRequest,
        max_batch_size: usize,
    ) -> Self {
        let start_time = Instant::now();
        let mut durations = Vec::new();
        while durations.len() < max_batch_size
            && (durations.is_empty() || start_time.elapsed() < MEASUREMENT_TIME_LIMIT)
        {
            durations.push(measure_median_duration(model, request, durations.len() + 1, 3));
        }
        Self::new(durations)
    }

    /// Measures the time per kernel in microseconds, on synthetic input in batches of `batch_size`.
    pub fn measure_us_per_kernel(model: &mut Model, recipe: &Recipe, batch_size: usize) -> f64 {
        let request = model.create_synthetic_request(recipe);
        let first_duration = measure_median_duration(model, &request, batch_size, 1);
        let repetition_count =
            (MEASUREMENT_TIME_LIMIT.div_duration_f64(first_duration) / 4.0).clamp(1.0, 200.0);
        1e3 * to_millis(measure_median_duration(
            model,
            &request,
            batch_size,
            az::cast(repetition_count),
        )) / to_f64(batch_size)
    }

    /// Estimates the time to classify `kernel_count` kernels, in as many batches as required.
    pub(crate) fn estimate_duration(&self, kernel_count: usize) -> Duration {
        let max_batch_size = self.batch_durations.len();
        let remainder_duration = (kernel_count % max_batch_size)
            .checked_sub(1)
            .map_or(Duration::ZERO, |index| self.batch_durations[index]);
        self.batch_durations[max_batch_size - 1]
            * az::saturating_cast::<usize, u32>(kernel_count / max_batch_size)
            + remainder_duration
    }

    /// Returns whether a cascade's slow model can finish `request` by its deadline. If not, the
    /// kernel is rejected immediately.
    pub(crate) fn can_meet_deadline(&self, request: &InferenceRequest, now: HostTime) -> bool {
        now + self.batch_durations[0].mul_f64(SLOW_MODEL_SAFETY_FACTOR) + limits::WAKE_MARGIN
            <= request.deadline
    }

    /// Returns how many requests from the front of `queue` fit in one batch without any of them
    /// missing its deadline. The minimum is 1.
    pub fn select_batch_size(&self, queue: &VecDeque<InferenceRequest>, now: HostTime) -> usize {
        let mut earliest_deadline = HostTime::NEVER;
        let feasible_requests =
            queue.iter().zip(&self.batch_durations).take_while(|(request, duration)| {
                earliest_deadline = earliest_deadline.min(request.deadline);
                now + **duration <= earliest_deadline
            });
        feasible_requests.count().max(1)
    }
}

/// Returns the median inference time of a batch over `repetition_count` runs.
fn measure_median_duration(
    model: &mut dyn Classifier,
    request: &InferenceRequest,
    batch_size: usize,
    repetition_count: usize,
) -> Duration {
    let measure_once = |_| {
        let mut batch = vec![request.clone(); batch_size];
        let start_time = Instant::now();
        model.classify(&mut batch);
        start_time.elapsed()
    };
    let mut durations: Vec<_> = (0..repetition_count).map(measure_once).collect();
    durations.sort();
    durations[repetition_count / 2]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_kernels_than_the_largest_batch_take_several_batches() {
        let timing = InferenceTiming::new([10, 12, 13].map(Duration::from_millis).to_vec());
        let actual = [0, 1, 3, 4, 8].map(|count| timing.estimate_duration(count).as_millis());
        assert_eq!(actual, [0, 10, 13, 13 + 10, 2 * 13 + 12]);
    }
}
