//! Combines the model's outputs for a kernel's patches into outputs for the kernel.

use seedsort_core::recipe::Recipe;
use seedsort_core::sorting::DecisionRule;
use seedsort_core::units::to_f64;

/// Selects the patch whose outputs represent the kernel.
pub(super) struct PatchAggregator {
    area_fraction: f64,
    rule: DecisionRule,
    /// In descending order of score.
    ranked_patches: Vec<ScoredPatch>,
}

struct ScoredPatch {
    score: f64,
    index: usize,
}

impl PatchAggregator {
    /// Returns `None` if `recipe` does not classify patches.
    pub(crate) fn from_recipe(recipe: &Recipe) -> Option<Self> {
        Some(Self {
            area_fraction: recipe.regions?.reject_fraction,
            rule: DecisionRule::new(recipe),
            ranked_patches: Vec::new(),
        })
    }

    /// Returns the outputs of the patch at which the cumulative area, in descending order of score,
    /// reaches `area_fraction` of the kernel. At any threshold, that patch is rejected exactly when
    /// that fraction of the kernel is. Returns `None` if any patch has no score.
    pub(crate) fn select_patch_outputs<'a>(
        &mut self,
        outputs: &'a [f32],
        areas: &[usize],
    ) -> Option<&'a [f32]> {
        let output_width = outputs.len().checked_div(areas.len())?;
        self.ranked_patches.clear();
        for (index, row) in outputs.chunks(output_width).enumerate() {
            self.ranked_patches.push(ScoredPatch { score: self.rule.classify(row)?.score, index });
        }
        self.ranked_patches
            .sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then(a.index.cmp(&b.index)));
        let required_area = self.area_fraction * to_f64(areas.iter().sum::<usize>());
        let mut cumulative_area = 0;
        let patch = self.ranked_patches.iter().find(|patch| {
            cumulative_area += areas[patch.index];
            to_f64(cumulative_area) >= required_area
        })?;
        Some(&outputs[patch.index * output_width..][..output_width])
    }
}
