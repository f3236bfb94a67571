use std::collections::BTreeSet;

use fastrand::Rng;
use ndarray::Array2;

use super::*;
use crate::recipe::Resample;
use crate::units::Wavelength;
use crate::vision::RawSamples;

const WIDTH: usize = 40;
const LINE_COUNT: usize = 40;
const WHITE_COUNT: u16 = 1_000;
const WAVELENGTH: Wavelength = Wavelength(1_000.0);

/// The properties that are compared with the oracle.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct BlobSummary {
    first_line: u64,
    last_line: u64,
    first_column: usize,
    last_column: usize,
    pixel_count: u64,
    /// The sum of the raw counts, which depends on every pixel of the blob.
    count_sum: u64,
}

/// Foreground is a count above 200.
fn create_detector(split: bool, dead_column: Option<usize>) -> KernelDetector {
    let segmentation = SegmentationConfig {
        wavelength_nm: Some(WAVELENGTH),
        threshold: Some(0.2),
        min_pixels: 1,
        kernel_pixels: Some(80),
        split: Some(split),
        ..SegmentationConfig::default()
    };
    let sensor = Sensor {
        sample_count: WIDTH,
        wavelengths: vec![WAVELENGTH],
        has_integer_counts: true,
        full_scale: Some(4_095.0),
    };
    let mut white = Array2::from_elem((1, WIDTH), f32::from(WHITE_COUNT));
    if let Some(column) = dead_column {
        white[[0, column]] = 0.0;
    }
    let references = References { white, dark: Array2::zeros((1, WIDTH)), source: "white".into() };
    let targets = Resample::Nearest.to_targets(&[WAVELENGTH]);
    KernelDetector::new(segmentation, &targets, &sensor, &references, BandMode::RecipeBands)
        .unwrap()
}

/// Passes `image` through `detector`, and calls `before_push` on each line.
fn detect_blobs(
    mut detector: KernelDetector,
    image: &Array2<u16>,
    mut before_push: impl FnMut(&mut KernelDetector, &mut ScanLine),
) -> Vec<BlobSummary> {
    let mut blobs = Vec::new();
    let mut collect_kernel = |kernel: Kernel<'_>| {
        let geometry = kernel.geometry;
        let mean_count = f64::from(kernel.spectrum.unwrap()[0]) * f64::from(WHITE_COUNT);
        blobs.push(BlobSummary {
            first_line: geometry.first_line.0,
            last_line: geometry.last_line.0,
            first_column: geometry.columns.start,
            last_column: geometry.columns.end - 1,
            pixel_count: geometry.pixel_count,
            count_sum: az::cast((mean_count * to_f64(geometry.pixel_count)).round()),
        });
    };
    for (row, number) in image.outer_iter().zip(0..) {
        let mut line = detector.acquire_line_buffer();
        line.number = LineNumber(number);
        let RawSamples::U16(counts) = &mut line.counts else { unreachable!() };
        counts[..WIDTH].copy_from_slice(row.as_slice().unwrap());
        before_push(&mut detector, &mut line);
        detector.push_line(line, BeltInterval::default(), &mut collect_kernel);
    }
    detector.flush(collect_kernel);
    blobs.sort();
    blobs
}

/// Labels the 8-connected components of the nonzero pixels by flood fill.
fn flood_fill_blobs(image: &Array2<u16>) -> Vec<BlobSummary> {
    let mut unvisited: BTreeSet<_> =
        image.indexed_iter().filter(|&(_, &count)| count > 0).map(|(index, _)| index).collect();
    let mut blobs = Vec::new();
    while let Some(start) = unvisited.pop_first() {
        let mut pixels = vec![start];
        let mut next_index = 0;
        while let Some(&(y, x)) = pixels.get(next_index) {
            next_index += 1;
            for line in y.saturating_sub(1)..=y + 1 {
                let columns = x.saturating_sub(1)..=x + 1;
                pixels.extend(columns.filter_map(|column| unvisited.take(&(line, column))));
            }
        }
        let lines = pixels.iter().map(|&(y, _)| y as u64);
        let columns = pixels.iter().map(|&(_, x)| x);
        blobs.push(BlobSummary {
            first_line: lines.clone().min().unwrap(),
            last_line: lines.max().unwrap(),
            first_column: columns.clone().min().unwrap(),
            last_column: columns.max().unwrap(),
            pixel_count: pixels.len() as u64,
            count_sum: pixels.iter().map(|&pixel| u64::from(image[pixel])).sum(),
        });
    }
    blobs.sort();
    blobs
}

/// Returns noise whose density ranges from isolated pixels to one percolating blob.
fn generate_noise(rng: &mut Rng) -> Array2<u16> {
    let density_percent = rng.u8(5..70);
    Array2::from_shape_simple_fn((LINE_COUNT, WIDTH), || {
        if rng.u8(..100) < density_percent { rng.u16(300..900) } else { 0 }
    })
}

/// Returns overlapping discs with a few holes. None touches the border of the image.
fn generate_discs(rng: &mut Rng) -> Array2<u16> {
    let centres: Vec<_> = (0..rng.usize(2..9))
        .map(|_| (rng.usize(7..LINE_COUNT - 7), rng.usize(7..WIDTH - 7)))
        .collect();
    Array2::from_shape_fn((LINE_COUNT, WIDTH), |(line, column)| {
        let is_inside =
            centres.iter().any(|&(y, x)| y.abs_diff(line).pow(2) + x.abs_diff(column).pow(2) <= 26);
        if is_inside && rng.u8(..100) > 0 { rng.u16(300..900) } else { 0 }
    })
}

#[test]
fn blobs_equal_a_flood_fill_of_random_masks() {
    for seed in 0..25 {
        let image = generate_noise(&mut Rng::with_seed(seed));
        let blobs = detect_blobs(create_detector(false, None), &image, |_, _| {});
        assert_eq!(blobs, flood_fill_blobs(&image), "seed {seed}");
    }
}

#[test]
fn splitting_conserves_the_pixels_and_their_counts() {
    let mut split_count = 0;
    for seed in 0..25 {
        let image = generate_discs(&mut Rng::with_seed(seed));
        let parts = detect_blobs(create_detector(true, None), &image, |_, _| {});
        let pixel_count: u64 = parts.iter().map(|part| part.pixel_count).sum();
        assert_eq!(
            pixel_count,
            image.iter().filter(|&&count| count > 0).count() as u64,
            "seed {seed}"
        );
        let count_sum: u64 = parts.iter().map(|part| part.count_sum).sum();
        assert_eq!(count_sum, image.mapv(u64::from).sum(), "seed {seed}");
        split_count += parts.len() - flood_fill_blobs(&image).len();
    }
    assert!(split_count >= 20, "only {split_count} splits were tested");
}

#[test]
fn probing_some_lines_does_not_change_the_blobs() {
    for seed in 0..10 {
        let mut rng = Rng::with_seed(seed);
        let image = generate_noise(&mut rng);
        let dead_column = Some(rng.usize(..WIDTH));
        let expected = detect_blobs(create_detector(false, dead_column), &image, |_, _| {});
        let probe_randomly = |detector: &mut KernelDetector, line: &mut ScanLine| {
            if rng.bool() {
                // A line that is probed and discarded must not affect another with its number.
                let mut discarded = detector.acquire_line_buffer();
                discarded.number = line.number;
                detector.probe_line(&mut discarded);
                detector.recycle_line(discarded);
            }
            if rng.bool() {
                detector.probe_line(line);
            }
        };
        let blobs = detect_blobs(create_detector(false, dead_column), &image, probe_randomly);
        assert_eq!(blobs, expected, "seed {seed}");
    }
}
