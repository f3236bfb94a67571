//! Runs calibration, segmentation and measurement on a stream of scan lines.

mod finalization;
mod preallocation;
mod separation;

use std::ops::Range;

use super::band_resampler::BandResampler;
use super::blobs::{Blob, BlobTracker};
use super::calibration::Calibration;
use super::cube::Cube;
use super::drift_correction::{DriftCorrector, IlluminationStatus, WhiteStrip};
use super::foreground::ForegroundSegmenter;
use super::kernel::Kernel;
use super::line_ring_buffer::LineRingBuffer;
use super::mask::Mask;
use super::probe::{Probe, ProbeLevels, ProbeLine};
use super::references::References;
use super::scan_line::{ScanLine, Sensor};
use super::shape::ShapeMeasurer;
use super::size_estimator::SizeEstimator;
use super::specks::SpeckCounts;
use super::split::Splitter;
use crate::error::Result;
use crate::recipe::{Scale, SegmentationConfig, TargetWavelength, find_nearest_band};
use crate::units::{Band, BeltInterval, LineNumber, Position, to_f64};

const SPECTRUM_KEY: &str = "spectrum.wavelengths_nm";

/// Optional measurements of each kernel, in addition to its mean spectrum.
#[derive(Debug, Clone, Copy, Default)]
pub struct MeasurementOptions {
    /// Whether to fill `Kernel::cube`.
    pub needs_pixels: bool,
    /// Whether to fill `BlobGeometry::shape`. It has no effect without `scale`.
    pub needs_shape: bool,
    /// The pixel size on the belt, if known.
    pub scale: Option<Scale>,
}

/// Selects the bands that are read from each scan line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BandMode {
    /// Only the bands that the recipe requires.
    RecipeBands,
    /// Every band of the sensor.
    AllBands,
    /// Every band, and `Kernel::full_cube` is filled for each kernel.
    Cubes,
}

/// Segments a stream of scan lines into kernels and measures each kernel.
pub struct KernelDetector {
    segmentation: SegmentationConfig,
    /// The row of each source band of `resampler`. A *row* is an index into `ScanLine::bands`.
    spectrum_rows: Vec<usize>,
    resampler: BandResampler,
    required_rows: Vec<usize>,
    exports_full_cubes: bool,
    drift_corrector: Option<DriftCorrector>,
    calibration: Calibration,
    segmenter: ForegroundSegmenter,
    probe: Probe,
    /// The line whose dead elements are replaced and whose foreground `segmenter` holds.
    probed_line: Option<LineNumber>,
    blobs: BlobTracker,
    ring: LineRingBuffer,
    mask: Mask,
    spectrum: Vec<f32>,
    resampled_spectrum: Vec<f32>,
    specks: SpeckCounts,
    measurement_options: MeasurementOptions,
    cube: Cube,
    resampled_cube: Cube,
    shape_measurer: ShapeMeasurer,
    splitter: Splitter,
    parts: Vec<Blob>,
    /// Whether blobs are tested for consisting of several kernels, even if splitting is disabled.
    detects_clumps: bool,
    size_estimator: SizeEstimator,
}

/// Returns the bands required by `segmentation` and `targets`, in ascending order.
pub fn find_required_bands(
    segmentation: &SegmentationConfig,
    targets: &[TargetWavelength],
    sensor: &Sensor,
) -> Result<Vec<Band>> {
    let resampler = BandResampler::new(&sensor.wavelengths, targets, SPECTRUM_KEY)?;
    let mut required_bands = resampler.get_source_bands().to_vec();
    for rule in segmentation.wavelengths() {
        required_bands.push(find_nearest_band(&sensor.wavelengths, rule.wavelength, rule.key)?);
    }
    required_bands.sort();
    required_bands.dedup();
    Ok(required_bands)
}

impl KernelDetector {
    /// Creates a detector that measures `targets`. Fails if `sensor` lacks a required band, or
    /// `references` are unusable in one.
    pub fn new(
        segmentation: SegmentationConfig,
        targets: &[TargetWavelength],
        sensor: &Sensor,
        references: &References,
        band_mode: BandMode,
    ) -> Result<Self> {
        let find_band =
            |wavelength, key: &str| find_nearest_band(&sensor.wavelengths, wavelength, key);
        let resampler = BandResampler::new(&sensor.wavelengths, targets, SPECTRUM_KEY)?;
        let required_bands = find_required_bands(&segmentation, targets, sensor)?;
        let bands: Vec<_> = match band_mode {
            BandMode::RecipeBands => required_bands.clone(),
            BandMode::AllBands | BandMode::Cubes => {
                (0..sensor.wavelengths.len()).map(Band).collect()
            }
        };
        let get_row = |band: Band| bands.binary_search(&band).expect("every needed band is read");
        let calibration = Calibration::new(references, sensor, &bands, &required_bands)?;
        let get_wavelength_row = |wavelength| {
            get_row(find_band(wavelength, "segment").expect("find_required_bands checked it"))
        };
        Ok(Self {
            required_rows: required_bands.iter().copied().map(get_row).collect(),
            drift_corrector: None,
            spectrum_rows: resampler.get_source_bands().iter().copied().map(get_row).collect(),
            resampler,
            segmenter: ForegroundSegmenter::new(&segmentation, &calibration, get_wavelength_row),
            probe: Probe::new(&segmentation, sensor.sample_count, get_wavelength_row),
            probed_line: None,
            blobs: BlobTracker::default(),
            ring: LineRingBuffer::new(ScanLine::new(sensor, &bands)),
            mask: Mask::default(),
            spectrum: Vec::new(),
            resampled_spectrum: Vec::new(),
            specks: SpeckCounts::default(),
            measurement_options: MeasurementOptions::default(),
            cube: Cube::default(),
            resampled_cube: Cube::default(),
            shape_measurer: ShapeMeasurer::default(),
            splitter: Splitter::default(),
            parts: Vec::new(),
            detects_clumps: segmentation.split == Some(true),
            size_estimator: SizeEstimator::default(),
            segmentation,
            exports_full_cubes: band_mode == BandMode::Cubes,
            calibration,
        })
    }

    /// Sets the optional measurements.
    pub fn with_measurement_options(self, measurement_options: MeasurementOptions) -> Self {
        Self { measurement_options, ..self }
    }

    /// Sets `segment.split` if the recipe omits it. Touching kernels that are not split are then
    /// reported as a clump.
    pub fn set_default_split(&mut self, split: bool) {
        self.detects_clumps |= self.segmentation.split.is_none();
        self.segmentation.split.get_or_insert(split);
    }

    /// Enables illumination drift correction from `strip`, and excludes it from segmentation.
    pub(crate) fn with_white_strip(mut self, strip: Option<WhiteStrip>) -> Self {
        if let Some(strip) = strip {
            self.segmenter.belt_columns = strip.get_belt_columns(self.calibration.dark.ncols());
            self.drift_corrector =
                Some(DriftCorrector::new(strip, &self.calibration, self.required_rows.clone()));
        }
        self
    }

    /// Updates the drift correction. Call it for every line, even while the belt is stationary.
    pub(crate) fn update_drift_correction(&mut self, line: &ScanLine) {
        if let Some(drift_corrector) =
            self.drift_corrector.as_mut().filter(|_| self.ring.owns_buffer(line))
            && drift_corrector.handle_line(&line.counts, &mut self.calibration)
        {
            self.segmenter.update_thresholds(&self.calibration);
            self.probed_line = None;
        }
    }

    /// Returns the illumination status, or `None` without a white strip.
    pub(crate) fn get_illumination_status(&self) -> Option<IlluminationStatus> {
        self.drift_corrector.as_ref().map(DriftCorrector::get_status)
    }

    /// Returns the maximum length of a measurable kernel, in lines.
    pub(crate) fn max_kernel_line_count(&self) -> u64 {
        self.ring.capacity()
    }

    /// Returns the speck counts since the previous call, and resets them.
    pub(crate) fn take_speck_counts(&mut self) -> SpeckCounts {
        std::mem::take(&mut self.specks)
    }

    /// Returns whether `line` is a buffer from this detector's `acquire_line_buffer`.
    pub(crate) fn can_read(&self, line: &ScanLine) -> bool {
        self.ring.owns_buffer(line)
    }

    /// Returns the buffer of an unprocessed `line` to the pool.
    pub(crate) fn recycle_line(&mut self, line: ScanLine) {
        self.probed_line = None;
        self.ring.recycle(line);
    }

    /// Returns a buffer for the camera to fill. The pool is LIFO, so it is likely to be cached.
    pub fn acquire_line_buffer(&mut self) -> ScanLine {
        self.ring.acquire_buffer()
    }

    /// Returns the segmentation levels in the probe's band.
    pub(crate) fn get_probe_levels(&self) -> ProbeLevels {
        self.probe.levels
    }

    /// Returns the segmented columns: all except a white strip and the margin beyond it.
    pub(crate) fn get_belt_pixels(&self) -> Range<usize> {
        self.segmenter.belt_columns.clone()
    }

    /// Replaces the dead elements of `line`, and measures it without adding it to any blob.
    /// `push_line` reuses the foreground, so `line` must not be modified between the two calls.
    pub(crate) fn probe_line(&mut self, line: &mut ScanLine) -> ProbeLine<'_> {
        self.calibration.replace_dead_elements(&mut line.counts);
        let checksum = self.probe.read_line(&line.counts, &self.calibration);
        self.segmenter.segment_line(&line.counts, &self.calibration);
        self.probed_line = Some(line.number);
        let foreground = self.segmenter.foreground();
        ProbeLine { reflectance: &self.probe.reflectance, foreground, checksum }
    }

    /// Records a gap of `line_count` unscanned lines before the next line.
    pub(crate) fn skip_lines(&mut self, line_count: f64, on_kernel: impl FnMut(Kernel<'_>)) {
        self.blobs.mark_discontinuity();
        // No kernel fits in a shorter gap, so foreground on both sides of it is the same kernel.
        if line_count >= to_f64(self.segmentation.min_pixels).sqrt() {
            self.flush(on_kernel);
        }
    }

    /// Processes `line`, which images `interval`, and calls `on_kernel` for each completed kernel.
    pub fn push_line(
        &mut self,
        mut line: ScanLine,
        interval: BeltInterval,
        on_kernel: impl FnMut(Kernel<'_>),
    ) {
        let line_number = line.number;
        if let Some(recorded_pixels) = line.recorded_kernel_pixels {
            self.size_estimator.restore_estimate(recorded_pixels);
        }
        if self.probed_line.take() != Some(line_number) {
            self.calibration.replace_dead_elements(&mut line.counts);
            self.segmenter.segment_line(&line.counts, &self.calibration);
        }
        let foreground = self.segmenter.foreground();
        self.blobs.push_line(foreground, self.ring.end_index(), line_number, interval);
        self.ring.push(line, interval);
        self.finalize_closed_blobs(on_kernel);
        let oldest_index = self.blobs.drop_masks_before(self.ring.min_retained_index());
        self.ring.release_before(oldest_index.unwrap_or(self.ring.end_index()));
    }

    /// Finalises all open blobs as truncated, and calls `on_kernel` for each kernel.
    pub fn flush(&mut self, on_kernel: impl FnMut(Kernel<'_>)) {
        self.blobs.mark_discontinuity();
        self.blobs.close_all();
        self.finalize_closed_blobs(on_kernel);
    }

    /// Returns the minimum front position of the open blobs that can still be classified.
    pub(crate) fn get_earliest_open_position(&self) -> Option<Position> {
        self.blobs.iter_measurable().map(|blob| blob.geometry.interval.front).reduce(Position::min)
    }

    /// Calls `schedule_blast` for the scanned part of each open blob whose unblasted front is at or
    /// before `due_position`, since that blast cannot wait for the rest of the blob.
    /// `schedule_blast` returns whether the blast was scheduled in time.
    pub(crate) fn eject_overdue_blobs(
        &mut self,
        due_position: Position,
        mut schedule_blast: impl FnMut(Range<usize>, BeltInterval) -> bool,
    ) {
        for blob in self.blobs.open_mut() {
            let geometry = &mut blob.geometry;
            let BeltInterval { front, rear } = geometry.unblasted_interval();
            if front <= due_position
                && front < rear
                && geometry.pixel_count >= self.segmentation.min_pixels
            {
                geometry.has_late_blast |=
                    !schedule_blast(geometry.columns.clone(), geometry.unblasted_interval());
                geometry.blasted_to = Some(rear);
                blob.drop_mask();
            }
        }
    }
}

#[cfg(test)]
mod tests;
