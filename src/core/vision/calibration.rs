//! Reflectance calibration from dark and white references, and dead element replacement.

use ndarray::Array2;

use super::references::{References, check_dead_pixels, find_live_pixels};
use super::saturation::Saturation;
use super::scan_line::{RawSamples, Sensor};
use crate::error::Result;
use crate::units::Band;

/// One row for each band of a line. A dead element has the values of its replacement.
pub(super) struct Calibration {
    pub dark: Array2<f32>,
    /// White - dark.
    pub span: Array2<f32>,
    /// 1 / `span`.
    pub gain: Array2<f32>,
    pub saturation: Saturation,
    replacements: Vec<Replacement>,
}

/// A dead element and the live element that replaces it, as indices into a line's counts.
struct Replacement {
    dead_index: usize,
    live_index: usize,
}

impl Calibration {
    /// Checks only `required_bands` for dead pixels: a sensor's outer bands often get no light.
    pub(crate) fn new(
        references: &References,
        sensor: &Sensor,
        bands: &[Band],
        required_bands: &[Band],
    ) -> Result<Self> {
        let zeros = Array2::zeros((bands.len(), sensor.sample_count));
        let saturation = Saturation::new(sensor.full_scale, references, required_bands);
        let mut calibration = Self {
            dark: zeros.clone(),
            span: zeros.clone(),
            gain: zeros,
            saturation,
            replacements: Vec::new(),
        };
        for (row, band) in bands.iter().enumerate() {
            let dark = references.dark.row(band.0);
            let span = &references.white.row(band.0) - &dark;
            let live = find_live_pixels(span.view());
            if required_bands.binary_search(band).is_ok() {
                check_dead_pixels(&live, sensor.sample_count, sensor.wavelengths[band.0])
                    .map_err(|error| error.at(&references.source))?;
            }
            for pixel in 0..sensor.sample_count {
                let Some(source) = find_nearest_pixel(&live, pixel) else { break };
                calibration.dark[[row, pixel]] = dark[source];
                calibration.span[[row, pixel]] = span[source];
                calibration.gain[[row, pixel]] = span[source].recip();
                if source != pixel {
                    let start = row * sensor.sample_count;
                    calibration.replacements.push(Replacement {
                        dead_index: start + pixel,
                        live_index: start + source,
                    });
                }
            }
        }
        Ok(calibration)
    }

    /// Sets the span of `row` to `reference_span` x `intensity_ratio`, and updates its gain.
    pub(crate) fn scale_row(&mut self, row: usize, reference_span: &[f32], intensity_ratio: f32) {
        let rows = self.span.row_mut(row).into_slice().zip(self.gain.row_mut(row).into_slice());
        let (spans, gains) = rows.expect("calibration rows are contiguous");
        for ((span, gain), &reference) in spans.iter_mut().zip(gains).zip(reference_span) {
            *span = reference * intensity_ratio;
            *gain = if *span > 0.0 { span.recip() } else { 0.0 };
        }
    }

    pub(crate) fn replace_dead_elements(&self, counts: &mut RawSamples) {
        match counts {
            RawSamples::U16(counts) => self.copy_replacements(counts),
            RawSamples::F32(counts) => self.copy_replacements(counts),
        }
    }

    fn copy_replacements<T: Copy>(&self, counts: &mut [T]) {
        for replacement in &self.replacements {
            counts[replacement.dead_index] = counts[replacement.live_index];
        }
    }
}

/// Returns the element of the sorted `live` that is nearest to `pixel`; the lower one on a tie.
fn find_nearest_pixel(live: &[usize], pixel: usize) -> Option<usize> {
    let upper_index = live.partition_point(|&other| other < pixel);
    let candidates = &live[upper_index.saturating_sub(1)..live.len().min(upper_index + 1)];
    candidates.iter().copied().min_by_key(|other| other.abs_diff(pixel))
}

/// Returns one row of a calibration array.
#[inline(always)]
pub(super) fn get_row_slice(array: &Array2<f32>, row: usize) -> &[f32] {
    array.row(row).to_slice().expect("calibration rows are contiguous")
}
