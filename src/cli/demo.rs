//! `seedsort demo`: a simulated line, with its settings and recipe built in.

use std::env;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use seedsort_core::error::{Error, ErrorKind, PathContext, Result, check_range};
use seedsort_core::limits;
use seedsort_io::atomic_write::AtomicDirectory;
use seedsort_io::read_text;
use seedsort_runtime::{ConfigDocument, Outputs, Sorter};
use seedsort_server::{DaemonConfig, web};
use seedsort_store::StateDirectory;
use seedsort_supervisor::{PersistentState, StartMode};

use super::loading::load_configured_recipe;
use super::progress::run_with_progress;
use super::signals::TerminationSignals;
use super::{GlobalOptions, run};

const DEMO_LINE_TOML: &str = include_str!("../../demo/line.toml");
const DEMO_RECIPE_TOML: &str = include_str!("../../demo/recipe/recipe.toml");
const DEMO_MODEL_ONNX: &[u8] = include_bytes!("../../demo/recipe/model.onnx");

/// Arguments of `seedsort demo`.
#[derive(clap::Args)]
pub struct DemoArgs {
    /// Duration of the seed feed [default: until Ctrl-C on a terminal, otherwise 10]
    #[arg(long, value_name = "N")]
    seconds: Option<f64>,
    /// Random seed for the kernels and the noise [default: simulator.seed, or 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run in virtual time, as fast as the computer allows
    #[arg(long)]
    fast: bool,
    /// Configuration whose keys override the demo's defaults
    #[arg(long, value_name = "line.toml")]
    config: Option<PathBuf>,
    /// Write a table with one row per kernel
    #[arg(long, value_name = "OUT.csv")]
    kernels: Option<PathBuf>,
}

impl DemoArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        let is_interactive = !self.fast && !options.json && io::stdout().is_terminal();
        let duration_s = self.seconds.or((!is_interactive).then_some(10.0));
        check_range("--seconds", duration_s.unwrap_or(1.0), 0.001, 1e7)?;
        let temporary_directory = tempfile::Builder::new()
            .prefix("seedsort-demo-")
            .tempdir()
            .with_write_context(&env::temp_dir())?;
        let config = self.build_line_config(temporary_directory.path())?;
        let line_config = &config.line;
        let recipe = load_configured_recipe(line_config)?;
        let sorter = Sorter::new(
            line_config,
            &recipe,
            options.load_model(&recipe, Some(line_config))?,
            duration_s,
        )?;
        let table = sorter.create_kernel_table(self.kernels)?;
        if !self.fast {
            let state_directory = StateDirectory::open(temporary_directory.path())?;
            return options.report_summary(run::run_daemon(
                sorter,
                &config,
                table,
                state_directory,
                PersistentState::default(),
            )?);
        }
        if let Err(error) = sorter.budget.check_limits() {
            tracing::warn!("in real time this line would be refused: {error}");
        }
        let signals = TerminationSignals::register();
        let mut outputs = Outputs { table, cubes: None };
        let summary = run_with_progress(sorter.get_line_count(), |report_progress| {
            sorter.run_in_virtual_time(
                &mut |record| outputs.write_record(&record),
                &mut |controller| {
                    signals.forward_shutdown(controller);
                    report_progress(controller.counters());
                },
            )
        })?;
        outputs.publish()?;
        options.report_summary(summary)
    }

    /// Builds the demo's configuration. Unless it names a recipe, the built-in recipe is saved in
    /// `temporary_directory`.
    fn build_line_config(&self, temporary_directory: &Path) -> Result<DaemonConfig> {
        let mut config = load_demo_config(self.config.as_deref(), self.seed)?;
        let DaemonConfig { line: line_config, services } = &mut config;
        if line_config.recipe_path.is_none() {
            let path = std::path::absolute(temporary_directory.join("simulated-maize"))
                .with_write_context(temporary_directory)?;
            save_recipe(&path)?;
            line_config.recipe_path = Some(path);
        }
        services.web.get_or_insert_with(|| web::WebConfig {
            listen: ([127, 0, 0, 1], 0).into(),
            ..Default::default()
        });
        if !line_config.is_simulated() {
            let cause = "the demo's camera and ejector must both be the simulator";
            return Err(Error::new(
                ErrorKind::InvalidConfig,
                cause,
                "use `seedsort run` for this line",
            )
            .at(&line_config.path));
        }
        if self.fast {
            line_config.plc = None;
        }
        // Wait for a start command only if a PLC is configured.
        if line_config.plc.is_none() {
            line_config.start = StartMode::Auto;
        }
        Ok(config)
    }
}

pub(super) fn save_recipe(path: &Path) -> Result<()> {
    let directory = AtomicDirectory::create(path)?;
    directory.write_file("recipe.toml", DEMO_RECIPE_TOML)?;
    directory.write_file("model.onnx", DEMO_MODEL_ONNX)?;
    directory.publish()
}

/// Loads the built-in configuration, with overrides from `config_path` and `seed`.
pub(super) fn load_demo_config(
    config_path: Option<&Path>,
    seed: Option<u64>,
) -> Result<DaemonConfig> {
    let mut defaults: toml::Table = DEMO_LINE_TOML.parse().expect("the demo's line is TOML");
    defaults.remove("recipe");
    let overrides =
        config_path.map(|path| read_text(path, limits::MAX_CONFIG_BYTES)).transpose()?;
    let path = config_path.unwrap_or(Path::new("the demo's line"));
    let document =
        ConfigDocument::merge(&[&defaults.to_string(), &overrides.unwrap_or_default()], path)?;
    let mut config = DaemonConfig::parse(&document)?;
    config.line.simulator.seed = seed.unwrap_or(config.line.simulator.seed);
    Ok(config)
}
