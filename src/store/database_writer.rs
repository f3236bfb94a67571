//! The database writer thread. Events that cannot be committed are queued in the backlog.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded};
use jiff::Timestamp;
use seedsort_core::error::{Error, ErrorKind, PathContext, Result};
use seedsort_core::limits;
use seedsort_core::paths::get_parent_directory;
use seedsort_supervisor::{HistoryEvent, Lot, Status};

use super::backlog::{Backlog, QueuedLot, list_lots};
use super::database::Database;
use super::event::Event;
use super::storage_health::{BYTES_PER_MB, get_free_bytes};
use super::{StorageHealth, StoreConfig, WriterKind, lock};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Poll intervals between free-space checks, and between commit retries after a failure.
const POLLS_PER_CHECK: u64 = 20;

/// A history event, and the time at which it was submitted.
struct TimedEvent {
    time: Timestamp,
    event: HistoryEvent,
}

/// A lot whose counts exceeded the backlog's memory limit.
struct DiscardedLot {
    started_at: Option<Timestamp>,
    description: String,
}

/// Sends history events to the database writer thread without blocking.
#[derive(Clone)]
pub struct HistorySender(Sender<TimedEvent>);

impl HistorySender {
    /// Queues `history_event` with the current time. If the queue is full, logs and drops it.
    pub fn send_event(&self, history_event: HistoryEvent) {
        if let Err(send_error) =
            self.0.try_send(TimedEvent { time: Timestamp::now(), event: history_event })
        {
            let description = match Event::from(send_error.into_inner().event) {
                Event::Counts(snapshot) => snapshot.to_string(),
                event => format!("{event:?}"),
            };
            tracing::error!("the database writer's queue is full; not saved: {description}");
        }
    }
}

/// Owns the database, its lock and its backlog, and commits history events.
pub struct DatabaseWriter {
    path: PathBuf,
    config: StoreConfig,
    /// `None` while the disk is too full to open the database.
    database: Option<Database>,
    backlog: Backlog,
    /// Start time of each ended lot that has already been logged as not saved.
    logged_lots: HashSet<Option<Timestamp>>,
    discarded_lots: Vec<DiscardedLot>,
    _lock: File,
}

impl DatabaseWriter {
    /// Locks and opens the database at `path`, and loads its backlog. With under 1 MB of free disk
    /// space, a failure to open is tolerated and retried at each commit.
    pub fn open(path: &Path, config: &StoreConfig) -> Result<Self> {
        let lock_path = lock::get_lock_path(path);
        let directory = get_parent_directory(path);
        let file = fs::create_dir_all(directory)
            .and_then(|()| File::create(&lock_path))
            .with_write_context(path)?;
        let _lock = lock::acquire_exclusive(file, path)?;
        let database = match Database::open(path) {
            Err(_) if get_free_bytes(directory) < BYTES_PER_MB => None,
            result => Some(result?),
        };
        let mut backlog = Backlog::open(path)?;
        if let Some(database) = &database {
            let batch_ids =
                database.find_committed_batches(backlog.events()).with_read_context(path)?;
            backlog.remove_batches(&batch_ids);
        }
        Ok(Self {
            path: path.to_owned(),
            config: config.clone(),
            database,
            backlog,
            logged_lots: HashSet::new(),
            discarded_lots: Vec::new(),
            _lock,
        })
    }

    /// Returns the lot to resume, from the database, the backlog and `saved_lot`. `saved_lot` comes
    /// from the state file, whose counts may be 10 s older.
    pub fn resolve_current_lot(&self, saved_lot: Lot) -> Result<Lot> {
        let queued_lots = list_lots(self.backlog.events());
        let mut newest = queued_lots.last().map(|queued| queued.snapshot.lot.clone());
        let mut is_known =
            queued_lots.iter().any(|queued| queued.snapshot.lot.started_at == saved_lot.started_at);
        if let Some(database) = &self.database {
            newest = newest.or(database.get_newest_lot().with_read_context(&self.path)?);
            is_known |= database.contains_lot(&saved_lot).with_read_context(&self.path)?;
        }
        Ok(match newest {
            Some(newest) if newest.started_at == saved_lot.started_at => {
                std::cmp::max_by_key(newest, saved_lot, |lot| {
                    (lot.counters.kernels, lot.counters.lines)
                })
            }
            Some(newest) if is_known || saved_lot == Lot::default() => newest,
            _ => saved_lot,
        })
    }

    /// Saves `initial_status` immediately, then spawns the writer thread.
    ///
    /// When every `HistorySender` is dropped, the thread makes a final commit attempt and exits.
    /// Its error lists each lot that is in neither the database nor the backlog file.
    pub fn start(
        mut self,
        initial_status: Status,
        storage_health: StorageHealth,
    ) -> (HistorySender, JoinHandle<Result<()>>) {
        let (sender, receiver) = bounded(limits::HISTORY_QUEUE_CAPACITY);
        self.backlog.push_event(Timestamp::now(), Event::RunStarted);
        self.backlog.push_event(Timestamp::now(), Event::Counts(Box::new(initial_status.into())));
        if self.commit_backlog().is_err() {
            self.persist_backlog();
        }
        (
            HistorySender(sender),
            thread::spawn(move || self.run_write_loop(&receiver, &storage_health)),
        )
    }

    fn run_write_loop(
        mut self,
        receiver: &Receiver<TimedEvent>,
        storage_health: &StorageHealth,
    ) -> Result<()> {
        let mut commit_error = None;
        let mut has_unwritten_events = false;
        for poll_index in 0_u64.. {
            for _ in 0..limits::HISTORY_QUEUE_CAPACITY {
                match receiver.try_recv() {
                    Ok(TimedEvent { time, event }) => self.backlog.push_event(time, event.into()),
                    Err(TryRecvError::Disconnected) => return self.finish_run(),
                    Err(TryRecvError::Empty) => break,
                }
                has_unwritten_events = true;
            }
            let is_check_due = poll_index.is_multiple_of(POLLS_PER_CHECK);
            if !self.backlog.events().is_empty() && (commit_error.is_none() || is_check_due) {
                commit_error = self.commit_backlog().err();
            }
            let is_write_due =
                self.backlog.has_urgent_change() || is_check_due && has_unwritten_events;
            if commit_error.is_some() && is_write_due {
                has_unwritten_events = !self.persist_backlog();
            }
            if is_check_due {
                storage_health.report_status(
                    WriterKind::Database,
                    get_parent_directory(&self.path),
                    commit_error.clone(),
                );
            }
            thread::sleep(POLL_INTERVAL);
        }
        unreachable!("the poll index range is unbounded")
    }

    fn commit_backlog(&mut self) -> Result<()> {
        let database = match &mut self.database {
            Some(database) => database,
            unopened => {
                let database = Database::open(&self.path)?;
                let batch_ids = database.find_committed_batches(self.backlog.events());
                self.backlog.remove_batches(&batch_ids.with_read_context(&self.path)?);
                unopened.insert(database)
            }
        };
        database
            .commit_events(self.backlog.events(), &self.config, self.backlog.file_has_events())
            .with_write_context(&self.path)?;
        self.backlog.clear_events();
        self.logged_lots.clear();
        Ok(())
    }

    /// Writes the backlog file, and returns whether that succeeded. An ended lot that is not in the
    /// file is logged immediately, because the process may be killed before `finish_run`.
    fn persist_backlog(&mut self) -> bool {
        let is_written = self.backlog.write_file().is_ok();
        let mut ended_lots = list_lots(self.backlog.events());
        ended_lots.pop();
        for QueuedLot { snapshot, is_persisted } in ended_lots {
            if !is_persisted && self.logged_lots.insert(snapshot.lot.started_at) {
                tracing::error!("only in memory until the database can be written: {snapshot}");
            }
        }
        self.discard_excess();
        is_written
    }

    fn discard_excess(&mut self) {
        let discarded = self.backlog.discard_excess();
        for event in discarded.iter().filter(|event| event.as_snapshot().is_none()) {
            tracing::error!("the backlog is full; not saved: {:?}", event.event);
        }
        let retained_lots = list_lots(self.backlog.events());
        for QueuedLot { snapshot, .. } in list_lots(&discarded) {
            if retained_lots
                .iter()
                .all(|other| other.snapshot.lot.started_at != snapshot.lot.started_at)
            {
                tracing::error!("the backlog is full; not saved: {snapshot}");
                // Each later snapshot of the current lot replaces its description.
                let started_at = snapshot.lot.started_at;
                self.discarded_lots.pop_if(|lot| lot.started_at == started_at);
                self.discarded_lots
                    .push(DiscardedLot { started_at, description: snapshot.to_string() });
            }
        }
    }

    fn finish_run(mut self) -> Result<()> {
        self.backlog.push_event(Timestamp::now(), Event::RunEnded);
        let mut cause = "the database could not be written for too long".to_owned();
        let mut unsaved: Vec<String> = std::mem::take(&mut self.discarded_lots)
            .into_iter()
            .map(|lot| lot.description)
            .collect();
        if let Err(database_error) = self.commit_backlog() {
            let backlog_cause = match self.backlog.write_file() {
                Ok(()) => "is full".to_owned(),
                Err(error) => error.cause().to_owned(),
            };
            let backlog_path = self.backlog.path().display();
            cause = format!("{}; {backlog_path} {backlog_cause}", database_error.cause());
            for QueuedLot { snapshot, is_persisted } in list_lots(self.backlog.events()) {
                if is_persisted {
                    tracing::warn!("saved in {backlog_path} for the next run: {snapshot}");
                } else {
                    unsaved.push(snapshot.to_string());
                }
            }
            let other_events = self.backlog.events().iter().filter(|event| {
                !event.is_persisted && !event.is_run_marker() && event.as_snapshot().is_none()
            });
            let mut other_count = 0;
            for event in other_events {
                tracing::error!("not saved: {:?} at {}", event.event, event.time);
                other_count += 1;
            }
            if other_count > 0 {
                unsaved.push(format!("{other_count} alarms, changes or lane tests; see the log"));
            }
        }
        if unsaved.is_empty() {
            return Ok(());
        }
        for description in &unsaved {
            tracing::error!("not saved: {description}");
        }
        let cause = format!("{cause}. Not saved:\n  {}", unsaved.join("\n  "));
        let remedy = "copy these counts into the plant's own records, and free space on that disk";
        Err(Error::new(ErrorKind::Storage, cause, remedy).at(&self.path))
    }
}
