//! Per-band illumination drift correction, from a fixed white strip at the edge of the belt.

use std::ops::Range;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::calibration::{Calibration, get_row_slice};
use super::scan_line::{RawSample, RawSamples};
use crate::error::{Result, bail};
use crate::units::to_f64;

/// The strip is sampled once in this many lines, and the estimate uses `HISTORY_LENGTH` samples.
/// Together they span several kernel lengths, so a kernel that crosses the strip has no effect.
const SAMPLE_INTERVAL_LINES: usize = 4;
const HISTORY_LENGTH: usize = 32;
/// The number of samples between two corrections.
const SAMPLES_PER_CORRECTION: usize = 8;
/// The minimum and maximum corrected intensity ratio. Outside them, the lamp has failed.
const MIN_CORRECTED_RATIO: f32 = 0.5;
const MAX_CORRECTED_RATIO: f32 = 2.0;

/// The `[camera.white_strip]` section.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WhiteStrip {
    /// The first column of the strip.
    pub first_pixel: usize,
    /// The width of the strip, in pixels.
    pub pixels: usize,
    /// The value of |intensity ratio - 1| above which a new white reference is requested.
    #[serde(default = "default_max_drift")]
    pub max_drift: f32,
}

fn default_max_drift() -> f32 {
    0.3
}

/// Current illumination relative to the white reference.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct IlluminationStatus {
    /// Current intensity / reference intensity, in the required band with most drift. 1 is none.
    #[serde(rename = "share")]
    pub intensity_ratio: f32,
    /// The drift exceeds `max_drift`, so a new white reference is needed.
    pub needs_white: bool,
}

impl IlluminationStatus {
    /// Returns whether `intensity_ratio` is below the range that can be corrected.
    pub fn has_lamp_failed(self) -> bool {
        self.intensity_ratio < MIN_CORRECTED_RATIO
    }
}

impl WhiteStrip {
    /// Creates a strip that is `pixels` wide, with the default `max_drift`.
    pub fn new(first_pixel: usize, pixels: usize) -> Self {
        Self { first_pixel, pixels, max_drift: default_max_drift() }
    }

    /// Returns the strip, or an error if it extends beyond `sample_count` pixels.
    pub fn check_bounds(self, sample_count: usize) -> Result<Self> {
        let end = self.first_pixel.saturating_add(self.pixels);
        if end > sample_count {
            bail!(
                InvalidConfig,
                "the white_strip needs {end} pixels, but the camera has {sample_count}",
                "correct its first_pixel or pixels"
            );
        }
        Ok(self)
    }

    /// Returns the columns of the strip.
    pub fn columns(self) -> Range<usize> {
        self.first_pixel..self.first_pixel + self.pixels
    }

    /// Returns the columns of the belt: the wider of the two image regions beside the strip.
    pub fn get_belt_columns(self, sample_count: usize) -> Range<usize> {
        let Range { start, end } = self.columns();
        if start > sample_count - end { 0..start } else { end..sample_count }
    }
}

pub(super) struct DriftCorrector {
    strip: WhiteStrip,
    /// White - dark, at the time that the references were acquired.
    reference_span: Array2<f32>,
    /// Intensity ratios, rows x samples.
    history: Array2<f32>,
    line_count: usize,
    intensity_ratios: Vec<f32>,
    required_rows: Vec<usize>,
    /// Of the `required_rows`, the intensity ratio that is furthest from 1.
    worst_ratio: f32,
    scratch: Vec<f32>,
}

impl DriftCorrector {
    pub(crate) fn new(
        strip: WhiteStrip,
        calibration: &Calibration,
        required_rows: Vec<usize>,
    ) -> Self {
        let row_count = calibration.span.nrows();
        Self {
            strip,
            reference_span: calibration.span.clone(),
            history: Array2::ones((row_count, HISTORY_LENGTH)),
            line_count: 0,
            required_rows,
            worst_ratio: 1.0,
            intensity_ratios: vec![1.0; row_count],
            scratch: Vec::with_capacity(strip.pixels.max(HISTORY_LENGTH)),
        }
    }

    /// Samples the strip if due, and returns whether `calibration` was updated.
    pub(crate) fn handle_line(
        &mut self,
        counts: &RawSamples,
        calibration: &mut Calibration,
    ) -> bool {
        let line_index = self.line_count;
        self.line_count += 1;
        if line_index.is_multiple_of(SAMPLE_INTERVAL_LINES) {
            match counts {
                RawSamples::U16(counts) => {
                    self.measure_strip(counts, calibration, line_index / SAMPLE_INTERVAL_LINES)
                }
                RawSamples::F32(counts) => {
                    self.measure_strip(counts, calibration, line_index / SAMPLE_INTERVAL_LINES)
                }
            }
        }
        let is_due = line_index.is_multiple_of(SAMPLE_INTERVAL_LINES * SAMPLES_PER_CORRECTION);
        if is_due {
            self.correct_calibration(calibration);
        }
        is_due
    }

    pub(crate) fn get_status(&self) -> IlluminationStatus {
        IlluminationStatus {
            intensity_ratio: self.worst_ratio,
            needs_white: compute_drift(self.worst_ratio) > self.strip.max_drift,
        }
    }

    fn measure_strip<T: RawSample>(
        &mut self,
        counts: &[T],
        calibration: &Calibration,
        sample_index: usize,
    ) {
        for (row, mut history) in self.history.outer_iter_mut().enumerate() {
            let dark = get_row_slice(&calibration.dark, row);
            let span = get_row_slice(&self.reference_span, row);
            let counts = &counts[row * span.len()..];
            let ratios = self.strip.columns().map(|x| (counts[x].into() - dark[x]) / span[x]);
            self.scratch.clear();
            self.scratch.extend(ratios.filter(|ratio| ratio.is_finite()));
            let ratio = compute_interquartile_mean(&mut self.scratch).unwrap_or(1.0);
            match sample_index {
                0 => history.fill(ratio),
                _ => history[sample_index % HISTORY_LENGTH] = ratio,
            }
        }
    }

    fn correct_calibration(&mut self, calibration: &mut Calibration) {
        for (row, ratio) in self.intensity_ratios.iter_mut().enumerate() {
            self.scratch.clear();
            self.scratch.extend(self.history.row(row));
            *ratio = compute_interquartile_mean(&mut self.scratch).unwrap_or(1.0);
            calibration.scale_row(
                row,
                get_row_slice(&self.reference_span, row),
                ratio.clamp(MIN_CORRECTED_RATIO, MAX_CORRECTED_RATIO),
            );
        }
        let required_ratios = self.required_rows.iter().map(|&row| self.intensity_ratios[row]);
        self.worst_ratio = required_ratios
            .max_by(|a, b| compute_drift(*a).total_cmp(&compute_drift(*b)))
            .unwrap_or(1.0);
    }
}

fn compute_drift(ratio: f32) -> f32 {
    (ratio - 1.0).abs()
}

/// Computes the mean of the middle 50%, which excludes dust, dead elements and blurred edges.
fn compute_interquartile_mean(values: &mut [f32]) -> Option<f32> {
    values.sort_unstable_by(f32::total_cmp);
    let middle = &values[values.len() / 4..values.len() - values.len() / 4];
    let count = az::cast::<f64, f32>(to_f64(middle.len()));
    (!middle.is_empty()).then(|| middle.iter().sum::<f32>() / count)
}
