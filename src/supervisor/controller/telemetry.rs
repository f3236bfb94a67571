//! Copies the controller's state into a `TelemetryBatch`, reusing the batch's allocations.

use std::mem;

use jiff::Timestamp;
use seedsort_core::pipeline::LineBatch;
use seedsort_core::sorting::KernelRecord;

use super::Controller;
use crate::{HistoryEvent, RestartState, State, Status, TelemetryBatch};

impl Controller {
    /// Begins to collect scan lines and records, in the given empty buffers.
    pub fn enable_telemetry(&mut self, line_batch: LineBatch, records: Vec<KernelRecord>) {
        self.pipeline.enable_line_batch(line_batch);
        self.record_copies = Some(records);
    }

    /// Returns the number of scan lines that wait for the next `write_telemetry_batch`.
    pub fn get_batched_line_count(&self) -> usize {
        self.pipeline.get_batched_line_count()
    }

    /// Allocates a batch with the current status, and no lines or records.
    pub fn create_telemetry_batch(&mut self) -> Box<TelemetryBatch> {
        let mut batch = Box::new(TelemetryBatch::new(self.recipe.context().clone()));
        self.write_snapshot(&mut batch);
        batch
    }

    /// Writes the status into `batch`, and swaps the pending lines and records with its empty
    /// buffers.
    pub fn write_telemetry_batch(&mut self, batch: &mut TelemetryBatch) {
        self.write_snapshot(batch);
        batch.min_deadline_margin = self.pipeline.take_min_deadline_margin();
        self.pipeline.swap_line_batch(&mut batch.line_batch);
        if let Some(records) = &mut self.record_copies {
            mem::swap(records, &mut batch.records);
        }
    }

    /// Drops the pending lines and records, when no free batch is available.
    pub fn discard_telemetry(&mut self) {
        self.pipeline.clear_line_batch();
        if let Some(records) = &mut self.record_copies {
            records.clear();
        }
    }

    /// Drains the history events since the last call.
    pub fn take_history_events(&mut self) -> impl Iterator<Item = HistoryEvent> {
        self.test_runs.drain_history_events()
    }

    /// Sets the start time of a new lot to `get_time()`, since the controller reads no clock.
    pub fn ensure_lot_start_time(&mut self, get_time: impl FnOnce() -> Timestamp) {
        self.lot.ensure_start_time(get_time);
    }

    fn write_snapshot(&mut self, batch: &mut TelemetryBatch) {
        self.update_lot_counters();
        batch.processing_context.clone_from(self.recipe.context());
        batch.lanes.0.clone_from(&self.pipeline.lanes().0);
        batch.lot_number = self.lot.lot_number();
        self.write_status(&mut batch.status);
    }

    /// Writes all of the status except `recent` and `alarms`, which `StatusMonitor` fills in.
    fn write_status(&self, status: &mut Status) {
        let output_command = self.build_output_command();
        status.state = self.state();
        status.stop_reason = self.state_machine.stop_reason().cloned();
        status.blocking_fault = self.get_conditions().blocking_fault;
        status.maintenance = self.state_machine.is_in_maintenance();
        status.dry_run = self.valves.is_dry_run();
        status.feed_permit = output_command.feed;
        status.product_ok = output_command.product_ok;
        status.belt_empty = self.is_belt_empty();
        status.belt_speed_mm_s = self.pipeline.motion().speed_mm_s;
        status.inputs = self.health.inputs();
        status.light = self.pipeline.get_illumination();
        status.reject_rate = self.belt_supervisor.get_reject_rate();
        status.sensitivity = self.recipe.sensitivity();
        status.test_run = self.test_runs.get_active_kind();
        status.total = *self.pipeline.counters();
        status.seconds = self.clock.now().seconds();
        status.restart = self.get_restart_state();
        // These two contain strings, so cloning an unchanged value would allocate.
        if status.recipe != *self.recipe.identity() {
            status.recipe = self.recipe.identity().clone();
        }
        if status.recording.as_ref() != self.recording.active() {
            status.recording = self.recording.active().cloned();
        }
        self.lot.write_lot(&mut status.lot);
        self.valves.write_total_cycles(self.pipeline.valve_cycles(), &mut status.valve_cycles);
    }

    fn get_restart_state(&self) -> RestartState {
        let state = self.state();
        let is_loaded = state == State::Starting || state.is_sorting() && !self.is_belt_empty();
        let loaded_mm = if self.valves.is_dry_run() || self.test_runs.is_active() {
            0.0
        } else {
            self.belt_load.get_max_loaded_mm()
        };
        RestartState {
            running: !self.lifecycle.has_finished(),
            hold: self.state_machine.get_hold().or(self.lifecycle.final_hold()).cloned(),
            maintenance: self.state_machine.is_in_maintenance(),
            dry_run: self.valves.is_dry_run() && !self.config.dry_run,
            loaded_mm: is_loaded.then_some(loaded_mm),
        }
    }
}
