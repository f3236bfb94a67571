//! Replaces the training functions in a build without the `networks` feature. Each one fails.

use seedsort_core::error::{Result, bail};

use super::architecture::{Architecture, ImageArchitecture};
use super::image_source::ImageSource;
use crate::graph_builder::TrainedModel;
use crate::training_set::{FitOptions, TrainingSet};

fn report_missing_feature<T>() -> Result<T> {
    bail!(
        Unavailable,
        "this seedsort was built without networks",
        "choose another method, or build with the `networks` feature"
    )
}

pub(crate) fn fit(
    _: Architecture,
    _: TrainingSet<'_>,
    _: Option<usize>,
    _: FitOptions,
) -> Result<TrainedModel> {
    report_missing_feature()
}

pub(crate) fn fit_image_network(
    _: ImageArchitecture,
    _: ImageSource<'_>,
    _: Option<usize>,
    _: Option<usize>,
    _: FitOptions,
) -> Result<TrainedModel> {
    report_missing_feature()
}

pub(crate) fn compute_band_importance(_: TrainingSet<'_>, _: FitOptions) -> Result<Vec<f64>> {
    report_missing_feature()
}
