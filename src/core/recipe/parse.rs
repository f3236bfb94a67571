//! Parses the text of a recipe, and validates the result.

use std::path::Path;

use serde::Deserialize;

use super::{DetectionConfig, FORMAT_VERSION, Recipe};
use crate::error::{Error, ErrorKind, Result, check_format_version};

impl Recipe {
    /// Parses and validates `text`, read from `path`. A cascade's second stage is not loaded.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let recipe = Self::from_text(text).map_err(|error| error.at(path))?;
        Ok(Self { path: path.to_owned(), ..recipe })
    }

    fn from_text(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }

        // The version is checked first, so that a newer format is not reported as an unknown key.
        let Version { format } = toml::from_str(text).map_err(convert_parse_error)?;
        check_format_version(format, FORMAT_VERSION)?;
        let mut recipe: Self = toml::from_str(text).map_err(convert_parse_error)?;
        recipe.set_default_resample(text);
        recipe.to_detection_config().check()?;
        recipe.check_pixels()?;
        recipe.decision.check(&recipe.model)?;
        recipe.check_cascade()?;
        Ok(recipe)
    }
}

impl DetectionConfig {
    /// Parses and validates the detection sections of a recipe, ignoring its other sections.
    pub fn parse(text: &str) -> Result<Self> {
        let config: Self = toml::from_str(text).map_err(convert_parse_error)?;
        config.check().map(|()| config)
    }
}

fn convert_parse_error(source: toml::de::Error) -> Error {
    Error::new(ErrorKind::InvalidRecipe, &source, "correct it; docs/recipe.md lists every key")
        .with_source(source)
}

#[cfg(test)]
mod tests;
