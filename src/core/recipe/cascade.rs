//! A second, slower recipe for the kernels on which the first model is uncertain.

use std::path::PathBuf;

use super::{Cascade, Output, Recipe};
use crate::error::{Result, bail, check_range};
use crate::paths::get_parent_directory;
use crate::units::Wavelength;

impl Recipe {
    /// Yields this recipe, then the slow recipe of its cascade, if any.
    pub fn iter_stages(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::successors(Some(self), |stage| stage.cascade.as_ref()?.slow.as_deref())
    }

    /// Returns the spectrum wavelengths of all stages, concatenated.
    pub fn wavelengths(&self) -> Vec<Wavelength> {
        self.iter_stages().flat_map(|stage| stage.spectrum.wavelengths_nm.clone()).collect()
    }

    /// Returns the paths of the recipe file and the model file of each stage.
    pub fn get_file_paths(&self) -> Vec<PathBuf> {
        self.iter_stages().flat_map(|stage| [stage.path.clone(), stage.model_path()]).collect()
    }

    /// Returns the path that `cascade.recipe` names, if the recipe has a cascade.
    pub fn get_slow_stage_path(&self) -> Option<PathBuf> {
        Some(get_parent_directory(&self.path).join(&self.cascade.as_ref()?.recipe))
    }

    pub(super) fn check_cascade(&self) -> Result<()> {
        let Some(Cascade { uncertain_range: [low, high], .. }) = self.cascade else {
            return Ok(());
        };
        let (min_score, max_score) =
            if self.model.output == Output::Value { (f64::MIN, f64::MAX) } else { (0.0, 1.0) };
        check_range("the top of cascade.doubtful", high, min_score, max_score)?;
        check_range("the bottom of cascade.doubtful", low, min_score, high)
    }

    /// Attaches the recipe that `cascade.recipe` names. Fails if the two stages are incompatible.
    pub fn set_slow_stage(&mut self, slow_recipe: Self) -> Result<()> {
        if slow_recipe.cascade.is_some() {
            bail!(
                InvalidRecipe,
                "the recipe that cascade.recipe names has a cascade of its own",
                "use two recipes at most"
            );
        } else if slow_recipe.model.classes != self.model.classes {
            let classes = &self.model.classes;
            bail!(
                InvalidRecipe,
                "the recipe that cascade.recipe names has other classes than {classes:?}",
                "train both recipes with the same classes"
            );
        } else if slow_recipe.decision.grades.len() > self.decision.grades.len() {
            bail!(
                InvalidRecipe,
                "the recipe that cascade.recipe names has more grades than this one",
                "give both recipes the same grades"
            );
        } else if slow_recipe.second_camera.is_some() && self.second_camera.is_none() {
            bail!(
                InvalidRecipe,
                "only the recipe that cascade.recipe names has a [second_camera]",
                "add the same section to this recipe"
            );
        }
        if let Some(cascade) = &mut self.cascade {
            cascade.slow = Some(Box::new(slow_recipe));
        }
        Ok(())
    }
}
