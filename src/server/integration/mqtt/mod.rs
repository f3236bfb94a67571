//! MQTT client that publishes the line as a Sparkplug B edge node.

mod address;
mod config;
mod edge_node;
mod outbox;
mod payload;
mod tls;

pub(crate) use config::{ConnectionOptions, MqttConfig};
pub(crate) use edge_node::EdgeNode;
pub(crate) use outbox::validate_state;
