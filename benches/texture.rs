//! Compares texture feature speed with scikit-image's, on one thread, for three image sizes.
//!
//! seedsort computes all six features at four angles. scikit-image computes the four that it has.

#[path = "../tests/it/support/mod.rs"]
#[expect(dead_code, reason = "only the tests use the remaining items")]
mod support;

use std::hint::black_box;
use std::time::Instant;

use ndarray::Array2;
use seedsort_core::features::glcm::{BACKGROUND_LEVEL, compute_features};
use seedsort_core::units::to_f64;
use support::{TestWorkspace, external_tools, to_number};

const IMAGE_COUNT: usize = 200;
const MIN_SPEEDUP: f64 = 5.0;

/// Generates a noisy disc whose grey level falls quadratically with the radius.
fn generate_kernel_image(side: usize, rng: &mut fastrand::Rng) -> Array2<u8> {
    let level = 20.0 + 8.0 * rng.f64();
    let noise = 2.0 + 10.0 * rng.f64();
    Array2::from_shape_fn((side, side), |(y, x)| {
        let radius_squared: f64 = [y, x]
            .iter()
            .map(|&coordinate| ((2.0 * to_f64(coordinate) + 1.0) / to_f64(side) - 1.0).powi(2))
            .sum();
        let grey = level - 14.0 * radius_squared + noise * (rng.f64() - 0.5);
        if radius_squared < 1.0 { az::cast(grey.clamp(0.0, 31.0)) } else { BACKGROUND_LEVEL }
    })
}

fn main() {
    let Some(python) = external_tools::find_python() else { return };
    let workspace = TestWorkspace::new();
    let mut rng = fastrand::Rng::with_seed(0);
    let mut min_speedup = f64::MAX;
    println!("| Image | scikit-image | seedsort | Ratio |");
    for side in [20, 50, 150] {
        let images: Vec<_> =
            (0..IMAGE_COUNT).map(|_| generate_kernel_image(side, &mut rng)).collect();
        let to_nested_vec = |image: &Array2<u8>| {
            image.rows().into_iter().map(|row| row.to_vec()).collect::<Vec<_>>()
        };
        workspace.write(
            "images.json",
            serde_json::to_vec(&images.iter().map(to_nested_vec).collect::<Vec<_>>()).unwrap(),
        );
        let reference_s = to_number(&python.run_json(&workspace, "texture.py", "time images.json"));
        let time_pass = |_| {
            let start = Instant::now();
            images.iter().for_each(|image| _ = black_box(compute_features(image.view())));
            start.elapsed().as_secs_f64()
        };
        let seedsort_s = (0..5).map(time_pass).fold(f64::MAX, f64::min);
        let [reference_us, seedsort_us] =
            [reference_s, seedsort_s].map(|seconds| 1e6 * seconds / to_f64(IMAGE_COUNT));
        println!(
            "| {side} x {side} | {reference_us:.0} us | {seedsort_us:.0} us | {:.1} |",
            reference_s / seedsort_s
        );
        min_speedup = min_speedup.min(reference_s / seedsort_s);
    }
    assert!(min_speedup >= MIN_SPEEDUP, "the speed-up must be at least {MIN_SPEEDUP}");
}
