//! The web server's listening socket, TLS and connection limits.

use std::future::{Ready, ready};
use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use axum_server::accept::Accept;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use seedsort_core::error::Result;
use seedsort_core::limits;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use super::app_state::AppState;
use super::config::WebConfig;
use super::dependencies::WebDependencies;
use super::live_state::LiveState;
use super::peer::Peer;
use super::routes;
use crate::auth::authenticator::Authenticator;
use crate::integration::Service;
use crate::integration::connections::{ConnectionPool, PoolConfig, PooledStream};
use crate::integration::network::bind_listener;
use crate::panics::restart_on_panic;

/// Timeout for a client that stops sending or receiving.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const POOL_CONFIG: PoolConfig = PoolConfig {
    max_connections: limits::MAX_WEB_CONNECTIONS,
    idle_timeout: IDLE_TIMEOUT,
    times_out_established: true,
};

#[derive(Clone)]
struct ConnectionLimiter(Arc<ConnectionPool>);

impl Accept<TcpStream, Router> for ConnectionLimiter {
    type Stream = PooledStream<TcpStream>;
    type Service = Router;
    type Future = Ready<io::Result<(Self::Stream, Router)>>;

    fn accept(&self, stream: TcpStream, router: Router) -> Self::Future {
        let admit = || {
            let socket = SockRef::from(&stream);
            socket.set_tcp_nodelay(true)?;
            socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(IDLE_TIMEOUT))?;
            socket.set_tcp_user_timeout(Some(IDLE_TIMEOUT))?;
            let address = stream.peer_addr()?.ip().to_canonical();
            let (stream, connection) = self.0.admit(stream);
            Ok((stream, router.layer(Extension(Peer { address, connection }))))
        };
        ready(admit())
    }
}

/// The bound socket and validated configuration, before serving starts.
pub(crate) struct Listener {
    listener: TcpListener,
    tls: Option<RustlsConfig>,
    authenticator: Authenticator,
    is_loopback: bool,
    url: String,
}

/// A running web server. Dropping it stops the server.
pub(crate) struct Server {
    live_state: Arc<LiveState>,
    _service: Service,
}

impl Listener {
    /// Validates `config`, loads the accounts from `state_directory`, and binds `config.listen`.
    pub(crate) fn bind(config: &WebConfig, state_directory: &Path) -> Result<Self> {
        let tls = config.validate(state_directory)?;
        let is_loopback = config.is_loopback();
        let authenticator = Authenticator::new(state_directory)?;
        let (listener, address) = bind_listener(config.listen, "the page", "web.listen")?;
        let url = format!("{}://{address}/", if tls.is_some() { "https" } else { "http" });
        Ok(Self { listener, tls, authenticator, is_loopback, url })
    }

    /// Starts serving on a low-priority thread.
    pub(crate) fn serve(self, dependencies: WebDependencies) -> Result<Server> {
        let Self { listener, tls, authenticator, is_loopback, url } = self;
        let app_state = Arc::new(AppState::new(dependencies, authenticator, is_loopback));
        let live_state = app_state.live_state.clone();
        let service = Service::start("web", true, async move || {
            let _training_guard = TrainingCancelGuard(&app_state);
            let serve_page = async || {
                let router = routes::build_router(app_state.clone());
                tokio::select! {
                    result = serve_http(&listener, tls.clone(), router) => {
                        if let Err(cause) = result {
                            tracing::error!("the web server stopped: {cause}");
                        }
                    }
                    () = app_state.authenticator.run_reload_loop() => {}
                }
            };
            restart_on_panic("the web server", serve_page).await;
        })?;
        tracing::info!("the page is at {url}");
        Ok(Server { live_state, _service: service })
    }
}

/// Cancels any training job when the server stops.
struct TrainingCancelGuard<'a>(&'a AppState);

impl Drop for TrainingCancelGuard<'_> {
    fn drop(&mut self) {
        self.0.training_jobs.cancel_job();
    }
}

async fn serve_http(
    listener: &TcpListener,
    tls: Option<RustlsConfig>,
    router: Router,
) -> io::Result<()> {
    let limiter = ConnectionLimiter(Arc::new(ConnectionPool::new(POOL_CONFIG)));
    let mut server =
        axum_server::from_tcp(listener.try_clone()?)?.first_request_timeout(IDLE_TIMEOUT);
    server
        .http_builder()
        .http1()
        .timer(hyper_util::rt::TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT);
    match tls {
        Some(tls) => {
            server
                .acceptor(RustlsAcceptor::new(tls).acceptor(limiter))
                .serve(router.into_make_service())
                .await
        }
        None => server.acceptor(limiter).serve(router.into_make_service()).await,
    }
}

impl Server {
    /// Returns the cache that the telemetry thread must update.
    pub(crate) fn live_state(&self) -> Arc<LiveState> {
        self.live_state.clone()
    }
}
