//! The trade-off between bad seed removed and good seed lost, as a function of the threshold.

use maud::{Markup, html};
use seedsort_core::recipe::Decision;

use super::chart::{Chart, Series, Style};
use crate::metrics::{Predictions, compute_ratio, format_percent};
use crate::samples::{Samples, Target};

const THRESHOLDS: [f64; 11] = [0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99];
/// For regression: the margins by which the limits are tightened, in multiples of the RMSE.
const RMSE_MARGINS: [f64; 7] = [2.0, 1.0, 0.5, 0.0, -0.5, -1.0, -2.0];

/// Reject rates of the good and bad test rows at any threshold.
pub struct ThresholdTradeoff {
    /// Sorted reject scores of the good test rows. A score >= the threshold rejects.
    good_scores: Vec<f64>,
    /// Sorted reject scores of the bad test rows.
    bad_scores: Vec<f64>,
    recipe_threshold: f64,
    table_rows: Vec<TableRow>,
    heading: &'static str,
}

/// One row of the trade-off table.
struct TableRow {
    threshold: f64,
    /// The value under `heading`: the threshold, or the margin for regression.
    display_value: f64,
}

/// The fractions of the test rows that one threshold rejects.
struct RejectRates {
    good_lost: f64,
    bad_removed: f64,
}

impl ThresholdTradeoff {
    /// Computes the reject score of each prediction under `decision`: the summed probability of the
    /// rejected classes, or the distance outside the regression limits.
    pub fn compute(samples: &Samples<'_>, predictions: &Predictions, decision: &Decision) -> Self {
        let reject_mask: Vec<_> = samples
            .classes()
            .iter()
            .map(|class| f64::from(decision.reject.contains(class)))
            .collect();
        let limit_excess = |value: f64| {
            f64::max(
                decision.below.unwrap_or(f64::MIN) - value,
                value - decision.above.unwrap_or(f64::MAX),
            )
        };
        let mut good_scores = Vec::new();
        let mut bad_scores = Vec::new();
        for (sample, outputs) in predictions.iter() {
            let (is_bad, score) = match &samples.target {
                Target::Classes(names) => (
                    reject_mask[names.codes[sample]] > 0.0,
                    outputs.dot(&ndarray::aview1(&reject_mask)),
                ),
                Target::Values(values) => {
                    (limit_excess(values[sample]) > 0.0, limit_excess(outputs[0]))
                }
            };
            if is_bad {
                bad_scores.push(score);
            } else {
                good_scores.push(score);
            }
        }
        good_scores.sort_by(f64::total_cmp);
        bad_scores.sort_by(f64::total_cmp);
        let Some(recipe_threshold) = decision.threshold else {
            let rmse = predictions.compute_primary_metric(&samples.target);
            let table_rows = RMSE_MARGINS
                .into_iter()
                .map(|multiple| multiple * rmse)
                .map(|margin| TableRow { threshold: -margin, display_value: margin })
                .collect();
            let heading = "Limits tightened by";
            return Self { good_scores, bad_scores, recipe_threshold: 0.0, table_rows, heading };
        };
        let mut thresholds = [&THRESHOLDS[..], &[recipe_threshold]].concat();
        thresholds.sort_by(f64::total_cmp);
        thresholds.dedup();
        let table_rows = thresholds
            .into_iter()
            .map(|threshold| TableRow { threshold, display_value: threshold })
            .collect();
        Self { good_scores, bad_scores, recipe_threshold, table_rows, heading: "Threshold" }
    }

    fn compute_reject_rates(&self, threshold: f64) -> RejectRates {
        let compute_rate = |scores: &[f64]| {
            let accepted_count = scores.partition_point(|&score| score < threshold);
            compute_ratio(scores.len() - accepted_count, scores.len())
        };
        RejectRates {
            good_lost: compute_rate(&self.good_scores),
            bad_removed: compute_rate(&self.bad_scores),
        }
    }

    /// Formats the rates at `recipe_threshold`. Returns `None` without both good and bad rows.
    pub fn format_summary(&self) -> Option<String> {
        if self.good_scores.is_empty() || self.bad_scores.is_empty() {
            return None;
        }
        let rates = self.compute_reject_rates(self.recipe_threshold);
        Some(format!(
            "{} of the bad seed removed, {} of the good seed lost",
            format_percent(rates.bad_removed),
            format_percent(rates.good_lost)
        ))
    }

    /// Renders the trade-off chart and table.
    pub(crate) fn render_section(&self) -> Markup {
        let mut thresholds = [&self.good_scores[..], &self.bad_scores].concat();
        thresholds.sort_by(|a, b| b.total_cmp(a));
        let curve = [f64::INFINITY]
            .into_iter()
            .chain(thresholds)
            .map(|threshold| self.compute_reject_rates(threshold))
            .map(|rates| (100.0 * rates.good_lost, 100.0 * rates.bad_removed));
        let chart = Chart {
            caption: "Held-out rows, each predicted by its fold's method. The vertical line is the recipe's setting. Kernels rejected as unsure, and neighbours hit by a blast, are not included.",
            x_label: "good seed lost, %",
            y_label: "bad seed removed, %",
            style: Style::Line,
            series: vec![Series::unnamed(curve.collect())],
            x_markers: &[100.0 * self.compute_reject_rates(self.recipe_threshold).good_lost],
        };
        html! {
            div.pair {
                (chart.render())
                table {
                    tr { th { (self.heading) } th { "Bad seed removed" } th { "Good seed lost" } }
                    @for &TableRow { threshold, display_value } in &self.table_rows {
                        @let rates = self.compute_reject_rates(threshold);
                        tr.chosen[threshold == self.recipe_threshold] { th { (format!("{display_value:.3}")) } td { (format_percent(rates.bad_removed)) } td { (format_percent(rates.good_lost)) } }
                    }
                }
            }
        }
    }
}
