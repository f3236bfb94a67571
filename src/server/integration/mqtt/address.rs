//! Validation of the broker's URL and of the names that become topic levels.

use axum::http::Uri;
use seedsort_core::error::{Result, bail, check_range};
use seedsort_core::limits;

const DEFAULT_PORT: u16 = 1883;
const DEFAULT_TLS_PORT: u16 = 8883;

/// The parts of `mqtt.broker`.
#[derive(Debug, PartialEq)]
pub(crate) struct BrokerAddress {
    /// A name or an IP address. An IPv6 address keeps its brackets.
    pub host: String,
    /// The TCP port.
    pub port: u16,
    /// Whether the scheme is `mqtts`.
    pub is_tls: bool,
}

impl BrokerAddress {
    /// Parses `mqtt://HOST[:PORT]` or `mqtts://HOST[:PORT]`. Returns `None` if `url` is invalid, or
    /// has credentials or a path.
    pub(crate) fn parse(url: &str) -> Option<Self> {
        let uri: Uri = url.parse().ok()?;
        let (is_tls, default_port) = match uri.scheme_str()? {
            "mqtt" => (false, DEFAULT_PORT),
            "mqtts" => (true, DEFAULT_TLS_PORT),
            _ => return None,
        };
        let host = uri.host()?;
        let port = uri.port_u16().unwrap_or(default_port);
        // `Uri` accepts credentials and an out-of-range port, so compare with the whole authority.
        let authority = uri.authority()?;
        let is_valid_authority = authority == host || *authority == *format!("{host}:{port}");
        (is_valid_authority && uri.path() == "/").then(|| Self {
            host: host.to_owned(),
            port,
            is_tls,
        })
    }
}

/// Fails unless `name`, the value of the configuration key `key`, is one literal topic level.
pub(crate) fn validate_topic_level(key: &str, name: &str) -> Result<()> {
    check_range(&format!("the length of {key} in bytes"), name.len(), 1, limits::MAX_NAME_BYTES)?;
    if name.contains(['/', '+', '#']) || name.contains(char::is_control) {
        bail!(
            InvalidConfig,
            "{key} cannot be part of a topic",
            "leave out / + # and control characters"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn broker_url_gives_host_port_and_transport() {
        for (url, host, port, is_tls) in [
            ("mqtt://broker.example", "broker.example", 1883, false),
            ("mqtts://broker.example", "broker.example", 8883, true),
            ("mqtt://192.0.2.1:1884/", "192.0.2.1", 1884, false),
            ("mqtts://[2001:db8::1]:443", "[2001:db8::1]", 443, true),
        ] {
            assert_eq!(
                BrokerAddress::parse(url),
                Some(BrokerAddress { host: host.to_owned(), port, is_tls })
            );
        }
    }

    #[test]
    fn broker_url_with_another_scheme_credentials_a_path_or_an_invalid_port_is_rejected() {
        for url in [
            "",
            "broker.example:1883",
            "http://broker.example",
            "mqtt://ada:password@broker.example",
            "mqtt://broker.example/topic",
            "mqtt://broker.example:99999",
            "mqtt://broker.example:",
        ] {
            assert_eq!(BrokerAddress::parse(url), None, "{url}");
        }
    }

    #[test]
    fn topic_level_has_no_separator_wildcard_or_control_character() {
        let is_valid = |name: &str| validate_topic_level("mqtt.node", name).is_ok();
        let longest_name = "a".repeat(limits::MAX_NAME_BYTES);
        assert!(is_valid("línea 1") && is_valid(&longest_name));
        for name in ["", "a/b", "a+", "#", "a\0", "a\n", &format!("{longest_name}a")] {
            assert!(!is_valid(name), "{name:?}");
        }
    }
}
