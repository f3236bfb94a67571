//! The PLC server's socket and connection pools.

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use seedsort_core::error::Result;
use seedsort_core::limits;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio_modbus::server::tcp::Server;

use super::config::PlcConfig;
use super::registers::{Connection, RegisterState};
use crate::ControllerHandle;
use crate::integration::connections::{ConnectionPool, PoolConfig};
use crate::integration::network::{bind_listener, clone_listener};

/// Detects a PLC that lost power, whose dead connections would otherwise fill the pool.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(10)).with_interval(Duration::from_secs(2));

const POOL_CONFIG: PoolConfig = PoolConfig {
    max_connections: limits::MAX_PLC_CONNECTIONS,
    idle_timeout: Duration::from_secs(60),
    // A PLC may be idle for hours, and then need its connection for `abort`.
    times_out_established: false,
};

/// The bound socket of the PLC server.
pub(crate) struct Listener {
    listener: TcpListener,
    config: PlcConfig,
}

impl Listener {
    /// Binds `config.listen`.
    pub(crate) fn bind(config: &PlcConfig) -> Result<Self> {
        let (listener, address) = bind_listener(config.listen, "the PLC server", "plc.listen")?;
        tracing::info!("the PLC server listens on {address}");
        Ok(Self { listener, config: config.clone() })
    }

    pub(in crate::integration) async fn serve(&self, controller: &ControllerHandle) {
        let server = Server::new(clone_listener(&self.listener));
        let state = Arc::new(Mutex::new(RegisterState::new(self.config.word_order)));
        // Separate pools, so that no reader can evict the PLC.
        let reader_pool = ConnectionPool::new(POOL_CONFIG);
        let writer_pool = ConnectionPool::new(POOL_CONFIG);
        let admit = |stream: TcpStream, peer: SocketAddr| {
            let may_write = self
                .config
                .writers
                .iter()
                .any(|writer| writer.to_canonical() == peer.ip().to_canonical());
            let is_configured = stream
                .set_nodelay(true)
                .and(SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE))
                .is_ok();
            let admitted = is_configured.then(|| {
                let pool = if may_write { &writer_pool } else { &reader_pool };
                let (stream, pooled_connection) = pool.admit(stream);
                (
                    Connection::new(
                        state.clone(),
                        controller.clone(),
                        peer,
                        may_write,
                        pooled_connection,
                    ),
                    stream,
                )
            });
            async {
                // Lets accepted connections make progress, and evicted ones close, during a burst.
                tokio::task::yield_now().await;
                Ok(admitted)
            }
        };
        while let Err(error) =
            server.serve(&admit, |error| tracing::debug!("a PLC connection ended: {error}")).await
        {
            tracing::warn!("the PLC server could not accept a connection: {error}");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
