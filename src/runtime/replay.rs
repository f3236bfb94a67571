//! Runs a capture through the pipeline at full speed, without deadlines or ejection.

use std::thread;

use seedsort_core::error::Result;
use seedsort_core::limits;
use seedsort_core::pipeline::{
    CameraCalibration, EjectionMode, InferenceRequest, Pipeline, PipelineConfig, RecipeStages,
    SecondCameraCalibration,
};
use seedsort_core::recipe::Recipe;
use seedsort_core::sorting::{KernelRecord, SortCounters, TrackingMode};
use seedsort_core::units::{HostTime, KernelId};
use seedsort_core::vision::{BandMode, Cube, ScanLine, Slots};
use seedsort_devices::camera::{Camera, Capture, ClockMode};
use seedsort_inference::Classifier;
use seedsort_io::clock::Clock;
use seedsort_io::parallel::{OrderedWorkerPool, get_core_count};

use super::LineConfig;
use super::summary::LatencyHistogram;

const PROGRESS_INTERVAL_LINES: u64 = 64;
/// Approximate number of samples in each block that the reader thread passes to the pipeline
/// thread. It is large enough to amortise a thread wake-up.
const TARGET_BLOCK_SAMPLES: usize = 1 << 19;
const MAX_BLOCK_LINES: usize = 64;

/// Scan line buffers for the camera to fill. `fill` removes those that remain unfilled.
struct LineBlock {
    lines: Vec<ScanLine>,
    has_more: Result<bool>,
}

impl LineBlock {
    fn fill(&mut self, camera: &mut dyn Camera) {
        let mut read_results = self.lines.iter_mut().map(|line| camera.read(line)).enumerate();
        if let Some((index, has_more)) =
            read_results.find(|(_, has_more)| !matches!(has_more, Ok(true)))
        {
            self.lines.truncate(index);
            self.has_more = has_more;
        }
    }
}

/// Offline driver of the pipeline, for one capture.
pub struct Replay {
    pipeline: Pipeline,
    stopwatch: Clock,
    /// Requests for the primary model that do not yet fill a batch.
    batch: Vec<InferenceRequest>,
    latency: LatencyHistogram,
    second_camera: Option<SecondCamera>,
}

/// The second camera's capture, and the buffer for its next line.
struct SecondCamera {
    capture: Capture,
    buffer: ScanLine,
}

/// One output of a replay.
pub enum ReplayOutput {
    /// The final outcome of a kernel.
    Record(KernelRecord),
    /// A kernel's pixels in every band, if the replay saves cubes.
    Cube(KernelId, Cube),
}

/// The totals of a finished replay.
pub struct ReplayTotals {
    /// Scan line and kernel counts.
    pub counters: SortCounters,
    /// Time from each kernel's last scan line to its inference result.
    pub latency: LatencyHistogram,
    /// Real time since `Replay::new`.
    pub elapsed_s: f64,
}

/// Receives each output of a replay. An error ends the replay.
type OutputSink<'a> = &'a mut dyn FnMut(ReplayOutput) -> Result<()>;

impl Replay {
    /// Builds the pipeline for `capture`. If `config` is `None`, the belt is free flow, and
    /// `capture` must have been opened at one line per second.
    pub fn new(
        capture: &Capture,
        recipe: &Recipe,
        config: Option<&LineConfig>,
        saves_cubes: bool,
    ) -> Result<Self> {
        let free_flow = PipelineConfig {
            tracking_mode: TrackingMode::Timed,
            speed_mm_s: 1.0,
            line_mm: 1.0,
            slots: None,
            nozzles: None,
        };
        let pipeline_config = config.map_or(Ok(free_flow), |config| {
            config.build_pipeline_config(capture.sensor().sample_count)
        })?;
        // A capture has no encoder or pulse data, but a recording stores its slot offset.
        let offset_mm = |slots: Slots| capture.slot_offset_mm().unwrap_or(slots.offset_mm);
        let slots = pipeline_config.slots.map(|slots| Slots {
            pulse: false,
            offset_mm: offset_mm(slots),
            ..slots
        });
        let band_mode = if saves_cubes { BandMode::Cubes } else { BandMode::RecipeBands };
        let second_config = config
            .filter(|_| recipe.second_camera.is_some())
            .and_then(LineConfig::build_second_camera_config);
        let mut second_capture = None;
        let mut second_calibration = None;
        if let Some(config) = &second_config
            && let Some(geometry) = config.get_second_camera_geometry()
        {
            let capture = capture.open_second(config.camera.lines_per_second)?;
            let calibration = build_camera_calibration(&capture, Some(config))?;
            second_calibration = Some(SecondCameraCalibration { calibration, geometry });
            second_capture = Some(capture);
        }
        let stages = RecipeStages::new(
            recipe,
            &build_camera_calibration(capture, config)?,
            second_calibration.as_ref(),
            band_mode,
        )?;
        let mut pipeline = Pipeline::new(
            stages,
            PipelineConfig { tracking_mode: TrackingMode::Timed, slots, ..pipeline_config },
            EjectionMode::DryRun,
        );
        let second_camera = second_capture
            .zip(pipeline.take_second_line_buffer())
            .map(|(capture, buffer)| SecondCamera { capture, buffer });
        Ok(Self {
            pipeline,
            stopwatch: Clock::start(),
            batch: Vec::new(),
            latency: LatencyHistogram::default(),
            second_camera,
        })
    }

    /// Processes the capture, and passes each record and cube to `sink`.
    ///
    /// `should_continue` receives the counters every `PROGRESS_INTERVAL_LINES` lines. The camera
    /// and each of `models` have a thread. The batches do not depend on the number of models.
    pub fn run(
        mut self,
        camera: &mut dyn Camera,
        models: Vec<impl Classifier>,
        sink: OutputSink<'_>,
        should_continue: &mut dyn FnMut(&SortCounters) -> bool,
    ) -> Result<ReplayTotals> {
        camera.start(HostTime::ZERO, ClockMode::Virtual)?;
        if let Some(second_camera) = &mut self.second_camera {
            second_camera.capture.start(HostTime::ZERO, ClockMode::Virtual)?;
        }
        let target_line_count =
            TARGET_BLOCK_SAMPLES / self.pipeline.take_line_buffer().element_count();
        let lines_per_block =
            if get_core_count() == 1 { 1 } else { target_line_count.clamp(1, MAX_BLOCK_LINES) };
        thread::scope(|scope| {
            let mut reader =
                OrderedWorkerPool::new(scope, [|block: &mut LineBlock| block.fill(camera)]);
            let create_worker = |mut model| {
                move |batch: &mut Vec<InferenceRequest>| Classifier::classify(&mut model, batch)
            };
            let mut inference_pool =
                OrderedWorkerPool::new(scope, models.into_iter().map(create_worker));
            let mut lines = Vec::new();
            'reading: loop {
                while !reader.is_full() {
                    lines.resize_with(lines_per_block, || self.pipeline.take_line_buffer());
                    reader.submit_job(LineBlock {
                        lines: std::mem::take(&mut lines),
                        has_more: Ok(true),
                    });
                }
                let block = reader.receive_job().expect("the reader's queue is full");
                lines = block.lines;
                for line in lines.drain(..) {
                    if line.number.0.is_multiple_of(PROGRESS_INTERVAL_LINES)
                        && !should_continue(self.pipeline.counters())
                    {
                        break 'reading;
                    }
                    self.handle_line(line)?;
                    self.submit_requests(&mut inference_pool);
                    self.emit_outputs(sink)?;
                }
                if !block.has_more? {
                    break;
                }
            }
            self.pipeline.handle_end_of_input(HostTime::ZERO);
            self.submit_requests(&mut inference_pool);
            inference_pool.submit_job(std::mem::take(&mut self.batch));
            while let Some(results) = inference_pool.receive_job() {
                self.handle_inference_results(results);
                self.submit_requests(&mut inference_pool);
            }
            self.pipeline.stop(None);
            self.emit_outputs(sink)
        })?;
        Ok(ReplayTotals {
            counters: *self.pipeline.counters(),
            latency: self.latency,
            elapsed_s: self.stopwatch.now().seconds(),
        })
    }

    fn emit_outputs(&mut self, sink: OutputSink<'_>) -> Result<()> {
        self.pipeline.drain_records().try_for_each(|record| sink(ReplayOutput::Record(record)))?;
        self.pipeline
            .drain_cubes()
            .try_for_each(|(kernel, cube)| sink(ReplayOutput::Cube(kernel, cube)))
    }

    /// Passes `line` to the pipeline, after the second camera's lines that precede it.
    fn handle_line(&mut self, mut line: ScanLine) -> Result<()> {
        while let Some(SecondCamera { mut capture, mut buffer }) =
            self.second_camera.take_if(|camera| camera.capture.next_arrival() <= line.exposed_at)
        {
            if capture.read(&mut buffer)? {
                let buffer = self.pipeline.handle_second_line(buffer, HostTime::ZERO);
                self.second_camera = Some(SecondCamera { capture, buffer });
            }
        }
        line.arrived_at = self.stopwatch.now();
        self.pipeline.handle_line(line, HostTime::ZERO);
        Ok(())
    }

    /// Submits the pipeline's requests in full batches, or singly for a cascade's slow model.
    /// On return, `inference_pool` has capacity for at least one more batch.
    fn submit_requests(
        &mut self,
        inference_pool: &mut OrderedWorkerPool<
            Vec<InferenceRequest>,
            impl FnMut(&mut Vec<InferenceRequest>) + Send,
        >,
    ) {
        while let Some(request) = self.pipeline.pop_inference_request() {
            if request.is_slow {
                inference_pool.submit_job(vec![request]);
            } else {
                self.batch.push(request);
            }
            if self.batch.len() == limits::MAX_BATCH_SIZE {
                inference_pool.submit_job(std::mem::replace(
                    &mut self.batch,
                    Vec::with_capacity(limits::MAX_BATCH_SIZE),
                ));
            }
            if inference_pool.is_full() {
                self.handle_inference_results(
                    inference_pool.receive_job().expect("the inference pool is full"),
                );
            }
        }
    }

    fn handle_inference_results(&mut self, batch: Vec<InferenceRequest>) {
        for request in batch {
            self.latency.record(self.stopwatch.now().duration_since(request.arrival_time));
            self.pipeline.handle_inference_result(request, HostTime::ZERO);
        }
    }
}

fn build_camera_calibration(
    capture: &Capture,
    config: Option<&LineConfig>,
) -> Result<CameraCalibration> {
    let mut sensor = capture.sensor().clone();
    sensor.full_scale = config.and_then(LineConfig::get_full_scale).or(sensor.full_scale);
    Ok(CameraCalibration {
        sensor,
        references: capture.references().clone(),
        scale: config.map(LineConfig::get_scale).or(capture.scale()),
        white_strip: capture
            .resolve_white_strip(config.and_then(|config| config.camera.white_strip))?,
    })
}
