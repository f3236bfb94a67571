//! The control loop's interface: events from the devices and the models, and outputs for them.

use firmware_interface::message::input;
use seedsort_core::error::Error;
use seedsort_core::pipeline::InferenceRequest;
use seedsort_core::sorting::{Blast, KernelRecord, SensorReading};
use seedsort_core::units::{Band, HostTime};
use seedsort_core::vision::{ScanLine, Sensor};

use super::Controller;
use crate::{EjectorEvent, EjectorSetpoint, StopCode};

impl Controller {
    /// Advances the time. Call it every millisecond in which no line arrives.
    pub fn advance(&mut self, now: HostTime) {
        self.pipeline.advance(now);
        self.step(now);
    }

    /// Returns a buffer for the first camera. Each line passed to `handle_line` frees one.
    pub fn take_line_buffer(&mut self) -> ScanLine {
        self.pipeline.take_line_buffer()
    }

    /// Processes a line from the first camera.
    pub fn handle_line(&mut self, line: ScanLine, now: HostTime) {
        self.health.handle_line();
        self.pipeline.handle_line(line, now);
        self.step(now);
    }

    /// Makes `error` a blocking fault until the first camera's next line.
    pub fn handle_camera_error(&mut self, error: Error) {
        self.health.handle_camera_error(error);
    }

    /// Signals that the first camera has delivered its last line.
    pub fn handle_end_of_input(&mut self, now: HostTime) {
        self.health.set_lines_expected(false);
        self.pipeline.handle_end_of_input(now);
    }

    /// Returns a buffer for the second camera. If the recipe does not use that camera, the buffer
    /// has one band, because the camera is still read.
    pub fn take_second_line_buffer(&mut self, sensor: &Sensor) -> ScanLine {
        self.pipeline.take_second_line_buffer().unwrap_or_else(|| ScanLine::new(sensor, &[Band(0)]))
    }

    /// Queues a line from the second camera, and returns a free buffer in exchange.
    pub fn handle_second_line(&mut self, line: ScanLine, now: HostTime) -> ScanLine {
        self.health.handle_second_line();
        self.pipeline.handle_second_line(line, now)
    }

    /// Makes `error` a blocking fault until the second camera's next line.
    pub fn handle_second_camera_error(&mut self, error: Error) {
        self.health.handle_second_camera_error(error);
    }

    /// Restarts the PLC watchdog if `heartbeat_count` differs from the previous value.
    pub fn handle_plc_heartbeat(&mut self, heartbeat_count: u32) {
        self.health.handle_plc_heartbeat(heartbeat_count);
    }

    /// Removes and returns the oldest kernel that waits for a model.
    pub fn pop_inference_request(&mut self) -> Option<InferenceRequest> {
        self.pipeline.pop_inference_request()
    }

    /// Classifies a kernel from the result that a model has stored in `request`.
    pub fn handle_inference_result(&mut self, request: InferenceRequest, now: HostTime) {
        self.pipeline.handle_inference_result(request, now);
    }

    /// Returns the setpoint that renews the ejector's lease.
    pub fn get_setpoint(&self) -> EjectorSetpoint {
        EjectorSetpoint {
            output_command: self.build_output_command(),
            motion: self.pipeline.motion(),
            issued_at: self.clock.now(),
        }
    }

    /// Removes and returns the blasts that are ready to send.
    pub fn drain_blasts(&mut self) -> impl Iterator<Item = Blast> {
        self.pipeline.drain_blasts()
    }

    /// Handles a blast report, a sensor reading or a link failure.
    pub fn handle_ejector_event(&mut self, event: EjectorEvent) {
        match event {
            EjectorEvent::Report(report) => self.pipeline.handle_blast_report(report),
            EjectorEvent::LinkDown(error) => self.handle_link_error(error),
            EjectorEvent::Reading(reading) => self.handle_reading(reading),
        }
    }

    /// Drains the records of the kernels whose outcome is final.
    pub fn drain_records(&mut self) -> impl Iterator<Item = KernelRecord> {
        self.pipeline.drain_records().inspect(|record| {
            self.belt_supervisor.handle_record(record);
            if let Some(record_copies) = &mut self.record_copies {
                record_copies.push(record.clone());
            }
        })
    }

    fn handle_reading(&mut self, reading: SensorReading) {
        if self.health.has_epoch_changed(&reading) {
            self.handle_link_error(StopCode::Link.to_stop_reason().error);
        }
        let previous_inputs = self.health.inputs();
        self.health.handle_reading(reading);
        self.pipeline.handle_reading(&reading, !self.health.is_input_low(input::BELT_RUNNING));
        // An input that drops for only one reading must still be acted on.
        if previous_inputs != reading.inputs {
            self.step(self.clock.now());
        }
    }

    /// Latches the fault immediately, because the link may be restored by the next event.
    fn handle_link_error(&mut self, error: Error) {
        self.health.handle_link_error(error);
        self.pipeline.handle_tracking_loss();
        self.step(self.clock.now());
    }
}
