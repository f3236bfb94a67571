//! The `[store]` section of the configuration.

use std::path::PathBuf;

use seedsort_core::error::{Result, check_range};
use serde::Deserialize;

/// The `[store]` section.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct StoreConfig {
    /// Path of the SQLite database. `None` selects the default location.
    pub path: Option<PathBuf>,
    /// Maximum number of lots retained. Retention is by count, not by age, so that a wrong clock
    /// deletes nothing.
    pub(crate) keep_lots: u32,
    /// Maximum number of rows in each of the `counts`, `alarms`, `changes` and `lane_tests` tables.
    pub(crate) keep_rows: u32,
    /// Free disk space, in MB, below which the `disk` alarm is raised.
    pub warn_free_mb: u32,
}

impl Default for StoreConfig {
    fn default() -> Self {
        Self { path: None, keep_lots: 100_000, keep_rows: 2_000_000, warn_free_mb: 500 }
    }
}

impl StoreConfig {
    /// Fails if `keep_lots` < 1 or `keep_rows` < 10.
    pub fn validate(&self) -> Result<()> {
        check_range("store.keep_lots", self.keep_lots, 1, u32::MAX)?;
        check_range("store.keep_rows", self.keep_rows, 10, u32::MAX)
    }
}
