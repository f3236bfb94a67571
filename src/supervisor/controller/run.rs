//! The beginning and the end of a run: restored state, the automatic start, and shutdown.

use seedsort_core::units::HostTime;

use super::Controller;
use crate::{
    Command, EjectorEvent, PersistentState, StartMode, State, StateMachine, StopCode, StopReason,
};

impl Controller {
    /// Continues from the state that the previous run saved. Call it before any event or command.
    pub fn restore_state(&mut self, persistent_state: PersistentState) {
        let PersistentState { fault, lot, valve_cycles, sensitivity, restart, .. } =
            persistent_state;
        self.lot.restore(lot, restart.loaded_mm.unwrap_or(0.0));
        self.valves.restore(valve_cycles, restart.dry_run);
        if let Some(sensitivity) = sensitivity
            && sensitivity.recipe_sha256 == self.recipe.identity().recipe_sha256
        {
            self.set_sensitivity(sensitivity.value);
        }
        let fault = fault.or(restart.loaded_mm.map(|_| StopCode::UncleanExit.to_stop_reason()));
        let maintenance_until =
            restart.maintenance.then(|| self.clock.now() + self.config.maintenance_timeout);
        self.state_machine = StateMachine::restore(fault, restart.hold, maintenance_until);
        if restart.running {
            self.inhibit_auto_start("the previous run did not shut down cleanly");
        }
    }

    /// Makes the line wait for a command, even with `start = "auto"`. The first `reason` is logged.
    pub fn inhibit_auto_start(&mut self, reason: &'static str) {
        self.lifecycle.inhibit_auto_start(reason);
    }

    /// Starts the line, if it has `start = "auto"` and nothing from an earlier run forbids that.
    pub fn start_automatically(&mut self) {
        let hold = (self.state() == State::Held).then_some("the feed is held");
        if self.config.start_mode == StartMode::Command {
            tracing::info!("waiting for a command to start");
        } else if let Some(reason) = hold.or(self.lifecycle.auto_start_inhibitor()) {
            tracing::warn!("waiting for a command to start, since {reason}");
        } else if let Err(error) = self.handle_command(Command::Start) {
            tracing::error!("{error}");
        }
    }

    /// Requests the end of the run. If the line controls its feeder and `is_immediate` is false,
    /// the seed on the belt is sorted first, subject to a timeout.
    pub fn request_shutdown(&mut self, is_immediate: bool) {
        let drains_belt = !is_immediate && self.config.controls_feed;
        self.lifecycle.request_shutdown(drains_belt, self.clock.now());
        self.stop_for_shutdown();
    }

    /// Returns whether the control loop should stop the ejector and call `finish_run`.
    pub fn should_exit(&self) -> bool {
        let is_ending = self.lifecycle.is_shutting_down() || self.pipeline.has_ended();
        self.lifecycle.has_shutdown_timeout_expired(self.clock.now())
            || is_ending && !self.state().is_sorting()
    }

    /// Finalises all kernels after the ejector has stopped. Unconfirmed blasts count as missed.
    pub fn finish_run(&mut self, mut poll_event: impl FnMut(HostTime) -> Option<EjectorEvent>) {
        let now = self.clock.now();
        while let Some(event) = poll_event(now) {
            if let EjectorEvent::Report(report) = event {
                self.pipeline.handle_blast_report(report);
            }
        }
        self.pipeline.stop(self.belt_load.take());
        self.stop_for_shutdown();
        self.step(now);
        self.lifecycle.mark_finished();
    }

    /// Returns whether `finish_run` has been called.
    pub fn has_finished(&self) -> bool {
        self.lifecycle.has_finished()
    }

    /// Returns the hold that was active when the input ended or shutdown was requested.
    pub fn get_final_hold(&self) -> Option<StopReason> {
        self.lifecycle.final_hold().cloned()
    }

    fn stop_for_shutdown(&mut self) {
        self.lifecycle.save_final_hold(self.state_machine.get_hold());
        self.state_machine.stop();
    }
}
