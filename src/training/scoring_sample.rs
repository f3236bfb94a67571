//! Bounds the cost of scoring `knn`, which compares every test row with every training row.

use seedsort_core::limits;

use super::method::Method;
use super::models::Learner;
use super::samples::Samples;

/// Returns the entries of `test_samples` on which `method` is scored, in ascending order. That is
/// all of them, unless `knn` would exceed `MAX_KNN_SCORING_PAIRS` with `train_count` training rows.
/// It is then every nth row of each class, which preserves the class proportions.
pub(crate) fn select_scored_samples(
    samples: &Samples<'_>,
    method: &Method,
    train_count: usize,
    test_samples: &[usize],
) -> Vec<usize> {
    let step = (train_count * test_samples.len()).div_ceil(limits::MAX_KNN_SCORING_PAIRS);
    if method.model.kind != Learner::Knn || step <= 1 {
        return test_samples.to_vec();
    }
    let classes = samples.group_by_class(test_samples).into_iter();
    let mut scored_samples: Vec<_> =
        classes.flat_map(|members| members.into_iter().step_by(step)).collect();
    scored_samples.sort_unstable();
    scored_samples
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::method_spec::MethodKind;
    use crate::test_data::{build_label_table, read_classes};

    #[test]
    fn only_knn_above_the_limit_is_scored_on_a_subset_with_every_class() {
        let spectra = build_label_table(&[vec!["common"; 99], vec!["rare"]].concat());
        let samples = read_classes(&spectra);
        let test_samples: Vec<_> = (0..100).collect();
        let select = |learner: Learner, train_count| {
            let method = Method { preprocess: Vec::new(), select: None, model: learner.to_spec() };
            select_scored_samples(&samples, &method, train_count, &test_samples)
        };
        let max_train_count = limits::MAX_KNN_SCORING_PAIRS / 100;
        assert_eq!(select(Learner::Knn, max_train_count), test_samples);
        assert_eq!(select(Learner::Lda, 40 * max_train_count), test_samples);
        assert_eq!(select(Learner::Knn, 40 * max_train_count), [0, 40, 80, 99]);
    }
}
