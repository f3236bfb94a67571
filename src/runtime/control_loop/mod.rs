//! The control loop. A `Platform` supplies time, scan lines and inference results, in real or
//! virtual time, so simulations run the production code.

mod inference;
mod platform;
mod real_time;
mod virtual_time;
mod workers;

use platform::{CameraRead, CameraRole, Event, Platform};
use seedsort_core::error::Result;
use seedsort_core::limits;
use seedsort_core::sorting::KernelRecord;
use seedsort_core::units::HostTime;
use seedsort_devices::camera::Camera;
use seedsort_devices::ejector::Ejector;
use seedsort_supervisor::Controller;
pub use workers::join_with_timeout;

use super::recipe_loader::PendingModels;
use super::summary::LatencyHistogram;
use super::{OBSERVER_INTERVAL, Observer, Sorter, get_max_lines_per_interval};

/// Receives each kernel's record when its outcome is final.
type RecordSink<'a> = &'a mut dyn FnMut(KernelRecord) -> Result<()>;

struct ControlLoop<'a, P> {
    platform: &'a mut P,
    controller: &'a mut Controller,
    ejector: &'a mut dyn Ejector,
    pending_models: PendingModels,
    /// `None` once the camera has been started.
    camera: Option<Box<dyn Camera>>,
    second_camera: Option<Box<dyn Camera>>,
    max_batch_lines: usize,
    outcome: LoopOutcome,
}

struct LoopOutcome {
    latency: LatencyHistogram,
    first_line_time: Option<HostTime>,
    /// `Err` if the loop ended early.
    loop_result: Result<()>,
    /// `Err` if the valves were not confirmed closed.
    stop_result: Result<()>,
}

impl Sorter {
    /// Sorts until the input ends or `observer` requests shutdown, and then closes the valves.
    fn run_control_loop(
        &mut self,
        platform: &mut impl Platform,
        record_sink: RecordSink<'_>,
        observer: Observer<'_>,
    ) -> LoopOutcome {
        let mut control_loop = ControlLoop {
            platform,
            controller: &mut self.controller,
            ejector: &mut *self.ejector,
            pending_models: self.pending_models.clone(),
            camera: self.camera.take(),
            second_camera: self.second_camera.take(),
            max_batch_lines: get_max_lines_per_interval(
                self.recipe_loader.config.camera.lines_per_second,
            ),
            outcome: LoopOutcome {
                latency: LatencyHistogram::default(),
                first_line_time: None,
                loop_result: Ok(()),
                stop_result: Ok(()),
            },
        };
        control_loop.controller.start_automatically();
        let loop_result = control_loop.run(record_sink, observer);
        let ControlLoop { platform, controller, ejector, mut outcome, .. } = control_loop;
        outcome.stop_result = ejector.stop(platform.get_time());
        controller.finish_run(|now| ejector.poll(now));
        outcome.loop_result = loop_result.and(controller.drain_records().try_for_each(record_sink));
        observer(controller);
        outcome
    }
}

impl<P: Platform> ControlLoop<'_, P> {
    fn run(&mut self, record_sink: RecordSink<'_>, observer: Observer<'_>) -> Result<()> {
        let mut next_observation = HostTime::ZERO;
        while !self.controller.should_exit() {
            let now = self.platform.get_time();
            if now >= next_observation || self.is_line_batch_full() {
                next_observation = now + OBSERVER_INTERVAL;
                observer(self.controller);
                self.start_pending_work()?;
            }
            let event = self.platform.wait_for_event();
            self.handle_event(event);
            self.submit_requests();
            self.service_ejector();
            // A new belt reading can release scan lines that were waiting for their position.
            self.submit_requests();
            self.controller.drain_records().try_for_each(&mut *record_sink)?;
        }
        Ok(())
    }

    fn handle_event(&mut self, event: Event) {
        let now = self.platform.get_time();
        match event {
            Event::CameraRead(role, read) => self.handle_camera_read(role, read, now),
            Event::InferenceResult(request) => {
                if !request.is_slow {
                    let latency =
                        self.platform.get_latency_time().duration_since(request.arrival_time);
                    self.outcome.latency.record(latency);
                }
                self.controller.handle_inference_result(request, now);
            }
            Event::Tick => self.controller.advance(now),
        }
    }

    fn handle_camera_read(&mut self, role: CameraRole, read: CameraRead, now: HostTime) {
        let CameraRead { line, result } = read;
        let buffer = match (role, result) {
            (CameraRole::First, Ok(true)) => {
                if line.number.0 == 0 {
                    self.outcome.first_line_time = Some(line.exposed_at);
                }
                self.controller.handle_line(line, now);
                self.controller.take_line_buffer()
            }
            (CameraRole::Second, Ok(true)) => self.controller.handle_second_line(line, now),
            (CameraRole::First, Ok(false)) => return self.controller.handle_end_of_input(now),
            (CameraRole::Second, Ok(false)) => return,
            (CameraRole::First, Err(error)) => {
                self.controller.handle_camera_error(error);
                line
            }
            (CameraRole::Second, Err(error)) => {
                self.controller.handle_second_camera_error(error);
                line
            }
        };
        self.platform.submit_buffer(role, buffer);
    }

    /// Renews the lease, sends the blasts, and passes the ejector's events to the controller.
    fn service_ejector(&mut self) {
        let now = self.platform.get_time();
        self.ejector.update_setpoint(self.controller.get_setpoint());
        for blast in self.controller.drain_blasts() {
            self.ejector.send(blast);
        }
        while let Some(event) = self.ejector.poll(now) {
            self.controller.handle_ejector_event(event);
        }
    }

    fn submit_requests(&mut self) {
        while let Some(request) = self.controller.pop_inference_request() {
            self.platform.submit_request(request);
        }
    }

    /// Returns whether the line batch has `max_batch_lines` lines. The observer is then called
    /// early, so that the batch does not reallocate while the loop catches up.
    fn is_line_batch_full(&self) -> bool {
        self.controller.get_batched_line_count() >= self.max_batch_lines
    }

    /// Installs the models of a new recipe, and starts the cameras once lines are needed.
    fn start_pending_work(&mut self) -> Result<()> {
        if let Some(models) = self.pending_models.take() {
            self.platform.install_models(models);
        }
        let Some(camera) = self.camera.take_if(|_| self.controller.is_acquisition_requested())
        else {
            return Ok(());
        };
        let buffers: Vec<_> =
            (0..limits::LINE_QUEUE_CAPACITY).map(|_| self.controller.take_line_buffer()).collect();
        let second_camera = self.second_camera.take().map(|camera| {
            let create_buffer = |_| self.controller.take_second_line_buffer(camera.sensor());
            let buffers: Vec<_> = (0..limits::LINE_QUEUE_CAPACITY).map(create_buffer).collect();
            (CameraRole::Second, camera, buffers)
        });
        let start_time = self.platform.get_camera_start_time();
        self.outcome.first_line_time = Some(start_time);
        for (role, camera, buffers) in
            [(CameraRole::First, camera, buffers)].into_iter().chain(second_camera)
        {
            self.platform.start_camera(role, camera, start_time)?;
            for buffer in buffers {
                self.platform.submit_buffer(role, buffer);
            }
        }
        Ok(())
    }
}
