//! Listening sockets and host names.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::Path;
use std::time::Duration;

use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::limits;
use seedsort_io::read_text;

/// Delay after a failed `accept`, such as at the limit on open files.
pub(crate) const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Binds a non-blocking listener, and returns it with its local address. `server_name` and
/// `config_key`, the setting that supplied `address`, appear in the error.
pub(crate) fn bind_listener(
    address: SocketAddr,
    server_name: &str,
    config_key: &str,
) -> Result<(TcpListener, SocketAddr)> {
    let bind = || {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        Ok((listener, address))
    };
    bind().map_err(|cause: io::Error| {
        let remedy = format!("set {config_key} to a free port on one of this computer's addresses");
        Error::from_source(
            ErrorKind::Network,
            format!("{server_name} cannot listen here"),
            cause,
            remedy,
        )
        .at(address.to_string())
    })
}

/// Registers a duplicate of `listener` with tokio. The original keeps the port through a restart.
pub(crate) fn clone_listener(listener: &TcpListener) -> tokio::net::TcpListener {
    let duplicate = listener.try_clone().and_then(tokio::net::TcpListener::from_std);
    duplicate.expect("a file descriptor is available")
}

/// Returns this computer's host name.
pub(crate) fn read_hostname() -> Result<String> {
    Ok(read_text(Path::new("/proc/sys/kernel/hostname"), limits::MAX_HEADER_BYTES)?
        .trim()
        .to_owned())
}

/// Whether an IPv4-mapped IPv6 address, such as `::ffff:127.0.0.1`, can count as loopback.
#[derive(Clone, Copy)]
pub(crate) enum Ipv4Mapped {
    /// It is treated as its IPv4 address.
    Accept,
    /// It is never loopback.
    Reject,
}

/// Returns whether `host`, the host part of a URL, is `localhost` or a loopback address. No name
/// is resolved.
pub(crate) fn is_loopback_host(host: &str, ipv4_mapped: Ipv4Mapped) -> bool {
    match (host.trim_matches(['[', ']']).parse::<IpAddr>(), ipv4_mapped) {
        (Ok(address), Ipv4Mapped::Accept) => address.to_canonical().is_loopback(),
        (Ok(address), Ipv4Mapped::Reject) => address.is_loopback(),
        (Err(_), _) => host.eq_ignore_ascii_case("localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_localhost_and_loopback_addresses_are_loopback() {
        for ipv4_mapped in [Ipv4Mapped::Accept, Ipv4Mapped::Reject] {
            for host in ["localhost", "LocalHost", "127.0.0.1", "127.1.2.3", "[::1]"] {
                assert!(is_loopback_host(host, ipv4_mapped), "{host}");
            }
            for host in [
                "",
                "localhost.example",
                "127.0.0.1.example",
                "0.0.0.0",
                "[::]",
                "[::ffff:192.0.2.1]",
            ] {
                assert!(!is_loopback_host(host, ipv4_mapped), "{host}");
            }
        }
        assert!(is_loopback_host("[::ffff:127.0.0.1]", Ipv4Mapped::Accept));
        assert!(!is_loopback_host("[::ffff:127.0.0.1]", Ipv4Mapped::Reject));
    }
}
