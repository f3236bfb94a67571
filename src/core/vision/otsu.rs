//! Otsu's threshold, which maximises the between-class variance.

use crate::units::to_f64;

/// The fraction clamped at each end, so that a few specular highlights cannot form a class.
const TAIL_FRACTION: f64 = 0.001;

/// Computes Otsu's threshold of the finite `values`. `None` if they are all equal after clamping.
pub fn compute_otsu_threshold(values: impl IntoIterator<Item = f32>) -> Option<f32> {
    let mut sorted: Vec<_> = values.into_iter().filter(|value| value.is_finite()).collect();
    sorted.sort_unstable_by(f32::total_cmp);
    let count = sorted.len();
    let tail_count = az::cast::<f64, usize>(TAIL_FRACTION * to_f64(count));
    let low = *sorted.get(tail_count)?;
    let high = sorted[count - 1 - tail_count];
    sorted.iter_mut().for_each(|value| *value = value.clamp(low, high));
    let mean = sorted.iter().map(|&value| f64::from(value)).sum::<f64>() / to_f64(count);
    let mut cumulative_deviation = 0.0;
    let mut max_variance = 0.0;
    let mut threshold = None;
    for (&[value, next], lower_count) in sorted.array_windows().zip(1..) {
        cumulative_deviation += f64::from(value) - mean;
        let between_class_variance = cumulative_deviation * cumulative_deviation
            / (to_f64(lower_count) * to_f64(count - lower_count));
        if next > value && between_class_variance > max_variance {
            max_variance = between_class_variance;
            threshold = Some(value.midpoint(next));
        }
    }
    threshold
}
