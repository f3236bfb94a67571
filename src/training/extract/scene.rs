//! Distinguishes a reflectance image of many kernels from the cube of a single kernel.

use ndarray::Array2;
use seedsort_core::error::Result;
use seedsort_core::limits;
use seedsort_core::units::Band;
use seedsort_devices::camera::CaptureImage;

use super::cube::{self, BrightnessSplit};

/// The number of evenly spaced bands that are summed.
const MAX_SAMPLED_BANDS: usize = 8;
/// A blob is dust if its area < `MIN_KERNEL_PIXELS`, or < the largest area / `SPECK_DIVISOR`.
const MIN_KERNEL_PIXELS: usize = 9;
const SPECK_DIVISOR: usize = 6;
/// A crop around one kernel may include parts of its neighbours, but fewer blobs than this.
const MIN_SCENE_BLOB_COUNT: usize = 4;
/// The ratio of bright to dark pixels at which one class is background. It is higher in a masked
/// image, whose remaining pixels may all belong to one kernel.
const MIN_CONTRAST: f64 = 1.2;
const MIN_MASKED_CONTRAST: f64 = 3.0;

/// A set of 8-connected pixels.
struct Blob {
    pixel_count: usize,
    touches_border: bool,
}

/// Returns whether `image` is reflectance and shows a single kernel.
pub(super) fn is_single_kernel(image: &mut CaptureImage) -> Result<bool> {
    let header = image.header();
    if !image.is_reflectance() || header.file_bytes() > limits::MAX_CUBE_BYTES {
        return Ok(false);
    }
    let band_step = header.band_count.div_ceil(MAX_SAMPLED_BANDS);
    let bands: Vec<_> = (band_step / 2..header.band_count).step_by(band_step).map(Band).collect();
    Ok(!is_scene(&cube::read_planes(image, &bands)?.planes.sum_axis(ndarray::Axis(0))))
}

/// Returns whether the band sums in `levels` need kernel detection. NaN is a pixel without data.
fn is_scene(levels: &Array2<f32>) -> bool {
    let has_several_kernels = |foreground: Array2<bool>| {
        let blobs = find_blobs(foreground);
        blobs.len() >= MIN_SCENE_BLOB_COUNT
            || blobs.iter().filter(|blob| !blob.touches_border).count() > 1
    };
    if has_several_kernels(levels.mapv(f32::is_finite)) {
        return true;
    }
    let Some(split) = BrightnessSplit::find(levels.view()) else { return false };
    let bright = levels.mapv(|level| level > split.threshold);
    let dark = levels.mapv(|level| level <= split.threshold);
    if cube::is_masked(levels.view()) {
        let count_pixels = |mask: &Array2<bool>| mask.iter().filter(|&&is_set| is_set).count();
        return split.exceeds_contrast(MIN_MASKED_CONTRAST)
            && count_pixels(&bright) < count_pixels(&dark)
            && has_several_kernels(bright);
    }
    if !split.exceeds_contrast(MIN_CONTRAST) {
        return false;
    }
    let border = bright.indexed_iter().filter(|&(index, _)| is_on_border(index, levels.dim()));
    let border: Vec<_> = border.map(|(_, &is_bright)| is_bright).collect();
    let has_bright_belt =
        10 * border.iter().filter(|&&is_bright| is_bright).count() > 9 * border.len();
    if has_bright_belt {
        // A cube's background is dark, so even one kernel on a bright belt must be detected.
        find_blobs(dark).iter().any(|blob| !blob.touches_border)
    } else {
        has_several_kernels(bright)
    }
}

fn is_on_border((y, x): (usize, usize), (height, width): (usize, usize)) -> bool {
    y == 0 || x == 0 || y + 1 == height || x + 1 == width
}

/// Returns the blobs of `foreground`, excluding dust.
fn find_blobs(mut foreground: Array2<bool>) -> Vec<Blob> {
    let shape = foreground.dim();
    let mut blobs = Vec::new();
    for start in ndarray::indices(shape) {
        if !foreground[start] {
            continue;
        }
        let mut blob = Blob { pixel_count: 0, touches_border: false };
        let mut pending = vec![start];
        while let Some((y, x)) = pending.pop() {
            if foreground.get_mut((y, x)).is_some_and(std::mem::take) {
                blob.pixel_count += 1;
                blob.touches_border |= is_on_border((y, x), shape);
                for row in y.saturating_sub(1)..=y + 1 {
                    let neighbours = (x.saturating_sub(1)..=x + 1).map(|column| (row, column));
                    pending
                        .extend(neighbours.filter(|&index| foreground.get(index) == Some(&true)));
                }
            }
        }
        blobs.push(blob);
    }
    let largest_area = blobs.iter().map(|blob| blob.pixel_count).max().unwrap_or(0);
    blobs.retain(|blob| blob.pixel_count >= MIN_KERNEL_PIXELS.max(largest_area / SPECK_DIVISOR));
    blobs
}

#[cfg(test)]
mod tests {
    use ndarray::s;

    use super::*;

    #[test]
    fn only_several_whole_kernels_or_a_bright_belt_make_a_scene() {
        for (belt, kernel, first_columns, expected) in [
            (0.05, 0.5, &[10][..], false),
            (f32::NAN, 0.5, &[10], false),
            (0.5, 0.51, &[2, 10], false),
            (0.05, 0.5, &[0, 10, 24], false),
            (0.05, 0.5, &[2, 10], true),
            (0.35, 0.5, &[2, 10], true),
            (f32::NAN, 0.5, &[2, 10], true),
            (0.9, 0.4, &[10], true),
        ] {
            let mut levels = Array2::from_elem((12, 30), belt);
            for &column in first_columns {
                levels.slice_mut(s![3..9, column..column + 6]).fill(kernel);
            }
            assert_eq!(is_scene(&levels), expected, "{belt}, {kernel}, {first_columns:?}");
        }
    }
}
