//! Per-lane outcome counters. In free flow, a lane is the strip of belt that one valve covers.

use serde::{Deserialize, Serialize};

use super::{KernelRecord, SortOutcome};

/// Outcome counters of one lane.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneCounters {
    /// Finalised kernels whose centroid was in this lane.
    pub kernels: u64,
    /// Kernels ejected to the reject outlet. Grading outlets are excluded.
    pub rejected: u64,
    /// Kernels with `SortOutcome::Missed`.
    pub missed: u64,
}

impl LaneCounters {
    /// Returns `rejected + missed`.
    pub fn reject_count(self) -> u64 {
        self.rejected + self.missed
    }
}

/// The counters of all lanes, indexed by valve.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Lanes(pub Vec<LaneCounters>);

impl Lanes {
    /// Creates `lane_count` zeroed counters.
    pub fn new(lane_count: usize) -> Self {
        Self(vec![LaneCounters::default(); lane_count])
    }

    /// Counts `record` in the lane of its centre valve. Ignores a record that has none.
    pub(crate) fn add_record(&mut self, record: &KernelRecord) {
        let Some(lane) = record.valve.and_then(|valve| self.0.get_mut(valve)) else { return };
        lane.kernels += 1;
        lane.missed += u64::from(record.outcome == SortOutcome::Missed);
        lane.rejected += u64::from(
            record.outcome == SortOutcome::Rejected && record.get_reject_reason().is_some(),
        );
    }

    /// Adds `after - before` to each lane, adding lanes if `after` has more. A negative difference
    /// counts as 0, as in `SortCounters::add_delta`.
    pub fn add_delta(&mut self, before: &Self, after: &Self) {
        self.0.resize(self.0.len().max(after.0.len()), LaneCounters::default());
        for (index, (lane, after)) in self.0.iter_mut().zip(&after.0).enumerate() {
            let before = before.0.get(index).copied().unwrap_or_default();
            lane.kernels += after.kernels.saturating_sub(before.kernels);
            lane.rejected += after.rejected.saturating_sub(before.rejected);
            lane.missed += after.missed.saturating_sub(before.missed);
        }
    }

    /// Returns `self - before`, lane by lane.
    pub fn delta_since(&self, before: &Self) -> Self {
        let mut delta = Self::default();
        delta.add_delta(before, self);
        delta
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delta_adds_missing_lanes_and_saturates_at_zero() {
        let lane = LaneCounters { kernels: 5, rejected: 2, missed: 1 };
        let before = Lanes(vec![LaneCounters { kernels: 3, rejected: 4, missed: 1 }]);
        let expected = LaneCounters { kernels: 2, rejected: 0, missed: 0 };
        assert_eq!(Lanes(vec![lane, lane]).delta_since(&before), Lanes(vec![expected, lane]));
    }
}
