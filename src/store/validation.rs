//! Validates a line's stored files without creating, writing or locking any of them.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};
use rustix::fs::{Access, access};
use seedsort_core::error::{Error, ErrorKind, PathContext, Result};
use seedsort_core::paths::get_parent_directory;

use super::database::check_version;
use super::lock;

/// Fails unless this user can write to `directory`, or create it. `key` is its configuration key.
pub fn validate_directory(directory: &Path, key: &str) -> Result<()> {
    let absolute_path = std::path::absolute(directory).with_read_context(directory)?;
    let existing = absolute_path.ancestors().find(|path| path.symlink_metadata().is_ok());
    let existing = existing.unwrap_or(&absolute_path);
    let remedy = format!("set `{key}` to a path that the daemon's user may write to");
    if !existing.is_dir() {
        let cause = format!("{} is not a directory", existing.display());
        return Err(Error::new(ErrorKind::Storage, cause, remedy).at(directory));
    }
    access(existing, Access::WRITE_OK | Access::EXEC_OK).map_err(|cause| {
        let context = format!("{} is not writable", existing.display());
        Error::from_source(ErrorKind::Storage, context, cause, remedy).at(directory)
    })
}

/// Fails unless the daemon can create the database at `path`, or open and upgrade it.
pub fn validate_database(path: &Path) -> Result<()> {
    validate_directory(get_parent_directory(path), "store.path")?;
    // A running daemon has validated it, and may be writing to it.
    if !path.try_exists().with_read_context(path)? || lock::is_locked(&lock::get_lock_path(path)) {
        return Ok(());
    }
    access(path, Access::READ_OK | Access::WRITE_OK).with_write_context(path)?;
    // Without `immutable`, SQLite creates the -wal and -shm files even to read.
    let escaped_path: String =
        path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02X}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(format!("file:{escaped_path}?immutable=1"), flags);
    check_version(&connection.with_read_context(path)?, path).map(drop)
}
