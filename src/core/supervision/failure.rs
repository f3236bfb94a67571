//! The failures that the monitors detect.

use std::ops::Range;

/// A failure that has lasted long enough to stop the feed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Failure {
    /// The whole belt is darker than its reference.
    DarkBelt,
    /// These pixels are darker than the belt's reference.
    DarkZone(Range<usize>),
    /// These pixels show objects that the recipe's threshold does not segment.
    UnsegmentedZone(Range<usize>),
    /// The camera repeats old lines.
    FrozenImage,
    /// Too much foreground is not resolved into single kernels.
    Overload,
    /// This pixel is foreground in every line.
    Obstruction(usize),
    /// Too many specks are large enough to be seed under `min_pixels`.
    UndersizedSeed,
}
