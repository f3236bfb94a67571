//! The steps that use only the camera: `find`, `view` and `record`.

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;
use std::{fmt, thread};

use az::SaturatingAs;
use seedsort_core::error::{Result, check_range};
use seedsort_devices::camera::gige::{DiscoveredCamera, discover_cameras};
use seedsort_runtime::commission::CameraSession;
use serde::Serialize;

use crate::cli::signals::TerminationSignals;
use crate::cli::{GlobalOptions, progress};

const VIEW_REFRESH_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Serialize)]
struct CameraList {
    cameras: Vec<DiscoveredCamera>,
}

#[derive(Serialize)]
struct RecordingReport {
    lines: u64,
    lines_lost: u64,
}

/// Prints the cameras that respond at `address`, or to a broadcast if it is `None`.
pub(super) fn list_cameras(address: Option<Ipv4Addr>, options: &GlobalOptions) -> Result<()> {
    options.print_result(&CameraList { cameras: discover_cameras(address)? })
}

/// Prints exposure and focus statistics until a signal is received, or once with `--json`.
pub(super) fn show_frame_statistics(
    mut camera_session: CameraSession,
    options: &GlobalOptions,
) -> Result<()> {
    let signals = TerminationSignals::register();
    camera_session.run_with_acquisition(|reference_source| {
        if options.json {
            return options.print_result(&reference_source.measure_frame()?);
        }
        while signals.count() == 0 {
            // Stop when the reader closes the pipe, as `head` does.
            if write!(io::stdout(), "{}", reference_source.measure_frame()?).is_err() {
                break;
            }
            thread::sleep(VIEW_REFRESH_INTERVAL);
        }
        Ok(())
    })
}

/// Saves a capture of `duration_s`, and prints its line counts.
pub(super) fn record_capture(
    camera_session: CameraSession,
    output_directory: &Path,
    duration_s: f64,
    options: &GlobalOptions,
) -> Result<()> {
    check_range("--seconds", duration_s, 0.001, 3_600.0)?;
    let line_count =
        (duration_s * camera_session.config.camera.lines_per_second).ceil().saturating_as();
    let signals = TerminationSignals::register();
    let bar = progress::create_bar(Some(line_count));
    let lines_lost = camera_session.record_capture(output_directory, line_count, &mut || {
        bar.inc(1);
        signals.check_not_interrupted()
    })?;
    options.print_result(&RecordingReport { lines: line_count, lines_lost })
}

impl fmt::Display for CameraList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.cameras.is_empty() {
            return writeln!(f, "No camera answers. Check its power, its cable and the firewall.");
        }
        writeln!(f, "{:<16}{:<18}{:<19}model", "address", "serial", "mac")?;
        for DiscoveredCamera { address, serial, model, mac, reachable } in &self.cameras {
            let note = if *reachable { "" } else { " (not on a subnet of this computer)" };
            let row = format!("{address:<16}{serial:<18}{mac:<19}{model}{note}");
            writeln!(f, "{}", row.replace(char::is_control, " "))?;
        }
        Ok(())
    }
}

impl fmt::Display for RecordingReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} lines saved, and {} lost between them", self.lines, self.lines_lost)
    }
}
