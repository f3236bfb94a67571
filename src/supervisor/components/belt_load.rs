//! Tracks the part of the belt that may carry seed.

use seedsort_core::units::Position;

use crate::ControllerConfig;

/// Seed still falls for this long after the feed permit is withdrawn.
const FEEDER_LAG_S: f64 = 0.2;

/// The extent of the seed that has been fed, and has not passed the nozzles.
pub(crate) struct BeltLoad {
    /// Length of belt before the camera that carries seed while the feeder runs.
    fed_length_mm: f64,
    camera_to_nozzles_mm: f64,
    loaded_to: Option<Position>,
}

impl BeltLoad {
    pub(crate) fn new(config: &ControllerConfig) -> Self {
        Self {
            fed_length_mm: config.feeder_to_camera_mm
                + FEEDER_LAG_S * config.geometry.top_speed_mm_s,
            camera_to_nozzles_mm: config.geometry.camera_to_nozzles_mm,
            loaded_to: None,
        }
    }

    /// Returns the position up to which the belt may carry seed, or `None` once all of it has
    /// passed the nozzles.
    pub(crate) fn loaded_to(&self) -> Option<Position> {
        self.loaded_to
    }

    /// Returns the length of belt before the nozzles that carries seed while the feeder runs.
    pub(crate) fn get_max_loaded_mm(&self) -> f64 {
        self.camera_to_nozzles_mm + self.fed_length_mm
    }

    /// Records that the feeder runs while `position` is under the camera.
    pub(crate) fn handle_feed(&mut self, position: Position) {
        self.loaded_to = Some(position + self.fed_length_mm);
    }

    /// Marks the belt as empty if `has_passed` is true for the end of the load.
    pub(crate) fn clear_if(&mut self, has_passed: impl FnOnce(Position) -> bool) {
        self.loaded_to.take_if(|position| has_passed(*position));
    }

    /// Marks the belt as empty, and returns the previous `loaded_to`.
    pub(crate) fn take(&mut self) -> Option<Position> {
        self.loaded_to.take()
    }
}
