//! Band selection: chooses the bands that are most informative about the labels.

mod band_statistics;
mod cars;
mod ga;
pub(super) mod gdi;
mod selection;
mod selector;
mod spa;

pub(crate) use band_statistics::compute_explained_variance;
pub use selection::Selection;
pub use selector::Selector;
