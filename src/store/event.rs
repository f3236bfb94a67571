//! The stored form of each `HistoryEvent`, shared by the database and the backlog file.

use std::fmt;

use jiff::Timestamp;
use seedsort_core::recipe::Sensitivity;
use seedsort_core::sorting::{Lanes, SortCounters};
use seedsort_supervisor::{AlarmEvent, HistoryEvent, Lot, Status};
use serde::{Deserialize, Serialize};

use super::local_time::format_local_time;

/// A lot's counters, and the settings that were active when they were captured.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LotSnapshot {
    /// Name, start time and counters.
    pub lot: Lot,
    /// Recipe name.
    pub recipe: String,
    /// SHA-256 of the recipe, in hexadecimal.
    pub recipe_sha256: String,
    /// SHA-256 of the model, in hexadecimal.
    pub model_sha256: String,
    /// The active sensitivity.
    pub sensitivity: Sensitivity,
    /// Whether the belt carried no seed.
    pub belt_empty: bool,
}

/// One write to the history database.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event {
    /// The daemon started. If the previous run has no `RunEnded`, its lot is marked interrupted.
    RunStarted,
    /// The daemon shut down in an orderly way.
    RunEnded,
    /// The current lot's counters.
    Counts(Box<LotSnapshot>),
    /// A state change of an alarm.
    Alarm {
        /// Alarm name.
        name: String,
        /// Alarm priority: `high`, `medium` or `low`.
        priority: String,
        /// Name of the state change.
        event: String,
        /// Description of the alarm condition.
        cause: String,
        /// The user or interface that caused the state change, if any.
        actor: Option<String>,
    },
    /// An audited command or action.
    Change {
        /// The user or interface that requested the action.
        actor: String,
        /// The requested action.
        description: String,
        /// Cause of the failure. `None` if the action succeeded.
        error: Option<String>,
    },
    /// The end of a lane test.
    LaneTest {
        /// The user or interface that started the test.
        actor: String,
        /// Kernel counts by lane.
        lanes: Lanes,
        /// Whether the test ran for its full duration.
        is_complete: bool,
    },
    /// The manual count that confirms a lane test.
    LaneTestCount {
        /// Row ID in the `lane_tests` table.
        test_id: i64,
        /// Number of bad kernels counted in the accepted product.
        bad_kernel_count: u32,
    },
}

/// An event in the backlog.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct QueuedEvent {
    /// Shared by the events of one run between two commits. The database stores it, so that a
    /// backlog file that outlives its commit is not applied twice.
    pub batch_id: i64,
    /// Time at which the event was submitted.
    pub time: Timestamp,
    /// The data to write.
    pub event: Event,
    /// Whether the backlog file holds this event.
    #[serde(skip)]
    pub is_persisted: bool,
}

impl QueuedEvent {
    /// Returns the snapshot of a `Counts` event.
    pub(crate) fn as_snapshot(&self) -> Option<&LotSnapshot> {
        match &self.event {
            Event::Counts(snapshot) => Some(snapshot),
            _ => None,
        }
    }

    /// Returns whether the event is `RunStarted` or `RunEnded`.
    pub(crate) fn is_run_marker(&self) -> bool {
        matches!(self.event, Event::RunStarted | Event::RunEnded)
    }
}

impl LotSnapshot {
    /// Returns whether the lot's start time, both hashes and the sensitivity equal `other`'s.
    pub(crate) fn has_same_lot_and_settings(&self, other: &Self) -> bool {
        self.lot.started_at == other.lot.started_at
            && self.recipe_sha256 == other.recipe_sha256
            && self.model_sha256 == other.model_sha256
            && self.sensitivity == other.sensitivity
    }
}

impl From<Status> for LotSnapshot {
    fn from(status: Status) -> Self {
        Self {
            lot: status.lot,
            recipe: status.recipe.name,
            recipe_sha256: status.recipe.recipe_sha256,
            model_sha256: status.recipe.model_sha256,
            sensitivity: status.sensitivity,
            belt_empty: status.belt_empty,
        }
    }
}

impl From<HistoryEvent> for Event {
    fn from(history_event: HistoryEvent) -> Self {
        match history_event {
            HistoryEvent::Counts(status) => Self::Counts(Box::new((*status).into())),
            HistoryEvent::Alarm { event: AlarmEvent { name, event, cause }, actor } => {
                Self::Alarm {
                    name: name.to_string(),
                    priority: name.priority().to_string(),
                    event: event.to_owned(),
                    cause,
                    actor,
                }
            }
            HistoryEvent::Change { actor, description, error } => Self::Change {
                actor,
                description,
                error: error.map(|error| error.cause().to_owned()),
            },
            HistoryEvent::LaneTest { actor, lanes, is_complete } => {
                Self::LaneTest { actor, lanes, is_complete }
            }
            HistoryEvent::LaneTestResidue { test_id, kernel_count } => {
                Self::LaneTestCount { test_id, bad_kernel_count: kernel_count }
            }
        }
    }
}

/// Returns the whole minutes since the Unix epoch, which is the resolution of the `counts` table.
pub(crate) fn to_unix_minute(time: Timestamp) -> i64 {
    time.as_second() / 60
}

/// One line that identifies the lot and gives its counts, for logs and errors.
impl fmt::Display for LotSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let SortCounters { kernels, accepted, rejected, missed, unsorted_mm, .. } =
            self.lot.counters;
        write!(
            f,
            "lot {:?}, began {}: {kernels} kernels, {accepted} accepted, {rejected} rejected, \
             {missed} missed, {:.0} mm unsorted{}; last recipe {:?} at sensitivity {}",
            self.lot.name,
            format_local_time(self.lot.started_at),
            unsorted_mm.ceil(),
            if self.lot.dry { ", dry run" } else { "" },
            self.recipe,
            self.sensitivity.value(),
        )
    }
}
