//! The Modbus TCP server for the plant's PLC.

mod config;
mod handshake;
mod register_map;
mod registers;
mod server;

pub(crate) use config::PlcConfig;
pub use register_map::render_register_map;
pub(crate) use server::Listener;
