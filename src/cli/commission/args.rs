//! The arguments of `seedsort commission`, and the dispatch to each step.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use seedsort_core::error::{Result, bail};

use super::camera::{list_cameras, record_capture, show_frame_statistics};
use super::measurement::Measurement;
use crate::cli::GlobalOptions;
use crate::cli::loading::open_camera_session;

/// Arguments of `seedsort commission`.
#[derive(clap::Args)]
pub struct CommissionArgs {
    #[command(subcommand)]
    step: CommissionStep,
    /// Line configuration file
    #[arg(long, global = true, value_name = "line.toml", default_value = "line.toml")]
    config: PathBuf,
    /// Use the second camera (view and pixel only)
    #[arg(long, global = true)]
    second: bool,
}

#[derive(clap::Subcommand)]
enum CommissionStep {
    /// List the GigE cameras that respond to a discovery broadcast
    Find {
        /// Query only this address, without a broadcast
        address: Option<Ipv4Addr>,
    },
    /// Show exposure and focus statistics until Ctrl-C. With --json, print them for one frame
    View,
    /// Measure belt.pixel_mm, with a white card
    Pixel {
        /// The card's width
        #[arg(long, value_name = "MM")]
        card_mm: f64,
    },
    /// Measure the mapping from pixels to valves, with a white ribbon
    Valves {
        /// Two valves within the field of view [default: the first and the last]
        #[arg(long, num_args = 2, value_name = "N")]
        valves: Option<Vec<u16>>,
    },
    /// Measure belt.camera_to_nozzles_mm, with about twenty kernels
    Distance,
    /// Save a capture of the belt with its references, for training a recipe
    Record {
        /// Output directory; must be new or empty
        out: PathBuf,
        /// Duration of the capture
        #[arg(long, value_name = "N", default_value_t = 5.0)]
        seconds: f64,
    },
}

impl CommissionArgs {
    pub(in crate::cli) fn execute(self, options: &GlobalOptions) -> Result<()> {
        if self.second && !matches!(self.step, CommissionStep::View | CommissionStep::Pixel { .. })
        {
            bail!(InvalidArgument, "only `view` and `pixel` take --second", "leave it out");
        }
        let open_session = || open_camera_session(&self.config, self.second);
        let run_measurement = |measurement: Measurement| {
            let (camera_session, _lock) = open_session()?;
            measurement.run(camera_session, options)
        };
        match self.step {
            CommissionStep::Find { address } => list_cameras(address, options),
            CommissionStep::View => {
                let (camera_session, _lock) = open_session()?;
                show_frame_statistics(camera_session, options)
            }
            CommissionStep::Pixel { card_mm } => {
                run_measurement(Measurement::PixelWidth { card_mm })
            }
            CommissionStep::Valves { valves } => {
                let valves = valves.and_then(|valves| valves.first_chunk().copied());
                run_measurement(Measurement::ValveMapping { valves })
            }
            CommissionStep::Distance => run_measurement(Measurement::NozzleDistance),
            CommissionStep::Record { out: output_directory, seconds: duration_s } => {
                let (camera_session, _lock) = open_session()?;
                record_capture(camera_session, &output_directory, duration_s, options)
            }
        }
    }
}
