//! Runs the queries in one read transaction.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, Params, Row};
use seedsort_core::error::{Error, ErrorKind, PathContext, Result};
use seedsort_core::sorting::{LaneCounters, Lanes};
use seedsort_supervisor::Lot;

use super::notes::build_notes;
use super::rows::{
    AlarmRow, AuditRow, LaneTestRow, LotRecord, LotRow, LotSettingsRow, PeriodCounts,
};
use crate::backlog::{get_backlog_path, list_lots, read_events};
use crate::database::{check_version, find_committed_batches, parse_json_column};
use crate::event::QueuedEvent;
use crate::lock;

/// Maximum number of periods in a lot's time series.
const MAX_PERIODS: i64 = 48;
/// Maximum number of rows in one page of history, and of alarms or changes in a `LotRecord`.
pub const MAX_EVENTS: u32 = 2_000;
/// Excludes unnamed lots with no kernels.
const IS_USED_LOT_SQL: &str = "(kernels > 0 OR name != '')";
/// A lane fails its test if it rejects less than this percentage of its kernels.
const MIN_LANE_REJECT_PERCENT: u64 = 98;
/// A lane with fewer kernels than this counts as untested.
const MIN_LANE_KERNEL_COUNT: u64 = 3;

/// Selects a page of rows, newest first.
#[derive(Debug, Clone, Copy, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pagination {
    /// Exclusive upper bound on the row ID.
    pub before: i64,
    /// Maximum number of rows.
    pub limit: u32,
    /// Restricts alarms and changes to the lot with this ID.
    pub lot: Option<i64>,
}

impl Default for Pagination {
    fn default() -> Self {
        Self { before: i64::MAX, limit: 50, lot: None }
    }
}

/// A read-only snapshot of the history database and its backlog.
pub struct HistoryReader {
    connection: Connection,
    path: PathBuf,
    is_daemon_running: bool,
    format_version: usize,
    backlog: Vec<QueuedEvent>,
}

impl HistoryReader {
    /// Opens the database at `path` in one read transaction, so that all queries are consistent.
    pub fn open(path: &Path) -> Result<Self> {
        let no_history_error = || {
            Error::new(
                ErrorKind::NotFound,
                "there is no history database yet",
                "run the line once, with this release",
            )
            .at(path)
        };
        if !path.exists() {
            return Err(no_history_error());
        }
        let is_daemon_running = lock::is_locked(&lock::get_lock_path(path));
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
            .with_read_context(path)?;
        connection.execute_batch("BEGIN").with_read_context(path)?;
        let format_version = check_version(&connection, path)?;
        if format_version == 0 {
            return Err(no_history_error());
        }
        let mut backlog = read_events(&get_backlog_path(path))?;
        if format_version >= 2 {
            let batch_ids =
                find_committed_batches(&connection, &backlog).with_read_context(path)?;
            backlog.retain(|event| !batch_ids.contains(&event.batch_id));
        }
        Ok(Self { connection, path: path.to_owned(), is_daemon_running, format_version, backlog })
    }

    /// Describes each lot whose newest counts are in the backlog file and not yet in the database.
    pub fn describe_backlog(&self) -> Vec<String> {
        let lots = list_lots(&self.backlog).into_iter();
        lots.map(|lot| format!("Not yet in the database: {}.", lot.snapshot)).collect()
    }

    /// Lists lots, newest first. Omits unnamed lots with no kernels, such as a line's initial lot.
    pub fn list_lots(&self, pagination: Pagination) -> Result<Vec<LotRow>> {
        self.query_lots(
            &format!("id < ? AND {IS_USED_LOT_SQL} ORDER BY id DESC LIMIT ?"),
            (pagination.before, pagination.limit),
        )
    }

    /// Returns the first ended lot whose ID exceeds `id`. Skips unnamed lots with no kernels.
    pub fn find_next_ended_lot(&self, id: i64) -> Result<Option<LotRow>> {
        let condition =
            format!("id > ? AND ended IS NOT NULL AND {IS_USED_LOT_SQL} ORDER BY id LIMIT 1");
        Ok(self.query_lots(&condition, [id])?.pop())
    }

    /// Returns the ID of the newest lot, or 0 if there is none.
    pub fn get_current_lot_id(&self) -> Result<i64> {
        Ok(self.query_lots("true ORDER BY id DESC LIMIT 1", [])?.pop().map_or(0, |lot| lot.id))
    }

    /// Returns the lots whose name equals the trimmed `name`, oldest first.
    pub fn find_lots_by_name(&self, name: &str) -> Result<Vec<LotRow>> {
        self.query_lots("name = ? ORDER BY id", [name.trim()])
    }

    /// Returns the complete record of lot `id`, or `None` if it does not exist.
    pub fn get_lot_record(&self, id: i64) -> Result<Option<LotRecord>> {
        let Some(row) = self.query_lots("id = ?", [id])?.pop() else { return Ok(None) };
        let periods = "SELECT 60 * (first + (minute - first) / step * step) AS start, step, sum(kernels), sum(rejected), sum(missed)
            FROM counts, (SELECT min(minute) AS first, (max(minute) - min(minute)) / ?2 + 1 AS step FROM counts WHERE lot = ?1)
            WHERE lot = ?1 GROUP BY start ORDER BY start";
        let periods = self.query_rows(periods, (id, MAX_PERIODS), |row| {
            let (unix_s, duration_minutes, kernels, rejected, missed) = row.try_into()?;
            Ok(PeriodCounts { unix_s, duration_minutes, kernels, rejected, missed })
        })?;
        let pagination = Pagination { limit: MAX_EVENTS, lot: Some(id), ..Pagination::default() };
        let settings = self.list_lot_settings(id)?;
        let alarms = self.list_alarms(pagination)?;
        let changes = self.list_changes(pagination)?;
        let are_alarms_pruned = self.is_pruned("alarms", id)?;
        let are_changes_pruned = self.is_pruned("changes", id)?;
        Ok(Some(LotRecord {
            row,
            settings,
            periods,
            alarms,
            changes,
            are_alarms_pruned,
            are_changes_pruned,
        }))
    }

    /// Returns whether retention has deleted rows of `table`, and left none older than `lot_id`.
    fn is_pruned(&self, table: &str, lot_id: i64) -> Result<bool> {
        let sql = format!("SELECT id > 1 AND ifnull(lot, 0) >= ? FROM {table} ORDER BY id LIMIT 1");
        Ok(self.query_rows(&sql, [lot_id], |row| row.get(0))?.pop().unwrap_or(false))
    }

    /// Lists the settings of lot `lot_id`, in order of first use.
    pub fn list_lot_settings(&self, lot_id: i64) -> Result<Vec<LotSettingsRow>> {
        let sql = "SELECT recipe, recipe_sha256, model_sha256, sensitivity, kernels FROM settings WHERE lot = ? ORDER BY id";
        self.query_rows(sql, [lot_id], |row| {
            let (recipe, recipe_sha256, model_sha256, sensitivity, kernels) = row.try_into()?;
            Ok(LotSettingsRow { recipe, recipe_sha256, model_sha256, sensitivity, kernels })
        })
    }

    /// Lists alarm events, newest first.
    pub fn list_alarms(&self, pagination: Pagination) -> Result<Vec<AlarmRow>> {
        self.query_page(
            "id, time, name, priority, event, cause, who FROM alarms",
            pagination,
            |row| {
                let (id, time, name, priority, event, cause, actor) = row.try_into()?;
                Ok(AlarmRow { id, time, name, priority, event, cause, actor })
            },
        )
    }

    /// Lists audited changes, newest first.
    pub fn list_changes(&self, pagination: Pagination) -> Result<Vec<AuditRow>> {
        self.query_page("id, time, who, what, refusal FROM changes", pagination, |row| {
            let (id, time, actor, description, error) = row.try_into()?;
            Ok(AuditRow { id, time, actor, description, error })
        })
    }

    /// Lists and evaluates lane tests, newest first. Ignores `pagination.lot`.
    pub fn list_lane_tests(&self, pagination: Pagination) -> Result<Vec<LaneTestRow>> {
        self.query_page(
            "id, time, who, whole, found, lanes FROM lane_tests",
            Pagination { lot: None, ..pagination },
            evaluate_lane_test,
        )
    }

    fn query_lots(&self, condition: &str, parameters: impl Params) -> Result<Vec<LotRow>> {
        let belt_columns = match self.format_version {
            1 => "NULL AS belt_empty, 0 AS loaded_interruptions, 0 AS empty_interruptions",
            _ => "belt_empty, loaded_interruptions, empty_interruptions",
        };
        let sql = format!(
            "SELECT id, ended, interruptions, running, {belt_columns}, lot FROM lots WHERE {condition}"
        );
        let queued_lots = list_lots(&self.backlog);
        self.query_rows(&sql, parameters, |row| {
            let total_count: u32 = row.get("interruptions")?;
            let loaded_count: u32 = row.get("loaded_interruptions")?;
            let empty_count: u32 = row.get("empty_interruptions")?;
            let running: bool = row.get("running")?;
            let belt_empty: Option<bool> = row.get("belt_empty")?;
            let lot: Lot = parse_json_column(row, "lot")?;
            // With a backlog, `running` is stale: `RunEnded` may be among the queued events.
            let was_killed = running && !self.is_daemon_running && self.backlog.is_empty();
            let interruptions = total_count + u32::from(was_killed);
            let mut lot_row = LotRow {
                id: row.get("id")?,
                has_backlog: queued_lots
                    .iter()
                    .any(|queued| queued.snapshot.lot.started_at == lot.started_at),
                lot,
                ended: row.get("ended")?,
                interrupted: interruptions > 0,
                interruptions,
                loaded_interruptions: loaded_count
                    + u32::from(was_killed && belt_empty == Some(false)),
                empty_interruptions: empty_count
                    + u32::from(was_killed && belt_empty == Some(true)),
                notes: Vec::new(),
            };
            lot_row.notes = build_notes(&lot_row);
            Ok(lot_row)
        })
    }

    fn query_page<T>(
        &self,
        columns: &str,
        pagination: Pagination,
        map_row: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let lot_filter =
            pagination.lot.map_or(String::new(), |lot_id| format!("AND lot = {lot_id}"));
        let sql = format!("SELECT {columns} WHERE id < ? {lot_filter} ORDER BY id DESC LIMIT ?");
        self.query_rows(&sql, (pagination.before, pagination.limit.min(MAX_EVENTS)), map_row)
    }

    fn query_rows<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        map_row: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let run_query = || {
            self.connection
                .prepare_cached(sql)?
                .query_map(parameters, map_row)?
                .collect::<rusqlite::Result<_>>()
        };
        run_query().with_read_context(&self.path)
    }
}

/// Reads a row of the `lane_tests` table, and derives its result.
fn evaluate_lane_test(row: &Row<'_>) -> rusqlite::Result<LaneTestRow> {
    let lanes: Lanes = parse_json_column(row, "lanes")?;
    let is_complete: bool = row.get("whole")?;
    let bad_kernel_count: Option<u32> = row.get("found")?;
    let filter_lanes = |predicate: fn(LaneCounters) -> bool| -> Vec<_> {
        (0..lanes.0.len()).filter(|&lane| predicate(lanes.0[lane])).collect()
    };
    // An abort closes the valves, so misses in an incomplete test do not fail a lane.
    let failed_lanes = if is_complete {
        filter_lanes(|lane| 100 * lane.rejected < MIN_LANE_REJECT_PERCENT * lane.kernels)
    } else {
        Vec::new()
    };
    let untested_lanes = filter_lanes(|lane| lane.kernels < MIN_LANE_KERNEL_COUNT);
    let result = match bad_kernel_count {
        _ if !is_complete => "incomplete",
        _ if !failed_lanes.is_empty() => "failed",
        Some(1..) => "failed",
        _ if !untested_lanes.is_empty() => "incomplete",
        Some(0) => "passed",
        None => "unconfirmed",
    };
    Ok(LaneTestRow {
        id: row.get("id")?,
        time: row.get("time")?,
        actor: row.get("who")?,
        lanes,
        is_complete,
        failed_lanes,
        untested_lanes,
        bad_kernel_count,
        result,
    })
}
