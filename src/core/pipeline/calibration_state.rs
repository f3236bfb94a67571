//! Validity of the pipeline's references, and the illumination relative to them.

use super::Pipeline;
use crate::vision::IlluminationStatus;

impl Pipeline {
    /// Returns the illumination status, or `None` without a white strip or valid references.
    pub fn get_illumination(&self) -> Option<IlluminationStatus> {
        self.stages.detector.get_illumination_status().filter(|_| !self.has_invalid_references)
    }

    /// Stops processing lines until the next `replace_stages`. Call it in `EjectionMode::Off`.
    pub fn invalidate_references(&mut self) {
        self.reset_segmentation();
        self.has_invalid_references = true;
    }
}
