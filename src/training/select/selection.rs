//! The result that all band selectors return.

/// The result of a band selector.
#[derive(Debug, Clone)]
pub struct Selection {
    /// The selected band indices, most informative first.
    pub bands: Vec<usize>,
    /// A score for every input band. The scale depends on the selector.
    pub(crate) importance: Vec<f64>,
}
