//! The recipe's decision rule: maps model outputs to a class, a score and an outlet.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::REJECT;
use crate::recipe::{Output, Recipe, Sensitivity};

/// Tolerance on the sum of probabilities, for rounding in 16-bit float or 8-bit integer models.
const SUM_TOLERANCE: f64 = 0.02;

/// The result of applying a `DecisionRule` to one kernel's model outputs.
#[derive(Debug, Clone, PartialEq)]
pub struct Classification {
    /// The most probable class. `None` for a `value` model.
    pub class: Option<Arc<str>>,
    /// Sum of the probabilities of the reject classes, or the output of a `value` model. For a
    /// classifier with no decision, the probability of `class`.
    pub score: f64,
    /// The outlet to eject the kernel to. `None` accepts the kernel.
    pub outlet: Option<usize>,
}

/// The condition that sends a kernel to one outlet.
struct OutletCriterion {
    /// For each class, whether its probability is added to the score.
    is_class_scored: Vec<bool>,
    threshold: f64,
    below: f64,
    above: f64,
}

/// A recipe's decision thresholds at one sensitivity.
pub struct DecisionRule {
    output: Output,
    has_decision: bool,
    classes: Vec<Arc<str>>,
    /// One criterion per outlet. The first one that is met selects the outlet.
    criteria: Vec<OutletCriterion>,
    probabilities: Vec<f64>,
    cascade: Option<CascadeRule>,
}

/// The second stage of a cascade.
struct CascadeRule {
    /// The first-stage scores that are passed to the slow model.
    uncertain_scores: RangeInclusive<f64>,
    slow_rule: Box<DecisionRule>,
}

impl OutletCriterion {
    fn is_met(&self, score: f64) -> bool {
        score >= self.threshold || score < self.below || score > self.above
    }

    fn compute_score(&self, probabilities: &[f64]) -> f64 {
        probabilities
            .iter()
            .zip(&self.is_class_scored)
            .filter(|(_, is_scored)| **is_scored)
            .map(|(probability, _)| probability)
            .sum()
    }
}

impl DecisionRule {
    /// Builds the rule of `recipe` at the default sensitivity.
    pub fn new(recipe: &Recipe) -> Self {
        Self::with_sensitivity(recipe, Sensitivity::default())
    }

    /// Builds the rule of `recipe` with its thresholds adjusted by `sensitivity`.
    pub fn with_sensitivity(recipe: &Recipe, sensitivity: Sensitivity) -> Self {
        let classes = &recipe.model.classes;
        let decision = sensitivity.adjust_decision(&recipe.decision);
        let criteria = decision.iter_outlets().map(|outlet| OutletCriterion {
            is_class_scored: classes.iter().map(|name| outlet.classes.contains(name)).collect(),
            threshold: outlet.threshold.unwrap_or(f64::INFINITY),
            below: outlet.below.unwrap_or(f64::MIN),
            above: outlet.above.unwrap_or(f64::MAX),
        });
        Self {
            output: recipe.model.output,
            has_decision: !decision.is_empty(),
            classes: classes.iter().map(|name| name.as_str().into()).collect(),
            criteria: criteria.collect(),
            probabilities: Vec::new(),
            cascade: recipe.cascade.as_ref().and_then(|cascade| {
                let [low, high] = cascade.uncertain_range;
                let slow_rule =
                    Box::new(Self::with_sensitivity(cascade.slow.as_ref()?, sensitivity));
                Some(CascadeRule { uncertain_scores: low..=high, slow_rule })
            }),
        }
    }

    /// Returns whether the score is in the range that a cascade passes to its slow model.
    pub fn is_uncertain(&self, classification: &Classification) -> bool {
        self.cascade
            .as_ref()
            .is_some_and(|cascade| cascade.uncertain_scores.contains(&classification.score))
    }

    /// Returns the slow model's rule if `is_slow`, otherwise `self`.
    ///
    /// Panics if `is_slow` is set and the recipe has no cascade.
    pub fn select_stage(&mut self, is_slow: bool) -> &mut Self {
        if is_slow {
            &mut self.cascade.as_mut().expect("only a cascade has a slow model").slow_rule
        } else {
            self
        }
    }

    /// Returns whether `score` meets the criterion of the reject outlet.
    pub fn is_reject(&self, score: f64) -> bool {
        self.criteria[REJECT].is_met(score)
    }

    /// Returns the class probabilities of the last `classify` call, or a `value` model's output.
    pub fn probabilities(&self) -> &[f64] {
        &self.probabilities
    }

    /// Classifies one kernel. Returns `None` if `outputs` are not finite, or do not match the
    /// recipe's output type and class count.
    pub fn classify(&mut self, outputs: &[f32]) -> Option<Classification> {
        if !outputs.iter().all(|value| value.is_finite()) {
            return None;
        }
        let probabilities = &mut self.probabilities;
        probabilities.clear();
        probabilities.extend(outputs.iter().map(|&value| f64::from(value)));
        // A single output of a two-class model refers to the second class.
        match (self.output, probabilities.as_slice()) {
            (Output::Value, &[score]) => {
                let outlet = self.criteria.iter().position(|criterion| criterion.is_met(score));
                return Some(Classification { class: None, score, outlet });
            }
            (Output::Probabilities, &[second_probability]) => {
                probabilities.insert(0, 1.0 - second_probability)
            }
            (Output::Logits, [_]) => probabilities.insert(0, 0.0),
            _ => {}
        }
        if self.output == Output::Logits {
            apply_softmax(probabilities);
        }
        if probabilities.len() != self.classes.len()
            || !is_distribution(probabilities, SUM_TOLERANCE)
        {
            return None;
        }
        let outlet = self
            .criteria
            .iter()
            .position(|criterion| criterion.is_met(criterion.compute_score(probabilities)));
        // `max_by` returns the last maximum, so reversing resolves a tie to the first class.
        let class = (0..probabilities.len())
            .rev()
            .max_by(|&a, &b| probabilities[a].total_cmp(&probabilities[b]));
        let score = match class {
            Some(class) if !self.has_decision => probabilities[class],
            _ => self.criteria[REJECT].compute_score(probabilities),
        };
        let class = class.map(|class| self.classes[class].clone());
        Some(Classification { class, score, outlet })
    }
}

/// Returns whether `values` are non-negative and sum to 1, both within `tolerance`.
pub fn is_distribution(values: &[f64], tolerance: f64) -> bool {
    values.iter().all(|&value| value >= -tolerance)
        && (values.iter().sum::<f64>() - 1.0).abs() <= tolerance
}

fn apply_softmax(values: &mut [f64]) {
    let max_logit = values.iter().copied().fold(f64::MIN, f64::max);
    values.iter_mut().for_each(|value| *value = (*value - max_logit).exp());
    let sum: f64 = values.iter().sum();
    values.iter_mut().for_each(|value| *value /= sum);
}
