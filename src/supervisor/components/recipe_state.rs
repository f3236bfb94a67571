//! The active recipe, its calibration and its sensitivity.

use std::sync::Arc;

use seedsort_core::pipeline::ProcessingContext;
use seedsort_core::recipe::Sensitivity;
use seedsort_core::sorting::DecisionRule;

use crate::ActiveRecipe;

/// The settings with which the pipeline classifies kernels.
pub(crate) struct RecipeState {
    identity: ActiveRecipe,
    context: Arc<ProcessingContext>,
    sensitivity: Sensitivity,
}

impl RecipeState {
    /// Creates the state of a newly loaded recipe, which has the default sensitivity.
    pub(crate) fn new(identity: ActiveRecipe, context: Arc<ProcessingContext>) -> Self {
        Self { identity, context, sensitivity: Sensitivity::default() }
    }

    pub(crate) fn identity(&self) -> &ActiveRecipe {
        &self.identity
    }

    pub(crate) fn context(&self) -> &Arc<ProcessingContext> {
        &self.context
    }

    pub(crate) fn set_context(&mut self, context: ProcessingContext) {
        self.context = Arc::new(context);
    }

    pub(crate) fn sensitivity(&self) -> Sensitivity {
        self.sensitivity
    }

    pub(crate) fn set_sensitivity(&mut self, sensitivity: Sensitivity) {
        self.sensitivity = sensitivity;
    }

    /// Builds the recipe's decision rule at the current sensitivity.
    pub(crate) fn build_rule(&self) -> DecisionRule {
        DecisionRule::with_sensitivity(&self.context.recipe, self.sensitivity)
    }

    pub(crate) fn get_max_reject_rate(&self) -> Option<f64> {
        self.context.recipe.decision.max_reject_rate
    }
}
