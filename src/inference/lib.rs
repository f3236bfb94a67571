//! Loads a recipe's ONNX model on an engine, verifies it against the recipe and runs batches.
//!
//! [`Model::load`] takes a model through these modules, in order; `loader` has the sequence.
//!
//! 1. [`mod@file`] reads it, and `validation` applies the static limits.
//! 2. [`probe`] runs it in a child process, under limits of time and memory.
//! 3. `io_adapter` gives it one float input and one float output. For the built-in engine,
//!    `rten_compatibility` then converts or rejects each node.
//! 4. `backend` creates a session, and a faster one from `native_backend` or `rewrite` if possible.
//! 5. `batch_size` selects a batch size, and `verification` checks the outputs against the recipe.
//!
//! [`Model`] then turns requests into input rows, which `executor` runs in batches.

mod backend;
mod batch_size;
mod engine;
mod executor;
pub mod file;
mod input_layout;
pub mod int8;
mod io_adapter;
mod loader;
mod model;
mod native_backend;
pub mod onnx;
mod ort_backend;
mod patch_aggregation;
pub mod probe;
mod rewrite;
mod rten_backend;
mod rten_compatibility;
mod session;
pub mod stack;
mod validation;
mod verification;

pub use engine::Engine;
pub use input_layout::format_shape;
pub use model::{Classifier, Model};
pub use rten_backend::run_graph;
pub use rten_compatibility::AcceptedOperator;
