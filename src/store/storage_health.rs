//! Free disk space and write errors of the writer threads, as input to the alarms.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use seedsort_core::error::{Error, ErrorKind};
use seedsort_supervisor::StorageStatus;

/// The database writer reports every second; no report for this long means that its disk hangs.
const REPORT_TIMEOUT: Duration = Duration::from_secs(15);
pub(super) const BYTES_PER_MB: u64 = 1_000_000;

/// Identifies the thread that makes a report.
#[derive(Debug, Clone, Copy)]
pub enum WriterKind {
    /// The history database writer.
    Database,
    /// The recording writer.
    Recorder,
    /// The `state.json` writer.
    State,
}

/// The latest report of each writer.
struct WriterReports {
    database: StorageStatus,
    database_reported_at: Instant,
    recorder: StorageStatus,
    state: StorageStatus,
}

impl WriterReports {
    /// Stores the `status` of `writer`, and returns its previous status.
    fn replace_status(&mut self, writer: WriterKind, status: StorageStatus) -> StorageStatus {
        let stored_status = match writer {
            WriterKind::Database => {
                self.database_reported_at = Instant::now();
                &mut self.database
            }
            WriterKind::Recorder => &mut self.recorder,
            WriterKind::State => &mut self.state,
        };
        std::mem::replace(stored_status, status)
    }
}

/// Shared handle to the latest report of each writer.
#[derive(Clone)]
pub struct StorageHealth {
    reports: Arc<Mutex<WriterReports>>,
    pub(super) warn_free_bytes: u64,
}

/// Returns the available space on the file system of `directory`, or `u64::MAX` if it is unknown.
pub(super) fn get_free_bytes(directory: &Path) -> u64 {
    rustix::fs::statvfs(directory)
        .map_or(u64::MAX, |file_system| file_system.f_bavail.saturating_mul(file_system.f_frsize))
}

impl StorageHealth {
    /// Creates a handle that reports low space below `warn_free_mb`.
    pub fn new(warn_free_mb: u32) -> Self {
        let reports = Mutex::new(WriterReports {
            database: StorageStatus::default(),
            database_reported_at: Instant::now(),
            recorder: StorageStatus::default(),
            state: StorageStatus::default(),
        });
        Self { reports: Arc::new(reports), warn_free_bytes: u64::from(warn_free_mb) * BYTES_PER_MB }
    }

    /// Records the free space in `directory` and `write_error` until the next report of `writer`.
    /// Logs `write_error` if the previous report had none.
    pub fn report_status(&self, writer: WriterKind, directory: &Path, write_error: Option<Error>) {
        let free_bytes = get_free_bytes(directory);
        let low_space_error = (free_bytes < self.warn_free_bytes).then(|| {
            let remedy = "delete recordings or other files on that disk; sorting continues";
            Error::new(
                ErrorKind::Storage,
                format!("the disk has {} MB free", free_bytes / BYTES_PER_MB),
                remedy,
            )
            .at(directory)
        });
        let status = StorageStatus { low_space: low_space_error, write_error: write_error.clone() };
        let previous =
            self.reports.lock().expect("a writer panicked").replace_status(writer, status);
        if let Some(error) = write_error
            && previous.write_error.is_none()
        {
            tracing::error!("{error}");
        }
    }

    /// Returns the combined status of all writers without blocking, or `None` if the lock is held.
    pub fn try_get_status(&self) -> Option<StorageStatus> {
        let reports = self.reports.try_lock().ok()?;
        let timeout_error = (reports.database_reported_at.elapsed() > REPORT_TIMEOUT).then(|| {
            Error::new(
                ErrorKind::Storage,
                "the database's disk is not responding",
                "check that disk; sorting continues",
            )
        });
        // The state is saved only when it changes, so its free-space report may be stale.
        let WriterReports { database, recorder, state, .. } = &*reports;
        let low_space = database.low_space.as_ref().or(recorder.low_space.as_ref());
        let write_error =
            [database, state, recorder].into_iter().find_map(|status| status.write_error.clone());
        Some(StorageStatus {
            low_space: low_space.cloned(),
            write_error: timeout_error.or(write_error),
        })
    }
}
