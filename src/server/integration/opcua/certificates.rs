//! The OPC UA server's own certificate, and the client certificates that it has rejected.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use opcua::crypto::{CertificateStore, X509Data};
use seedsort_core::error::{Error, ErrorKind, PathContext, Result};
use seedsort_core::limits;

/// The application's name in the certificate and in the server's description.
pub(crate) const APPLICATION_NAME: &str = "seedsort";
const PRUNE_INTERVAL: Duration = Duration::from_secs(10);
const CERTIFICATE_VALIDITY_DAYS: u32 = 20 * 365;

/// Periodically deletes the oldest certificates in `rejected_directory`. The library saves every
/// certificate that it rejects, so any client could otherwise fill the disk.
pub(crate) async fn prune_rejected_certificates(rejected_directory: PathBuf) {
    loop {
        let entries = fs::read_dir(&rejected_directory).into_iter().flatten().flatten();
        let mut certificates: Vec<_> = entries
            .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
            .collect();
        certificates.sort();
        for (_, path) in certificates.iter().rev().skip(limits::MAX_REJECTED_CERTIFICATES) {
            let _ = fs::remove_file(path);
        }
        tokio::time::sleep(PRUNE_INTERVAL).await;
    }
}

/// Creates a self-signed certificate if there is none, and validates it. Clients reject a
/// certificate that does not contain `uri`.
pub(crate) fn ensure_certificate(pki_directory: &Path, host: &str, uri: &str) -> Result<()> {
    let store = CertificateStore::new(pki_directory);
    let private_directory = pki_directory.join("private");
    let to_error = |cause| build_pki_error(cause, pki_directory);
    store.ensure_pki_path().map_err(to_error)?;
    if !store.own_certificate_path().exists() {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&private_directory)
            .with_write_context(&private_directory)?;
        let mut data = X509Data {
            key_size: 2_048,
            common_name: APPLICATION_NAME.to_owned(),
            organization: APPLICATION_NAME.to_owned(),
            organizational_unit: APPLICATION_NAME.to_owned(),
            country: String::new(),
            state: String::new(),
            alt_host_names: Vec::new().into(),
            certificate_duration_days: CERTIFICATE_VALIDITY_DAYS,
        };
        data.alt_host_names.add_uri(uri);
        data.alt_host_names.add_address(host);
        store.create_and_store_application_instance_cert(&data, true).map_err(to_error)?;
    }
    validate_certificate(pki_directory, uri)
}

fn build_pki_error(cause: String, pki_directory: &Path) -> Error {
    Error::new(
        ErrorKind::InvalidConfig,
        cause,
        "restore own/cert.der and private/private.pem, or delete both",
    )
    .at(pki_directory)
}

/// Fails if the key or the certificate is unreadable, or the certificate does not contain `uri`.
pub(crate) fn validate_certificate(pki_directory: &Path, uri: &str) -> Result<()> {
    let store = CertificateStore::new(pki_directory);
    let to_error = |cause| build_pki_error(cause, pki_directory);
    store.read_own_pkey().map_err(to_error)?;
    let remedy = format!(
        "replace own/cert.der with one for {uri}; or delete it, and have the clients trust the new one"
    );
    let uri_check = store.read_own_cert().map_err(to_error)?.is_application_uri_valid(uri);
    uri_check.map_err(|_| {
        Error::new(
            ErrorKind::InvalidConfig,
            "the OPC UA certificate is for another host or port",
            remedy,
        )
        .at(pki_directory)
    })
}
