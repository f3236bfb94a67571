//! The recipe: the product-specific settings in `recipe.toml`, and their validation.

mod cascade;
mod decision;
mod model;
mod model_input;
mod outlier;
mod parse;
mod pixels;
mod quality;
mod readiness;
mod resampling;
mod schema;
mod segmentation;
mod sensitivity;
mod shape;
mod spectrum;
mod training_data;

pub use decision::{Decision, Outlet};
pub use model::{ModelSection, Output, TestVector};
pub use outlier::OutlierModel;
pub use pixels::{CubeSection, PatchConfig, Scaling, Texture};
pub use quality::{Quality, QualityGrade};
pub(crate) use schema::FORMAT_VERSION;
pub use schema::{Cascade, Recipe};
pub use segmentation::{
    BeltRule, DetectionConfig, RuleWavelength, Scale, SecondCamera, SegmentationConfig, SlopeRule,
};
pub use sensitivity::Sensitivity;
pub use shape::{Shape, ShapeSection};
pub use spectrum::{Resample, Spectrum, Step, TargetWavelength, find_nearest_band};
pub use training_data::TrainingData;
