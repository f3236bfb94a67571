//! The real-time `Platform`. The cameras, the kernel table and any model that is too slow to run
//! inline each have a thread, so that none of them can delay a blast.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::limits;
use seedsort_core::pipeline::InferenceRequest;
use seedsort_core::sorting::KernelRecord;
use seedsort_core::units::HostTime;
use seedsort_core::vision::ScanLine;
use seedsort_devices::camera::{Camera, ClockMode};
use seedsort_io::clock::Clock;
use seedsort_io::spsc::{Sender, create_queue};

use super::LoopOutcome;
use super::inference::{InferenceQueue, SlowModel};
use super::platform::{CameraRead, CameraRole, Event, Platform};
use super::workers::{self, Worker, join_with_timeout};
use crate::recipe_loader::{Models, PrimaryStage, SlowStage};
use crate::{KernelTable, Observer, RunSummary, Sorter, TICK};

/// Time for the camera's thread to start before line 0 is exposed.
const CAMERA_START_DELAY: Duration = Duration::from_millis(5);
/// A model that takes less than this per kernel can run inline: a thread wake-up costs more.
const MAX_INLINE_INFERENCE: Duration = Duration::from_micros(25);
/// How long shutdown waits for the kernel table thread.
const TABLE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long shutdown waits for each camera or model thread.
const WORKER_TIMEOUT: Duration = Duration::from_millis(250);

impl Sorter {
    /// Sorts in real time on the calling thread. Fails if the latency budget is not met.
    pub fn run(self, table: Option<KernelTable>, observer: Observer<'_>) -> Result<RunSummary> {
        self.budget.check_limits()?;
        Ok(self.run_ignoring_budget(table, observer))
    }

    pub(crate) fn run_ignoring_budget(
        mut self,
        table: Option<KernelTable>,
        observer: Observer<'_>,
    ) -> RunSummary {
        let mut table = table.map(TableThread::spawn);
        // The first write to a huge page can take milliseconds.
        let _ = rustix::thread::disable_transparent_huge_pages(true);
        let _priority_guard = self.recipe_loader.config.realtime.apply_to_current_thread();
        let mut platform = RealTime::new(self.clock);
        let mut record_sink = |record| {
            if let Some(table) = &mut table {
                table.send(record);
            }
            Ok(())
        };
        let LoopOutcome { latency, first_line_time, loop_result, stop_result } =
            self.run_control_loop(&mut platform, &mut record_sink, observer);
        let elapsed_s =
            first_line_time.map_or(0.0, |time| self.clock.now().duration_since(time).as_secs_f64());
        platform.join_workers();
        let table_result = table.map_or(Ok(()), TableThread::finish);

        let mut summary = self.build_summary(latency, elapsed_s);
        summary.first_line_unix_s = first_line_time.map(|time| self.clock.to_unix_seconds(time));
        let errors = [stop_result, loop_result, table_result].into_iter().filter_map(Result::err);
        let mut faults = summary.fault.take().into_iter().chain(errors);
        summary.fault = faults.next();
        for error in faults {
            tracing::error!("{error}");
        }
        summary
    }
}

struct RealTime {
    clock: Clock,
    /// Indexed by `CameraRole`.
    cameras: [Option<Worker<ScanLine, CameraRead>>; 2],
    inline_model: Option<InferenceQueue>,
    model_workers: Vec<Worker<InferenceRequest, InferenceRequest>>,
    /// Round-robin index into `model_workers`.
    next_worker_index: usize,
    slow_model_worker: Option<Worker<InferenceRequest, InferenceRequest>>,
    threads: Vec<JoinHandle<()>>,
}

impl RealTime {
    fn new(clock: Clock) -> Self {
        Self {
            clock,
            cameras: [None, None],
            inline_model: None,
            model_workers: Vec::new(),
            next_worker_index: 0,
            slow_model_worker: None,
            threads: Vec::new(),
        }
    }

    /// Returns a pending event. Inference results precede scan lines, because a blast may depend
    /// on a result.
    fn poll_event(&mut self) -> Option<Event> {
        let now = self.clock.now();
        let inline_result = self.inline_model.as_mut().and_then(|queue| queue.get_next_result(now));
        let mut workers = self.model_workers.iter_mut().chain(&mut self.slow_model_worker);
        let result =
            inline_result.or_else(|| workers.find_map(|worker| worker.outputs.try_receive()));
        result.map(Event::InferenceResult).or_else(|| {
            [CameraRole::Second, CameraRole::First].into_iter().find_map(|role| {
                let read = self.cameras[role as usize].as_mut()?.outputs.try_receive()?;
                Some(Event::CameraRead(role, read))
            })
        })
    }

    fn join_workers(mut self) {
        let threads = std::mem::take(&mut self.threads);
        drop(self);
        for thread in threads {
            join_with_timeout(thread, WORKER_TIMEOUT);
        }
    }
}

impl Platform for RealTime {
    fn get_time(&self) -> HostTime {
        self.clock.now()
    }

    fn get_latency_time(&self) -> HostTime {
        self.clock.now()
    }

    fn get_camera_start_time(&self) -> HostTime {
        self.clock.now() + CAMERA_START_DELAY
    }

    fn start_camera(
        &mut self,
        role: CameraRole,
        mut camera: Box<dyn Camera>,
        start_time: HostTime,
    ) -> Result<()> {
        camera.start(start_time, ClockMode::RealTime(self.clock))?;
        let (worker, thread) = Worker::spawn("camera", limits::LINE_QUEUE_CAPACITY, |channels| {
            workers::read_camera(camera, channels)
        });
        self.cameras[role as usize] = Some(worker);
        self.threads.push(thread);
        Ok(())
    }

    fn submit_buffer(&mut self, role: CameraRole, buffer: ScanLine) {
        if let Some(camera) = &mut self.cameras[role as usize] {
            let _ = camera.jobs.try_send(buffer);
        }
    }

    fn install_models(&mut self, Models { primary, slow }: Models) {
        let PrimaryStage { instances: mut models, timing } = primary;
        let clock = self.clock;
        self.threads.retain(|thread| !thread.is_finished());
        let is_fast = models.len() == 1 && timing.estimate_duration(1) < MAX_INLINE_INFERENCE;
        let inline_model = models.pop_if(|model| is_fast && model.is_constant_time());
        self.inline_model = inline_model.map(|model| InferenceQueue::new(model, timing.clone()));
        self.model_workers.clear();
        for model in models {
            let queue = InferenceQueue::new(model, timing.clone());
            let (worker, thread) =
                Worker::spawn("model", limits::KERNEL_QUEUE_CAPACITY, move |channels| {
                    workers::run_model(queue, clock, channels);
                });
            self.model_workers.push(worker);
            self.threads.push(thread);
        }
        self.slow_model_worker = slow.map(|SlowStage { model, timing }| {
            let (worker, thread) =
                Worker::spawn("slow model", limits::KERNEL_QUEUE_CAPACITY, move |channels| {
                    workers::run_slow_model(SlowModel::new(model, timing), clock, channels);
                });
            self.threads.push(thread);
            worker
        });
    }

    fn submit_request(&mut self, request: InferenceRequest) {
        let worker = if request.is_slow {
            self.slow_model_worker.as_mut()
        } else if let Some(queue) = &mut self.inline_model {
            return queue.push(request);
        } else {
            self.next_worker_index = (self.next_worker_index + 1) % self.model_workers.len();
            self.model_workers.get_mut(self.next_worker_index)
        };
        if let Some(worker) = worker {
            let _ = worker.jobs.try_send(request);
        }
    }

    fn wait_for_event(&mut self) -> Event {
        self.poll_event().unwrap_or_else(|| {
            thread::park_timeout(TICK);
            self.poll_event().unwrap_or(Event::Tick)
        })
    }
}

/// The thread that writes the kernel table. It polls its queue, so `send` causes no wake-up.
struct TableThread {
    records: Sender<KernelRecord>,
    dropped_count: u64,
    thread: JoinHandle<Result<()>>,
}

impl TableThread {
    fn spawn(table: KernelTable) -> Self {
        let (records, receiver) = create_queue(limits::RECORD_QUEUE_CAPACITY);
        let thread = workers::spawn_thread("table", || workers::write_table(table, receiver));
        Self { records, dropped_count: 0, thread }
    }

    fn send(&mut self, record: KernelRecord) {
        self.dropped_count += u64::from(self.records.try_send(record).is_err());
    }

    fn finish(self) -> Result<()> {
        let Self { records, dropped_count, thread } = self;
        drop(records);
        thread.thread().unpark();
        let cause = match join_with_timeout(thread, TABLE_TIMEOUT) {
            None => "the kernel table's disk is not responding".to_owned(),
            Some(Ok(())) if dropped_count > 0 => {
                format!("{dropped_count} rows are missing from the kernel table")
            }
            Some(result) => return result,
        };
        Err(Error::new(ErrorKind::Io, cause, "put the kernel table on a faster disk"))
    }
}
