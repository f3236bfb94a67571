//! Renders the training report: one self-contained HTML file with no scripts.

mod chart;
mod images;
mod page;
mod plots;
mod threshold_tradeoff;

pub(crate) use page::render_report;
pub use threshold_tradeoff::ThresholdTradeoff;
