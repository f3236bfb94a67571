//! The sorting pipeline. Its inputs are scan lines, time, sensor readings, inference results and
//! blast reports; its outputs are inference requests, blasts and kernel records.
//!
//! It does no I/O, runs no model and reads no clock, so the daemon, `replay` and the tests in
//! virtual time all drive the same code.

mod calibration_state;
mod camera_matching;
mod classification;
mod config;
mod ejection;
mod first_camera;
mod inference;
mod line_batch;
mod line_resampler;
mod outputs;
mod processing_context;
mod recipe_stages;
mod second_camera;
mod supervision;

use std::time::Duration;

pub use camera_matching::SecondCameraGeometry;
pub use config::{EjectionMode, PipelineConfig};
use ejection::EjectionController;
pub use inference::{InferenceFailure, InferenceRequest, InferenceResult};
pub use line_batch::{LineBatch, LineMetadata, SampleCapacity};
use line_resampler::LineResampler;
pub use processing_context::ProcessingContext;
pub use recipe_stages::{CameraCalibration, RecipeStages, SecondCameraCalibration};
use supervision::Supervision;

use crate::sorting::{
    BeltTracker, BlastReport, BlastScheduler, DecisionRule, Lanes, Motion, SensorReading,
    SortCounters, TrackingMode,
};
use crate::units::{HostTime, Position, to_f64};
use crate::vision::{ScanLine, Slots};

/// The I/O-free sorting core: detection, feature extraction, decision and blast scheduling.
pub struct Pipeline {
    stages: RecipeStages,
    ejection: EjectionController,
    belt_tracker: BeltTracker,
    config: PipelineConfig,
    now: HostTime,
    resampler: LineResampler,
    second_resampler: LineResampler,
    /// `LineMetadata::row` of the last processed line.
    row: u64,
    last_arrival_time: HostTime,
    /// The camera has delivered its last line.
    is_input_ended: bool,
    /// While set, lines are counted but not processed.
    has_invalid_references: bool,
    /// `None` in a replay, which has no feed to stop.
    supervision: Option<Supervision>,
    /// Copies of the processed lines. `None` until `enable_line_batch`.
    line_batch: Option<LineBatch>,
    min_deadline_margin: Option<Duration>,
}

impl Pipeline {
    /// Creates an unsupervised pipeline. See `with_supervision` for a live one.
    pub fn new(stages: RecipeStages, config: PipelineConfig, mode: EjectionMode) -> Self {
        let scheduler = config
            .nozzles
            .clone()
            .map(|(nozzles, link)| BlastScheduler::new(nozzles, link, config.speed_mm_s));
        Self {
            stages: stages.with_slots(config.slots.is_some()),
            ejection: EjectionController::new(scheduler, config.line_mm, mode),
            belt_tracker: BeltTracker::new(config.tracking_mode, config.speed_mm_s),
            config,
            now: HostTime::ZERO,
            resampler: LineResampler::default(),
            second_resampler: LineResampler::default(),
            row: 0,
            last_arrival_time: HostTime::ZERO,
            is_input_ended: false,
            has_invalid_references: false,
            supervision: None,
            line_batch: None,
            min_deadline_margin: None,
        }
    }

    /// Returns a buffer for the camera to fill. Each line passed to `handle_line` frees one.
    pub fn take_line_buffer(&mut self) -> ScanLine {
        self.stages.detector.acquire_line_buffer()
    }

    /// Returns the running totals.
    pub fn counters(&self) -> &SortCounters {
        &self.ejection.kernel_tracker.counters
    }

    /// Returns the running totals per lane.
    pub fn lanes(&self) -> &Lanes {
        &self.ejection.kernel_tracker.lanes
    }

    /// Replaces the decision rule for all later inference results.
    pub fn set_rule(&mut self, rule: DecisionRule) {
        self.stages.classification_stage.rule = rule;
    }

    /// Returns how many times each valve has opened. Empty without nozzles.
    pub fn valve_cycles(&self) -> &[u64] {
        self.ejection.scheduler.as_ref().map_or(&[], |scheduler| &scheduler.valve_cycles)
    }

    /// Returns the latest belt position and speed.
    pub fn motion(&self) -> Motion {
        self.belt_tracker.motion()
    }

    /// Returns the belt position that is currently under the camera.
    pub fn position(&self) -> Position {
        self.motion().position_at(self.now)
    }

    /// Returns the total length of belt that passed unscanned while the mode was not `Off`.
    pub fn unscanned_mm(&self) -> f64 {
        self.ejection.unscanned_mm
    }

    /// Returns whether the belt is moving and a line has been assigned a position.
    pub fn is_tracking(&self) -> bool {
        self.motion().speed_mm_s > 0.0 && self.resampler.scanned_to.is_some()
    }

    /// Returns whether the belt is moving, and the seed now leaving the nozzles was scanned and
    /// sorted in `EjectionMode::On`.
    pub fn is_product_sorted(&self) -> bool {
        self.is_tracking() && self.ejection.is_product_sorted()
    }

    /// Returns whether all belt up to `position` has passed the nozzles and its kernels are
    /// counted.
    pub fn is_finalized_through(&self, position: Position) -> bool {
        self.ejection.is_finalized_through(position)
    }

    /// Returns whether the input has ended and the last kernel has passed the nozzles.
    pub fn is_done(&self) -> bool {
        self.has_ended() && self.ejection.is_idle()
    }

    /// Returns whether the input has ended and no line is waiting for a position.
    pub fn has_ended(&self) -> bool {
        self.is_input_ended && self.resampler.pending_lines.is_empty()
    }

    /// Queues a scan line from the first camera, and calls `advance`.
    pub fn handle_line(&mut self, line: ScanLine, now: HostTime) {
        if !self.has_invalid_references {
            self.stages.detector.update_drift_correction(&line);
        }
        self.resampler.pending_lines.push_back(line);
        self.advance(now);
    }

    /// Signals that the camera has delivered its last line.
    pub fn handle_end_of_input(&mut self, now: HostTime) {
        self.is_input_ended = true;
        self.advance(now);
    }

    /// Updates belt tracking and the slot phase. `is_running` is the belt-running input, or `true`
    /// if that input is not wired.
    pub fn handle_reading(&mut self, reading: &SensorReading, is_running: bool) {
        if let Some(slip) = self.belt_tracker.handle_reading(reading, is_running) {
            self.ejection.handle_slip(slip, self.belt_tracker.motion().position);
        }
        self.supervise_motion();
        if let Some((slots, pulse)) =
            self.config.slots.filter(|slots| slots.pulse).zip(reading.pulse)
        {
            let nominal_position = Position(to_f64(pulse.count) * slots.pitch_mm);
            let drift_mm = if self.config.tracking_mode == TrackingMode::Encoder {
                pulse.position - nominal_position
            } else {
                0.0
            };
            self.ejection.slots = Some(Slots { offset_mm: slots.offset_mm + drift_mm, ..slots });
        }
    }

    /// Handles the loss of sensor readings. The belt travels an unknown distance meanwhile, so
    /// segmentation is reset. Has no effect in `TrackingMode::Timed`.
    pub fn handle_tracking_loss(&mut self) {
        if self.config.tracking_mode != TrackingMode::Timed {
            self.belt_tracker.handle_tracking_loss();
            self.reset_segmentation();
            self.ejection.slots.take_if(|slots| slots.pulse);
        }
    }

    /// Applies the decision rule to the result that a model has stored in `request`, and recycles
    /// the request.
    pub fn handle_inference_result(&mut self, request: InferenceRequest, now: HostTime) {
        self.set_time(now);
        // A cascade's slow model may use all the remaining time, so its margin is not recorded.
        if request.deadline != HostTime::NEVER && !request.is_slow {
            let margin = request.deadline.duration_since(now);
            self.min_deadline_margin =
                Some(self.min_deadline_margin.map_or(margin, |previous| previous.min(margin)));
        }
        self.stages.classification_stage.handle_inference_result(request, &mut self.ejection);
    }

    /// Applies the ejector's report of a blast.
    pub fn handle_blast_report(&mut self, report: BlastReport) {
        self.ejection.handle_blast_report(report);
    }

    /// Processes the lines whose position is known, handles expired deadlines, and finalises
    /// outcomes. Call it every millisecond.
    pub fn advance(&mut self, now: HostTime) {
        self.set_time(now);
        self.process_pending_second_lines();
        self.process_pending_lines();
        let has_ended = self.has_ended();
        if has_ended {
            self.flush_detector();
            if let Some(unscanned) = self.resampler.get_discarded_tail() {
                self.ejection.purge_interval(unscanned);
            }
        }
        let Self { stages: RecipeStages { detector, .. }, ejection, .. } = self;
        if let Some((due_position, scanned_to)) =
            ejection.get_due_position().zip(self.resampler.scanned_to).filter(|_| !has_ended)
        {
            detector.eject_overdue_blobs(due_position, |pixels, interval| {
                ejection.purge_pixels(pixels, interval)
            });
            ejection.purge_overdue_belt(scanned_to, due_position);
        }
        let specks = detector.take_speck_counts();
        ejection.kernel_tracker.counters.specks += specks.count;
        ejection.objects.large_speck_count += specks.large_count;
        ejection.objects.resolved_pixels += specks.pixel_count;
        let first_open_position = detector
            .get_earliest_open_position()
            .or(self.resampler.scanned_to)
            .filter(|_| !has_ended);
        let first_open_position = first_open_position.unwrap_or(Position(f64::MAX));
        let first_unmatched = self.reject_unmatched(first_open_position);
        self.ejection.advance(
            first_unmatched.map_or(first_open_position, |front| front.min(first_open_position)),
        );
    }

    /// Sets the ejection mode. A change finalises all pending kernels immediately. If the previous
    /// mode was `On`, belt up to `loaded_to` that has not passed the nozzles counts as unsorted.
    pub fn set_ejection_mode(&mut self, mode: EjectionMode, loaded_to: Option<Position>) {
        if mode != self.ejection.mode {
            self.finalize_all(loaded_to);
            self.ejection.set_mode(mode, self.position());
        }
    }

    /// Finalises all kernels. Call it after the valves have closed and all reports are handled.
    pub fn stop(&mut self, loaded_to: Option<Position>) {
        self.resampler.pending_lines.clear();
        self.handle_end_of_input(self.now);
        self.finalize_all(loaded_to);
    }

    /// Replaces the recipe-dependent stages and returns the previous ones. Call it on an empty
    /// belt. Segmentation is reset, because queued lines still contain the previous bands.
    pub fn replace_stages(&mut self, stages: RecipeStages) -> RecipeStages {
        self.reset_segmentation();
        self.finalize_all(None);
        self.clear_line_batch();
        self.has_invalid_references = false;
        let previous =
            std::mem::replace(&mut self.stages, stages.with_slots(self.config.slots.is_some()));
        self.restart_supervision();
        previous
    }

    /// Closes all open blobs, so that the next line is not joined to the previous one.
    fn reset_segmentation(&mut self) {
        self.flush_detector();
        if let Some(matcher) = &mut self.stages.classification_stage.matcher {
            matcher.clear();
        }
        self.resampler.scanned_to = None;
        self.second_resampler.scanned_to = None;
    }

    /// Finalises all pending kernels, and discards their unsent inference requests and blasts.
    fn finalize_all(&mut self, loaded_to: Option<Position>) {
        self.ejection.finalize_all(loaded_to);
        self.stages.classification_stage.discard_requests();
    }

    fn set_time(&mut self, now: HostTime) {
        self.now = self.now.max(now);
        self.ejection.set_time(&self.belt_tracker, self.now);
    }
}
