//! The results of history queries, in the form that the API serializes.

use seedsort_core::sorting::Lanes;
use seedsort_supervisor::Lot;
use serde::Serialize;

/// A row of the `lots` table, with derived fields.
#[derive(Serialize)]
pub struct LotRow {
    /// Row ID; later lots have larger IDs.
    pub id: i64,
    /// Name, start time and counters.
    #[serde(flatten)]
    pub lot: Lot,
    /// End time in RFC 3339, UTC. `None` for the current lot.
    pub(crate) ended: Option<String>,
    /// Whether the daemon exited without an orderly shutdown during this lot.
    pub interrupted: bool,
    /// Number of exits without an orderly shutdown.
    pub(crate) interruptions: u32,
    /// Number of `interruptions` with seed on the belt.
    pub(crate) loaded_interruptions: u32,
    /// Number of `interruptions` with an empty belt. Format 1 did not record the belt state.
    pub(crate) empty_interruptions: u32,
    /// Whether the backlog file has newer records of this lot than the database.
    #[serde(skip)]
    pub(crate) has_backlog: bool,
    /// Caveats on the counts, as sentences for the report.
    pub notes: Vec<String>,
}

/// One combination of recipe and sensitivity that was used during a lot.
#[derive(Serialize)]
pub struct LotSettingsRow {
    /// Recipe name.
    pub recipe: String,
    /// SHA-256 of the recipe, in hexadecimal.
    pub(crate) recipe_sha256: String,
    /// SHA-256 of the model, in hexadecimal.
    pub(crate) model_sha256: String,
    /// Sensitivity, from 0 to 100.
    pub sensitivity: u8,
    /// Number of kernels sorted with these settings.
    pub kernels: u64,
}

/// Kernel counts in one period of a lot's time series.
#[derive(Serialize)]
pub(crate) struct PeriodCounts {
    /// Start of the period, in Unix seconds.
    pub unix_s: i64,
    /// Length of the period.
    #[serde(rename = "minutes")]
    pub duration_minutes: i64,
    /// Total number of kernels.
    pub kernels: u64,
    /// Number of rejected kernels.
    pub rejected: u64,
    /// Number of kernels that were due for ejection but had no confirmed blast.
    pub missed: u64,
}

/// A row of the `alarms` table: one state change of an alarm.
#[derive(Serialize)]
pub struct AlarmRow {
    /// Row ID; later rows have larger IDs.
    pub(crate) id: i64,
    /// Time of the event in RFC 3339, UTC.
    pub(crate) time: String,
    /// Alarm name.
    pub(crate) name: String,
    /// Alarm priority: `high`, `medium` or `low`.
    pub(crate) priority: String,
    /// Name of the state change.
    pub(crate) event: String,
    /// Description of the alarm condition.
    pub(crate) cause: String,
    /// The user or interface that caused the state change, if any.
    #[serde(rename = "who")]
    pub(crate) actor: Option<String>,
}

/// A row of the `changes` table: one audited command or action.
#[derive(Serialize)]
pub struct AuditRow {
    /// Row ID; later rows have larger IDs.
    pub(crate) id: i64,
    /// Time of the action in RFC 3339, UTC.
    pub(crate) time: String,
    /// The user or interface that requested the action.
    #[serde(rename = "who")]
    pub(crate) actor: String,
    /// The requested action.
    #[serde(rename = "what")]
    pub(crate) description: String,
    /// Cause of the failure. `None` if the action succeeded.
    #[serde(rename = "refusal")]
    pub(crate) error: Option<String>,
}

/// A row of the `lane_tests` table, with its evaluation.
#[derive(Serialize)]
pub struct LaneTestRow {
    /// Row ID; later tests have larger IDs.
    pub id: i64,
    /// Time at which the test was recorded, in RFC 3339, UTC.
    pub(crate) time: String,
    /// The user or interface that started the test.
    #[serde(rename = "who")]
    pub(crate) actor: String,
    /// Kernel counts by lane.
    pub(crate) lanes: Lanes,
    /// Whether the test ran for its full duration.
    #[serde(rename = "whole")]
    pub is_complete: bool,
    /// Indices of the lanes that rejected under 98% of their kernels. Empty unless `is_complete`.
    pub failed_lanes: Vec<usize>,
    /// Indices of the lanes with fewer than 3 kernels.
    pub(crate) untested_lanes: Vec<usize>,
    /// Number of bad kernels counted in the accepted product afterwards; `None` until it is
    /// entered. It is the only evidence that the blasts physically removed the kernels.
    #[serde(rename = "found")]
    pub(crate) bad_kernel_count: Option<u32>,
    /// `passed`, `failed`, `incomplete` or `unconfirmed`.
    pub result: &'static str,
}

/// The complete record of one lot, as used by its report.
#[derive(Serialize)]
pub struct LotRecord {
    /// Totals and notes.
    #[serde(flatten)]
    pub row: LotRow,
    /// Each combination of recipe and sensitivity, in order of first use.
    pub settings: Vec<LotSettingsRow>,
    /// Counts over time, oldest first.
    pub(crate) periods: Vec<PeriodCounts>,
    /// The latest `MAX_EVENTS` alarm events, newest first.
    pub(crate) alarms: Vec<AlarmRow>,
    /// The latest `MAX_EVENTS` changes, newest first.
    pub(crate) changes: Vec<AuditRow>,
    /// Whether `store.keep_rows` may have deleted some of this lot's alarms.
    #[serde(skip)]
    pub(crate) are_alarms_pruned: bool,
    /// Whether `store.keep_rows` may have deleted some of this lot's changes.
    #[serde(skip)]
    pub(crate) are_changes_pruned: bool,
}
