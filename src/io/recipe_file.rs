//! Reads recipes from the file system.

use std::path::{Path, PathBuf};

use seedsort_core::error::Result;
use seedsort_core::limits;
use seedsort_core::recipe::{DetectionConfig, Recipe};

use crate::file::read_text;

/// Loads the recipe at `path`, a directory or a `recipe.toml`, and its cascade's second stage.
pub fn load_recipe(path: &Path) -> Result<Recipe> {
    let mut recipe = load_stage(path)?;
    if let Some(slow_stage_path) = recipe.get_slow_stage_path() {
        load_stage(&slow_stage_path)
            .and_then(|slow_stage| recipe.set_slow_stage(slow_stage))
            .map_err(|error| error.at(&recipe.path))?;
    }
    Ok(recipe)
}

/// Loads only the sections that detect kernels, from a recipe directory or a TOML file.
pub fn load_detection_config(path: &Path) -> Result<DetectionConfig> {
    let file = resolve_recipe_file(path);
    DetectionConfig::parse(&read_text(&file, limits::MAX_CONFIG_BYTES)?)
        .map_err(|error| error.at(&file))
}

/// Returns the canonical path of the recipe's TOML file, which identifies the recipe.
pub fn canonicalize_recipe_path(path: &Path) -> PathBuf {
    let file = resolve_recipe_file(path);
    file.canonicalize().unwrap_or(file)
}

fn resolve_recipe_file(path: &Path) -> PathBuf {
    if path.is_dir() { path.join("recipe.toml") } else { path.to_owned() }
}

fn load_stage(path: &Path) -> Result<Recipe> {
    let file = resolve_recipe_file(path);
    Recipe::parse(&read_text(&file, limits::MAX_CONFIG_BYTES)?, &file)
}
