//! Maps one camera's scan lines to belt positions, and resamples them at a constant pitch.

use std::collections::VecDeque;

use crate::sorting::{BeltTracker, PositionLookup};
use crate::units::{BeltInterval, LineNumber, Position};
use crate::vision::ScanLine;

pub(super) struct LineResampler {
    /// Lines waiting for the sensor reading that determines their position.
    pub pending_lines: VecDeque<ScanLine>,
    /// The number that the next line has if none is lost.
    pub next_line_number: LineNumber,
    is_counting_losses: bool,
    /// Whether a line was lost or discarded since the last sampled line.
    has_skipped_line: bool,
    /// Rear edge of the last sampled line. `None` after a reset.
    pub scanned_to: Option<Position>,
    /// Target position of the next sampled line.
    next_sample_position: Position,
}

/// A line that has left the queue.
pub(super) struct LocatedLine {
    pub line: ScanLine,
    /// Belt position at the exposure. `None` if it cannot be determined.
    pub position: Option<Position>,
    /// Number of lines that were lost before this one.
    pub lost_count: u64,
}

/// How a sampled line relates to the previous one.
pub(super) enum LineContinuity {
    /// There is no previous line.
    Start,
    /// The line adjoins the previous one.
    Contiguous,
    /// The interval `unscanned`, which is `line_count` lines long, precedes the line.
    Gap { unscanned: BeltInterval, line_count: f64 },
}

impl Default for LineResampler {
    fn default() -> Self {
        Self {
            pending_lines: VecDeque::new(),
            next_line_number: LineNumber(0),
            is_counting_losses: true,
            has_skipped_line: false,
            scanned_to: None,
            next_sample_position: Position(f64::MIN),
        }
    }
}

impl LineResampler {
    /// Drops the lines of a camera that is not in use, without counting them as lost.
    pub(crate) fn discard_pending_lines(&mut self) {
        self.pending_lines.clear();
        self.is_counting_losses = false;
    }

    /// Returns the next line, or `None` while its position is pending and at most `capacity` lines
    /// are queued.
    pub(crate) fn pop_line(
        &mut self,
        belt_tracker: &BeltTracker,
        capacity: u64,
    ) -> Option<LocatedLine> {
        let position = match belt_tracker.look_up_position(self.pending_lines.front()?.exposed_at) {
            PositionLookup::Known(position) => Some(position),
            PositionLookup::Pending if self.pending_lines.len() as u64 <= capacity => return None,
            _ => None,
        };
        let line = self.pending_lines.pop_front()?;
        let was_counting = std::mem::replace(&mut self.is_counting_losses, true);
        let lost_count =
            line.number.0.saturating_sub(self.next_line_number.0) * u64::from(was_counting);
        self.has_skipped_line |= lost_count > 0;
        self.next_line_number = LineNumber(line.number.0 + 1);
        Some(LocatedLine { line, position, lost_count })
    }

    /// Skips a line that cannot be processed. Its belt counts as unscanned.
    pub(crate) fn skip_line(&mut self) {
        self.has_skipped_line = true;
    }

    /// Returns whether the belt has travelled far enough to sample a line at `position`.
    pub(crate) fn is_line_due(&self, position: Position, line_mm: f64) -> bool {
        position + line_mm / 2.0 >= self.next_sample_position
    }

    /// Skips a due line at `position` that has no usable image. Its belt counts as unscanned.
    pub(crate) fn discard_line(&mut self, position: Position, line_mm: f64) {
        self.advance_past(position, line_mm);
        self.has_skipped_line = true;
    }

    /// Returns the belt interval of the lines discarded since the last sampled line.
    pub(crate) fn get_discarded_tail(&self) -> Option<BeltInterval> {
        Some(BeltInterval {
            front: self.scanned_to.filter(|_| self.has_skipped_line)?,
            rear: self.next_sample_position,
        })
    }

    fn advance_past(&mut self, position: Position, line_mm: f64) {
        self.next_sample_position =
            self.next_sample_position.max(position - line_mm / 2.0) + line_mm;
    }

    /// Returns the belt interval of a line at `position` and its continuity, or `None` if the line
    /// is not due. One line is sampled per `line_mm` of travel, so a kernel has the same size at
    /// any speed, and a stopped belt is scanned only once.
    pub(crate) fn sample_line(
        &mut self,
        position: Position,
        line_mm: f64,
    ) -> Option<(BeltInterval, LineContinuity)> {
        let interval =
            BeltInterval { front: position - line_mm / 2.0, rear: position + line_mm / 2.0 };
        if !self.is_line_due(position, line_mm) {
            return None;
        }
        self.advance_past(position, line_mm);
        // Resampling leaves gaps of less than one line even when no line is lost.
        let max_gap_lines = if std::mem::take(&mut self.has_skipped_line) { 0.5 } else { 2.0 };
        let continuity =
            self.scanned_to.replace(interval.rear).map_or(LineContinuity::Start, |scanned_to| {
                let unscanned = BeltInterval { front: scanned_to, rear: interval.front };
                let gap_lines = unscanned.length_mm() / line_mm;
                if gap_lines > max_gap_lines {
                    LineContinuity::Gap { unscanned, line_count: gap_lines.round() }
                } else {
                    LineContinuity::Contiguous
                }
            });
        Some((interval, continuity))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_line_is_sampled_per_pitch_at_any_lower_speed() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut resampler = LineResampler::default();
            let mut position = Position(0.0);
            let mut sample_count = 0.0;
            for _ in 0..1_000 {
                if let Some((_, continuity)) = resampler.sample_line(position, 2.0) {
                    assert!(!matches!(continuity, LineContinuity::Gap { .. }), "seed {seed}");
                    sample_count += 1.0;
                }
                // The first two lines are sampled at once, which offsets the count.
                let excess_count = sample_count - position.0 / 2.0;
                assert!((1.0..=2.0).contains(&excess_count), "seed {seed}");
                position = position + 2.0 * rng.f64();
            }
        }
    }

    #[test]
    fn one_missing_line_is_a_gap_only_if_it_was_skipped() {
        for is_skipped in [false, true] {
            let mut resampler = LineResampler::default();
            resampler.sample_line(Position(0.0), 2.0);
            if is_skipped {
                resampler.skip_line();
            }
            let (_, continuity) = resampler.sample_line(Position(4.0), 2.0).unwrap();
            let is_gap = matches!(continuity, LineContinuity::Gap { line_count: 1.0, .. });
            assert_eq!(is_gap, is_skipped);
        }
    }
}
