//! Trains a recipe from labelled spectra: selects, evaluates and exports the preprocessing, bands
//! and model.
//!
//! The modules form layers without cycles. Each imports only from its own layer and earlier ones:
//!
//! 1. Numerics and data: `linalg`, `wide`, `graph_builder`, `method_spec`, `roi_cost`,
//!    `training_set`, `samples`, `split`, `metrics`, `extract`.
//! 2. Algorithms: `network`, `models`, `preprocessing`, `select`, `auxiliary_features`, `outlier`.
//! 3. One method on one split: `method`, `fold`, `stage_cache`, `fold_trainer`.
//! 4. Model selection: `search`, `scoring_sample`, `nested_cv`, `curves`.
//! 5. Outputs: `class_names`, `decision_options`, `row_hashes`, `predict`, `quality`,
//!    `trained_recipe`, `report`, `recipe_export`.

mod auxiliary_features;
mod class_names;
mod curves;
mod decision_options;
pub mod extract;
mod fold;
mod fold_trainer;
mod graph_builder;
mod linalg;
pub mod method;
pub mod method_spec;
pub mod metrics;
pub mod models;
mod nested_cv;
mod network;
mod outlier;
pub mod predict;
mod preprocessing;
mod quality;
mod recipe_export;
mod report;
pub mod roi_cost;
mod row_hashes;
mod samples;
mod scoring_sample;
mod search;
pub mod select;
pub mod split;
mod stage_cache;
#[cfg(test)]
mod test_data;
mod trained_recipe;
mod training_set;
mod wide;

pub use decision_options::DecisionOptions;
pub use fold_trainer::FoldTrainer;
pub use graph_builder::TrainedModel;
pub use nested_cv::{TrainingOptions, TrainingRun};
pub use report::ThresholdTradeoff;
pub use samples::{AuxiliaryFeatures, LabelColumns, Samples, Target};
pub use search::{SearchConstraints, Trial};
pub use trained_recipe::{RecipeTemplate, TrainedRecipe};
pub use training_set::{FitOptions, TrainingSet};
