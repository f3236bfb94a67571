//! Detects an empty hopper from the belt travel without a kernel.

use seedsort_core::units::Position;

/// The hopper counts as empty when no kernel is detected during feeding for a travel of
/// `max(STARVATION_SECONDS * belt.speed_mm_s, MIN_STARVATION_MM)`.
const STARVATION_SECONDS: f64 = 2.0;
const MIN_STARVATION_MM: f64 = 250.0;

/// The inputs of one `StarvationDetector::update`.
pub(crate) struct FeedSample {
    /// The belt position under the camera.
    pub position: Position,
    pub last_kernel_position: Option<Position>,
    /// Whether the feeder should be delivering seed.
    pub is_seed_expected: bool,
    pub is_sorting: bool,
}

/// Tracks whether seed reaches the camera while the feeder runs.
pub(crate) struct StarvationDetector {
    feeder_to_camera_mm: f64,
    starvation_mm: f64,
    /// Position at which the first seed of the current feed period reaches the camera.
    fed_from: Option<Position>,
    /// Position of the last kernel before sorting started, or before the hopper ran empty.
    evidence_from: Position,
    is_starved: bool,
}

impl StarvationDetector {
    pub(crate) fn new(feeder_to_camera_mm: f64, top_speed_mm_s: f64) -> Self {
        Self {
            feeder_to_camera_mm,
            starvation_mm: (STARVATION_SECONDS * top_speed_mm_s).max(MIN_STARVATION_MM),
            fed_from: None,
            evidence_from: Position::default(),
            is_starved: false,
        }
    }

    pub(crate) fn update(&mut self, sample: FeedSample) {
        let FeedSample { position, last_kernel_position, is_seed_expected, is_sorting } = sample;
        let fed_from = self.fed_from.unwrap_or(position + self.feeder_to_camera_mm);
        self.fed_from = is_seed_expected.then_some(fed_from);
        let empty_from = last_kernel_position.map_or(fed_from, |last| last.max(fed_from));
        self.is_starved = is_seed_expected && position - empty_from > self.starvation_mm;
        if self.is_starved || !is_sorting {
            self.evidence_from = last_kernel_position.unwrap_or(Position(f64::MIN));
        }
    }

    pub(crate) fn is_starved(&self) -> bool {
        self.is_starved
    }

    /// Returns whether a kernel was detected since sorting started and the hopper last ran empty.
    pub(crate) fn has_detected_seed(&self, last_kernel_position: Option<Position>) -> bool {
        last_kernel_position > Some(self.evidence_from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn starvation_counts_from_the_first_possible_seed_and_needs_new_evidence() {
        let mut detector = StarvationDetector::new(100.0, 50.0);
        for (position_mm, last_kernel_mm, is_feeding, is_starved, has_detected_seed) in [
            (0.0, -5.0, false, false, false),
            (0.0, -5.0, true, false, false),
            (350.0, -5.0, true, false, false),
            (351.0, -5.0, true, true, false),
            (400.0, 399.0, true, false, true),
            (649.0, 399.0, true, false, true),
            (650.0, 399.0, true, true, false),
        ] {
            let last_kernel_position = Some(Position(last_kernel_mm));
            detector.update(FeedSample {
                position: Position(position_mm),
                last_kernel_position,
                is_seed_expected: is_feeding,
                is_sorting: is_feeding,
            });
            assert_eq!(detector.is_starved(), is_starved, "at {position_mm} mm");
            let actual = detector.has_detected_seed(last_kernel_position);
            assert_eq!(actual, has_detected_seed, "at {position_mm} mm");
        }
    }
}
