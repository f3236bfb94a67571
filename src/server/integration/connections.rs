//! The connection limit and the idle timeout of every listener.
//!
//! A full pool never rejects a client: it evicts another connection. A connection is *unverified*
//! until its server marks it *established*, so connections that never complete a request displace
//! only each other.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use seedsort_io::mutex::lock;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

/// Unverified connections are evicted first while they hold at least 1/4 of the pool. Below that,
/// the longest-idle connection of any kind is evicted, so that new clients do not evict each other
/// from a pool of leaked connections.
const UNVERIFIED_DIVISOR: usize = 4;

/// The limits of a `ConnectionPool`.
#[derive(Clone, Copy)]
pub(crate) struct PoolConfig {
    /// Maximum number of open connections; at least 1.
    pub max_connections: usize,
    /// The time without activity after which a connection is closed.
    pub idle_timeout: Duration,
    /// Whether `idle_timeout` also applies to established connections.
    pub times_out_established: bool,
}

/// Tracks the open connections of one listener, and enforces its `PoolConfig`.
pub(crate) struct ConnectionPool {
    config: PoolConfig,
    connections: Mutex<Vec<Weak<Connection>>>,
}

/// A server's handle on one connection of a pool.
pub(crate) struct Connection {
    state: Mutex<ConnectionState>,
    close_signal: Notify,
}

#[derive(Clone, Copy)]
struct ConnectionState {
    /// Time of the accept, the start or end of a complete request, or a write while established.
    /// Received bytes do not count, because a client can send a request arbitrarily slowly.
    last_activity: Instant,
    is_established: bool,
    pending_request_count: usize,
}

/// Suspends the idle timeout of a connection until it is dropped.
pub(crate) struct PendingRequest(Arc<Connection>);

/// A stream whose reads and writes fail once its connection is evicted or has timed out.
/// One task must poll both directions.
pub(crate) struct PooledStream<S> {
    stream: S,
    connection: Arc<Connection>,
    /// Completes on eviction or timeout. `None` once it has completed.
    closed: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

impl ConnectionPool {
    /// Creates an empty pool.
    pub(crate) fn new(config: PoolConfig) -> Self {
        Self { config, connections: Mutex::default() }
    }

    /// Adds `stream` as an unverified connection, and evicts another if the pool is full.
    pub(crate) fn admit<S>(&self, stream: S) -> (PooledStream<S>, Arc<Connection>) {
        let mut connections = lock(&self.connections);
        let mut open_connections: Vec<_> = connections.iter().filter_map(Weak::upgrade).collect();
        if open_connections.len() >= self.config.max_connections {
            let states: Vec<_> =
                open_connections.iter().map(|connection| *lock(&connection.state)).collect();
            open_connections.remove(select_eviction_index(&states)).close();
        }
        let state = ConnectionState {
            last_activity: Instant::now(),
            is_established: false,
            pending_request_count: 0,
        };
        let connection =
            Arc::new(Connection { state: Mutex::new(state), close_signal: Notify::new() });
        *connections = open_connections.iter().chain([&connection]).map(Arc::downgrade).collect();
        let closed = Box::pin(connection.clone().wait_until_closed(self.config));
        (PooledStream { stream, connection: connection.clone(), closed: Some(closed) }, connection)
    }
}

fn select_eviction_index(states: &[ConnectionState]) -> usize {
    let unverified = || (0..states.len()).filter(|&index| !states[index].is_established);
    let selected = if unverified().count() * UNVERIFIED_DIVISOR >= states.len() {
        unverified().min_by_key(|&index| states[index].last_activity)
    } else {
        (0..states.len()).min_by_key(|&index| {
            (states[index].pending_request_count > 0, states[index].last_activity)
        })
    };
    selected.expect("max_connections is at least 1")
}

impl Connection {
    /// Records that the client has made a valid request.
    pub(crate) fn mark_established(&self) {
        let mut state = lock(&self.state);
        state.is_established = true;
        state.last_activity = Instant::now();
    }

    /// Suspends the idle timeout. Call it once a request has been received completely.
    pub(crate) fn begin_request(self: &Arc<Self>) -> PendingRequest {
        let mut state = lock(&self.state);
        state.pending_request_count += 1;
        state.last_activity = Instant::now();
        PendingRequest(self.clone())
    }

    /// Returns the time from which the idle timeout is measured.
    pub(crate) fn get_last_activity(&self) -> Instant {
        lock(&self.state).last_activity
    }

    /// Makes further reads and writes on the connection's stream fail.
    pub(crate) fn close(&self) {
        self.close_signal.notify_one();
    }

    fn record_write(&self) {
        let mut state = lock(&self.state);
        if state.is_established {
            state.last_activity = Instant::now();
        }
    }

    async fn wait_until_closed(self: Arc<Self>, config: PoolConfig) {
        loop {
            let state = *lock(&self.state);
            let is_exempt = state.pending_request_count > 0
                || state.is_established && !config.times_out_established;
            let now = Instant::now();
            let deadline = if is_exempt { now } else { state.last_activity } + config.idle_timeout;
            if deadline <= now || timeout_at(deadline, self.close_signal.notified()).await.is_ok() {
                return;
            }
        }
    }
}

impl Drop for PendingRequest {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.pending_request_count -= 1;
        state.last_activity = Instant::now();
    }
}

impl<S> PooledStream<S> {
    /// Fails if the connection is closed. Registers the waker for an eviction or a timeout.
    fn check_open(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        self.closed.take_if(|closed| closed.as_mut().poll(context).is_ready());
        match self.closed {
            Some(_) => Ok(()),
            None => Err(io::Error::new(
                io::ErrorKind::ConnectionAborted,
                "the connection was evicted, or reached its idle timeout",
            )),
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for PooledStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.check_open(context)?;
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for PooledStream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.check_open(context)?;
        let result = Pin::new(&mut self.stream).poll_write(context, bytes);
        if let Poll::Ready(Ok(1..)) = result {
            self.connection.record_write();
        }
        result
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
