//! Detects a frozen encoder from the image: objects cannot pass the camera on a stationary belt.

use super::Geometry;
use crate::units::to_f64;
use crate::vision::ProbeLine;

/// An object arrives at a pixel when the reflectance differs from the reference line's by this
/// much, and has passed when the difference is under half of it again.
const OBJECT_CONTRAST: f32 = 0.1;
/// The encoder is frozen once objects have passed this fraction of the belt's width. Vibration
/// moves only the edges of the kernels that are in view, which reach far fewer pixels.
const FAULT_WIDTH_FRACTION: f64 = 0.25;
/// A line in which more than this fraction has changed shows a seam's edge or a change of light.
const MAX_CHANGED_FRACTION: f64 = 0.75;

#[derive(Clone, Copy, PartialEq, Eq)]
enum PixelState {
    Background,
    Covered,
    Passed,
    /// It was foreground in the reference line.
    Ignored,
}

pub(super) struct EncoderMonitor {
    width_pixels: f64,
    /// The last line at which the encoder reported travel.
    reference: Vec<f32>,
    states: Vec<PixelState>,
    passed_count: usize,
}

impl EncoderMonitor {
    pub(crate) fn new(geometry: &Geometry) -> Self {
        Self {
            width_pixels: geometry.get_width_pixels(),
            reference: Vec::with_capacity(geometry.belt_pixels.len()),
            states: Vec::with_capacity(geometry.belt_pixels.len()),
            passed_count: 0,
        }
    }

    pub(crate) fn set_reference(&mut self, line: ProbeLine<'_>) {
        line.reflectance.clone_into(&mut self.reference);
        self.states.clear();
        self.states.extend(line.foreground.iter().map(|&foreground| match foreground {
            0 => PixelState::Background,
            _ => PixelState::Ignored,
        }));
        self.passed_count = 0;
    }

    /// Discards the evidence. The next line becomes the reference.
    pub(crate) fn reset(&mut self) {
        self.reference.clear();
        self.passed_count = 0;
    }

    pub(crate) fn handle_line(&mut self, line: ProbeLine<'_>) {
        if self.reference.is_empty() {
            return self.set_reference(line);
        }
        let differences = line
            .reflectance
            .iter()
            .zip(&self.reference)
            .map(|(value, reference)| (value - reference).abs());
        let changed_count = differences.clone().filter(|&change| change > OBJECT_CONTRAST).count();
        if to_f64(changed_count) > MAX_CHANGED_FRACTION * self.width_pixels {
            return;
        }
        for (state, difference) in self.states.iter_mut().zip(differences) {
            match *state {
                PixelState::Background if difference > OBJECT_CONTRAST => {
                    *state = PixelState::Covered;
                }
                PixelState::Covered if difference < OBJECT_CONTRAST / 2.0 => {
                    *state = PixelState::Passed;
                    self.passed_count += 1;
                }
                _ => {}
            }
        }
    }

    pub(crate) fn is_frozen(&self) -> bool {
        to_f64(self.passed_count) >= FAULT_WIDTH_FRACTION * self.width_pixels
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::super::fixtures::{TestLine, WIDTH, create_geometry};
    use super::*;

    /// Each line shows one object, in its range of pixels. The first line is the reference.
    fn is_frozen_after(objects: impl IntoIterator<Item = Range<usize>>) -> bool {
        let mut lines = objects
            .into_iter()
            .map(|object| TestLine::new(|pixel| if object.contains(&pixel) { 0.5 } else { 0.05 }));
        let mut monitor = EncoderMonitor::new(&create_geometry());
        monitor.set_reference(lines.next().unwrap().as_probe());
        lines.for_each(|line| monitor.handle_line(line.as_probe()));
        monitor.is_frozen()
    }

    #[test]
    fn passing_kernels_trigger_detection_but_vibration_does_not() {
        assert!(is_frozen_after([0..0, 0..10, 20..30, 0..0]));
        assert!(!is_frozen_after([10..20, 8..22].into_iter().cycle().take(1_000)));
        assert!(!is_frozen_after([0..0, 0..WIDTH].into_iter().cycle().take(1_000)));
    }
}
