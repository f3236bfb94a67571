//! The status snapshot of a running line, shared by all readers.

use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use seedsort_core::recipe::Sensitivity;
use seedsort_core::sorting::{Lanes, SortCounters};
use seedsort_core::vision::IlluminationStatus;
use serde::{Deserialize, Serialize};

use super::reject_rate::RATE_WINDOW_KERNELS;
use super::{Alarm, AlarmKind, RestartState, State, StopCode, StopReason, WindowStatistics};

/// The current lot and its counters.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Lot {
    /// Name given by the operator. Empty if the lot is unnamed.
    pub name: String,
    /// Whether any of the lot was fed during a dry run.
    pub dry: bool,
    /// Counters of the lot, excluding test runs.
    #[serde(flatten)]
    pub counters: SortCounters,
    /// Per-lane counters of the lot.
    #[serde(default)]
    pub lanes: Lanes,
    /// Start time, which also distinguishes lots that have the same name.
    #[serde(rename = "began")]
    pub started_at: Option<Timestamp>,
}

/// A timed feed whose seed is not counted in the lot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestRunKind {
    /// Records all bands of one class of seed, without blasts, for training.
    Sample,
    /// Feeds known bad seed, with blasts, to test each lane.
    LaneTest,
}

/// What started a recording.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum RecordingTrigger {
    /// A `record` command.
    Demand,
    /// A fault or an automatic hold.
    Fault {
        /// The stop reason's code.
        code: StopCode,
    },
    /// A `sample` command.
    Sample {
        /// Name of the product.
        product: String,
        /// Class label of the seed.
        class: String,
    },
}

/// A recording in progress.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ActiveRecording {
    /// Sequence number within this run, from 1.
    pub number: u64,
    /// What started the recording.
    #[serde(flatten)]
    pub trigger: RecordingTrigger,
    /// End time on the clock of `Status::seconds`. `None` for a sample, which ends when its seed
    /// has passed.
    pub(crate) until_s: Option<f64>,
}

/// Identifies the recipe that the pipeline is using.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ActiveRecipe {
    /// Name of the recipe.
    pub name: String,
    /// Path from which the recipe was loaded.
    pub path: PathBuf,
    /// Index in `line.toml`, where `recipe` is 0. `None` if the recipe is not listed there.
    pub number: Option<u16>,
    /// SHA-256 of the recipe file.
    pub recipe_sha256: String,
    /// SHA-256 of the model.
    pub model_sha256: String,
}

/// A snapshot of the state, counters and alarms of a running line.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The PackML state.
    pub state: State,
    /// Why the line is aborted, held or suspended.
    #[serde(rename = "notice")]
    pub stop_reason: Option<StopReason>,
    /// A fault that would prevent a start now.
    #[serde(rename = "trouble")]
    pub blocking_fault: Option<StopReason>,
    /// Whether maintenance mode is on.
    pub maintenance: bool,
    /// Whether kernels are counted without blasts.
    pub dry_run: bool,
    /// The feed permit output.
    pub feed_permit: bool,
    /// Whether the seed now leaving the nozzles is verified as sorted.
    pub product_ok: bool,
    /// Whether the feed is off and all fed seed has passed the nozzles.
    pub belt_empty: bool,
    /// The current estimate of the belt speed.
    pub belt_speed_mm_s: f64,
    /// The device's inputs, as a mask of `firmware_interface::message::input` bits.
    pub inputs: u16,
    /// Illumination measured on the white strip. `None` without a strip or valid references.
    pub light: Option<IlluminationStatus>,
    /// Fraction of the last 200 kernels that were sent to the reject outlet.
    pub reject_rate: f64,
    /// The current lot.
    pub lot: Lot,
    /// The active recipe.
    pub recipe: ActiveRecipe,
    /// The active sensitivity.
    pub sensitivity: Sensitivity,
    /// Sliding-window statistics, filled in by `StatusMonitor`.
    pub recent: WindowStatistics,
    /// Alarms, most urgent first, filled in by `StatusMonitor`.
    pub alarms: Vec<Alarm>,
    /// The test run in progress.
    #[serde(rename = "trial")]
    pub test_run: Option<TestRunKind>,
    /// The recording in progress.
    pub recording: Option<ActiveRecording>,
    /// Counters since this process started.
    pub total: SortCounters,
    /// Number of times that each valve has opened, over all runs of this line.
    pub valve_cycles: Vec<u64>,
    /// The control loop's time. It stops advancing if the control loop stalls.
    pub seconds: f64,
    /// Written only to the state file.
    #[serde(skip)]
    pub restart: RestartState,
}

impl Status {
    /// Returns whether the alarm `name` is active, even if it is shelved.
    pub fn has_alarm(&self, name: AlarmKind) -> bool {
        self.alarms.iter().any(|alarm| alarm.name == name && alarm.active)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flags = [(self.maintenance, ", in maintenance"), (self.dry_run, ", dry run")];
        let flags = join_set_flags(&flags);
        writeln!(f, "state         {}{flags}", self.state)?;
        let other_fault = self.blocking_fault.as_ref().filter(|fault| {
            self.stop_reason.as_ref().is_none_or(|stop_reason| stop_reason.code != fault.code)
        });
        for (label, stop_reason) in
            [("because", self.stop_reason.as_ref()), ("trouble", other_fault)]
        {
            if let Some(stop_reason) = stop_reason {
                writeln!(f, "{}", stop_reason.format_rows(label))?;
            }
        }
        for Alarm { name, priority, active, acknowledged, shelved_s, error, .. } in &self.alarms {
            let flags = [
                (!active, ", gone"),
                (!acknowledged, ", unacknowledged"),
                (shelved_s.is_some(), ", shelved"),
            ];
            writeln!(
                f,
                "alarm         {name} ({priority}{}): {}",
                join_set_flags(&flags),
                error.cause()
            )?;
        }
        let format_on_off = |is_on: bool| if is_on { "on" } else { "off" };
        writeln!(f, "feed permit   {}", format_on_off(self.feed_permit))?;
        writeln!(f, "product_ok    {}", format_on_off(self.product_ok))?;
        writeln!(
            f,
            "belt          {:.0} mm/s, {}",
            self.belt_speed_mm_s,
            if self.belt_empty { "empty" } else { "loaded" }
        )?;
        if let Some(IlluminationStatus { intensity_ratio, needs_white }) = self.light {
            let advice = if needs_white { "; take a new white reference" } else { "" };
            writeln!(
                f,
                "lamp          {:.0}% of the white reference{advice}",
                100.0 * intensity_ratio
            )?;
        }
        writeln!(f, "recipe        {}", self.recipe.name)?;
        writeln!(f, "sensitivity   {}", self.sensitivity.value())?;
        writeln!(
            f,
            "reject rate   {:.1}% of the last {RATE_WINDOW_KERNELS} kernels",
            100.0 * self.reject_rate
        )?;
        let name = if self.lot.name.is_empty() { "unnamed" } else { &self.lot.name };
        writeln!(f, "lot           {name}{}", if self.lot.dry { ", with a dry run" } else { "" })?;
        self.lot.counters.fmt(f)
    }
}

fn join_set_flags(flags: &[(bool, &str)]) -> String {
    flags.iter().filter(|(is_set, _)| *is_set).map(|(_, text)| *text).collect()
}
