//! Competitive adaptive reweighted sampling (CARS): fits PLS to random subsets of the rows, and
//! eliminates bands with small coefficients until the requested number remains.

use ndarray::{ArrayView2, Axis};
use seedsort_core::error::Result;
use seedsort_core::units::to_f64;

use super::selection::Selection;
use crate::linalg::{
    argsort_descending, centre_columns, compute_gram, multiply_by_gram, multiply_matrices,
    select_columns, select_rows, select_submatrix,
};
use crate::models::pls;
use crate::training_set::{FitOptions, TrainingSet};
use crate::wide::is_wide;

const RUN_COUNT: usize = 50;
const MAX_PLS_COMPONENTS: usize = 10;
/// Each run excludes 1 / `HOLDOUT_DIVISOR` of the rows.
const HOLDOUT_DIVISOR: usize = 5;

/// Selects `selected_count` bands. Importance is the fraction of runs that retained the band.
pub(crate) fn select_bands(
    training_set: TrainingSet<'_>,
    selected_count: usize,
    fit_options: FitOptions,
) -> Result<Selection> {
    let mut rng = fit_options.create_rng();
    let band_count = training_set.feature_count();
    let (x, _) = centre_columns(training_set.x);
    let (y, _) = centre_columns(training_set.y);
    let full_gram = (!is_wide(x.view())).then(|| compute_gram(x.view()));
    let full_covariance = multiply_matrices(x.t(), y.view());
    let mut order = (0..training_set.row_count()).collect::<Vec<_>>();
    let excluded_count = training_set.row_count() / HOLDOUT_DIVISOR;
    let mut active_bands = (0..band_count).collect::<Vec<_>>();
    let mut importance = vec![0.0; band_count];
    for run in 1..=RUN_COUNT {
        fit_options.check_deadline()?;
        rng.shuffle(&mut order);
        // Downdate the full products by the excluded rows and by the resulting shift of the mean.
        let build_downdate = |matrix: ArrayView2<'_, f64>, column_indices: &[usize]| {
            let mut downdate = select_submatrix(matrix, &order[..excluded_count], column_indices);
            let shift = downdate.sum_axis(Axis(0))
                / to_f64(training_set.row_count() - excluded_count).sqrt();
            downdate.push_row(shift.view()).expect("the column counts match");
            downdate
        };
        let x_downdate = build_downdate(x.view(), &active_bands);
        let y_downdate = build_downdate(y.view(), &(0..y.ncols()).collect::<Vec<_>>());
        let covariance = select_rows(full_covariance.view(), &active_bands)
            - multiply_matrices(x_downdate.t(), y_downdate.view());
        let component_count = MAX_PLS_COMPONENTS.min(training_set.row_count() - excluded_count - 1);
        let coefficients = if let Some(full_gram) = &full_gram {
            let gram = select_submatrix(full_gram.view(), &active_bands, &active_bands)
                - compute_gram(x_downdate.view());
            let multiply = |column: ArrayView2<'_, f64>| multiply_matrices(gram.view(), column);
            pls::compute_coefficients(multiply, covariance, component_count)?
        } else {
            let active_x = select_columns(x.view(), &active_bands);
            let multiply = |column: ArrayView2<'_, f64>| {
                multiply_by_gram(active_x.view(), column)
                    - multiply_by_gram(x_downdate.view(), column)
            };
            pls::compute_coefficients(multiply, covariance, component_count)?
        };
        let weights = coefficients.map_axis(Axis(1), |row| row.dot(&row).sqrt()).to_vec();

        let target_count = to_f64(band_count)
            * (to_f64(selected_count) / to_f64(band_count)).powf(to_f64(run) / to_f64(RUN_COUNT));
        let mut candidates = argsort_descending(&weights);
        candidates.truncate(az::cast::<f64, usize>(target_count.round()).max(selected_count));
        // A candidate must also be drawn at least once in `band_count` weighted draws.
        let total: f64 = candidates.iter().map(|&index| weights[index]).sum();
        let is_drawn =
            |index: &usize| rng.f64() > (1.0 - weights[*index] / total).powf(to_f64(band_count));
        let (mut drawn, undrawn): (Vec<_>, Vec<_>) = candidates.into_iter().partition(is_drawn);
        drawn.extend(undrawn.into_iter().take(selected_count.saturating_sub(drawn.len())));
        active_bands = drawn.into_iter().map(|index| active_bands[index]).collect();
        active_bands.iter().for_each(|&band| importance[band] = to_f64(run) / to_f64(RUN_COUNT));
    }
    Ok(Selection { bands: active_bands, importance })
}
