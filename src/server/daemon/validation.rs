//! Validates the sections that configure the daemon's servers and storage. Validation binds no port
//! and writes no file, so it works while a daemon is running.

use std::net::SocketAddr;

use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_store::validation::{validate_database, validate_directory};

use super::DaemonConfig;
use crate::integration::{mqtt, opcua};

impl DaemonConfig {
    /// Fails where `run` would on `state`, `[store]`, `[recording]`, `[web]`, `[plc]`, `[mqtt]` or `[opcua]`.
    pub fn validate_services(&self) -> Result<()> {
        let state_directory = self.line.get_state_directory();
        let recording_directory = self.get_recording_directory(&state_directory);
        validate_directory(&state_directory, "state")?;
        validate_directory(&recording_directory, "recording.path")?;
        if std::path::absolute(&recording_directory).ok()
            == std::path::absolute(&state_directory).ok()
        {
            let remedy = "set recording.path to a directory of its own";
            return Err(Error::new(
                ErrorKind::InvalidConfig,
                "recording.path is the state directory",
                remedy,
            )
            .at(&self.line.path));
        }
        validate_database(&self.get_database_path(&state_directory))?;
        if let Some(web) = &self.services.web {
            web.validate(&state_directory)?;
        }
        if self.load_mqtt_options()?.is_some() {
            mqtt::validate_state(&state_directory)?;
        }
        if let Some(settings) = &self.services.opcua {
            opcua::validate(settings, &state_directory)?;
        }
        self.validate_listen_addresses().map_err(|error| error.at(&self.line.path))
    }

    fn validate_listen_addresses(&self) -> Result<()> {
        let listeners = [
            self.services.web.as_ref().map(|web| ("web.listen", web.listen)),
            self.services.plc.as_ref().map(|plc| ("plc.listen", plc.listen)),
            self.services.opcua.as_ref().map(|opcua| ("opcua.listen", opcua.listen)),
        ];
        let listeners: Vec<_> = listeners.into_iter().flatten().collect();
        for (index, &(key, address)) in listeners.iter().enumerate() {
            if !is_local_address(address) {
                bail!(
                    InvalidConfig,
                    "{key} is {address}, and no interface of this computer has that address",
                    "set {key} to one of this computer's addresses"
                );
            }
            let mut earlier_listeners = listeners[..index].iter();
            if let Some((other_key, _)) =
                earlier_listeners.find(|(_, other)| is_conflict(address, *other))
            {
                let port = address.port();
                bail!(
                    InvalidConfig,
                    "{other_key} and {key} both use port {port}",
                    "give each its own port"
                );
            }
        }
        Ok(())
    }
}

/// Returns whether `address` is on this computer. Also true if the interfaces cannot be listed.
fn is_local_address(address: SocketAddr) -> bool {
    let ip = address.ip().to_canonical();
    let is_absent = |interfaces: Vec<if_addrs::Interface>| {
        interfaces.iter().all(|interface| interface.ip() != ip)
    };
    ip.is_unspecified() || ip.is_loopback() || !if_addrs::get_if_addrs().is_ok_and(is_absent)
}

/// Returns whether two listen addresses overlap. `0.0.0.0` covers every IPv4 address, and `[::]`
/// every address. Port 0 requests any free port, so it never conflicts.
fn is_conflict(first: SocketAddr, second: SocketAddr) -> bool {
    let covers = |wide: SocketAddr, narrow: SocketAddr| {
        let wide = wide.ip().to_canonical();
        let narrow = narrow.ip().to_canonical();
        wide == narrow || wide.is_unspecified() && (wide.is_ipv6() || narrow.is_ipv4())
    };
    first.port() != 0
        && first.port() == second.port()
        && (covers(first, second) || covers(second, first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listen_addresses_conflict_only_if_they_overlap_on_a_fixed_port() {
        for (first, second, expected) in [
            ("127.0.0.1:80", "127.0.0.1:80", true),
            ("127.0.0.1:80", "127.0.0.1:81", false),
            ("127.0.0.1:80", "127.0.0.2:80", false),
            ("127.0.0.1:0", "127.0.0.1:0", false),
            ("0.0.0.0:80", "127.0.0.1:80", true),
            ("0.0.0.0:80", "[::1]:80", false),
            ("[::]:80", "127.0.0.1:80", true),
            ("[::ffff:127.0.0.1]:80", "127.0.0.1:80", true),
        ] {
            let [first, second] = [first, second].map(|address| address.parse().unwrap());
            assert_eq!(is_conflict(first, second), expected, "{first} and {second}");
            assert_eq!(is_conflict(second, first), expected, "{second} and {first}");
        }
    }
}
