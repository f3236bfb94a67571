//! Loads the configuration, recipe and camera that a command's arguments name.

use std::path::Path;

use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::recipe::Recipe;
use seedsort_io::recipe_file::load_recipe;
use seedsort_runtime::LineConfig;
use seedsort_runtime::commission::CameraSession;
use seedsort_server::DaemonConfig;
use seedsort_store::StateDirectory;

/// Reads `line.toml`. The servers' sections are validated too, so that every command reports a
/// mistake in them.
pub(super) fn load_line_config(path: &Path) -> Result<LineConfig> {
    Ok(DaemonConfig::load(path)?.line)
}

/// Opens a line's camera. No daemon can start while the returned state directory is held.
pub(super) fn open_camera_session(
    config_path: &Path,
    is_second: bool,
) -> Result<(CameraSession, StateDirectory)> {
    let line_config = load_line_config(config_path)?.select_camera(is_second)?;
    let state_directory = StateDirectory::open(&line_config.get_state_directory())?;
    Ok((CameraSession::open(line_config, &state_directory.load()?)?, state_directory))
}

/// Loads the recipe that the `recipe` key names.
pub(super) fn load_configured_recipe(line_config: &LineConfig) -> Result<Recipe> {
    let create_error = || {
        Error::new(
            ErrorKind::InvalidConfig,
            "it names no recipe",
            "add recipe = \"DIRECTORY\" above the first section",
        )
    };
    load_recipe(
        line_config.recipe_path.as_ref().ok_or_else(|| create_error().at(&line_config.path))?,
    )
}

/// Loads the recipe at `path`, or else that of `line_config`. Clap requires one of the two.
pub(super) fn load_selected_recipe(
    path: Option<&Path>,
    line_config: Option<&LineConfig>,
) -> Result<Recipe> {
    path.map_or_else(
        || load_configured_recipe(line_config.expect("clap requires --recipe or --config")),
        load_recipe,
    )
}
