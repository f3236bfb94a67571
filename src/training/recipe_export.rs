//! Saves a trained recipe with its model and report.

use std::path::Path;

use prost::Message;
use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_io::atomic_write::AtomicDirectory;

use super::decision_options::MODEL_FILE;
use super::report;
use super::samples::Samples;
use super::trained_recipe::{TrainedRecipe, serialize_recipe};

const RECIPE_FILE: &str = "recipe.toml";
const REPORT_FILE: &str = "report.html";
const OUTPUT_FILES: [&str; 3] = [RECIPE_FILE, MODEL_FILE, REPORT_FILE];

impl TrainedRecipe {
    /// Checks that `output_directory` is a writable directory or can be created, and that it
    /// contains none of `OUTPUT_FILES` unless `overwrite` is set.
    pub fn check_output_directory(output_directory: &Path, overwrite: bool) -> Result<()> {
        if output_directory.exists() && !output_directory.is_dir() {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                "it is not a directory",
                "set --out to a directory for the recipe",
            )
            .at(output_directory));
        }
        match OUTPUT_FILES
            .iter()
            .map(|name| output_directory.join(name))
            .find(|path| path.exists() && !overwrite)
        {
            Some(path) => Err(Error::new(
                ErrorKind::AlreadyExists,
                "it exists already",
                "set --out to another directory, or pass --overwrite",
            )
            .at(path)),
            None => AtomicDirectory::create(output_directory).map(drop),
        }
    }

    /// Writes the recipe, model and report to `output_directory`, through a temporary directory.
    pub fn save(&self, samples: &Samples<'_>, output_directory: &Path) -> Result<()> {
        let report = report::render_report(samples, self)?;
        let atomic_directory = AtomicDirectory::create(output_directory)?;
        atomic_directory
            .write_file(RECIPE_FILE, serialize_recipe(&self.recipe, &self.training_run))?;
        atomic_directory
            .write_file(MODEL_FILE, self.training_run.fitted.model.graph.encode_to_vec())?;
        atomic_directory.write_file(REPORT_FILE, report)?;
        atomic_directory.publish()
    }
}
