//! Buffers the most recent line batches as pre-roll, and forwards those to be recorded to the
//! writer thread. It never blocks on the disk: when the queue is full a batch is dropped, and
//! appears in the recording as unscanned belt.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Sender, unbounded};
use seedsort_core::limits;
use seedsort_core::pipeline::{LineBatch, ProcessingContext, SampleCapacity};
use seedsort_core::recipe::Sensitivity;
use seedsort_io::clock::Clock;
use seedsort_supervisor::{Status, TestRunKind};

use super::writer::{RecorderMessage, RecordingWriter};
use crate::StorageHealth;
use crate::recordings::RecordingStore;

/// A batch in the pre-roll.
struct PrerollBatch {
    /// The `Status::seconds` at which the batch arrived.
    received_s: f64,
    batch: Arc<LineBatch>,
}

/// The settings that all batches in the pre-roll must share.
struct PrerollSettings {
    context: Arc<ProcessingContext>,
    sensitivity: Sensitivity,
    test_run: Option<TestRunKind>,
}

impl PrerollSettings {
    fn matches(&self, status: &Status, context: &Arc<ProcessingContext>) -> bool {
        Arc::ptr_eq(&self.context, context)
            && self.sensitivity == status.sensitivity
            && self.test_run == status.test_run
    }
}

/// Holds the pre-roll, and feeds the recording writer thread.
pub struct Recorder {
    preroll_s: f64,
    /// Oldest first, and all made with `preroll_settings`.
    preroll: VecDeque<PrerollBatch>,
    preroll_bytes: usize,
    /// Free batches, for reuse by the control thread.
    batch_pool: Vec<LineBatch>,
    lines_per_batch: usize,
    preroll_settings: Option<PrerollSettings>,
    recording_number: Option<u64>,
    /// Unbounded in messages; `queued_bytes` limits its size.
    sender: Sender<RecorderMessage>,
    queued_bytes: Arc<AtomicUsize>,
}

impl Recorder {
    /// Spawns the writer thread. It drains its queue and exits when the recorder is dropped.
    pub fn start(
        recordings: Arc<RecordingStore>,
        preroll_s: f64,
        storage_health: StorageHealth,
        clock: Clock,
    ) -> (Self, JoinHandle<()>) {
        let (sender, receiver) = unbounded();
        let queued_bytes = Arc::new(AtomicUsize::new(0));
        let writer = RecordingWriter {
            recordings,
            storage_health,
            clock,
            receiver,
            queued_bytes: queued_bytes.clone(),
        };
        let recorder = Self {
            preroll_s,
            preroll: VecDeque::new(),
            preroll_bytes: 0,
            batch_pool: Vec::new(),
            lines_per_batch: 0,
            preroll_settings: None,
            recording_number: None,
            sender,
            queued_bytes,
        };
        (recorder, thread::spawn(move || writer.run()))
    }

    /// Fills the pool with enough batches for `preroll_s`. Each covers `batch_duration_s` and
    /// `lines_per_batch` lines. `capacity` is the number of `u16` and of `f32` samples in each.
    pub fn preallocate_batches(
        &mut self,
        batch_duration_s: f64,
        lines_per_batch: usize,
        capacity: SampleCapacity,
    ) {
        let max_batch_count =
            limits::MAX_PREROLL_BYTES / (2 * capacity.integer_count + 4 * capacity.float_count);
        let batch_count =
            az::cast::<f64, usize>(self.preroll_s / batch_duration_s).min(max_batch_count);
        self.batch_pool
            .resize_with(batch_count + 2, || LineBatch::default().into_preallocated(capacity));
        self.lines_per_batch = lines_per_batch;
    }

    /// Adds `batch` to the pre-roll and to the active recording, if any. Returns an empty batch.
    pub fn exchange_batch(
        &mut self,
        status: &Status,
        context: &Arc<ProcessingContext>,
        mut batch: LineBatch,
    ) -> LineBatch {
        if !self.preroll_settings.as_ref().is_some_and(|settings| settings.matches(status, context))
        {
            self.preroll_settings = Some(PrerollSettings {
                context: context.clone(),
                sensitivity: status.sensitivity,
                test_run: status.test_run,
            });
            self.evict_expired_batches(f64::INFINITY);
        }
        self.update_recording(status, context);
        if !batch.lines.is_empty() {
            let capacity = LineBatch::compute_capacity(
                self.lines_per_batch,
                (batch.integer_samples.len() + batch.float_samples.len()) / batch.lines.len(),
                batch.float_samples.is_empty(),
            );
            let retained_batch = Arc::new(std::mem::take(&mut batch));
            self.forward_batch(&retained_batch);
            self.preroll_bytes += retained_batch.allocated_bytes();
            self.preroll
                .push_back(PrerollBatch { received_s: status.seconds, batch: retained_batch });
            self.evict_expired_batches(status.seconds);
            batch = self.batch_pool.pop().unwrap_or_default().into_preallocated(capacity);
        }
        batch.clear();
        batch
    }

    /// Ends or begins a recording if `status` names another one. A new one gets the pre-roll.
    fn update_recording(&mut self, status: &Status, context: &Arc<ProcessingContext>) {
        let recording_number = status.recording.as_ref().map(|recording| recording.number);
        if recording_number == self.recording_number {
            return;
        }
        if self.recording_number.is_some() {
            let _ = self.sender.send(RecorderMessage::End);
        }
        self.recording_number = recording_number;
        if recording_number.is_some() {
            let _ =
                self.sender.send(RecorderMessage::Begin(Box::new(status.clone()), context.clone()));
            for PrerollBatch { batch, .. } in &self.preroll {
                self.forward_batch(batch);
            }
        }
    }

    fn forward_batch(&self, batch: &Arc<LineBatch>) {
        if self.recording_number.is_some()
            && self.queued_bytes.load(Ordering::Relaxed) < limits::MAX_RECORDER_BACKLOG_BYTES
        {
            self.queued_bytes.fetch_add(batch.used_bytes(), Ordering::Relaxed);
            let _ = self.sender.send(RecorderMessage::Batch(batch.clone()));
        }
    }

    /// Evicts batches that are older than `preroll_s` or exceed the pre-roll's byte limit. Those
    /// with no other reference return to `batch_pool`.
    fn evict_expired_batches(&mut self, now_s: f64) {
        while let Some(PrerollBatch { batch, .. }) = self.preroll.pop_front_if(|oldest| {
            oldest.received_s + self.preroll_s <= now_s
                || self.preroll_bytes > limits::MAX_PREROLL_BYTES
        }) {
            self.preroll_bytes -= batch.allocated_bytes();
            self.batch_pool.extend(Arc::into_inner(batch));
        }
    }
}
