//! The virtual-time `Platform`: single-threaded, deterministic, and as fast as the computer allows.
//! Inference takes no virtual time, except for a simulated stall or a cascade's slow model.

use std::collections::VecDeque;
use std::time::Duration;

use seedsort_core::error::Result;
use seedsort_core::limits;
use seedsort_core::pipeline::InferenceRequest;
use seedsort_core::units::HostTime;
use seedsort_core::vision::ScanLine;
use seedsort_devices::camera::{Camera, ClockMode};
use seedsort_devices::simulator::TimeIntervals;
use seedsort_io::clock::Clock;

use super::RecordSink;
use super::inference::{InferenceQueue, SlowModel};
use super::platform::{CameraRead, CameraRole, Event, Platform};
use crate::recipe_loader::{Models, PrimaryStage, SlowStage};
use crate::{InferenceTiming, Observer, RunSummary, Sorter, TICK};

impl Sorter {
    /// Sorts in virtual time, ignoring the measured latency budget.
    pub fn run_in_virtual_time(
        mut self,
        record_sink: RecordSink<'_>,
        observer: Observer<'_>,
    ) -> Result<RunSummary> {
        let simulator = &self.recipe_loader.config.simulator;
        let mut platform = VirtualTime {
            now: HostTime::ZERO,
            stopwatch: Clock::start(),
            cameras: [None, None],
            model: None,
            slow_model: None,
            model_stalled_s: simulator.faults.model_stalled_s.clone(),
            slow_model_time: Duration::from_secs_f64(simulator.slow_model_ms / 1e3),
        };
        let outcome = self.run_control_loop(&mut platform, record_sink, observer);
        outcome.loop_result.and(outcome.stop_result)?;
        Ok(self.build_summary(outcome.latency, platform.stopwatch.now().seconds()))
    }
}

struct VirtualTime {
    now: HostTime,
    /// Real time, for the latency and the summary's seconds.
    stopwatch: Clock,
    /// Indexed by `CameraRole`. A camera is removed after its last line.
    cameras: [Option<VirtualCamera>; 2],
    model: Option<InferenceQueue>,
    slow_model: Option<VirtualSlowModel>,
    model_stalled_s: TimeIntervals,
    slow_model_time: Duration,
}

struct VirtualCamera {
    camera: Box<dyn Camera>,
    buffers: VecDeque<ScanLine>,
}

/// A cascade's slow model, which takes a fixed virtual time per kernel.
struct VirtualSlowModel {
    model: SlowModel,
    pending: VecDeque<InferenceRequest>,
    running: Option<RunningRequest>,
}

struct RunningRequest {
    request: InferenceRequest,
    end_time: HostTime,
}

impl VirtualSlowModel {
    fn get_next_result(&mut self, now: HostTime) -> Option<InferenceRequest> {
        if self.running.is_none() {
            let mut request = self.pending.pop_front()?;
            if !self.model.admit_request(&mut request, now) {
                return Some(request);
            }
            let end_time = now + self.model.estimate_duration();
            self.running = Some(RunningRequest { request, end_time });
        }
        let mut request = self.running.take_if(|running| running.end_time <= now)?.request;
        self.model.classify(&mut request);
        Some(request)
    }
}

impl VirtualTime {
    /// Returns a pending event, in the same priority order as `RealTime`.
    fn poll_event(&mut self) -> Option<Event> {
        let now = self.now;
        let model = self.model.as_mut().filter(|_| !self.model_stalled_s.contains(now.seconds()));
        let result = model.and_then(|queue| queue.get_next_result(now));
        let result = result.or_else(|| self.slow_model.as_mut()?.get_next_result(now));
        result.map(Event::InferenceResult).or_else(|| {
            [CameraRole::Second, CameraRole::First]
                .into_iter()
                .find_map(|role| self.read_camera(role))
        })
    }

    fn read_camera(&mut self, role: CameraRole) -> Option<Event> {
        let slot = &mut self.cameras[role as usize];
        let VirtualCamera { camera, buffers } =
            slot.as_mut().filter(|source| source.camera.next_arrival() <= self.now)?;
        let mut line = buffers.pop_front()?;
        let result = camera.read(&mut line);
        line.arrived_at = self.stopwatch.now();
        slot.take_if(|_| matches!(result, Ok(false)));
        Some(Event::CameraRead(role, CameraRead { line, result }))
    }
}

impl Platform for VirtualTime {
    fn get_time(&self) -> HostTime {
        self.now
    }

    fn get_latency_time(&self) -> HostTime {
        self.stopwatch.now()
    }

    fn get_camera_start_time(&self) -> HostTime {
        self.now
    }

    fn start_camera(
        &mut self,
        role: CameraRole,
        mut camera: Box<dyn Camera>,
        start_time: HostTime,
    ) -> Result<()> {
        camera.start(start_time, ClockMode::Virtual)?;
        let buffers = VecDeque::with_capacity(limits::LINE_QUEUE_CAPACITY);
        self.cameras[role as usize] = Some(VirtualCamera { camera, buffers });
        Ok(())
    }

    fn submit_buffer(&mut self, role: CameraRole, buffer: ScanLine) {
        if let Some(camera) = &mut self.cameras[role as usize] {
            camera.buffers.push_back(buffer);
        }
    }

    fn install_models(&mut self, Models { primary, slow }: Models) {
        let PrimaryStage { instances: mut models, .. } = primary;
        // Measured timing would make the batch sizes depend on this computer.
        let timing = InferenceTiming::new(vec![Duration::ZERO; limits::MAX_BATCH_SIZE]);
        self.model = Some(InferenceQueue::new(models.swap_remove(0), timing));
        self.slow_model = slow.map(|SlowStage { model, .. }| VirtualSlowModel {
            model: SlowModel::new(model, InferenceTiming::new(vec![self.slow_model_time])),
            pending: VecDeque::new(),
            running: None,
        });
    }

    fn submit_request(&mut self, request: InferenceRequest) {
        match (&mut self.model, &mut self.slow_model) {
            (_, Some(slow_model)) if request.is_slow => slow_model.pending.push_back(request),
            (Some(model), _) => model.push(request),
            (None, _) => {}
        }
    }

    fn wait_for_event(&mut self) -> Event {
        self.poll_event().unwrap_or_else(|| {
            let arrivals = self.cameras.iter().flatten().map(|source| source.camera.next_arrival());
            self.now = arrivals.fold(self.now + TICK, HostTime::min).max(self.now);
            self.poll_event().unwrap_or(Event::Tick)
        })
    }
}
