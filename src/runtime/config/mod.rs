//! Parses and validates `line.toml`, the configuration of one machine.
//!
//! Each section has a private `Raw` struct that mirrors the file, and a public type that holds only
//! valid settings. One fallible `validate` method converts the first to the second, applies the
//! defaults and resolves the paths. Nothing here opens a device.

mod belt;
mod camera;
mod derived;
mod document;
mod ejector;
mod line;
mod raw_ejector;
mod requirements;
mod second_camera;
mod state_directory;
mod values;

pub use belt::BeltConfig;
pub(crate) use belt::BeltTracking;
pub use camera::CameraConfig;
pub(crate) use camera::{CameraSelector, CameraSource, GigeSettings};
pub use document::ConfigDocument;
pub use ejector::{EjectorConfig, EjectorDevice, JetCentres};
pub use line::{LineConfig, PlcSupervision};
pub use state_directory::StateDirectoryLookup;

#[cfg(test)]
mod tests;
