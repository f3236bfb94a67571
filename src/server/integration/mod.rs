//! External interfaces of a running line: control socket, Modbus, MQTT, OPC UA, Prometheus and
//! systemd.

pub(crate) mod connections;
mod control_servers;
pub mod control_socket;
pub(crate) mod metrics;
pub(crate) mod mqtt;
pub(crate) mod network;
pub(crate) mod opcua;
pub mod plc;
pub(crate) mod service;
pub mod systemd;
mod tags;

pub use service::Service;
