//! The `[mqtt]` section.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rumqttc::{MqttOptions, Transport};
use seedsort_core::error::{Error, ErrorKind, Result, bail, check_range};
use seedsort_core::limits;
use seedsort_core::paths::get_parent_directory;
use seedsort_io::{read_bounded, read_text};
use serde::Deserialize;

use super::address::{BrokerAddress, validate_topic_level};
use super::tls::{ClientIdentity, build_tls_config};
use crate::integration::network::{Ipv4Mapped, is_loopback_host, read_hostname};

const DEFAULT_GROUP: &str = "seedsort";
const DEFAULT_INTERVAL_MS: u64 = 1_000;
const KEEP_ALIVE: Duration = Duration::from_secs(5);
const SYSTEM_CA_BUNDLE_PATH: &str = "/etc/ssl/certs/ca-certificates.crt";

/// The `[mqtt]` section: broker address, credentials and Sparkplug identity.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MqttConfig {
    broker: String,
    group: Option<String>,
    node: Option<String>,
    username: Option<String>,
    password_file: Option<PathBuf>,
    /// Permits a password without TLS to a broker on another computer.
    #[serde(default)]
    allow_cleartext_passwords: bool,
    /// Path of a PEM file, as are `certificate` and `key`.
    ca: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    #[serde(default)]
    commands: bool,
    interval_ms: Option<u64>,
}

/// Validated connection parameters, with the password and certificate files loaded.
pub(crate) struct ConnectionOptions {
    /// Client ID, host, port, credentials and transport.
    pub client_options: MqttOptions,
    /// Broker URL, for logs and the audit trail.
    pub broker: String,
    /// Sparkplug group ID.
    pub group: String,
    /// Sparkplug edge node ID.
    pub node: String,
    /// Whether NCMD messages may command the line.
    pub accepts_commands: bool,
    /// Interval between checks for changed tags.
    pub publish_interval: Duration,
}

impl MqttConfig {
    /// Validates the section and loads its files. `config_path` is the line's configuration file;
    /// relative paths are resolved against its directory.
    pub(crate) fn build_connection_options(&self, config_path: &Path) -> Result<ConnectionOptions> {
        self.validate_and_load(config_path).map_err(|error| error.at(config_path))
    }

    fn validate_and_load(&self, config_path: &Path) -> Result<ConnectionOptions> {
        // The error omits the URL, because it may contain a password.
        let Some(address) = BrokerAddress::parse(&self.broker) else {
            let remedy = "write mqtt://HOST:1883 or mqtts://HOST:8883, and give any credentials as mqtt.username and mqtt.password_file";
            return Err(Error::new(
                ErrorKind::InvalidConfig,
                "mqtt.broker is not a valid broker URL",
                remedy,
            ));
        };
        let group = self.group.as_deref().unwrap_or(DEFAULT_GROUP).to_owned();
        let node = match &self.node {
            Some(node) => node.clone(),
            None => {
                let config_name = config_path.file_stem().unwrap_or_default().display();
                format!("{}-{config_name}", read_hostname()?)
            }
        };
        validate_topic_level("mqtt.group", &group)?;
        validate_topic_level("mqtt.node", &node)?;
        let interval_ms = self.interval_ms.unwrap_or(DEFAULT_INTERVAL_MS);
        check_range("mqtt.interval_ms", interval_ms, 50, 600_000)?;

        let mut client_options =
            MqttOptions::new(format!("seedsort/{group}/{node}"), &address.host, address.port);
        client_options
            .set_keep_alive(KEEP_ALIVE)
            .set_max_packet_size(limits::MAX_REQUEST_BYTES, limits::MAX_MQTT_PACKET_BYTES);
        let config_directory = get_parent_directory(config_path);
        self.load_credentials(config_directory, &mut client_options)?;
        client_options.set_transport(self.load_transport(config_directory, &address)?);
        Ok(ConnectionOptions {
            client_options,
            broker: self.broker.clone(),
            group,
            node,
            accepts_commands: self.commands,
            publish_interval: Duration::from_millis(interval_ms),
        })
    }

    fn load_credentials(&self, config_directory: &Path, options: &mut MqttOptions) -> Result<()> {
        match (&self.username, &self.password_file) {
            (Some(username), Some(path)) => {
                let password = read_text(&config_directory.join(path), limits::MAX_HEADER_BYTES)?;
                options.set_credentials(username, password.trim_end_matches(['\r', '\n']));
            }
            (Some(username), None) => {
                options.set_credentials(username, "");
            }
            (None, Some(_)) => bail!(
                InvalidConfig,
                "mqtt.password_file is set, but mqtt.username is not",
                "set both"
            ),
            (None, None) => {}
        }
        Ok(())
    }

    /// Loads the certificates for TLS. Without TLS, fails if a certificate is set, or if a password
    /// would cross the network without `allow_cleartext_passwords`.
    fn load_transport(
        &self,
        config_directory: &Path,
        address: &BrokerAddress,
    ) -> Result<Transport> {
        let read_file =
            |path: &Path| read_bounded(&config_directory.join(path), limits::MAX_HEADER_BYTES);
        let identity = match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => Some(ClientIdentity {
                certificate_pem: read_file(certificate)?,
                key_pem: read_file(key)?,
            }),
            (None, None) => None,
            _ => bail!(
                InvalidConfig,
                "only one of mqtt.certificate and mqtt.key is set",
                "set both, or neither"
            ),
        };
        if address.is_tls {
            let ca_pem = read_file(self.ca.as_deref().unwrap_or(SYSTEM_CA_BUNDLE_PATH.as_ref()))?;
            return Ok(Transport::tls_with_config(build_tls_config(&ca_pem, identity)?.into()));
        }
        if identity.is_some() || self.ca.is_some() {
            bail!(
                InvalidConfig,
                "[mqtt] sets certificates, but mqtt.broker does not use TLS",
                "begin mqtt.broker with mqtts://"
            );
        }
        if self.password_file.is_some()
            && !is_loopback_host(&address.host, Ipv4Mapped::Accept)
            && !self.allow_cleartext_passwords
        {
            bail!(
                InvalidConfig,
                "mqtt.broker has no TLS, so the password would cross the network in clear text",
                "begin mqtt.broker with mqtts://, or set mqtt.allow_cleartext_passwords = true"
            );
        }
        Ok(Transport::tcp())
    }
}
