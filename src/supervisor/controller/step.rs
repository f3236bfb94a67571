//! One step of the controller, and the conditions and outputs that it derives from its components.

use firmware_interface::message::OutputCommand;
use seedsort_core::pipeline::EjectionMode;
use seedsort_core::units::HostTime;

use super::Controller;
use crate::components::{Intervention, SupervisionInputs};
use crate::{Conditions, State, StopCode};

impl Controller {
    /// Updates the monitors, then the state machine, then the pipeline's ejection mode. The order
    /// ensures that a fault closes the valves in the step that detects it.
    pub(super) fn step(&mut self, now: HostTime) {
        self.clock.advance(now);
        let now = self.clock.now();
        if self.camera.is_idle(self.pipeline.motion().speed_mm_s) {
            self.health.set_lines_expected(true);
        }
        self.health.advance(now);
        self.update_belt_load();
        self.supervise_belt();
        if self.test_runs.update_feed(self.state(), self.state_machine.is_in_maintenance(), now) {
            self.state_machine.stop();
        }
        if self.pipeline.has_ended() {
            self.lifecycle.save_final_hold(self.state_machine.get_hold());
        }
        self.state_machine.step(&self.get_conditions(), now);
        self.recording.end_if_expired(now);

        let mode = self.get_ejection_mode();
        self.valves.handle_ejection_mode(mode);
        self.pipeline.set_ejection_mode(mode, self.belt_load.loaded_to());
        self.finish_test_run_if_stopped();
        if self.state_machine.take_state_change() {
            self.record_fault();
            self.state_machine.log_state();
        }
    }

    pub(super) fn get_conditions(&self) -> Conditions {
        let now = self.clock.now();
        let is_belt_moving = self.pipeline.is_tracking();
        Conditions {
            blocking_fault: self
                .health
                .get_blocking_fault()
                .or_else(|| self.camera.get_blocking_fault(self.pipeline.get_illumination()))
                .or_else(|| self.belt_supervisor.get_blocking_fault(now)),
            suspend_reason: self.belt_supervisor.get_suspend_reason(is_belt_moving, &self.health),
            is_ready: self.health.is_ready()
                && (is_belt_moving || self.lifecycle.has_speed_timeout_expired(now)),
            is_belt_empty: self.is_belt_empty(),
            is_belt_moving,
            is_input_ended: self.pipeline.has_ended(),
            is_done: self.pipeline.is_done(),
        }
    }

    pub(super) fn build_output_command(&self) -> OutputCommand {
        let test_valve = self.valves.get_test_valve(self.clock.now());
        OutputCommand {
            air: self.get_ejection_mode() == EjectionMode::On,
            feed: self.state_machine.is_feeding(),
            product_ok: self.pipeline.is_product_sorted()
                && self.belt_supervisor.has_detected_seed(&self.pipeline)
                && !self.test_runs.has_seed_on_belt(),
            test_valve: test_valve.filter(|_| self.state_machine.is_in_maintenance()),
        }
    }

    pub(super) fn is_belt_empty(&self) -> bool {
        self.belt_load.loaded_to().is_none() && !self.state_machine.is_feeding()
    }

    /// Attributes the counts since the previous call. Call it before a change of lot or test run.
    pub(super) fn update_lot_counters(&mut self) {
        if self.test_runs.has_seed_on_belt() {
            self.lot.skip_counts(self.pipeline.counters(), self.pipeline.lanes());
        } else {
            self.lot.add_counts(self.pipeline.counters(), self.pipeline.lanes());
        }
    }

    fn update_belt_load(&mut self) {
        if self.state_machine.is_feeding() {
            self.belt_load.handle_feed(self.pipeline.position());
            if self.valves.is_dry_run() && !self.test_runs.is_active() {
                self.lot.mark_dry_run();
            }
        }
        self.belt_load.clear_if(|loaded_to| {
            self.pipeline.is_finalized_through(loaded_to) || self.pipeline.is_done()
        });
    }

    fn supervise_belt(&mut self) {
        let intervention = self.belt_supervisor.update(&SupervisionInputs {
            pipeline: &self.pipeline,
            health: &self.health,
            state_machine: &self.state_machine,
            test_run: self.test_runs.get_active_kind(),
            max_reject_rate: self.recipe.get_max_reject_rate(),
            now: self.clock.now(),
        });
        match intervention {
            Some(Intervention::Abort(fault)) => self.state_machine.abort(fault),
            Some(Intervention::Hold(reason)) => {
                self.state_machine.hold(reason).expect("every feeding state allows a hold")
            }
            None => {}
        }
    }

    fn get_ejection_mode(&self) -> EjectionMode {
        if !self.state().is_sorting() {
            EjectionMode::Off
        } else if self.valves.is_dry_run() || self.test_runs.is_sampling() {
            EjectionMode::DryRun
        } else {
            EjectionMode::On
        }
    }

    /// Ends the test run once the line is no longer sorting. Seed that it leaves on the belt is
    /// excluded from the lot. Call it after the ejection mode is set.
    fn finish_test_run_if_stopped(&mut self) {
        if let Some(position) = self.test_runs.residual_seed_to()
            && self.pipeline.is_finalized_through(position)
        {
            self.update_lot_counters();
            self.test_runs.clear_residual_seed();
        }
        if self.state().is_sorting() || !self.test_runs.is_active() {
            return;
        }
        self.update_lot_counters();
        let saved_stages =
            self.test_runs.finish(self.state(), self.belt_load.loaded_to(), self.pipeline.lanes());
        if let Some(stages) = saved_stages {
            self.pipeline.replace_stages(stages);
            self.recording.end();
        }
    }

    /// Starts or extends a recording if the line has just entered a fault or an automatic hold.
    fn record_fault(&mut self) {
        if matches!(self.state(), State::Aborted | State::Holding)
            && self.config.recording.faults
            && self.is_acquisition_requested()
            && let Some(stop_reason) = self.state_machine.stop_reason()
            && stop_reason.code != StopCode::HoldCommand
        {
            let until_s = self.clock.now().seconds() + self.config.recording.after_s;
            self.recording.record_fault(stop_reason.code, until_s);
        }
    }
}
