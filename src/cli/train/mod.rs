//! `seedsort train`: trains a recipe and writes its report, from a table or from captures.

mod args;
mod decision_args;
mod execute;
mod report;

pub use args::TrainArgs;
