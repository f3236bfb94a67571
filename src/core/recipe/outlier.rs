//! Parameters of the outlier model, which describes the distribution of the training spectra.

use serde::{Deserialize, Serialize};

/// The `[foreign]` section. The *profile* of a spectrum is its values / RMS, followed by ln(RMS).
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutlierModel {
    /// A kernel whose distance to every class exceeds this is rejected as `unsure`.
    pub limit: f64,
    /// The typical within-class deviation along each of `components`.
    pub spreads: Vec<f64>,
    /// The typical norm of the deviation that is orthogonal to all `components`.
    pub residual: f64,
    /// The mean profile of each class.
    pub means: Vec<Vec<f64>>,
    /// The orthonormal directions in which profiles vary within a class.
    pub components: Vec<Vec<f64>>,
}
