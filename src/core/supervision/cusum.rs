//! A one-sided cumulative sum (CUSUM), which separates a lasting fault from a brief disturbance.

use crate::units::Position;

/// The sum saturates at this multiple of its limit, which bounds the time that it takes to recover.
const SATURATION_FACTOR: f64 = 1.2;

/// The running sum of evidence for a fault minus an allowance for normal operation, clamped at 0.
#[derive(Debug, Clone, Copy)]
pub struct Cusum {
    value: f64,
    limit: f64,
    /// The position at which the sum last left zero: the estimate of where the fault began.
    onset: Position,
    /// The last amount was positive.
    is_rising: bool,
}

impl Cusum {
    /// Creates a zero sum that signals a fault at `limit`.
    pub fn new(limit: f64) -> Self {
        Self { value: 0.0, limit, onset: Position::default(), is_rising: false }
    }

    /// Adds `amount`, observed at `position`. A negative amount is evidence of normal operation.
    pub fn add(&mut self, amount: f64, position: Position) {
        if self.value == 0.0 {
            self.onset = position;
        }
        self.is_rising = amount > 0.0;
        self.value = (self.value + amount).clamp(0.0, SATURATION_FACTOR * self.limit);
    }

    /// Lowers the sum to `max_value` if it is higher.
    pub fn truncate(&mut self, max_value: f64) {
        self.value = self.value.min(max_value);
    }

    /// Returns whether the sum has reached `limit`.
    pub fn is_over_limit(&self) -> bool {
        self.value >= self.limit
    }

    /// Returns whether the sum is at least `level`.
    pub(crate) fn has_reached(&self, level: f64) -> bool {
        self.value >= level
    }

    /// Returns where the fault began, if the sum is at least `level` and the last amount was > 0.
    pub(crate) fn get_onset(&self, level: f64) -> Option<Position> {
        (self.has_reached(level) && self.is_rising).then_some(self.onset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sum_is_clamped_between_zero_and_saturation() {
        let mut cusum = Cusum::new(10.0);
        cusum.add(-1_000.0, Position(1.0));
        cusum.add(4.0, Position(2.0));
        cusum.add(1_000.0, Position(3.0));
        assert!(cusum.is_over_limit());
        assert_eq!(cusum.get_onset(5.0), Some(Position(2.0)));
        cusum.add(-2.5, Position(4.0));
        assert!(!cusum.is_over_limit() && cusum.has_reached(5.0));
        assert_eq!(cusum.get_onset(5.0), None);
    }
}
