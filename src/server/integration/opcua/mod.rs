//! The OPC UA server. Serving it needs the `opcua` feature.

#[cfg(feature = "opcua")]
mod access;
#[cfg(feature = "opcua")]
mod certificates;
mod config;
#[cfg(feature = "opcua")]
mod nodes;
#[cfg(feature = "opcua")]
mod proxy;
#[cfg(feature = "opcua")]
mod server;
#[cfg(not(feature = "opcua"))]
mod unavailable;

pub(crate) use config::OpcUaConfig;
#[cfg(feature = "opcua")]
pub(crate) use server::{start, validate};
#[cfg(not(feature = "opcua"))]
pub(crate) use unavailable::{start, validate};
