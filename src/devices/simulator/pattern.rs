//! A synthetic capture for benchmarking any recipe: discs that the recipe segments as kernels.

use std::f64::consts::PI;
use std::path::Path;

use az::SaturatingAs;
use ndarray::Array2;
use seedsort_core::error::{Result, check_range};
use seedsort_core::limits;
use seedsort_core::recipe::{Recipe, Scale, SegmentationConfig};
use seedsort_core::units::{Wavelength, to_f64};
use seedsort_io::atomic_write::AtomicDirectory;
use seedsort_io::envi::CaptureWriter;

const COVERAGE_FRACTION: f64 = 0.25;
/// The disc area if the recipe gives none. Small kernels are more numerous, the harder case.
const DEFAULT_KERNEL_PIXELS: u64 = 100;
const DISC_ROW_COUNT: usize = 4;
const DARK_COUNTS: f32 = 1_000.0;
const WHITE_SPAN_COUNTS: f32 = 10_000.0;

/// The reflectances of the pattern in one band.
struct BandReflectance {
    belt: f32,
    seed: f32,
}

/// Saves the pattern in `output_directory`, as a capture that loops seamlessly.
pub fn save_pattern(
    recipe: &Recipe,
    sample_count: usize,
    scale: Scale,
    output_directory: &Path,
) -> Result<()> {
    let segmentation = recipe.segment.rescale(recipe.scale, Some(scale));
    let mut wavelengths = recipe.wavelengths();
    wavelengths.extend(segmentation.wavelengths().into_iter().map(|rule| rule.wavelength));
    wavelengths.sort_by(|a, b| a.0.total_cmp(&b.0));
    wavelengths.dedup();
    let default_area = DEFAULT_KERNEL_PIXELS.max(2 * segmentation.min_pixels).min(
        segmentation
            .max_pixels
            .map_or(u64::MAX, |max_pixels| max_pixels.midpoint(segmentation.min_pixels)),
    );
    let area = to_f64(segmentation.kernel_pixels.unwrap_or(default_area));
    let pitch: usize = (area / COVERAGE_FRACTION).sqrt().ceil().saturating_as();
    check_range("--pixels, for kernels of this size,", sample_count, pitch, limits::MAX_SAMPLES)?;

    let references = [DARK_COUNTS + WHITE_SPAN_COUNTS, DARK_COUNTS]
        .map(|count| Array2::from_elem((wavelengths.len(), sample_count), count));
    let mut capture = CaptureWriter::<u16>::create(
        AtomicDirectory::create(output_directory)?,
        "pattern",
        &wavelengths,
        references.each_ref(),
    )?;
    let reflectances =
        wavelengths.iter().map(|&nm| select_reflectances(&segmentation, nm)).collect::<Vec<_>>();
    let mut rng = fastrand::Rng::with_seed(0);
    for line in 0..DISC_ROW_COUNT * pitch {
        let is_seed = |pixel: usize| {
            // Each column of discs is offset by 7 lines, so that kernels arrive evenly.
            let [x, y] = [pixel, line + pixel / pitch * 7]
                .map(|coordinate| to_f64(coordinate % pitch) - to_f64(pitch - 1) / 2.0);
            pixel < sample_count / pitch * pitch && x.hypot(y) <= (area / PI).sqrt()
        };
        let seed_mask: Vec<_> = (0..sample_count).map(is_seed).collect();
        let reflectance = reflectances.iter().flat_map(|band| {
            seed_mask.iter().map(|&is_seed| if is_seed { band.seed } else { band.belt })
        });
        capture.line_writer.write_lines(
            &reflectance
                .map(|value| (DARK_COUNTS + WHITE_SPAN_COUNTS * value + rng.f32()).saturating_as())
                .collect::<Vec<_>>(),
        )?;
    }
    capture.finish("Discs, for timing", scale.pixel_mm, scale.line_mm)
}

/// Returns the reflectances of belt and seed at `nm` that `segmentation` separates.
fn select_reflectances(segmentation: &SegmentationConfig, nm: Wavelength) -> BandReflectance {
    let belt_spectrum =
        segmentation.belt.iter().flat_map(|rule| rule.wavelengths_nm.iter().zip(&rule.reflectance));
    let belt = belt_spectrum
        .clone()
        .find(|(wavelength, _)| **wavelength == nm)
        .map_or(0.0, |(_, belt)| *belt);
    let belt_limit = belt_spectrum.map(|(_, belt)| *belt).fold(0.0, f32::max)
        + segmentation.belt.as_ref().map_or(0.0, |rule| rule.distance);
    let base_reflectance = belt_limit.max(az::cast(segmentation.threshold.unwrap_or(0.0))) + 0.3;
    let slope_offset = match &segmentation.slope {
        Some(rule) if rule.to_nm == nm => {
            rule.min.map_or(rule.max.unwrap_or(0.0) - 0.002, |min| min + 0.002)
        }
        Some(rule) if rule.from_nm == nm => 0.0,
        // A flat spectrum could not be standardised.
        _ => az::cast(0.1 * (nm.0 / 50.0).sin()),
    };
    BandReflectance { belt, seed: base_reflectance + slope_offset }
}
