//! Atomic replacement of a JSON file that also succeeds on a full disk.
//!
//! The file and its staging file (`.spare`) both hold preallocated blocks. A write overwrites the
//! staging file in place and exchanges the two names, so it needs no free block.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FallocateFlags, RenameFlags, fallocate, renameat_with};
use rustix::io::Errno;
use seedsort_core::paths::get_parent_directory;

fn get_staging_path(path: &Path) -> PathBuf {
    path.with_added_extension("spare")
}

fn open_staging_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).open(get_staging_path(path))
}

/// Preallocates `capacity_bytes` for the staging file, and for `path` if it exists. No content
/// changes.
///
/// Failures are ignored: without the reservation, `replace_reserved_file` works while the disk has
/// free space, and reports its own error when it has none.
pub fn reserve_space(path: &Path, capacity_bytes: u64) {
    let staging_file = open_staging_file(path);
    let current_file = File::options().write(true).open(path);
    for file in [staging_file, current_file].into_iter().flatten() {
        let _ = fallocate(&file, FallocateFlags::KEEP_SIZE, 0, capacity_bytes);
    }
}

/// Replaces `path` with `json`, which may be padded with spaces. After a power failure, it has
/// either the old or the new contents. Up to `capacity_bytes` fit on a full disk.
pub fn replace_reserved_file(
    path: &Path,
    mut json: Vec<u8>,
    capacity_bytes: u64,
) -> io::Result<()> {
    let staging_path = get_staging_path(path);
    let directory = File::open(get_parent_directory(path))?;
    // A process that was killed after its exchange may not have made that exchange durable.
    directory.sync_all()?;
    let mut staging_file = open_staging_file(path)?;
    // Truncation would release the reserved blocks, so whitespace covers the previous contents.
    let previous_length =
        usize::try_from(staging_file.metadata()?.len()).map_err(io::Error::other)?;
    json.resize(json.len().max(previous_length), b' ');
    staging_file.write_all(&json)?;
    staging_file.sync_all()?;
    match renameat_with(CWD, &staging_path, CWD, path, RenameFlags::EXCHANGE) {
        // `path` does not exist yet, or the file system cannot exchange.
        Err(Errno::NOENT | Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => {
            fs::rename(&staging_path, path)?;
        }
        result => result?,
    }
    reserve_space(path, capacity_bytes);
    directory.sync_all()
}
