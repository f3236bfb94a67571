//! Finds the batch size at which a model gives each row its own result.
//!
//! An exporter that traces a network can declare a dynamic batch size, and still store the traced
//! size in a `Reshape` or in a recurrent layer's initial state.

use seedsort_core::error::{Result, bail};
use seedsort_core::limits;

use super::executor::BatchExecutor;
use super::input_layout::InputLayout;

/// Every batch size up to this one is tried.
const MAX_CONSECUTIVE_BATCH_SIZE: usize = 64;
/// Larger batch sizes that are common in training.
const LARGE_BATCH_SIZES: [usize; 4] = [100, 128, 256, 512];

/// Returns the first success of `run`: with `declared`, and then with each fixed batch size if
/// `declared` is dynamic. If there is none, returns the error for `declared`.
pub(super) fn try_batch_sizes<T>(
    declared: &InputLayout,
    mut run: impl FnMut(&InputLayout) -> Result<T>,
) -> Result<T> {
    run(declared).or_else(|error| {
        if declared.fixed_batch_size.is_some() {
            return Err(error);
        }
        let max_size = (limits::MAX_BATCH_VALUES / declared.feature_count()).max(1);
        (1..=MAX_CONSECUTIVE_BATCH_SIZE)
            .chain(LARGE_BATCH_SIZES)
            .take_while(|&size| size <= max_size)
            .find_map(|size| {
                run(&InputLayout { fixed_batch_size: Some(size), ..declared.clone() }).ok()
            })
            .ok_or(error)
    })
}

/// Gives `executor` the first layout in which each of `trial_rows` has the same outputs alone as in
/// a batch, within `tolerance`.
pub(super) fn select_batch_size(
    executor: &mut BatchExecutor,
    trial_rows: &[f32],
    tolerance: f32,
) -> Result<()> {
    try_batch_sizes(&executor.layout().clone(), |layout| {
        executor.set_layout(layout.clone());
        if layout.get_max_batch_size() == 1 {
            return executor.run_rows(&trial_rows[..layout.feature_count()]).map(drop);
        }
        let batch_outputs = executor.run_rows(trial_rows)?.values.to_vec();
        let mut row_outputs = Vec::new();
        for row in trial_rows.chunks(layout.feature_count()) {
            row_outputs.extend_from_slice(executor.run_rows(row)?.values);
        }
        // A NaN is not a difference: trial rows can be outside the model's domain.
        let differs = |(a, b): (&f32, &f32)| (a - b).abs() > tolerance * a.abs().max(1.0);
        if row_outputs.len() != batch_outputs.len()
            || row_outputs.iter().zip(&batch_outputs).any(differs)
        {
            bail!(
                InvalidModel,
                "the model's outputs for a row depend on the other rows in its batch",
                "export it in evaluation mode, with a dynamic batch size or a batch size of 1"
            );
        }
        Ok(())
    })
}
