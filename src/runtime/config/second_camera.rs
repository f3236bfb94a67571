//! The `[second_camera]` and `[belt.second_camera]` sections.

use std::path::Path;

use seedsort_core::error::{Error, ErrorKind, Result, bail, check_range};
use seedsort_core::pipeline::SecondCameraGeometry;
use seedsort_devices::simulator::SimulatorConfig;

use super::belt::BeltConfig;
use super::camera::{CameraConfig, RawCamera};

/// Which of a line's cameras a configuration describes.
#[derive(Debug, Clone)]
pub(super) enum CameraRole {
    /// The line's only camera.
    Only,
    /// The first of two cameras.
    First { second_camera: CameraConfig, geometry: SecondCameraGeometry },
    /// The second camera, which is upstream of the first.
    Second { geometry: SecondCameraGeometry },
}

/// The two sections as written.
pub(super) struct RawSecondCamera {
    pub camera: Option<RawCamera>,
    pub geometry: Option<SecondCameraGeometry>,
}

impl RawSecondCamera {
    /// Validates the sections against the rest of the line, and returns `first_camera`'s role.
    pub(crate) fn validate(
        self,
        first_camera: &CameraConfig,
        belt: &BeltConfig,
        simulator: &SimulatorConfig,
        base_directory: &Path,
    ) -> Result<CameraRole> {
        let (mut camera, geometry) = match (self.camera, self.geometry) {
            (None, None) => return Ok(CameraRole::Only),
            (Some(camera), Some(geometry)) => (camera, geometry),
            _ => bail!(
                InvalidConfig,
                "only one of [second_camera] and [belt.second_camera] is there",
                "give both"
            ),
        };
        // The daemon cannot recalibrate this camera, so it reads all rows by default. One pair of
        // references is then valid for every recipe.
        camera.regions.get_or_insert(false);
        let second_camera = camera.validate(base_directory).map_err(|error| {
            let cause = format!("in [second_camera], {}", error.cause());
            Error::new(ErrorKind::InvalidConfig, cause, "its keys are those of [camera]")
                .with_source(error)
        })?;
        if second_camera.is_simulated() != first_camera.is_simulated() {
            bail!(
                InvalidConfig,
                "only one of the two cameras is simulated",
                "they must see one belt"
            );
        }
        if second_camera.is_simulated() && simulator.second_camera.is_none() {
            bail!(
                InvalidConfig,
                "the simulated machine has no second camera",
                "add [simulator.second_camera]"
            );
        }
        // A kernel must leave the second camera's view before the first has finished scanning it.
        let min_upstream_mm = belt.kernel_mm();
        check_range(
            "belt.second_camera.upstream_mm",
            geometry.upstream_mm,
            min_upstream_mm,
            100_000.0,
        )?;
        check_range("belt.second_camera.pixel_mm", geometry.pixel_mm, 0.001, 100.0)?;
        check_range("belt.second_camera.offset_mm", geometry.offset_mm, -100_000.0, 100_000.0)?;
        Ok(CameraRole::First { second_camera, geometry })
    }
}
