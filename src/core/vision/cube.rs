//! Per-pixel reflectance of a kernel, and its division into square patches.

use std::mem;

use ndarray::{Array2, Array3, ArrayView1, ArrayView2, ArrayView3, Axis, Zip, s};

use crate::units::to_f64;

/// Per-pixel reflectance over the bounding box of a kernel.
#[derive(Debug, Clone, Default)]
pub struct Cube {
    /// Bands x lines x samples, zero outside the kernel.
    pub planes: Array3<f32>,
    /// Lines x samples, true for the pixels of the kernel.
    pub mask: Array2<bool>,
}

/// A borrowed view of a cube, or of a subset of its bands or pixels.
#[derive(Debug, Clone, Copy)]
pub struct CubeView<'a> {
    /// Bands x lines x samples, zero outside the kernel.
    pub planes: ArrayView3<'a, f32>,
    /// Lines x samples, true for the pixels of the kernel.
    pub mask: ArrayView2<'a, bool>,
}

impl Cube {
    /// Resizes and clears the cube, reusing its allocations.
    pub fn reset(&mut self, band_count: usize, (line_count, sample_count): (usize, usize)) {
        fn reset_storage<T: Default + Clone>(
            (mut values, _): (Vec<T>, Option<usize>),
            count: usize,
        ) -> Vec<T> {
            values.clear();
            values.resize(count, T::default());
            values
        }
        let Self { planes, mask } = mem::take(self);
        let planes =
            reset_storage(planes.into_raw_vec_and_offset(), band_count * line_count * sample_count);
        let mask = reset_storage(mask.into_raw_vec_and_offset(), line_count * sample_count);
        self.planes = Array3::from_shape_vec((band_count, line_count, sample_count), planes)
            .expect("length matches shape");
        self.mask =
            Array2::from_shape_vec((line_count, sample_count), mask).expect("length matches shape");
    }

    /// Sets `mask` to `is_foreground` of each pixel's band sum, and zeroes the background.
    pub fn apply_threshold(&mut self, is_foreground: impl Fn(f32) -> bool) {
        self.mask = self.planes.sum_axis(Axis(0)).mapv(is_foreground);
        Zip::from(&mut self.planes).and_broadcast(&self.mask).for_each(|value, &is_inside| {
            *value = if is_inside { *value } else { 0.0 };
        });
    }

    /// Returns a view of the entire cube.
    pub fn view(&self) -> CubeView<'_> {
        CubeView { planes: self.planes.view(), mask: self.mask.view() }
    }

    /// Returns a copy with only the planes at the indices `bands`.
    pub fn select_bands(&self, bands: &[usize]) -> Self {
        let planes = self.planes.select(Axis(0), bands).as_standard_layout().into_owned();
        Self { planes, mask: self.mask.clone() }
    }
}

impl<'a> CubeView<'a> {
    /// Copies the view into a cube in standard layout.
    pub fn to_cube(self) -> Cube {
        let planes = self.planes.as_standard_layout().into_owned();
        Cube { planes, mask: self.mask.to_owned() }
    }

    /// Counts the pixels in `mask`.
    pub fn count_pixels(self) -> usize {
        self.mask.iter().filter(|&&is_inside| is_inside).count()
    }

    /// Yields the spectrum of each pixel in `mask`.
    pub fn iter_spectra(self) -> impl Iterator<Item = ArrayView1<'a, f32>> {
        let sample_count = self.mask.ncols();
        let cells = self.mask.into_iter().enumerate();
        cells.filter(|(_, is_inside)| **is_inside).map(move |(index, _)| {
            self.planes.slice_move(s![.., index / sample_count, index % sample_count])
        })
    }

    /// Replaces `spectrum` with the mean over the pixels in `mask`.
    pub fn compute_mean(self, spectrum: &mut Vec<f32>) {
        let pixel_count = to_f64(self.count_pixels());
        let sum =
            |plane: ArrayView2<'_, f32>| plane.fold(0.0, |sum, &value| sum + f64::from(value));
        spectrum.clear();
        spectrum.extend(
            self.planes.outer_iter().map(|plane| az::cast::<f64, f32>(sum(plane) / pixel_count)),
        );
    }

    /// Yields the `size` x `size` tiles of the cube, each with its first line and sample. A tile
    /// with under half the pixel count of the fullest tile is mostly boundary, and is omitted.
    pub fn iter_patches(self, size: usize) -> impl Iterator<Item = ([usize; 2], Self)> {
        let (line_count, sample_count) = self.mask.dim();
        let patch = move |top: usize, left: usize| {
            let line_range = top..line_count.min(top + size);
            let columns = left..sample_count.min(left + size);
            let planes = self.planes.slice_move(s![.., line_range.clone(), columns.clone()]);
            ([top, left], Self { planes, mask: self.mask.slice_move(s![line_range, columns]) })
        };
        let iter_patch_row =
            move |top| (0..sample_count).step_by(size).map(move |left| patch(top, left));
        let patches = (0..line_count).step_by(size).flat_map(iter_patch_row);
        let max_pixel_count =
            patches.clone().map(|(_, patch)| patch.count_pixels()).max().unwrap_or(0);
        patches.filter(move |(_, patch)| 2 * patch.count_pixels() >= max_pixel_count.max(1))
    }
}
