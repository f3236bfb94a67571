//! Detects a camera or driver that delivers stale lines. Sensor noise makes each live line unique.

use super::Geometry;
use crate::units::Position;

/// A line is compared with this many predecessors, which also detects a cycle of stale buffers.
const HISTORY_LINES: usize = 64;
/// A source that repeats a line within this many initial lines is a noiseless, synthetic capture.
const NOISE_TEST_LINES: u64 = 32;
/// Repetition is a fault after both this travel at top speed and this many lines. A synthetic
/// capture has shorter runs of identical lines, of empty belt.
const FAULT_SECONDS: f64 = 2.0;
const FAULT_LINES: u64 = 500;
/// Without noise, repetition clears `product_ok` after this fraction of `camera_to_nozzles_mm`.
const SUSPECT_DISTANCE_FRACTION: f64 = 0.5;

pub(super) struct RepetitionMonitor {
    checksums: [Option<u64>; HISTORY_LINES],
    previous_checksum: Option<u64>,
    line_count: u64,
    has_noise: bool,
    /// The current run of repeated lines, and the position of the line before it.
    repeat_count: u64,
    onset: Position,
    suspect_count: u64,
    fault_count: u64,
}

impl RepetitionMonitor {
    pub(crate) fn new(geometry: &Geometry) -> Self {
        let to_lines = |mm: f64| az::saturating_cast::<f64, u64>((mm / geometry.line_mm).ceil());
        Self {
            checksums: [None; HISTORY_LINES],
            previous_checksum: None,
            line_count: 0,
            has_noise: true,
            repeat_count: 0,
            onset: Position::default(),
            suspect_count: to_lines(SUSPECT_DISTANCE_FRACTION * geometry.camera_to_nozzles_mm),
            fault_count: to_lines(FAULT_SECONDS * geometry.top_speed_mm_s).max(FAULT_LINES),
        }
    }

    pub(crate) fn handle_line(&mut self, checksum: u64, position: Position) {
        let is_repeat = if self.has_noise {
            self.checksums.contains(&Some(checksum))
        } else {
            self.previous_checksum == Some(checksum)
        };
        if is_repeat {
            self.repeat_count += 1;
            self.has_noise &= self.line_count >= NOISE_TEST_LINES;
        } else {
            self.repeat_count = 0;
            self.onset = position;
        }
        self.checksums[az::cast::<u64, usize>(self.line_count % HISTORY_LINES as u64)] =
            Some(checksum);
        self.previous_checksum = Some(checksum);
        self.line_count += 1;
    }

    pub(crate) fn is_suspect(&self) -> bool {
        self.repeat_count >= self.suspect_count || self.get_onset().is_some()
    }

    /// Returns where the repetition began, if the belt after that was certainly not imaged.
    pub(crate) fn get_onset(&self) -> Option<Position> {
        (self.has_noise && self.repeat_count > 0 || self.is_frozen()).then_some(self.onset)
    }

    pub(crate) fn is_frozen(&self) -> bool {
        self.repeat_count >= self.fault_count
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::create_geometry;
    use super::*;
    use crate::units::to_f64;

    fn run_monitor(checksums: impl Iterator<Item = u64>) -> RepetitionMonitor {
        let mut monitor = RepetitionMonitor::new(&create_geometry());
        for (index, checksum) in checksums.enumerate() {
            monitor.handle_line(checksum, Position(to_f64(index)));
        }
        monitor
    }

    #[test]
    fn single_repeated_line_sets_onset_for_noisy_camera() {
        assert_eq!(run_monitor(0..100).get_onset(), None);
        assert_eq!(run_monitor((0..100).chain([99])).get_onset(), Some(Position(99.0)));
    }

    #[test]
    fn stale_buffer_cycle_is_detected_as_frozen() {
        assert!(run_monitor((0..100).chain((84..100).cycle().take(1_000))).is_frozen());
    }

    #[test]
    fn noiseless_source_is_frozen_only_after_fault_count() {
        let monitor = run_monitor(std::iter::repeat_n(7, 500));
        assert!(monitor.is_suspect() && monitor.get_onset().is_none());
        assert!(run_monitor(std::iter::repeat_n(7, 1_001)).is_frozen());
    }
}
