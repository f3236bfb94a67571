//! The checks of dark and white references, whether they come from a camera or from files.

use ndarray::ArrayView2;
use seedsort_core::error::{Result, bail};
use seedsort_core::statistics::compute_median;
use seedsort_core::units::{Wavelength, to_f64};

/// Levels are fractions of full scale. Noise is clipped before a mean reaches 1.0.
pub(super) const SATURATION_LEVEL: f32 = 0.97;
const MAX_DARK_LEVEL: f32 = 0.3;
const MIN_WHITE_LEVEL: f32 = 0.15;
/// The fraction of a band's pixels that may be saturated, since every sensor has hot pixels.
const HOT_PIXEL_FRACTION: f64 = 0.01;
/// A dark has a light leak if its regression on (white - dark) exceeds both this slope and
/// `LIGHT_LEAK_CORRELATION`. Valid darks of two physical sensors gave a slope of at most 0.04 over
/// a few rows, and 0.0002 over all rows.
const LIGHT_LEAK_SLOPE: f64 = 0.015;
/// The same valid darks gave a correlation of at most 0.5.
const LIGHT_LEAK_CORRELATION: f64 = 0.7;
/// The patch width for the leak test. Patch medians suppress fixed-pattern noise.
const PATCH_PIXELS: usize = 16;
/// The regression needs this many patches, and this standard deviation of (white - dark) as a
/// fraction of its mean. With less, it fits the sensor's fixed pattern by chance.
const MIN_PATCH_COUNT: usize = 8;
const MIN_SIGNAL_VARIATION: f64 = 0.03;

/// Mean counts, rows x samples.
pub(super) type Counts<'a> = ArrayView2<'a, f32>;

/// Fails if the level of `dark` exceeds `MAX_DARK_LEVEL`.
pub(super) fn check_dark_level(dark: Counts<'_>, full_scale: f32) -> Result<()> {
    let level = compute_peak_signal(dark, None) / full_scale;
    if level > MAX_DARK_LEVEL {
        let percent = 100.0 * level;
        bail!(
            References,
            "the dark reference has light in it: it is at {percent:.0}% of the full scale",
            "check that the shutter closes, or cap the lens, and take it again"
        );
    }
    Ok(())
}

/// Fails if a row of `white` is saturated. `wavelengths` has one element for each row.
pub(super) fn check_white_saturation(
    white: Counts<'_>,
    wavelengths: impl IntoIterator<Item = Wavelength>,
    full_scale: f32,
) -> Result<()> {
    for (wavelength, row) in wavelengths.into_iter().zip(white.rows()) {
        let saturated_pixel_count =
            row.iter().filter(|&&count| count >= SATURATION_LEVEL * full_scale).count();
        if to_f64(saturated_pixel_count) > (HOT_PIXEL_FRACTION * to_f64(row.len())).max(1.0) {
            bail!(
                References,
                "the white reference is saturated: {saturated_pixel_count} pixels are at full scale at {wavelength}",
                "lower camera.exposure_ms, as the live view suggests, and calibrate again"
            );
        }
    }
    Ok(())
}

/// Fails if `white`, less any `dark`, is below `MIN_WHITE_LEVEL`.
pub(super) fn check_white_level(
    white: Counts<'_>,
    dark: Option<Counts<'_>>,
    full_scale: f32,
) -> Result<()> {
    let percent = 100.0 * compute_peak_signal(white, dark) / full_scale;
    if percent < 100.0 * MIN_WHITE_LEVEL {
        bail!(
            References,
            "the white reference is too dim: its signal is {percent:.0}% of the full scale",
            "lay the white tile in view and light the lamp, or raise camera.exposure_ms, and take the white again"
        );
    }
    Ok(())
}

/// Fails if `dark` contains the spectral and spatial shape of `white`.
pub(super) fn check_light_leak(white: Counts<'_>, dark: Counts<'_>) -> Result<()> {
    let dark_medians = compute_patch_medians(dark);
    let signals: Vec<_> = compute_patch_medians(white)
        .iter()
        .zip(&dark_medians)
        .map(|(white, dark)| white - dark)
        .collect();
    let cross_sum = sum_deviation_products(&signals, &dark_medians);
    let square_sum = sum_deviation_products(&signals, &signals);
    let variation = (square_sum / to_f64(signals.len())).sqrt() / compute_mean(&signals);
    let slope = cross_sum / square_sum;
    let correlation =
        (slope * cross_sum / sum_deviation_products(&dark_medians, &dark_medians)).sqrt();
    if signals.len() >= MIN_PATCH_COUNT
        && variation >= MIN_SIGNAL_VARIATION
        && slope > LIGHT_LEAK_SLOPE
        && correlation > LIGHT_LEAK_CORRELATION
    {
        let percent = 100.0 * slope / (1.0 + slope);
        bail!(
            References,
            "the dark reference has light in it: {percent:.1}% of the white's",
            "check that the shutter closes, or cap the lens, and take the dark again"
        );
    }
    Ok(())
}

/// Computes the maximum over rows of (median - `baseline` median).
pub(super) fn compute_peak_signal(counts: Counts<'_>, baseline: Option<Counts<'_>>) -> f32 {
    let compute_row_median =
        |counts: Counts<'_>, row| compute_median(&mut counts.row(row).to_vec());
    let signals = (0..counts.nrows()).map(|row| {
        compute_row_median(counts, row)
            - baseline.map_or(0.0, |baseline| compute_row_median(baseline, row))
    });
    signals.fold(0.0, f32::max)
}

fn compute_patch_medians(counts: Counts<'_>) -> Vec<f64> {
    let mut medians = Vec::new();
    for row in counts.rows() {
        medians.extend(
            row.to_vec().chunks_mut(PATCH_PIXELS).map(|patch| f64::from(compute_median(patch))),
        );
    }
    medians
}

fn compute_mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / to_f64(values.len())
}

/// Computes the covariance x the number of elements.
fn sum_deviation_products(first: &[f64], second: &[f64]) -> f64 {
    let first_mean = compute_mean(first);
    let second_mean = compute_mean(second);
    first.iter().zip(second).map(|(a, b)| (a - first_mean) * (b - second_mean)).sum()
}
