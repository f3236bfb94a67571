//! A recipe that has been prepared for one line.

use std::sync::Arc;

use seedsort_core::error::Error;
use seedsort_core::pipeline::{ProcessingContext, RecipeStages};
use seedsort_core::units::Band;
use seedsort_core::vision::SensorRois;

use super::ActiveRecipe;

/// Everything but the models that the controller needs to sort with a recipe.
pub struct PreparedRecipe {
    /// The pipeline stages that depend on the recipe.
    pub stages: RecipeStages,
    /// The recipe's identity, for the status and the lot record.
    pub active_recipe: ActiveRecipe,
    /// The recipe, sensor and references that `stages` was built from.
    pub context: Arc<ProcessingContext>,
    /// The bands in each scan line.
    pub bands: Vec<Band>,
    /// The sensor rows that the camera reads for `bands`; `None` for a capture.
    pub sensor_rois: Option<SensorRois>,
    /// Why there are no valid references, if there are none.
    pub reference_error: Option<Error>,
}
