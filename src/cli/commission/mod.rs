//! `seedsort commission`: camera discovery, and guided measurement of the geometry in `line.toml`.

mod args;
mod camera;
mod measurement;
mod terminal_operator;

pub use args::CommissionArgs;
