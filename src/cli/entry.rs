//! Runs one command, and converts its result to an exit status.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use seedsort_core::error::{Error, PathContext, Result};

use super::command::Cli;
use super::logging::initialize_logging;

/// Parses the arguments, initialises logging and runs the command. Errors go to standard error.
pub fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    let flush_guard = initialize_logging();
    let result = command.execute(&options);
    drop(flush_guard);
    let Err(error) = result else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "error: {error}");
    if let Some(path) = &options.error_file
        && let Err(write_error) = write_error_file(path, &error)
    {
        let _ = writeln!(io::stderr(), "error: {write_error}");
    }
    ExitCode::FAILURE
}

/// Writes `error` as JSON to `path`, which must not exist.
fn write_error_file(path: &Path, error: &Error) -> Result<()> {
    let file = File::create_new(path).with_write_context(path)?;
    serde_json::to_writer(file, error).with_write_context(path)
}
