//! Paths of the files that accompany an extracted table.

use std::path::{Path, PathBuf};

/// Returns the directory in which `extract` writes a table's images and detection settings.
pub fn get_sidecar_directory(table_path: &Path) -> PathBuf {
    table_path.with_extension("kernels")
}

/// Name of the file in the sidecar directory that holds the `DetectionConfig`.
pub const DETECTION_CONFIG_FILE: &str = "segment.toml";
