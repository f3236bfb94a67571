//! The sorter's hardware interfaces: scan line sources behind [`camera::Camera`], valve devices
//! behind [`ejector::Ejector`], and a simulator that implements both and records the ground truth.

pub mod camera;
pub mod ejector;
pub mod simulator;
