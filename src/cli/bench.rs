//! `seedsort bench`: measures the line rate and belt speed that this computer sustains.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use seedsort_core::error::{Error, ErrorKind, Result, bail, check_range};
use seedsort_core::limits;
use seedsort_core::recipe::Scale;
use seedsort_core::units::to_f64;
use seedsort_devices::camera::{Capture, CaptureFiles};
use seedsort_devices::simulator::save_pattern;
use seedsort_inference::Engine;
use seedsort_runtime::{InferenceTiming, LatencyHistogram, LineConfig, ThroughputSearch};
use serde::Serialize;
use tracing::subscriber::{NoSubscriber, with_default};

use super::GlobalOptions;
use super::loading::{load_line_config, load_selected_recipe};
use super::progress::create_bar;
use super::signals::TerminationSignals;

/// Recommended fraction of the maximum rate. The remainder is headroom for a fuller belt, the
/// camera driver, the web server and disk writes.
const DERATING_FACTOR: f64 = 0.6;
const DEFAULT_SCALE: Scale = Scale { pixel_mm: 0.5, line_mm: 0.5 };

/// Arguments of `seedsort bench`.
#[derive(clap::Args)]
pub struct BenchArgs {
    /// Capture with a representative belt occupancy [default: the line's capture, or synthetic
    /// discs at 25% coverage]
    capture: Option<PathBuf>,
    /// Recipe directory [default: the recipe in --config]
    #[arg(long, value_name = "DIR", required_unless_present = "config")]
    recipe: Option<PathBuf>,
    /// Line configuration to take the scale, engine and [realtime] from. Its camera and valves are
    /// not opened.
    #[arg(long, value_name = "line.toml")]
    config: Option<PathBuf>,
    /// Width of the synthetic belt
    #[arg(long, value_name = "N", default_value_t = 640, conflicts_with = "capture")]
    pixels: usize,
    /// Duration of the trial at each rate
    #[arg(long, value_name = "N", default_value_t = 1.0)]
    seconds: f64,
}

#[derive(Serialize)]
struct BenchReport {
    top_lines_per_second: f64,
    lines_per_second: f64,
    line_mm: f64,
    belt_speed_mm_s: f64,
    kernels_per_second: f64,
    latency_us: LatencyHistogram,
    us_per_kernel: f64,
    us_per_kernel_alone: f64,
    engine: Engine,
    rewritten: bool,
    cores: usize,
    #[serde(rename = "made_up_belt")]
    is_synthetic_belt: bool,
}

impl BenchArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        check_range("--seconds", self.seconds, 0.1, 3_600.0)?;
        let line_config = self.config.as_deref().map(load_line_config).transpose()?;
        let recipe = load_selected_recipe(self.recipe.as_deref(), line_config.as_ref())?;
        if recipe.second_camera.is_some() {
            bail!(
                InvalidRecipe,
                "the recipe needs two cameras, and `bench` plays one",
                "time it with `replay` and `check`"
            );
        }
        let mut model = options.load_model(&recipe, line_config.as_ref())?;
        let [us_per_kernel, us_per_kernel_alone] = [limits::MAX_BATCH_SIZE, 1].map(|batch_size| {
            InferenceTiming::measure_us_per_kernel(&mut model, &recipe, batch_size)
        });

        let to_capture_files = |capture| CaptureFiles { capture, white: None, dark: None };
        let capture_files = self.capture.map(to_capture_files).or(line_config
            .as_ref()
            .and_then(|line_config| line_config.camera.get_capture_files())
            .cloned());
        let capture_scale = capture_files
            .as_ref()
            .map(|files| Capture::open(files, 1.0, 1))
            .transpose()?
            .and_then(|capture| capture.scale());
        let scale = line_config
            .as_ref()
            .map(LineConfig::get_scale)
            .or(capture_scale)
            .or(recipe.scale)
            .unwrap_or(DEFAULT_SCALE);
        let signals = TerminationSignals::register();
        let is_synthetic_belt = capture_files.is_none();
        let temporary_directory = tempfile::tempdir().map_err(|source| {
            Error::from_source(
                ErrorKind::Io,
                "a temporary directory cannot be created",
                source,
                "set TMPDIR to a writable directory",
            )
        })?;
        if is_synthetic_belt {
            save_pattern(&recipe, self.pixels, scale, temporary_directory.path())?;
        }
        let search = ThroughputSearch {
            recipe: &recipe,
            engine: model.engine(),
            capture: capture_files
                .unwrap_or(to_capture_files(temporary_directory.path().to_owned())),
            scale,
            realtime: line_config.map(|line_config| line_config.realtime).unwrap_or_default(),
            inference_time: Duration::from_secs_f64(us_per_kernel_alone / 1e6),
            min_trial_duration: Duration::from_secs_f64(self.seconds),
        };
        let bar = create_bar(None);
        let before_trial = |line_rate: f64| {
            bar.set_message(format!("trying {line_rate:.0} lines a second"));
            signals.check_not_interrupted()
        };
        // Disable logging, because each failed trial would log its faults.
        let max_line_rate =
            with_default(NoSubscriber::new(), || search.find_max_line_rate(&before_trial))?.floor();
        let line_rate = (DERATING_FACTOR * max_line_rate).floor();
        let trial = with_default(NoSubscriber::new(), || search.run_trial(line_rate))?;
        drop(bar);
        if trial.latency_us.quantile(1.0).is_zero() {
            bail!(
                InvalidRecipe,
                "the recipe found no kernels to classify on this belt",
                "give a capture of the seed that it is for"
            );
        }
        options.print_result(&BenchReport {
            top_lines_per_second: max_line_rate,
            lines_per_second: line_rate,
            line_mm: scale.line_mm,
            belt_speed_mm_s: (line_rate * scale.line_mm).floor(),
            kernels_per_second: (line_rate * to_f64(trial.counters.kernels)
                / to_f64(trial.counters.lines))
            .floor(),
            latency_us: trial.latency_us,
            us_per_kernel,
            us_per_kernel_alone,
            engine: search.engine,
            rewritten: model.is_rewritten(),
            cores: search.realtime.core_count(),
            is_synthetic_belt,
        })
    }
}

impl fmt::Display for BenchReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            top_lines_per_second,
            line_mm,
            us_per_kernel,
            us_per_kernel_alone,
            engine,
            cores: core_count,
            ..
        } = self;
        let input_description =
            if self.is_synthetic_belt { "a synthetic belt at 25% coverage" } else { "the capture" };
        let rewrite_note = if self.rewritten { ", rewritten" } else { "" };
        writeln!(
            f,
            "line rate     {} a second; on {core_count} cores it fell behind above {top_lines_per_second}",
            self.lines_per_second
        )?;
        writeln!(f, "belt speed    {} mm/s, at {line_mm:.3} mm a line", self.belt_speed_mm_s)?;
        writeln!(f, "kernels       {} a second, on {input_description}", self.kernels_per_second)?;
        self.latency_us.fmt(f)?;
        writeln!(
            f,
            "model, us     {us_per_kernel:.1} a kernel in a batch, and {us_per_kernel_alone:.1} alone, on {engine}{rewrite_note}"
        )?;
        writeln!(
            f,
            "\nThat is the computer's limit. `seedsort check` adds those of the valves and their distance."
        )
    }
}
