//! A recipe's segmentation rules and size limits.

use std::fmt;

use az::SaturatingAs;
use serde::{Deserialize, Serialize};

use super::PatchConfig;
use crate::error::{Result, bail, check_range};
use crate::limits;
use crate::units::{Wavelength, to_f64};

/// The `[segment]` section. A pixel is foreground if it passes the brightness rule or the belt
/// rule, and also the slope rule. An omitted rule is ignored.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SegmentationConfig {
    /// Whether `train` estimated these settings without a capture. A line refuses such a recipe.
    #[serde(rename = "estimated", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_estimated: bool,
    /// The wavelength of the brightness rule.
    pub wavelength_nm: Option<Wavelength>,
    /// The reflectance at `wavelength_nm` above which a pixel is foreground.
    pub threshold: Option<f64>,
    /// A blob with a smaller area is counted as a speck, and is not sorted.
    pub min_pixels: u64,
    /// A blob with a larger area is rejected as `oversize`.
    pub max_pixels: Option<u64>,
    /// The area of a typical kernel. If `None`, it is estimated from the kernels in view.
    pub kernel_pixels: Option<u64>,
    /// Whether touching kernels are split. If `None`, they are split in free flow but not in slots.
    pub split: Option<bool>,
    /// The depth of the boundary that is excluded from the spectrum and the cube.
    #[serde(default)]
    pub erode_pixels: usize,
    /// The slope rule.
    pub slope: Option<SlopeRule>,
    /// The belt rule.
    pub belt: Option<BeltRule>,
}

/// A wavelength that a segmentation rule uses.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RuleWavelength {
    /// The requested wavelength.
    pub wavelength: Wavelength,
    /// The recipe key that sets it, for error messages.
    pub key: &'static str,
}

/// Limits on the slope: reflectance at `to_nm` - reflectance at `from_nm`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SlopeRule {
    /// The wavelength whose reflectance is subtracted.
    pub from_nm: Wavelength,
    /// The wavelength from whose reflectance it is subtracted.
    pub to_nm: Wavelength,
    /// The minimum slope of a foreground pixel, inclusive.
    pub min: Option<f32>,
    /// The maximum slope of a foreground pixel, inclusive.
    pub max: Option<f32>,
}

/// A pixel is foreground if its RMS difference from the belt's reflectance exceeds `distance`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BeltRule {
    /// The wavelengths that are compared.
    pub wavelengths_nm: Vec<Wavelength>,
    /// The reflectance of the empty belt at each of `wavelengths_nm`.
    pub reflectance: Vec<f32>,
    /// The threshold on the RMS difference in reflectance.
    pub distance: f32,
}

/// The size of a pixel on the belt.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    /// The size across the belt.
    pub pixel_mm: f64,
    /// The size along the belt, which is the travel per scan line.
    pub line_mm: f64,
}

/// The `[second_camera]` section: its segmentation and its wavelength range.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecondCamera {
    /// The boundary between the cameras' ranges. The second camera measures the side that contains
    /// the first wavelength of its `segment`.
    pub seam_nm: Wavelength,
    /// The pixel size to which the pixel counts in `segment` refer, if known.
    pub scale: Option<Scale>,
    /// Segmentation rules and size limits of the second camera.
    pub segment: SegmentationConfig,
}

/// The recipe sections that define kernel detection. Other sections of the file are ignored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DetectionConfig {
    /// The pixel size to which the pixel counts in `segment` refer, if known.
    pub scale: Option<Scale>,
    /// Segmentation rules and size limits of the first camera.
    pub segment: SegmentationConfig,
    /// Settings of the second camera, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub second_camera: Option<SecondCamera>,
    /// If set, kernels are divided into patches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regions: Option<PatchConfig>,
}

impl SecondCamera {
    /// Returns whether `wavelength` is on the second camera's side of `seam_nm`.
    pub fn covers_wavelength(&self, wavelength: Wavelength) -> bool {
        (wavelength < self.seam_nm)
            == (self.segment.get_first_wavelength().wavelength < self.seam_nm)
    }
}

impl DetectionConfig {
    /// Creates a configuration for one camera, without patches.
    pub fn new(scale: Option<Scale>, segment: SegmentationConfig) -> Self {
        Self { scale, segment, second_camera: None, regions: None }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.segment.check()?;
        if let Some(scale) = &self.scale {
            scale.check()?;
        }
        if let Some(regions) = &self.regions {
            regions.check()?;
        }
        let Some(second_camera) = &self.second_camera else { return Ok(()) };
        Self::new(second_camera.scale, second_camera.segment.clone()).check()?;
        if second_camera.covers_wavelength(self.segment.get_first_wavelength().wavelength) {
            bail!(
                InvalidRecipe,
                "both cameras segment on the same side of second_camera.seam_nm",
                "set seam_nm between the wavelengths of the two cameras"
            );
        }
        Ok(())
    }
}

impl fmt::Display for Scale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} x {:.3} mm", self.pixel_mm, self.line_mm)
    }
}

impl Scale {
    /// Returns the area of one pixel.
    pub fn area_mm2(self) -> f64 {
        self.pixel_mm * self.line_mm
    }

    /// Checks that both sizes are between 0.001 and 100 mm.
    pub fn check(&self) -> Result<()> {
        check_range("scale.pixel_mm", self.pixel_mm, 0.001, 100.0)?;
        check_range("scale.line_mm", self.line_mm, 0.001, 100.0)
    }
}

impl SegmentationConfig {
    /// Converts the pixel counts from scale `from` to scale `to`, preserving their area in square
    /// millimetres. They are unchanged if either scale is `None`.
    pub fn rescale(&self, from: Option<Scale>, to: Option<Scale>) -> Self {
        let ratio = from.zip(to).map_or(1.0, |(from, to)| from.area_mm2() / to.area_mm2());
        let rescale = |pixels: u64| (to_f64(pixels) * ratio).round().saturating_as::<u64>().max(1);
        Self {
            min_pixels: rescale(self.min_pixels),
            max_pixels: self.max_pixels.map(rescale),
            kernel_pixels: self.kernel_pixels.map(rescale),
            ..self.clone()
        }
    }

    /// Returns the wavelengths of the brightness, slope and belt rules, in that order.
    pub fn wavelengths(&self) -> Vec<RuleWavelength> {
        self.iter_wavelengths().collect()
    }

    /// Returns the first of `wavelengths`. Panics if there is no rule, which validation rejects.
    pub fn get_first_wavelength(&self) -> RuleWavelength {
        self.iter_wavelengths().next().expect("a validated [segment] has a rule")
    }

    fn iter_wavelengths(&self) -> impl Iterator<Item = RuleWavelength> {
        let with_key = |key| move |wavelength| RuleWavelength { wavelength, key };
        let brightness = self.wavelength_nm.map(with_key("segment.wavelength_nm"));
        let slope = self.slope.iter().flat_map(|rule| [rule.from_nm, rule.to_nm]);
        let belt = self.belt.iter().flat_map(|rule| rule.wavelengths_nm.iter().copied());
        brightness
            .into_iter()
            .chain(slope.map(with_key("segment.slope")))
            .chain(belt.map(with_key("segment.belt")))
    }

    pub(super) fn check(&self) -> Result<()> {
        match (self.wavelength_nm, self.threshold) {
            (Some(_), Some(threshold)) => check_range("segment.threshold", threshold, 0.0, 1.0)?,
            (None, None) if self.slope.is_some() || self.belt.is_some() => {}
            _ => bail!(
                InvalidRecipe,
                "[segment] has no complete segmentation rule",
                "set both segment.wavelength_nm and segment.threshold"
            ),
        }
        let max_area_pixels = u64::from(u32::MAX);
        check_range("segment.min_pixels", self.min_pixels, 1, max_area_pixels)?;
        check_range(
            "segment.max_pixels",
            self.max_pixels.unwrap_or(max_area_pixels),
            self.min_pixels,
            max_area_pixels,
        )?;
        check_range("segment.kernel_pixels", self.kernel_pixels.unwrap_or(1), 1, max_area_pixels)?;
        check_range("segment.erode_pixels", self.erode_pixels, 0, limits::MAX_ERODE_PIXELS)?;
        if let Some(SlopeRule { min, max, .. }) = self.slope {
            let has_range = min.unwrap_or(f32::MIN) < max.unwrap_or(f32::MAX);
            if min.or(max).is_none() || !has_range {
                bail!(
                    InvalidRecipe,
                    "segment.slope has no range",
                    "set `min`, `max`, or both with min < max"
                );
            }
        }
        if let Some(belt) = &self.belt {
            let band_count = belt.wavelengths_nm.len();
            let value_count = belt.reflectance.len();
            if band_count == 0 || band_count != value_count {
                bail!(
                    InvalidRecipe,
                    "segment.belt has {band_count} wavelengths and {value_count} reflectances",
                    "give the empty belt's reflectance at each of one or more wavelengths"
                );
            }
            for &value in &belt.reflectance {
                check_range("a value of segment.belt.reflectance", value, -1.0, 2.0)?;
            }
            check_range("segment.belt.distance", belt.distance, 0.0001, 2.0)?;
        }
        Ok(())
    }
}
