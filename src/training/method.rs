//! A training method: preprocessing chain, band selector and model.

use std::fmt;

use serde::Serialize;

use super::method_spec::{MethodKind, MethodSpec};
use super::models::Learner;
pub use super::preprocessing::PreprocessingMethod;
use super::samples::AuxiliaryFeatures;
use super::select::Selector;

/// One candidate pipeline from spectra to predictions.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Method {
    /// The preprocessing steps, in order.
    pub preprocess: Vec<MethodSpec<PreprocessingMethod>>,
    /// The band selector. `None` uses all bands.
    pub select: Option<MethodSpec<Selector>>,
    /// The model and its hyperparameters.
    pub model: MethodSpec<Learner>,
}

/// One transformation that is fitted before the model.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// One preprocessing step.
    Preprocess(MethodSpec<PreprocessingMethod>),
    /// Selects bands after all have been measured and preprocessed, as in the papers.
    SelectBands(MethodSpec<Selector>),
    /// Selects the only bands to measure, so preprocessing restarts on their raw values.
    MeasureSelectedBands(MethodSpec<Selector>),
    /// Expands the spectrum into a matrix with one value per pair of bands.
    BandPairs,
    /// Appends texture and shape features.
    AppendAuxiliary,
    /// Adds a final z-score step fitted to individual pixels, for models that take cubes.
    ScalePixels,
}

impl Method {
    /// Returns the steps before the first projection, whose outputs are still bands.
    pub(super) fn get_band_steps(&self) -> &[MethodSpec<PreprocessingMethod>] {
        let projection = self.preprocess.iter().position(|step| step.kind.is_projection());
        &self.preprocess[..projection.unwrap_or(self.preprocess.len())]
    }

    /// Returns the stages to fit. With `measure_selected_only`, unselected bands are not measured.
    pub(super) fn build_stages(
        &self,
        measure_selected_only: bool,
        auxiliary: &AuxiliaryFeatures<'_>,
    ) -> Vec<Stage> {
        let band_steps = self.get_band_steps();
        let projections = &self.preprocess[band_steps.len()..];
        let mut stages: Vec<_> = band_steps.iter().copied().map(Stage::Preprocess).collect();
        match self.select {
            Some(selector)
                if measure_selected_only
                    || !(auxiliary.uses_texture
                        || band_steps.iter().any(|step| step.kind.mixes_bands())) =>
            {
                stages.push(Stage::MeasureSelectedBands(selector));
                stages.extend_from_within(..band_steps.len());
            }
            selector => stages.extend(selector.map(Stage::SelectBands)),
        }
        stages.extend(projections.iter().copied().map(Stage::Preprocess));
        let is_scaled = |step: &MethodSpec<_>| {
            matches!(step.kind, PreprocessingMethod::Zscore | PreprocessingMethod::Lda)
        };
        let kind = self.model.kind;
        stages.extend(kind.takes_pairs().then_some(Stage::BandPairs));
        if kind.needs_scaling() && !self.preprocess.last().is_some_and(is_scaled) {
            stages.push(Stage::Preprocess(PreprocessingMethod::Zscore.to_spec()));
        }
        stages.extend(auxiliary.has_appended_features().then_some(Stage::AppendAuxiliary));
        stages.extend(kind.takes_cubes().then_some(Stage::ScalePixels));
        stages
    }

    /// Returns whether the model or the selector trains a neural network.
    pub(crate) fn trains_networks(&self) -> bool {
        self.model.kind.is_network()
            || self.select.is_some_and(|selector| selector.kind == Selector::CnnFes)
    }

    /// Formats `preprocess` as the value of `--preprocess`.
    pub(crate) fn format_preprocessing(&self) -> String {
        let names: Vec<_> = self.preprocess.iter().map(MethodSpec::to_string).collect();
        if names.is_empty() { "none".to_owned() } else { names.join(",") }
    }

    /// Formats `select` as the value of `--select`.
    pub(crate) fn format_selector(&self) -> String {
        self.select.map_or("none".to_owned(), |selector| selector.to_string())
    }
}

/// Formats the method as the command-line options that specify it.
impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let preprocess = self.format_preprocessing();
        let select = self.format_selector();
        write!(f, "--preprocess {preprocess} --select {select} --model {}", self.model)
    }
}

#[cfg(test)]
mod tests {
    use seedsort_core::error::ErrorKind;

    use super::*;

    /// Asserts that `K` has exactly `names`, and that each round-trips alone and at its limits.
    fn assert_names_round_trip<K: MethodKind + PartialEq + fmt::Debug>(names: &str) {
        let actual: Vec<_> = K::VARIANTS.iter().map(|kind| kind.name()).collect();
        assert_eq!(actual, names.split_whitespace().collect::<Vec<_>>());
        for &kind in K::VARIANTS {
            assert_eq!(kind.name().parse(), Ok(kind.to_spec()));
            let hyperparameters = kind.hyperparameters();
            let minima: Vec<_> = hyperparameters.iter().map(|parameter| parameter.min).collect();
            let maxima: Vec<_> = hyperparameters.iter().map(|parameter| parameter.max).collect();
            for values in [minima, maxima] {
                let spec = MethodSpec {
                    kind,
                    first_parameter: values.first().copied(),
                    second_parameter: values.get(1).copied(),
                };
                assert_eq!(spec.to_string().parse(), Ok(spec));
            }
        }
    }

    #[test]
    fn every_released_name_round_trips() {
        assert_names_round_trip::<PreprocessingMethod>(
            "savgol snv msc detrend derivative1 derivative2 osc zscore absorbance pca lda",
        );
        assert_names_round_trip::<Selector>("spa cars ga cnn-fes gdi");
        assert_names_round_trip::<Learner>(
            "lda pls-da logistic naive-bayes svm knn elm decision-tree random-forest boosted-trees \
             bpnn cnn-atm basic1dcnn stacked1dcnn pls vgg vgg-dilated hsi-3dresnet-18 \
             hsi-3dresnet-34 3dresnet-18 3dresnet-34 resnet-18 resnet-34",
        );
    }

    #[test]
    fn specs_are_formatted_canonically() {
        for (text, expected) in [
            (" SVM : 10.0 : 0.5", "svm:10:0.5"),
            ("lda:0.000001", "lda:1e-6"),
            ("lda:0.001", "lda:0.001"),
            ("lda:0", "lda:0"),
        ] {
            assert_eq!(text.parse::<MethodSpec<Learner>>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn invalid_specs_are_rejected() {
        for (text, expected) in [
            ("", ErrorKind::InvalidArgument),
            ("ridge-forest", ErrorKind::InvalidArgument),
            ("naive-bayes:1", ErrorKind::InvalidArgument),
            ("svm:1:1:1", ErrorKind::InvalidArgument),
            ("knn:", ErrorKind::InvalidArgument),
            ("knn:2.5", ErrorKind::InvalidArgument),
            ("knn:0", ErrorKind::OutOfRange),
            ("lda:1.5", ErrorKind::OutOfRange),
            ("lda:NaN", ErrorKind::OutOfRange),
        ] {
            assert_eq!(text.parse::<MethodSpec<Learner>>().unwrap_err().kind(), expected, "{text}");
        }
    }

    #[test]
    fn a_method_is_formatted_as_its_options() {
        let method = Method {
            preprocess: vec!["snv".parse().unwrap(), "savgol:9:3".parse().unwrap()],
            select: Some(
                Selector::Spa.with_parameter(24).with_gdi_refinement(Selector::Gdi.to_spec()),
            ),
            model: Learner::Knn.with_parameter(5),
        };
        assert_eq!(
            method.to_string(),
            "--preprocess snv,savgol:9:3 --select spa:24,gdi:10 --model knn:5"
        );
    }

    #[test]
    fn a_grid_keeps_the_specified_parameters_and_has_no_duplicates() {
        let grid = Learner::Svm.with_parameter(7).expand_grid();
        let names: Vec<_> = grid.iter().map(MethodSpec::to_string).collect();
        assert_eq!(names, ["svm:7:1", "svm:7:0.1", "svm:7:3", "svm:7:0.3", "svm:7:0.03"]);
    }
}
