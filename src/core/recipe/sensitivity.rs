//! The operator's sensitivity setting, which shifts a recipe's decision thresholds.

use serde::{Deserialize, Serialize};

use super::{Decision, Recipe};
use crate::error::{Result, check_range};

/// The log-odds shift of a classifier's threshold at sensitivity 0 or 100: odds of about 1,100:1.
const MAX_LOG_ODDS_SHIFT: f64 = 7.0;
/// The shift of a value limit at sensitivity 0 or 100, as a fraction of `above` - `below`, or of
/// the limit's magnitude if only one is set.
const MAX_RANGE_FRACTION: f64 = 0.45;

/// A value from 0 to 100. At 50 the recipe's decision is unchanged; higher values reject more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sensitivity(u8);

impl Default for Sensitivity {
    fn default() -> Self {
        Self(50)
    }
}

impl Sensitivity {
    /// Creates a sensitivity. Fails if `value` exceeds 100.
    pub fn new(value: u8) -> Result<Self> {
        check_range("the sensitivity", value, 0, 100).map(|()| Self(value))
    }

    /// Yields every sensitivity in ascending order.
    pub fn iter_all() -> impl Iterator<Item = Self> {
        (0..=100).map(Self)
    }

    /// Returns the value, from 0 to 100.
    pub fn value(self) -> u8 {
        self.0
    }

    /// Adjusts the decision of `recipe`, and that of its cascade's slow recipe.
    pub fn adjust_recipe(self, recipe: &mut Recipe) {
        recipe.decision = self.adjust_decision(&recipe.decision);
        if let Some(cascade) = &mut recipe.cascade
            && let Some(slow_recipe) = &mut cascade.slow
        {
            self.adjust_recipe(slow_recipe);
        }
    }

    /// Returns `decision` with shifted reject thresholds. Grades are unchanged.
    pub fn adjust_decision(self, decision: &Decision) -> Decision {
        if self == Self::default() {
            return decision.clone();
        }
        let Decision { threshold, below, above, .. } = *decision;
        let adjustment = f64::from(self.0) / 50.0 - 1.0;
        let range = above.zip(below).map(|(above, below)| above - below);
        let get_shift = |limit: f64| adjustment * MAX_RANGE_FRACTION * range.unwrap_or(limit.abs());
        Decision {
            threshold: threshold.map(|p| {
                round_significant_digits(
                    p / (p + (1.0 - p) * (adjustment * MAX_LOG_ODDS_SHIFT).exp()),
                )
            }),
            below: below.map(|limit| round_significant_digits(limit + get_shift(limit))),
            above: above.map(|limit| round_significant_digits(limit - get_shift(limit))),
            ..decision.clone()
        }
    }
}

/// Rounds to five significant digits, because the value is displayed to operators.
fn round_significant_digits(value: f64) -> f64 {
    format!("{value:.4e}").parse().unwrap_or(value)
}
