//! The `[recording]` section of `line.toml`.

use std::path::PathBuf;

use seedsort_core::error::{Result, check_range};
use seedsort_core::vision::BandMode;
use serde::Deserialize;

/// The `[recording]` section.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RecordingConfig {
    /// Directory of the recordings. `None` selects the default location.
    pub path: Option<PathBuf>,
    /// Maximum total size of all recordings, in MB.
    pub limit_mb: u32,
    /// Whether faults and holds trigger a recording.
    pub faults: bool,
    /// Duration of the pre-roll that precedes each recording.
    pub before_s: f64,
    /// Duration recorded after a fault.
    pub after_s: f64,
    /// Whether to acquire and record every band, not only the recipe's.
    pub all_bands: bool,
}

impl Default for RecordingConfig {
    fn default() -> Self {
        Self {
            path: None,
            limit_mb: 20_000,
            faults: true,
            before_s: 3.0,
            after_s: 2.0,
            all_bands: false,
        }
    }
}

impl RecordingConfig {
    /// Returns the bands that the camera must deliver outside a sample run.
    pub fn get_band_mode(&self) -> BandMode {
        if self.all_bands { BandMode::AllBands } else { BandMode::RecipeBands }
    }

    /// Fails unless `before_s` and `after_s` are from 0 to 600.
    pub fn check(&self) -> Result<()> {
        check_range("recording.before_s", self.before_s, 0.0, 600.0)?;
        check_range("recording.after_s", self.after_s, 0.0, 600.0)
    }
}
