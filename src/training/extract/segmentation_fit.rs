//! Estimates segmentation parameters and kernel area limits from captures.

use ndarray::{Array1, Array2, Axis, s};
use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::recipe::{BeltRule, DetectionConfig, SegmentationConfig};
use seedsort_core::sorting::RejectReason::{Cut, Oversize};
use seedsort_core::statistics::select_median;
use seedsort_core::units::{Wavelength, to_f64};
use seedsort_core::vision::compute_otsu_threshold;
use seedsort_io::parallel::parallel_map;
use seedsort_runtime::LineConfig;

use super::input_capture::{CaptureOptions, InputCapture};
use super::measure;
use super::reflectance_reader::ReflectanceReader;

/// Sampling limits: captures per class, lines per capture and pixels per line.
const MAX_CAPTURES_PER_CLASS: usize = 6;
const MAX_SAMPLED_LINES: u64 = 96;
const MAX_SAMPLED_PIXELS: usize = 96;
const MAX_EVALUATION_LINES: u64 = 4_000;
const BELT_BAND_COUNT: usize = 4;
/// The initial `BeltRule` distance is `max(MIN_BELT_DISTANCE, BELT_NOISE_FACTOR * noise)`, where
/// `noise` is the median distance of belt pixels from the belt's median spectrum.
const MIN_BELT_DISTANCE: f32 = 0.02;
const BELT_NOISE_FACTOR: f32 = 5.0;
/// A blob with area < typical area / `SPECK_DIVISOR` is dust. A small kernel is larger than that
/// even at twice the belt speed.
const SPECK_DIVISOR: u64 = 6;

/// Reflectance of pixels sampled across the captures, as pixels x bands.
struct PixelSample {
    belt: Array2<f32>,
    seed: Array2<f32>,
    is_belt_dark: bool,
}

/// The blobs that a segmentation finds in one capture.
struct BlobStatistics {
    /// Pixel counts of the complete blobs, in ascending order.
    areas: Vec<u64>,
    /// Number of blobs that are cut or oversize.
    partial_count: usize,
}

/// The segmentation rules that a `PixelSample` suggests.
struct CandidateRules {
    /// A threshold on the band of highest contrast, or a belt rule if the belt is bright.
    baseline: SegmentationConfig,
    /// A belt rule with the smallest distance that belt noise allows.
    belt_rule: BeltRule,
    /// The distance above which `belt_rule` adds nothing to `baseline`.
    max_distance: f32,
}

/// Kernel areas over all captures, in pixels.
#[derive(Clone, Copy)]
struct KernelAreas {
    /// The smallest typical area of any capture.
    typical_area: u64,
    /// The greatest large area of any capture.
    large_area: u64,
}

/// Blob counts over all captures, excluding dust.
#[derive(Default)]
struct BlobCounts {
    /// Blobs of the size of one kernel.
    kernel_count: usize,
    /// All other blobs.
    anomaly_count: usize,
}

/// Fits segmentation rules and area limits to `inputs`. With `uses_adjacent_bands`, the belt rule
/// uses only adjacent bands.
pub(crate) fn fit_detection_config(
    inputs: &[&InputCapture],
    capture_options: &CaptureOptions,
    wavelengths: &[Wavelength],
    uses_adjacent_bands: bool,
) -> Result<DetectionConfig> {
    let classes = inputs.chunk_by(|a, b| a.class == b.class);
    let inputs: Vec<_> = classes
        .flat_map(|class| {
            class.iter().copied().step_by(class.len().div_ceil(MAX_CAPTURES_PER_CLASS))
        })
        .collect();
    let sample = PixelSample::collect(&inputs, capture_options, wavelengths)?;
    let CandidateRules { baseline, belt_rule: mut rule, max_distance } =
        sample.derive_rules(wavelengths, uses_adjacent_bands);
    // Otsu's threshold splits even the noise of an empty belt, so require a minimum contrast.
    if 2.0 * max_distance < MIN_BELT_DISTANCE {
        return Err(build_no_kernels_error());
    }
    let scale = capture_options
        .line_config
        .as_ref()
        .map(LineConfig::get_scale)
        .or(capture_options.open(inputs[0])?.scale());
    // Splitting is disabled, so that a rule that merges kernels shows in the blob areas.
    let collect_statistics = |segment: &SegmentationConfig| {
        let detection_config = DetectionConfig::new(
            scale,
            SegmentationConfig { split: Some(false), ..segment.clone() },
        );
        parallel_map(&inputs, |input| {
            BlobStatistics::collect(input, capture_options, &detection_config, wavelengths[0])
        })
        .into_iter()
        .collect::<Result<Vec<_>>>()
    };
    let mut statistics = collect_statistics(&baseline)?;
    let mut segment = baseline.clone();
    // A smaller `rule.distance` detects darker seed. If it is too small, shadows merge kernels and
    // marks on the belt become blobs.
    let areas = estimate_kernel_areas(&statistics).ok_or_else(build_no_kernels_error)?;
    let baseline_counts = count_blobs(&statistics, areas);
    let tolerance = baseline_counts.kernel_count / 50;
    while rule.distance < max_distance {
        let candidate = SegmentationConfig { belt: Some(rule.clone()), ..baseline.clone() };
        let candidate_statistics = collect_statistics(&candidate)?;
        let counts = count_blobs(&candidate_statistics, areas);
        if counts.kernel_count + tolerance >= baseline_counts.kernel_count
            && counts.anomaly_count <= baseline_counts.anomaly_count + tolerance
        {
            statistics = candidate_statistics;
            segment = candidate;
            break;
        }
        rule.distance = round_reflectance(1.4 * rule.distance);
    }
    let KernelAreas { typical_area, large_area } =
        estimate_kernel_areas(&statistics).ok_or_else(build_no_kernels_error)?;
    // With no scale, the limit must also hold for a belt at half the speed.
    let area_limit = if scale.is_some() { 3 * large_area / 2 } else { 3 * large_area };
    let min_pixels = (typical_area / SPECK_DIVISOR).max(2);
    let max_pixels = Some(area_limit.max(min_pixels));
    let kernel_pixels = Some(typical_area);
    Ok(DetectionConfig::new(
        scale,
        SegmentationConfig { min_pixels, max_pixels, kernel_pixels, ..segment },
    ))
}

fn build_no_kernels_error() -> Error {
    Error::new(
        ErrorKind::InvalidInput,
        "no kernels can be distinguished from the belt",
        "check the references, or provide a recipe whose [segment] detects the kernels",
    )
}

fn round_reflectance(reflectance: f32) -> f32 {
    (reflectance * 1e3).round() / 1e3
}

fn compute_median(values: impl IntoIterator<Item = f32>) -> f32 {
    let mut values: Vec<_> = values.into_iter().collect();
    select_median(&mut values, f32::total_cmp).expect("`values` is not empty").upper
}

impl PixelSample {
    /// Samples pixels, and splits them into belt and seed by Otsu's threshold on the band sum.
    fn collect(
        inputs: &[&InputCapture],
        capture_options: &CaptureOptions,
        wavelengths: &[Wavelength],
    ) -> Result<Self> {
        let mut pixels = Vec::<Array1<f32>>::new();
        let mut edge_flags = Vec::new();
        for input in inputs {
            let mut reader = ReflectanceReader::open(input, capture_options, wavelengths)?;
            let line_count = reader.line_count;
            let step = reader.sample_count.div_ceil(MAX_SAMPLED_PIXELS);
            for (line_number, shift) in (0..line_count)
                .step_by(az::cast(line_count.div_ceil(MAX_SAMPLED_LINES)))
                .zip((0..step).cycle())
            {
                let line = reader.read_line(line_number)?;
                for (index, pixel) in line
                    .slice(s![.., shift.min(line.ncols())..;az::cast::<usize, isize>(step)])
                    .columns()
                    .into_iter()
                    .enumerate()
                {
                    if pixel.sum().is_finite() {
                        pixels.push(pixel.to_owned());
                        edge_flags.push(index == 0);
                    }
                }
            }
        }
        let threshold = compute_otsu_threshold(pixels.iter().map(|pixel| pixel.sum()))
            .ok_or_else(build_no_kernels_error)?;
        let is_bright = |pixel: &Array1<f32>| pixel.sum() > threshold;
        let is_mostly_bright = |subset: Vec<&Array1<f32>>| {
            5 * subset.iter().filter(|pixel| is_bright(pixel)).count() > 3 * subset.len()
        };
        let edges =
            pixels.iter().zip(edge_flags).filter_map(|(pixel, is_edge)| is_edge.then_some(pixel));
        let is_belt_dark =
            !(is_mostly_bright(edges.collect()) && is_mostly_bright(pixels.iter().collect()));
        let [belt, seed] = [false, true].map(|is_seed| {
            let class_pixels: Vec<_> = pixels
                .iter()
                .filter(|pixel| (is_bright(pixel) == is_belt_dark) == is_seed)
                .map(|pixel| pixel.view())
                .collect();
            ndarray::stack(Axis(0), &class_pixels)
                .expect("Otsu's threshold leaves pixels on both sides")
        });
        Ok(Self { belt, seed, is_belt_dark })
    }

    fn derive_rules(
        &self,
        wavelengths: &[Wavelength],
        uses_adjacent_bands: bool,
    ) -> CandidateRules {
        let [belt, seed] = [&self.belt, &self.seed].map(|class_pixels| {
            class_pixels.map_axis(Axis(0), |band| compute_median(band.iter().copied()))
        });
        let contrast = (&seed - &belt).abs()
            / (self.seed.std_axis(Axis(0), 0.0) + self.belt.std_axis(Axis(0), 0.0) + 0.01);
        let best_band =
            (0..contrast.len()).max_by(|&a, &b| contrast[a].total_cmp(&contrast[b])).unwrap_or(0);
        let band_count = wavelengths.len();
        let mut bands: Vec<_> = if uses_adjacent_bands {
            (best_band.saturating_sub(1)..band_count).take(BELT_BAND_COUNT).collect()
        } else {
            (1..BELT_BAND_COUNT)
                .map(|part| (2 * part - 1) * band_count / (2 * BELT_BAND_COUNT - 2))
                .chain([best_band])
                .collect()
        };
        bands.sort_unstable();
        bands.dedup();
        let distance = |pixel: ndarray::ArrayView1<'_, f32>| {
            (bands.iter().map(|&band| (pixel[band] - belt[band]).powi(2)).sum::<f32>()
                / az::cast::<f64, f32>(to_f64(bands.len())))
            .sqrt()
        };
        let noise = compute_median(self.belt.rows().into_iter().map(distance));
        let midpoint_distance = distance(seed.view()) / 2.0;
        let rule = BeltRule {
            wavelengths_nm: bands.iter().map(|&band| wavelengths[band]).collect(),
            reflectance: bands
                .iter()
                .map(|&band| round_reflectance(belt[band]).clamp(-1.0, 2.0))
                .collect(),
            distance: round_reflectance((BELT_NOISE_FACTOR * noise).max(MIN_BELT_DISTANCE)),
        };
        let best_band_values =
            self.belt.column(best_band).into_iter().chain(self.seed.column(best_band)).copied();
        let threshold = compute_otsu_threshold(best_band_values)
            .filter(|_| self.is_belt_dark)
            .map(|threshold| (f64::from(threshold) * 1e3).round().clamp(0.0, 1e3) / 1e3);
        let baseline = SegmentationConfig {
            wavelength_nm: threshold.map(|_| wavelengths[best_band]),
            threshold,
            belt: threshold.is_none().then(|| BeltRule {
                distance: round_reflectance(midpoint_distance).max(MIN_BELT_DISTANCE),
                ..rule.clone()
            }),
            min_pixels: 4,
            ..SegmentationConfig::default()
        };
        CandidateRules { baseline, belt_rule: rule, max_distance: midpoint_distance }
    }
}

impl BlobStatistics {
    fn collect(
        input: &InputCapture,
        capture_options: &CaptureOptions,
        detection_config: &DetectionConfig,
        wavelength: Wavelength,
    ) -> Result<Self> {
        let mut areas = Vec::new();
        let mut partial_count = 0;
        let request = measure::MeasurementRequest {
            detection_config,
            wavelengths: &[wavelength],
            keeps_pixels: false,
            max_lines: MAX_EVALUATION_LINES,
        };
        measure::measure_kernels(input, capture_options, request, &mut |record, _| {
            match record.ejection.map(|ejection| ejection.reason) {
                Some(Cut | Oversize) => partial_count += 1,
                _ => areas.push(record.geometry.pixel_count),
            }
            Ok(())
        })?;
        areas.sort_unstable();
        Ok(Self { areas, partial_count })
    }

    /// Returns the `tenths` / 10 quantile of blob area, weighted by area to make dust negligible.
    fn compute_area_quantile(&self, tenths: u64) -> Option<u64> {
        let target_area = self.areas.iter().sum::<u64>() * tenths / 10;
        let mut cumulative_area = 0;
        self.areas.iter().copied().find(|area| {
            cumulative_area += area;
            cumulative_area >= target_area
        })
    }
}

fn count_blobs(statistics: &[BlobStatistics], areas: KernelAreas) -> BlobCounts {
    let KernelAreas { typical_area, large_area } = areas;
    let mut counts = BlobCounts::default();
    for blobs in statistics {
        counts.anomaly_count += blobs.partial_count;
        for &area in blobs.areas.iter().filter(|&&area| area >= typical_area / SPECK_DIVISOR) {
            if 3 * area >= typical_area && 2 * area <= 3 * large_area {
                counts.kernel_count += 1;
            } else {
                counts.anomaly_count += 1;
            }
        }
    }
    counts
}

/// Returns `None` if there is no complete blob. A capture with a typical area under 1/20 of the
/// large area holds only dust, and is ignored.
fn estimate_kernel_areas(statistics: &[BlobStatistics]) -> Option<KernelAreas> {
    let compute_large_area = |blobs: &BlobStatistics| {
        Some(blobs.compute_area_quantile(8)?.min(3 * blobs.compute_area_quantile(4)? / 2))
    };
    let large_area = statistics.iter().filter_map(compute_large_area).max()?;
    let typical_area = statistics
        .iter()
        .filter_map(|blobs| blobs.compute_area_quantile(4))
        .filter(|&typical_area| 20 * typical_area >= large_area)
        .min()?;
    Some(KernelAreas { typical_area, large_area })
}
