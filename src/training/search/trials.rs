//! Evaluates methods by cross-validation, and ranks the results.

use std::time::Duration;

use seedsort_core::error::Result;
use seedsort_core::units::to_f64;
use serde::Serialize;

use super::constraints::PreprocessingChain;
use crate::fold_trainer::FoldTrainer;
use crate::linalg::argmax;
use crate::method::Method;
use crate::method_spec::MethodSpec;
use crate::metrics::{Predictions, compute_mean};
use crate::models::Learner;
use crate::samples::{Samples, Target};
use crate::select::Selector;
use crate::training_set::FitOptions;

/// A trial ties with the best if loss <= min_loss + absolute + relative x min_loss.
const TIE_ABSOLUTE_TOLERANCE: f64 = 0.002;
const TIE_RELATIVE_TOLERANCE: f64 = 0.02;

/// The cross-validation result of one method.
#[derive(Debug, Clone, Serialize)]
pub struct Trial {
    /// The method that was evaluated.
    #[serde(flatten)]
    pub(crate) method: Method,
    /// Accuracy or RMSE. It is optimistic, because the same rows are used to select the method.
    pub(crate) score: f64,
    /// Inference time per kernel, in microseconds.
    pub(crate) model_us: f64,
    /// The selection criterion, from `compute_loss`. Lower is better.
    #[serde(skip)]
    pub(crate) loss: f64,
    #[serde(skip)]
    cost: usize,
}

/// Runs trials on a fixed set of folds, and keeps their results.
pub(crate) struct TrialRunner<'a> {
    /// The data set.
    pub samples: &'a Samples<'a>,
    /// One trainer per fold.
    pub fold_trainers: Vec<FoldTrainer<'a>>,
    /// The seed and deadline of every fit.
    pub fit_options: FitOptions,
    /// The successful trials, in order of evaluation.
    pub trials: Vec<Trial>,
    /// Whether the deadline has passed. No further trial is run.
    pub timed_out: bool,
    /// Called after each trial.
    pub on_trial: &'a (dyn Fn() + Sync),
}

impl TrialRunner<'_> {
    /// Runs a trial of each of `models`, unless that method already has one.
    pub(crate) fn evaluate_models(
        &mut self,
        preprocess: &PreprocessingChain,
        select: Option<MethodSpec<Selector>>,
        models: &[MethodSpec<Learner>],
    ) {
        for &model in models {
            let method = Method { preprocess: preprocess.clone(), select, model };
            if self.timed_out || self.trials.iter().any(|trial| trial.method == method) {
                continue;
            }
            match self.run_trial(&method) {
                Ok(trial) => self.trials.push(trial),
                Err(error) => {
                    tracing::debug!("{method}: {error}");
                    self.timed_out = self.fit_options.check_deadline().is_err();
                }
            }
            (self.on_trial)();
        }
    }

    fn run_trial(&mut self, method: &Method) -> Result<Trial> {
        let mut fold_predictions = Vec::new();
        let mut inference_time = Duration::ZERO;
        let mut cost = None;
        for trainer in &mut self.fold_trainers {
            let fitted = trainer.fit(method, self.fit_options)?;
            inference_time += fitted.inference_time;
            cost.get_or_insert(fitted.cost);
            fold_predictions.push(fitted.predictions);
        }
        let predictions = Predictions::concatenate(&fold_predictions.iter().collect::<Vec<_>>());
        Ok(Trial {
            method: method.clone(),
            score: predictions.compute_primary_metric(&self.samples.target),
            model_us: 1e6 * inference_time.as_secs_f64() / to_f64(predictions.samples.len()),
            loss: compute_loss(self.samples, &predictions),
            cost: cost.expect("there is at least one fold"),
        })
    }

    /// Returns the eligible method of lowest `cost` among those that tie for the minimum loss.
    pub(crate) fn select_best_method(
        &self,
        is_eligible: impl Fn(&Method) -> bool,
    ) -> Option<Method> {
        let eligible = || {
            self.trials.iter().filter(|trial| trial.loss.is_finite() && is_eligible(&trial.method))
        };
        let min_loss = eligible().map(|trial| trial.loss).reduce(f64::min)?;
        let max_loss = min_loss + TIE_ABSOLUTE_TOLERANCE + TIE_RELATIVE_TOLERANCE * min_loss;
        let tied = eligible().filter(|trial| trial.loss <= max_loss);
        tied.min_by(|a, b| a.cost.cmp(&b.cost).then(a.loss.total_cmp(&b.loss)))
            .map(|trial| trial.method.clone())
    }
}

/// Returns a loss from 0 to about 1. For regression it is RMSE / std. For classification it is the
/// class-balanced mean of (0-1 error + Brier score) / 2: the error alone changes in steps of one
/// row, and the Brier score also rewards calibrated probabilities.
fn compute_loss(samples: &Samples<'_>, predictions: &Predictions) -> f64 {
    if let Target::Values(values) = &samples.target {
        let truth: ndarray::Array1<_> =
            predictions.samples.iter().map(|&sample| values[sample]).collect();
        return predictions.compute_primary_metric(&samples.target) / truth.std(0.0);
    }
    let mut losses = vec![Vec::new(); samples.classes().len()];
    for (sample, probabilities) in predictions.iter() {
        let class = samples.get_class(sample);
        let brier = (probabilities.dot(&probabilities) - 2.0 * probabilities[class] + 1.0) / 2.0;
        losses[class]
            .push(brier.midpoint(f64::from(argmax(probabilities.iter().copied()) != class)));
    }
    compute_mean(losses.into_iter().filter(|losses| !losses.is_empty()).map(compute_mean))
}
