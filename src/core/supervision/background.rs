//! Estimates the reflectance of the empty belt from the background pixels of recent lines.

use super::Geometry;
use crate::statistics::compute_median;
use crate::units::to_f64;
use crate::vision::ProbeLine;

/// An estimate is the median of this many lines over `WINDOW_MM`, so a seam does not bias it.
const SAMPLE_COUNT: usize = 15;
const WINDOW_MM: f64 = 100.0;
/// A line is sampled in about this many pixels, which bounds the cost on a wide sensor.
const PIXELS_PER_SAMPLE: usize = 128;
const MIN_BACKGROUND_PIXELS: usize = 4;
/// A belt is lit if its reflectance is at least `MIN_LIT_REFLECTANCE`, which covers the drift of a
/// dark reference, and at least `MIN_SIGNAL_TO_NOISE` x noise.
const MIN_LIT_REFLECTANCE: f32 = 0.015;
const MIN_SIGNAL_TO_NOISE: f32 = 3.0;

#[derive(Clone, Copy)]
struct Estimate {
    level: f32,
    /// The median difference between adjacent pixels, which is about one standard deviation.
    noise: f32,
}

pub(super) struct BackgroundEstimator {
    lines_per_sample: usize,
    line_count: usize,
    line_levels: Vec<f32>,
    line_noises: Vec<f32>,
    pixel_levels: Vec<f32>,
    pixel_differences: Vec<f32>,
    estimate: Option<Estimate>,
}

impl BackgroundEstimator {
    pub(crate) fn new(geometry: &Geometry) -> Self {
        let lines_per_sample = WINDOW_MM / to_f64(SAMPLE_COUNT) / geometry.line_mm;
        Self {
            lines_per_sample: az::saturating_cast::<f64, usize>(lines_per_sample).max(1),
            line_count: 0,
            line_levels: Vec::with_capacity(SAMPLE_COUNT),
            line_noises: Vec::with_capacity(SAMPLE_COUNT),
            pixel_levels: Vec::with_capacity(PIXELS_PER_SAMPLE),
            pixel_differences: Vec::with_capacity(PIXELS_PER_SAMPLE),
            estimate: None,
        }
    }

    pub(crate) fn handle_line(&mut self, line: ProbeLine<'_>) {
        self.line_count += 1;
        if !self.line_count.is_multiple_of(self.lines_per_sample) {
            return;
        }
        self.pixel_levels.clear();
        self.pixel_differences.clear();
        let stride = line.reflectance.len().div_ceil(PIXELS_PER_SAMPLE).max(1);
        let pairs = line.reflectance.array_windows().zip(line.foreground.array_windows());
        for (&[left, right], foreground) in pairs.step_by(stride) {
            if *foreground == [0, 0] && (left - right).is_finite() {
                self.pixel_levels.push(left);
                self.pixel_differences.push((left - right).abs());
            }
        }
        if self.pixel_levels.len() >= MIN_BACKGROUND_PIXELS {
            self.line_levels.push(compute_median(&mut self.pixel_levels));
            self.line_noises.push(compute_median(&mut self.pixel_differences));
        }
        if self.line_levels.len() == SAMPLE_COUNT {
            let level = compute_median(&mut self.line_levels);
            self.estimate = Some(Estimate { level, noise: compute_median(&mut self.line_noises) });
            self.line_levels.clear();
            self.line_noises.clear();
        }
    }

    /// Returns the belt's reflectance, or `None` until the first window is complete.
    pub(crate) fn get_level(&self) -> Option<f32> {
        self.estimate.map(|estimate| estimate.level)
    }

    /// Returns the belt's reflectance if it is clearly above that of an unlit image.
    pub(crate) fn get_lit_level(&self) -> Option<f32> {
        let Estimate { level, noise } = self.estimate?;
        (level >= MIN_LIT_REFLECTANCE.max(MIN_SIGNAL_TO_NOISE * noise)).then_some(level)
    }
}
