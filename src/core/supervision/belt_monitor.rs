//! Combines the monitors into one assessment of the belt.

use std::ops::Range;

use super::encoder::EncoderMonitor;
use super::illumination::IlluminationMonitor;
use super::repetition::RepetitionMonitor;
use super::segmentation::{ObjectCounts, SegmentationMonitor};
use super::{Failure, Geometry};
use crate::units::Position;
use crate::vision::{ProbeLevels, ProbeLine};

/// The assessment of the belt up to one scan line.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct LineAssessment {
    /// The line received no light, and must be treated as lost.
    pub is_dark: bool,
    /// There is no evidence that this belt is sorted, so `product_ok` must be off over it.
    pub is_unverified: bool,
    /// Seed may pass unsorted on the belt from this position to the line.
    pub unsorted_from: Option<Position>,
}

/// Runs every monitor on the first camera's lines.
pub struct BeltMonitor {
    belt_pixels: Range<usize>,
    illumination: IlluminationMonitor,
    repetition: RepetitionMonitor,
    segmentation: SegmentationMonitor,
    encoder: EncoderMonitor,
}

impl BeltMonitor {
    /// Creates the monitors for `geometry` and the recipe's segmentation `levels`.
    pub(crate) fn new(geometry: &Geometry, levels: ProbeLevels) -> Self {
        Self {
            belt_pixels: geometry.belt_pixels.clone(),
            illumination: IlluminationMonitor::new(geometry, levels),
            repetition: RepetitionMonitor::new(geometry),
            segmentation: SegmentationMonitor::new(geometry),
            encoder: EncoderMonitor::new(geometry),
        }
    }

    /// Processes the line at `position`, and the objects closed since the previous line.
    pub(crate) fn handle_line(
        &mut self,
        line: ProbeLine<'_>,
        objects: ObjectCounts,
        position: Position,
    ) -> LineAssessment {
        let line = line.crop(self.belt_pixels.clone());
        self.encoder.set_reference(line);
        let is_dark = self.illumination.handle_line(line, position);
        self.repetition.handle_line(line.checksum, position);
        if !is_dark {
            self.segmentation.handle_line(line.foreground, objects, position);
        }
        let onsets = [
            self.illumination.get_onset(),
            self.repetition.get_onset(),
            self.segmentation.get_undersized_onset(),
        ];
        let onset = onsets.into_iter().flatten().reduce(Position::min);
        LineAssessment {
            is_dark,
            is_unverified: self.illumination.is_suspect()
                || self.repetition.is_suspect()
                || self.segmentation.is_suspect(),
            // Dark lines are purged, which leaves no seed on them.
            unsorted_from: onset.filter(|_| !is_dark),
        }
    }

    /// Processes a line for which the encoder reports no travel since the last `handle_line`.
    pub(crate) fn handle_stationary_line(&mut self, line: ProbeLine<'_>) {
        let line = line.crop(self.belt_pixels.clone());
        if !self.illumination.is_dark(line) {
            self.encoder.handle_line(line);
        }
    }

    /// Requires image faults to be confirmed again, since a stopped belt cannot show a repair.
    pub(crate) fn handle_belt_stop(&mut self) {
        self.illumination.require_confirmation();
    }

    /// Discards the segmentation and encoder evidence when the operator restarts the feed.
    pub(crate) fn handle_start(&mut self) {
        self.segmentation.reset();
        self.encoder.reset();
    }

    /// Returns whether the belt level is known. Until then, a loss of light is not detected.
    pub(crate) fn is_ready(&self) -> bool {
        self.illumination.has_background_level()
    }

    /// Returns whether the empty belt is measurably brighter than the dark reference.
    pub fn is_belt_lit(&self) -> bool {
        self.illumination.is_belt_lit()
    }

    /// Returns a failure of the lamp or the camera. It is up to date only on a moving belt.
    pub fn get_image_fault(&self) -> Option<Failure> {
        let frozen_image = self.repetition.is_frozen().then_some(Failure::FrozenImage);
        frozen_image.or_else(|| self.illumination.get_failure())
    }

    /// Returns whether kernels have passed the camera since the encoder last reported travel.
    pub fn is_encoder_frozen(&self) -> bool {
        self.encoder.is_frozen()
    }

    /// Returns a failure of the feed, or of a recipe that does not match the seed.
    pub fn get_hold_reason(&self) -> Option<Failure> {
        self.segmentation.get_failure()
    }
}
