//! Writes results to standard output.

use std::io::{self, Write};
use std::path::Path;

use seedsort_core::error::{PathContext, Result};

/// Writes `bytes` to standard output.
pub(super) fn write_stdout(bytes: &[u8]) -> Result<()> {
    match io::stdout().write_all(bytes) {
        // The reader closed the pipe, as `head` does. That is not an error.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        write_result => write_result.with_write_context(Path::new("standard output")),
    }
}

/// Writes `notes` as the last lines of a human-readable result.
pub(super) fn write_notes(f: &mut std::fmt::Formatter<'_>, notes: &[String]) -> std::fmt::Result {
    notes
        .iter()
        .try_for_each(|note| writeln!(f, "note          {}", note.replace(char::is_control, " ")))
}
