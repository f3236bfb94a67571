//! Order statistics.

use std::cmp::Ordering;

/// The two middle values of a sorted sample. They are the same element if its length is odd.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Median<T> {
    /// The value at index (length - 1) / 2.
    pub(crate) lower: T,
    /// The value at index length / 2.
    pub upper: T,
}

/// Selects the middle of `values` in the order of `compare`, or returns `None` if `values` is
/// empty. Reorders `values`, takes linear time and does not allocate.
pub fn select_median<T: Copy>(
    values: &mut [T],
    compare: impl Fn(&T, &T) -> Ordering,
) -> Option<Median<T>> {
    let count = values.len();
    if count == 0 {
        return None;
    }
    let (lower_half, &mut upper, _) = values.select_nth_unstable_by(count / 2, &compare);
    let lower =
        if count.is_multiple_of(2) { lower_half.iter().copied().max_by(&compare)? } else { upper };
    Some(Median { lower, upper })
}

/// Computes the mean of the two middle values in the order of `f32::total_cmp`, which puts a NaN
/// at one end. Reorders `values`, and panics if it is empty.
pub fn compute_median(values: &mut [f32]) -> f32 {
    let median = select_median(values, f32::total_cmp).expect("`values` is not empty");
    median.lower.midpoint(median.upper)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selected_median_equals_the_middle_of_a_sorted_copy() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let count = rng.usize(1..60);
            let mut values: Vec<_> = (0..count).map(|_| rng.u8(..40)).collect();
            let mut sorted = values.clone();
            sorted.sort();
            let expected = Median { lower: sorted[(count - 1) / 2], upper: sorted[count / 2] };
            assert_eq!(select_median(&mut values, u8::cmp), Some(expected), "seed {seed}");
        }
        assert_eq!(select_median(&mut [], u8::cmp), None);
    }

    #[test]
    fn median_averages_an_even_sample_and_tolerates_a_minority_of_nan() {
        assert_eq!(compute_median(&mut [4.0, 1.0, 2.0, 9.0]), 3.0);
        assert_eq!(compute_median(&mut [f32::NAN.abs(), 1.0, 2.0]), 2.0);
        assert_eq!(compute_median(&mut [f32::MAX, f32::MAX]), f32::MAX);
    }
}
