//! The thread that saves each recording as a capture with its references and position log.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use jiff::ZonedDateTime;
use ndarray::Axis;
use seedsort_core::error::{Error, PathContext, Result};
use seedsort_core::pipeline::{LineBatch, ProcessingContext};
use seedsort_core::units::HostTime;
use seedsort_core::vision::WhiteStrip;
use seedsort_io::atomic_write::AtomicDirectory;
use seedsort_io::clock::Clock;
use seedsort_io::envi::{CaptureWriter, SampleType};
use seedsort_io::position_log::{PositionLog, PositionRecord};
use seedsort_supervisor::{RecordingTrigger, Status};

use crate::StorageHealth;
use crate::recordings::{FORMAT_VERSION, METADATA_FILE, RecordingMetadata, RecordingStore};

const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// A write failure is momentary, so its alarm is held active for this duration.
const FAILURE_ALARM_DURATION: Duration = Duration::from_secs(10);
/// Approximate size of one scan line's row in the position log.
const POSITION_RECORD_BYTES: u64 = 64;

/// A message to the recording writer thread.
pub(super) enum RecorderMessage {
    /// Starts the recording that `Status::recording` describes.
    Begin(Box<Status>, Arc<ProcessingContext>),
    Batch(Arc<LineBatch>),
    End,
}

/// State of the recording writer thread.
pub(crate) struct RecordingWriter {
    /// The destination directory and its quota.
    pub recordings: Arc<RecordingStore>,
    /// Receives free-space and failure reports.
    pub storage_health: StorageHealth,
    /// Converts host time to Unix time.
    pub clock: Clock,
    pub(super) receiver: Receiver<RecorderMessage>,
    /// Total size of the batches in `receiver`.
    pub queued_bytes: Arc<AtomicUsize>,
}

impl RecordingWriter {
    /// Saves recordings until the sender is dropped.
    pub(crate) fn run(self) {
        let mut failure: Option<(Error, Instant)> = None;
        loop {
            failure.take_if(|(_, failure_time)| failure_time.elapsed() > FAILURE_ALARM_DURATION);
            self.report_health(failure.as_ref().map(|(error, _)| error.clone()));
            let (status, context) = match self.receiver.recv_timeout(REPORT_INTERVAL) {
                Ok(RecorderMessage::Begin(status, context)) => (status, context),
                Err(RecvTimeoutError::Disconnected) => return,
                _ => continue,
            };
            let mut batches = self.receive_batches().fuse();
            let result = if context.sensor.has_integer_counts {
                self.save_recording(&status, &context, &mut batches, |batch| &batch.integer_samples)
            } else {
                self.save_recording(&status, &context, &mut batches, |batch| &batch.float_samples)
            };
            if let Err(error) = result {
                self.report_health(Some(error.clone()));
                batches.for_each(drop);
                failure = Some((error, Instant::now()));
            }
        }
    }

    /// Writes one recording. If space runs out, saves the lines already written and fails.
    fn save_recording<T: SampleType>(
        &self,
        status: &Status,
        context: &ProcessingContext,
        batches: &mut dyn Iterator<Item = Arc<LineBatch>>,
        get_samples: fn(&LineBatch) -> &[T],
    ) -> Result<()> {
        let Some(first_batch) = batches.next() else { return Ok(()) };
        let mut metadata = build_metadata(status);
        let mut retained = self.recordings.list();
        let bands: Vec<_> = first_batch.bands.iter().map(|band| band.0).collect();
        let wavelengths: Vec<_> =
            bands.iter().map(|&band| context.sensor.wavelengths[band]).collect();
        let [white, dark] = [&context.references.white, &context.references.dark]
            .map(|reference| reference.select(Axis(0), &bands));
        let estimate_bytes = |batch: &LineBatch| {
            batch.used_bytes() as u64 + POSITION_RECORD_BYTES * batch.lines.len() as u64
        };
        metadata.size_bytes = (2 * white.len() * size_of::<f32>()) as u64;
        self.recordings.ensure_capacity(
            &mut retained,
            0,
            metadata.size_bytes + estimate_bytes(&first_batch),
        )?;

        let path = self.recordings.directory.join(&metadata.name);
        let directory = AtomicDirectory::create_new(&path, "recording.path")?;
        // Marks the temporary directory as a recording, so that it is deleted after a kill.
        directory.write_file(METADATA_FILE, "")?;
        let mut position_log = csv::Writer::from_path(PositionLog::get_path(
            &directory.get_temporary_path(&format!("{}.hdr", metadata.name)),
        ))
        .with_write_context(&path)?;
        let mut capture =
            CaptureWriter::create(directory, &metadata.name, &wavelengths, [&white, &dark])?;
        capture.white_strip = context.white_strip.map(WhiteStrip::columns);
        capture.full_scale = context.sensor.full_scale;
        let first_row = first_batch.lines[0].row;
        let clock_origin_unix_s = self.clock.to_unix_seconds(HostTime::ZERO);
        let mut capacity_result = Ok(());
        for batch in std::iter::once(first_batch).chain(batches) {
            capacity_result = self.recordings.ensure_capacity(
                &mut retained,
                metadata.size_bytes,
                estimate_bytes(&batch),
            );
            if capacity_result.is_err() {
                break;
            }
            capture.line_writer.write_lines(get_samples(&batch))?;
            let round_to_6_decimals = |value: f64| (value * 1e6).round() / 1e6;
            for line in &batch.lines {
                let record = PositionRecord {
                    line: line.row - first_row,
                    camera_line: line.number.0,
                    position_mm: round_to_6_decimals(line.position.0),
                    unix_s: round_to_6_decimals(clock_origin_unix_s + line.exposure_time.seconds()),
                    slot_mm: line.slot_offset_mm.map(round_to_6_decimals),
                    kernel_pixels: line.kernel_pixels,
                };
                position_log.serialize(record).with_write_context(&path)?;
            }
            metadata.line_count += batch.lines.len() as u64;
            metadata.size_bytes += estimate_bytes(&batch);
        }
        position_log.flush().with_write_context(&path)?;
        metadata.is_truncated = capacity_result.is_err();
        if metadata.line_count > 0 {
            capture.directory.write_file(
                METADATA_FILE,
                serde_json::to_vec_pretty(&metadata).with_write_context(&path)?,
            )?;
            capture.finish(
                "Recorded by seedsort",
                context.scale.pixel_mm,
                context.scale.line_mm,
            )?;
            tracing::info!("recorded: {}", path.display());
        }
        capacity_result
    }

    fn report_health(&self, failure: Option<Error>) {
        self.storage_health.report_status(
            crate::WriterKind::Recorder,
            &self.recordings.directory,
            failure,
        );
    }

    /// Yields the received batches until the current recording ends.
    fn receive_batches(&self) -> impl Iterator<Item = Arc<LineBatch>> {
        let batches = self.receiver.iter().map_while(|message| {
            if let RecorderMessage::Batch(batch) = message { Some(batch) } else { None }
        });
        batches
            .inspect(|batch| _ = self.queued_bytes.fetch_sub(batch.used_bytes(), Ordering::Relaxed))
    }
}

fn build_metadata(status: &Status) -> RecordingMetadata {
    let now = ZonedDateTime::now();
    let trigger = status
        .recording
        .as_ref()
        .expect("a `Begin` status has an active recording")
        .trigger
        .clone();
    let trigger_name = match trigger {
        RecordingTrigger::Demand => "demand",
        RecordingTrigger::Fault { .. } => "fault",
        RecordingTrigger::Sample { .. } => "sample",
    };
    RecordingMetadata {
        format: FORMAT_VERSION,
        name: format!("{}-{:03}-{trigger_name}", now.strftime("%Y%m%d-%H%M%S"), now.millisecond()),
        trigger,
        time: now.timestamp(),
        lot: status.lot.name.clone(),
        recipe: status.recipe.clone(),
        sensitivity: status.sensitivity,
        line_count: 0,
        size_bytes: 0,
        is_truncated: false,
    }
}
