//! Line-by-line kernel detection, compared with a flood fill of the full image.

use ndarray::{Array2, s};
use seedsort_core::recipe::{Recipe, Scale, Spectrum};
use seedsort_core::units::{BeltInterval, LineNumber, Wavelength, to_f64};
use seedsort_core::vision::{
    BandMode, Kernel, KernelDetector, MeasurementOptions, RawSamples, Sensor,
};

use crate::support::assert_close;
use crate::support::belt::{GOOD_SPECTRUM, RECIPE_TOML, SyntheticBelt};

/// `[first_line, last_line, first_pixel, last_pixel, pixel_count]`, and the mean reflectance in two
/// bands.
type KernelSummary = ([u64; 5], [f64; 2]);

fn flood_fill(belt: &SyntheticBelt) -> Vec<KernelSummary> {
    let reflectance = (belt.compute_counts() - &belt.dark) / (&belt.white - &belt.dark);
    let mut foreground: Array2<bool> = reflectance.slice(s![.., 0, ..]).mapv(|value| value > 0.2);
    let mut kernels = Vec::new();
    for start in ndarray::indices(foreground.dim()) {
        let (mut stack, mut pixels) = (vec![start], Vec::new());
        while let Some((y, x)) = stack.pop() {
            if foreground.get_mut((y, x)).is_some_and(std::mem::take) {
                pixels.push((y, x));
                stack.extend(
                    (0..9).map(|n| ((y + n / 3).wrapping_sub(1), (x + n % 3).wrapping_sub(1))),
                );
            }
        }
        if pixels.len() >= 9 {
            let (ys, xs) = (pixels.iter().map(|pixel| pixel.0), pixels.iter().map(|pixel| pixel.1));
            let shape =
                [ys.clone().min(), ys.max(), xs.clone().min(), xs.max(), Some(pixels.len())];
            let sum = |band| {
                pixels.iter().map(|&(y, x)| f64::from(reflectance[[y, band, x]])).sum::<f64>()
            };
            kernels.push((
                shape.map(|n| n.unwrap() as u64),
                [1, 3].map(|band| sum(band) / to_f64(pixels.len())),
            ));
        }
    }
    kernels
}

fn detect_line_by_line(belt: &SyntheticBelt, integer_counts: bool) -> Vec<KernelSummary> {
    let recipe = Recipe::parse(RECIPE_TOML, "recipe.toml".as_ref()).unwrap();
    let sensor = Sensor { has_integer_counts: integer_counts, ..belt.build_sensor() };
    let mut detector = KernelDetector::new(
        recipe.segment.clone(),
        &recipe.get_targets(),
        &sensor,
        &belt.build_references(),
        seedsort_core::vision::BandMode::RecipeBands,
    )
    .unwrap();
    let mut kernels = Vec::new();
    let mut collect_kernel = |kernel: seedsort_core::vision::Kernel<'_>| {
        let (geometry, spectrum) = (kernel.geometry, kernel.spectrum.unwrap());
        let shape = [
            geometry.first_line.0,
            geometry.last_line.0,
            geometry.columns.start as u64,
            geometry.columns.end as u64 - 1,
            geometry.pixel_count,
        ];
        kernels.push((shape, [spectrum[0].into(), spectrum[1].into()]));
    };
    for (number, plane) in (0..).zip(belt.compute_counts().outer_iter()) {
        let mut line = detector.acquire_line_buffer();
        let values = line.bands.iter().flat_map(|band| plane.row(band.0).to_vec());
        match &mut line.counts {
            RawSamples::U16(counts) => counts
                .iter_mut()
                .zip(values)
                .for_each(|(destination, source)| *destination = az::cast(source)),
            RawSamples::F32(counts) => counts
                .iter_mut()
                .zip(values)
                .for_each(|(destination, source)| *destination = source),
        }
        line.number = LineNumber(number);
        detector.push_line(line, BeltInterval::default(), &mut collect_kernel);
    }
    detector.flush(collect_kernel);
    kernels
}

#[test]
fn kernels_and_spectra_of_random_images_match_flood_fill() {
    let mut kernel_count = 0;
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut belt, density) =
            (SyntheticBelt::new(rng.usize(1..60), rng.usize(1..100)), 0.15 + 0.5 * rng.f32());
        belt.reflectance
            .mapv_inplace(|_| if rng.f32() < density { 0.3 + 0.6 * rng.f32() } else { 0.1 });
        let (mut actual, mut expected) =
            (detect_line_by_line(&belt, seed % 2 == 0), flood_fill(&belt));
        actual.sort_by_key(|kernel| kernel.0);
        expected.sort_by_key(|kernel| kernel.0);
        assert_eq!(actual.len(), expected.len(), "seed {seed}");
        for (actual, expected) in actual.iter().zip(&expected) {
            assert_eq!(actual.0, expected.0, "seed {seed}");
            assert_close(&actual.1, &expected.1, 1e-5, &format!("seed {seed}"));
        }
        kernel_count += actual.len();
    }
    assert!(kernel_count > 1000);
}

/// Discs of radius 5 to 7 at random, touching and overlapping, some with a saturated patch.
fn draw_crowded_belt(seed: u64) -> SyntheticBelt {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut belt = SyntheticBelt::new(1_000, 200);
    for _ in 0..650 {
        let (line, pixel) = (rng.usize(8..992), rng.usize(8..192));
        let radius = rng.usize(5..=7);
        for y in line - radius..=line + radius {
            let half_width = (radius.pow(2) - y.abs_diff(line).pow(2)).isqrt();
            belt = belt.with_rectangle(
                y..y + 1,
                pixel - half_width..pixel + half_width + 1,
                GOOD_SPECTRUM,
            );
        }
        if rng.bool() {
            belt = belt.with_rectangle(line..line + 3, pixel..pixel + 3, [9.0; 4]);
        }
    }
    belt
}

#[test]
fn nothing_is_allocated_after_reserve() {
    for seed in 0..4 {
        let belt = draw_crowded_belt(seed);
        let counts = belt.compute_counts().mapv(|count| az::cast::<f32, u16>(count.min(255.0)));
        let mut recipe = Recipe::parse(RECIPE_TOML, "recipe.toml".as_ref()).unwrap();
        recipe.segment.erode_pixels = 1;
        recipe.segment.kernel_pixels = (seed % 2 == 0).then_some(113);
        if seed >= 2 {
            recipe.spectrum = Spectrum::new([1125.0, 1275.0].map(Wavelength).to_vec(), Vec::new());
        }
        let sensor = Sensor { has_integer_counts: true, ..belt.build_sensor() };
        let targets = recipe.get_targets();
        let scale = Some(Scale { pixel_mm: 1.0, line_mm: 1.0 });
        let mut detector = KernelDetector::new(
            recipe.segment,
            &targets,
            &sensor,
            &belt.build_references(),
            BandMode::AllBands,
        )
        .unwrap()
        .with_measurement_options(MeasurementOptions {
            needs_pixels: true,
            needs_shape: true,
            scale,
        });
        detector.set_default_split(true);
        detector.reserve(15, 15, 1);
        let (mut kernel_count, mut saturated_pixels) = (0, 0);
        let mut count_kernel = |kernel: Kernel<'_>| {
            kernel_count += 1;
            saturated_pixels += kernel.geometry.saturated_pixel_count;
        };
        let allocations = crate::allocations::count_allocator_calls(|| {
            for (number, plane) in (0..).zip(counts.outer_iter()) {
                let mut line = detector.acquire_line_buffer();
                let RawSamples::U16(buffer) = &mut line.counts else { unreachable!() };
                buffer[..plane.len()].copy_from_slice(plane.as_slice().unwrap());
                line.number = LineNumber(number);
                detector.push_line(line, BeltInterval::default(), &mut count_kernel);
            }
            detector.flush(&mut count_kernel);
        });
        assert_eq!(allocations, 0, "seed {seed}");
        assert!(kernel_count > 300 && saturated_pixels > 1_000, "{kernel_count} kernels");
    }
}
