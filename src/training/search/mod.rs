//! The `auto` search: compares methods in stages, by cross-validation within the training rows.

mod constraints;
mod space;
mod strategy;
mod trials;

pub use constraints::SearchConstraints;
pub(crate) use space::SearchSpace;
pub(crate) use strategy::{MAX_SEARCH_ROWS, SearchResult};
pub use trials::Trial;
