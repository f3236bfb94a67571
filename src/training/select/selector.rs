//! The band selectors, their hyperparameters and their search grids.

use seedsort_core::error::{Result, bail};
use seedsort_core::units::to_f64;

use super::band_statistics::standardise_features;
use super::selection::Selection;
use super::{cars, ga, spa};
use crate::linalg::argsort_descending;
use crate::method_spec::{Hyperparameter, MethodKind, MethodSpec};
use crate::network;
use crate::training_set::{FitOptions, TrainingSet};

/// A band selection algorithm that `--select` can name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Selector {
    /// Successive projections algorithm.
    Spa,
    /// Competitive adaptive reweighted sampling.
    Cars,
    /// Genetic algorithm.
    Ga,
    /// CNN-FES: the band weights learned by a convolutional network.
    CnnFes,
    /// Grey-value difference of images. Requires pixel data.
    Gdi,
}

const BAND_COUNT: Hyperparameter = Hyperparameter::integer("number of bands", 1, 1_024);

impl MethodKind for Selector {
    fn hyperparameters(self) -> &'static [Hyperparameter] {
        &[BAND_COUNT]
    }

    /// The second parameter is the band count to which `gdi` reduces the selection.
    const SECOND_SEPARATOR: &str = ",gdi:";
}

impl MethodSpec<Selector> {
    /// Adds a GDI refinement to the band count of `gdi`, or to 10 bands as in the paper.
    pub fn with_gdi_refinement(self, gdi: Self) -> Self {
        Self { second_parameter: gdi.first_parameter.or(Some(10.0)), ..self }
    }

    /// Returns the band count after GDI refinement, or `None` without refinement.
    pub(crate) fn get_refined_count(self) -> Option<usize> {
        self.second_parameter.map(az::cast)
    }

    /// Returns whether GDI is the selector or its refinement.
    pub(crate) fn uses_gdi(self) -> bool {
        self.kind == Selector::Gdi || self.get_refined_count().is_some()
    }

    /// Returns one spec per candidate count for `band_count` bands, or `self` if its count is set.
    pub(crate) fn expand_grid(self, band_count: usize) -> Vec<Self> {
        let refined_count = self.get_refined_count().unwrap_or(0);
        let counts = match (self.first_parameter, self.kind) {
            (Some(_), _) => return vec![self],
            (None, Selector::CnnFes) => vec![],
            (None, _) => [24, 8, 16, 40]
                .into_iter()
                .filter(|&count| count > refined_count && 2 * count <= band_count)
                .collect(),
        };
        // Default to 10% of the bands, as in the maize paper.
        let fallback = (band_count / 10).max(4).max(2 * refined_count).min(band_count);
        let counts = if counts.is_empty() { vec![fallback] } else { counts };
        counts
            .into_iter()
            .map(|count| Self { first_parameter: Some(to_f64(count)), ..self })
            .collect()
    }
}

impl Selector {
    /// Selects up to `selected_count` bands. Fails for `Gdi`, which needs pixel data.
    pub fn select_bands(
        self,
        training_set: TrainingSet<'_>,
        selected_count: usize,
        fit_options: FitOptions,
    ) -> Result<Selection> {
        let selected_count = selected_count.min(training_set.feature_count());
        match self {
            Self::Spa => spa::select_bands(training_set, selected_count, fit_options),
            Self::Cars => cars::select_bands(training_set, selected_count, fit_options),
            Self::Ga => ga::select_bands(training_set, selected_count, fit_options),
            Self::Gdi => bail!(InvalidArgument, "`gdi` needs pixels", "train from captures"),
            Self::CnnFes => {
                let x = standardise_features(training_set);
                let importance = network::compute_band_importance(
                    TrainingSet { x: x.view(), ..training_set },
                    fit_options,
                )?;
                let bands = argsort_descending(&importance)[..selected_count].to_vec();
                Ok(Selection { bands, importance })
            }
        }
    }
}
