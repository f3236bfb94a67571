//! Recent belt history: a single-band image, and the kernels with their spectra.

use std::collections::VecDeque;
use std::sync::Arc;

use az::SaturatingAs;
use seedsort_core::pipeline::{LineBatch, LineMetadata, ProcessingContext};
use seedsort_core::recipe::{RuleWavelength, find_nearest_band};
use seedsort_core::sorting::KernelRecord;
use seedsort_core::units::{Band, KernelId, LineNumber, to_f64};
use seedsort_core::vision::{RawSamples, ReflectanceConverter};
use seedsort_io::grayscale_png;
use seedsort_supervisor::TelemetryBatch;
use serde_json::{Value, json};

use super::kernel_summary::KernelSummary;
use super::sensitivity::{ScoredKernel, estimate_reject_rates};

/// Length of the image, as a multiple of the belt width.
const IMAGE_ASPECT_RATIO: f64 = 3.0;
const MAX_IMAGE_LINES: u64 = 2_048;
/// Memory limit for the grayscale lines, and separately for the spectra.
const MAX_BUFFER_BYTES: usize = 16 << 20;
const MAX_RECORDS: usize = 4_096;
/// Number of recent kernels from which the reject rate of each sensitivity is estimated.
const MAX_SCORES: usize = 2_000;

/// Bounded buffers of recent scan lines, spectra and kernel records.
pub(crate) struct BeltHistory {
    outcome_distance_mm: f64,
    renderer: Option<BandRenderer>,
    lines: VecDeque<(LineMetadata, Vec<u8>)>,
    spectra: VecDeque<(KernelId, Vec<f32>)>,
    records: VecDeque<KernelRecord>,
    /// The lot's latest kernels.
    scores: VecDeque<ScoredKernel>,
    lot_start_time: Option<jiff::Timestamp>,
}

struct BandRenderer {
    context: Arc<ProcessingContext>,
    band: Band,
    reflectance: ReflectanceConverter,
}

/// A copy of the image data, so that it can be encoded without holding the `BeltHistory` lock.
pub(crate) struct BeltSnapshot {
    gray_levels: Vec<u8>,
    metadata: Value,
    width: usize,
}

impl BandRenderer {
    fn new(context: &Arc<ProcessingContext>) -> Self {
        let invariant = "the recipe has been validated against this sensor";
        let RuleWavelength { wavelength: wavelength_nm, key } =
            context.recipe.segment.get_first_wavelength();
        let band =
            find_nearest_band(&context.sensor.wavelengths, wavelength_nm, key).expect(invariant);
        let reflectance = ReflectanceConverter::new(&context.sensor, &context.references, &[band])
            .expect(invariant);
        Self { context: context.clone(), band, reflectance }
    }

    fn render_line(&mut self, batch: &LineBatch, line_index: usize, gray_levels: &mut Vec<u8>) {
        let sample_count = self.context.sensor.sample_count;
        let band_index = batch.bands.partition_point(|band| *band < self.band);
        let start = (line_index * batch.bands.len() + band_index) * sample_count;
        match &mut self.reflectance.line.counts {
            RawSamples::U16(counts) => counts[..sample_count]
                .copy_from_slice(&batch.integer_samples[start..][..sample_count]),
            RawSamples::F32(counts) => counts[..sample_count]
                .copy_from_slice(&batch.float_samples[start..][..sample_count]),
        }
        gray_levels.clear();
        gray_levels.extend(
            self.reflectance.calibrate_line().iter().copied().map(grayscale_png::to_gray_level),
        );
    }

    fn mm_to_line_count(&self, mm: f64) -> u64 {
        (mm / self.context.scale.line_mm).ceil().saturating_as()
    }

    fn compute_image_height(&self) -> u64 {
        let length_mm = IMAGE_ASPECT_RATIO
            * to_f64(self.context.sensor.sample_count)
            * self.context.scale.pixel_mm;
        self.mm_to_line_count(length_mm).min(MAX_IMAGE_LINES)
    }
}

/// Pops and returns the oldest buffer if `queue` has reached `max_length`, or else a new buffer.
fn recycle_buffer<K, T>(queue: &mut VecDeque<(K, Vec<T>)>, max_length: usize) -> Vec<T> {
    if queue.len() < max_length {
        Vec::new()
    } else {
        queue.pop_front().map(|(_, buffer)| buffer).unwrap_or_default()
    }
}

impl BeltHistory {
    /// Creates an empty history. `outcome_distance_mm` is the distance from the camera to the
    /// position where outcomes are final.
    pub(crate) fn new(outcome_distance_mm: f64) -> Self {
        Self {
            outcome_distance_mm,
            renderer: None,
            lines: VecDeque::new(),
            spectra: VecDeque::new(),
            records: VecDeque::new(),
            scores: VecDeque::new(),
            lot_start_time: None,
        }
    }

    /// Discards all buffered data.
    pub(crate) fn reset(&mut self) {
        *self = Self::new(self.outcome_distance_mm);
    }

    /// Appends the lines, spectra and records of one telemetry batch. A new processing context
    /// clears the history, and a new lot clears `scores`.
    pub(crate) fn handle_telemetry(&mut self, telemetry: &TelemetryBatch) {
        let TelemetryBatch {
            status, processing_context: context, line_batch: batch, records, ..
        } = telemetry;
        if !self.renderer.as_ref().is_some_and(|renderer| Arc::ptr_eq(&renderer.context, context)) {
            *self = Self {
                renderer: Some(BandRenderer::new(context)),
                ..Self::new(self.outcome_distance_mm)
            };
        }
        if std::mem::replace(&mut self.lot_start_time, status.lot.started_at)
            != status.lot.started_at
        {
            self.scores.clear();
        }
        let renderer = self.renderer.as_mut().expect("the renderer was set above");
        let required_line_count = (renderer.compute_image_height()
            + renderer.mm_to_line_count(self.outcome_distance_mm))
        .saturating_as::<usize>();
        for (index, line_metadata) in batch.lines.iter().enumerate() {
            let mut gray_levels = recycle_buffer(
                &mut self.lines,
                required_line_count.min(MAX_BUFFER_BYTES / context.sensor.sample_count),
            );
            renderer.render_line(batch, index, &mut gray_levels);
            self.lines.push_back((*line_metadata, gray_levels));
        }
        let band_count = context.recipe.spectrum.wavelengths_nm.len();
        for (kernel, spectrum) in
            batch.measured_kernels.iter().zip(batch.spectra.chunks_exact(band_count))
        {
            let mut values = recycle_buffer(
                &mut self.spectra,
                (2 * MAX_RECORDS).min(MAX_BUFFER_BYTES / size_of_val(spectrum)),
            );
            spectrum.clone_into(&mut values);
            self.spectra.push_back((*kernel, values));
        }
        self.records.extend(records.iter().cloned());
        self.records.drain(..self.records.len().saturating_sub(MAX_RECORDS));
        if status.test_run.is_none() {
            self.scores.extend(records.iter().map(ScoredKernel::from));
        }
        self.scores.drain(..self.scores.len().saturating_sub(MAX_SCORES));
    }

    /// Copies the belt section just past the nozzles, where outcomes are final. Returns `None`
    /// before the first line.
    pub(crate) fn build_snapshot(&self) -> Option<BeltSnapshot> {
        let renderer = self.renderer.as_ref()?;
        let (oldest, _) = self.lines.front()?;
        let (newest, _) = self.lines.back()?;
        let ProcessingContext { sensor, scale, .. } = &*renderer.context;
        let line_count = renderer.compute_image_height();
        let first_row = newest
            .row
            .saturating_sub(renderer.mm_to_line_count(self.outcome_distance_mm) + line_count)
            .max(oldest.row);
        let mut gray_levels = vec![0; az::cast::<u64, usize>(line_count) * sensor.sample_count];
        for (line_metadata, line) in &self.lines {
            if (first_row..first_row + line_count).contains(&line_metadata.row) {
                let image_row = az::cast::<u64, usize>(line_metadata.row - first_row);
                gray_levels[image_row * sensor.sample_count..][..line.len()].copy_from_slice(line);
            }
        }
        let to_image_row = |number: LineNumber| {
            let (line_metadata, _) = self.lines.get(
                self.lines.partition_point(|(line_metadata, _)| line_metadata.number < number),
            )?;
            Some(
                to_f64(line_metadata.row)
                    - to_f64(first_row)
                    - to_f64(line_metadata.number.0 - number.0),
            )
        };
        let buffered_records = self
            .records
            .iter()
            .rev()
            .take_while(|record| record.geometry.last_line >= oldest.number);
        let kernels = buffered_records.filter_map(|record| {
            let top_row = to_image_row(record.geometry.first_line)?;
            let bottom_row = to_image_row(record.geometry.last_line)?;
            let mut kernel = json!(KernelSummary::from(record));
            kernel["rows"] = json!([top_row, bottom_row]);
            (bottom_row >= 0.0 && top_row < to_f64(line_count)).then_some(kernel)
        });
        let metadata = json!({
            "samples": sensor.sample_count,
            "lines": line_count,
            "pixel_mm": scale.pixel_mm,
            "line_mm": scale.line_mm,
            "wavelength_nm": sensor.wavelengths[renderer.band.0],
            "kernels": kernels.collect::<Vec<_>>(),
        });
        Some(BeltSnapshot { gray_levels, metadata, width: sensor.sample_count })
    }

    /// Returns the record and spectrum of kernel `id` as JSON, or `None` if it is not buffered.
    pub(crate) fn describe_kernel(&self, id: KernelId) -> Option<Value> {
        let record =
            &self.records[self.records.binary_search_by_key(&id, |record| record.kernel).ok()?];
        let spectrum_index = self.spectra.binary_search_by_key(&id, |(kernel, _)| *kernel).ok();
        let spectrum = spectrum_index.map(|index| &self.spectra[index]).map(|(_, values)| values);
        let mut kernel = json!(KernelSummary::from(record));
        kernel["wavelengths_nm"] =
            json!(self.renderer.as_ref()?.context.recipe.spectrum.wavelengths_nm);
        kernel["spectrum"] = json!(spectrum);
        Some(kernel)
    }

    /// Returns a closure that estimates the reject rate at each sensitivity from the recent scores.
    /// It owns its data, so it can run without the lock.
    pub(crate) fn prepare_sensitivity_estimate(&self) -> Option<impl FnOnce() -> Value + use<>> {
        let context = self.renderer.as_ref()?.context.clone();
        let mut scores = self.scores.clone();
        Some(move || estimate_reject_rates(&context.recipe, scores.make_contiguous()))
    }
}

impl BeltSnapshot {
    /// Returns the metadata, with the image added as a data URL.
    pub(crate) fn into_json(mut self) -> Value {
        self.metadata["image"] =
            grayscale_png::encode_data_url(&self.gray_levels, self.width).into();
        self.metadata
    }
}
