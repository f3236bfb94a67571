//! Finalises closed blobs: counts specks, separates touching kernels and measures each kernel.

use super::KernelDetector;
use crate::vision::blobs::{Blob, Run};
use crate::vision::cube::Cube;
use crate::vision::kernel::Kernel;
use crate::vision::measure::MaskedRegion;

/// The saturated pixels of one kernel.
struct SaturatedPixels {
    pixel_count: u64,
    /// They outnumber the other pixels, so the kernel's spectrum is not valid.
    is_majority: bool,
}

impl KernelDetector {
    pub(super) fn finalize_closed_blobs(&mut self, mut on_kernel: impl FnMut(Kernel<'_>)) {
        let mut parts = std::mem::take(&mut self.parts);
        while let Some(blob) = self.blobs.take_closed() {
            if blob.geometry.pixel_count < self.segmentation.min_pixels {
                self.specks.add(blob.geometry.pixel_count, self.segmentation.min_pixels);
                self.blobs.recycle(blob);
                continue;
            }
            self.separate_blob(blob, &mut parts);
            for mut part in parts.drain(..) {
                on_kernel(self.measure_kernel(&mut part));
                self.blobs.recycle(part);
            }
        }
        self.parts = parts;
        self.size_estimator.update_estimate();
    }

    fn measure_kernel<'a>(&'a mut self, blob: &'a mut Blob) -> Kernel<'a> {
        let scale = self.measurement_options.scale.filter(|_| self.measurement_options.needs_shape);
        blob.geometry.shape = blob.runs().zip(scale).map(|(runs, scale)| {
            self.shape_measurer.measure_shape(Run::iter_relative(runs), scale)
        });
        let belt_columns = &self.segmenter.belt_columns;
        let columns = &blob.geometry.columns;
        let is_truncated = blob.is_truncated
            || columns.start == belt_columns.start
            || columns.end == belt_columns.end;
        let is_oversize = self
            .segmentation
            .max_pixels
            .is_some_and(|max_pixels| blob.geometry.pixel_count > max_pixels)
            || blob.exceeds_ring;
        if !is_truncated && !is_oversize {
            self.sample_kernel_size(blob);
        }
        let mut is_saturated = false;
        let mut full_cube = None;
        if let Some(runs) = blob.runs() {
            self.mask.rasterize(runs, blob.geometry.columns.clone());
            self.mask.erode(self.segmentation.erode_pixels);
            let saturated = self.measure_spectrum();
            blob.geometry.saturated_pixel_count = saturated.pixel_count;
            is_saturated = saturated.is_majority;
            if self.measurement_options.needs_pixels && !is_oversize {
                let Self { ring, mask, calibration, spectrum_rows, cube, .. } = self;
                MaskedRegion { ring, mask, calibration }
                    .measure_cube(spectrum_rows.iter().copied(), cube);
            }
            full_cube = self.exports_full_cubes.then(|| self.measure_full_cube());
        }
        let is_measured = blob.runs().is_some() && !is_saturated;
        Kernel {
            geometry: &blob.geometry,
            is_truncated,
            is_oversize,
            is_clump: blob.is_clump,
            is_saturated,
            spectrum: is_measured.then(|| {
                self.resampler.resample_spectrum(&self.spectrum, &mut self.resampled_spectrum)
            }),
            cube: (is_measured && self.measurement_options.needs_pixels && !is_oversize)
                .then(|| self.resampler.resample_cube(&self.cube, &mut self.resampled_cube)),
            full_cube,
        }
    }

    /// Measures `spectrum` over `mask`, after removing from `mask` the pixels that are saturated
    /// in a measured band. Returns the removed pixels.
    fn measure_spectrum(&mut self) -> SaturatedPixels {
        let Self { ring, mask, calibration, spectrum_rows, spectrum, .. } = self;
        let peak =
            MaskedRegion { ring, mask, calibration }.measure_spectrum(spectrum_rows, spectrum);
        let Some(clip_level) = calibration.saturation.find_clip_level(peak) else {
            return SaturatedPixels { pixel_count: 0, is_majority: false };
        };
        let sample_count = calibration.dark.ncols();
        let saturated_pixel_count = mask.remove_saturated(
            ring.iter_from(mask.first_ring_index),
            sample_count,
            spectrum_rows,
            clip_level,
        );
        let is_majority = saturated_pixel_count > mask.count_pixels();
        if !is_majority {
            let region = MaskedRegion { ring, mask, calibration };
            region.measure_spectrum(spectrum_rows, spectrum);
            region.compensate_patches(spectrum_rows, spectrum);
        }
        SaturatedPixels { pixel_count: saturated_pixel_count, is_majority }
    }

    /// Measures a cube in all bands, after removing from `mask` the pixels saturated in any band.
    fn measure_full_cube(&mut self) -> Cube {
        let Self { ring, mask, calibration, .. } = self;
        let (row_count, sample_count) = calibration.dark.dim();
        let rows: Vec<_> = (0..row_count).collect();
        let peak =
            MaskedRegion { ring, mask, calibration }.measure_spectrum(&rows, &mut Vec::new());
        if let Some(clip_level) = calibration.saturation.find_clip_level(peak) {
            mask.remove_saturated(
                ring.iter_from(mask.first_ring_index),
                sample_count,
                &rows,
                clip_level,
            );
        }
        let mut cube = Cube::default();
        MaskedRegion { ring, mask, calibration }.measure_cube(0..row_count, &mut cube);
        cube
    }
}
