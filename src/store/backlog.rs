//! Events that are not yet committed to the database, and the preallocated file that preserves
//! them across a restart while the database is unwritable.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use seedsort_core::error::{Error, ErrorKind, PathContext, Result, check_format_version};
use seedsort_core::limits;
use seedsort_io::atomic_write::{replace_reserved_file, reserve_space};
use serde::Deserialize;

use super::event::{Event, LotSnapshot, QueuedEvent, to_unix_minute};

const FORMAT_VERSION: u32 = 1;
/// Maximum file size. It is preallocated twice: for the file and for its staging file.
const CAPACITY_BYTES: usize = 1 << 20;
/// Allowance for the JSON object that encloses the event list.
const ENVELOPE_BYTES: usize = 64;

#[derive(Deserialize)]
struct BacklogFile {
    format: u32,
    events: serde_json::Value,
}

/// Queue of uncommitted events, oldest first, with its backing file.
pub(crate) struct Backlog {
    path: PathBuf,
    events: Vec<QueuedEvent>,
    batch_id: i64,
    /// Whether the file may hold events, committed or not.
    file_has_events: bool,
    /// Whether an event since the last write did more than update the previous counts.
    has_urgent_change: bool,
}

/// Returns `database_path` with `.backlog` appended.
pub(crate) fn get_backlog_path(database_path: &Path) -> PathBuf {
    database_path.with_added_extension("backlog")
}

/// Returns the events in the backlog file at `path`, or none if it does not exist.
pub(crate) fn read_events(path: &Path) -> Result<Vec<QueuedEvent>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        result => result.with_read_context(path)?,
    };
    let to_error = |cause| {
        let remedy = "restore it; or delete it, which loses the records that it holds";
        Error::from_source(ErrorKind::Storage, "the backlog file is damaged", cause, remedy)
            .at(path)
    };
    // Stops at the end of the JSON value, before up to `CAPACITY_BYTES` of padding.
    let mut deserializer = serde_json::Deserializer::from_reader(BufReader::new(file));
    let BacklogFile { format, events } =
        BacklogFile::deserialize(&mut deserializer).map_err(to_error)?;
    check_format_version(format, FORMAT_VERSION).map_err(|error| error.at(path))?;
    let events: Vec<QueuedEvent> = serde_json::from_value(events).map_err(to_error)?;
    Ok(events.into_iter().map(|event| QueuedEvent { is_persisted: true, ..event }).collect())
}

/// A lot that has uncommitted counts.
pub(crate) struct QueuedLot<'a> {
    /// The lot's newest snapshot.
    pub snapshot: &'a LotSnapshot,
    /// Whether the backlog file holds `snapshot`.
    pub is_persisted: bool,
}

/// Lists the lots that have a snapshot in `events`, oldest first.
pub(crate) fn list_lots(events: &[QueuedEvent]) -> Vec<QueuedLot<'_>> {
    let mut lots: Vec<QueuedLot<'_>> = Vec::new();
    for event in events {
        if let Some(snapshot) = event.as_snapshot() {
            lots.pop_if(|previous| previous.snapshot.lot.started_at == snapshot.lot.started_at);
            lots.push(QueuedLot { snapshot, is_persisted: event.is_persisted });
        }
    }
    lots
}

/// Returns whether both events are snapshots of the same lot, settings, belt state and minute.
fn are_in_same_period(previous_event: &QueuedEvent, next_event: &QueuedEvent) -> bool {
    previous_event.as_snapshot().zip(next_event.as_snapshot()).is_some_and(|(first, second)| {
        first.has_same_lot_and_settings(second)
            && first.belt_empty == second.belt_empty
            && to_unix_minute(previous_event.time) == to_unix_minute(next_event.time)
    })
}

impl Backlog {
    /// Loads the events of an earlier run, and preallocates the file's space.
    pub(crate) fn open(database_path: &Path) -> Result<Self> {
        let path = get_backlog_path(database_path);
        let events = read_events(&path)?;
        reserve_space(&path, CAPACITY_BYTES as u64);
        let mut backlog = Self {
            file_has_events: !events.is_empty(),
            path,
            events,
            batch_id: fastrand::i64(..),
            has_urgent_change: false,
        };
        if !backlog.path.exists() {
            // Only a file that exists can hold a reservation. A later write reports any failure.
            let _ = backlog.write_file();
        }
        Ok(backlog)
    }

    /// Returns the path of the backlog file.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the queued events, oldest first.
    pub(crate) fn events(&self) -> &[QueuedEvent] {
        &self.events
    }

    /// Returns whether the file may contain events, committed or not.
    pub(crate) fn file_has_events(&self) -> bool {
        self.file_has_events
    }

    /// Returns whether an event since the last write did more than update the previous counts.
    pub(crate) fn has_urgent_change(&self) -> bool {
        self.has_urgent_change
    }

    /// Appends `event`. Of consecutive snapshots in one period, only the first and last are kept.
    pub(crate) fn push_event(&mut self, time: Timestamp, event: Event) {
        let queued = QueuedEvent { batch_id: self.batch_id, time, event, is_persisted: false };
        match self.events.last_chunk() {
            Some([second_last, last])
                if are_in_same_period(second_last, &queued)
                    && are_in_same_period(last, &queued) =>
            {
                self.events.pop();
            }
            _ => self.has_urgent_change = true,
        }
        self.events.push(queued);
    }

    /// Removes the events whose `batch_id` is in `batch_ids`.
    pub(crate) fn remove_batches(&mut self, batch_ids: &[i64]) {
        self.events.retain(|event| !batch_ids.contains(&event.batch_id));
    }

    /// Empties the queue and the file. Call it after the database has committed every event.
    pub(crate) fn clear_events(&mut self) {
        self.events.clear();
        self.batch_id = fastrand::i64(..);
        if self.file_has_events {
            // After a failure the next commit tries again, and `batch_id` prevents duplicates.
            let _ = self.write_file();
        }
    }

    /// Replaces the file with as many events as fit, in this order of priority: run markers; each
    /// lot's totals by setting, oldest lot first; then alarms, changes and counts by minute.
    pub(crate) fn write_file(&mut self) -> Result<()> {
        self.has_urgent_change = false;
        let mut encoded_events: Vec<Option<String>> = vec![None; self.events.len()];
        let mut total_bytes = ENVELOPE_BYTES;
        for group in self.group_by_priority() {
            let texts = group.iter().map(|&index| serde_json::to_string(&self.events[index]));
            let texts: Vec<_> =
                texts.collect::<serde_json::Result<_>>().with_write_context(&self.path)?;
            total_bytes += texts.iter().map(|text| text.len() + ",".len()).sum::<usize>();
            if total_bytes > CAPACITY_BYTES {
                break;
            }
            for (index, text) in group.into_iter().zip(texts) {
                encoded_events[index] = Some(text);
            }
        }
        let texts: Vec<&str> = encoded_events.iter().flatten().map(String::as_str).collect();
        let json = format!(r#"{{"format":{FORMAT_VERSION},"events":[{}]}}"#, texts.join(","));
        self.file_has_events |= !texts.is_empty();
        replace_reserved_file(&self.path, json.into_bytes(), CAPACITY_BYTES as u64)
            .with_write_context(&self.path)?;
        self.file_has_events = !texts.is_empty();
        for (event, text) in self.events.iter_mut().zip(&encoded_events) {
            event.is_persisted = text.is_some();
        }
        Ok(())
    }

    /// Limits the queue to its maximum length by discarding the events of the lowest priority.
    /// Returns the discarded events, oldest first.
    pub(crate) fn discard_excess(&mut self) -> Vec<QueuedEvent> {
        if self.events.len() <= limits::HISTORY_QUEUE_CAPACITY {
            return Vec::new();
        }
        let mut is_retained = vec![false; self.events.len()];
        let mut retained_count = 0;
        for group in self.group_by_priority() {
            retained_count += group.len();
            if retained_count > limits::HISTORY_QUEUE_CAPACITY {
                break;
            }
            for index in group {
                is_retained[index] = true;
            }
        }
        let mut flags = is_retained.into_iter();
        self.events.extract_if(.., |_| flags.next() == Some(false)).collect()
    }

    /// Partitions the indices of `events`, highest priority first. A group is retained completely
    /// or not at all, so that no lot is stored with only its initial counts.
    fn group_by_priority(&self) -> Vec<Vec<usize>> {
        let mut markers = Vec::new();
        let mut lots: Vec<Vec<usize>> = Vec::new();
        let mut details = Vec::new();
        let mut current_lot = None;
        for (index, event) in self.events.iter().enumerate() {
            let Some(snapshot) = event.as_snapshot() else {
                if event.is_run_marker() {
                    markers.push(index);
                } else {
                    details.push(vec![index]);
                }
                continue;
            };
            let is_superseded = self.events[index + 1..]
                .iter()
                .find(|next| next.is_run_marker() || next.as_snapshot().is_some())
                .and_then(QueuedEvent::as_snapshot)
                .is_some_and(|next| next.has_same_lot_and_settings(snapshot));
            if current_lot.replace(snapshot.lot.started_at) != Some(snapshot.lot.started_at) {
                lots.push(vec![index]);
            } else if is_superseded {
                details.push(vec![index]);
            } else {
                lots.last_mut().expect("the lot's first snapshot added a group").push(index);
            }
        }
        std::iter::once(markers).chain(lots).chain(details).collect()
    }
}

#[cfg(test)]
mod tests {
    use seedsort_supervisor::Status;

    use super::*;

    fn push_counts(backlog: &mut Backlog, unix_s: i64, kernel_count: u64) {
        let mut status = Status::default();
        status.lot.counters.kernels = kernel_count;
        let time = Timestamp::from_second(unix_s).unwrap();
        backlog.push_event(time, Event::Counts(Box::new(status.into())));
    }

    fn list_kernel_counts(events: &[QueuedEvent]) -> Vec<u64> {
        let snapshots = events.iter().filter_map(QueuedEvent::as_snapshot);
        snapshots.map(|snapshot| snapshot.lot.counters.kernels).collect()
    }

    #[test]
    fn counts_are_coalesced_only_within_a_minute() {
        let directory = tempfile::tempdir().unwrap();
        let mut backlog = Backlog::open(&directory.path().join("test.db")).unwrap();
        for unix_s in 0..120 {
            push_counts(&mut backlog, unix_s, unix_s.unsigned_abs());
        }
        assert_eq!(list_kernel_counts(backlog.events()), [0, 59, 60, 119]);
    }

    #[test]
    fn excess_events_are_discarded_before_the_totals_of_a_lot() {
        let directory = tempfile::tempdir().unwrap();
        let mut backlog = Backlog::open(&directory.path().join("test.db")).unwrap();
        push_counts(&mut backlog, 0, 0);
        for _ in 0..limits::HISTORY_QUEUE_CAPACITY {
            let event = Event::LaneTestCount { test_id: 1, bad_kernel_count: 0 };
            backlog.push_event(Timestamp::UNIX_EPOCH, event);
        }
        push_counts(&mut backlog, 1, 7);
        assert_eq!(backlog.discard_excess().len(), 2);
        assert_eq!(backlog.events().len(), limits::HISTORY_QUEUE_CAPACITY);
        assert_eq!(list_kernel_counts(backlog.events()), [0, 7]);
        backlog.write_file().unwrap();
        assert_eq!(list_kernel_counts(&read_events(backlog.path()).unwrap()), [0, 7]);
    }
}
