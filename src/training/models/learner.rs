//! The trainable models, their hyperparameters and their search grids.

use seedsort_core::error::Result;

use super::{bayes, elm, knn, lda, logistic, pls, svm, trees};
use crate::graph_builder::TrainedModel;
use crate::method_spec::{Hyperparameter, MethodKind, MethodSpec};
use crate::network;
use crate::network::{Architecture, ImageArchitecture, ImageSource};
use crate::training_set::{FitOptions, TrainingSet};

/// A model type that `--model` can name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Learner {
    /// Linear discriminant analysis.
    Lda,
    /// Partial least squares discriminant analysis.
    PlsDa,
    /// Multinomial logistic regression.
    Logistic,
    /// Gaussian naive Bayes.
    NaiveBayes,
    /// Support vector machine with an RBF kernel.
    Svm,
    /// k-nearest neighbours.
    Knn,
    /// Extreme learning machine.
    Elm,
    /// A single decision tree.
    DecisionTree,
    /// Random forest.
    RandomForest,
    /// Gradient-boosted trees.
    BoostedTrees,
    /// Multilayer perceptron with one hidden layer.
    Bpnn,
    /// 1D convolutional network with band attention.
    CnnAtm,
    /// 1D convolutional network with 3 convolutions.
    #[strum(serialize = "basic1dcnn")]
    Basic1dcnn,
    /// 1D convolutional network with 6 convolutions.
    #[strum(serialize = "stacked1dcnn")]
    Stacked1dcnn,
    /// Partial least squares regression; the only regression model.
    Pls,
    /// VGG on a band-pair matrix.
    Vgg,
    /// VGG with dilated convolutions.
    VggDilated,
    /// 3D ResNet-18 with C3DAM attention.
    #[strum(serialize = "hsi-3dresnet-18")]
    Hsi3dresnet18,
    /// 3D ResNet-34 with C3DAM attention.
    #[strum(serialize = "hsi-3dresnet-34")]
    Hsi3dresnet34,
    /// 3D ResNet-18.
    #[strum(serialize = "3dresnet-18")]
    Resnet3d18,
    /// 3D ResNet-34.
    #[strum(serialize = "3dresnet-34")]
    Resnet3d34,
    /// 2D ResNet-18 with bands as channels.
    #[strum(serialize = "resnet-18")]
    Resnet18,
    /// 2D ResNet-34 with bands as channels.
    #[strum(serialize = "resnet-34")]
    Resnet34,
}

const COMPONENT_COUNT: Hyperparameter = Hyperparameter::integer("number of components", 1, 256);
const PENALTY: Hyperparameter = Hyperparameter::real("C", 1e-4, 1e6);
const GAMMA: Hyperparameter = Hyperparameter::real("gamma", 1e-4, 1e4);
const NEIGHBOUR_COUNT: Hyperparameter = Hyperparameter::integer("number of neighbours", 1, 1_000);
const HIDDEN_UNIT_COUNT: Hyperparameter =
    Hyperparameter::integer("number of hidden units", 1, 4_096);
const TREE_DEPTH: Hyperparameter = Hyperparameter::integer("depth", 1, 32);
const TREE_COUNT: Hyperparameter = Hyperparameter::integer("number of trees", 1, 2_000);
const EPOCHS: Hyperparameter = Hyperparameter::integer("number of epochs", 1, 10_000);
const NETWORK_WIDTH: Hyperparameter = Hyperparameter::integer("width", 1, 128);

impl MethodKind for Learner {
    fn hyperparameters(self) -> &'static [Hyperparameter] {
        match self {
            Self::Lda => &[lda::SHRINKAGE],
            Self::Pls | Self::PlsDa => &[COMPONENT_COUNT],
            Self::Logistic => &[PENALTY],
            Self::NaiveBayes => &[],
            Self::Svm => &[PENALTY, GAMMA],
            Self::Knn => &[NEIGHBOUR_COUNT],
            Self::Elm => &[HIDDEN_UNIT_COUNT],
            Self::DecisionTree => &[TREE_DEPTH],
            Self::RandomForest | Self::BoostedTrees => &[TREE_COUNT],
            Self::Bpnn | Self::CnnAtm | Self::Basic1dcnn | Self::Stacked1dcnn => &[EPOCHS],
            _ => &[EPOCHS, NETWORK_WIDTH],
        }
    }
}

impl Learner {
    /// Returns the architecture if this is a one-dimensional network.
    pub(crate) fn architecture(self) -> Option<Architecture> {
        Some(match self {
            Self::Bpnn => Architecture::Bpnn,
            Self::CnnAtm => Architecture::CnnAtm,
            Self::Basic1dcnn => Architecture::Basic1dcnn,
            Self::Stacked1dcnn => Architecture::Stacked1dcnn,
            _ => return None,
        })
    }

    /// Returns the architecture if this is an image network.
    pub(crate) fn image_architecture(self) -> Option<ImageArchitecture> {
        let resnet = |is_deep, is_3d, has_attention| ImageArchitecture::Resnet {
            is_deep,
            is_3d,
            has_attention,
        };
        Some(match self {
            Self::Vgg => ImageArchitecture::Vgg { is_dilated: false },
            Self::VggDilated => ImageArchitecture::Vgg { is_dilated: true },
            Self::Hsi3dresnet18 => resnet(false, true, true),
            Self::Hsi3dresnet34 => resnet(true, true, true),
            Self::Resnet3d18 => resnet(false, true, false),
            Self::Resnet3d34 => resnet(true, true, false),
            Self::Resnet18 => resnet(false, false, false),
            Self::Resnet34 => resnet(true, false, false),
            _ => return None,
        })
    }

    /// Returns whether this is a neural network that is trained by gradient descent.
    pub(crate) fn is_network(self) -> bool {
        self.architecture().is_some() || self.image_architecture().is_some()
    }

    /// Returns whether the input is a band-pair matrix.
    pub(crate) fn takes_pairs(self) -> bool {
        matches!(self.image_architecture(), Some(ImageArchitecture::Vgg { .. }))
    }

    /// Returns whether the input is a cube of pixels.
    pub(crate) fn takes_cubes(self) -> bool {
        matches!(self.image_architecture(), Some(ImageArchitecture::Resnet { .. }))
    }

    /// Returns whether the input features must be standardised.
    pub(crate) fn needs_scaling(self) -> bool {
        matches!(self, Self::Logistic | Self::Svm | Self::Knn | Self::Elm)
            || self.is_network() && !self.takes_cubes()
    }

    /// Returns the hyperparameter grid. The first entry is the default, and the first three span
    /// the range.
    fn search_grid(self) -> &'static [&'static [f64]] {
        match self {
            Self::Lda => &[&[1e-4], &[1e-6], &[1e-2], &[1e-8], &[1e-5], &[1e-3], &[0.1], &[0.5]],
            Self::Pls | Self::PlsDa => {
                &[&[10.0], &[4.0], &[20.0], &[1.0], &[2.0], &[3.0], &[7.0], &[15.0], &[30.0]]
            }
            Self::Logistic => &[&[1.0], &[30.0], &[1_000.0], &[0.1]],
            Self::Svm => &[
                &[10.0, 1.0],
                &[100.0, 0.1],
                &[1.0, 1.0],
                &[1.0, 3.0],
                &[10.0, 0.3],
                &[1_000.0, 0.03],
            ],
            // k = 1 is omitted: its probabilities are 0 or 1, so the threshold has no effect.
            Self::Knn => &[&[5.0], &[3.0], &[15.0]],
            Self::Elm => &[&[100.0], &[300.0]],
            Self::DecisionTree => &[&[24.0], &[4.0]],
            Self::RandomForest | Self::BoostedTrees => &[&[100.0]],
            _ => &[&[]],
        }
    }
}

impl MethodSpec<Learner> {
    /// Returns one spec per distinct grid point for the unset parameters. The default is first.
    pub(crate) fn expand_grid(self) -> Vec<Self> {
        let mut variants: Vec<Self> = Vec::new();
        for grid_point in self.kind.search_grid() {
            let variant = Self {
                first_parameter: self.first_parameter.or(grid_point.first().copied()),
                second_parameter: self.second_parameter.or(grid_point.get(1).copied()),
                ..self
            };
            if !variants.contains(&variant) {
                variants.push(variant);
            }
        }
        variants
    }

    /// Fits an image network to `images`. Panics for any other model.
    pub(crate) fn fit_image_network(
        self,
        images: ImageSource<'_>,
        fit_options: FitOptions,
    ) -> Result<TrainedModel> {
        let epochs = self.first_parameter.map(az::cast);
        let width = self.second_parameter.map(az::cast);
        network::fit_image_network(
            self.kind.image_architecture().expect("the model is an image network"),
            images,
            epochs,
            width,
            fit_options,
        )
    }

    /// Fits the model to `training_set`, with defaults for the unset parameters.
    pub fn fit(
        self,
        training_set: TrainingSet<'_>,
        fit_options: FitOptions,
    ) -> Result<TrainedModel> {
        let resolved = self.expand_grid()[0];
        let first_parameter = resolved.first_parameter.unwrap_or_default();
        let second_parameter = resolved.second_parameter.unwrap_or_default();
        let count = resolved.get_count_or(0);
        match self.kind {
            Learner::Lda => lda::fit(training_set, first_parameter),
            Learner::Pls | Learner::PlsDa => pls::fit(training_set, count),
            Learner::Logistic => logistic::fit(training_set, first_parameter, fit_options),
            Learner::NaiveBayes => Ok(bayes::fit(training_set)),
            Learner::Svm => svm::fit(training_set, first_parameter, second_parameter, fit_options),
            Learner::Knn => Ok(knn::fit(training_set, count)),
            Learner::Elm => elm::fit(training_set, count, fit_options),
            Learner::DecisionTree => Ok(trees::fit_decision_tree(training_set, count, fit_options)),
            Learner::RandomForest => trees::fit_random_forest(training_set, count, fit_options),
            Learner::BoostedTrees => trees::fit_boosted_trees(training_set, count, fit_options),
            Learner::Bpnn | Learner::CnnAtm | Learner::Basic1dcnn | Learner::Stacked1dcnn => {
                let architecture =
                    self.kind.architecture().expect("the model is a one-dimensional network");
                network::fit(architecture, training_set, (count > 0).then_some(count), fit_options)
            }
            _ => {
                let append_image = &mut |row: usize, out: &mut Vec<f32>| {
                    out.extend(
                        training_set.x.row(row).iter().map(|&value| az::cast::<f64, f32>(value)),
                    )
                };
                self.fit_image_network(
                    ImageSource {
                        plane_count: 1,
                        side: training_set.feature_count().isqrt(),
                        append_image,
                        y: training_set.y,
                    },
                    fit_options,
                )
            }
        }
    }
}
