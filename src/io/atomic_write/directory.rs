//! Writes files in a temporary directory, and then moves them to their destination.

use std::fs;
use std::path::{Path, PathBuf};

use seedsort_core::error::{Error, ErrorKind, PathContext, Result};
use seedsort_core::paths::get_parent_directory;
use tempfile::TempDir;

use super::temporary::make_temporary_builder;

/// A directory whose files appear on `publish`, and are deleted if it is dropped before that.
pub struct AtomicDirectory {
    temporary_directory: TempDir,
    path: PathBuf,
}

impl AtomicDirectory {
    /// Creates the temporary directory. Its files will replace any of the same names in `path`.
    pub fn create(path: &Path) -> Result<Self> {
        let parent_directory = if path.exists() { path } else { get_parent_directory(path) };
        fs::create_dir_all(parent_directory).with_write_context(path)?;
        Ok(Self {
            temporary_directory: make_temporary_builder(0o777)
                .tempdir_in(parent_directory)
                .with_write_context(path)?,
            path: path.to_owned(),
        })
    }

    /// Like `create`, but fails if `path` is not empty, naming `option_name` in the remedy.
    pub fn create_new(path: &Path, option_name: &str) -> Result<Self> {
        if path.exists() && fs::read_dir(path).with_write_context(path)?.next().is_some() {
            let remedy = format!("give {option_name} a new or empty directory");
            return Err(
                Error::new(ErrorKind::AlreadyExists, "the directory is not empty", remedy).at(path)
            );
        }
        Self::create(path)
    }

    /// Returns the temporary path of the file that will be published as `name`.
    pub fn get_temporary_path(&self, name: &str) -> PathBuf {
        self.temporary_directory.path().join(name)
    }

    /// Writes `contents` to the file that will be published as `name`.
    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        fs::write(self.get_temporary_path(name), contents).with_write_context(&self.path.join(name))
    }

    /// Moves the files to the destination directory.
    pub fn publish(self) -> Result<()> {
        if !self.path.exists() {
            return fs::rename(self.temporary_directory.path(), &self.path)
                .with_write_context(&self.path);
        }
        // An existing directory is not replaced: it may be a mount point or the working directory.
        for entry in fs::read_dir(self.temporary_directory.path()).with_write_context(&self.path)? {
            let entry = entry.with_write_context(&self.path)?;
            fs::rename(entry.path(), self.path.join(entry.file_name()))
                .with_write_context(&self.path)?;
        }
        Ok(())
    }
}
