//! Temperature scaling: converts uncalibrated scores to logits with one scale factor.

use ndarray::ArrayView2;
use seedsort_core::units::to_f64;

const MAX_ITERATIONS: usize = 30;

/// Returns the factor that minimises the cross-entropy of softmax(factor x `scores`). Labels are
/// smoothed as in Platt scaling, so the factor is finite even for separable classes.
pub(crate) fn fit_inverse_temperature(scores: ArrayView2<'_, f64>, labels: &[usize]) -> f64 {
    let row_count = to_f64(scores.nrows());
    let class_count = to_f64(scores.ncols());
    let label_smoothing = class_count / (row_count / class_count + class_count);

    let target_score = scores.rows().into_iter().zip(labels);
    let target_score: f64 = target_score
        .map(|(row, &label)| {
            (1.0 - label_smoothing) * row[label] + label_smoothing * row.sum() / class_count
        })
        .sum();
    let mut factor: f64 = 3.0;
    for _ in 0..MAX_ITERATIONS {
        let mut gradient = -target_score;
        let mut curvature = 1e-12;
        for row in scores.rows() {
            let max_score = row.fold(f64::MIN, |max_score, &score| max_score.max(score));
            let [total, first_moment, second_moment] =
                row.fold([0.0; 3], |[total, first_moment, second_moment], &score| {
                    let weight =
                        if score == max_score { 1.0 } else { (factor * (score - max_score)).exp() };
                    [
                        total + weight,
                        first_moment + weight * score,
                        second_moment + weight * score * score,
                    ]
                });
            gradient += first_moment / total;
            curvature += second_moment / total - (first_moment / total).powi(2);
        }
        let previous_factor = factor;
        factor =
            (factor - gradient / curvature).clamp(factor / 2.0, factor * 4.0).clamp(0.05, 100.0);
        if (factor - previous_factor).abs() < 0.05 * previous_factor {
            break;
        }
    }
    factor
}
