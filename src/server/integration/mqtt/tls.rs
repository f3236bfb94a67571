//! The TLS configuration of the broker connection.

use rumqttc::tokio_rustls::rustls::crypto::ring;
use rumqttc::tokio_rustls::rustls::pki_types::pem::PemObject;
use rumqttc::tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rumqttc::tokio_rustls::rustls::{ClientConfig, RootCertStore};
use seedsort_core::error::{BoxedError, Error, ErrorKind, Result, bail};

/// The contents of the PEM files that authenticate the client.
pub(crate) struct ClientIdentity {
    /// The certificate chain.
    pub certificate_pem: Vec<u8>,
    /// The private key.
    pub key_pem: Vec<u8>,
}

/// Builds a configuration that trusts the certificates in `ca_pem`.
pub(crate) fn build_tls_config(
    ca_pem: &[u8],
    identity: Option<ClientIdentity>,
) -> Result<ClientConfig> {
    let mut root_store = RootCertStore::empty();
    root_store.add_parsable_certificates(CertificateDer::pem_slice_iter(ca_pem).flatten());
    if root_store.is_empty() {
        bail!(
            InvalidConfig,
            "mqtt.ca holds no valid certificate",
            "set it to the PEM file of the authority that signed the broker's certificate"
        );
    }
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is the only provider built"
    )]
    let provider = ring::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default TLS versions")
        .with_root_certificates(root_store);
    let Some(ClientIdentity { certificate_pem, key_pem }) = identity else {
        return Ok(builder.with_no_client_auth());
    };
    let build_with_identity = || -> std::result::Result<_, BoxedError> {
        let chain = CertificateDer::pem_slice_iter(&certificate_pem)
            .collect::<std::result::Result<_, _>>()?;
        Ok(builder.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(&key_pem)?)?)
    };
    build_with_identity().map_err(|cause| {
        Error::from_source(
            ErrorKind::InvalidConfig,
            "mqtt.certificate and mqtt.key cannot be used for TLS",
            cause,
            "set them to the PEM files of a certificate chain and its key",
        )
    })
}
