//! The SQLite history database: schema migrations and all writes.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, Transaction, params};
use rusqlite_migration::{M, Migrations};
use seedsort_core::error::{Error, ErrorKind, PathContext, Result, check_format_version};
use seedsort_supervisor::Lot;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::StoreConfig;
use super::event::{Event, LotSnapshot, QueuedEvent, to_unix_minute};

/// Never edit a released migration; append a new one.
const MIGRATIONS: &[M<'_>] =
    &[M::up(include_str!("schema-1.sql")), M::up(include_str!("schema-2.sql"))];
const APPLICATION_ID: u32 = u32::from_be_bytes(*b"seed");
const CURRENT_LOT_ID_SQL: &str = "(SELECT max(id) FROM lots)";

/// A read-write connection to the history database.
pub(super) struct Database(Connection);

/// Formats `time` at a fixed width, so that lexicographic order is chronological order.
fn format_timestamp(time: Timestamp) -> String {
    format!("{time:.3}")
}

/// Formats a lot's start time with nanosecond precision, which makes it a unique key.
fn format_lot_key(start_time: Timestamp) -> String {
    format!("{start_time:.9}")
}

/// Deserialises the JSON in `column` of `row`.
pub(super) fn parse_json_column<T: DeserializeOwned>(
    row: &Row<'_>,
    column: &str,
) -> rusqlite::Result<T> {
    serde_json::from_value(row.get(column)?)
        .map_err(|cause| rusqlite::types::FromSqlError::Other(cause.into()).into())
}

/// Returns the schema version, or 0 for an empty database. Fails if the file belongs to another
/// application or has a newer version than this release supports.
pub(super) fn check_version(connection: &Connection, path: &Path) -> Result<usize> {
    let sql = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    let (application_id, version, schema_object_count): (i64, usize, usize) = connection
        .query_row(sql, [], |row| row.try_into())
        .map_err(|cause| {
            Error::from_source(
                ErrorKind::Storage,
                "it cannot be opened as a database",
                cause,
                "restore it, or set store.path to another file",
            )
        })
        .map_err(|error| error.at(path))?;
    if application_id != i64::from(APPLICATION_ID) && schema_object_count > 0 {
        return Err(Error::new(
            ErrorKind::Storage,
            "it is another program's database",
            "set store.path to another file",
        )
        .at(path));
    }
    // Version 0 is a new database, to which no migration has been applied.
    check_format_version(version.max(1), MIGRATIONS.len()).map_err(|error| error.at(path))?;
    Ok(version)
}

impl Database {
    /// Opens or creates the database at `path`, and applies pending migrations.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let mut connection = Connection::open(path).with_write_context(path)?;
        check_version(&connection, path)?;
        let pragmas =
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
            PRAGMA journal_size_limit = 8000000";
        connection.execute_batch(pragmas).with_write_context(path)?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut connection).with_write_context(path)?;
        Ok(Self(connection))
    }

    /// Returns the lot with the highest ID, if any.
    pub(crate) fn get_newest_lot(&self) -> rusqlite::Result<Option<Lot>> {
        let sql = "SELECT lot FROM lots ORDER BY id DESC";
        self.0.query_row(sql, [], |row| parse_json_column(row, "lot")).optional()
    }

    /// Returns whether a lot with the same start time as `lot` is stored.
    pub(crate) fn contains_lot(&self, lot: &Lot) -> rusqlite::Result<bool> {
        self.0
            .prepare("SELECT 1 FROM lots WHERE began = ?")?
            .exists([lot.started_at.map(format_lot_key)])
    }

    /// Returns the batch IDs of `events` that an earlier transaction has committed.
    pub(crate) fn find_committed_batches(
        &self,
        events: &[QueuedEvent],
    ) -> rusqlite::Result<Vec<i64>> {
        find_committed_batches(&self.0, events)
    }

    /// Commits `events` and applies retention, in one transaction. Set `record_batches` if the
    /// backlog file may contain any of `events`.
    pub(crate) fn commit_events(
        &mut self,
        events: &[QueuedEvent],
        config: &StoreConfig,
        record_batches: bool,
    ) -> rusqlite::Result<()> {
        let transaction = self.0.transaction()?;
        for QueuedEvent { time, event, .. } in events {
            write_event(&transaction, *time, event)?;
        }
        if record_batches {
            for batch_id in list_batch_ids(events) {
                transaction.execute(
                    "INSERT OR IGNORE INTO committed_batches VALUES (NULL, ?)",
                    [batch_id],
                )?;
            }
        }
        for table in ["lots", "counts", "alarms", "changes", "lane_tests"] {
            let max_rows = if table == "lots" { config.keep_lots } else { config.keep_rows };
            transaction.execute(
                &format!("DELETE FROM {table} WHERE id <= (SELECT max(id) FROM {table}) - ?"),
                [max_rows],
            )?;
        }
        transaction.commit()
    }
}

/// Returns the batch IDs of `events` that an earlier transaction has committed.
pub(super) fn find_committed_batches(
    connection: &Connection,
    events: &[QueuedEvent],
) -> rusqlite::Result<Vec<i64>> {
    let sql =
        "SELECT batch_id FROM committed_batches WHERE batch_id IN (SELECT value FROM json_each(?))";
    let mut statement = connection.prepare(sql)?;
    statement.query_map([json!(list_batch_ids(events))], |row| row.get(0))?.collect()
}

fn list_batch_ids(events: &[QueuedEvent]) -> BTreeSet<i64> {
    events.iter().map(|event| event.batch_id).collect()
}

fn write_event(
    transaction: &Transaction<'_>,
    time: Timestamp,
    event: &Event,
) -> rusqlite::Result<usize> {
    match event {
        Event::RunStarted => transaction.execute(
            &format!(
                "UPDATE lots SET running = 0, interruptions = interruptions + 1,
                     loaded_interruptions = loaded_interruptions + (belt_empty IS 0),
                     empty_interruptions = empty_interruptions + (belt_empty IS 1)
                 WHERE id = {CURRENT_LOT_ID_SQL} AND running"
            ),
            [],
        ),
        Event::RunEnded => transaction
            .execute(&format!("UPDATE lots SET running = 0 WHERE id = {CURRENT_LOT_ID_SQL}"), []),
        Event::Counts(snapshot) => write_counts(transaction, time, snapshot),
        Event::Alarm { name, priority, event, cause, actor } => transaction.execute(
            &format!("INSERT INTO alarms VALUES (NULL, {CURRENT_LOT_ID_SQL}, ?, ?, ?, ?, ?, ?)"),
            params![format_timestamp(time), name, priority, event, cause, actor],
        ),
        Event::Change { actor, description, error } => transaction.execute(
            &format!("INSERT INTO changes VALUES (NULL, {CURRENT_LOT_ID_SQL}, ?, ?, ?, ?)"),
            params![format_timestamp(time), actor, description, error],
        ),
        Event::LaneTest { actor, lanes, is_complete } => transaction.execute(
            "INSERT INTO lane_tests VALUES (NULL, ?, ?, ?, ?, NULL)",
            params![format_timestamp(time), actor, json!(lanes), is_complete],
        ),
        Event::LaneTestCount { test_id, bad_kernel_count } => transaction.execute(
            "UPDATE lane_tests SET found = ? WHERE id = ?",
            params![bad_kernel_count, test_id],
        ),
    }
}

/// Upserts the lot, and adds the increase in its counters since the last save to the rows for the
/// minute of `time` and for the snapshot's settings. A new lot ends the previous one.
fn write_counts(
    transaction: &Transaction<'_>,
    time: Timestamp,
    snapshot: &LotSnapshot,
) -> rusqlite::Result<usize> {
    let LotSnapshot { lot, recipe, recipe_sha256, model_sha256, sensitivity, belt_empty } =
        snapshot;
    let start_time = lot.started_at.unwrap_or(time);
    let stored = transaction.query_row(
        "SELECT id, lot FROM lots WHERE began = ?",
        [format_lot_key(start_time)],
        |row| Ok((row.get::<_, i64>("id")?, parse_json_column::<Lot>(row, "lot")?)),
    );
    let Some((lot_id, stored)) = stored.optional()? else {
        transaction.execute(
            &format!("UPDATE lots SET ended = ?, running = 0 WHERE id = {CURRENT_LOT_ID_SQL}"),
            [format_timestamp(start_time)],
        )?;
        return transaction.execute(
            "INSERT INTO lots (began, lot, belt_empty) VALUES (?, ?, ?)",
            params![format_lot_key(start_time), json!(lot), belt_empty],
        );
    };
    let delta = lot.counters.delta_since(&stored.counters);
    if delta.kernels > 0 {
        transaction.execute(
            "INSERT INTO counts VALUES (NULL, ?1, ?2, ?3, ?4, ?5) ON CONFLICT (lot, minute)
             DO UPDATE SET kernels = kernels + ?3, rejected = rejected + ?4, missed = missed + ?5",
            params![lot_id, to_unix_minute(time), delta.kernels, delta.rejected, delta.missed],
        )?;
        transaction.execute(
            "INSERT INTO settings VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT DO UPDATE SET kernels = kernels + ?6",
            params![
                lot_id,
                recipe,
                recipe_sha256,
                model_sha256,
                sensitivity.value(),
                delta.kernels
            ],
        )?;
    }
    transaction.execute(
        "UPDATE lots SET lot = ?, belt_empty = ?, running = 1 WHERE id = ?",
        params![json!(lot), belt_empty, lot_id],
    )
}

#[cfg(test)]
pub(crate) mod tests {
    use fastrand::Rng;
    use seedsort_supervisor::Status;

    use super::*;

    fn make_queued_event(event: Event) -> QueuedEvent {
        QueuedEvent { batch_id: 0, time: Timestamp::UNIX_EPOCH, event, is_persisted: false }
    }

    /// Returns the events of a lot that starts at `start_unix_s` and sorts 5 kernels with `recipe`.
    pub(crate) fn make_lot_events(start_unix_s: i64, name: &str, recipe: &str) -> [QueuedEvent; 2] {
        [0, 5].map(|kernel_count| {
            let mut status = Status::default();
            status.lot.name = name.to_owned();
            status.lot.started_at = Some(Timestamp::from_second(start_unix_s).unwrap());
            status.lot.counters.kernels = kernel_count;
            status.recipe.name = recipe.to_owned();
            make_queued_event(Event::Counts(Box::new(status.into())))
        })
    }

    fn query_column(database: &Database, sql: &str) -> Vec<String> {
        let mut statement = database.0.prepare(sql).unwrap();
        statement.query_map([], |row| row.get(0)).unwrap().map(|value| value.unwrap()).collect()
    }

    #[test]
    fn retention_keeps_the_newest_lots_regardless_of_their_start_times() {
        for seed in 0..5 {
            let mut rng = Rng::with_seed(seed);
            let config = StoreConfig { keep_lots: rng.u32(1..6), ..StoreConfig::default() };
            let mut database = Database::open(Path::new(":memory:")).unwrap();
            let mut names = Vec::new();
            for index in 0..10 {
                let name = format!("lot {index}");
                let events = make_lot_events(rng.i64(0..1 << 32), &name, "recipe");
                database.commit_events(&events, &config, false).unwrap();
                names.push(name);
                let expected = &names[names.len().saturating_sub(config.keep_lots as usize)..];
                for table in ["counts", "settings"] {
                    let sql = format!(
                        "SELECT ifnull(name, 'deleted lot') FROM {table} LEFT JOIN lots ON lots.id = {table}.lot ORDER BY lots.id"
                    );
                    assert_eq!(query_column(&database, &sql), expected, "seed {seed}, {table}");
                }
                assert_eq!(
                    query_column(&database, "SELECT name FROM lots ORDER BY id"),
                    expected,
                    "seed {seed}"
                );
            }
        }
    }

    #[test]
    fn retention_keeps_the_newest_rows() {
        let config = StoreConfig { keep_rows: 10, ..StoreConfig::default() };
        let mut database = Database::open(Path::new(":memory:")).unwrap();
        let descriptions: Vec<_> = (0..25).map(|index| format!("change {index}")).collect();
        for description in descriptions.clone() {
            let event = Event::Change { actor: "operator".to_owned(), description, error: None };
            database.commit_events(&[make_queued_event(event)], &config, false).unwrap();
        }
        assert_eq!(
            query_column(&database, "SELECT what FROM changes ORDER BY id"),
            descriptions[15..]
        );
    }
}
