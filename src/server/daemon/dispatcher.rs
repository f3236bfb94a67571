//! Forwards the scan lines and records of each telemetry batch to the web server and the recorder,
//! and recycles the batch.
//!
//! If the dispatcher falls behind, images and recorded lines are lost, but no counts or status.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use seedsort_core::limits;
use seedsort_core::pipeline::{LineBatch, SampleCapacity};
use seedsort_core::vision::RawSamples;
use seedsort_io::spsc;
use seedsort_runtime::{OBSERVER_INTERVAL, get_max_lines_per_interval};
use seedsort_store::Recorder;
use seedsort_supervisor::{Controller, TelemetryBatch};

use crate::web::LiveState;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Batches that a stalled dispatcher can never hold, so that the status is still published.
const RESERVED_BATCH_COUNT: usize = 8;
/// The number of kernels that one batch holds without allocating.
const KERNELS_PER_BATCH: usize = 256;

/// The buffer capacities of a telemetry batch, sized so that the control thread never reallocates.
#[derive(Clone, Copy)]
pub(super) struct BufferSizes {
    line_count: usize,
    sample_capacity: SampleCapacity,
}

/// The sending end of the queue of free telemetry batches.
pub(super) struct TelemetryPool {
    sizes: BufferSizes,
    free_batches: spsc::Sender<Box<TelemetryBatch>>,
}

/// Handle to the dispatcher thread.
pub(super) struct TelemetryDispatcher {
    pending_batches: Sender<Box<TelemetryBatch>>,
    finished_batches: Receiver<Box<TelemetryBatch>>,
}

impl BufferSizes {
    pub(crate) fn new(controller: &mut Controller, lines_per_second: f64) -> Self {
        let line = controller.take_line_buffer();
        let line_count = get_max_lines_per_interval(lines_per_second);
        let is_integer = matches!(line.counts, RawSamples::U16(_));
        Self {
            line_count,
            sample_capacity: LineBatch::compute_capacity(
                line_count,
                line.element_count(),
                is_integer,
            ),
        }
    }

    /// Allocates the pool, and enables the collection of scan lines and records in `controller`.
    /// Returns both ends of the pool.
    pub(crate) fn create_pool(
        self,
        controller: &mut Controller,
    ) -> (TelemetryPool, spsc::Receiver<Box<TelemetryBatch>>) {
        let (free_batches, receiver) = spsc::create_queue(limits::TELEMETRY_POOL_SIZE);
        let mut pool = TelemetryPool { sizes: self, free_batches };
        let mut create_batch = || {
            let mut batch = controller.create_telemetry_batch();
            batch.line_batch = LineBatch::default().into_preallocated(self.sample_capacity);
            self.reset_batch(&mut batch);
            batch
        };
        for _ in 0..limits::TELEMETRY_POOL_SIZE {
            pool.recycle(create_batch());
        }
        let TelemetryBatch { line_batch, records, .. } = *create_batch();
        controller.enable_telemetry(line_batch, records);
        (pool, receiver)
    }

    fn reset_batch(self, batch: &mut TelemetryBatch) {
        let band_count = batch.processing_context.recipe.spectrum.wavelengths_nm.len();
        batch.line_batch.clear();
        batch.line_batch.reserve(2 * self.line_count, KERNELS_PER_BATCH, band_count);
        batch.records.clear();
        batch.records.reserve(KERNELS_PER_BATCH);
    }
}

impl TelemetryPool {
    pub(crate) fn recycle(&mut self, mut batch: Box<TelemetryBatch>) {
        self.sizes.reset_batch(&mut batch);
        let _ = self.free_batches.try_send(batch);
    }
}

impl TelemetryDispatcher {
    /// Spawns the dispatcher thread, which ends when the returned handle is dropped.
    pub(crate) fn spawn(
        live_state: Option<Arc<LiveState>>,
        mut recorder: Recorder,
        sizes: BufferSizes,
    ) -> Self {
        recorder.preallocate_batches(
            OBSERVER_INTERVAL.as_secs_f64(),
            sizes.line_count,
            sizes.sample_capacity,
        );
        let (pending_batches, pending_receiver) =
            bounded::<Box<TelemetryBatch>>(limits::TELEMETRY_POOL_SIZE - RESERVED_BATCH_COUNT);
        let (finished_sender, finished_batches) = unbounded();
        thread::spawn(move || {
            loop {
                match pending_receiver.try_recv() {
                    Ok(mut batch) => {
                        if let Some(live_state) = &live_state {
                            live_state.handle_telemetry(&batch);
                        }
                        let line_batch = std::mem::take(&mut batch.line_batch);
                        batch.line_batch = recorder.exchange_batch(
                            &batch.status,
                            &batch.processing_context,
                            line_batch,
                        );
                        let _ = finished_sender.send(batch);
                    }
                    Err(error) if error.is_disconnected() => return,
                    Err(_) => thread::sleep(POLL_INTERVAL),
                }
            }
        });
        Self { pending_batches, finished_batches }
    }

    /// Queues `batch`, or returns it as the error if the dispatcher's queue is full.
    pub(crate) fn try_send(&self, batch: Box<TelemetryBatch>) -> Result<(), Box<TelemetryBatch>> {
        self.pending_batches.try_send(batch).map_err(|error| error.into_inner())
    }

    pub(crate) fn take_finished(&self) -> impl Iterator<Item = Box<TelemetryBatch>> {
        self.finished_batches.try_iter()
    }
}
