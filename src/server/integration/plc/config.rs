//! The `[plc]` section.

use std::net::{IpAddr, SocketAddr};

use serde::Deserialize;

/// The `[plc]` section.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PlcConfig {
    /// Address and port to listen on.
    pub listen: SocketAddr,
    /// Client addresses that may write registers. All others are read-only.
    #[serde(default)]
    pub writers: Vec<IpAddr>,
    /// Order of the two registers of a 32-bit value.
    #[serde(default)]
    pub word_order: WordOrder,
    /// Timeout after which an unchanged `plc_heartbeat` is a fault. `None` disables the check.
    pub heartbeat_ms: Option<u64>,
}

/// Order of the two 16-bit registers of a 32-bit value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum WordOrder {
    /// The most significant word has the lower address.
    #[default]
    HighFirst,
    /// The least significant word has the lower address.
    LowFirst,
}
