//! Models a halogen lamp and a 12-bit InGaAs sensor: converts reflectance to noisy counts.

use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;
use ndarray::Array2;
use seedsort_core::limits;
use seedsort_core::units::{Wavelength, to_f64};
use seedsort_core::vision::{References, SensorRois};

use super::distributions::sample_normal;
use crate::camera::{AcquisitionSettings, CameraCapabilities};

const FULL_SCALE: f32 = 4095.0;
const LAMP_KELVIN: f64 = 2900.0;
/// Planck's second radiation constant, in nm K.
const SECOND_RADIATION_CONSTANT: f64 = 1.4388e7;
const READ_NOISE: f32 = 4.0;
const ELECTRONS_PER_COUNT: f32 = 8.0;
const DEAD_PIXEL_FRACTION: f64 = 0.002;

/// Standard normal samples. Reading from a random offset is much faster than drawing each value.
static NOISE_TABLE: LazyLock<Vec<f32>> = LazyLock::new(|| {
    let mut rng = Rng::with_seed(0);
    (0..1 << 16).map(|_| az::cast(sample_normal(&mut rng))).collect()
});

/// The dark level, response and noise of each sensor element.
pub(crate) struct SensorModel {
    dark: Array2<f32>,
    /// Counts above dark at reflectance 1.0, bands x pixels.
    response: Array2<f32>,
    rng: Rng,
}

/// Returns 64 near-infrared wavelengths, from 950 nm in steps of 12 nm.
pub(crate) fn make_nir_wavelengths() -> Vec<Wavelength> {
    (0..64).map(|band| Wavelength(950.0 + 12.0 * to_f64(band))).collect()
}

/// Returns 24 wavelengths, from 420 nm in steps of 24 nm.
pub(crate) fn make_visible_wavelengths() -> Vec<Wavelength> {
    (0..24).map(|band| Wavelength(420.0 + 24.0 * to_f64(band))).collect()
}

/// Returns the simulated camera's capabilities: no ROIs, and an instantaneous shutter.
pub(crate) fn make_capabilities(sample_count: usize, band_count: usize) -> CameraCapabilities {
    let settings = AcquisitionSettings {
        camera: "simulator".to_owned(),
        pixel_format: "Mono12".to_owned(),
        full_scale: az::cast(FULL_SCALE),
        exposure_ms: 1.0,
        binning: [1; 2],
        sample_count,
        band_count,
        rois: SensorRois::full_frame(band_count),
        features: Vec::new(),
    };
    CameraCapabilities {
        settings,
        roi_constraints: None,
        shutter_settle_time: Some(Duration::ZERO),
    }
}

impl SensorModel {
    /// Creates a sensor whose gains, dark levels and dead pixels are determined by `seed`.
    pub(crate) fn new(pixel_count: usize, wavelengths: &[Wavelength], seed: u64) -> Self {
        let mut rng = Rng::with_seed(!seed);
        let planck =
            |nm: f64| nm.powi(-5) / ((SECOND_RADIATION_CONSTANT / (nm * LAMP_KELVIN)).exp() - 1.0);
        let efficiency = |nm: f64| 1.0 - 0.55 * ((nm - 1350.0) / 400.0).powi(4);
        // Below 950 nm, the response is that of a silicon sensor with a flattening filter.
        let illumination = |nm: f64| {
            if nm < 950.0 {
                0.4 + nm / 2_000.0
            } else {
                planck(nm) / planck(1000.0) * efficiency(nm)
            }
        };
        let illumination: Vec<_> = wavelengths.iter().map(|nm| illumination(nm.0)).collect();
        let vignetting = |pixel| (0.7 * (to_f64(pixel) / to_f64(pixel_count) - 0.5)).cos().powi(4);
        let vignetting: Vec<_> = (0..pixel_count).map(vignetting).collect();
        let response = Array2::from_shape_fn((illumination.len(), pixel_count), |(band, pixel)| {
            let gain = if rng.f64() < DEAD_PIXEL_FRACTION {
                0.0
            } else {
                1.0 + 0.02 * sample_noise(&mut rng)
            };
            az::cast(3400.0 * illumination[band] * vignetting[pixel] * gain)
        });
        let dark = response.mapv(|_| az::cast(200.0 + 10.0 * sample_noise(&mut rng)));

        Self { dark, response, rng }
    }

    /// Simulates dark and white references, each the mean of `limits::REFERENCE_LINE_COUNT` lines.
    pub(crate) fn acquire_references(&mut self) -> References {
        let line_count = az::cast::<f64, f32>(to_f64(limits::REFERENCE_LINE_COUNT));
        let mut mean = |signal: f32| {
            let noise = az::cast::<f64, f32>(sample_noise(&mut self.rng));
            signal + noise * compute_noise_std_dev(signal) / line_count.sqrt()
        };
        let white = &self.dark + self.response.mapv(&mut mean);
        let dark = self.dark.mapv(|dark| dark + mean(0.0));
        References { white, dark, source: "the simulator".into() }
    }

    /// Converts the `reflectance` of one band of one line to `counts`.
    #[inline(always)]
    pub(crate) fn expose_band(&mut self, band: usize, reflectance: &[f32], counts: &mut [u16]) {
        let noise =
            &NOISE_TABLE[self.rng.usize(..NOISE_TABLE.len() - counts.len())..][..counts.len()];
        let dark = &self.dark.row(band).to_slice().expect("dense")[..counts.len()];
        let response = &self.response.row(band).to_slice().expect("dense")[..counts.len()];
        for (x, (count, reflectance)) in counts.iter_mut().zip(reflectance).enumerate() {
            let signal = response[x] * reflectance;
            *count = quantise(dark[x] + signal + noise[x] * compute_noise_std_dev(signal));
        }
    }
}

fn sample_noise(rng: &mut Rng) -> f64 {
    NOISE_TABLE[rng.usize(..NOISE_TABLE.len())].into()
}

/// Computes the standard deviation of read noise and shot noise combined, in counts.
#[inline(always)]
fn compute_noise_std_dev(signal: f32) -> f32 {
    (READ_NOISE * READ_NOISE + signal / ELECTRONS_PER_COUNT).sqrt()
}

/// Adding 2^23 leaves the rounded value in a float's low bits, which vectorises where a cast
/// does not.
#[inline(always)]
fn quantise(value: f32) -> u16 {
    az::wrapping_cast((value.clamp(0.0, FULL_SCALE) + 8_388_608.0).to_bits())
}
