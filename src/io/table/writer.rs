//! Writes a CSV file, which appears under its name only when it is published.

use std::fs::File;
use std::path::{Path, PathBuf};

use seedsort_core::error::{PathContext, Result};
use serde::Serialize;

use crate::atomic_write::AtomicFile;

/// A CSV writer backed by an `AtomicFile`.
pub struct TableWriter {
    writer: csv::Writer<File>,
    atomic_file: AtomicFile,
}

impl TableWriter {
    /// Creates the file. Fails if `path` is one of `inputs`, naming `option_name` in the remedy.
    pub fn create(path: &Path, option_name: &str, inputs: &[PathBuf]) -> Result<Self> {
        let (file, atomic_file) = AtomicFile::create(path, option_name, inputs)?;
        Ok(Self {
            writer: csv::WriterBuilder::new().has_headers(false).from_writer(file),
            atomic_file,
        })
    }

    /// Makes `publish` rename an existing `NAME.EXT` to `NAME.N.EXT` instead of replacing it.
    pub fn enable_rotation(&mut self) {
        self.atomic_file.enable_rotation();
    }

    /// Returns the destination path.
    pub fn get_path(&self) -> &Path {
        self.atomic_file.path()
    }

    /// Writes one row. User-supplied text must have been passed through `escape_formula`.
    pub fn write_row(&mut self, row: impl Serialize) -> Result<()> {
        self.writer.serialize(row).with_write_context(self.atomic_file.path())
    }

    /// Flushes the rows and moves the file to its destination. More rows may follow.
    pub fn publish(&mut self) -> Result<()> {
        self.writer.flush().with_write_context(self.atomic_file.path())?;
        self.atomic_file.publish()
    }
}
