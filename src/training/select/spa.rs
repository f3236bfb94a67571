//! Successive projections algorithm (SPA): builds chains of minimally collinear bands, then applies
//! forward selection against the labels. Projections are computed on the Gram matrix.

use ndarray::{Array1, Array2, Axis, s};
use seedsort_core::error::Result;

use super::selection::Selection;
use crate::linalg::{
    Moments, argmax, argsort_descending, centre_columns, multiply_matrices, select_rows,
    subtract_column_means,
};
use crate::training_set::{FitOptions, TrainingSet};
use crate::wide::{GramMatrix, is_wide};

/// Number of chains. They start from the bands with the highest univariate scores.
const START_BAND_COUNT: usize = 8;
const MIN_CHAIN_LENGTH: usize = 64;
/// A band whose residual is at most this fraction of the largest variance is linearly dependent.
const MIN_RELATIVE_RESIDUAL: f64 = 1e-12;

/// Selects `selected_count` bands. Importance is the fraction of label variance that a band adds.
pub(crate) fn select_bands(
    training_set: TrainingSet<'_>,
    selected_count: usize,
    fit_options: FitOptions,
) -> Result<Selection> {
    let (y, _) = centre_columns(training_set.y);
    let (gram, covariance) = if is_wide(training_set.x) {
        let x = subtract_column_means(training_set.x);
        (GramMatrix::new(x.view()), multiply_matrices(x.t(), y.view()))
    } else {
        let Moments { gram, cross, .. } = Moments::compute(training_set.x, y.view());
        (GramMatrix::Dense(gram), cross)
    };
    let univariate =
        covariance.pow2().sum_axis(Axis(1)) / (gram.compute_diagonal() + f64::MIN_POSITIVE);
    let univariate = argsort_descending(&univariate.to_vec());
    let chain_length = (3 * selected_count)
        .max(MIN_CHAIN_LENGTH)
        .min(training_set.row_count() / 2)
        .max(selected_count);
    let trials = univariate.iter().take(START_BAND_COUNT).map(|&start| {
        let mut chain = PivotedCholesky::new(&gram, chain_length);
        let mut next = Some(start).filter(|&start| chain.is_independent(start));
        while let Some(band) = next.filter(|_| chain.pivots.len() < chain_length) {
            fit_options.check_deadline()?;
            chain.add_pivot(band);
            next = chain.find_best_band(|_, residual| residual);
        }
        let chain_gram = GramMatrix::Dense(gram.select_features(&chain.pivots));
        let selected = run_forward_selection(
            &chain_gram,
            select_rows(covariance.view(), &chain.pivots),
            selected_count,
        );
        Ok(selected
            .into_iter()
            .map(|(chain_index, gain)| (chain.pivots[chain_index], gain))
            .collect::<Vec<_>>())
    });
    let trials = trials.collect::<Result<Vec<_>>>()?;
    let best =
        &trials[argmax(trials.iter().map(|selected| selected.iter().map(|(_, gain)| gain).sum()))];
    let mut importance = vec![0.0; training_set.feature_count()];
    let total = y.pow2().sum();
    best.iter().for_each(|&(band, gain)| importance[band] = gain / total);
    let mut bands: Vec<_> = best.iter().map(|&(band, _)| band).collect();
    // Fill by univariate rank if there are fewer than `selected_count` independent bands.
    bands.extend(
        univariate
            .into_iter()
            .filter(|&band| !best.iter().any(|&(selected_band, _)| selected_band == band))
            .take(selected_count - best.len()),
    );
    Ok(Selection { bands, importance })
}

/// Greedily selects up to `selected_count` bands, each explaining the most residual label variance.
/// Returns (band, gain) pairs.
fn run_forward_selection(
    gram: &GramMatrix,
    mut covariance: Array2<f64>,
    selected_count: usize,
) -> Vec<(usize, f64)> {
    let mut cholesky = PivotedCholesky::new(gram, selected_count);
    let mut selected = Vec::new();
    while selected.len() < selected_count {
        let gain =
            |band: usize, residual: f64| covariance.row(band).dot(&covariance.row(band)) / residual;
        let Some(band) = cholesky.find_best_band(gain) else { break };
        selected.push((band, gain(band, cholesky.residuals[band])));
        let response = &covariance.row(band) / cholesky.residuals[band].sqrt();
        covariance -=
            &(cholesky.add_pivot(band).insert_axis(Axis(1)) * response.insert_axis(Axis(0)));
    }
    selected
}

/// A pivoted Cholesky factorisation. `residuals` is each band's squared norm after the `pivots` are
/// projected out.
struct PivotedCholesky<'a> {
    gram: &'a GramMatrix,
    factor: Array2<f64>,
    residuals: Array1<f64>,
    min_residual: f64,
    pivots: Vec<usize>,
}

impl<'a> PivotedCholesky<'a> {
    fn new(gram: &'a GramMatrix, max_rank: usize) -> Self {
        let residuals = gram.compute_diagonal();
        let min_residual =
            MIN_RELATIVE_RESIDUAL * residuals.fold(0.0, |max, &residual| f64::max(max, residual));
        Self {
            gram,
            factor: Array2::zeros((max_rank, residuals.len())),
            residuals,
            min_residual,
            pivots: Vec::new(),
        }
    }

    fn is_independent(&self, band: usize) -> bool {
        self.residuals[band] > self.min_residual
    }

    /// Returns the independent band that maximises `score(band, residual)`, if there is one.
    fn find_best_band(&self, score: impl Fn(usize, f64) -> f64) -> Option<usize> {
        let scores = (0..self.residuals.len()).map(|band| {
            if self.is_independent(band) { score(band, self.residuals[band]) } else { -1.0 }
        });
        Some(argmax(scores))
            .filter(|&band| band < self.residuals.len() && self.is_independent(band))
    }

    /// Adds `band` as a pivot. Returns each band's projection onto its normalised residual.
    fn add_pivot(&mut self, band: usize) -> Array1<f64> {
        let mut projection = self.gram.get_row(band).to_owned();
        for previous_row in self.factor.slice(s![..self.pivots.len(), ..]).rows() {
            projection.scaled_add(-previous_row[band], &previous_row);
        }
        projection /= self.residuals[band].sqrt();
        self.residuals -= &projection.pow2();
        self.residuals[band] = 0.0;
        self.factor.row_mut(self.pivots.len()).assign(&projection);
        self.pivots.push(band);
        projection
    }
}
