//! The recipe and calibration from which the pipeline stages are built.

use super::{CameraCalibration, RecipeStages, SecondCameraCalibration};
use crate::error::Result;
use crate::recipe::{Recipe, Scale};
use crate::vision::{BandMode, References, Sensor, WhiteStrip};

/// The recipe and calibration needed to interpret a `LineBatch` and to classify it again.
#[derive(Clone)]
pub struct ProcessingContext {
    /// The active recipe.
    pub recipe: Recipe,
    /// The first camera's sensor.
    pub sensor: Sensor,
    /// The first camera's dark and white references.
    pub references: References,
    /// Pixel size of the first camera.
    pub scale: Scale,
    /// The white strip used for drift correction, if configured.
    pub white_strip: Option<WhiteStrip>,
    /// Calibration and geometry of the second camera, if there is one.
    pub second_camera: Option<SecondCameraCalibration>,
}

impl ProcessingContext {
    /// Builds the pipeline stages for this context. Fails as `RecipeStages::new` does.
    pub fn build_stages(&self, band_mode: BandMode) -> Result<RecipeStages> {
        let calibration = CameraCalibration {
            sensor: self.sensor.clone(),
            references: self.references.clone(),
            scale: Some(self.scale),
            white_strip: self.white_strip,
        };
        RecipeStages::new(&self.recipe, &calibration, self.second_camera.as_ref(), band_mode)
    }
}
