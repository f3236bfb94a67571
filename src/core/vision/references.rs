//! Dark and white references, and the detection of dead elements in them.

use std::path::PathBuf;

use ndarray::{Array2, ArrayView1};

use super::scan_line::Sensor;
use crate::error::{Result, bail};
use crate::limits;
use crate::statistics::compute_median;
use crate::units::{Band, Wavelength};

/// Mean counts, bands x samples, on a white tile and with the shutter closed.
#[derive(Debug, Clone)]
pub struct References {
    /// The white reference.
    pub white: Array2<f32>,
    /// The dark reference.
    pub dark: Array2<f32>,
    /// The path of the white reference, for error messages.
    pub source: PathBuf,
}

impl References {
    /// Returns the bands that pass `check_dead_pixels`. If none does, returns the error of the
    /// middle band.
    pub fn find_usable_bands(&self, sensor: &Sensor) -> Result<Vec<Band>> {
        let check = |band: usize| {
            let span = &self.white.row(band) - &self.dark.row(band);
            check_dead_pixels(
                &find_live_pixels(span.view()),
                sensor.sample_count,
                sensor.wavelengths[band],
            )
        };
        let band_count = sensor.wavelengths.len();
        let usable: Vec<_> =
            (0..band_count).filter(|&band| check(band).is_ok()).map(Band).collect();
        if usable.is_empty() {
            check(band_count / 2).map_err(|error| error.at(&self.source))?;
        }
        Ok(usable)
    }
}

/// Returns the pixels with span > 0.1 x the median span of the band.
pub(super) fn find_live_pixels(span: ArrayView1<'_, f32>) -> Vec<usize> {
    let finite_or_zero = |value: f32| if value.is_finite() { value } else { 0.0 };
    let median = compute_median(&mut span.iter().copied().map(finite_or_zero).collect::<Vec<_>>());
    (0..span.len())
        .filter(|&pixel| median > 0.0 && finite_or_zero(span[pixel]) > 0.1 * median)
        .collect()
}

/// Fails if no pixel is live, or over `MAX_DEAD_RUN_PIXELS` consecutive pixels are dead.
pub(super) fn check_dead_pixels(
    live: &[usize],
    sample_count: usize,
    wavelength: Wavelength,
) -> Result<()> {
    if live.is_empty() {
        bail!(
            References,
            "the white reference is no brighter than the dark reference at {wavelength}",
            "check that the references are not swapped, or acquire them again with the lamp on"
        );
    }
    let mut first = 0;
    for &next in live.iter().chain([&sample_count]) {
        if next - first > limits::MAX_DEAD_RUN_PIXELS {
            let last = next - 1;
            bail!(
                References,
                "pixels {first} to {last} are dead at {wavelength}, which leaves a blind lane",
                "clean the lens, cover the field of view with the white tile, and acquire the references again"
            );
        }
        first = next + 1;
    }
    Ok(())
}
