//! The target wavelengths of a recipe, and the default of `spectrum.resample`.

use super::{Recipe, Resample, TargetWavelength};

/// The start of the comment that `train` wrote in the recipes that have no `spectrum.resample`.
const TRAIN_COMMENT_PREFIX: &str = "# Taught by seedsort train ";

impl Recipe {
    /// Returns `wavelengths()`, each with the `spectrum.resample` of its stage.
    pub fn get_targets(&self) -> Vec<TargetWavelength> {
        let spectra = self.iter_stages().map(|stage| &stage.spectrum);
        spectra
            .flat_map(|spectrum| spectrum.get_resample().to_targets(&spectrum.wavelengths_nm))
            .collect()
    }

    /// Returns the targets of the second camera if `is_second_camera`, and otherwise those of the
    /// first.
    pub fn get_camera_targets(&self, is_second_camera: bool) -> Vec<TargetWavelength> {
        let is_covered_by_second_camera = |target: &TargetWavelength| {
            let camera = self.second_camera.as_ref();
            camera.is_some_and(|camera| camera.covers_wavelength(target.wavelength))
        };
        let mut targets = self.get_targets();
        targets.retain(|target| is_covered_by_second_camera(target) == is_second_camera);
        targets
    }

    /// Returns the `spectrum.resample` of every stage, or `None` if the stages differ.
    pub fn get_common_resample(&self) -> Option<Resample> {
        let resample = self.spectrum.get_resample();
        self.iter_stages()
            .all(|stage| stage.spectrum.get_resample() == resample)
            .then_some(resample)
    }

    /// Sets an omitted `spectrum.resample` to `linear` if `train` wrote `text`. The evidence is its
    /// comment or, because `quantize` drops comments, both of the sections that it always adds.
    pub(super) fn set_default_resample(&mut self, text: &str) {
        let mut lines = text.trim_start_matches('\u{feff}').lines();
        if lines.any(|line| line.starts_with(TRAIN_COMMENT_PREFIX))
            || (self.foreign.is_some() && !self.test_vectors.is_empty())
        {
            self.spectrum.resample.get_or_insert(Resample::Linear);
        }
    }
}
