//! The daemon: the HTTP server and its page, authentication, Modbus, MQTT and OPC UA.
//!
//! [`Daemon`] starts a line and its servers. Each server runs on its own thread, and reaches the
//! controller only through a `ControllerHandle`, so no client can delay the control thread.

pub mod auth;
mod blocking;
mod command_table;
mod controller_handle;
mod daemon;
pub mod integration;
pub mod panics;
mod tag_value;
pub mod web;

pub(crate) use controller_handle::{CommandRequest, ControllerHandle};
pub use daemon::{Daemon, DaemonConfig};
