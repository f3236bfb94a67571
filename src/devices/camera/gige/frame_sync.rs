//! Maps a frame's ID and timestamp to a line number and an exposure time on the host clock.

use std::time::Duration;

use az::SaturatingAs;
use seedsort_core::limits;
use seedsort_core::units::{HostTime, LineNumber, to_f64};

/// The number of values of a 16-bit frame ID, which skips 0.
const SHORT_ID_COUNT: u64 = 65_535;
/// A generous bound on the relative drift between two crystal oscillators.
const MAX_CLOCK_DRIFT: f64 = 500e-6;
/// The period in which a new stream's frames are delayed by its startup.
const SETTLING_TIME: Duration = Duration::from_millis(50);

/// The ID and timing of a received frame.
#[derive(Debug, Clone, Copy)]
pub struct FrameTimestamp {
    /// The GigE Vision block ID.
    pub id: u64,
    /// The camera's time since its first frame, or `None` if it has no clock.
    pub device_time_s: Option<f64>,
    /// The upper bound on the exposure time: arrival time - minimum transit time.
    pub latest_exposure: HostTime,
}

/// A received frame, and the exposure time that was estimated for it.
#[derive(Clone, Copy)]
struct TimedFrame {
    timestamp: FrameTimestamp,
    exposure_time: HostTime,
}

/// A frame that was assigned a line number.
#[derive(Clone, Copy)]
struct MappedLine {
    number: LineNumber,
    exposure_time: HostTime,
    /// `None` if the frame is from an earlier stream.
    frame_id: Option<u64>,
}

/// Assigns line numbers and exposure times to frames, across losses and reconnections.
pub struct FrameSync {
    lines_per_second: f64,
    /// The last frame of the current stream.
    last_frame: Option<TimedFrame>,
    last_line: Option<MappedLine>,
    /// Whether the stream was stopped intentionally, with the belt empty.
    is_paused: bool,
    settled_at: HostTime,
}

impl FrameSync {
    /// Creates a mapping whose first frame is line 0.
    pub fn new(lines_per_second: f64) -> Self {
        let settled_at = HostTime::ZERO;
        Self { lines_per_second, last_frame: None, last_line: None, is_paused: false, settled_at }
    }

    /// Ends the stream, so the next frame's ID and timestamp may have any value. Unless
    /// `is_intentional`, the lines that fall in the outage count as lost.
    pub fn end_stream(&mut self, is_intentional: bool) {
        if let Some(last_line) = &mut self.last_line {
            last_line.frame_id = None;
        }
        self.last_frame = None;
        self.is_paused = is_intentional;
    }

    /// Returns the frame's line number and exposure time. Returns `None` for `SETTLING_TIME` after
    /// an outage: those frames only synchronise the clock by which the outage is measured.
    pub fn map_frame(&mut self, timestamp: FrameTimestamp) -> Option<(LineNumber, HostTime)> {
        if self.last_frame.is_none() && self.last_line.is_some() && !self.is_paused {
            self.settled_at = timestamp.latest_exposure + SETTLING_TIME;
        }
        let exposure_time = self.estimate_exposure_time(timestamp);
        self.last_frame = Some(TimedFrame { timestamp, exposure_time });
        if timestamp.latest_exposure < self.settled_at {
            return None;
        }
        let number = LineNumber(self.last_line.map_or(0, |previous| {
            let elapsed = exposure_time.duration_since(previous.exposure_time);
            let id_gap =
                previous.frame_id.map(|previous_id| compute_id_gap(previous_id, timestamp.id));
            previous.number.0 + self.count_elapsed_lines(elapsed, id_gap).max(1)
        }));
        self.last_line = Some(MappedLine { number, exposure_time, frame_id: Some(timestamp.id) });
        self.is_paused = false;
        Some((number, exposure_time))
    }

    /// Extrapolates the exposure time on the camera's clock from the least delayed frame. A frame
    /// can be late but never early, so `latest_exposure` caps the estimate.
    fn estimate_exposure_time(&self, timestamp: FrameTimestamp) -> HostTime {
        let extrapolated = self.last_frame.and_then(|previous| {
            let device_elapsed_s =
                Some(timestamp.device_time_s? - previous.timestamp.device_time_s?)
                    .filter(|&s| s > 0.0)?;
            Some(HostTime::from_seconds(
                previous.exposure_time.seconds() + device_elapsed_s * (1.0 + MAX_CLOCK_DRIFT),
            ))
        });
        let is_plausible = |&time: &HostTime| {
            timestamp.latest_exposure.duration_since(time) < limits::CAMERA_TIMEOUT
        };
        extrapolated
            .filter(is_plausible)
            .map_or(timestamp.latest_exposure, |time| time.min(timestamp.latest_exposure))
    }

    /// Returns the difference in line number between two consecutively received frames.
    fn count_elapsed_lines(&self, elapsed: Duration, id_gap: Option<u64>) -> u64 {
        let count_from_time = elapsed.as_secs_f64() * self.lines_per_second;

        // IDs can jump. An ID gap too large for the elapsed time is not counted as lost lines.
        let max_id_gap = 2.0 * count_from_time + to_f64(limits::LINE_QUEUE_CAPACITY);
        match id_gap.filter(|&id_gap| to_f64(id_gap) <= max_id_gap) {
            Some(line_count) => line_count,
            None if self.is_paused => 1,
            None => count_from_time.round().saturating_as(),
        }
    }
}

/// Returns the number of increments from `previous_id` to `id`, for 16-bit and 64-bit IDs.
fn compute_id_gap(previous_id: u64, id: u64) -> u64 {
    if previous_id.max(id) <= SHORT_ID_COUNT {
        (id + SHORT_ID_COUNT - previous_id) % SHORT_ID_COUNT
    } else {
        id.wrapping_sub(previous_id)
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const LINES_PER_SECOND: f64 = 1000.0;

    fn make_timestamp(line: u64, id: u64, delay_s: f64) -> FrameTimestamp {
        let time_s = to_f64(line) / LINES_PER_SECOND;
        FrameTimestamp {
            id,
            device_time_s: Some(time_s),
            latest_exposure: HostTime::from_seconds(1.0 + time_s + delay_s),
        }
    }

    fn map_line(frame_sync: &mut FrameSync, line: u64, id: u64) -> Option<u64> {
        frame_sync.map_frame(make_timestamp(line, id, 0.0)).map(|(number, _)| number.0)
    }

    #[test]
    fn lost_frames_leave_exact_gaps_across_an_id_wrap() {
        for seed in 0..60 {
            let mut rng = Rng::with_seed(seed);
            let has_clock = rng.bool();
            let max_id = if rng.bool() { u16::MAX.into() } else { u64::from(u32::MAX) };
            let mut id = u64::from(u16::MAX) - rng.u64(..500);
            let mut frame_sync = FrameSync::new(LINES_PER_SECOND);
            for line in 0..1000 {
                id = if id == max_id { 1 } else { id + 1 };
                if line > 0 && rng.f64() < 0.3 {
                    continue;
                }
                let delay_s = if line == 0 { 0.0 } else { 0.02 * rng.f64() };
                let mut timestamp = make_timestamp(line, id, delay_s);
                timestamp.device_time_s = timestamp.device_time_s.filter(|_| has_clock);
                let (number, exposure_time) = frame_sync.map_frame(timestamp).unwrap();
                assert_eq!(number.0, line, "seed {seed}");
                assert!(exposure_time <= timestamp.latest_exposure, "seed {seed}, line {line}");
                let error_s = exposure_time.seconds() - 1.0 - to_f64(line) / LINES_PER_SECOND;
                assert!(!has_clock || error_s.abs() < 600e-6, "seed {seed}, line {line}");
            }
        }
    }

    #[test]
    fn an_outage_counts_as_lost_lines_once_the_new_stream_has_settled() {
        let mut frame_sync = FrameSync::new(LINES_PER_SECOND);
        assert_eq!(map_line(&mut frame_sync, 0, 700), Some(0));
        frame_sync.end_stream(false);
        assert_eq!(map_line(&mut frame_sync, 2000, 1), None);
        assert_eq!(map_line(&mut frame_sync, 2049, 50), None);
        assert_eq!(map_line(&mut frame_sync, 2051, 52), Some(2051));
    }

    #[test]
    fn an_intentional_stop_loses_no_lines() {
        let mut frame_sync = FrameSync::new(LINES_PER_SECOND);
        assert_eq!(map_line(&mut frame_sync, 0, 700), Some(0));
        frame_sync.end_stream(true);
        assert_eq!(map_line(&mut frame_sync, 2000, 1), Some(1));
        assert_eq!(map_line(&mut frame_sync, 2003, 4), Some(4));
    }
}
