//! Preallocates the buffers of `KernelDetector`, so that the control thread does not allocate.

use super::KernelDetector;
use super::separation::MAX_SPLIT_KERNELS;

/// The length and width, in kernels, of the largest preallocated group of touching kernels.
const GROUP_EXTENT_KERNELS: usize = 16;
/// The same for a clump that cannot be split, which is the largest input of a cube.
const CLUMP_EXTENT_KERNELS: usize = 4;

impl KernelDetector {
    /// Preallocates for kernels of up to `kernel_lines` x `kernel_width_pixels`, touching or not.
    /// `line_buffer_count` is the number of buffers from `acquire_line_buffer` that can be outside
    /// the detector at once. A larger object is still handled, and grows the buffers.
    pub fn reserve(
        &mut self,
        kernel_lines: usize,
        kernel_width_pixels: usize,
        line_buffer_count: usize,
    ) {
        let sample_count = self.calibration.dark.ncols();
        let max_line_count = az::cast::<u64, usize>(self.ring.capacity()) + 1;
        let get_extent = |kernel_count: usize| {
            let line_count = kernel_lines.saturating_mul(kernel_count).clamp(1, max_line_count);
            (line_count, kernel_width_pixels.saturating_mul(kernel_count).clamp(1, sample_count))
        };
        let (line_count, width_pixels) = get_extent(GROUP_EXTENT_KERNELS);
        // Two alternative splits are held at once, and a part can be half a kernel.
        let part_count = 4 * MAX_SPLIT_KERNELS;
        let run_count = MAX_SPLIT_KERNELS * kernel_lines.clamp(1, max_line_count);
        self.ring.reserve(line_count + line_buffer_count);
        self.blobs.reserve(sample_count, part_count, run_count);
        self.parts.reserve(part_count);
        self.mask.reserve(line_count, width_pixels);
        self.splitter.reserve(line_count, width_pixels);
        self.shape_measurer.reserve(max_line_count);
        self.spectrum.reserve(self.spectrum_rows.len());
        self.resampled_spectrum.reserve(self.resampler.get_target_count());
        if self.measurement_options.needs_pixels {
            let extent = get_extent(CLUMP_EXTENT_KERNELS);
            self.cube.reset(self.spectrum_rows.len(), extent);
            if self.resampler.is_interpolating() {
                self.resampled_cube.reset(self.resampler.get_target_count(), extent);
            }
        }
    }
}
