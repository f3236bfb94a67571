//! The interface that every backend implements.

use seedsort_core::error::Result;

/// A loaded graph with one float input and one float output, run on one thread.
pub(super) trait Session: Send {
    /// Runs the graph on `input`, a tensor of `shape`, and appends the result to `output`.
    fn run(&mut self, shape: &[usize], input: &[f32], output: &mut Vec<f32>) -> Result<()>;

    /// Returns whether `run` does the same arithmetic for any input values and never blocks.
    fn is_constant_time(&self) -> bool {
        false
    }
}
