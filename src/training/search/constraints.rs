//! The parts of the method that the user has fixed, and their validation.

use seedsort_core::error::{Result, bail};
use strum::VariantArray;

use crate::method_spec::{MethodKind, MethodSpec};
use crate::models::Learner;
use crate::preprocessing::PreprocessingMethod;
use crate::roi_cost::CameraModel;
use crate::samples::Samples;
use crate::select::Selector;

/// Preprocessing steps, in order.
pub type PreprocessingChain = Vec<MethodSpec<PreprocessingMethod>>;

/// The parts of the method that the user has fixed. `None` means `auto`.
#[derive(Debug, Clone, Default)]
pub struct SearchConstraints {
    /// The preprocessing chain.
    pub preprocess: Option<PreprocessingChain>,
    /// The band selector. `Some(None)` uses all bands.
    pub select: Option<Option<MethodSpec<Selector>>>,
    /// The models to compare.
    pub models: Option<Vec<MethodSpec<Learner>>>,
    /// The camera model for which bands are selected in clusters. `None` means no camera.
    pub camera: Option<CameraModel>,
}

impl SearchConstraints {
    /// Returns whether `models` implies regression, or `None` if no model is specified.
    pub fn is_regression(&self) -> Option<bool> {
        self.models.as_ref().map(|models| models.iter().any(|model| model.kind == Learner::Pls))
    }

    /// Returns whether the selector or any model requires per-pixel data.
    pub fn needs_pixels(&self) -> bool {
        self.select.flatten().is_some_and(MethodSpec::uses_gdi)
            || self.models.iter().flatten().any(|model| model.kind.takes_cubes())
    }

    /// Rejects incompatible constraints and fills in implied ones. The search ranks preprocessing
    /// and bands on mean spectra, so it skips both for image networks and texture-only models,
    /// except that bands are still selected for a `camera`.
    pub(super) fn resolve(&self, samples: &Samples<'_>) -> Result<Self> {
        let auxiliary = &samples.auxiliary;
        let models = self.models.as_deref().unwrap_or_default();
        let image_network = models.iter().find(|model| model.kind.image_architecture().is_some());
        if let Some(model) =
            image_network.filter(|_| models.len() > 1 || auxiliary.has_appended_features())
        {
            bail!(
                InvalidArgument,
                "`{model}` cannot be combined with other models or features",
                "specify no other model, and omit --texture and --shape"
            );
        }
        let preserves_reflectance = |step: &&MethodSpec<PreprocessingMethod>| {
            matches!(
                step.kind,
                PreprocessingMethod::Savgol | PreprocessingMethod::Msc | PreprocessingMethod::Osc
            )
        };
        let incompatible_step =
            self.preprocess.iter().flatten().find(|step| !preserves_reflectance(step));
        if let Some((model, step)) =
            image_network.filter(|model| model.kind.takes_pairs()).zip(incompatible_step)
        {
            bail!(
                InvalidArgument,
                "`{model}` divides one band's reflectance by another's, but `{step}` does not output reflectance",
                "use `savgol`, `msc`, `osc` or none"
            );
        }
        if samples.classes().is_empty() && self.select.flatten().is_some_and(MethodSpec::uses_gdi) {
            bail!(
                InvalidArgument,
                "`gdi` requires class labels, but the labels are continuous values",
                "choose another selector"
            );
        }
        let mut resolved = self.clone();
        if image_network.is_some() || auxiliary.texture_only {
            resolved.preprocess.get_or_insert_default();
            resolved.select = self.select.or(self.camera.is_none().then_some(None));
        }
        Ok(resolved)
    }

    /// Lists the classifiers, without image networks. Other networks need `include_networks`.
    pub fn list_classifiers(include_networks: bool) -> Vec<MethodSpec<Learner>> {
        let is_included = |kind: &&Learner| {
            **kind != Learner::Pls
                && kind.image_architecture().is_none()
                && (include_networks || !kind.is_network())
        };
        Learner::VARIANTS.iter().filter(is_included).map(|kind| kind.to_spec()).collect()
    }
}
