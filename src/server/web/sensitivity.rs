//! Estimates the reject rate at each sensitivity, from the scores of recent kernels.

use seedsort_core::recipe::{Recipe, Sensitivity};
use seedsort_core::sorting::{DecisionRule, KernelRecord, RejectReason};
use seedsort_core::units::to_f64;
use serde_json::{Value, json};

/// The parts of a kernel's record that the estimate needs.
#[derive(Clone, Copy)]
pub(crate) struct ScoredKernel {
    /// `None` if the kernel was not classified.
    score: Option<f64>,
    reject_reason: Option<RejectReason>,
}

impl From<&KernelRecord> for ScoredKernel {
    fn from(record: &KernelRecord) -> Self {
        Self {
            score: record.classification.as_ref().map(|classification| classification.score),
            reject_reason: record.get_reject_reason(),
        }
    }
}

impl ScoredKernel {
    fn needs_blast(&self, rule: &DecisionRule) -> bool {
        self.reject_reason.is_some_and(RejectReason::is_uncertain)
            || self.score.is_some_and(|score| rule.is_reject(score))
    }
}

/// Returns the body of `GET /api/sensitivity`. Assumes that each blast ejects as many neighbours as
/// the average in `kernels`.
pub(crate) fn estimate_reject_rates(recipe: &Recipe, kernels: &[ScoredKernel]) -> Value {
    let reject_reasons = || kernels.iter().filter_map(|kernel| kernel.reject_reason);
    let reject_count = to_f64(reject_reasons().count());
    let neighbour_count =
        to_f64(reject_reasons().filter(|reason| *reason == RejectReason::Neighbour).count());
    let rejects_per_blast = reject_count.max(1.0) / (reject_count - neighbour_count).max(1.0);
    let levels = Sensitivity::iter_all().map(|sensitivity| {
        let rule = DecisionRule::with_sensitivity(recipe, sensitivity);
        let blast_count = to_f64(kernels.iter().filter(|kernel| kernel.needs_blast(&rule)).count());
        let reject_rate = (!kernels.is_empty())
            .then(|| (blast_count * rejects_per_blast / to_f64(kernels.len())).min(1.0));
        let decision = sensitivity.adjust_decision(&recipe.decision);
        json!({ "reject_rate": reject_rate, "rejects": decision.to_string() })
    });
    json!({ "kernels": kernels.len(), "levels": levels.collect::<Vec<_>>() })
}
