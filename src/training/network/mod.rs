//! Neural networks from the reference papers. Training requires the `networks` feature.

mod architecture;
#[cfg(not(feature = "networks"))]
mod disabled;
#[cfg(feature = "networks")]
mod export;
#[cfg(feature = "networks")]
mod image_networks;
mod image_source;
#[cfg(feature = "networks")]
mod layers;
#[cfg(feature = "networks")]
mod training;

pub(crate) use architecture::{Architecture, ImageArchitecture};
#[cfg(not(feature = "networks"))]
pub(crate) use disabled::{compute_band_importance, fit, fit_image_network};
#[cfg(feature = "networks")]
pub(crate) use image_networks::fit_image_network;
pub(crate) use image_source::ImageSource;
#[cfg(feature = "networks")]
pub(crate) use training::{compute_band_importance, fit};
