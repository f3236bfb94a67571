//! GigE Vision cameras. `viva-genicam` implements the protocols and is private to this module.

mod camera;
mod config;
mod control_channel;
mod frame_sync;
mod pixels;
mod profile;
mod setup;
mod wavelengths;

pub use camera::GigeCamera;
pub use config::GigeConfig;
pub use control_channel::{DiscoveredCamera, discover_cameras};
pub use frame_sync::{FrameSync, FrameTimestamp};
pub use pixels::PixelFormat;
pub use profile::{Feature, Profile};
pub use wavelengths::read_wavelengths;
