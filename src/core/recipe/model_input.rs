//! Which measurements the models of a recipe need, and which of them can be combined.

use super::{Output, Recipe, Scale, Step};
use crate::error::{Result, bail, check_range};
use crate::limits;

/// The maximum ratio between the pixel sizes in training and in sorting, for texture and cubes.
const SCALE_TOLERANCE: f64 = 1.1;

impl Recipe {
    /// Returns whether the model of any stage uses individual pixels.
    pub fn needs_pixels(&self) -> bool {
        self.iter_stages()
            .any(|stage| stage.texture.is_some() || stage.cube.is_some() || stage.regions.is_some())
    }

    /// Returns whether any stage has a `[shape]` section.
    pub fn needs_shape(&self) -> bool {
        self.iter_stages().any(|stage| stage.shape.is_some())
    }

    /// Returns whether the shape measures are part of this recipe's model input.
    pub fn has_shape_features(&self) -> bool {
        self.shape.as_ref().is_some_and(|shape| shape.scaling.is_some())
    }

    /// Returns whether the preprocessing includes the `pairs` step.
    pub(crate) fn has_pairs(&self) -> bool {
        self.spectrum.steps.iter().any(|step| matches!(step, Step::Pairs {}))
    }

    /// Fails if `scale` differs from the training scale of a texture or cube model by more than
    /// `SCALE_TOLERANCE`.
    pub(crate) fn check_scale(&self, scale: Scale) -> Result<()> {
        let depends_on_scale = |stage: &&Self| stage.texture.is_some() || stage.cube.is_some();
        for training_scale in
            self.iter_stages().filter(depends_on_scale).filter_map(|stage| stage.scale)
        {
            let ratios =
                [scale.pixel_mm / training_scale.pixel_mm, scale.line_mm / training_scale.line_mm];
            if ratios.iter().any(|ratio| ratio.max(ratio.recip()) > SCALE_TOLERANCE) {
                bail!(
                    InvalidRecipe,
                    "the model was trained on pixels of {training_scale}, but the current pixels are {scale}",
                    "restore the ratio of belt speed to line rate, or train the recipe again at this scale"
                );
            }
        }
        Ok(())
    }

    pub(super) fn check_pixels(&self) -> Result<()> {
        if let Some(shape) = &self.shape {
            shape.check()?;
        }
        if let Some(texture) = &self.texture {
            texture.check(self.spectrum.wavelengths_nm.len())?;
        }

        check_range(
            "cube.pixels",
            self.cube.map_or(1, |cube| cube.pixels),
            1,
            limits::MAX_CUBE_SIDE_PIXELS,
        )?;
        let has_auxiliary_features = self.texture.is_some() || self.has_shape_features();
        let input_kinds = [has_auxiliary_features, self.cube.is_some(), self.has_pairs()];
        if input_kinds.into_iter().filter(|&is_enabled| is_enabled).count() > 1 {
            bail!(
                InvalidRecipe,
                "a cube, the `pairs` step, and texture or shape features are mutually exclusive model inputs",
                "use only one of them"
            );
        }
        if self.regions.is_some()
            && (self.has_shape_features() || self.model.output == Output::Value)
        {
            bail!(
                InvalidRecipe,
                "[regions] requires a classifier, and does not support shape features",
                "use a classifier with no shape features, or remove [regions]"
            );
        }
        Ok(())
    }
}
