//! The validated settings that the controller needs.

use std::time::Duration;

use seedsort_core::error::{Error, Result};
use seedsort_core::pipeline::{ProcessingContext, RecipeStages};
use seedsort_core::sorting::TrackingMode;
use seedsort_core::supervision::Geometry;
use seedsort_core::vision::BandMode;
use serde::Deserialize;

use super::{Interlocks, RecordingConfig};

/// The `start` key: when a line starts sorting after the daemon starts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StartMode {
    /// At once, unless an earlier run left a fault or a hold.
    Auto,
    /// On a start command.
    #[default]
    Command,
}

/// The controller's view of `line.toml`, with every derived value computed.
#[derive(Debug, Clone)]
pub struct ControllerConfig {
    /// The belt's dimensions and top speed.
    pub geometry: Geometry,
    /// How the belt position is measured.
    pub tracking_mode: TrackingMode,
    /// The belt travel from the feeder to the camera.
    pub feeder_to_camera_mm: f64,
    /// The number of valves at all outlets.
    pub valve_count: usize,
    /// Whether the feed permit is wired to the feeder.
    pub controls_feed: bool,
    /// The inputs that are wired.
    pub interlocks: Interlocks,
    /// The longest gap between scan lines that is not a fault.
    pub camera_timeout: Duration,
    /// Whether the belt triggers the camera, so that a stopped belt produces no scan lines.
    pub is_camera_triggered: bool,
    /// Whether the camera runs before the first start command.
    pub is_camera_free_running: bool,
    /// The longest gap between PLC heartbeats that is not a fault, if they are supervised.
    pub plc_timeout: Option<Duration>,
    /// When the line starts sorting.
    pub start_mode: StartMode,
    /// Whether the line begins in a dry run.
    pub dry_run: bool,
    /// Why the dry run cannot be turned off, if it cannot.
    pub dry_run_lock: Option<Error>,
    /// The time after which maintenance ends automatically.
    pub maintenance_timeout: Duration,
    /// When and what to record.
    pub recording: RecordingConfig,
}

impl ControllerConfig {
    /// Builds the recipe's stages, with the buffers that a live line needs.
    pub fn build_stages(
        &self,
        context: &ProcessingContext,
        band_mode: BandMode,
    ) -> Result<RecipeStages> {
        let mut stages = context.build_stages(band_mode)?;
        stages.reserve(&self.geometry);
        Ok(stages)
    }
}
