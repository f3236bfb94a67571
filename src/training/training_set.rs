//! The inputs of one fit: training data, random seed and deadline.

use std::time::Instant;

use fastrand::Rng;
use ndarray::{Array1, Array2, ArrayView2, Axis};
use seedsort_core::error::{Result, bail};

use super::linalg::multiply_matrices;

/// Borrowed features and targets for one fit.
#[derive(Clone, Copy)]
pub struct TrainingSet<'a> {
    /// Rows x features.
    pub x: ArrayView2<'a, f64>,
    /// Rows x outputs: one-hot class indicators, or a single column of regression targets.
    pub y: ArrayView2<'a, f64>,
    /// The class index of each row. Every class has at least one row.
    pub labels: &'a [usize],
}

impl TrainingSet<'_> {
    /// Returns the number of training rows.
    pub(crate) fn row_count(&self) -> usize {
        self.x.nrows()
    }

    /// Returns the number of columns of `x`.
    pub(crate) fn feature_count(&self) -> usize {
        self.x.ncols()
    }

    /// Returns the number of classes, or 1 for regression.
    pub(crate) fn output_count(&self) -> usize {
        self.y.ncols()
    }

    /// Returns the number of rows in each class.
    pub(crate) fn count_class_rows(&self) -> Array1<f64> {
        self.y.sum_axis(Axis(0))
    }

    /// Returns the mean of each class, as classes x features.
    pub(crate) fn compute_class_means(&self) -> Array2<f64> {
        multiply_matrices(self.y.t(), self.x) / self.count_class_rows().insert_axis(Axis(1))
    }

    /// Returns `x` with the class mean from `means` subtracted from each row.
    pub(crate) fn subtract_class_means(&self, means: &Array2<f64>) -> Array2<f64> {
        let mut deviations = self.x.to_owned();
        for (mut row, &label) in deviations.rows_mut().into_iter().zip(self.labels) {
            row -= &means.row(label);
        }
        deviations
    }
}

/// Returns the one-hot encoding of `labels`, as rows x `class_count`.
pub(crate) fn encode_one_hot(labels: &[usize], class_count: usize) -> Array2<f64> {
    Array2::from_shape_fn((labels.len(), class_count), |(row, class)| {
        f64::from(labels[row] == class)
    })
}

/// The random seed and deadline of one fit.
#[derive(Debug, Clone, Copy, Default)]
pub struct FitOptions {
    /// Seed for all random choices in the fit.
    pub(crate) seed: u64,
    /// The time after which a search trial is aborted. `None` means no limit.
    pub(crate) deadline: Option<Instant>,
}

impl FitOptions {
    /// Creates a random number generator from `seed`.
    pub(crate) fn create_rng(self) -> Rng {
        Rng::with_seed(self.seed)
    }

    /// Returns an error if `deadline` has passed.
    pub(crate) fn check_deadline(self) -> Result<()> {
        if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            bail!(Interrupted, "the time limit was exceeded", "raise --time-limit");
        }
        Ok(())
    }
}
