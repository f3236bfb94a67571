//! The first camera's bands, the validity of its references, and its illumination.

use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_core::units::Band;
use seedsort_core::vision::{IlluminationStatus, SensorRois};

use crate::{ControllerConfig, StopCode, StopReason};

/// A belt that triggers fewer lines per second than this counts as stopped.
const MIN_TRIGGER_RATE_HZ: f64 = 4.0;

/// What the first camera reads, and whether its lines can be calibrated.
pub(crate) struct CameraState {
    /// Whether the camera runs even if the line has never been started.
    is_acquisition_enabled: bool,
    /// The speed below which a belt-triggered camera is idle. `None` for any other camera.
    min_trigger_speed_mm_s: Option<f64>,
    /// The bands that the recipe needs.
    bands: Vec<Band>,
    /// The sensor rows that the camera reads for `bands`.
    rois: Option<SensorRois>,
    /// Why there are no valid references.
    reference_error: Option<Error>,
    /// Built once, because every step reports it while the white strip is dark.
    dark_strip_fault: StopReason,
}

impl CameraState {
    pub(crate) fn new(
        config: &ControllerConfig,
        bands: Vec<Band>,
        rois: Option<SensorRois>,
    ) -> Self {
        let error = Error::new(
            ErrorKind::LineCondition,
            "the white strip has less than half of its light",
            "check the lamp, the strip and the camera's shutter; after a new lamp, calibrate",
        );
        Self {
            is_acquisition_enabled: config.is_camera_free_running,
            min_trigger_speed_mm_s: config
                .is_camera_triggered
                .then_some(MIN_TRIGGER_RATE_HZ * config.geometry.line_mm),
            bands,
            rois,
            reference_error: None,
            dark_strip_fault: StopReason { code: StopCode::Lamp, error },
        }
    }

    pub(crate) fn is_acquisition_enabled(&self) -> bool {
        self.is_acquisition_enabled
    }

    pub(crate) fn enable_acquisition(&mut self) {
        self.is_acquisition_enabled = true;
    }

    /// Returns whether the camera is triggered by a belt that is too slow to produce lines.
    pub(crate) fn is_idle(&self, speed_mm_s: f64) -> bool {
        self.min_trigger_speed_mm_s.is_some_and(|min_speed_mm_s| speed_mm_s < min_speed_mm_s)
    }

    pub(crate) fn bands(&self) -> &[Band] {
        &self.bands
    }

    pub(crate) fn rois(&self) -> Option<&SensorRois> {
        self.rois.as_ref()
    }

    pub(crate) fn set_bands(&mut self, bands: Vec<Band>, rois: Option<SensorRois>) {
        self.bands = bands;
        self.rois = rois;
    }

    /// Fails if the camera reads fewer than `sensor_band_count` rows.
    pub(crate) fn check_all_bands_read(&self, sensor_band_count: usize) -> Result<()> {
        if self.rois.as_ref().is_some_and(|rois| rois.row_count() < sensor_band_count) {
            bail!(
                InvalidState,
                "a sample needs every band, and the camera reads only the recipe's regions",
                "set camera.regions = false, restart, and calibrate"
            );
        }
        Ok(())
    }

    pub(crate) fn set_reference_error(&mut self, reference_error: Option<Error>) {
        self.reference_error = reference_error;
    }

    /// Fails if the references are missing, invalid or being acquired.
    pub(crate) fn check_references(&self) -> Result<()> {
        self.reference_error.clone().map_or(Ok(()), Err)
    }

    /// Returns the fault for invalid references, or else for a dark white strip.
    pub(crate) fn get_blocking_fault(
        &self,
        illumination: Option<IlluminationStatus>,
    ) -> Option<StopReason> {
        if let Err(error) = self.check_references() {
            return Some(StopReason { code: StopCode::References, error });
        }
        let is_dark = illumination.is_some_and(|illumination| illumination.has_lamp_failed());
        is_dark.then(|| self.dark_strip_fault.clone())
    }
}
