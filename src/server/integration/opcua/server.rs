//! The OPC UA server's socket, endpoints and value update loop.

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use opcua::crypto::CertificateStore;
use opcua::server::address_space::AddressSpace;
use opcua::server::node_manager::ServerContext;
use opcua::server::node_manager::memory::{InMemoryNodeManager, InMemoryNodeManagerBuilder};
use opcua::server::{ANONYMOUS_USER_TOKEN_ID, ServerBuilder, ServerEndpoint, ServerHandle};
use opcua::types::{BuildInfo, DataValue};
use seedsort_core::error::Result;
use seedsort_core::limits;
use seedsort_store::HistorySender;
use seedsort_store::validation::validate_directory;

use super::access::AccessControl;
use super::certificates::{
    APPLICATION_NAME, ensure_certificate, prune_rejected_certificates, validate_certificate,
};
use super::config::OpcUaConfig;
use super::nodes::SorterNodeManager;
use super::proxy::forward_clients;
use crate::ControllerHandle;
use crate::auth::accounts::Accounts;
use crate::auth::authenticator::Authenticator;
use crate::integration::network::{bind_listener, clone_listener, read_hostname};
use crate::integration::{Service, tags};
use crate::panics::restart_on_panic;

const UPDATE_INTERVAL: Duration = Duration::from_millis(100);
/// Relative to the state directory.
const PKI_DIRECTORY: &str = "opcua";

/// Performs the checks of `start`, but binds no port and writes no file.
pub(crate) fn validate(config: &OpcUaConfig, state_directory: &Path) -> Result<()> {
    let pki_directory = state_directory.join(PKI_DIRECTORY);
    let (_, uri) = get_host_and_uri(config)?;
    validate_directory(&pki_directory, "state")?;
    if CertificateStore::new(&pki_directory).own_certificate_path().exists() {
        validate_certificate(&pki_directory, &uri)?;
    }
    Accounts::load(state_directory).map(drop)
}

fn get_host_and_uri(config: &OpcUaConfig) -> Result<(String, String)> {
    let listen_address = Some(config.listen.ip())
        .filter(|ip| ip.is_ipv4() && !ip.is_unspecified())
        .map(|ip| ip.to_string());
    let host = config.host.clone().or(listen_address).map_or_else(read_hostname, Ok)?;
    let uri = format!("urn:seedsort:{host}:{}", config.listen.port());
    Ok((host, uri))
}

/// Binds the port, creates a certificate if there is none, and starts the server thread.
pub(crate) fn start(
    config: &OpcUaConfig,
    state_directory: &Path,
    controller: ControllerHandle,
    history_sender: HistorySender,
) -> Result<Service> {
    let (listener, address) = bind_listener(config.listen, "the OPC UA server", "opcua.listen")?;
    let (private_listener, private_address) =
        bind_listener((Ipv4Addr::LOCALHOST, 0).into(), "the OPC UA server", "opcua.listen")?;
    let (host, uri) = get_host_and_uri(config)?;
    let pki_directory = state_directory.join(PKI_DIRECTORY);
    let url = format!("opc.tcp://{host}:{}/", address.port());
    ensure_certificate(&pki_directory, &host, &uri)?;
    let access = Arc::new(AccessControl {
        authenticator: Authenticator::new(state_directory)?,
        history_sender,
    });
    let anonymous_token_ids = [ANONYMOUS_USER_TOKEN_ID.to_owned()];
    let build_info = BuildInfo {
        product_name: APPLICATION_NAME.into(),
        software_version: env!("CARGO_PKG_VERSION").into(),
        ..Default::default()
    };
    let trust_any_client = config.trust_any_client;
    let serve = async move || {
        let node_controller = controller.clone();
        let node_access = access.clone();
        let build_node_manager = move |context: ServerContext, address_space: &mut AddressSpace| {
            SorterNodeManager::new(&context, address_space, node_controller, node_access)
        };
        let builder = ServerBuilder::new()
            .application_name(APPLICATION_NAME)
            .application_uri(&uri)
            .product_uri("urn:seedsort")
            .build_info(build_info.clone())
            .pki_dir(&pki_directory)
            .trust_client_certs(trust_any_client)
            .host(&host)
            .port(address.port())
            .discovery_urls(vec![url.clone()])
            .add_endpoint("plain", ServerEndpoint::new_none("/", &anonymous_token_ids))
            .add_endpoint(
                "basic",
                ServerEndpoint::new_basic256sha256_sign_encrypt("/", &anonymous_token_ids),
            )
            .add_endpoint(
                "aes",
                ServerEndpoint::new_aes256_sha256_rsapss_sign_encrypt("/", &anonymous_token_ids),
            )
            .max_sessions(limits::MAX_OPCUA_SESSIONS)
            .with_authenticator(access.clone())
            .with_node_manager(InMemoryNodeManagerBuilder::new(build_node_manager));
        let result = async {
            let (server, handle) = builder.build()?;
            tracing::info!("the OPC UA server is at {url}");
            // `run_with` puts its listener's port into the endpoint URLs, and clients need the
            // public port.
            let set_public_port = || handle.info().port.store(address.port(), Ordering::Relaxed);
            tokio::select! {
                biased;
                result = server.run_with(clone_listener(&private_listener)) => result,
                () = forward_clients(clone_listener(&listener), private_address, set_public_port) => Ok(()),
                () = run_update_loop(&handle, &controller) => Ok(()),
                () = access.authenticator.run_reload_loop() => Ok(()),
                () = prune_rejected_certificates(pki_directory.join("rejected")) => Ok(()),
            }
        };
        result.await.unwrap_or_else(|cause| tracing::error!("the OPC UA server stopped: {cause}"));
    };
    Service::start("opcua", true, async move || restart_on_panic("the OPC UA server", serve).await)
}

async fn run_update_loop(handle: &ServerHandle, controller: &ControllerHandle) {
    let manager = handle
        .node_managers()
        .get_of_type::<InMemoryNodeManager<SorterNodeManager>>()
        .expect("`start` registered the node manager");
    let mut previous_tags = Vec::new();
    loop {
        for (path, value) in
            tags::diff_tags(&mut previous_tags, tags::build_tags(&controller.get_status()))
        {
            let result = manager.set_value(
                handle.subscriptions(),
                &manager.inner().build_node_id(&path),
                None,
                DataValue::new_now(value),
            );
            result.expect("every tag has a node");
        }
        tokio::time::sleep(UPDATE_INTERVAL).await;
    }
}
