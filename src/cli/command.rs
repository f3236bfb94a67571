//! The top-level syntax, and the dispatch to each command's module.

use clap::{CommandFactory, Parser, Subcommand};
use seedsort_core::error::Result;

use super::{
    GlobalOptions, account, bench, calibrate, check, commission, control, demo, extract,
    generate_docs, init, inspect, lots, predict, quantize, replay, run, simulate, train,
};

/// Sorts seed on a belt: hyperspectral camera lines in, timed air blasts out
#[derive(Parser)]
#[command(name = "seedsort", version)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub options: GlobalOptions,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Sort simulated seed on a simulated line; needs no configuration
    Demo(demo::DemoArgs),
    /// Run a line until a signal is received or its capture ends
    Run(run::RunArgs),
    /// Send a command to a line that is running on this computer
    Control(control::ControlArgs),
    /// List a line's lots
    Lots(lots::LotsArgs),
    /// Show or save one lot's record
    Report(lots::ReportArgs),
    /// Add, remove or list the accounts of a line's web interface
    Account(account::AccountArgs),
    /// Validate a line, time its model and link, and print the latency budget
    Check(check::CheckArgs),
    /// Measure the line rate and belt speed that this computer sustains with a recipe
    Bench(bench::BenchArgs),
    /// Sort a capture at full speed, without deadlines or ejection
    Replay(replay::ReplayArgs),
    /// Describe a capture, table, model or recipe
    Inspect(inspect::InspectArgs),
    /// Extract one table row per kernel from captures, and save images with the kernels numbered
    Extract(extract::ExtractArgs),
    /// Train a recipe from a table, or from one directory of captures per class
    Train(Box<train::TrainArgs>),
    /// Apply a recipe to a table or a directory, and score it if there are labels
    Predict(predict::PredictArgs),
    /// Quantize a copy of a recipe to int8, and list the decisions that change
    Quantize(quantize::QuantizeArgs),
    /// Save a capture of simulated seed, with its references
    Simulate(simulate::SimulateArgs),
    /// Write a commented line.toml template
    Init(init::InitArgs),
    /// Acquire the camera's dark and white references
    Calibrate(calibrate::CalibrateArgs),
    /// Set up a new line: find the camera, focus it, and measure the geometry
    Commission(commission::CommissionArgs),
    /// Print a shell completion script
    Completions(generate_docs::CompletionsArgs),
    /// Write the man pages
    Man(generate_docs::ManArgs),
}

impl Command {
    /// Runs the command, and prints its result.
    pub fn execute(self, options: &GlobalOptions) -> Result<()> {
        if matches!(self, Self::Run(_) | Self::Check(_)) {
            seedsort_inference::probe::enable_for_simple_models();
        }
        match self {
            Self::Demo(demo) => demo.execute(options),
            Self::Run(run) => run.execute(options),
            Self::Control(control) => control.execute(options),
            Self::Lots(lots) => lots.execute(options),
            Self::Report(report) => report.execute(options),
            Self::Account(account) => account.execute(options),
            Self::Check(check) => check.execute(options),
            Self::Bench(bench) => bench.execute(options),
            Self::Quantize(quantize) => quantize.execute(options),
            Self::Replay(replay) => replay.execute(options),
            Self::Inspect(inspect) => inspect.execute(options),
            Self::Extract(extract) => extract.execute(options),
            Self::Train(train) => train.execute(options),
            Self::Predict(predict) => predict.execute(options),
            Self::Simulate(simulate) => simulate.execute(options),
            Self::Init(init) => init.execute(options),
            Self::Calibrate(calibrate) => calibrate.execute(options),
            Self::Commission(commission) => commission.execute(options),
            Self::Completions(completions) => completions.execute(Cli::command()),
            Self::Man(man) => man.execute(Cli::command()),
        }
    }
}
