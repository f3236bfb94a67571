//! Detects foreign matter by the distance of its spectrum from every training class, independently
//! of the model's prediction.

use ndarray::{Array1, ArrayView1};

use crate::error::{Result, bail, check_range};
use crate::recipe::OutlierModel;
use crate::units::to_f64;

/// Lower bound on the RMS of a spectrum, which keeps the logarithm of a zero spectrum finite.
const MIN_RMS: f64 = 1e-9;

/// Evaluates an `OutlierModel` on spectra.
pub struct OutlierDetector {
    model: OutlierModel,
    /// The mean profile of each class, projected on the components.
    class_scores: Vec<Array1<f64>>,
    profile: Vec<f64>,
    scores: Array1<f64>,
}

/// Replaces `profile` with `spectrum` / RMS, followed by ln(RMS). This separates brightness, which
/// varies multiplicatively, from spectral shape, which varies additively.
pub fn compute_profile(spectrum: &[f32], profile: &mut Vec<f64>) {
    profile.clear();
    profile.extend(spectrum.iter().map(|&value| f64::from(value)));
    let rms = (dot_product(profile, profile) / to_f64(spectrum.len())).sqrt().max(MIN_RMS);
    profile.iter_mut().for_each(|value| *value /= rms);
    profile.push(rms.ln());
}

fn dot_product(a: &[f64], b: &[f64]) -> f64 {
    ArrayView1::from(a).dot(&ArrayView1::from(b))
}

impl OutlierDetector {
    /// Creates a detector. Fails if `model` is invalid or does not match `band_count`.
    pub fn new(model: &OutlierModel, band_count: usize) -> Result<Self> {
        let OutlierModel { limit, spreads, residual, means, components } = model;
        let is_valid_row = |row: &Vec<f64>| {
            row.len() == band_count + 1 && row.iter().all(|value| value.is_finite())
        };
        if means.is_empty()
            || spreads.len() != components.len()
            || !means.iter().chain(components).all(is_valid_row)
        {
            bail!(
                InvalidRecipe,
                "[foreign] does not fit the {band_count} bands of spectrum.wavelengths_nm",
                "train the recipe again, or delete [foreign] to disable foreign matter detection"
            );
        }
        check_range("foreign.limit", *limit, 1.0, f64::INFINITY)?;
        for &spread in spreads.iter().chain([residual]) {
            check_range("foreign.residual, or one of foreign.spreads,", spread, 1e-12, 1e12)?;
        }
        let project =
            |mean: &Vec<f64>| components.iter().map(|axis| dot_product(axis, mean)).collect();
        Ok(Self {
            class_scores: means.iter().map(project).collect(),
            profile: Vec::new(),
            scores: Array1::zeros(components.len()),
            model: model.clone(),
        })
    }

    /// Computes the distance to the nearest class. The distance to a class is the maximum of
    /// |offset| / spread over the components, and of residual norm / `residual`.
    pub fn compute_distance(&mut self, spectrum: &[f32]) -> f64 {
        let OutlierModel { spreads, residual, means, components, .. } = &self.model;
        compute_profile(spectrum, &mut self.profile);
        for (score, axis) in self.scores.iter_mut().zip(components) {
            *score = dot_product(axis, &self.profile);
        }
        let squared_distances = means.iter().zip(&self.class_scores).map(|(mean, class_score)| {
            let mut squared_residual: f64 =
                self.profile.iter().zip(mean).map(|(a, b)| (a - b).powi(2)).sum();
            let mut max_squared_deviation: f64 = 0.0;
            for ((score, class_score), spread) in self.scores.iter().zip(class_score).zip(spreads) {
                squared_residual -= (score - class_score).powi(2);
                max_squared_deviation =
                    max_squared_deviation.max(((score - class_score) / spread).powi(2));
            }
            max_squared_deviation.max(squared_residual / residual.powi(2))
        });
        squared_distances.fold(f64::INFINITY, f64::min).sqrt()
    }

    /// Returns whether the distance of `spectrum` exceeds `foreign.limit`.
    pub(crate) fn is_outlier(&mut self, spectrum: &[f32]) -> bool {
        self.compute_distance(spectrum) > self.model.limit
    }
}
