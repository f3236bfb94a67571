//! Grades a recipe by its held-out predictions. `docs/training.md` cites the thresholds' sources.

use seedsort_core::recipe::{Quality, QualityGrade, Recipe};
use seedsort_core::sorting::DecisionRule;
use seedsort_core::units::to_f64;

use super::metrics::{ClassificationMetrics, compute_ratio, format_percent};
use super::nested_cv::TrainingRun;
use super::samples::Samples;

/// By convention, agreement is poor below 0.40, and excellent from 0.75.
const KAPPA_THRESHOLDS: Thresholds = Thresholds { marginal: 0.4, usable: 0.75 };
/// The conventional limits of a poor, a fair and a good near-infrared calibration.
const RPD_THRESHOLDS: Thresholds = Thresholds { marginal: 1.4, usable: 2.0 };
/// With fewer held-out rows, one error changes an accuracy by over 5 percentage points.
const HELD_OUT_ROW_THRESHOLDS: Thresholds = Thresholds { marginal: 10.0, usable: 20.0 };
const MIN_HELD_OUT_ROWS_PER_CLASS: usize = 10;
const MIN_CORRECT_FRACTION_PER_CLASS: f64 = 0.5;
const MAX_UNSURE_FRACTION: f64 = 0.1;

/// The lowest value of a measurement that gets each grade.
struct Thresholds {
    marginal: f64,
    usable: f64,
}

/// The grade by one criterion.
struct Finding {
    grade: QualityGrade,
    reason: String,
}

/// The held-out rows of one class.
#[derive(Clone, Copy, Default)]
struct ClassCounts {
    row_count: usize,
    /// The rows that the decision sorts correctly or, with no decision, that get their own class.
    correct_count: usize,
}

impl Thresholds {
    /// Grades `value`, which `description` states. NaN is unusable.
    fn grade_value(&self, value: f64, description: &str) -> Finding {
        let Self { marginal, usable } = *self;
        let (grade, comparison) = if value >= usable {
            (QualityGrade::Usable, format!("at least {usable}"))
        } else if value >= marginal {
            (QualityGrade::Marginal, format!("below {usable}"))
        } else {
            (QualityGrade::Unusable, format!("below {marginal}"))
        };
        Finding { grade, reason: format!("{description}, which is {comparison}") }
    }
}

impl Finding {
    fn new_marginal(reason: String) -> Self {
        Self { grade: QualityGrade::Marginal, reason }
    }
}

/// Returns the lowest grade by any criterion. The reasons are the unmet criteria, or for a usable
/// recipe its score and row count.
pub(crate) fn assess_quality(
    samples: &Samples<'_>,
    training_run: &TrainingRun,
    recipe: &Recipe,
) -> Quality {
    let TrainingRun { metrics, unsure_fraction, is_optimistic, .. } = training_run;
    let mut findings = Vec::new();
    if let Some(values) = &metrics.values {
        findings.push(RPD_THRESHOLDS.grade_value(values.rpd, &format!("RPD is {:.2}", values.rpd)));
    }
    if let Some(class_metrics) = &metrics.classes {
        findings.extend(assess_classifier(samples, training_run, class_metrics, recipe));
    }
    let description = format!("the held-out row count is {}", metrics.scored_count);
    findings.push(HELD_OUT_ROW_THRESHOLDS.grade_value(to_f64(metrics.scored_count), &description));
    if *unsure_fraction > MAX_UNSURE_FRACTION {
        let [actual, limit] = [*unsure_fraction, MAX_UNSURE_FRACTION].map(format_percent);
        let reason = format!("{actual} of the held-out rows are unsure, which is above {limit}");
        findings.push(Finding::new_marginal(reason));
    }
    if *is_optimistic {
        let reason = "the score is optimistic: the held-out rows are not an independent sample";
        findings.push(Finding::new_marginal(reason.to_owned()));
    }
    findings.sort_by_key(|finding| finding.grade);
    let grade = findings[0].grade;
    findings
        .retain(|finding| grade == QualityGrade::Usable || finding.grade < QualityGrade::Usable);
    Quality { grade, reasons: findings.into_iter().map(|finding| finding.reason).collect() }
}

/// Grades the decision if there is one, because confusing two rejected classes is no sorting error.
fn assess_classifier(
    samples: &Samples<'_>,
    training_run: &TrainingRun,
    metrics: &ClassificationMetrics,
    recipe: &Recipe,
) -> Vec<Finding> {
    let classes = samples.classes();
    let (name, kappa, counts) = if recipe.decision.is_empty() {
        let counts = metrics.confusion.iter().enumerate().map(|(class, row)| ClassCounts {
            row_count: row.iter().sum(),
            correct_count: row[class],
        });
        ("kappa", metrics.kappa, counts.collect())
    } else {
        let is_rejected: Vec<_> =
            classes.iter().map(|class| recipe.decision.reject.contains(class)).collect();
        let mut rule = DecisionRule::new(recipe);
        let mut counts = vec![ClassCounts::default(); classes.len()];
        for (sample, outputs) in training_run.predictions.iter() {
            let outputs: Vec<f32> = outputs.iter().copied().map(az::cast).collect();
            let is_ejected = rule.classify(&outputs).is_none_or(|result| result.outlet.is_some());
            let class = samples.get_class(sample);
            counts[class].row_count += 1;
            counts[class].correct_count += usize::from(is_ejected == is_rejected[class]);
        }
        ("kappa of the decision", compute_decision_kappa(&counts, &is_rejected), counts)
    };
    let mut findings = vec![KAPPA_THRESHOLDS.grade_value(kappa, &format!("{name} is {kappa:.3}"))];
    let class_counts = || classes.iter().zip(&counts);
    let least_correct_class = class_counts()
        .filter(|(_, counts)| counts.row_count > 0)
        .map(|(class, counts)| (class, compute_ratio(counts.correct_count, counts.row_count)))
        .min_by(|(_, a), (_, b)| a.total_cmp(b));
    if let Some((class, fraction)) = least_correct_class
        && fraction < MIN_CORRECT_FRACTION_PER_CLASS
    {
        let [actual, limit] = [fraction, MIN_CORRECT_FRACTION_PER_CLASS].map(format_percent);
        findings.push(Finding::new_marginal(format!(
            "{actual} of class `{class}` is predicted correctly, which is below {limit}"
        )));
    }
    if let Some((class, ClassCounts { row_count, .. })) =
        class_counts().min_by_key(|(_, counts)| counts.row_count)
        && *row_count < MIN_HELD_OUT_ROWS_PER_CLASS
    {
        findings.push(Finding::new_marginal(format!(
            "the held-out row count of class `{class}` is {row_count}, which is below {MIN_HELD_OUT_ROWS_PER_CLASS}"
        )));
    }
    findings
}

/// Returns Cohen's kappa of the 2 x 2 table of good and bad rows against accepted and rejected.
fn compute_decision_kappa(counts: &[ClassCounts], is_rejected: &[bool]) -> f64 {
    let [[good_accepted, good_rejected], [bad_rejected, bad_accepted]] =
        [false, true].map(|is_bad| {
            let classes = counts.iter().zip(is_rejected).filter(|(_, value)| **value == is_bad);
            let row_count: usize = classes.clone().map(|(counts, _)| counts.row_count).sum();
            let correct_count: usize = classes.map(|(counts, _)| counts.correct_count).sum();
            [correct_count, row_count - correct_count].map(to_f64)
        });
    2.0 * (bad_rejected * good_accepted - bad_accepted * good_rejected)
        / ((bad_rejected + good_rejected) * (good_rejected + good_accepted)
            + (bad_rejected + bad_accepted) * (bad_accepted + good_accepted))
}

#[cfg(test)]
mod tests {
    use super::QualityGrade::{Marginal, Unusable, Usable};
    use super::*;

    #[test]
    fn thresholds_are_inclusive_and_nan_is_unusable() {
        let values = [f64::NAN, 0.82, 1.4, 1.99, 2.0, f64::INFINITY];
        assert_eq!(
            values.map(|value| RPD_THRESHOLDS.grade_value(value, "").grade),
            [Unusable, Unusable, Marginal, Marginal, Usable, Usable]
        );
    }

    #[test]
    fn decision_kappa_pools_the_rejected_classes() {
        let counts = [(30, 15), (12, 10), (8, 5)]
            .map(|(row_count, correct_count)| ClassCounts { row_count, correct_count });
        // Observed agreement is 0.6, and chance agreement is 0.6 * 0.4 + 0.4 * 0.6.
        let kappa = compute_decision_kappa(&counts, &[false, true, true]);
        assert!((kappa - 0.12 / 0.52).abs() < 1e-12, "{kappa}");
    }
}
