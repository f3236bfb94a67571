//! Recipe sections for model inputs that use individual pixels: texture, cubes and patches.

use serde::{Deserialize, Serialize};

use crate::error::{Result, bail, check_range};
use crate::limits;

/// Each value becomes (value - offset) x factor.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scaling {
    /// The offset of each value.
    pub offsets: Vec<f64>,
    /// The factor of each value.
    pub factors: Vec<f64>,
}

/// The `[texture]` section.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Texture {
    /// Whether the spectral features are omitted from the model input.
    #[serde(default, rename = "alone")]
    pub excludes_spectrum: bool,
    /// One weight vector per greyscale image. A pixel's score is its dot product with the spectrum.
    pub components: Vec<Vec<f32>>,
    /// For each component, the `[low, high]` scores that are mapped to the grey levels.
    pub ranges: Vec<[f32; 2]>,
    /// Scaling of the texture features, if any.
    pub scaling: Option<Scaling>,
}

/// The `[cube]` section.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CubeSection {
    /// The side of the square model input in which the kernel is centred.
    pub pixels: usize,
}

/// The `[regions]` section: the model classifies square patches of each kernel.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PatchConfig {
    /// The side of a patch, in pixels.
    pub pixels: usize,
    /// A kernel is rejected if its rejected patches cover at least this fraction of its area.
    #[serde(rename = "share")]
    pub reject_fraction: f64,
}

impl Scaling {
    /// Scales `values` in place.
    pub fn apply(&self, values: &mut [f32]) {
        for (value, (offset, factor)) in
            values.iter_mut().zip(self.offsets.iter().zip(&self.factors))
        {
            *value = az::cast((f64::from(*value) - offset) * factor);
        }
    }

    pub(super) fn check(&self, section: &str, count: usize) -> Result<()> {
        let is_valid =
            |values: &[f64]| values.len() == count && values.iter().all(|value| value.is_finite());
        if !is_valid(&self.offsets) || !is_valid(&self.factors) {
            bail!(
                InvalidRecipe,
                "{section}.scaling does not fit",
                "give {count} finite offsets, and as many factors"
            );
        }
        Ok(())
    }
}

impl Texture {
    /// Six features at each of four angles.
    pub(crate) const FEATURES_PER_IMAGE: usize = 24;

    /// Returns the number of texture features over all components.
    pub fn feature_count(&self) -> usize {
        Self::FEATURES_PER_IMAGE * self.components.len()
    }

    pub(super) fn check(&self, band_count: usize) -> Result<()> {
        check_range("the number of texture.components", self.components.len(), 1, 16)?;
        let is_valid =
            |row: &Vec<f32>| row.len() == band_count && row.iter().all(|value| value.is_finite());
        if !self.components.iter().all(is_valid)
            || self.ranges.len() != self.components.len()
            || !self.ranges.iter().all(|[low, high]| (high - low).is_normal() && low < high)
        {
            bail!(
                InvalidRecipe,
                "[texture] does not fit the {band_count} bands of spectrum.wavelengths_nm",
                "give each component a weight for each band, and a range from low to high"
            );
        }
        let Some(scaling) = &self.scaling else { return Ok(()) };
        scaling.check("texture", self.feature_count())
    }
}

impl PatchConfig {
    /// The default of `reject_fraction`.
    pub const DEFAULT_REJECT_FRACTION: f64 = 0.02;

    /// Checks the ranges of `pixels` and `reject_fraction`.
    pub fn check(&self) -> Result<()> {
        check_range(
            "the side of a region, in pixels,",
            self.pixels,
            1,
            limits::MAX_CUBE_SIDE_PIXELS,
        )?;
        check_range(
            "the area fraction that rejects a kernel (regions.share)",
            self.reject_fraction,
            1e-4,
            1.0,
        )
    }
}
