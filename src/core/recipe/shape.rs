//! Size and shape measures of a kernel, and a recipe's limits on them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Scaling;
use crate::error::{Result, bail, check_range};

/// Size and shape measures, in the order of `Shape::NAMES`. They are an array because they are
/// limited, scaled and written as one feature vector.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Shape(pub [f32; 5]);

impl Shape {
    /// The names of the measures. `aspect` is width / length.
    pub const NAMES: [&str; 5] = ["area_mm2", "length_mm", "width_mm", "aspect", "solidity"];
}

/// The `[shape]` section.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ShapeSection {
    /// Lower limits, keyed by the names in `Shape::NAMES`.
    pub min: BTreeMap<String, f32>,
    /// Upper limits, keyed by the names in `Shape::NAMES`.
    pub max: BTreeMap<String, f32>,
    /// If set, the scaled measures are appended to the model's other features.
    pub scaling: Option<Scaling>,
}

impl ShapeSection {
    /// Returns whether any measure of `shape` is below its `min` or above its `max`.
    pub fn rejects(&self, shape: Shape) -> bool {
        Shape::NAMES.into_iter().zip(shape.0).any(|(name, value)| {
            self.min.get(name).is_some_and(|&min| value < min)
                || self.max.get(name).is_some_and(|&max| value > max)
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        for (name, &limit) in self.min.iter().chain(&self.max) {
            if !Shape::NAMES.contains(&name.as_str()) {
                let measure_names = Shape::NAMES.join(", ");
                bail!(
                    InvalidRecipe,
                    "[shape] limits `{name}`, which is not a measure",
                    "choose from: {measure_names}"
                );
            }
            let max = if name.contains("_mm") { 1e6 } else { 1.0 };
            check_range(&format!("a limit on {name}"), limit, 0.0, max)?;
        }
        for (name, &min) in &self.min {
            check_range(
                &format!("shape.min.{name}"),
                min,
                0.0,
                self.max.get(name).copied().unwrap_or(min),
            )?;
        }
        let Some(scaling) = &self.scaling else { return Ok(()) };
        scaling.check("shape", Shape::NAMES.len())
    }
}
