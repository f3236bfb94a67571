//! Finds the maximum sustained line rate, by running the real-time control loop at trial rates.

use std::time::{Duration, Instant};

use seedsort_core::error::{Result, bail};
use seedsort_core::limits;
use seedsort_core::recipe::{Recipe, Scale};
use seedsort_devices::camera::CaptureFiles;
use seedsort_inference::{Engine, Model};
use seedsort_io::realtime::RealtimeConfig;

use super::{LineConfig, RunSummary, Sorter};

const INITIAL_LINE_RATE: f64 = 1_000.0;
const MIN_LINE_RATE: f64 = 10.0;
/// The search ends when `failed_rate <= CONVERGENCE_RATIO * sustained_rate`.
const CONVERGENCE_RATIO: f64 = 1.1;
/// A trial fails if its p99 latency exceeds this plus the time to classify `MAX_QUEUED_KERNELS`.
const BASE_LATENCY_LIMIT: Duration = Duration::from_millis(20);
const MAX_QUEUED_KERNELS: u32 = 16;
const MIN_TRIAL_LINES: f64 = 200.0;

/// The inputs of a search for the maximum line rate.
pub struct ThroughputSearch<'a> {
    /// The recipe to sort with.
    pub recipe: &'a Recipe,
    /// The inference engine.
    pub engine: Engine,
    /// The capture that each trial plays in a loop.
    pub capture: CaptureFiles,
    /// The capture's pixel and scan line size.
    pub scale: Scale,
    /// The scheduling settings for the control loop.
    pub realtime: RealtimeConfig,
    /// Inference time for a batch of one kernel.
    pub inference_time: Duration,
    /// The minimum duration of each trial.
    pub min_trial_duration: Duration,
}

impl ThroughputSearch<'_> {
    /// Returns the highest sustained rate, in lines per second. `before_trial` receives each rate
    /// before it is tried, and aborts the search by returning an error.
    pub fn find_max_line_rate(&self, before_trial: &dyn Fn(f64) -> Result<()>) -> Result<f64> {
        let mut sustained_rate = None;
        let mut failed_rate = None;
        let mut line_rate = INITIAL_LINE_RATE;
        loop {
            before_trial(line_rate)?;
            // Retry once, so that a single stall on a shared computer does not fail the rate.
            if self.is_sustained(&self.run_trial(line_rate)?)
                || self.is_sustained(&self.run_trial(line_rate)?)
            {
                sustained_rate = Some(line_rate);
            } else {
                failed_rate = Some(line_rate);
            }
            line_rate = match (sustained_rate, failed_rate) {
                (Some(sustained_rate), Some(failed_rate))
                    if failed_rate > CONVERGENCE_RATIO * sustained_rate =>
                {
                    (sustained_rate * failed_rate).sqrt()
                }
                (Some(_), None) if 4.0 * line_rate <= limits::MAX_LINES_PER_SECOND => {
                    4.0 * line_rate
                }
                (Some(sustained_rate), _) => return Ok(sustained_rate),
                (None, _) if line_rate > MIN_LINE_RATE => (line_rate / 4.0).max(MIN_LINE_RATE),
                (None, _) => bail!(
                    LatencyBudget,
                    "this computer sustains under {MIN_LINE_RATE} lines a second with this recipe",
                    "use a faster model or engine"
                ),
            };
        }
    }

    fn get_latency_limit(&self) -> Duration {
        BASE_LATENCY_LIMIT + MAX_QUEUED_KERNELS * self.inference_time
    }

    fn is_sustained(&self, trial: &RunSummary) -> bool {
        trial.counters.lines_lost == 0
            && trial.latency_us.quantile(0.99) <= self.get_latency_limit()
    }

    /// Sorts the capture in a loop at `line_rate`, in free flow and as a dry run.
    pub fn run_trial(&self, line_rate: f64) -> Result<RunSummary> {
        let duration = self
            .min_trial_duration
            .max(4 * self.get_latency_limit())
            .max(Duration::from_secs_f64(MIN_TRIAL_LINES / line_rate));
        // Place the nozzles far enough away that no inference result misses its deadline.
        let distance_mm = (line_rate * 5.0 * self.get_latency_limit().as_secs_f64()
            + MIN_TRIAL_LINES)
            * self.scale.line_mm;
        let mut config =
            LineConfig::new_trial(self.capture.clone(), line_rate, self.scale, distance_mm)?;
        config.realtime = self.realtime.clone();
        let sorter =
            Sorter::new(&config, self.recipe, Model::load(self.recipe, Some(self.engine))?, None)?;
        let start_time = Instant::now();
        Ok(sorter.run_ignoring_budget(None, &mut |controller| {
            if start_time.elapsed() > duration || controller.counters().lines_lost > 0 {
                controller.request_shutdown(true);
            }
        }))
    }
}
