//! Helpers for the seeded property tests of this crate.

use std::ops::Range;

use fastrand::Rng;

/// Returns a uniformly distributed value in `range`.
pub(crate) fn sample_uniform(rng: &mut Rng, range: Range<f64>) -> f64 {
    range.start + rng.f64() * (range.end - range.start)
}
