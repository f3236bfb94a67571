//! Multinomial logistic regression with a ridge penalty, by L-BFGS.

use std::cell::RefCell;

use argmin::core::{CostFunction, Executor, Gradient, State};
use argmin::solver::linesearch::MoreThuenteLineSearch;
use argmin::solver::quasinewton::LBFGS;
use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::units::to_f64;

use crate::graph_builder::{GraphBuilder, TrainedModel};
use crate::linalg::{
    add_to_diagonal, centre_columns, compute_gram, compute_whitening_matrix, multiply_matrices,
};
use crate::training_set::{FitOptions, TrainingSet};
use crate::wide::RowSpace;

const MAX_ITERATIONS: u64 = 200;
const LBFGS_HISTORY_SIZE: usize = 10;
const GRADIENT_TOLERANCE: f64 = 1e-4;
/// Approximate second derivative of a row's loss near convergence; used for preconditioning.
const TYPICAL_CURVATURE: f64 = 0.05;

/// The regularised cross-entropy over whitened parameters: one row per feature, then the bias.
/// Without whitening, L-BFGS converges slowly because the bands are highly correlated.
struct Loss<'a> {
    x: Array2<f32>,
    labels: &'a [usize],
    whitening: Array2<f64>,
    ridge: f64,
    fit_options: FitOptions,
    /// Cached, because the solver requests the loss and the gradient separately.
    last_evaluation: RefCell<Evaluation>,
}

/// The loss and its gradient at `parameters`.
#[derive(Default)]
struct Evaluation {
    parameters: Vec<f64>,
    loss: f64,
    gradient: Vec<f64>,
}

/// Fits the model. `c` is the inverse regularisation strength, as in scikit-learn.
pub(crate) fn fit(
    training_set: TrainingSet<'_>,
    c: f64,
    fit_options: FitOptions,
) -> Result<TrainedModel> {
    let (mut x, mean) = centre_columns(training_set.x);
    let row_space = RowSpace::reduce(&mut x);
    let row_count = to_f64(training_set.row_count());
    // With two classes, scikit-learn penalises a single weight vector: the difference of these two.
    let ridge = if training_set.output_count() == 2 { 2.0 } else { 1.0 } / (c * row_count);
    let mut curvature = compute_gram(x.view()) * (TYPICAL_CURVATURE / row_count);
    add_to_diagonal(&mut curvature, ridge);
    let whitening = compute_whitening_matrix(curvature.view())?;
    let loss = Loss {
        x: x.mapv(az::cast),
        labels: training_set.labels,
        whitening,
        ridge,
        fit_options,
        last_evaluation: RefCell::default(),
    };
    let initial_parameters = vec![0.0; (x.ncols() + 1) * training_set.output_count()];
    let minimise = || {
        let solver = LBFGS::new(MoreThuenteLineSearch::new(), LBFGS_HISTORY_SIZE);
        let solver = solver.with_tolerance_grad(GRADIENT_TOLERANCE)?.with_tolerance_cost(1e-8)?;
        Executor::new(&loss, solver)
            .configure(|state| state.param(initial_parameters.clone()).max_iters(MAX_ITERATIONS))
            .run()
    };
    let result = minimise();
    // The solver reports an error within a line search as a normal termination.
    fit_options.check_deadline()?;
    let result = result.map_err(|cause| {
        Error::from_source(ErrorKind::Training, "logistic failed", cause, "lower its C")
    })?;
    let (weights, bias) =
        loss.unpack_parameters(result.state.get_best_param().unwrap_or(&initial_parameters));
    let weights = row_space.expand_weights(weights);
    let mut builder = GraphBuilder::default();
    let logits = builder.add_centred_affine(mean.view(), weights.view(), bias.view());
    Ok(builder.finish_with_softmax(
        &logits,
        training_set.feature_count(),
        training_set.output_count(),
    ))
}

impl Loss<'_> {
    fn unpack_parameters(&self, whitened: &[f64]) -> (Array2<f64>, Array1<f64>) {
        let feature_count = self.x.ncols();
        let whitened = ArrayView2::from_shape(
            (feature_count + 1, whitened.len() / (feature_count + 1)),
            whitened,
        );
        let whitened = whitened.expect("the solver keeps the length");
        let weights =
            multiply_matrices(self.whitening.t(), whitened.slice(s![..feature_count, ..]));
        (weights, &whitened.row(feature_count) / TYPICAL_CURVATURE.sqrt())
    }

    fn evaluate(&self, whitened: &[f64]) {
        if self.last_evaluation.borrow().parameters == whitened {
            return;
        }
        let (weights, bias) = self.unpack_parameters(whitened);
        let row_count = to_f64(self.labels.len());
        let mut errors =
            multiply_matrices(self.x.view(), weights.mapv(az::cast).view()).mapv(f64::from) + &bias;
        let mut loss = 0.5 * self.ridge * weights.pow2().sum();
        for (mut row, &label) in errors.rows_mut().into_iter().zip(self.labels) {
            let max_logit = row.fold(f64::MIN, |max_logit, &logit| max_logit.max(logit));
            let label_logit = row[label];
            row.mapv_inplace(|logit| (logit - max_logit).exp());
            let total = row.sum();
            loss += (total.ln() + max_logit - label_logit) / row_count;
            row /= total * row_count;
            row[label] -= 1.0 / row_count;
        }
        let weight_gradient = multiply_matrices(self.x.t(), errors.mapv(az::cast).view())
            .mapv(f64::from)
            + self.ridge * weights;
        let weight_gradient = multiply_matrices(self.whitening.view(), weight_gradient.view());
        let gradient =
            weight_gradient.into_iter().chain(errors.sum_axis(Axis(0)) / TYPICAL_CURVATURE.sqrt());
        self.last_evaluation.replace(Evaluation {
            parameters: whitened.to_vec(),
            loss,
            gradient: gradient.collect(),
        });
    }
}

impl CostFunction for &Loss<'_> {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, whitened: &Vec<f64>) -> std::result::Result<f64, argmin::core::Error> {
        self.fit_options.check_deadline()?;
        self.evaluate(whitened);
        Ok(self.last_evaluation.borrow().loss)
    }
}

impl Gradient for &Loss<'_> {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    fn gradient(&self, whitened: &Vec<f64>) -> std::result::Result<Vec<f64>, argmin::core::Error> {
        self.evaluate(whitened);
        Ok(self.last_evaluation.borrow().gradient.clone())
    }
}
