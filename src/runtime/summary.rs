//! The summary of a run: counters, latency and the simulator's ground truth.

use std::fmt;
use std::time::Duration;

use az::SaturatingAs;
use hdrhistogram::Histogram;
use seedsort_core::error::Error;
use seedsort_core::sorting::{SortCounters, format_count_with_percent};
use seedsort_devices::simulator::GroundTruth;
use seedsort_inference::Engine;
use seedsort_supervisor::{State, StopReason};
use serde::{Serialize, Serializer};

/// Histogram of the time from the arrival of a kernel's closing scan line to its inference result,
/// in microseconds.
#[derive(Debug, Clone)]
pub struct LatencyHistogram(Histogram<u64>);

impl Default for LatencyHistogram {
    fn default() -> Self {
        const HOUR_US: u64 = 3_600_000_000;
        Self(Histogram::new_with_max(HOUR_US, 3).expect("valid bounds"))
    }
}

impl LatencyHistogram {
    /// Adds one sample. Values outside the histogram's range are clamped.
    pub(crate) fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_micros().saturating_as());
    }

    /// Returns the latency at `quantile` (0 to 1).
    pub fn quantile(&self, quantile: f64) -> Duration {
        Duration::from_micros(self.0.value_at_quantile(quantile))
    }

    fn get_percentiles_us(&self) -> [(&'static str, u64); 4] {
        let percentiles = [("p50", 0.5), ("p99", 0.99), ("p999", 0.999), ("max", 1.0)];
        percentiles.map(|(name, quantile)| (name, self.0.value_at_quantile(quantile)))
    }
}

impl Serialize for LatencyHistogram {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.get_percentiles_us())
    }
}

impl fmt::Display for LatencyHistogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percentiles = self.get_percentiles_us().map(|(name, us)| format!("{name} {us}"));
        writeln!(f, "latency, us   {}", percentiles.join(", "))
    }
}

/// The result of a run, as `run`, `demo` and `replay` print it.
#[derive(Debug, Serialize)]
pub struct RunSummary {
    /// Scan line and kernel counts.
    #[serde(flatten)]
    pub counters: SortCounters,
    /// Whether blasts were sent. If not, each kernel's outcome is only its decision.
    pub air: bool,
    /// Elapsed real time.
    pub(crate) seconds: f64,
    /// The inference engine that was used.
    pub(crate) engine: Engine,
    /// Inference latency, serialised as percentiles.
    pub latency_us: LatencyHistogram,
    /// The final PackML state. `None` for a replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) state: Option<State>,
    /// Unix time at which scan line 0 was exposed. `None` unless the run was in real time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) first_line_unix_s: Option<f64>,
    /// The simulator's ground truth, if the line is simulated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) truth: Option<GroundTruth>,
    /// The hold that was active when the run ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<StopReason>,
    /// The fault that ended the run or occurred at shutdown. The counters are valid either way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Error>,
}

impl RunSummary {
    /// Creates a summary in which all optional fields are `None`.
    pub fn new(
        counters: SortCounters,
        has_used_air: bool,
        seconds: f64,
        engine: Engine,
        latency_us: LatencyHistogram,
    ) -> Self {
        Self {
            counters,
            air: has_used_air,
            seconds,
            engine,
            latency_us,
            state: None,
            first_line_unix_s: None,
            truth: None,
            hold: None,
            fault: None,
        }
    }
}

impl fmt::Display for RunSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.counters.fmt(f)?;
        if !self.air {
            writeln!(f, "air           none was used: each outcome is the decision")?;
        }
        if let Some(hold) = &self.hold {
            writeln!(f, "{}", hold.format_rows("feed held"))?;
        }
        self.latency_us.fmt(f)?;
        writeln!(f, "engine        {}", self.engine)?;
        writeln!(f, "seconds       {:.2}", self.seconds)?;
        if let Some(ground_truth) = self.truth {
            writeln!(f, "\nSimulator ground truth, from where the air hit:")?;
            writeln!(
                f,
                "bad removed   {} of {}",
                format_count_with_percent(ground_truth.bad_removed, ground_truth.bad),
                ground_truth.bad
            )?;
            writeln!(
                f,
                "good lost     {} of {}",
                format_count_with_percent(ground_truth.good_lost, ground_truth.good),
                ground_truth.good
            )?;
            if ground_truth.graded > 0 {
                writeln!(f, "graded        {:>9}", ground_truth.graded)?;
            }
        }
        Ok(())
    }
}
