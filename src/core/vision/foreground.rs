//! Foreground segmentation of a scan line, by the rules of the recipe's `[segment]` section.

use std::ops::Range;

use super::calibration::{Calibration, get_row_slice};
use super::scan_line::{RawSample, RawSamples};
use crate::recipe::SegmentationConfig;
use crate::simd::run_vectorized;
use crate::units::{Wavelength, to_f64};

struct BrightnessTest {
    row: usize,
    threshold: f32,
    /// Per pixel, the raw count above which it is foreground: dark + `threshold` x span.
    count_thresholds: Vec<f32>,
}

struct SlopeTest {
    from_row: usize,
    to_row: usize,
    min: f32,
    max: f32,
}

/// The reflectance of the empty belt in one row.
struct BeltLevel {
    row: usize,
    reflectance: f32,
}

struct BeltDistanceTest {
    belt_levels: Vec<BeltLevel>,
    /// A pixel is foreground if its sum of squared differences from the belt exceeds this.
    max_squared_distance: f32,
}

pub(super) struct ForegroundSegmenter {
    brightness: Option<BrightnessTest>,
    slope: Option<SlopeTest>,
    belt_distance: Option<BeltDistanceTest>,
    /// The columns that are segmented. All others are background.
    pub belt_columns: Range<usize>,
    squared_distances: Vec<f32>,
    foreground: Vec<u8>,
}

impl ForegroundSegmenter {
    pub(crate) fn new(
        segmentation: &SegmentationConfig,
        calibration: &Calibration,
        get_wavelength_row: impl Fn(Wavelength) -> usize,
    ) -> Self {
        let sample_count = calibration.dark.ncols();
        let brightness = segmentation.wavelength_nm.zip(segmentation.threshold).map(
            |(wavelength, threshold)| BrightnessTest {
                row: get_wavelength_row(wavelength),
                threshold: az::cast(threshold),
                count_thresholds: vec![0.0; sample_count],
            },
        );
        let slope = segmentation.slope.as_ref().map(|rule| SlopeTest {
            from_row: get_wavelength_row(rule.from_nm),
            to_row: get_wavelength_row(rule.to_nm),
            min: rule.min.unwrap_or(f32::MIN),
            max: rule.max.unwrap_or(f32::MAX),
        });
        let belt_distance = segmentation.belt.as_ref().map(|rule| {
            let rows = rule.wavelengths_nm.iter().map(|&wavelength| get_wavelength_row(wavelength));
            BeltDistanceTest {
                belt_levels: rows
                    .zip(&rule.reflectance)
                    .map(|(row, &reflectance)| BeltLevel { row, reflectance })
                    .collect(),
                max_squared_distance: rule.distance.powi(2)
                    * az::cast::<f64, f32>(to_f64(rule.reflectance.len())),
            }
        });
        let squared_distances = vec![0.0; sample_count];
        let foreground = vec![0; sample_count];
        let mut segmenter = Self {
            brightness,
            slope,
            belt_distance,
            belt_columns: 0..sample_count,
            squared_distances,
            foreground,
        };
        segmenter.update_thresholds(calibration);
        segmenter
    }

    /// Recomputes `count_thresholds`. Call it whenever `calibration` changes.
    pub(crate) fn update_thresholds(&mut self, calibration: &Calibration) {
        let Some(BrightnessTest { row, threshold, count_thresholds }) = &mut self.brightness else {
            return;
        };
        let references = get_row_slice(&calibration.dark, *row)
            .iter()
            .zip(get_row_slice(&calibration.span, *row));
        for (count_threshold, (dark, span)) in count_thresholds.iter_mut().zip(references) {
            *count_threshold = dark + *threshold * span;
        }
    }

    /// Returns the last segmented line, one byte per pixel: 1 for foreground, 0 for background.
    pub(crate) fn foreground(&self) -> &[u8] {
        &self.foreground
    }

    /// Applies the rules to `counts`, and stores the result for `foreground`.
    pub(crate) fn segment_line(&mut self, counts: &RawSamples, calibration: &Calibration) {
        run_vectorized(
            #[inline(always)]
            || match counts {
                RawSamples::U16(counts) => self.apply_rules(counts, calibration),
                RawSamples::F32(counts) => self.apply_rules(counts, calibration),
            },
        );
        self.foreground[..self.belt_columns.start].fill(0);
        self.foreground[self.belt_columns.end..].fill(0);
    }

    #[inline(always)]
    fn apply_rules<T: RawSample>(&mut self, counts: &[T], calibration: &Calibration) {
        let sample_count = self.foreground.len();
        let iter_counts = |row: usize| {
            counts[row * sample_count..][..sample_count].iter().map(|&count| count.into())
        };
        let iter_reflectance = |row: usize| {
            let references = get_row_slice(&calibration.dark, row)
                .iter()
                .zip(get_row_slice(&calibration.gain, row));
            iter_counts(row)
                .zip(references)
                .map(|(raw, (dark, gain)): (f32, _)| (raw - dark) * gain)
        };
        match &self.brightness {
            Some(BrightnessTest { row, count_thresholds, .. }) => {
                for ((foreground, raw), &count_threshold) in
                    self.foreground.iter_mut().zip(iter_counts(*row)).zip(count_thresholds)
                {
                    *foreground = u8::from(raw > count_threshold);
                }
            }
            None => self.foreground.fill(u8::from(self.belt_distance.is_none())),
        }
        if let Some(BeltDistanceTest { belt_levels, max_squared_distance }) = &self.belt_distance {
            self.squared_distances.fill(0.0);
            for &BeltLevel { row, reflectance: belt_reflectance } in belt_levels {
                for (sum, value) in self.squared_distances.iter_mut().zip(iter_reflectance(row)) {
                    *sum += (value - belt_reflectance).powi(2);
                }
            }
            for (foreground, sum) in self.foreground.iter_mut().zip(&self.squared_distances) {
                *foreground |= u8::from(sum > max_squared_distance);
            }
        }
        if let Some(SlopeTest { from_row, to_row, min, max }) = self.slope {
            let slopes = iter_reflectance(to_row)
                .zip(iter_reflectance(from_row))
                .map(|(to, from)| to - from);
            // A clipped pixel has no valid slope. It passes, so saturated kernels are detected.
            let clipped = calibration.saturation.get_clipped_counts();
            let counts = iter_counts(to_row).zip(iter_counts(from_row));
            for ((foreground, slope), (to, from)) in
                self.foreground.iter_mut().zip(slopes).zip(counts)
            {
                let is_clipped = clipped.contains(&to) | clipped.contains(&from);
                *foreground &= u8::from((min..=max).contains(&slope) | is_clipped);
            }
        }
    }
}
