//! One band of each line, for supervision: its reflectance, its foreground and a checksum.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use super::calibration::{Calibration, get_row_slice};
use super::scan_line::{RawSample, RawSamples};
use crate::recipe::SegmentationConfig;
use crate::simd::run_vectorized;
use crate::units::Wavelength;

/// The recipe's segmentation levels in the probe's band.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ProbeLevels {
    /// The reflectance above which a pixel is foreground.
    pub threshold: Option<f32>,
    /// The reflectance of the empty belt, if the recipe's belt rule includes this band.
    pub belt_reflectance: Option<f32>,
    /// The recipe has a slope rule, so some bright pixels are background by design.
    pub has_slope_rule: bool,
}

/// One line in the probe's band.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ProbeLine<'a> {
    /// The reflectance of each pixel.
    pub reflectance: &'a [f32],
    /// 1 for foreground, 0 for background.
    pub foreground: &'a [u8],
    /// Hash of the raw counts of this band and the next, across the full width.
    pub checksum: u64,
}

impl ProbeLine<'_> {
    /// Restricts the line to `pixels`. The checksum is unchanged.
    pub(crate) fn crop(self, pixels: Range<usize>) -> Self {
        let reflectance = &self.reflectance[pixels.clone()];
        Self { reflectance, foreground: &self.foreground[pixels], ..self }
    }
}

pub(super) struct Probe {
    row: usize,
    pub levels: ProbeLevels,
    pub reflectance: Vec<f32>,
}

impl Probe {
    /// Probes the first band of the brightness rule, else of the belt rule, else of the slope rule.
    pub(crate) fn new(
        segmentation: &SegmentationConfig,
        sample_count: usize,
        get_row: impl Fn(Wavelength) -> usize,
    ) -> Self {
        let belt_rule = segmentation.belt.as_ref();
        let wavelength =
            segmentation.wavelength_nm.or(belt_rule.map(|rule| rule.wavelengths_nm[0]));
        let row =
            get_row(wavelength.unwrap_or_else(|| segmentation.get_first_wavelength().wavelength));
        let belt_reflectance = belt_rule.and_then(|rule| {
            let index =
                rule.wavelengths_nm.iter().position(|&wavelength| get_row(wavelength) == row)?;
            Some(rule.reflectance[index])
        });
        let levels = ProbeLevels {
            threshold: segmentation.threshold.map(az::cast),
            belt_reflectance,
            has_slope_rule: segmentation.slope.is_some(),
        };
        Self { row, levels, reflectance: vec![0.0; sample_count] }
    }

    /// Fills `reflectance`, and returns the checksum.
    pub(crate) fn read_line(&mut self, counts: &RawSamples, calibration: &Calibration) -> u64 {
        run_vectorized(
            #[inline(always)]
            || match counts {
                RawSamples::U16(counts) => self.read_row(counts, calibration),
                RawSamples::F32(counts) => self.read_row(counts, calibration),
            },
        )
    }

    #[inline(always)]
    fn read_row<T: RawSample>(&mut self, counts: &[T], calibration: &Calibration) -> u64 {
        let sample_count = self.reflectance.len();
        let get_row = |row: usize| &counts[row * sample_count..][..sample_count];
        let mut hasher = DefaultHasher::new();
        for row in [self.row, (self.row + 1) % calibration.dark.nrows()] {
            hasher.write(bytemuck::cast_slice(get_row(row)));
        }
        let references = get_row_slice(&calibration.dark, self.row)
            .iter()
            .zip(get_row_slice(&calibration.gain, self.row));
        for ((value, &count), (dark, gain)) in
            self.reflectance.iter_mut().zip(get_row(self.row)).zip(references)
        {
            *value = (count.into() - dark) * gain;
        }
        hasher.finish()
    }
}
