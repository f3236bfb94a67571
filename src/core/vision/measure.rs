//! Measures a kernel's mean spectrum or cube from the ring buffer, over the kernel's mask.

use super::calibration::{Calibration, get_row_slice};
use super::cube::Cube;
use super::line_ring_buffer::LineRingBuffer;
use super::mask::Mask;
use super::scan_line::{RawSample, RawSamples, SIMD_LANE_COUNT};
use crate::simd::run_vectorized;
use crate::units::to_f64;

/// The number of bands summed in one pass over a kernel. Their sums fit in the L1 cache.
const BLOCK_BAND_COUNT: usize = 32;

pub(super) struct MaskedRegion<'a> {
    pub ring: &'a LineRingBuffer,
    pub mask: &'a Mask,
    pub calibration: &'a Calibration,
}

impl MaskedRegion<'_> {
    /// Replaces `spectrum` with the mean reflectance in each of `rows`, and returns the highest
    /// raw count that it includes.
    pub(crate) fn measure_spectrum(&self, rows: &[usize], spectrum: &mut Vec<f32>) -> f32 {
        spectrum.clear();
        spectrum.resize(rows.len(), 0.0);
        let is_integer = self.has_integer_counts();
        run_vectorized(
            #[inline(always)]
            || {
                if is_integer {
                    self.compute_mean::<u16>(rows, spectrum)
                } else {
                    self.compute_mean::<f32>(rows, spectrum)
                }
            },
        )
    }

    /// Reweights the mean in `spectrum`, so that the pixels around a saturated patch also count
    /// for its area. Omitting a patch would otherwise bias the mean against that region of the
    /// kernel, such as its germ. Scattered pixels are a random sample, and need no correction.
    pub(crate) fn compensate_patches(&self, rows: &[usize], spectrum: &mut [f32]) {
        let Calibration { dark, gain, .. } = self.calibration;
        let mut pixel_count = self.mask.count_pixels();
        for substitute in self.mask.find_patch_substitutes() {
            let line = self
                .ring
                .iter_from(self.mask.first_ring_index)
                .nth(substitute.line_offset)
                .expect("the lines of a mask are in the ring buffer");
            let pixel = self.mask.columns.start + substitute.column_offset;
            pixel_count += 1;
            let weight = az::cast::<f64, f32>(to_f64(pixel_count).recip());
            for (mean, &row) in spectrum.iter_mut().zip(rows) {
                let count = match &line.counts {
                    RawSamples::U16(counts) => f32::from(counts[row * dark.ncols() + pixel]),
                    RawSamples::F32(counts) => counts[row * dark.ncols() + pixel],
                };
                *mean += weight * ((count - dark[[row, pixel]]) * gain[[row, pixel]] - *mean);
            }
        }
    }

    /// Fills `cube` with one reflectance plane for each of `rows`.
    pub(crate) fn measure_cube(&self, rows: impl ExactSizeIterator<Item = usize>, cube: &mut Cube) {
        let is_integer = self.has_integer_counts();
        run_vectorized(
            #[inline(always)]
            || {
                if is_integer {
                    self.fill_cube::<u16>(rows, cube)
                } else {
                    self.fill_cube::<f32>(rows, cube)
                }
            },
        );
    }

    fn has_integer_counts(&self) -> bool {
        let first = self.ring.iter_from(self.mask.first_ring_index).next();
        first.is_some_and(|line| matches!(line.counts, RawSamples::U16(_)))
    }

    /// Calibration is linear and the same down a column, so raw counts are summed first and each
    /// column is calibrated once.
    #[inline(always)]
    fn compute_mean<T: RawSample>(&self, rows: &[usize], spectrum: &mut [f32]) -> f32 {
        let mut pixel_count = 0.0;
        let mut peak = 0.0;
        for first_column in self.mask.columns.clone().step_by(SIMD_LANE_COUNT) {
            // Loads from the ring buffer dominate the time, and a narrow strip needs fewer.
            pixel_count += if self.mask.columns.end - first_column <= SIMD_LANE_COUNT / 2 {
                self.add_strip::<T, { SIMD_LANE_COUNT / 2 }>(
                    first_column,
                    rows,
                    spectrum,
                    &mut peak,
                )
            } else {
                self.add_strip::<T, SIMD_LANE_COUNT>(first_column, rows, spectrum, &mut peak)
            };
        }
        spectrum.iter_mut().for_each(|total| *total /= az::cast::<f64, f32>(pixel_count));
        peak
    }

    /// Adds the reflectance of `N` columns to `totals`, raises `peak` to their highest count, and
    /// returns their number of masked pixels.
    #[inline(always)]
    fn add_strip<T: RawSample, const N: usize>(
        &self,
        first_column: usize,
        rows: &[usize],
        totals: &mut [f32],
        peak: &mut f32,
    ) -> f64 {
        let mask = self.mask;
        let sample_count = self.calibration.dark.ncols();
        let iter_strip_rows =
            || mask.rows().map(|row| load_vector::<_, N>(row, first_column - mask.columns.start));
        let mut column_pixel_counts = [0.0_f64; N];
        for inside in iter_strip_rows() {
            for (column_pixel_count, inside) in column_pixel_counts.iter_mut().zip(inside) {
                *column_pixel_count += f64::from(inside & 1);
            }
        }
        let mut peaks = [T::zeroed(); N];
        for (totals, rows) in totals.chunks_mut(BLOCK_BAND_COUNT).zip(rows.chunks(BLOCK_BAND_COUNT))
        {
            let mut block = [[T::Sum::default(); N]; BLOCK_BAND_COUNT];
            for (line, &inside) in self.ring.iter_from(mask.first_ring_index).zip(iter_strip_rows())
            {
                let counts = &T::get_slice(&line.counts)[first_column..];
                for (sums, &row) in block.iter_mut().zip(rows) {
                    let counts = *load_vector::<_, N>(counts, row * sample_count);
                    for lane in 0..N {
                        sums[lane] = counts[lane].add_to(sums[lane], inside[lane]);
                        peaks[lane] = counts[lane].update_peak(peaks[lane], inside[lane]);
                    }
                }
            }
            for ((total, &row), sums) in totals.iter_mut().zip(rows).zip(&block) {
                let dark = &get_row_slice(&self.calibration.dark, row)[first_column..];
                let gain = &get_row_slice(&self.calibration.gain, row)[first_column..];
                let mut columns = [0.0_f32; SIMD_LANE_COUNT];
                for lane in 0..N.min(dark.len()).min(gain.len()) {
                    let above_dark =
                        sums[lane].into() - column_pixel_counts[lane] * f64::from(dark[lane]);
                    columns[lane] = az::cast::<f64, f32>(above_dark) * gain[lane];
                }
                *total += sum_pairwise(columns);
            }
        }
        *peak = peaks.into_iter().map(T::into).fold(*peak, f32::max);
        column_pixel_counts.iter().sum()
    }

    #[inline(always)]
    fn fill_cube<T: RawSample>(&self, rows: impl ExactSizeIterator<Item = usize>, cube: &mut Cube) {
        let mask = self.mask;
        let sample_count = self.calibration.dark.ncols();
        let first_column = mask.columns.start;
        let width = mask.columns.len();
        cube.reset(rows.len(), (mask.rows().len(), width));
        let cells = mask.rows().flat_map(|row| &row[..width]);
        cube.mask.iter_mut().zip(cells).for_each(|(inside, &cell)| *inside = cell != 0);
        let mut output_rows =
            cube.planes.as_slice_mut().expect("contiguous cube").chunks_exact_mut(width);
        for row in rows {
            let dark = &get_row_slice(&self.calibration.dark, row)[first_column..][..width];
            let gain = &get_row_slice(&self.calibration.gain, row)[first_column..][..width];
            for ((inside, line), output) in
                mask.rows().zip(self.ring.iter_from(mask.first_ring_index)).zip(&mut output_rows)
            {
                let counts =
                    &T::get_slice(&line.counts)[row * sample_count + first_column..][..width];
                for (x, (output, &inside)) in output[..width].iter_mut().zip(inside).enumerate() {
                    let reflectance = (counts[x].into() - dark[x]) * gain[x];
                    *output = if inside == 0 { 0.0 } else { reflectance };
                }
            }
        }
    }
}

#[inline(always)]
fn load_vector<T, const N: usize>(values: &[T], start: usize) -> &[T; N] {
    values[start..].first_chunk().expect("buffers are padded by a vector")
}

/// Sums in a fixed, vectorisable order, so that the result is identical on every processor.
#[inline(always)]
fn sum_pairwise(mut values: [f32; SIMD_LANE_COUNT]) -> f32 {
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            values[lane] += values[lane + half];
        }
    }
    values[0]
}
