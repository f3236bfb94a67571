//! Converts a table's values to reflectance.

use ndarray::Array2;
use seedsort_core::error::{Result, bail};
use seedsort_core::statistics::select_median;

/// Seed reflects less than the white reference. The margin allows for glare and a grey reference.
const MAX_MEDIAN_REFLECTANCE: f32 = 2.0;
/// No spectrometer measures a reflectance of 1e-8.
const MAX_MEDIAN_ABSORBANCE: f32 = 8.0;

/// The unit of a table's values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    /// A fraction of the white reference.
    Reflectance,
    /// 100 x reflectance.
    Percent,
    /// log10(1 / reflectance).
    Absorbance,
}

impl Unit {
    /// Converts `value` from this unit to reflectance.
    pub(super) fn convert_to_reflectance(self, value: f32) -> f32 {
        match self {
            Self::Reflectance => value,
            Self::Percent => value / 100.0,
            Self::Absorbance => 10_f32.powf(-value),
        }
    }

    /// Fails if the median of the finite `values` is impossible for seed in this unit.
    pub(super) fn check_magnitude(self, values: &Array2<f32>) -> Result<()> {
        let mut values: Vec<_> = values.iter().copied().filter(|value| value.is_finite()).collect();
        let Some(median) = select_median(&mut values, f32::total_cmp) else { return Ok(()) };
        let median = median.upper;
        let range = match self {
            Self::Reflectance => 0.0..=MAX_MEDIAN_REFLECTANCE,
            Self::Percent => MAX_MEDIAN_REFLECTANCE..=100.0 * MAX_MEDIAN_REFLECTANCE,
            Self::Absorbance => -MAX_MEDIAN_REFLECTANCE.log10()..=MAX_MEDIAN_ABSORBANCE,
        };
        if range.contains(&median) {
            return Ok(());
        }
        let (min, max) = range.into_inner();
        bail!(
            InvalidInput,
            "its median value is {median}, and --unit requires {min:.1} to {max:.1}",
            "correct --unit, or omit it for raw counts and preprocessed spectra"
        )
    }
}
