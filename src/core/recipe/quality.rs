//! The verdict of `train` on a recipe's held-out score.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The `[quality]` section.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Quality {
    /// Whether the held-out score is sufficient for sorting.
    pub grade: QualityGrade,
    /// The measurements that determined `grade`, most severe first.
    #[serde(default)]
    pub reasons: Vec<String>,
}

/// The grades, in ascending order of quality.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum QualityGrade {
    /// A line refuses the recipe.
    Unusable,
    /// A line accepts the recipe, but its score is low or uncertain.
    Marginal,
    /// The recipe meets every criterion.
    Usable,
}

impl fmt::Display for QualityGrade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unusable => "unusable",
            Self::Marginal => "marginal",
            Self::Usable => "usable",
        })
    }
}
