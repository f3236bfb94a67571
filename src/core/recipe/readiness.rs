//! The conditions that a valid recipe must also meet before it sorts.

use super::{Output, QualityGrade, Recipe};
use crate::error::{Error, ErrorKind, Result};

/// One unmet condition.
struct Violation {
    cause: String,
    remedy: &'static str,
}

impl Recipe {
    /// Fails if a stage of the recipe has no `[decision]`.
    pub fn require_decision(&self) -> Result<()> {
        self.iter_stages()
            .try_for_each(|stage| stage.report_violations(stage.find_missing_decision().as_slice()))
    }

    /// Fails if a stage of the recipe has no `[decision]`, is graded `unusable`, has an estimated
    /// `[segment]`, or was trained on a table of unknown unit.
    pub fn check_ready_for_line(&self) -> Result<()> {
        self.iter_stages().try_for_each(|stage| stage.report_violations(&stage.list_violations()))
    }

    fn find_missing_decision(&self) -> Option<Violation> {
        let remedy = match self.model.output {
            Output::Value => {
                "train with --below or --above (--reject is for classes), or add a [decision] with `below` or `above`"
            }
            _ => "train with --reject or --keep, or add a [decision] with `reject` and `threshold`",
        };
        let cause = "the recipe has no [decision], so it does not specify which kernels to reject";
        self.decision.is_empty().then(|| Violation { cause: cause.to_owned(), remedy })
    }

    fn list_violations(&self) -> Vec<Violation> {
        let mut violations = Vec::from_iter(self.find_missing_decision());
        if let Some(quality) = &self.quality
            && quality.grade == QualityGrade::Unusable
        {
            violations.push(Violation {
                cause: format!("quality.grade is `unusable` ({})", quality.reasons.join("; ")),
                remedy: "check the labels, and train with more rows or other bands",
            });
        }
        if self.segment.is_estimated {
            violations.push(Violation {
                cause: "[segment] is an estimate that was never checked against a capture".to_owned(),
                remedy: "train with --segment and a recipe for this belt, or check the kernels with `seedsort replay` and then delete segment.estimated",
            });
        }
        if self.training_data.as_ref().is_some_and(|data| data.is_unit_unknown) {
            violations.push(Violation {
                cause: "the unit of the training table is unknown".to_owned(),
                remedy: "train with --unit reflectance, percent or absorbance",
            });
        }
        violations
    }

    /// Returns one error that lists all `violations`, so that one training run can correct them.
    fn report_violations(&self, violations: &[Violation]) -> Result<()> {
        if violations.is_empty() {
            return Ok(());
        }
        let causes: Vec<_> = violations.iter().map(|violation| violation.cause.as_str()).collect();
        let remedies: Vec<_> = violations.iter().map(|violation| violation.remedy).collect();
        Err(Error::new(ErrorKind::InvalidRecipe, causes.join("; "), remedies.join("; "))
            .at(&self.path))
    }
}
