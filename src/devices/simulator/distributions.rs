//! Samples the probability distributions that the simulator uses.

use std::f64::consts::TAU;

use fastrand::Rng;

/// Samples a uniform distribution from `low` to `high`.
pub(crate) fn sample_uniform(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low + (high - low) * rng.f64()
}

/// Samples the standard normal distribution by the Box-Muller transform.
pub(crate) fn sample_normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
}
