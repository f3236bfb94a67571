//! Advisory file locks that restrict a line's files to one daemon. The operating system releases
//! them when the process exits for any reason.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use seedsort_core::error::{Error, ErrorKind, PathContext, Result};

/// Locking is retried because `is_locked` in another process briefly holds a shared lock.
const MAX_ATTEMPTS: usize = 10;
const RETRY_DELAY: Duration = Duration::from_millis(20);

/// Returns `database_path` with `.lock` appended.
pub(crate) fn get_lock_path(database_path: &Path) -> PathBuf {
    database_path.with_added_extension("lock")
}

/// Locks `file` exclusively until it is dropped. `path` is its path, for error messages.
pub(crate) fn acquire_exclusive(file: File, path: &Path) -> Result<File> {
    for _ in 0..MAX_ATTEMPTS {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => thread::sleep(RETRY_DELAY),
            result => return result.map(|()| file).with_write_context(path),
        }
    }
    let remedy =
        "stop it first; or, if it runs a different line, configure separate paths for each line";
    Err(Error::new(ErrorKind::Busy, "another seedsort is running this line", remedy).at(path))
}

/// Returns whether `path` is exclusively locked.
pub(crate) fn is_locked(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
