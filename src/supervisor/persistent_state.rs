//! The state that survives a restart, as `state.json` stores it.

use std::path::PathBuf;

use seedsort_core::recipe::Sensitivity;
use serde::{Deserialize, Serialize};

use super::{Lot, RestartState, StopReason};

/// The contents of `state.json`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PersistentState {
    /// The latched fault, if any.
    pub fault: Option<StopReason>,
    /// The current lot and its counters.
    pub lot: Lot,
    /// The recipe selected by a command. `None` uses the one in `line.toml`.
    pub recipe: Option<RecipeOverride>,
    /// Cumulative number of openings, by valve index.
    pub valve_cycles: Vec<u64>,
    /// The sensitivity set by a command, if any.
    pub sensitivity: Option<SensitivityOverride>,
    /// The learned normal range of the reject rate, if any.
    pub normal_reject_rate: Option<LearnedRejectBand>,
    /// Hold, mode and shutdown state that the next start restores.
    #[serde(flatten)]
    pub restart: RestartState,
}

/// The learned normal range of the lot's reject rate. It is valid until the recipe changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LearnedRejectBand {
    /// Lower and upper limit of the reject rate, as fractions.
    pub limits: [f64; 2],
    /// SHA-256 of the recipe that the limits apply to.
    pub recipe_sha256: String,
}

/// A sensitivity set by a command. It is valid until the recipe changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SensitivityOverride {
    /// The requested sensitivity.
    pub value: Sensitivity,
    /// SHA-256 of the recipe that `value` applies to.
    pub recipe_sha256: String,
}

/// A recipe selected by a command. It is valid while `line.toml` still names `configured_path`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RecipeOverride {
    /// Path of the selected recipe.
    pub path: PathBuf,
    /// Path of the recipe that `line.toml` named at the time of the selection.
    #[serde(rename = "in_place_of")]
    pub configured_path: PathBuf,
}
