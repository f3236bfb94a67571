//! The trainable models. Each one is fitted directly into an ONNX graph.

mod bayes;
mod elm;
mod knn;
pub(super) mod lda;
mod learner;
mod logistic;
pub(crate) mod pls;
mod svm;
mod svm_coupling;
mod temperature_scaling;
mod tree_builder;
mod trees;

pub use learner::Learner;
