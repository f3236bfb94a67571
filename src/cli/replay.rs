//! `seedsort replay`: runs a capture through the pipeline at full speed.

use std::path::PathBuf;

use seedsort_core::error::Result;
use seedsort_core::recipe::Sensitivity;
use seedsort_devices::camera::{Camera, Capture, CaptureFiles, CaptureImage};
use seedsort_inference::{Engine, Model};
use seedsort_io::envi::locate_capture;
use seedsort_runtime::{CubeDirectory, KernelTable, LineConfig, Outputs, RunSummary};

use super::GlobalOptions;
use super::loading::{load_line_config, load_selected_recipe};
use super::progress::run_with_progress;
use super::signals::TerminationSignals;

/// Arguments of `seedsort replay`.
#[derive(clap::Args)]
pub struct ReplayArgs {
    /// An ENVI header, its data file, or a capture directory
    capture: PathBuf,
    /// Recipe directory [default: the recipe in --config]
    #[arg(long, value_name = "DIR", required_unless_present = "config")]
    recipe: Option<PathBuf>,
    /// Line configuration to take the slots and scale from
    #[arg(long, value_name = "line.toml")]
    config: Option<PathBuf>,
    /// Write a table with one row per kernel
    #[arg(long, value_name = "OUT.csv")]
    kernels: Option<PathBuf>,
    /// Save each kernel as an ENVI reflectance cube, in a new or empty directory
    #[arg(long, value_name = "DIR")]
    cubes: Option<PathBuf>,
    /// Sensitivity from 0 to 100, as on the operator's slider
    #[arg(long, value_name = "N", default_value_t = 50)]
    sensitivity: u8,
    /// The white reference [default: the one beside the capture]
    #[arg(long, value_name = "CAPTURE")]
    white: Option<PathBuf>,
    /// The dark reference [default: the one beside the capture]
    #[arg(long, value_name = "CAPTURE")]
    dark: Option<PathBuf>,
    /// The capture is already calibrated [default: if it has a reflectance scale factor, or is
    /// floating-point without references]
    #[arg(long, conflicts_with_all = ["white", "dark"])]
    reflectance: bool,
}

impl ReplayArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        let line_config = self.config.as_deref().map(load_line_config).transpose()?;
        let mut recipe = load_selected_recipe(self.recipe.as_deref(), line_config.as_ref())?;
        recipe.require_decision()?;
        Sensitivity::new(self.sensitivity)?.adjust_recipe(&mut recipe);
        let line_rate =
            line_config.as_ref().map_or(1.0, |line_config| line_config.camera.lines_per_second);
        let files = self.resolve_capture_files(line_config.as_ref());
        let image = CaptureImage::open(&files, self.reflectance)?;
        let mut capture = Capture::from_image(image, line_rate, 1)?;
        let engine = Engine::select(options.resolve_engine(line_config.as_ref()))?;
        let models = Model::load_per_core(&recipe, engine, usize::MAX)?;

        let mut input_paths = recipe.get_file_paths();
        input_paths.extend(capture.files().iter().chain(&self.config).cloned());
        let signals = TerminationSignals::register();
        let cubes = self
            .cubes
            .map(|path| CubeDirectory::create(&path, &capture.sensor().wavelengths))
            .transpose()?;
        let table = self.kernels.map(|path| {
            KernelTable::create(&path, !recipe.decision.grades.is_empty(), &input_paths)
        });
        let mut outputs = Outputs { table: table.transpose()?, cubes };
        let replay = seedsort_runtime::Replay::new(
            &capture,
            &recipe,
            line_config.as_ref(),
            outputs.cubes.is_some(),
        )?;
        let seedsort_runtime::ReplayTotals { counters, latency, elapsed_s } =
            run_with_progress(capture.line_count(), |report_progress| {
                let mut should_continue = |counters: &_| {
                    report_progress(counters);
                    signals.count() == 0
                };
                replay.run(
                    &mut capture,
                    models,
                    &mut |output| outputs.write_output(output),
                    &mut should_continue,
                )
            })?;
        signals.check_not_interrupted()?;
        outputs.publish()?;
        options.report_summary(RunSummary::new(counters, false, elapsed_s, engine, latency))
    }

    /// Returns the capture and reference paths. The references in `line_config` apply only if its
    /// `camera.path` is the same capture.
    fn resolve_capture_files(&self, line_config: Option<&LineConfig>) -> CaptureFiles {
        let resolve_data_path =
            |path: &PathBuf| locate_capture(path).ok()?.data.canonicalize().ok();
        let configured_files = line_config
            .and_then(|line_config| line_config.camera.get_capture_files())
            .filter(|configured_files| {
                resolve_data_path(&configured_files.capture) == resolve_data_path(&self.capture)
            });
        let configured_white = configured_files.and_then(|files| files.white.clone());
        let configured_dark = configured_files.and_then(|files| files.dark.clone());
        CaptureFiles {
            capture: self.capture.clone(),
            white: self.white.clone().or(configured_white),
            dark: self.dark.clone().or(configured_dark),
        }
    }
}
