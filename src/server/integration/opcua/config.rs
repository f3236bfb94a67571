//! The `[opcua]` section.

use std::net::SocketAddr;

use serde::Deserialize;

/// The `[opcua]` section.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct OpcUaConfig {
    /// Address and port to listen on.
    pub listen: SocketAddr,
    /// The name or address that clients use for this computer.
    pub host: Option<String>,
    /// Whether to accept any client certificate. Commands still require a password.
    pub trust_any_client: bool,
}

impl Default for OpcUaConfig {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 4840).into(), host: None, trust_any_client: false }
    }
}
