//! The client's identity at the transport level. The acceptor attaches it to every request.

use std::net::IpAddr;
use std::sync::Arc;

use crate::integration::connections::Connection;

/// The client of a request's connection.
#[derive(Clone)]
pub(super) struct Peer {
    /// The client's canonical IP address.
    pub address: IpAddr,
    /// The connection's entry in the pool.
    pub connection: Arc<Connection>,
}
