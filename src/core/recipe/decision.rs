//! The recipe's rules for rejecting and grading kernels.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{ModelSection, Output};
use crate::error::{Result, bail, check_range};
use crate::limits;

/// The `[decision]` section. The default is empty: it stands for a recipe without the section.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    /// The classes to reject.
    #[serde(default)]
    pub reject: Vec<String>,
    /// For a classifier: rejects if the summed probability of `reject` is at least this.
    pub threshold: Option<f64>,
    /// For a regression model: rejects values below this.
    pub below: Option<f64>,
    /// For a regression model: rejects values above this.
    pub above: Option<f64>,
    /// The feed is held if the rejected fraction exceeds this.
    pub max_reject_rate: Option<f64>,
    /// An alarm is raised if the rejected fraction is outside `[low, high]`. If `None`, the range
    /// is learned from the start of each lot.
    pub normal_reject_rate: Option<[f64; 2]>,
    /// The rules of the outlets after the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grades: Vec<Outlet>,
}

/// The rule of one outlet: classes at or above a threshold, or values beyond a limit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outlet {
    /// The classes that are sent to this outlet.
    #[serde(default)]
    pub classes: Vec<String>,
    /// For a classifier: matches if the summed probability of `classes` is at least this.
    pub threshold: Option<f64>,
    /// For a regression model: matches values below this.
    pub below: Option<f64>,
    /// For a regression model: matches values above this.
    pub above: Option<f64>,
}

impl Decision {
    /// Returns whether no key is set. Such a recipe predicts classes or values, but cannot sort.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Yields the rule of the reject outlet, then the rule of each grade.
    pub(crate) fn iter_outlets(&self) -> impl Iterator<Item = Outlet> {
        let Self { threshold, below, above, .. } = *self;
        std::iter::once(Outlet { classes: self.reject.clone(), threshold, below, above })
            .chain(self.grades.clone())
    }

    /// Checks the ranges of all values, and that each outlet's rule is valid for `model`.
    pub fn check(&self, model: &ModelSection) -> Result<()> {
        check_range(
            "the number of decision.grades",
            self.grades.len(),
            0,
            limits::MAX_OUTLETS - 1,
        )?;
        check_range("decision.max_reject_rate", self.max_reject_rate.unwrap_or(1.0), 0.0, 1.0)?;
        let [low, high] = self.normal_reject_rate.unwrap_or([0.0, 1.0]);
        check_range("the upper bound of decision.normal_reject_rate", high, 0.0, 1.0)?;
        check_range("the lower bound of decision.normal_reject_rate", low, 0.0, high)?;
        let mut distinct = model.classes.clone();
        distinct.sort();
        distinct.dedup();
        if model.output != Output::Value
            && (distinct.len() < 2 || distinct.len() < model.classes.len())
        {
            bail!(
                InvalidRecipe,
                "model.classes needs two or more different names",
                "list the classes in the order of the model's outputs"
            );
        }
        if self.is_empty() {
            return Ok(());
        }
        for (index, outlet) in self.iter_outlets().enumerate() {
            let (section, list_key) =
                if index == 0 { ("decision", "reject") } else { ("decision.grades", "classes") };
            match model.output {
                Output::Value => outlet.check_limits(section, list_key)?,
                _ => outlet.check_classes(section, list_key, &model.classes)?,
            }
        }
        Ok(())
    }
}

/// Describes the reject rule.
impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("not set: the recipe has no [decision]");
        }
        let classes = self.threshold.map(|threshold| {
            format!("{}, from a probability of {threshold}", self.reject.join(", "))
        });
        let below = self.below.map(|x| format!("values under {x}"));
        let above = self.above.map(|x| format!("values over {x}"));
        f.write_str(
            &[classes, below, above].into_iter().flatten().collect::<Vec<_>>().join(" and "),
        )
    }
}

impl Outlet {
    fn check_limits(&self, section: &str, list_key: &str) -> Result<()> {
        if !self.classes.is_empty()
            || self.threshold.is_some()
            || self.below.or(self.above).is_none()
        {
            bail!(
                InvalidRecipe,
                "a `value` model uses only {section}.below and {section}.above",
                "set one or both, and remove {section}.{list_key} and {section}.threshold"
            );
        }
        let below = self.below.unwrap_or(f64::MIN);
        let above = self.above.unwrap_or(f64::MAX);
        if !(below.is_finite() && above.is_finite() && below < above) {
            bail!(
                InvalidRecipe,
                "{section}.below and {section}.above leave no value to accept",
                "kernels under `below` or over `above` are ejected, so set `below` < `above`"
            );
        }
        Ok(())
    }

    fn check_classes(&self, section: &str, list_key: &str, classes: &[String]) -> Result<()> {
        let (Some(threshold), None) = (self.threshold, self.below.or(self.above)) else {
            bail!(
                InvalidRecipe,
                "a classifier uses only {section}.{list_key} and {section}.threshold",
                "set both, and remove {section}.below and {section}.above"
            );
        };
        let class_names = classes.join(", ");
        if let Some(unknown) = self.classes.iter().find(|name| !classes.contains(name)) {
            bail!(
                InvalidRecipe,
                "{section}.{list_key} names `{unknown}`, which is not in model.classes",
                "choose from: {class_names}"
            );
        }
        if self.classes.is_empty() || classes.iter().all(|name| self.classes.contains(name)) {
            bail!(
                InvalidRecipe,
                "{section}.{list_key} must name some classes, but not all",
                "choose from: {class_names}"
            );
        }
        check_range(&format!("{section}.threshold"), threshold, 0.0, 1.0)
    }
}
