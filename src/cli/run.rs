//! `seedsort run`: the daemon.

use std::path::PathBuf;

use seedsort_core::error::Result;
use seedsort_io::recipe_file::load_recipe;
use seedsort_runtime::{KernelTable, RunSummary, Sorter};
use seedsort_server::{Daemon, DaemonConfig};
use seedsort_store::StateDirectory;
use seedsort_supervisor::PersistentState;

use super::GlobalOptions;
use super::loading::load_configured_recipe;
use super::progress::run_with_progress;
use super::signals::TerminationSignals;

/// Arguments of `seedsort run`.
#[derive(clap::Args)]
pub struct RunArgs {
    /// Line configuration file
    #[arg(long, value_name = "line.toml")]
    config: PathBuf,
    /// Write one row per kernel when its outcome is final. An existing file is renamed to OUT.N.csv
    #[arg(long, value_name = "OUT.csv")]
    kernels: Option<PathBuf>,
    /// Classify and count kernels without firing the valves
    #[arg(long)]
    dry_run: bool,
}

impl RunArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        let mut config = DaemonConfig::load(&self.config)?;
        config.line.dry_run |= self.dry_run;
        let line_config = &config.line;
        let state_directory = StateDirectory::open(&line_config.get_state_directory())?;
        let persistent_state = state_directory.load()?;
        let recipe = match line_config.get_recipe_override(&persistent_state) {
            Some(path) => {
                tracing::info!("recipe: {}, as last selected by a command", path.display());
                let remedy =
                    "restore it, or delete `recipe` from state.json in the line's state directory";
                load_recipe(&path).map_err(|error| error.wrap(remedy).at(&path))?
            }
            None => load_configured_recipe(line_config)?,
        };
        let sorter = Sorter::new(
            line_config,
            &recipe,
            options.load_model(&recipe, Some(line_config))?,
            None,
        )?;
        sorter.budget.check_limits()?;
        if !line_config.ejector.device.has_feed_permit() {
            tracing::warn!("with no ejector.first_signal_coil, a fault cannot stop the feeder");
        }
        let table =
            sorter.create_kernel_table(self.kernels)?.map(KernelTable::preserve_previous_rows);
        options.report_summary(run_daemon(
            sorter,
            &config,
            table,
            state_directory,
            persistent_state,
        )?)
    }
}

/// Runs `sorter` in real time with its servers, until its input ends or a signal stops it.
pub(super) fn run_daemon(
    mut sorter: Sorter,
    config: &DaemonConfig,
    table: Option<KernelTable>,
    state_directory: StateDirectory,
    persistent_state: PersistentState,
) -> Result<RunSummary> {
    let signals = TerminationSignals::register();
    let mut daemon = Daemon::start(&mut sorter, config, state_directory, persistent_state)?;
    let summary = run_with_progress(sorter.get_line_count(), |report_progress| {
        sorter.run(table, &mut |controller| {
            signals.forward_shutdown(controller);
            daemon.observe(controller);
            report_progress(controller.counters());
        })
    });
    let shutdown_result = daemon.shut_down();
    let mut summary = summary?;
    match (&summary.fault, shutdown_result) {
        (Some(_), Err(error)) => tracing::error!("{error}"),
        (None, Err(error)) => summary.fault = Some(error),
        (_, Ok(())) => {}
    }
    Ok(summary)
}
