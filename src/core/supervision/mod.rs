//! Supervision by belt travel and image area. A dark or fully covered belt yields no kernels to
//! count, so these monitors examine the scan lines. See `docs/failure-modes.md`.

mod background;
mod belt_monitor;
mod cusum;
mod encoder;
mod failure;
#[cfg(test)]
mod fixtures;
mod geometry;
mod illumination;
mod repetition;
mod segmentation;

pub use belt_monitor::BeltMonitor;
pub use cusum::Cusum;
pub use failure::Failure;
pub use geometry::Geometry;
pub(crate) use segmentation::ObjectCounts;
