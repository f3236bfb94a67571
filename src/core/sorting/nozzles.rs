//! Nozzle bar geometry, the mapping from pixel columns to valves, and the blast profile.

use std::ops::Range;
use std::time::Duration;

use az::{CheckedAs, SaturatingAs};

use crate::units::to_f64;

/// Geometry and timing of the nozzle bars, one bar per outlet.
#[derive(Debug, Clone)]
pub struct Nozzles {
    /// Number of valves on each bar.
    pub valves_per_outlet: usize,
    /// Pixel columns divided evenly among a bar's valves. `start` is the outer edge of valve 0,
    /// and may be greater than `end`.
    pub pixel_range: Range<f64>,
    /// Distance from the camera to each outlet's bar, in the direction of travel.
    pub distances_mm: Vec<f64>,
    /// Delay from signal to airflow, for every valve of every bar.
    pub delays: Vec<Duration>,
    /// Flight time after `distances_mm`, if the seed leaves the belt before the nozzles.
    pub flight_time: Duration,
    /// Margins and minimum durations applied to every blast.
    pub blast_profile: BlastProfile,
}

/// Margins and minimum durations of a blast.
#[derive(Debug, Clone, Copy, Default)]
pub struct BlastProfile {
    /// Blast length added before the kernel's front edge.
    pub lead_mm: f64,
    /// Blast length added after the kernel's rear edge.
    pub trail_mm: f64,
    /// Number of additional valves opened on each side.
    pub neighbour_count: usize,
    /// Minimum time that a valve is open.
    pub min_pulse: Duration,
    /// A valve stays open between two blasts whose gap is shorter than this.
    pub merge_gap: Duration,
}

impl Nozzles {
    /// Returns how early the slowest valve must be signalled: `max(delays) - flight_time`, or 0.
    pub fn compute_signal_advance(&self) -> Duration {
        self.delays.iter().max().copied().unwrap_or_default().saturating_sub(self.flight_time)
    }

    /// Returns the valve that covers `column`, measured in pixels from the edge of the image.
    pub(crate) fn find_valve(&self, column: f64) -> Option<usize> {
        self.to_valve_coordinate(column)
            .floor()
            .checked_as()
            .filter(|&valve| valve < self.valves_per_outlet)
    }

    /// Returns the range of valves that cover any of the columns in `pixels`.
    pub(crate) fn find_valve_range(&self, pixels: Range<usize>) -> Range<usize> {
        let [start, end] = [pixels.start, pixels.end].map(|pixel| {
            self.to_valve_coordinate(to_f64(pixel)).clamp(0.0, to_f64(self.valves_per_outlet))
        });
        start.min(end).floor().saturating_as()..start.max(end).ceil().saturating_as()
    }

    /// Converts `column` to a distance along the bar, in valve widths.
    fn to_valve_coordinate(&self, column: f64) -> f64 {
        (column - self.pixel_range.start) * to_f64(self.valves_per_outlet)
            / (self.pixel_range.end - self.pixel_range.start)
    }
}
