//! `seedsort simulate`: saves a simulated capture, to try `train` and `replay` without a camera.

use std::fmt;
use std::path::PathBuf;

use seedsort_core::error::{Result, check_range};
use seedsort_core::recipe::Scale;
use seedsort_core::units::{Band, HostTime};
use seedsort_core::vision::{RawSamples, ScanLine};
use seedsort_devices::camera::{Camera, ClockMode};
use seedsort_devices::simulator::{Defect, SharedProcessModel, SimulatedCamera};
use seedsort_io::atomic_write::AtomicDirectory;
use seedsort_io::envi::{CaptureWriter, SECOND_CAMERA_DIRECTORY};
use seedsort_io::grayscale_png;
use serde::Serialize;

use super::signals::TerminationSignals;
use super::{GlobalOptions, demo, progress};

/// Arguments of `seedsort simulate`.
#[derive(clap::Args)]
pub struct SimulateArgs {
    /// Output directory for the capture; must be new or empty
    out: PathBuf,
    /// Duration of the capture. Each second takes 41 MB.
    #[arg(long, value_name = "N", default_value_t = 2.0)]
    seconds: f64,
    /// Random seed for the kernels and the noise [default: simulator.seed, or 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Fraction of bad kernels [default: simulator.bad_share, or 0.15]
    #[arg(long, value_name = "SHARE")]
    bad_share: Option<f64>,
    /// Configuration whose keys override the demo's defaults
    #[arg(long, value_name = "line.toml")]
    config: Option<PathBuf>,
}

#[derive(Serialize)]
struct SimulationReport {
    lines: u64,
    good: u64,
    bad: u64,
}

impl SimulateArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        check_range("--seconds", self.seconds, 0.001, 3_600.0)?;
        let line_config = demo::load_demo_config(self.config.as_deref(), self.seed)?.line;
        let line_rate = line_config.camera.lines_per_second;
        let mut simulator_config = line_config.simulator.clone();
        simulator_config.bad_fraction = self.bad_share.unwrap_or(simulator_config.bad_fraction);
        check_range("--bad-share", simulator_config.bad_fraction, 0.0, 1.0)?;
        let process_model = SharedProcessModel::new(&simulator_config);
        let signals = TerminationSignals::register();
        let duration_s = Some(self.seconds.max(1.0 / line_rate));
        let name = self.out.file_name().map_or("seed".into(), |name| name.to_string_lossy());
        let directory = AtomicDirectory::create_new(&self.out, "simulate")?;
        let compute_scale = |pixel_mm, line_rate: f64| Scale {
            pixel_mm,
            line_mm: simulator_config.speed_mm_s / line_rate,
        };
        let mut first_recorder = CaptureRecorder::new(
            SimulatedCamera::new(process_model.clone(), true, line_rate, duration_s),
            compute_scale(simulator_config.pixel_mm, line_rate),
            directory,
            &name,
        )?;
        first_recorder.writer.white_strip =
            Some(0..simulator_config.white_strip_pixels).filter(|strip| !strip.is_empty());
        let mut second_recorder = None;
        if let Some(second_config) = line_config.build_second_camera_config()
            && let Some(geometry) = simulator_config.second_camera
        {
            let line_rate = second_config.camera.lines_per_second;
            let path = first_recorder.writer.directory.get_temporary_path(SECOND_CAMERA_DIRECTORY);
            second_recorder = Some(CaptureRecorder::new(
                SimulatedCamera::new_second_camera(process_model.clone(), line_rate, duration_s),
                compute_scale(geometry.pixel_mm, line_rate),
                AtomicDirectory::create(&path)?,
                &name,
            )?);
        }

        let bar = progress::create_bar(first_recorder.camera.line_count());
        let mut defect_mask = Vec::new();
        while first_recorder.save_line()? {
            signals.check_not_interrupted()?;
            if let Some(second_recorder) = &mut second_recorder {
                while second_recorder.camera.next_arrival() < first_recorder.camera.next_arrival()
                    && second_recorder.save_line()?
                {}
            }
            if simulator_config.defect == Defect::Spot {
                let start = defect_mask.len();
                defect_mask.resize(start + simulator_config.pixel_count, 0);
                for pixel in first_recorder.camera.spot_pixels() {
                    defect_mask[start + pixel] = u8::MAX;
                }
            }
            bar.inc(1);
        }
        if !defect_mask.is_empty() {
            first_recorder.writer.directory.write_file(
                &format!("{name}.mask.mould.png"),
                grayscale_png::encode_png(&defect_mask, simulator_config.pixel_count),
            )?;
        }
        if let Some(second_recorder) = second_recorder {
            second_recorder.finish()?;
        }
        first_recorder.finish()?;
        let mut process_model = process_model.lock();
        process_model.drain_belt();
        options.print_result(&SimulationReport {
            lines: bar.position(),
            good: process_model.ground_truth.good,
            bad: process_model.ground_truth.bad,
        })
    }
}

/// Writes the scan lines of a simulated camera to a capture.
struct CaptureRecorder {
    camera: SimulatedCamera,
    scale: Scale,
    line: ScanLine,
    writer: CaptureWriter<u16>,
}

impl CaptureRecorder {
    fn new(
        mut camera: SimulatedCamera,
        scale: Scale,
        directory: AtomicDirectory,
        name: &str,
    ) -> Result<Self> {
        camera.start(HostTime::ZERO, ClockMode::Virtual)?;
        let sensor = camera.sensor();
        let references = camera.references();
        let mut writer = CaptureWriter::create(
            directory,
            name,
            &sensor.wavelengths,
            [&references.white, &references.dark],
        )?;
        writer.full_scale = sensor.full_scale;
        let bands: Vec<_> = (0..sensor.wavelengths.len()).map(Band).collect();
        Ok(Self { line: ScanLine::new(sensor, &bands), camera, scale, writer })
    }

    /// Reads and writes one scan line. Returns `false` if the camera has no more lines.
    fn save_line(&mut self) -> Result<bool> {
        if !self.camera.read(&mut self.line)? {
            return Ok(false);
        }
        let RawSamples::U16(samples) = &self.line.counts else {
            unreachable!("a simulated camera has integer samples")
        };
        self.writer.line_writer.write_lines(&samples[..self.line.element_count()]).map(|()| true)
    }

    /// Writes the header, and publishes the capture.
    fn finish(self) -> Result<()> {
        self.writer.finish("Simulated seed", self.scale.pixel_mm, self.scale.line_mm)
    }
}

impl fmt::Display for SimulationReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} lines, with {} good and {} bad kernels", self.lines, self.good, self.bad)
    }
}
