//! Line timing of replayed and simulated cameras. Lines are exposed at a constant rate, whether
//! or not they are read.

use std::thread;

use az::SaturatingAs;
use seedsort_core::limits;
use seedsort_core::units::{HostTime, LineNumber, to_f64};
use seedsort_core::vision::ScanLine;
use seedsort_io::clock::Clock;

/// The clock that paces a replayed or simulated camera.
#[derive(Debug, Clone, Copy)]
pub enum ClockMode {
    /// A line is available once exposed, and is dropped if unread for
    /// `limits::CAMERA_BUFFER_DURATION`.
    RealTime(Clock),
    /// A line is available as soon as it is requested.
    Virtual,
}

/// Generates line numbers and exposure times at a constant line rate.
pub(crate) struct LineTimer {
    lines_per_second: f64,
    line_count: Option<u64>,
    start_time: HostTime,
    clock_mode: ClockMode,
    next_line_number: u64,
}

impl LineTimer {
    /// Creates a timer for `line_count` lines, or for an endless stream if it is `None`.
    pub(crate) fn new(lines_per_second: f64, line_count: Option<u64>) -> Self {
        Self {
            lines_per_second,
            line_count,
            start_time: HostTime::ZERO,
            clock_mode: ClockMode::Virtual,
            next_line_number: 0,
        }
    }

    /// Restarts the timer with line 0 at `start_time`.
    pub(crate) fn start(&mut self, start_time: HostTime, clock_mode: ClockMode) {
        self.start_time = start_time;
        self.clock_mode = clock_mode;
        self.next_line_number = 0;
    }

    /// Drops the lines exposed before `time`, except the final line, which nothing overwrites.
    pub(crate) fn skip_to(&mut self, time: HostTime) {
        let first_line_number = (time.duration_since(self.start_time).as_secs_f64()
            * self.lines_per_second)
            .ceil()
            .saturating_as::<u64>();
        self.next_line_number = self
            .next_line_number
            .max(first_line_number.min(self.line_count.unwrap_or(u64::MAX).saturating_sub(1)));
    }

    /// Returns the total number of lines, or `None` for an endless stream.
    pub(crate) fn line_count(&self) -> Option<u64> {
        self.line_count
    }

    /// Waits for the next line and sets its number and times. Returns false at the end.
    pub(crate) fn wait_for_next_line(&mut self, line: &mut ScanLine) -> bool {
        if self.line_count.is_some_and(|line_count| self.next_line_number >= line_count) {
            return false;
        }
        if let ClockMode::RealTime(clock) = self.clock_mode {
            self.skip_to(clock.now() - limits::CAMERA_BUFFER_DURATION);
            thread::sleep(clock.duration_until(self.next_exposure_time()));
        }
        line.number = LineNumber(self.next_line_number);
        line.exposed_at = self.next_exposure_time();
        line.arrived_at = self.next_exposure_time();
        self.next_line_number += 1;
        true
    }

    /// Returns the number of the most recently exposed line.
    pub(crate) fn last_line_number(&self) -> LineNumber {
        LineNumber(self.next_line_number.saturating_sub(1))
    }

    /// Returns the exposure time of the next line.
    pub(crate) fn next_exposure_time(&self) -> HostTime {
        HostTime::from_seconds(
            self.start_time.seconds() + to_f64(self.next_line_number) / self.lines_per_second,
        )
    }
}
