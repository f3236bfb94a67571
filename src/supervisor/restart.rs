//! The controller state that must survive a restart, apart from the fault and the lot.

use serde::{Deserialize, Serialize};

use super::StopReason;

/// Controller state that is saved in the state file and restored by the next run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RestartState {
    /// Whether the daemon was still running when this was saved. Indicates an unclean exit on load.
    pub(crate) running: bool,
    /// The reason for an active hold.
    pub(crate) hold: Option<StopReason>,
    /// Whether maintenance mode is on.
    pub maintenance: bool,
    /// Whether the dry run was enabled by a command rather than by the configuration.
    pub dry_run: bool,
    /// Belt length that an unclean exit adds to the lot's `unsorted_mm`. `None` on an empty belt.
    pub loaded_mm: Option<f64>,
}
