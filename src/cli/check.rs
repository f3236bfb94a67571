//! `seedsort check`: performs the startup validation of `run`, without sorting.

use std::fmt;
use std::path::PathBuf;

use seedsort_core::error::Result;
use seedsort_inference::Engine;
use seedsort_runtime::{LatencyBudget, Sorter};
use seedsort_server::DaemonConfig;
use seedsort_store::state::read_state;
use serde::Serialize;

use super::GlobalOptions;
use super::loading::load_configured_recipe;

/// Arguments of `seedsort check`.
#[derive(clap::Args)]
pub struct CheckArgs {
    /// Line configuration file
    #[arg(long, value_name = "line.toml")]
    config: PathBuf,
}

#[derive(Serialize)]
struct CheckReport<'a> {
    ok: bool,
    engine: Engine,
    #[serde(flatten)]
    budget: &'a LatencyBudget,
}

impl CheckArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        let config = DaemonConfig::load(&self.config)?;
        config.validate_services()?;
        let line_config = config.line;
        let recipe_override =
            line_config.get_recipe_override(&read_state(&line_config.get_state_directory())?);
        let recipe = load_configured_recipe(&line_config)?;
        let sorter = Sorter::new(
            &line_config,
            &recipe,
            options.load_model(&recipe, Some(&line_config))?,
            None,
        )?;
        let budget = &sorter.budget;
        options.print_result(&CheckReport {
            ok: budget.check_limits().is_ok(),
            engine: sorter.engine(),
            budget,
        })?;
        budget.check_limits()?;
        sorter.controller.check_references()?;
        let mut other_recipes =
            line_config.list_recipe_paths().into_iter().skip(1).chain(recipe_override);
        other_recipes.try_for_each(|path| sorter.check_recipe(&path))
    }
}

impl fmt::Display for CheckReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}{:<12}{:>9}", self.budget, "engine", self.engine.to_string())?;
        writeln!(f, "\nThis line {} sort in time.", if self.ok { "can" } else { "cannot" })
    }
}
