//! Linear discriminant analysis, with the pooled covariance shrunk towards a scaled identity.

use ndarray::{Array1, Array2, Axis};
use seedsort_core::error::Result;
use seedsort_core::units::to_f64;

use crate::graph_builder::{GraphBuilder, TrainedModel};
use crate::linalg::{
    PrincipalComponents, add_to_diagonal, compute_column_means, compute_gram,
    compute_whitening_matrix, multiply_matrices, solve_positive_definite, subtract_column_means,
};
use crate::method_spec::Hyperparameter;
use crate::training_set::TrainingSet;
use crate::wide::{RowSpace, is_wide};

/// Weight of the scaled identity in the shrunk covariance.
pub(crate) const SHRINKAGE: Hyperparameter = Hyperparameter::real("shrinkage", 0.0, 1.0);
/// Keeps the covariance invertible where bands are constant, or outnumber the rows.
const MIN_SHRINKAGE: f64 = 1e-11;

struct ClassStatistics {
    /// The coordinate system of `centres` and `covariance`.
    row_space: RowSpace,
    /// Class means minus the overall mean, as classes x coordinates.
    centres: Array2<f64>,
    priors: Array1<f64>,
    covariance: Array2<f64>,
}

impl ClassStatistics {
    fn compute(training_set: TrainingSet<'_>, shrinkage: f64) -> Self {
        let feature_count = training_set.feature_count();
        if !is_wide(training_set.x) {
            return Self::compute_in(RowSpace::FEATURES, training_set, feature_count, shrinkage);
        }
        let mut x = subtract_column_means(training_set.x);
        let row_space = RowSpace::reduce(&mut x);
        let coordinates = TrainingSet { x: x.view(), ..training_set };
        Self::compute_in(row_space, coordinates, feature_count, shrinkage)
    }

    /// `training_set` holds coordinates in `row_space`, of data with `feature_count` features.
    fn compute_in(
        row_space: RowSpace,
        training_set: TrainingSet<'_>,
        feature_count: usize,
        shrinkage: f64,
    ) -> Self {
        let means = training_set.compute_class_means();
        let mean = compute_column_means(training_set.x);
        let row_count = to_f64(training_set.row_count());
        let centres = &means - &mean;
        let shrinkage = shrinkage.max(MIN_SHRINKAGE);
        let mut covariance =
            compute_gram(training_set.subtract_class_means(&means).view()) / row_count;
        // If the within-class variance is zero, take the scale from the between-class distances.
        let total_variance = covariance.diag().sum().max(1e-6 * centres.pow2().sum());
        covariance *= 1.0 - shrinkage;
        add_to_diagonal(&mut covariance, shrinkage * total_variance / to_f64(feature_count));
        Self { row_space, centres, priors: training_set.count_class_rows() / row_count, covariance }
    }
}

/// Fits an LDA classifier with `shrinkage` in 0..=1.
pub(crate) fn fit(training_set: TrainingSet<'_>, shrinkage: f64) -> Result<TrainedModel> {
    let ClassStatistics { row_space, centres, priors, covariance } =
        ClassStatistics::compute(training_set, shrinkage);
    let weights = solve_positive_definite(covariance.view(), centres.t())?;
    let bias = priors.ln() - 0.5 * (&weights * &centres.t()).sum_axis(Axis(0));
    let weights = row_space.expand_weights(weights);
    let mean = compute_column_means(training_set.x);
    let mut builder = GraphBuilder::default();
    let logits = builder.add_centred_affine(mean.view(), weights.view(), bias.view());
    Ok(builder.finish_with_softmax(
        &logits,
        training_set.feature_count(),
        training_set.output_count(),
    ))
}

/// Returns the discriminant axes as rows, scaled to unit within-class variance.
pub(crate) fn compute_discriminant_axes(
    training_set: TrainingSet<'_>,
    shrinkage: Option<f64>,
) -> Result<Array2<f64>> {
    let ClassStatistics { row_space, centres, priors, covariance } =
        ClassStatistics::compute(training_set, shrinkage.unwrap_or(0.0));
    let whitening = compute_whitening_matrix(covariance.view())?;
    let weighted_centres =
        multiply_matrices(centres.view(), whitening.t()) * priors.sqrt().insert_axis(Axis(1));
    let directions =
        PrincipalComponents::fit(weighted_centres.view(), training_set.output_count() - 1)?;
    let axes = multiply_matrices(directions.components.view(), whitening.view());
    Ok(row_space.expand_weights(axes.reversed_axes()).reversed_axes())
}
