//! The `[web]` section.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use axum_server::tls_rustls::RustlsConfig;
use seedsort_core::error::{Error, ErrorKind, Result, bail};
use serde::Deserialize;

use crate::auth::accounts::Accounts;
use crate::integration::service::build_runtime;

/// The `[web]` section.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct WebConfig {
    /// Address and port to listen on.
    pub listen: SocketAddr,
    /// PEM file of the TLS certificate chain. Set both it and `key`, or neither.
    pub certificate: Option<PathBuf>,
    /// PEM file of the TLS private key.
    pub key: Option<PathBuf>,
    /// Permits listening without TLS on an address other than loopback.
    pub allow_cleartext_passwords: bool,
}

impl Default for WebConfig {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8080).into(),
            certificate: None,
            key: None,
            allow_cleartext_passwords: false,
        }
    }
}

impl WebConfig {
    pub(super) fn is_loopback(&self) -> bool {
        self.listen.ip().to_canonical().is_loopback()
    }

    /// Validates the section and the accounts in `state_directory`, and returns the TLS
    /// configuration if there is one. It binds no port and writes no file.
    pub(crate) fn validate(&self, state_directory: &Path) -> Result<Option<RustlsConfig>> {
        let accounts = Accounts::load(state_directory)?;
        if !self.is_loopback() && accounts.accounts.is_empty() {
            bail!(
                InvalidConfig,
                "web.listen is open to the network, and there are no accounts",
                "add one with `seedsort account add NAME --role engineer`, or listen on 127.0.0.1"
            );
        }
        let tls = match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => {
                let loaded =
                    build_runtime()?.block_on(RustlsConfig::from_pem_file(certificate, key));
                let remedy = "set web.certificate and web.key to the PEM files of a certificate chain and its key";
                Some(loaded.map_err(|cause| {
                    Error::from_source(
                        ErrorKind::InvalidConfig,
                        "it cannot be used for TLS",
                        cause,
                        remedy,
                    )
                    .at(certificate)
                })?)
            }
            (None, None) => None,
            _ => bail!(
                InvalidConfig,
                "only one of web.certificate and web.key is set",
                "set both, or neither"
            ),
        };
        if !self.is_loopback() && tls.is_none() && !self.allow_cleartext_passwords {
            bail!(
                InvalidConfig,
                "web.listen is open to the network without TLS, so passwords would cross it in clear text",
                "set web.certificate and web.key, or set web.allow_cleartext_passwords = true"
            );
        }
        Ok(tls)
    }
}
