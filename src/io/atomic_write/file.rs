//! Writes a file under a temporary name, and then renames it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use seedsort_core::error::{Error, ErrorKind, PathContext, Result};
use seedsort_core::paths::get_parent_directory;
use tempfile::TempPath;

use super::temporary::make_temporary_builder;

/// Permissions of a new file, before the umask applies.
const DEFAULT_MODE: u32 = 0o666;
const PRIVATE_MODE: u32 = 0o600;

/// Writes `contents` to disk under a temporary name. Publishing the result replaces `path`, which
/// has the old or the new contents after a power failure.
pub fn stage_file(path: &Path, contents: &[u8]) -> Result<AtomicFile> {
    let (file, atomic_file) = AtomicFile::open_resolved(resolve_links(path))?;
    atomic_file.write_durably(file, contents)
}

/// Replaces `path` with a file that only the owner of the parent directory can read, even if
/// root writes it. A symbolic link at `path` is replaced, so that it cannot redirect root's write.
pub fn replace_private_file(path: &Path, contents: &[u8]) -> Result<()> {
    let (file, atomic_file) = AtomicFile::open_temporary(path.to_owned(), PRIVATE_MODE)?;
    let owner = get_parent_directory(path).metadata().with_write_context(path)?.uid();
    fchown(&file, Some(owner), None).with_write_context(path)?;
    atomic_file.write_durably(file, contents)?.publish()
}

/// A file that appears at its path on `publish`, and is deleted if dropped before that.
pub struct AtomicFile {
    path: PathBuf,
    temporary_path: Option<TempPath>,
    rotates_existing_file: bool,
}

impl AtomicFile {
    /// Creates the temporary file. Fails if `path` is one of `inputs`, naming `option_name` in the
    /// remedy. An existing non-regular file, such as a pipe, is written directly.
    pub fn create(path: &Path, option_name: &str, inputs: &[PathBuf]) -> Result<(File, Self)> {
        let path = resolve_links(path);
        if inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == path)) {
            let remedy = format!("give {option_name} another name");
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                "it is one of this command's inputs",
                remedy,
            )
            .at(path));
        }
        Self::open_resolved(path)
    }

    /// Opens a temporary file for `path`, or `path` itself if it exists and is not a regular file.
    fn open_resolved(path: PathBuf) -> Result<(File, Self)> {
        if path.exists() && !path.is_file() {
            let file = File::create(&path).with_write_context(&path)?;
            return Ok((file, Self { path, temporary_path: None, rotates_existing_file: false }));
        }
        Self::open_temporary(path, DEFAULT_MODE)
    }

    fn open_temporary(path: PathBuf, mode: u32) -> Result<(File, Self)> {
        let (file, temporary_path) = make_temporary_builder(mode)
            .tempfile_in(get_parent_directory(&path))
            .with_write_context(&path)?
            .into_parts();
        let temporary_path = Some(temporary_path);
        Ok((file, Self { path, temporary_path, rotates_existing_file: false }))
    }

    /// Writes `contents` to `file`, and flushes it to disk before the rename.
    fn write_durably(self, mut file: File, contents: &[u8]) -> Result<Self> {
        file.write_all(contents).and_then(|()| file.sync_all()).with_write_context(&self.path)?;
        Ok(self)
    }

    /// Returns the destination path.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Makes `publish` rename an existing `NAME.EXT` to `NAME.N.EXT` instead of replacing it.
    pub(crate) fn enable_rotation(&mut self) {
        self.rotates_existing_file = true;
    }

    /// Renames the temporary file to its destination. Later calls do nothing.
    pub fn publish(&mut self) -> Result<()> {
        let Some(temporary_path) = self.temporary_path.take() else { return Ok(()) };
        if self.rotates_existing_file && self.path.exists() {
            let rotated_path = find_rotated_path(&self.path).with_write_context(&self.path)?;
            fs::rename(&self.path, &rotated_path).with_write_context(&rotated_path)?;
            tracing::info!("{} is renamed to {}", self.path.display(), rotated_path.display());
        }
        temporary_path.persist(&self.path).with_write_context(&self.path)
    }
}

/// Resolves symbolic links in an existing `path`, so that the target is replaced and not the link.
fn resolve_links(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Returns `NAME.N.EXT`, where N is the highest number in use + 1, so the order is chronological.
fn find_rotated_path(path: &Path) -> io::Result<PathBuf> {
    let prefix = format!("{}.", path.file_stem().unwrap_or_default().display());
    let suffix = path.extension().map(|text| format!(".{}", text.display())).unwrap_or_default();
    let mut highest_number = 0;
    for entry in fs::read_dir(get_parent_directory(path))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let digits = name.strip_prefix(&prefix).and_then(|rest| rest.strip_suffix(&suffix));
        let number = digits.and_then(|digits| digits.parse::<u64>().ok());
        highest_number = highest_number.max(number.map_or(0, u128::from));
    }
    Ok(path.with_file_name(format!("{prefix}{}{suffix}", highest_number + 1)))
}
