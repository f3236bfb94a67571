//! What a recipe records about the data on which it was trained.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The `[training_data]` section.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrainingData {
    /// The number of training rows.
    #[serde(rename = "rows")]
    pub row_count: usize,
    /// Whether the rows came from a table of unknown unit. A line refuses such a recipe.
    #[serde(rename = "unknown_unit", default)]
    pub is_unit_unknown: bool,
    /// Truncated hashes of the training spectra, or of a subset of them.
    #[serde(default)]
    pub row_hashes: BTreeSet<String>,
}
