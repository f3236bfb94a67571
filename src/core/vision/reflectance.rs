//! Converts complete scan lines to reflectance, for images and for fitting segmentation rules.

use ndarray::{Array2, ArrayView2, Axis};

use super::calibration::Calibration;
use super::references::References;
use super::scan_line::{RawSamples, ScanLine, Sensor};
use crate::error::Result;
use crate::units::Band;

/// A line buffer together with the calibration of its bands.
pub struct ReflectanceConverter {
    calibration: Calibration,
    /// The buffer for a camera to fill.
    pub line: ScanLine,
}

impl ReflectanceConverter {
    /// Creates a converter for `bands`, in ascending order. Fails if `references` are unusable.
    pub fn new(sensor: &Sensor, references: &References, bands: &[Band]) -> Result<Self> {
        let calibration = Calibration::new(references, sensor, bands, bands)?;
        Ok(Self { calibration, line: ScanLine::new(sensor, bands) })
    }

    /// Returns the reflectance of `line`, bands x samples.
    pub fn calibrate_line(&mut self) -> Array2<f32> {
        (self.read_counts() - &self.calibration.dark) * &self.calibration.gain
    }

    /// Like `calibrate_line`, with NaN in every band of a pixel that is saturated in any band.
    pub fn calibrate_unsaturated(&mut self) -> Array2<f32> {
        let mut counts = self.read_counts();
        let Calibration { dark, gain, saturation, .. } = &self.calibration;
        let peaks = counts.fold_axis(Axis(0), 0.0, |&peak, &count| f32::max(peak, count));
        for (mut pixel, peak) in counts.columns_mut().into_iter().zip(peaks) {
            if saturation.find_clip_level(peak).is_some() {
                pixel.fill(f32::NAN);
            }
        }
        (counts - dark) * gain
    }

    fn read_counts(&mut self) -> Array2<f32> {
        self.calibration.replace_dead_elements(&mut self.line.counts);
        let dark = &self.calibration.dark;
        let shape_invariant = "a line is at least as long as its calibration";
        match &self.line.counts {
            RawSamples::U16(counts) => {
                ArrayView2::from_shape(dark.dim(), counts).expect(shape_invariant).mapv(f32::from)
            }
            RawSamples::F32(counts) => {
                ArrayView2::from_shape(dark.dim(), counts).expect(shape_invariant).to_owned()
            }
        }
    }
}
