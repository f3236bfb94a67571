//! A genetic algorithm over sets of bands. Fitness is the cross-validated error of least squares.

use fastrand::Rng;
use ndarray::{Array2, ArrayView2};
use seedsort_core::error::Result;
use seedsort_core::units::to_f64;

use super::band_statistics::standardise_features;
use super::selection::Selection;
use crate::linalg::{
    add_to_diagonal, centre_columns, multiply_matrices, select_rows, solve_positive_definite,
};
use crate::training_set::{FitOptions, TrainingSet};
use crate::wide::GramMatrix;

const POPULATION_SIZE: usize = 50;
const GENERATION_COUNT: usize = 40;
const ELITE_COUNT: usize = 2;
const FOLD_COUNT: usize = 3;
/// Ridge penalty per row, for bands of unit variance.
const RIDGE: f64 = 1e-8;

/// The least-squares products over a set of rows.
struct NormalEquations {
    /// `x^T * x`.
    gram: GramMatrix,
    /// `x^T * y`.
    cross: Array2<f64>,
}

/// The normal equations for cross-validation. A fold trains on `all_rows` minus its test set.
struct FoldEquations {
    all_rows: NormalEquations,
    test_sets: Vec<NormalEquations>,
    /// Added to the diagonal of the training Gram matrix.
    ridge: f64,
}

/// One member of the population.
struct Individual {
    bands: Vec<usize>,
    /// The result of `compute_cv_error`. Lower is better.
    error: f64,
}

impl NormalEquations {
    fn compute(x: ArrayView2<'_, f64>, y: ArrayView2<'_, f64>) -> Self {
        Self { gram: GramMatrix::new(x), cross: multiply_matrices(x.t(), y) }
    }
}

/// Selects `selected_count` bands. Importance is the band's frequency in the last generation.
pub(crate) fn select_bands(
    training_set: TrainingSet<'_>,
    selected_count: usize,
    fit_options: FitOptions,
) -> Result<Selection> {
    let mut rng = fit_options.create_rng();
    let band_count = training_set.feature_count();
    let folds = build_folds(training_set, &mut rng);
    let evaluate = |bands: Vec<usize>| {
        fit_options.check_deadline()?;
        Ok(Individual { error: compute_cv_error(&folds, &bands)?, bands })
    };
    let initial_population =
        (0..POPULATION_SIZE).map(|_| evaluate(rng.choose_multiple(0..band_count, selected_count)));
    let mut population = initial_population.collect::<Result<Vec<_>>>()?;
    for _ in 0..GENERATION_COUNT {
        population.sort_by(|a, b| a.error.total_cmp(&b.error));
        let children = (ELITE_COUNT..POPULATION_SIZE).map(|_| {
            // Tournament of size 2: the population is sorted, so the lower index is better.
            let [first_parent, second_parent] = [(); 2].map(|()| {
                &population[rng.usize(..POPULATION_SIZE).min(rng.usize(..POPULATION_SIZE))].bands
            });
            evaluate(create_offspring(first_parent, second_parent, band_count, &mut rng))
        });
        let children = children.collect::<Result<Vec<_>>>()?;
        population.splice(ELITE_COUNT.., children);
    }
    let mut importance = vec![0.0; band_count];
    population
        .iter()
        .flat_map(|individual| &individual.bands)
        .for_each(|&band| importance[band] += 1.0 / to_f64(POPULATION_SIZE));
    let Individual { bands: mut best, .. } = population
        .into_iter()
        .min_by(|a, b| a.error.total_cmp(&b.error))
        .expect("there is a population");
    best.sort_by(|&a, &b| importance[b].total_cmp(&importance[a]));
    Ok(Selection { bands: best, importance })
}

/// Returns the normal equations of each fold.
fn build_folds(training_set: TrainingSet<'_>, rng: &mut Rng) -> FoldEquations {
    let x = standardise_features(training_set);
    let (y, _) = centre_columns(training_set.y);
    let mut order: Vec<_> = (0..training_set.row_count()).collect();
    rng.shuffle(&mut order);
    let compute_test_equations = |test_rows: &[usize]| {
        NormalEquations::compute(
            select_rows(x.view(), test_rows).view(),
            select_rows(y.view(), test_rows).view(),
        )
    };
    let test_sets = order.chunks(training_set.row_count().div_ceil(FOLD_COUNT));
    FoldEquations {
        all_rows: NormalEquations::compute(x.view(), y.view()),
        test_sets: test_sets.map(compute_test_equations).collect(),
        ridge: RIDGE * to_f64(training_set.row_count()),
    }
}

/// Returns the cross-validated squared error on `bands`, minus that of predicting the mean.
fn compute_cv_error(folds: &FoldEquations, bands: &[usize]) -> Result<f64> {
    let mut gram = folds.all_rows.gram.select_features(bands);
    add_to_diagonal(&mut gram, folds.ridge);
    let cross = select_rows(folds.all_rows.cross.view(), bands);
    let compute_fold_error = |test: &NormalEquations| {
        let test_gram = test.gram.select_features(bands);
        let test_cross = select_rows(test.cross.view(), bands);
        let weights =
            solve_positive_definite((&gram - &test_gram).view(), (&cross - &test_cross).view())?;
        Ok(((multiply_matrices(test_gram.view(), weights.view()) - 2.0 * test_cross) * weights)
            .sum())
    };
    folds.test_sets.iter().map(compute_fold_error).sum()
}

/// Returns the bands common to both parents, filled to the parents' size with random unshared
/// bands. Then mutates one band to a random band, unless that band is already present.
fn create_offspring(
    first_parent: &[usize],
    second_parent: &[usize],
    band_count: usize,
    rng: &mut Rng,
) -> Vec<usize> {
    let (mut child, mut unshared_bands): (Vec<_>, Vec<_>) =
        first_parent.iter().partition(|band| second_parent.contains(band));
    unshared_bands.extend(second_parent.iter().filter(|band| !first_parent.contains(band)));
    rng.shuffle(&mut unshared_bands);
    child.extend(&unshared_bands[..first_parent.len() - child.len()]);
    let mutation_band = rng.usize(..band_count);
    if !child.contains(&mutation_band) {
        child[rng.usize(..first_parent.len())] = mutation_band;
    }
    child
}
