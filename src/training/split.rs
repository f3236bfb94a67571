//! Train/test splits, so that a model is evaluated on kernels that it was not fitted to.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fastrand::Rng;
use ndarray::{Array2, Axis};
use seedsort_core::error::{Result, check_range};
use seedsort_core::limits;
use seedsort_core::units::to_f64;

use super::linalg::{argmax, compute_column_means, multiply_matrices, select_rows};
use super::samples::Samples;

/// Number of cross-validation folds.
pub(crate) const FOLD_COUNT: usize = 5;
/// A single split holds out 1 / `HOLDOUT_DIVISOR` of the rows.
const HOLDOUT_DIVISOR: usize = 4;

/// The strategy for choosing test rows.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    strum::VariantArray,
    strum::IntoStaticStr,
    strum::EnumMessage,
    serde::Serialize,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Split {
    /// Five folds, each scored by a separate search on the other four
    Folds,
    /// A random quarter of each class
    Stratified,
    /// The quarter of each class that the Kennard-Stone algorithm selects last
    KennardStone,
}

/// Groups of samples that are always assigned to the same fold.
pub(crate) struct SplitGroups {
    groups: Vec<Vec<usize>>,
    /// Classes that have only one group, and were therefore split into blocks by position.
    pub single_group_classes: Vec<usize>,
}

impl SplitGroups {
    /// Groups `sample_indices` by `samples.groups`. Without groups, each sample is its own group.
    pub(crate) fn new(samples: &Samples<'_>, sample_indices: &[usize]) -> Self {
        let Some(groups) = &samples.groups else {
            return Self {
                groups: sample_indices.iter().map(|&sample| vec![sample]).collect(),
                single_group_classes: Vec::new(),
            };
        };
        let mut samples_by_group = BTreeMap::<_, Vec<_>>::new();
        let mut split_groups = Self { groups: Vec::new(), single_group_classes: Vec::new() };
        for (class, members) in samples.group_by_class(sample_indices).into_iter().enumerate() {
            if members.iter().any(|&sample| groups.codes[sample] != groups.codes[members[0]]) {
                members.into_iter().for_each(|sample| {
                    samples_by_group.entry(groups.codes[sample]).or_default().push(sample)
                });
            } else if !members.is_empty() {
                let block = |index| {
                    members[index * members.len() / FOLD_COUNT
                        ..(index + 1) * members.len() / FOLD_COUNT]
                        .to_vec()
                };
                split_groups
                    .groups
                    .extend((0..FOLD_COUNT).map(block).filter(|block| !block.is_empty()));
                split_groups.single_group_classes.push(class);
            }
        }
        split_groups.groups.extend(samples_by_group.into_values());
        split_groups
    }

    /// Assigns the groups to at most `fold_count` folds, balancing each class across the folds.
    pub(crate) fn assign_folds(
        &self,
        samples: &Samples<'_>,
        fold_count: usize,
        rng: &mut Rng,
    ) -> Vec<Vec<usize>> {
        let mut groups: Vec<_> = self.groups.iter().collect();
        rng.shuffle(&mut groups);
        groups.sort_by_key(|group| Reverse(group.len()));
        let class_sizes: Vec<_> = samples
            .group_by_class(&self.groups.concat())
            .iter()
            .map(|members| to_f64(members.len()))
            .collect();
        let mut folds = vec![Vec::new(); fold_count];
        let mut class_fractions = vec![vec![0.0; class_sizes.len()]; fold_count];
        for group in groups {
            let classes = || group.iter().map(|&sample| samples.get_class(sample));
            let fold = argmax(class_fractions.iter().map(|class_fractions| {
                -classes().map(|class| class_fractions[class] / class_sizes[class]).sum::<f64>()
            }));
            classes().for_each(|class| class_fractions[fold][class] += 1.0 / class_sizes[class]);
            folds[fold].extend(group);
        }
        folds.retain(|fold| !fold.is_empty());
        folds.iter_mut().for_each(|fold| fold.sort_unstable());
        folds
    }

    /// Returns the test sets for `split`, each as sorted sample indices.
    pub(crate) fn build_test_sets(
        &self,
        samples: &Samples<'_>,
        split: Split,
        rng: &mut Rng,
    ) -> Result<Vec<Vec<usize>>> {
        Ok(match split {
            Split::Folds => self.assign_folds(samples, FOLD_COUNT, rng),
            Split::Stratified => {
                self.assign_folds(samples, HOLDOUT_DIVISOR, rng).into_iter().take(1).collect()
            }
            Split::KennardStone => vec![self.select_kennard_stone_test_set(samples)?],
        })
    }

    /// Returns the quarter of each class that is last in Kennard-Stone order. A group is
    /// represented by its mean spectrum and the class of its first row.
    fn select_kennard_stone_test_set(&self, samples: &Samples<'_>) -> Result<Vec<usize>> {
        check_range(
            "the number of rows for kennard-stone",
            self.groups.len(),
            2,
            limits::MAX_PAIRWISE_ROWS,
        )?;
        let mut test_samples = Vec::new();
        for class in 0..samples.classes().len().max(1) {
            let groups: Vec<_> =
                self.groups.iter().filter(|group| samples.get_class(group[0]) == class).collect();
            let mut points = Array2::zeros((groups.len(), samples.x.ncols()));
            for (mut point, group) in points.rows_mut().into_iter().zip(&groups) {
                point.assign(&compute_column_means(
                    select_rows(samples.x.view(), group).mapv(f64::from).view(),
                ));
            }
            let train_count =
                groups.len() - (groups.len() / HOLDOUT_DIVISOR).max(usize::from(groups.len() > 1));
            test_samples.extend(
                compute_kennard_stone_order(&points)
                    .into_iter()
                    .skip(train_count)
                    .flat_map(|group| groups[group]),
            );
        }
        test_samples.sort_unstable();
        Ok(test_samples)
    }
}

/// Returns the row indices of `points` in Kennard-Stone order: the most distant pair, then
/// repeatedly the point with the largest distance to its nearest selected point.
pub fn compute_kennard_stone_order(points: &Array2<f64>) -> Vec<usize> {
    let squares = points.map_axis(Axis(1), |point| point.dot(&point));
    let distances = |origin: usize| {
        let dot_products =
            multiply_matrices(points.view(), points.row(origin).insert_axis(Axis(1)));
        &squares + squares[origin] - 2.0 * &dot_products.column(0)
    };
    let max_distance_from =
        |origin| distances(origin).fold(0.0, |max, &distance| f64::max(max, distance));
    let mut next = argmax((0..points.nrows()).map(max_distance_from));
    let mut order = Vec::new();
    let mut nearest = ndarray::Array1::from_elem(points.nrows(), f64::INFINITY);
    while order.len() < points.nrows() {
        order.push(next);
        nearest
            .zip_mut_with(&distances(next), |nearest, &distance| *nearest = nearest.min(distance));
        nearest[next] = -1.0;
        next = argmax(nearest.iter().copied());
    }
    order
}

/// Returns the entries of `sample_indices` that are not in `excluded`, which must be sorted.
pub(crate) fn exclude_samples(sample_indices: &[usize], excluded: &[usize]) -> Vec<usize> {
    sample_indices
        .iter()
        .copied()
        .filter(|sample| excluded.binary_search(sample).is_err())
        .collect()
}

/// Returns a stratified random subset of about `target_count` of `sample_indices`. Each class keeps
/// at least `target_count / 20` samples, or all of them if it has fewer.
pub(crate) fn subsample_stratified(
    samples: &Samples<'_>,
    sample_indices: &[usize],
    target_count: usize,
    rng: &mut Rng,
) -> Vec<usize> {
    if sample_indices.len() <= target_count {
        return sample_indices.to_vec();
    }
    let subsample_class = |members: Vec<usize>| {
        let count = (members.len() * target_count / sample_indices.len())
            .max(target_count / 20)
            .max(limits::MIN_ROWS_PER_CLASS);
        rng.choose_multiple(members, count)
    };
    let mut subsample: Vec<_> =
        samples.group_by_class(sample_indices).into_iter().flat_map(subsample_class).collect();
    subsample.sort_unstable();
    subsample
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use ndarray::array;
    use seedsort_io::table::{CategoricalColumn, Spectra};

    use super::*;
    use crate::test_data::{build_label_table, build_spectra, read_classes};

    const GROUP_COUNT: usize = 12;

    /// Builds 2 to 4 classes of random sizes, with random spectra.
    fn build_random_spectra(rng: &mut Rng) -> Spectra {
        let labels: Vec<_> =
            (0..rng.usize(2..=4)).flat_map(|class| vec![class; rng.usize(12..40)]).collect();
        build_spectra(&labels, Array2::from_shape_simple_fn((labels.len(), 3), || rng.f32()))
    }

    fn build_groups(codes: Vec<usize>) -> Option<CategoricalColumn> {
        Some(CategoricalColumn {
            categories: (0..GROUP_COUNT).map(|group| group.to_string()).collect(),
            codes,
        })
    }

    fn list_samples(samples: &Samples<'_>) -> Vec<usize> {
        (0..samples.sample_count()).collect()
    }

    #[test]
    fn folds_are_disjoint_and_complete_and_no_group_leaks() {
        for seed in 0..50 {
            let mut rng = Rng::with_seed(seed);
            let spectra = build_random_spectra(&mut rng);
            let codes: Vec<_> =
                (0..spectra.table.row_count()).map(|_| rng.usize(..GROUP_COUNT)).collect();
            let samples = Samples { groups: build_groups(codes.clone()), ..read_classes(&spectra) };
            // An inner search splits only a subset of the samples.
            let subset: Vec<_> = (0..codes.len()).filter(|sample| sample % 7 != 0).collect();
            let split_groups = SplitGroups::new(&samples, &subset);
            for split in [Split::Folds, Split::Stratified, Split::KennardStone] {
                let test_sets = split_groups.build_test_sets(&samples, split, &mut rng).unwrap();
                for test_set in &test_sets {
                    assert!(
                        !test_set.is_empty() && test_set.len() < subset.len(),
                        "seed {seed}, {split:?}"
                    );
                    assert!(test_set.is_sorted(), "seed {seed}, {split:?}");
                    let test_groups: BTreeSet<_> =
                        test_set.iter().map(|&sample| codes[sample]).collect();
                    let leaked_sample = subset.iter().find(|&sample| {
                        !test_set.contains(sample) && test_groups.contains(&codes[*sample])
                    });
                    assert_eq!(leaked_sample, None, "seed {seed}, {split:?}");
                }
                if split == Split::Folds {
                    let mut tested_samples = test_sets.concat();
                    tested_samples.sort_unstable();
                    assert_eq!(tested_samples, subset, "seed {seed}");
                }
            }
        }
    }

    #[test]
    fn ungrouped_folds_share_each_class_equally() {
        for seed in 0..50 {
            let mut rng = Rng::with_seed(seed);
            let spectra = build_random_spectra(&mut rng);
            let samples = read_classes(&spectra);
            let all_samples = list_samples(&samples);
            let folds = SplitGroups::new(&samples, &all_samples)
                .assign_folds(&samples, FOLD_COUNT, &mut rng);
            assert_eq!(folds.len(), FOLD_COUNT, "seed {seed}");
            for members in samples.group_by_class(&all_samples) {
                let expected = members.len() / FOLD_COUNT..=members.len().div_ceil(FOLD_COUNT);
                for fold in &folds {
                    let count = fold.iter().filter(|sample| members.contains(sample)).count();
                    assert!(
                        expected.contains(&count),
                        "seed {seed}: {count} is not in {expected:?}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_class_with_one_group_is_split_into_contiguous_blocks() {
        let spectra = build_label_table(&[["a"; 10], ["b"; 10]].concat());
        let groups = build_groups([vec![0; 10], vec![1; 5], vec![2; 5]].concat());
        let samples = Samples { groups, ..read_classes(&spectra) };
        let split_groups = SplitGroups::new(&samples, &list_samples(&samples));
        assert_eq!(split_groups.single_group_classes, [0]);
        let expected = [0..2, 2..4, 4..6, 6..8, 8..10, 10..15, 15..20].map(Vec::from_iter);
        assert_eq!(split_groups.groups, expected);
    }

    #[test]
    fn kennard_stone_order_starts_at_the_extremes() {
        let points = array![[4.0], [0.0], [9.0], [10.0], [6.0]];
        assert_eq!(compute_kennard_stone_order(&points), [1, 3, 0, 4, 2]);
    }

    #[test]
    fn subsampling_keeps_a_minimum_of_a_rare_class() {
        let spectra = build_label_table(&[vec!["common"; 1_980], vec!["rare"; 20]].concat());
        let samples = read_classes(&spectra);
        let subsample =
            subsample_stratified(&samples, &list_samples(&samples), 200, &mut Rng::with_seed(0));
        assert!(subsample.is_sorted_by(|a, b| a < b));
        let class_sizes: Vec<_> = samples.group_by_class(&subsample).iter().map(Vec::len).collect();
        assert_eq!(class_sizes, [198, 10]);
    }
}
