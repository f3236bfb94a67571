//! The model file that a recipe names, and the meaning of its outputs.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The `[model]` section.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelSection {
    /// The ONNX file, relative to the directory of the recipe.
    pub file: PathBuf,
    /// The meaning of the model's outputs.
    pub output: Output,
    /// Class names, in the order of the model's outputs. Unused for `Output::Value`.
    #[serde(default)]
    pub classes: Vec<String>,
}

/// A spectrum, and the model outputs for it at the time that the recipe was created.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TestVector {
    /// Reflectance at each of `spectrum.wavelengths_nm`.
    pub spectrum: Vec<f32>,
    /// The expected model outputs.
    pub outputs: Vec<f32>,
}

/// The meaning of a model's outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Output {
    /// One probability per class.
    Probabilities,
    /// One unnormalised log-probability per class.
    Logits,
    /// One regression value.
    Value,
}
