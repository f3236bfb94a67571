//! The interface between the control loop and its clock, cameras and models.

use seedsort_core::error::Result;
use seedsort_core::pipeline::InferenceRequest;
use seedsort_core::units::HostTime;
use seedsort_core::vision::ScanLine;
use seedsort_devices::camera::Camera;

use crate::recipe_loader::Models;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CameraRole {
    First,
    Second,
}

/// The result of one `Camera::read` call, with its buffer.
pub(super) struct CameraRead {
    pub line: ScanLine,
    /// `Ok(false)` follows the last line.
    pub result: Result<bool>,
}

pub(super) enum Event {
    CameraRead(CameraRole, CameraRead),
    InferenceResult(InferenceRequest),
    /// No other event occurred within `TICK`.
    Tick,
}

/// Runs the cameras and the models, and provides the clock. Only `wait_for_event` may block.
pub(super) trait Platform {
    fn get_time(&self) -> HostTime;

    /// Returns the time on the clock that stamps each scan line's arrival. That clock is real even
    /// in a simulation.
    fn get_latency_time(&self) -> HostTime;

    /// Returns the time at which cameras that are started now expose scan line 0.
    fn get_camera_start_time(&self) -> HostTime;

    fn start_camera(
        &mut self,
        role: CameraRole,
        camera: Box<dyn Camera>,
        start_time: HostTime,
    ) -> Result<()>;

    /// Queues a buffer for the camera to fill.
    fn submit_buffer(&mut self, role: CameraRole, buffer: ScanLine);

    /// Replaces the current models with `models`.
    fn install_models(&mut self, models: Models);

    /// Queues `request`. If the queue is full, it is dropped and its kernel is rejected as late.
    fn submit_request(&mut self, request: InferenceRequest);

    /// Returns the next event, within `TICK`.
    fn wait_for_event(&mut self) -> Event;
}
