//! Exposure and focus statistics of one frame.

use std::fmt;

use ndarray::Axis;
use seedsort_core::statistics::compute_median;
use seedsort_core::units::{Wavelength, to_f64};
use seedsort_core::vision::Sensor;
use serde::Serialize;

use super::FullFrame;
use super::reference_checks::SATURATION_LEVEL;

/// Target peak of a white, as a fraction of full scale. It leaves headroom for lamp warm-up.
const TARGET_PEAK_LEVEL: f64 = 0.8;
/// The fraction of brightest elements that the peak ignores, since they may be hot pixels.
const HOT_PIXEL_FRACTION: f64 = 0.002;
/// The number of pixels around the steepest step over which an edge's height is measured.
const EDGE_WINDOW_PIXELS: usize = 16;
/// The minimum height of an edge, as a fraction of full scale.
const MIN_EDGE_HEIGHT: f32 = 0.03;
const SPARKLINE_COLUMNS: usize = 32;

/// Exposure and focus statistics. Levels are fractions of full scale.
#[derive(Debug, Clone, Serialize)]
pub struct FrameStatistics {
    /// For each pixel, the median level over the bands that are read.
    #[serde(rename = "across")]
    pub(crate) spatial_profile: Vec<f32>,
    /// For each band that is read, the median level over the pixels.
    pub(crate) spectrum: Vec<f32>,
    /// The wavelength of each element of `spectrum`.
    pub(crate) wavelengths_nm: Vec<Wavelength>,
    /// The highest level, excluding hot pixels.
    pub(crate) peak: f64,
    /// The fraction of elements at or above `SATURATION_LEVEL`.
    #[serde(rename = "saturated")]
    pub saturated_fraction: f64,
    /// The exposure time of the frame.
    pub(crate) exposure_ms: f64,
    /// The exposure that would put the peak at 80%, or half the exposure if the peak is saturated.
    pub suggested_exposure_ms: f64,
    /// The width of the steepest edge, which is minimal at best focus. The outer eighth on each
    /// side, where a white strip may be, is excluded. `None` if there is no edge.
    #[serde(rename = "edge_pixels")]
    pub edge_width_pixels: Option<f32>,
}

impl FrameStatistics {
    /// Computes the statistics of a frame from `sensor`.
    pub fn new(FullFrame { settings, counts, .. }: &FullFrame, sensor: &Sensor) -> Self {
        let levels = counts.mapv(|count| f32::from(count) / f32::from(settings.full_scale));
        let compute_medians =
            |axis| levels.map_axis(Axis(axis), |lane| compute_median(&mut lane.to_vec())).to_vec();
        let mut all_levels: Vec<_> = levels.iter().copied().collect();
        let rank = az::cast::<f64, usize>(HOT_PIXEL_FRACTION * to_f64(all_levels.len()));
        let (_, &mut peak, _) = all_levels.select_nth_unstable_by(rank, |a, b| b.total_cmp(a));
        let peak = f64::from(peak);
        let saturated_count = all_levels.iter().filter(|&&level| level >= SATURATION_LEVEL).count();
        let exposure_factor =
            if peak >= SATURATION_LEVEL.into() { 0.5 } else { TARGET_PEAK_LEVEL / peak.max(0.01) };
        let spatial_profile = compute_medians(0);
        let margin_pixels = spatial_profile.len() / 8;
        let central_profile =
            &spatial_profile[margin_pixels..spatial_profile.len() - margin_pixels];
        Self {
            edge_width_pixels: measure_edge_width(central_profile),
            spatial_profile,
            spectrum: compute_medians(1),
            wavelengths_nm: settings.rois.bands().iter().map(|b| sensor.wavelengths[b.0]).collect(),
            peak,
            saturated_fraction: to_f64(saturated_count) / to_f64(all_levels.len()),
            exposure_ms: settings.exposure_ms,
            suggested_exposure_ms: (1e3 * exposure_factor * settings.exposure_ms).round() / 1e3,
        }
    }
}

/// Computes edge height / steepest step, which is independent of the illumination level.
fn measure_edge_width(spatial_profile: &[f32]) -> Option<f32> {
    let steps = spatial_profile.array_windows().map(|[left, right]| (right - left).abs());
    let (edge_index, max_step) = steps.enumerate().max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    let window = &spatial_profile[edge_index.saturating_sub(EDGE_WINDOW_PIXELS / 2)
        ..spatial_profile.len().min(edge_index + 2 + EDGE_WINDOW_PIXELS / 2)];
    let min_level = window.iter().copied().fold(window[0], f32::min);
    let max_level = window.iter().copied().fold(window[0], f32::max);
    let edge_height = max_level - min_level;
    (edge_height >= MIN_EDGE_HEIGHT).then(|| edge_height / max_step)
}

impl fmt::Display for FrameStatistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bars: Vec<_> = "▁▂▃▄▅▆▇█".chars().collect();
        for pixels in
            self.spatial_profile.chunks(self.spatial_profile.len().div_ceil(SPARKLINE_COLUMNS))
        {
            let height = 8.0 * compute_median(&mut pixels.to_vec());
            write!(f, "{}", bars[az::cast::<f32, usize>(height).min(7)])?;
        }
        let edge =
            self.edge_width_pixels.map_or("none".to_owned(), |width| format!("{width:.1} px"));
        let saturation_suffix =
            if self.peak >= SATURATION_LEVEL.into() { ", SATURATED" } else { "" };
        let peak = 100.0 * self.peak;
        let exposure = self.suggested_exposure_ms;
        writeln!(f, " peak {peak:3.0}%{saturation_suffix}, try {exposure} ms; edge {edge}")
    }
}
