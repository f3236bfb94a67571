//! Runs any number of input rows on a session, in batches of a size that the graph accepts.

use seedsort_core::error::{Result, bail};

use super::input_layout::InputLayout;
use super::session::Session;

/// A session with its input and output buffers, which are reused between runs.
pub(super) struct BatchExecutor {
    session: Box<dyn Session>,
    layout: InputLayout,
    batch_shape: Vec<usize>,
    input: Vec<f32>,
    output: Vec<f32>,
}

/// The results of one run: a row of outputs for each input row.
#[derive(Clone, Copy)]
pub(super) struct OutputRows<'a> {
    /// The outputs, in row-major order.
    pub values: &'a [f32],
    /// The number of outputs in a row.
    pub width: usize,
}

impl BatchExecutor {
    /// Creates an executor for a `session` whose input has `layout`.
    pub(crate) fn new(session: Box<dyn Session>, layout: InputLayout) -> Self {
        Self { session, layout, batch_shape: Vec::new(), input: Vec::new(), output: Vec::new() }
    }

    /// Returns the layout in which rows are passed to the session.
    pub(crate) fn layout(&self) -> &InputLayout {
        &self.layout
    }

    /// Replaces the layout with one that differs only in its batch size.
    pub(crate) fn set_layout(&mut self, layout: InputLayout) {
        self.layout = layout;
    }

    /// Returns the number of values in one input row.
    pub(crate) fn feature_count(&self) -> usize {
        self.layout.feature_count()
    }

    /// Returns whether a run does the same arithmetic for any input values and never blocks.
    pub(crate) fn is_constant_time(&self) -> bool {
        self.session.is_constant_time()
    }

    /// Empties the input buffer and returns it. Append complete rows to it, and then call `run`.
    pub(crate) fn reset_input(&mut self) -> &mut Vec<f32> {
        self.input.clear();
        &mut self.input
    }

    /// Runs `rows`, which must be at least one complete row.
    pub(crate) fn run_rows(&mut self, rows: &[f32]) -> Result<OutputRows<'_>> {
        self.reset_input().extend_from_slice(rows);
        self.run()
    }

    /// Runs the rows in the input buffer, of which there must be at least one.
    pub(crate) fn run(&mut self) -> Result<OutputRows<'_>> {
        let feature_count = self.feature_count();
        let row_count = self.input.len() / feature_count;
        // Copies of the first row complete the last batch of a fixed size.
        let padded_row_count =
            row_count.next_multiple_of(self.layout.fixed_batch_size.unwrap_or(1));
        for _ in row_count..padded_row_count {
            self.input.extend_from_within(..feature_count);
        }
        self.output.clear();
        for batch in self.input.chunks(self.layout.get_max_batch_size() * feature_count) {
            self.batch_shape.clear();
            self.batch_shape.extend(self.layout.iter_batch_shape(batch.len() / feature_count));
            self.session.run(&self.batch_shape, batch, &mut self.output)?;
        }
        let output_count = self.output.len();
        if output_count == 0 || !output_count.is_multiple_of(padded_row_count) {
            bail!(
                InvalidModel,
                "the model returned {output_count} values for {padded_row_count} input rows",
                "export it with one row of outputs for each row of input"
            );
        }
        let width = output_count / padded_row_count;
        Ok(OutputRows { values: &self.output[..row_count * width], width })
    }
}

/// Returns `value_count` pseudo-random input values for a trial run. They are the same on each call.
pub(super) fn generate_trial_input(value_count: usize) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(0);
    (0..value_count).map(|_| 0.05 + rng.f32()).collect()
}

#[cfg(test)]
mod tests {
    use seedsort_core::limits::MAX_BATCH_SIZE;

    use super::*;

    /// Returns its input, after checking that the shape is one that a graph with `layout` takes.
    struct IdentitySession {
        layout: InputLayout,
    }

    impl Session for IdentitySession {
        fn run(&mut self, shape: &[usize], input: &[f32], output: &mut Vec<f32>) -> Result<()> {
            assert_eq!(shape.iter().product::<usize>(), input.len());
            match (shape, self.layout.fixed_batch_size) {
                ([3], Some(1)) => assert!(!self.layout.has_batch_dimension),
                (&[batch_size, 1, 3], Some(expected)) => assert_eq!(batch_size, expected),
                (&[batch_size, 1, 3], None) => assert!(batch_size <= MAX_BATCH_SIZE),
                _ => panic!("unexpected shape {shape:?}"),
            }
            output.extend_from_slice(input);
            Ok(())
        }
    }

    #[test]
    fn each_row_gets_its_own_outputs_in_every_layout() {
        for sizes in [&[None, Some(1), None][..], &[Some(7), Some(1), Some(3)], &[Some(3)]] {
            let layout = InputLayout::resolve(sizes, &[3]).unwrap();
            let session = Box::new(IdentitySession { layout: layout.clone() });
            let mut executor = BatchExecutor::new(session, layout);
            for row_count in (1..2 * MAX_BATCH_SIZE + 2).rev() {
                let rows = generate_trial_input(3 * row_count);
                let outputs = executor.run_rows(&rows).unwrap();
                assert_eq!(outputs.width, 3);
                assert_eq!(outputs.values, rows, "{sizes:?}, {row_count} rows");
            }
        }
    }
}
