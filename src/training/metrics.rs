//! Evaluation metrics for classification and regression.

use std::collections::BTreeMap;
use std::fmt;

use ndarray::{Array2, ArrayView1, Axis};
use seedsort_core::units::to_f64;
use serde::Serialize;

use super::linalg::{argmax, argsort_descending};
use super::samples::{Samples, Target};

/// Standard normal quantile for a two-sided 95% interval.
const Z_95: f64 = 1.959_964;

/// Model outputs for a set of samples.
#[derive(Clone)]
pub struct Predictions {
    /// The sample index of each row of `outputs`.
    pub(crate) samples: Vec<usize>,
    /// Samples x outputs: class probabilities, or one regression value.
    pub(crate) outputs: Array2<f64>,
}

/// One point of a precision-recall curve.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct PrecisionRecall {
    /// TP / (TP + FN).
    pub recall: f64,
    /// TP / (TP + FP).
    pub precision: f64,
}

/// Metrics of a set of predictions.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Metrics {
    /// Fraction of samples classified correctly. `None` for regression.
    pub(crate) accuracy: Option<f64>,
    /// 95% confidence interval of the accuracy, or of the RMSE.
    pub(crate) interval: [f64; 2],
    /// Number of samples evaluated.
    #[serde(rename = "scored")]
    pub(crate) scored_count: usize,
    /// Classification metrics. `None` for regression.
    #[serde(flatten)]
    pub classes: Option<ClassificationMetrics>,
    /// Regression metrics. `None` for classification.
    #[serde(flatten)]
    pub(crate) values: Option<RegressionMetrics>,
}

/// Classification metrics. Macro averages exclude classes with no rows.
#[derive(Debug, Clone, Serialize)]
pub struct ClassificationMetrics {
    /// Balanced accuracy, equal to `recall`.
    pub average_accuracy: f64,
    /// Cohen's kappa.
    pub kappa: f64,
    /// Macro-averaged precision.
    pub(crate) precision: f64,
    /// Macro-averaged recall.
    pub(crate) recall: f64,
    /// Macro-averaged F1 score.
    pub(crate) f1: f64,
    /// Mean average precision.
    pub(crate) map: f64,
    /// Confusion matrix, as true class x predicted class.
    pub(crate) confusion: Vec<Vec<usize>>,
    /// Metrics of each class, in class order.
    pub(crate) per_class: Vec<ClassMetrics>,
}

/// One-versus-rest metrics of one class.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct ClassMetrics {
    /// The class name.
    pub class: String,
    /// Number of rows whose true class is `class`.
    #[serde(rename = "rows")]
    pub row_count: usize,
    /// Recall: TP / (TP + FN).
    pub sensitivity: f64,
    /// TN / (TN + FP).
    pub specificity: f64,
    /// TP / (TP + FP).
    pub precision: f64,
    /// Harmonic mean of `precision` and `sensitivity`.
    pub f1: f64,
    /// Area under the stepwise precision-recall curve.
    pub average_precision: f64,
}

/// Regression metrics.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct RegressionMetrics {
    /// Root mean squared error, in the units of the labels.
    pub rmse: f64,
    /// Coefficient of determination.
    pub r2: f64,
    /// Mean of predicted - measured.
    pub bias: f64,
    /// Ratio of performance to deviation: standard deviation of the labels / `rmse`.
    pub rpd: f64,
}

impl Predictions {
    /// Concatenates `parts`, which must be non-empty and have the same output count.
    pub(crate) fn concatenate(parts: &[&Self]) -> Self {
        let outputs: Vec<_> = parts.iter().map(|part| part.outputs.view()).collect();
        Self {
            samples: parts.iter().flat_map(|part| part.samples.clone()).collect(),
            outputs: ndarray::concatenate(Axis(0), &outputs)
                .expect("all parts have the same output count"),
        }
    }

    /// Iterates over (sample index, outputs).
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, ArrayView1<'_, f64>)> {
        self.samples.iter().copied().zip(self.outputs.rows())
    }

    /// Returns 1 or 0 per sample for a correct or incorrect class, or the squared regression error.
    fn compute_outcomes(&self, target: &Target) -> Vec<f64> {
        let outcome = |(sample, outputs): (usize, ArrayView1<'_, f64>)| match target {
            Target::Classes(names) => {
                f64::from(argmax(outputs.iter().copied()) == names.codes[sample])
            }
            Target::Values(values) => (outputs[0] - values[sample]).powi(2),
        };
        self.iter().map(outcome).collect()
    }

    /// Returns the accuracy for classification, or the RMSE for regression.
    pub fn compute_primary_metric(&self, target: &Target) -> f64 {
        let mean = compute_mean(self.compute_outcomes(target));
        if matches!(target, Target::Values(_)) { mean.sqrt() } else { mean }
    }

    /// Returns the curve of `class` at each distinct probability, in descending order.
    pub(crate) fn compute_precision_recall_curve(
        &self,
        samples: &Samples<'_>,
        class: usize,
    ) -> Vec<PrecisionRecall> {
        let probabilities = self.outputs.column(class).to_vec();
        let is_member = |row: usize| samples.get_class(self.samples[row]) == class;
        let positive_count = (0..probabilities.len()).filter(|&row| is_member(row)).count();
        let mut true_positives = 0;
        let mut predicted_positives = 0;
        let point = |tied: &[usize]| {
            true_positives += tied.iter().filter(|&&row| is_member(row)).count();
            predicted_positives += tied.len();
            PrecisionRecall {
                recall: compute_ratio(true_positives, positive_count),
                precision: compute_ratio(true_positives, predicted_positives),
            }
        };
        argsort_descending(&probabilities)
            .chunk_by(|&a, &b| probabilities[a] == probabilities[b])
            .map(point)
            .collect()
    }
}

impl Metrics {
    /// Computes the metrics of `predictions` against the labels of `samples`.
    pub fn compute(samples: &Samples<'_>, predictions: &Predictions) -> Self {
        let outcomes = predictions.compute_outcomes(&samples.target);
        let primary_metric = predictions.compute_primary_metric(&samples.target);
        let count = to_f64(outcomes.len());
        let clusters = ClusteredVariance::estimate(samples, predictions, &outcomes);
        let metrics = Self { scored_count: outcomes.len(), ..Self::default() };
        match &samples.target {
            Target::Classes(_) => {
                // Korn and Graubard's effective sample size for clustered data.
                let effective_sample_size =
                    (primary_metric * (1.0 - primary_metric) / clusters.variance).min(count);
                let interval = compute_wilson_interval(
                    primary_metric,
                    effective_sample_size * (Z_95 / clusters.t_quantile).powi(2),
                );
                Self {
                    accuracy: Some(primary_metric),
                    interval,
                    classes: Some(ClassificationMetrics::compute(samples, predictions)),
                    ..metrics
                }
            }
            Target::Values(values) => {
                let truth: ndarray::Array1<f64> =
                    predictions.samples.iter().map(|&sample| values[sample]).collect();
                let half_width = clusters.t_quantile * clusters.variance.sqrt();
                let std = truth.std(0.0);
                let bias = compute_mean(&predictions.outputs.column(0) - &truth);
                let values = RegressionMetrics {
                    rmse: primary_metric,
                    r2: 1.0 - (primary_metric / std).powi(2),
                    bias,
                    rpd: std / primary_metric,
                };
                let interval = [-half_width, half_width]
                    .map(|half_width| (primary_metric.powi(2) + half_width).max(0.0).sqrt());
                Self { interval, values: Some(values), ..metrics }
            }
        }
    }
}

/// Cluster-robust variance of the mean outcome, since errors within a group are correlated.
struct ClusteredVariance {
    variance: f64,
    /// Student's t quantile for a 95% interval, with cluster count - 1 degrees of freedom.
    t_quantile: f64,
}

impl ClusteredVariance {
    fn estimate(samples: &Samples<'_>, predictions: &Predictions, outcomes: &[f64]) -> Self {
        let average = compute_mean(outcomes.iter().copied());
        let sums = |cluster: &dyn Fn(usize) -> usize| {
            let mut sums = BTreeMap::<usize, f64>::new();
            for (&sample, outcome) in predictions.samples.iter().zip(outcomes) {
                *sums.entry(cluster(sample)).or_default() += outcome - average;
            }
            sums
        };
        // With about one group per class, groups are confounded with classes: cluster by sample.
        let by_group = samples.groups.as_ref().map(|groups| sums(&|sample| groups.codes[sample]));
        let by_group = by_group.filter(|sums| sums.len() > samples.classes().len().max(2));
        let sums = by_group.unwrap_or_else(|| sums(&|sample| sample));
        let degrees_of_freedom = to_f64(sums.len().max(2) - 1);
        let squares: f64 = sums.values().map(|sum| sum * sum).sum();
        // The Cornish-Fisher expansion.
        let t_quantile = Z_95
            + 2.372 / degrees_of_freedom
            + 2.823 / degrees_of_freedom.powi(2)
            + 2.556 / degrees_of_freedom.powi(3)
            + 1.590 / degrees_of_freedom.powi(4);
        Self {
            variance: squares * (degrees_of_freedom + 1.0)
                / degrees_of_freedom
                / to_f64(outcomes.len()).powi(2),
            t_quantile,
        }
    }
}

fn compute_wilson_interval(fraction: f64, count: f64) -> [f64; 2] {
    let half_width = Z_95 * (fraction * (1.0 - fraction) * count + Z_95 * Z_95 / 4.0).sqrt();
    [-half_width, half_width].map(|half_width| {
        ((fraction * count + Z_95 * Z_95 / 2.0 + half_width) / (count + Z_95 * Z_95))
            .clamp(0.0, 1.0)
    })
}

impl ClassificationMetrics {
    fn compute(samples: &Samples<'_>, predictions: &Predictions) -> Self {
        let classes = samples.classes();
        let count = predictions.samples.len();
        let mut confusion = vec![vec![0; classes.len()]; classes.len()];
        for (sample, outputs) in predictions.iter() {
            confusion[samples.get_class(sample)][argmax(outputs.iter().copied())] += 1;
        }
        let count_predicted = |class: usize| confusion.iter().map(|row| row[class]).sum::<usize>();
        let compute_class_metrics = |(class, name): (usize, &String)| {
            let true_positives = confusion[class][class];
            let row_count = confusion[class].iter().sum();
            let mut previous_recall = 0.0;
            let steps = predictions.compute_precision_recall_curve(samples, class).into_iter();
            ClassMetrics {
                class: name.clone(),
                row_count,
                sensitivity: compute_ratio(true_positives, row_count),
                specificity: 1.0
                    - compute_ratio(count_predicted(class) - true_positives, count - row_count),
                precision: compute_ratio(true_positives, count_predicted(class)),
                f1: compute_ratio(2 * true_positives, row_count + count_predicted(class)),
                average_precision: steps
                    .map(|PrecisionRecall { recall, precision }| {
                        (recall - std::mem::replace(&mut previous_recall, recall)) * precision
                    })
                    .sum(),
            }
        };
        let per_class: Vec<_> = classes.iter().enumerate().map(compute_class_metrics).collect();
        let average = |score: fn(&ClassMetrics) -> f64| {
            compute_mean(
                per_class.iter().filter(|class_metrics| class_metrics.row_count > 0).map(score),
            )
        };
        let chance_agreement: f64 = per_class
            .iter()
            .enumerate()
            .map(|(class, class_metrics)| {
                compute_ratio(class_metrics.row_count, count)
                    * compute_ratio(count_predicted(class), count)
            })
            .sum();
        Self {
            average_accuracy: average(|class_metrics| class_metrics.sensitivity),
            kappa: (predictions.compute_primary_metric(&samples.target) - chance_agreement)
                / (1.0 - chance_agreement),
            precision: average(|class_metrics| class_metrics.precision),
            recall: average(|class_metrics| class_metrics.sensitivity),
            f1: average(|class_metrics| class_metrics.f1),
            map: average(|class_metrics| class_metrics.average_precision),
            per_class,
            confusion,
        }
    }
}

/// Returns `numerator / max(denominator, 1)`, so 0 / 0 is 0.
pub(crate) fn compute_ratio(numerator: usize, denominator: usize) -> f64 {
    to_f64(numerator) / to_f64(denominator.max(1))
}

/// Returns the arithmetic mean, or NaN if `values` is empty.
pub(crate) fn compute_mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) =
        values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// Formats `fraction` as a percentage with one decimal.
pub fn format_percent(fraction: f64) -> String {
    format!("{:.1}%", 100.0 * fraction)
}

impl Metrics {
    /// Formats the accuracy or RMSE with the row count and confidence interval.
    pub(crate) fn format_primary_metric(&self) -> String {
        let [low, high] = self.interval;
        let row_count = self.scored_count;
        match (self.accuracy, &self.values) {
            (Some(accuracy), _) => format!(
                "{} on {row_count} rows (95% interval {} to {})",
                format_percent(accuracy),
                format_percent(low),
                format_percent(high)
            ),
            (None, Some(values)) => {
                format!(
                    "{:.4} on {row_count} rows (95% interval {low:.4} to {high:.4})",
                    values.rmse
                )
            }
            (None, None) => "not scored".to_owned(),
        }
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(ClassificationMetrics { average_accuracy, kappa, f1, map, per_class, .. }) =
            &self.classes
        {
            writeln!(f, "accuracy      {}", self.format_primary_metric())?;
            let average = format_percent(*average_accuracy);
            let f1 = format_percent(*f1);
            let map = format_percent(*map);
            writeln!(
                f,
                "              average accuracy {average}, kappa {kappa:.3}, F1 {f1}, mAP {map}"
            )?;
            for ClassMetrics { class, row_count, sensitivity, precision, .. } in per_class {
                let class = class.replace(char::is_control, " ");
                writeln!(
                    f,
                    "  {class:<20} {row_count:>6} rows, recall {:>6}, precision {:>6}",
                    format_percent(*sensitivity),
                    format_percent(*precision)
                )?;
            }
        }
        if let Some(RegressionMetrics { r2, bias, rpd, .. }) = self.values {
            writeln!(f, "RMSE          {}", self.format_primary_metric())?;
            writeln!(f, "              R2 {r2:.3}, bias {bias:.4}, RPD {rpd:.2}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;
    use seedsort_io::table::CategoricalColumn;

    use super::*;
    use crate::test_data::{build_label_table, read_classes, read_values};

    #[track_caller]
    fn assert_close(actual: f64, expected: f64) {
        assert!((actual - expected).abs() < 1e-4, "expected {expected}, found {actual}");
    }

    /// Builds two-class predictions from each sample's probability of the first class.
    fn build_predictions(probabilities: &[f64]) -> Predictions {
        let outputs = Array2::from_shape_fn((probabilities.len(), 2), |(row, class)| {
            if class == 0 { probabilities[row] } else { 1.0 - probabilities[row] }
        });
        Predictions { samples: (0..probabilities.len()).collect(), outputs }
    }

    #[test]
    fn classification_metrics_match_worked_values() {
        let spectra = build_label_table(&["a", "a", "a", "a", "b", "b", "b", "b", "b", "b"]);
        let predictions = build_predictions(&[0.9, 0.8, 0.6, 0.3, 0.7, 0.55, 0.4, 0.2, 0.15, 0.1]);
        let metrics = Metrics::compute(&read_classes(&spectra), &predictions);
        assert_eq!(metrics.scored_count, 10);
        assert_close(metrics.accuracy.unwrap(), 0.7);
        let classes = metrics.classes.unwrap();
        assert_eq!(classes.confusion, [[3, 1], [2, 4]]);
        // Chance agreement is 0.4 x 0.5 + 0.6 x 0.5.
        assert_close(classes.kappa, (0.7 - 0.5) / (1.0 - 0.5));
        assert_close(classes.average_accuracy, (3.0 / 4.0 + 4.0 / 6.0) / 2.0);
        assert_close(classes.precision, (3.0 / 5.0 + 4.0 / 5.0) / 2.0);
        assert_close(classes.f1, (6.0 / 9.0 + 8.0 / 11.0) / 2.0);
        assert_close(classes.per_class[0].specificity, 4.0 / 6.0);
        // The members of `a` have ranks 1, 2, 4 and 7.
        assert_close(
            classes.per_class[0].average_precision,
            (1.0 + 1.0 + 3.0 / 4.0 + 4.0 / 7.0) / 4.0,
        );
    }

    #[test]
    fn macro_averages_exclude_a_class_with_no_scored_rows() {
        let spectra = build_label_table(&["a", "a", "b"]);
        let metrics = Metrics::compute(&read_classes(&spectra), &build_predictions(&[0.9, 0.1]));
        assert_close(metrics.classes.unwrap().recall, 0.5);
    }

    #[test]
    fn tied_probabilities_are_one_point_of_the_precision_recall_curve() {
        let spectra = build_label_table(&["a", "a", "b", "b"]);
        let curve = build_predictions(&[0.9, 0.5, 0.5, 0.1])
            .compute_precision_recall_curve(&read_classes(&spectra), 0);
        let expected = [(0.5, 1.0), (1.0, 2.0 / 3.0), (1.0, 0.5)]
            .map(|(recall, precision)| PrecisionRecall { recall, precision });
        assert_eq!(curve, expected);
    }

    #[test]
    fn regression_metrics_match_worked_values() {
        // The labels have variance 5, and the errors are 1, -1, 2 and 0.
        let spectra = build_label_table(&[1, 3, 5, 7]);
        let predictions =
            Predictions { samples: vec![0, 1, 2, 3], outputs: array![[2.0], [2.0], [7.0], [7.0]] };
        let metrics = Metrics::compute(&read_values(&spectra), &predictions);
        assert_eq!(metrics.accuracy, None);
        let values = metrics.values.unwrap();
        assert_close(values.rmse, 1.5_f64.sqrt());
        assert_close(values.r2, 0.7);
        assert_close(values.bias, 0.5);
        assert_close(values.rpd, (5.0_f64 / 1.5).sqrt());
    }

    #[test]
    fn wilson_interval_matches_worked_values() {
        let [low, high] = compute_wilson_interval(0.8, 10.0);
        assert_close(low, 0.4902);
        assert_close(high, 0.9433);
        let [low, high] = compute_wilson_interval(0.0, 20.0);
        assert_close(low, 0.0);
        assert_close(high, 0.1611);
    }

    #[test]
    fn errors_concentrated_in_one_group_widen_the_interval() {
        let labels: Vec<_> = (0..100).map(|row| row % 2).collect();
        let spectra = build_label_table(&labels);
        // Exactly the first 20 rows are misclassified.
        let probabilities: Vec<_> =
            (0..100).map(|row| f64::from((row % 2 == 0) != (row < 20))).collect();
        let compute_width = |groups| {
            let samples = Samples { groups, ..read_classes(&spectra) };
            let [low, high] =
                Metrics::compute(&samples, &build_predictions(&probabilities)).interval;
            assert!(low < 0.8 && 0.8 < high, "{low} to {high}");
            high - low
        };
        let groups = CategoricalColumn {
            categories: (0..5).map(|group| group.to_string()).collect(),
            codes: (0..100).map(|row| row / 20).collect(),
        };
        assert!(compute_width(Some(groups)) > 3.0 * compute_width(None));
    }
}
