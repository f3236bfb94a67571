//! The options that every command accepts.

use std::fmt::Display;
use std::path::PathBuf;

use seedsort_core::error::Result;
use seedsort_core::recipe::Recipe;
use seedsort_inference::{Engine, Model};
use seedsort_runtime::{LineConfig, RunSummary};
use serde::Serialize;

use super::enum_parser::create_enum_parser;
use super::output::write_stdout;

#[derive(clap::Args)]
pub(super) struct GlobalOptions {
    /// Print one JSON object instead of a table
    #[arg(long, global = true)]
    pub json: bool,
    /// Inference engine [default: ort if its library is found]
    #[arg(long, global = true, value_parser = create_enum_parser::<Engine>())]
    pub engine: Option<Engine>,
    /// On failure, also write the error as JSON to this new file
    #[arg(long, global = true, value_name = "FILE")]
    pub error_file: Option<PathBuf>,
}

impl GlobalOptions {
    /// Returns `--engine` if it is set, and otherwise the `engine` key of `line_config`.
    pub fn resolve_engine(&self, line_config: Option<&LineConfig>) -> Option<Engine> {
        self.engine.or(line_config.and_then(|line_config| line_config.engine))
    }

    /// Loads the model of `recipe` on the engine that `resolve_engine` selects.
    pub fn load_model(&self, recipe: &Recipe, line_config: Option<&LineConfig>) -> Result<Model> {
        Model::load(recipe, self.resolve_engine(line_config))
    }

    /// Prints `result` as JSON with `--json`, and otherwise as text.
    pub fn print_result(&self, result: &(impl Serialize + Display)) -> Result<()> {
        let text = if self.json {
            serde_json::to_string(result).expect("results serialise to JSON") + "\n"
        } else {
            result.to_string()
        };
        write_stdout(text.as_bytes())
    }

    /// Prints `summary`, and then returns its fault, if any, as the error.
    pub fn report_summary(&self, summary: RunSummary) -> Result<()> {
        self.print_result(&summary)?;
        summary.fault.map_or(Ok(()), Err)
    }
}
