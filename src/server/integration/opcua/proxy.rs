//! Applies the connection limit to OPC UA. The library accepts connections itself and without
//! limit, so it listens on a private loopback port, and clients are forwarded to that port.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use seedsort_core::limits;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::integration::connections::{ConnectionPool, PoolConfig};
use crate::integration::network::ACCEPT_RETRY_DELAY;

const POOL_CONFIG: PoolConfig = PoolConfig {
    max_connections: limits::MAX_OPCUA_CONNECTIONS,
    idle_timeout: Duration::from_secs(30),
    // The library closes a secure channel whose token is not renewed.
    times_out_established: false,
};
/// The message type of a service response, which only an open secure channel carries
/// (OPC 10000-6, 6.7.2).
const SERVICE_MESSAGE_TYPE: &[u8] = b"MSG";
const BUFFER_BYTES: usize = 16 << 10;

/// Forwards each client of `listener` to `server_address`, after a call of `on_accept`.
pub(crate) async fn forward_clients(
    listener: TcpListener,
    server_address: SocketAddr,
    on_accept: impl Fn(),
) {
    let pool = ConnectionPool::new(POOL_CONFIG);
    loop {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        on_accept();
        let _ = client.set_nodelay(true);
        let (client, connection) = pool.admit(client);
        tokio::spawn(async move {
            let mut server = TcpStream::connect(server_address).await?;
            server.set_nodelay(true)?;
            let (mut server_reader, mut server_writer) = server.split();
            let (mut client_reader, mut client_writer) = tokio::io::split(client);
            let forward_responses = async {
                let mut buffer = vec![0; BUFFER_BYTES];
                while let byte_count @ 1.. = server_reader.read(&mut buffer).await? {
                    if buffer[..byte_count].starts_with(SERVICE_MESSAGE_TYPE) {
                        connection.mark_established();
                    }
                    client_writer.write_all(&buffer[..byte_count]).await?;
                }
                Ok::<_, io::Error>(())
            };
            tokio::select! {
                result = forward_responses => result,
                result = tokio::io::copy(&mut client_reader, &mut server_writer) => result.map(drop),
            }
        });
        // Lets accepted connections make progress, and evicted ones close, during a burst.
        tokio::task::yield_now().await;
    }
}
