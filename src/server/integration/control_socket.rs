//! The Unix control socket in the state directory. Each connection carries one JSON command and
//! one JSON response.
//!
//! Write permission on the socket is the only access control.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use seedsort_core::error::{Error, ErrorKind, PathContext, Result};
use seedsort_core::limits;
use seedsort_supervisor::{Command, Status};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::connections::{ConnectionPool, PoolConfig};
use super::network::ACCEPT_RETRY_DELAY;
use crate::ControllerHandle;

const SOCKET_FILE_NAME: &str = "control.sock";
const MAX_COMMAND_BYTES: u64 = 16 << 10;
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(70);
const POOL_CONFIG: PoolConfig = PoolConfig {
    max_connections: limits::MAX_CONTROL_SOCKET_CONNECTIONS,
    idle_timeout: Duration::from_secs(10),
    times_out_established: true,
};

/// Calls `action` with the socket's path. Socket paths are limited to about 100 bytes, so on Linux
/// the path goes through `/proc/self/fd` and an open descriptor of `state_directory`.
fn with_socket_path<T>(
    state_directory: &Path,
    action: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let directory_handle = File::open(state_directory)?;
    let short_path = PathBuf::from(format!("/proc/self/fd/{}", directory_handle.as_raw_fd()));
    action(
        if cfg!(target_os = "linux") { &short_path } else { state_directory }
            .join(SOCKET_FILE_NAME),
    )
}

/// Sends `command` to the daemon that owns `state_directory`, and returns the resulting status.
pub fn send_command(state_directory: &Path, command: &Command) -> Result<Status> {
    let exchange = || -> io::Result<Result<Status>> {
        let mut stream = with_socket_path(state_directory, UnixStream::connect)?;
        stream.set_read_timeout(Some(RESPONSE_TIMEOUT))?;
        stream.write_all(&serde_json::to_vec(command)?)?;
        stream.shutdown(Shutdown::Write)?;
        let mut response = Vec::new();
        stream.read_to_end(&mut response)?;
        Ok(serde_json::from_slice(&response)?)
    };
    exchange().map_err(|cause| {
        let remedy =
            "start `seedsort run` with the same --config, as this user or one of its group";
        Error::from_source(
            ErrorKind::Network,
            "no daemon responds on the control socket",
            cause,
            remedy,
        )
        .at(state_directory.join(SOCKET_FILE_NAME))
    })?
}

/// The bound control socket.
pub(crate) struct Listener(UnixListener);

impl Listener {
    /// Binds the socket with mode 0660. The caller must hold the lock on `state_directory`, so an
    /// existing socket file is stale and is replaced.
    pub(crate) fn bind(state_directory: &Path) -> Result<Self> {
        let path = state_directory.join(SOCKET_FILE_NAME);
        let _ = fs::remove_file(&path);
        let listener =
            with_socket_path(state_directory, UnixListener::bind).with_write_context(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o660)).with_write_context(&path)?;
        listener.set_nonblocking(true).with_write_context(&path)?;
        Ok(Self(listener))
    }

    pub(super) async fn serve(&self, controller: &ControllerHandle) {
        let listener = self.0.try_clone().and_then(tokio::net::UnixListener::from_std);
        let listener = listener.expect("a file descriptor is available");
        let pool = Arc::new(ConnectionPool::new(POOL_CONFIG));
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    drop(tokio::spawn(handle_connection(stream, pool.clone(), controller.clone())))
                }
                Err(_) => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
            }
            // Lets accepted connections make progress, and evicted ones close, during a burst.
            tokio::task::yield_now().await;
        }
    }
}

async fn handle_connection(
    stream: tokio::net::UnixStream,
    pool: Arc<ConnectionPool>,
    controller: ControllerHandle,
) -> io::Result<()> {
    let user_id = stream.peer_cred()?.uid();
    let (mut stream, connection) = pool.admit(stream);
    let mut bytes = Vec::new();
    (&mut stream).take(MAX_COMMAND_BYTES).read_to_end(&mut bytes).await?;
    connection.mark_established();
    let pending_request = connection.begin_request();
    let outcome = match serde_json::from_slice(&bytes) {
        Ok(Command::Status) => Ok(()),
        Ok(command) => {
            controller.submit_command(command, format!("command line, user {user_id}")).await
        }
        Err(cause) => Err(Error::from_source(
            ErrorKind::InvalidArgument,
            "the daemon cannot parse this command",
            cause,
            "restart the daemon, so that it is the same release as this program",
        )),
    };
    drop(pending_request);
    stream.write_all(&serde_json::to_vec(&outcome.map(|()| controller.get_status()))?).await
}
