//! Released names never change: commands, flags, keys, columns, routes, metrics, tags and registers.
//!
//! Each test lists the current names and compares them with a snapshot in
//! `tests/formats/released-names`. A new name passes, and a missing one fails.
//! `APPEND_RELEASED_NAMES=1 cargo test released_names` adds the current names to the snapshots, and
//! never removes one. `RELEASED_NAMES_CHECKOUT` selects another checkout for the tests that read
//! source files.

mod command_line;
mod daemon;
mod data_commands;
mod plant;
mod serde_types;
mod snapshot;
