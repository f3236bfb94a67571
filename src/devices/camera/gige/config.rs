//! The configuration of a GigE Vision camera.

use std::net::Ipv4Addr;

use seedsort_core::units::Wavelength;

use super::{Feature, PixelFormat, Profile};

/// The configuration of a GigE Vision camera.
#[derive(Debug, Clone)]
pub struct GigeConfig {
    /// The camera's IP address. If `None`, it is discovered by broadcast.
    pub address: Option<Ipv4Addr>,
    /// The serial number to match. If `None`, the first camera that responds is used.
    pub serial: Option<String>,
    /// The feature names and constraints of the camera model.
    pub profile: Profile,
    /// The wavelength of each band.
    pub wavelengths: Vec<Wavelength>,
    /// The sensor row of band 0. If `None`, it is 0 or the camera's current `OffsetY`.
    pub first_row: Option<usize>,
    /// Overrides the profile's pixel formats.
    pub pixel_format: Option<PixelFormat>,
    /// Overrides the saturation count that the pixel format implies.
    pub full_scale: Option<u16>,
    /// The exposure time of one line.
    pub exposure_ms: f64,
    /// The line rate. It is written to the camera only when there is no trigger.
    pub lines_per_second: f64,
    /// Spatial and spectral binning. `None` keeps the camera's current factor.
    pub binning: [Option<u32>; 2],
    /// Whether to read only the sensor rows that the requested bands need.
    pub use_rois: bool,
    /// The input that triggers each line, or `None` for free-running acquisition.
    pub trigger: Option<String>,
    /// The stream packet size. If `None`, it is negotiated.
    pub packet_bytes: Option<u32>,
    /// Additional features, written after those of the profile.
    pub features: Vec<Feature>,
}
