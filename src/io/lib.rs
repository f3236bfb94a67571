//! The operating-system layer that the other crates share.
//!
//! - File formats: [`envi`] captures, [`table`]s, [`mask`]s, the [`position_log`] and recipe files.
//! - File replacement: [`atomic_write`].
//! - Threads and time: [`clock`], [`realtime`] priority, [`spsc`] queues and [`parallel`] work.
//! - Exclusive use of a device: [`claim`].

pub mod atomic_write;
pub mod claim;
pub mod clock;
mod digest;
pub mod envi;
mod file;
pub mod grayscale_png;
pub mod mask;
mod micrometres;
pub mod mutex;
pub mod parallel;
pub mod position_log;
pub mod realtime;
pub mod recipe_file;
pub mod spsc;
pub mod table;

pub use digest::compute_sha256;
pub use envi::CLASS_FILE;
pub use file::{has_extension, read_bounded, read_text};
