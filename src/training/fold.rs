//! The rows and training targets of one train/test split.

use ndarray::Array2;

use super::samples::{Samples, Target};
use super::training_set::encode_one_hot;

/// One train/test split of `samples`.
pub(crate) struct Fold<'a> {
    /// The data set.
    pub samples: &'a Samples<'a>,
    /// Sample indices: the training rows, then the test rows.
    pub rows: Vec<usize>,
    /// The classes that occur in the training rows, in ascending order.
    pub present_classes: Vec<usize>,
    /// Index into `present_classes` of each training row.
    pub labels: Vec<usize>,
    /// Targets of the training rows, as in `TrainingSet::y`.
    pub y: Array2<f64>,
}

impl<'a> Fold<'a> {
    /// Encodes the targets of `train_samples`. The labels of `test_samples` are not read.
    pub(crate) fn new(
        samples: &'a Samples<'a>,
        train_samples: &[usize],
        test_samples: &[usize],
    ) -> Self {
        let classes = samples.group_by_class(train_samples);
        let present_classes: Vec<_> =
            (0..classes.len()).filter(|&class| !classes[class].is_empty()).collect();
        let labels: Vec<_> = train_samples
            .iter()
            .map(|&sample| {
                present_classes.partition_point(|&class| class < samples.get_class(sample))
            })
            .collect();
        let y = match &samples.target {
            Target::Classes(_) => encode_one_hot(&labels, present_classes.len()),
            Target::Values(values) => {
                Array2::from_shape_fn((train_samples.len(), 1), |(row, _)| {
                    values[train_samples[row]]
                })
            }
        };
        let rows = [train_samples, test_samples].concat();
        Self { samples, rows, present_classes, labels, y }
    }

    /// Returns the number of training rows.
    pub(crate) fn train_count(&self) -> usize {
        self.labels.len()
    }

    /// Returns the sample indices of the training rows.
    pub(crate) fn train_samples(&self) -> &[usize] {
        &self.rows[..self.train_count()]
    }

    /// Returns the sample indices of the test rows.
    pub(crate) fn test_samples(&self) -> &[usize] {
        &self.rows[self.train_count()..]
    }
}
