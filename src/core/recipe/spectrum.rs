//! The bands that a recipe measures, and their preprocessing steps.

use serde::{Deserialize, Serialize};

use crate::error::{Result, bail};
use crate::units::{Band, Wavelength};

/// The `[spectrum]` section.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spectrum {
    /// The wavelengths to measure.
    pub wavelengths_nm: Vec<Wavelength>,
    /// How a wavelength between two bands is measured. `None` means `Resample::Nearest`.
    pub resample: Option<Resample>,
    /// Preprocessing steps, applied in order.
    #[serde(default)]
    pub steps: Vec<Step>,
}

/// How a wavelength is measured if no band is centred on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resample {
    /// Linear interpolation between the nearest band on each side.
    Linear,
    /// The nearest band.
    Nearest,
}

/// A wavelength to measure, and the method of measuring it.
#[derive(Debug, Clone, Copy)]
pub struct TargetWavelength {
    pub(crate) wavelength: Wavelength,
    pub(crate) resample: Resample,
}

impl Spectrum {
    /// Creates a section with linear interpolation, as `train` writes it.
    pub fn new(wavelengths_nm: Vec<Wavelength>, steps: Vec<Step>) -> Self {
        Self { wavelengths_nm, resample: Some(Resample::Linear), steps }
    }

    /// Returns `resample`, or its default.
    pub(crate) fn get_resample(&self) -> Resample {
        self.resample.unwrap_or(Resample::Nearest)
    }
}

impl Resample {
    /// Pairs each of `wavelengths` with this method.
    pub fn to_targets(self, wavelengths: &[Wavelength]) -> Vec<TargetWavelength> {
        let to_target = |&wavelength| TargetWavelength { wavelength, resample: self };
        wavelengths.iter().map(to_target).collect()
    }
}

/// A preprocessing step. Variants without fields have braces so that serde rejects unknown keys in
/// them too.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "lowercase", deny_unknown_fields)]
pub enum Step {
    /// Savitzky-Golay filter.
    Savgol {
        /// The window length in bands, which must be odd.
        window: usize,
        /// The order of the fitted polynomial.
        order: usize,
        /// The order of the derivative; 0 only smooths.
        #[serde(default)]
        derivative: usize,
    },
    /// Standard normal variate: (x - mean(x)) / std(x).
    Snv {},
    /// Multiplicative scatter correction: fits x = a + b x `reference`, and returns (x - a) / b.
    Msc {
        /// The reference spectrum, typically the mean of the training set.
        reference: Vec<f64>,
    },
    /// Subtracts the least-squares line over the band index.
    Detrend {},
    /// Band selection.
    Select {
        /// The bands to retain, in output order.
        wavelengths_nm: Vec<Wavelength>,
    },
    /// Standardises each feature: (x - `mean`) / `std`.
    Zscore {
        /// The mean of each feature.
        mean: Vec<f64>,
        /// The standard deviation of each feature, which must be positive.
        std: Vec<f64>,
    },
    /// First derivative over the band index, as NumPy's `gradient`.
    Derivative1 {},
    /// `Derivative1` applied twice.
    Derivative2 {},
    /// log10(1 / x).
    Absorbance {},
    /// Expands B bands to the B x B matrix of band pairs.
    Pairs {},
    /// Orthogonal signal correction: subtracts ((x - `mean`) . w) p for each component in turn.
    Osc {
        /// The mean of each feature.
        mean: Vec<f64>,
        /// The weight vector w of each component.
        weights: Vec<Vec<f64>>,
        /// The loading vector p of each component.
        loadings: Vec<Vec<f64>>,
    },
    /// Projects x - `mean` on principal components.
    Pca {
        /// The mean of each feature.
        mean: Vec<f64>,
        /// One projection axis per output feature.
        components: Vec<Vec<f64>>,
    },
    /// Projects x - `mean` on linear discriminant axes.
    Lda {
        /// The mean of each feature.
        mean: Vec<f64>,
        /// One projection axis per output feature.
        components: Vec<Vec<f64>>,
    },
}

impl Step {
    /// Returns whether the step treats its input as one continuous spectrum, and must therefore be
    /// applied to each camera's bands separately.
    pub(crate) fn needs_contiguous_spectrum(&self) -> bool {
        use Step::{Derivative1, Derivative2, Detrend, Msc, Savgol, Snv};
        matches!(
            self,
            Savgol { .. } | Snv {} | Msc { .. } | Detrend {} | Derivative1 {} | Derivative2 {}
        )
    }
}

/// Returns the band of `axis` nearest to `requested`, or an error if it is more than one band
/// spacing away. `axis` may be in any order. `key` names the setting in the error.
pub fn find_nearest_band(axis: &[Wavelength], requested: Wavelength, key: &str) -> Result<Band> {
    let distance = |band: &usize| (axis[*band].0 - requested.0).abs();
    let Some(band) = (0..axis.len()).min_by(|a, b| distance(a).total_cmp(&distance(b))) else {
        bail!(InvalidRecipe, "{key} has no bands to choose from", "list at least one wavelength");
    };
    let nearest = axis[band];
    // The distance to the closer neighbour, so that a gap in the axis does not count as spacing.
    let gaps = axis.iter().map(|other| (other.0 - nearest.0).abs()).filter(|&gap| gap > 0.0);
    let spacing = gaps.reduce(f64::min).unwrap_or(1.0);
    if distance(&band) <= spacing {
        return Ok(Band(band));
    }
    bail!(
        InvalidRecipe,
        "{key} requests {requested}, but the nearest band is {nearest}, and the band spacing there is {spacing:.1} nm",
        "use a recipe made for this camera, or change the wavelength"
    )
}
