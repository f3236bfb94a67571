//! Reads a capture as reflectance, without kernel detection.

use std::ops::Range;

use ndarray::{Array2, Axis, s};
use seedsort_core::error::Result;
use seedsort_core::units::Wavelength;
use seedsort_core::vision::{BandResampler, Cube, RawSamples, ReflectanceConverter};
use seedsort_devices::camera::{Camera, Capture};

use super::input_capture::{CaptureOptions, InputCapture};

/// Reads calibrated lines of a capture at selected wavelengths.
pub(crate) struct ReflectanceReader {
    capture: Capture,
    reflectance: ReflectanceConverter,
    /// Row index of each source band of `resampler` in a calibrated line.
    band_indices: Vec<usize>,
    resampler: BandResampler,
    /// Pixel columns that show the belt, excluding any white strip.
    pub belt_columns: Range<usize>,
    /// Number of lines in the capture.
    pub line_count: u64,
    /// Number of pixels in a full line.
    pub sample_count: usize,
}

impl ReflectanceReader {
    /// Opens `input`. Fails if it has no band near one of `wavelengths`.
    pub(crate) fn open(
        input: &InputCapture,
        capture_options: &CaptureOptions,
        wavelengths: &[Wavelength],
    ) -> Result<Self> {
        let capture = capture_options.open(input)?;
        let sensor = capture.sensor();
        let targets = capture_options.get_resample().to_targets(wavelengths);
        let resampler = BandResampler::new(&sensor.wavelengths, &targets, "the first capture")?;
        let requested_bands = resampler.get_source_bands().to_vec();
        let mut bands = requested_bands.clone();
        bands.sort();
        bands.dedup();
        let strip = capture.resolve_white_strip(
            capture_options.line_config.as_ref().and_then(|line| line.camera.white_strip),
        )?;
        Ok(Self {
            reflectance: ReflectanceConverter::new(sensor, capture.references(), &bands)?,
            band_indices: requested_bands
                .iter()
                .map(|band| bands.partition_point(|other| other < band))
                .collect(),
            belt_columns: strip.map_or(0..sensor.sample_count, |strip| {
                strip.get_belt_columns(sensor.sample_count)
            }),
            line_count: capture.line_count().unwrap_or(0),
            sample_count: sensor.sample_count,
            resampler,
            capture,
        })
    }

    /// Reads one line as bands x `belt_columns`. A saturated pixel is NaN. A pixel without data
    /// has zero counts, so that a background that was removed is read as a black belt.
    pub(crate) fn read_line(&mut self, line_number: u64) -> Result<Array2<f32>> {
        self.capture.read_stored_line(line_number, &mut self.reflectance.line)?;
        if let RawSamples::F32(counts) = &mut self.reflectance.line.counts {
            counts.iter_mut().filter(|count| count.is_nan()).for_each(|count| *count = 0.0);
        }
        Ok(self.calibrate_line())
    }

    fn calibrate_line(&mut self) -> Array2<f32> {
        let reflectance = self.reflectance.calibrate_unsaturated();
        let belt = reflectance.slice(s![.., self.belt_columns.clone()]);
        self.resampler.resample_array(belt.select(Axis(0), &self.band_indices))
    }

    /// Reads `lines` as a cube. Non-finite pixels are masked out.
    pub(crate) fn read_strip(&mut self, lines: Range<u64>) -> Result<Cube> {
        let mut cube = Cube::default();
        cube.reset(
            self.resampler.get_target_count(),
            (az::cast(lines.end - lines.start), self.belt_columns.len()),
        );
        for (y, line_number) in lines.enumerate() {
            self.capture.read_stored_line(line_number, &mut self.reflectance.line)?;
            cube.planes.slice_mut(s![.., y, ..]).assign(&self.calibrate_line());
        }
        cube.apply_threshold(f32::is_finite);
        Ok(cube)
    }
}
