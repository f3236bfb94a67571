//! The count at which a sensor clips: stated, or inferred from the references and the data.

use std::ops::RangeInclusive;

use super::references::References;
use crate::units::Band;

/// The maxima of 8-, 10-, 12- and 14-bit data, of `i16`, of 10-, 12- and 14-bit data that is
/// left-justified in 16 bits, and of `u16`. In ascending order.
pub const STANDARD_FULL_SCALES: [f32; 9] =
    [255.0, 1_023.0, 4_095.0, 16_383.0, 32_767.0, 65_472.0, 65_520.0, 65_532.0, 65_535.0];

#[derive(Debug, Clone, Copy)]
pub(super) enum Saturation {
    Stated {
        full_scale: f32,
    },
    /// The references give only a lower bound: an underexposed 16-bit white also fits in 12 bits.
    Inferred {
        min_full_scale: f32,
    },
}

impl Saturation {
    /// Only `bands` are examined, so a recording of those bands gives the same result.
    pub(crate) fn new(full_scale: Option<f32>, references: &References, bands: &[Band]) -> Self {
        if let Some(full_scale) = full_scale {
            return Self::Stated { full_scale };
        }
        let counts = bands.iter().flat_map(|band| references.white.row(band.0));
        let peak = counts.copied().filter(|count| count.is_finite()).fold(0.0, f32::max);
        let smallest_full_scale =
            STANDARD_FULL_SCALES.into_iter().find(|&full_scale| peak <= full_scale);
        Self::Inferred { min_full_scale: smallest_full_scale.unwrap_or(f32::MAX) }
    }

    /// Returns the count at which a set of samples is clipped, given its maximum `peak`. `None` if
    /// no sample is clipped.
    ///
    /// An inferred full scale must equal `peak` exactly, because one higher count disproves it.
    pub(crate) fn find_clip_level(self, peak: f32) -> Option<f32> {
        match self {
            Self::Stated { full_scale } => (peak >= full_scale).then_some(full_scale),
            Self::Inferred { min_full_scale } => {
                (peak >= min_full_scale && STANDARD_FULL_SCALES.contains(&peak)).then_some(peak)
            }
        }
    }

    /// Returns the counts that mark a single sample as clipped, for loops that have no peak.
    pub(crate) fn get_clipped_counts(self) -> RangeInclusive<f32> {
        match self {
            Self::Stated { full_scale } => full_scale..=f32::INFINITY,
            Self::Inferred { min_full_scale } => min_full_scale..=min_full_scale,
        }
    }
}
