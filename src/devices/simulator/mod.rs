//! Simulates the belt, seed, lamp, camera and valve board, and records the ground truth.
//!
//! The simulator computes in millimetres and seconds from its own configuration, and uses none of
//! the controller's geometry. An error in `line.toml` or the controller shows in the ground truth.

mod air_jet;
mod belt;
mod belt_surface;
mod board;
mod camera;
mod config;
mod distributions;
mod faults;
mod feeder;
mod lossy_link;
mod pattern;
mod process_model;
mod seed;
mod sensor;

pub use air_jet::AirPulse;
pub use belt::Belt;
pub use board::SimulatedBoard;
pub use camera::SimulatedCamera;
pub(crate) use config::SlotConfig;
pub use config::{Defect, Seam, SecondCamera, SimulatorConfig};
pub use faults::{DimZone, Faults, LampRamp, TimeIntervals};
pub use pattern::save_pattern;
pub use process_model::{GroundTruth, ProcessModel, SharedProcessModel, SimulationTrace};
pub use seed::{Material, Seed};
