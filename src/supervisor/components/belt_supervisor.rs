//! Converts the monitors' results into faults, holds and suspensions.

use firmware_interface::message::input;
use seedsort_core::pipeline::Pipeline;
use seedsort_core::sorting::KernelRecord;
use seedsort_core::supervision::Failure;
use seedsort_core::units::HostTime;

use super::motion_watchdog::MotionWatchdog;
use super::starvation::{FeedSample, StarvationDetector};
use crate::{
    ControllerConfig, Health, HoldMonitor, StateMachine, StopCode, StopReason, TestRunKind,
};

/// The inputs of one `BeltSupervisor::update`.
pub(crate) struct SupervisionInputs<'a> {
    pub pipeline: &'a Pipeline,
    pub health: &'a Health,
    pub state_machine: &'a StateMachine,
    pub test_run: Option<TestRunKind>,
    /// The recipe's `decision.max_reject_rate`.
    pub max_reject_rate: Option<f64>,
    pub now: HostTime,
}

/// A transition that the state machine must make immediately.
pub(crate) enum Intervention {
    Abort(StopReason),
    /// Requested only while the line is feeding.
    Hold(StopReason),
}

/// A lamp or camera failure, with its stop reason cached to format it only once.
struct ImageFault {
    failure: Failure,
    stop_reason: StopReason,
}

/// Supervises the belt's motion, its image, the seed supply and the recent outcomes.
pub(crate) struct BeltSupervisor {
    motion_watchdog: MotionWatchdog,
    starvation: StarvationDetector,
    hold_monitor: HoldMonitor,
    image_fault: Option<ImageFault>,
}

impl SupervisionInputs<'_> {
    fn is_sampling(&self) -> bool {
        self.test_run == Some(TestRunKind::Sample)
    }

    /// Returns whether the belt or the white strip shows that the camera receives light.
    fn has_light(&self) -> bool {
        self.pipeline.get_monitor().is_belt_lit()
            || self.pipeline.get_illumination().is_some_and(|strip| !strip.has_lamp_failed())
    }
}

impl BeltSupervisor {
    pub(crate) fn new(config: &ControllerConfig) -> Self {
        let top_speed_mm_s = config.geometry.top_speed_mm_s;
        Self {
            motion_watchdog: MotionWatchdog::new(top_speed_mm_s, config.tracking_mode),
            starvation: StarvationDetector::new(config.feeder_to_camera_mm, top_speed_mm_s),
            hold_monitor: HoldMonitor::new(config.geometry.camera_to_nozzles_mm),
            image_fault: None,
        }
    }

    /// Discards the outcomes from before a start, so that they cannot hold the feed again.
    pub(crate) fn handle_start(&mut self) {
        self.hold_monitor.reset();
    }

    pub(crate) fn handle_record(&mut self, record: &KernelRecord) {
        self.hold_monitor.handle_record(record);
    }

    /// Updates the monitors. Call it before each step of the state machine.
    #[must_use]
    pub(crate) fn update(&mut self, inputs: &SupervisionInputs<'_>) -> Option<Intervention> {
        let SupervisionInputs { pipeline, health, state_machine, test_run, now, .. } = *inputs;
        let position = pipeline.position();
        let speed_mm_s = pipeline.motion().speed_mm_s;
        let is_sorting = state_machine.state().is_sorting();
        self.motion_watchdog.update(speed_mm_s, health.is_input_high(input::BELT_RUNNING), now);
        self.hold_monitor.handle_travel(position, pipeline.unscanned_mm());
        self.update_image_fault(inputs, speed_mm_s > 0.0);
        self.starvation.update(FeedSample {
            position,
            last_kernel_position: pipeline.get_last_kernel_position(),
            // In a test run, an operator may be pouring the seed by hand.
            is_seed_expected: state_machine.is_feeding() && test_run.is_none(),
            is_sorting,
        });

        if is_sorting && pipeline.get_monitor().is_encoder_frozen() {
            Some(Intervention::Abort(StopCode::Encoder.to_stop_reason()))
        } else if self.starvation.is_starved() && !inputs.has_light() {
            Some(Intervention::Abort(StopCode::NoImage.to_stop_reason()))
        } else if state_machine.is_feeding() {
            self.get_hold_reason(inputs).map(Intervention::Hold)
        } else {
            None
        }
    }

    /// Returns the first active fault, in the order image, missing travel, overspeed.
    pub(crate) fn get_blocking_fault(&self, now: HostTime) -> Option<StopReason> {
        match &self.image_fault {
            Some(image_fault) => Some(image_fault.stop_reason.clone()),
            None => self.motion_watchdog.get_fault(now).map(StopCode::to_stop_reason),
        }
    }

    /// Returns why the plant is not ready for more seed.
    pub(crate) fn get_suspend_reason(
        &self,
        is_belt_moving: bool,
        health: &Health,
    ) -> Option<StopCode> {
        if !is_belt_moving || health.is_input_low(input::BELT_RUNNING) {
            Some(StopCode::BeltStopped)
        } else if health.is_input_low(input::BIN_NOT_FULL) {
            Some(StopCode::BinFull)
        } else {
            self.starvation.is_starved().then_some(StopCode::HopperEmpty)
        }
    }

    /// Returns whether a kernel was detected since sorting started and the hopper last ran empty.
    pub(crate) fn has_detected_seed(&self, pipeline: &Pipeline) -> bool {
        self.starvation.has_detected_seed(pipeline.get_last_kernel_position())
    }

    pub(crate) fn get_reject_rate(&self) -> f64 {
        self.hold_monitor.get_reject_rate()
    }

    fn get_hold_reason(&self, inputs: &SupervisionInputs<'_>) -> Option<StopReason> {
        // The seed of a test run may be all bad, and that of a sample may not match the recipe.
        let outcome_hold =
            self.hold_monitor.get_hold_reason(inputs.max_reject_rate).filter(|code| {
                inputs.test_run.is_none() || !matches!(code, StopCode::RejectRate | StopCode::Doubt)
            });
        let area_hold =
            inputs.pipeline.get_monitor().get_hold_reason().filter(|_| !inputs.is_sampling());
        area_hold.as_ref().map(StopReason::from).or(outcome_hold.map(StopCode::to_stop_reason))
    }

    fn update_image_fault(&mut self, inputs: &SupervisionInputs<'_>, is_belt_moving: bool) {
        let is_ignored = |failure: &Failure| {
            !is_belt_moving
                || inputs.is_sampling() && matches!(failure, Failure::UnsegmentedZone(_))
        };
        let failure =
            inputs.pipeline.get_monitor().get_image_fault().filter(|failure| !is_ignored(failure));
        if failure.as_ref() != self.image_fault.as_ref().map(|fault| &fault.failure) {
            self.image_fault = failure
                .map(|failure| ImageFault { stop_reason: StopReason::from(&failure), failure });
        }
    }
}
