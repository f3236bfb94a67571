//! The control loop's worker threads. Each ends when the control thread closes its queue.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use seedsort_core::error::Result;
use seedsort_core::pipeline::InferenceRequest;
use seedsort_core::sorting::KernelRecord;
use seedsort_core::vision::ScanLine;
use seedsort_devices::camera::Camera;
use seedsort_io::clock::Clock;
use seedsort_io::realtime;
use seedsort_io::spsc::{Receiver, Sender, create_queue};

use super::inference::{InferenceQueue, SlowModel};
use super::platform::CameraRead;
use crate::{KernelTable, TICK};

const RECONNECT_INTERVAL: Duration = Duration::from_millis(200);
/// The maximum interval between flushes of the kernel table.
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);

/// The control thread's ends of a worker's job and output queues.
pub(super) struct Worker<Job, Output> {
    pub jobs: Sender<Job>,
    pub outputs: Receiver<Output>,
}

/// The worker thread's ends of its job and output queues.
pub(super) struct WorkerChannels<Job, Output> {
    jobs: Receiver<Job>,
    outputs: Sender<Output>,
}

impl<Job: Send + 'static, Output: Send + 'static> Worker<Job, Output> {
    /// Spawns a worker with two queues of `capacity`. Every output unparks the calling thread.
    pub(crate) fn spawn(
        name: &str,
        capacity: usize,
        thread_main: impl FnOnce(WorkerChannels<Job, Output>) + Send + 'static,
    ) -> (Self, JoinHandle<()>) {
        let (job_sender, job_receiver) = create_queue(capacity);
        let (output_sender, output_receiver) = create_queue(capacity);
        output_receiver.enable_wakeups();
        let channels = WorkerChannels { jobs: job_receiver, outputs: output_sender };
        (
            Self { jobs: job_sender, outputs: output_receiver },
            spawn_thread(name, || thread_main(channels)),
        )
    }
}

pub(super) fn spawn_thread<T: Send + 'static>(
    name: &str,
    thread_main: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    thread::Builder::new()
        .name(name.to_owned())
        .spawn(thread_main)
        .expect("a thread can be started")
}

/// Joins `thread`, or detaches it and returns `None` if it does not finish within `timeout`.
pub fn join_with_timeout<T>(thread: JoinHandle<T>, timeout: Duration) -> Option<T> {
    let start = Instant::now();
    while !thread.is_finished() && start.elapsed() < timeout {
        thread::sleep(TICK);
    }
    thread.is_finished().then(|| thread.join().expect("a worker panicked"))
}

pub(super) fn read_camera(
    mut camera: Box<dyn Camera>,
    mut channels: WorkerChannels<ScanLine, CameraRead>,
) {
    while let Some(mut line) = channels.jobs.receive().filter(|_| !channels.outputs.is_closed()) {
        let result = camera.read(&mut line);
        let has_ended = matches!(result, Ok(false));
        let has_failed = result.is_err();
        if channels.outputs.try_send(CameraRead { line, result }).is_err() || has_ended {
            return;
        }
        if has_failed {
            thread::sleep(RECONNECT_INTERVAL);
        }
    }
}

pub(super) fn run_model(
    mut queue: InferenceQueue,
    clock: Clock,
    mut channels: WorkerChannels<InferenceRequest, InferenceRequest>,
) {
    realtime::decrement_priority();
    while let Some(request) = channels.jobs.receive() {
        queue.push(request);
        while !channels.outputs.is_closed() {
            while let Some(request) = channels.jobs.try_receive() {
                queue.push(request);
            }
            let Some(result) = queue.get_next_result(clock.now()) else { break };
            let _ = channels.outputs.try_send(result);
        }
    }
}

/// Runs a cascade's slow model on one kernel at a time. A request whose deadline cannot be met is
/// returned immediately, as a failure.
pub(super) fn run_slow_model(
    mut model: SlowModel,
    clock: Clock,
    mut channels: WorkerChannels<InferenceRequest, InferenceRequest>,
) {
    realtime::set_background_priority();
    while let Some(mut request) = channels.jobs.receive().filter(|_| !channels.outputs.is_closed())
    {
        if model.admit_request(&mut request, clock.now()) {
            model.classify(&mut request);
        }
        let _ = channels.outputs.try_send(request);
    }
}

/// Writes `records` until the queue is closed. A write error does not stop sorting, but fails the
/// run when it ends.
pub(super) fn write_table(
    mut table: KernelTable,
    mut records: Receiver<KernelRecord>,
) -> Result<()> {
    let mut write_until_closed = || loop {
        while let Some(record) = records.try_receive() {
            table.write_record(&record)?;
        }
        table.publish()?;
        if records.is_closed() {
            return Ok(());
        }
        thread::park_timeout(FLUSH_INTERVAL);
    };
    write_until_closed().inspect_err(|error| tracing::error!("{error}"))
}
