//! Ended lots that the broker has not acknowledged: the database rows after a persistent cursor.

use std::path::{Path, PathBuf};

use seedsort_core::error::Result;
use seedsort_store::history::HistoryReader;
use seedsort_store::state;
use serde::{Deserialize, Serialize};
use serde_json::json;

const FILE_NAME: &str = "mqtt.json";

/// The contents of `mqtt.json` in the state directory.
#[derive(Serialize, Deserialize)]
pub(crate) struct PublishCursor {
    /// Sparkplug's `bdSeq` for the next connection.
    #[serde(rename = "session")]
    pub next_bd_seq: u8,
    /// The broker has acknowledged every lot up to and including this ID.
    #[serde(rename = "lot")]
    pub last_acknowledged_lot_id: i64,
}

/// Reads unsent lots from the history database.
pub(crate) struct Outbox {
    /// Publication progress. `save_cursor` persists it.
    pub cursor: PublishCursor,
    path: PathBuf,
    database_path: PathBuf,
}

/// Fails if the cursor file in `state_directory` is corrupt or unreadable.
pub(crate) fn validate_state(state_directory: &Path) -> Result<()> {
    load_cursor(&state_directory.join(FILE_NAME)).map(drop)
}

fn load_cursor(path: &Path) -> Result<Option<PublishCursor>> {
    state::load_json(
        path,
        "restore it; or delete it, in which case unsent lots are never published",
    )
}

impl Outbox {
    /// Loads the cursor. If there is none, or it is beyond the database's last ended lot,
    /// publication starts with the current lot.
    pub(crate) fn open(state_directory: &Path, database_path: &Path) -> Result<Self> {
        let path = state_directory.join(FILE_NAME);
        let stored = load_cursor(&path)?;
        let last_ended_lot_id = HistoryReader::open(database_path)
            .and_then(|history| history.get_current_lot_id())
            .ok()
            .map(|id| id - 1);
        let mut cursor = stored.unwrap_or(PublishCursor {
            next_bd_seq: 0,
            last_acknowledged_lot_id: last_ended_lot_id.unwrap_or(0),
        });
        cursor.last_acknowledged_lot_id =
            cursor.last_acknowledged_lot_id.min(last_ended_lot_id.unwrap_or(i64::MAX));
        let outbox = Self { cursor, path, database_path: database_path.to_owned() };
        outbox.save_cursor();
        Ok(outbox)
    }

    /// Returns the ID and JSON record of the oldest unsent lot. Returns `None` if there is none, or
    /// on a database error, which has a separate alarm.
    pub(crate) fn read_next_lot(&self) -> Option<(i64, String)> {
        let history = HistoryReader::open(&self.database_path).ok()?;
        let lot = history.find_next_ended_lot(self.cursor.last_acknowledged_lot_id).ok()??;
        let mut record = json!(lot);
        record["settings"] = json!(history.list_lot_settings(lot.id).ok()?);
        Some((lot.id, record.to_string()))
    }

    /// Persists the cursor. A failure is logged, and a restart then publishes some lots again.
    pub(crate) fn save_cursor(&self) {
        state::save_json(&self.path, &self.cursor)
            .unwrap_or_else(|error| tracing::warn!("{error}"));
    }
}
