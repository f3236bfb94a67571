//! The reflectance of the empty belt, with its dust and its seam.

use fastrand::Rng;

use super::SimulatorConfig;

/// The reflectance of the clean belt in all bands.
pub(crate) const BELT_REFLECTANCE: f32 = 0.05;
const DUST_REFLECTANCE: f32 = 0.4;
/// The side of a grain of dust.
const GRAIN_MM: f64 = 1.0;

/// Fills `reflectance` with the belt at `along_mm`, one value for each pixel.
pub(crate) fn draw_belt(config: &SimulatorConfig, along_mm: f64, reflectance: &mut [f32]) {
    let seam = config
        .seam
        .filter(|seam| along_mm.rem_euclid(seam.period_mm) >= seam.period_mm - seam.length_mm);
    reflectance.fill(seam.map_or(BELT_REFLECTANCE, |seam| az::cast(seam.reflectance)));
    if config.dust_fraction == 0.0 {
        return;
    }
    // Each row of grains has its own seed, so a stopped belt keeps its dust.
    let row_index = az::saturating_cast::<f64, u64>(along_mm / GRAIN_MM);
    let mut rng = Rng::with_seed(config.seed ^ row_index.wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let grain_pixels = az::saturating_cast::<f64, usize>(GRAIN_MM / config.pixel_mm).max(1);
    for grain in reflectance.chunks_mut(grain_pixels) {
        if rng.f64() < config.dust_fraction {
            grain.fill(DUST_REFLECTANCE);
        }
    }
}
