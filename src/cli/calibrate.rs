//! `seedsort calibrate`: acquires the references, through the daemon if one is running.

use std::fmt;
use std::path::PathBuf;

use seedsort_core::error::{Error, Result, bail};
use seedsort_runtime::StateDirectoryLookup;
use seedsort_server::integration::control_socket;
use seedsort_supervisor::{Command, ReferenceSelection, StopCode};
use serde::Serialize;

use super::GlobalOptions;
use super::enum_parser::create_enum_parser;
use super::loading::open_camera_session;

/// Arguments of `seedsort calibrate`.
#[derive(clap::Args)]
pub struct CalibrateArgs {
    /// References to acquire
    #[arg(default_value = "both", value_parser = create_enum_parser::<ReferenceSelection>())]
    references: ReferenceSelection,
    /// Line configuration file
    #[arg(long, value_name = "line.toml", default_value = "line.toml")]
    config: PathBuf,
    /// Calibrate the second camera; the daemon must be stopped
    #[arg(long)]
    second: bool,
}

#[derive(Serialize)]
struct CalibrationReport {
    taken: ReferenceSelection,
    /// Why the references are not yet usable. `None` if they are.
    #[serde(rename = "lacking")]
    reference_error: Option<Error>,
}

impl CalibrateArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        let references = self.references;
        // If no daemon responds, `open_camera_session` reports any error in the file.
        let state_directory = StateDirectoryLookup::read(&self.config)?.path;
        let is_running = control_socket::send_command(&state_directory, &Command::Status).is_ok();
        if is_running && self.second {
            bail!(
                Busy,
                "the daemon has the second camera open",
                "stop the daemon, calibrate, and restart it"
            );
        }
        let reference_error = if is_running {
            let blocking_fault =
                control_socket::send_command(&state_directory, &Command::Calibrate { references })?
                    .blocking_fault;
            blocking_fault
                .filter(|stop_reason| stop_reason.code == StopCode::References)
                .map(|stop_reason| stop_reason.error)
        } else {
            let (mut camera_session, state_directory) =
                open_camera_session(&self.config, self.second)?;
            camera_session.run_with_acquisition(|reference_source| {
                reference_source.calibrate(references, state_directory.path())
            })?;
            camera_session.reference_source.get_references(&camera_session.bands).err()
        };
        options.print_result(&CalibrationReport { taken: references, reference_error })
    }
}

impl fmt::Display for CalibrationReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.reference_error {
            Some(reference_error) => writeln!(f, "That reference is saved, but {reference_error}"),
            None => writeln!(f, "The references are saved, and match the line's settings."),
        }
    }
}
