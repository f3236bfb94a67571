//! The guided step that measures the distance to the nozzles, which the camera cannot see.
//!
//! Kernels are sent one at a time. For each, all valves open over an interval of its travel, and
//! whether it is ejected bisects the range of possible distances. The result is the effective
//! distance, which includes any error in the valve delay or the camera latency.

use std::ops::Range;
use std::time::Duration;

use ndarray::Array1;
use seedsort_core::error::{Result, bail};
use seedsort_core::limits;
use seedsort_core::sorting::{Blast, BlastId, PositionLookup};
use seedsort_core::units::{HostTime, Position, to_f64, to_millis};

use super::steps::MIN_CONTRAST;
use super::{CommissioningSession, OperatorInstruction};

const PRECISION_MM: f64 = 0.5;
/// The search extends to twice `belt.camera_to_nozzles_mm`, and at least this far beyond it.
const MIN_SEARCH_MARGIN_MM: f64 = 200.0;
/// A scan line with fewer foreground pixels is treated as dust.
const MIN_KERNEL_PIXELS: usize = 3;
const KERNEL_TIMEOUT: Duration = Duration::from_secs(300);

struct DistanceSearch<'a> {
    session: &'a mut CommissioningSession,
    background: Array1<f32>,
    kernel_mm: f64,
    blast_count: u64,
}

/// The exposure times of the first and last scan lines that show a kernel.
#[derive(Clone, Copy)]
struct Detection {
    front_time: HostTime,
    rear_time: HostTime,
}

impl CommissioningSession {
    /// Measures `belt.camera_to_nozzles_mm`.
    pub fn measure_distance_mm(&mut self) -> Result<f64> {
        let background = self.acquire_mean_profile(OperatorInstruction::RunEmptyBelt)?;
        let config = &self.camera_session.config;
        let link_timing = self.ejector.timing();
        let belt = &config.belt;
        let kernel_mm = belt.kernel_mm();
        let latency_ms = to_millis(
            link_timing.lead_time
                + link_timing.poll_interval
                + config.build_nozzles(1).compute_signal_advance()
                + limits::WAKE_MARGIN,
        );
        let min_distance_mm =
            kernel_mm + latency_ms * belt.speed_mm_s / 1e3 + 8.0 * config.get_scale().line_mm;
        let max_distance_mm = (belt.camera_to_nozzles_mm
            + belt.camera_to_nozzles_mm.max(MIN_SEARCH_MARGIN_MM))
        .max(min_distance_mm + MIN_SEARCH_MARGIN_MM);
        self.is_air_enabled = true;
        let mut search = DistanceSearch { session: self, background, kernel_mm, blast_count: 0 };
        if !search.run_trial(min_distance_mm..max_distance_mm + kernel_mm)? {
            bail!(
                Commissioning,
                "air from {min_distance_mm:.0} to {max_distance_mm:.0} mm past the camera did not blow the kernel off",
                "check the air, and set belt.camera_to_nozzles_mm roughly right first"
            );
        }
        // A blast ejects a kernel even if it covers only part of it. The latest effective opening
        // and the earliest effective closing are therefore symmetric about the nozzles.
        let latest_open_mm =
            bisect(min_distance_mm..max_distance_mm, |candidate_mm, upper_bound_mm| {
                search.run_trial(candidate_mm..upper_bound_mm + kernel_mm)
            })?;
        let open_mm = min_distance_mm.max(latest_open_mm - 2.0 * kernel_mm);
        let close_range_mm = (latest_open_mm - kernel_mm).max(open_mm)..latest_open_mm + kernel_mm;
        let earliest_close_mm = bisect(close_range_mm.clone(), |candidate_mm, _| {
            search.run_trial(open_mm..candidate_mm).map(|is_ejected| !is_ejected)
        })?;
        if earliest_close_mm - close_range_mm.start < PRECISION_MM
            || close_range_mm.end - earliest_close_mm < PRECISION_MM
        {
            bail!(
                Commissioning,
                "the answers contradict each other, or the nozzles are too near the camera",
                "try again with kernels that do not roll, or on a slower belt"
            );
        }
        Ok(latest_open_mm.midpoint(earliest_close_mm))
    }
}

/// Bisects `interval` to `PRECISION_MM`. `is_above` receives a candidate and the current upper
/// bound, and returns whether the target is greater than the candidate.
fn bisect(
    mut interval: Range<f64>,
    mut is_above: impl FnMut(f64, f64) -> Result<bool>,
) -> Result<f64> {
    loop {
        let midpoint = interval.start.midpoint(interval.end);
        if interval.end - interval.start <= PRECISION_MM {
            return Ok(midpoint);
        }
        if is_above(midpoint, interval.end)? {
            interval.start = midpoint;
        } else {
            interval.end = midpoint;
        }
    }
}

impl DistanceSearch<'_> {
    /// Returns whether a kernel is ejected by a blast over `blast_range_mm` past the camera.
    fn run_trial(&mut self, blast_range_mm: Range<f64>) -> Result<bool> {
        let centre = self.wait_for_kernel()?;
        let session = &mut *self.session;
        let open = centre + blast_range_mm.start;
        let nozzles = session.camera_session.config.build_nozzles(1);
        let total_delay: Duration = nozzles.delays[..nozzles.valves_per_outlet].iter().sum();
        let blast = Blast {
            id: BlastId(self.blast_count),
            valves: 0..nozzles.valves_per_outlet,
            open,
            latest_open: open + self.kernel_mm / 4.0,
            close: centre + blast_range_mm.end,
            offset_s: nozzles.flight_time.as_secs_f64()
                - total_delay.as_secs_f64() / to_f64(nozzles.valves_per_outlet),
        };
        let close_time = blast.compute_times(session.tracker.motion()).close;
        let deadline =
            close_time.min(session.now() + KERNEL_TIMEOUT) + limits::BLAST_REPORT_TIMEOUT;
        self.blast_count += 1;
        session.blast_report = None;
        session.ejector.send(blast);
        while session.blast_report.is_none() && session.now() < deadline {
            session.read_next_line()?;
        }
        if !session.blast_report.is_some_and(|report| report.fired) {
            bail!(
                Commissioning,
                "the valves did not confirm their blast",
                "keep the belt at a steady speed; check ejector.duty_burst_ms, and `seedsort check`"
            );
        }
        session.prompt_operator(OperatorInstruction::ConfirmEjection)
    }

    /// Prompts for a kernel, and returns the position of its centre after it passes the camera.
    fn wait_for_kernel(&mut self) -> Result<Position> {
        let session = &mut *self.session;
        session.operator.show_instruction(OperatorInstruction::DropKernel, session.now().seconds());
        let deadline = session.now() + KERNEL_TIMEOUT;
        let mut detection: Option<Detection> = None;
        while session.now() < deadline {
            let contrast = session.read_next_line()? - &self.background;
            let exposed_at = session.line.exposed_at;
            let foreground_count = contrast.iter().filter(|&&value| value > MIN_CONTRAST).count();
            if foreground_count >= MIN_KERNEL_PIXELS {
                let front_time = detection.map_or(exposed_at, |detection| detection.front_time);
                detection = Some(Detection { front_time, rear_time: exposed_at });
            } else if let Some(Detection { front_time, rear_time }) = detection {
                let front = session.tracker.look_up_position(front_time);
                let rear = session.tracker.look_up_position(rear_time);
                match (front, rear) {
                    (_, PositionLookup::Pending) => {}
                    (PositionLookup::Known(front), PositionLookup::Known(rear)) if rear > front => {
                        return Ok(front + (rear - front) / 2.0);
                    }
                    // Discard a specular reflection, or a detection without a valid position.
                    _ => detection = None,
                }
            }
        }
        bail!(
            Commissioning,
            "no kernel was seen to pass the camera",
            "use bright kernels, and check that the belt's encoder, pulse or running input works"
        )
    }
}
