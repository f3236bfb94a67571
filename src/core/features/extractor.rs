//! Computes the features of a mean spectrum, and checks the spectrum before inference.

use super::{OutlierDetector, Preprocessor};
use crate::error::Result;
use crate::recipe::Recipe;

/// The result of checking a spectrum before inference.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SpectrumCheck {
    /// The spectrum is finite and, if the recipe has an outlier model, within its limit.
    Inlier,
    /// The distance to every training class exceeds `foreign.limit`.
    Outlier,
    /// The spectrum or a feature is not finite. A model could map that to a confident prediction.
    NonFinite,
}

/// Applies a recipe's preprocessing and outlier test to spectra.
pub struct FeatureExtractor {
    preprocessor: Preprocessor,
    outlier_detector: Option<OutlierDetector>,
}

impl FeatureExtractor {
    /// Creates an extractor. Fails if the steps or the outlier model do not match the spectrum.
    pub fn new(recipe: &Recipe) -> Result<Self> {
        Self::build(recipe).map_err(|error| error.at(&recipe.path))
    }

    fn build(recipe: &Recipe) -> Result<Self> {
        let preprocessor = Preprocessor::with_seam(&recipe.spectrum, recipe.seam_nm())?;
        let band_count = recipe.spectrum.wavelengths_nm.len();
        let outlier_detector = recipe
            .foreign
            .as_ref()
            .map(|model| OutlierDetector::new(model, band_count))
            .transpose()?;
        Ok(Self { preprocessor, outlier_detector })
    }

    /// Returns the number of features per spectrum.
    pub(crate) fn get_feature_count(&self) -> usize {
        self.preprocessor.feature_count()
    }

    /// Replaces `features` with those of `spectrum`, and returns the result of the checks.
    pub fn extract_features(&mut self, spectrum: &[f32], features: &mut Vec<f32>) -> SpectrumCheck {
        if !self.preprocessor.apply(spectrum, features) {
            SpectrumCheck::NonFinite
        } else if self
            .outlier_detector
            .as_mut()
            .is_some_and(|outlier_detector| outlier_detector.is_outlier(spectrum))
        {
            SpectrumCheck::Outlier
        } else {
            SpectrumCheck::Inlier
        }
    }
}
