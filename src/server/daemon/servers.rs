//! Binds and starts the servers through which clients read the status and send commands.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use seedsort_core::error::Result;
use seedsort_runtime::LineConfig;

use super::DaemonConfig;
use crate::integration::{Service, control_socket, mqtt, opcua, plc};
use crate::web::{self, LiveState, WebDependencies};

/// Sockets that are bound but not served yet, so that a port in use fails the start before any
/// stored state is changed.
pub(super) struct Listeners {
    control_socket: control_socket::Listener,
    mqtt_options: Option<mqtt::ConnectionOptions>,
    plc: Option<plc::Listener>,
    web: Option<web::Listener>,
    /// The state directory that `line.toml` configures. The web and OPC UA servers deliberately
    /// read their accounts from it even in `demo`, which keeps all other state in a temporary
    /// directory, so that the line's accounts still apply.
    account_directory: PathBuf,
}

/// The running servers. Dropping this stops them, in the order of the fields.
pub(super) struct Servers {
    _services: Vec<Service>,
    web: Option<web::Server>,
}

impl Listeners {
    /// Binds the configured sockets. The control socket is created in `state_path`.
    pub(crate) fn bind(
        config: &DaemonConfig,
        line_config: &LineConfig,
        state_path: &Path,
    ) -> Result<Self> {
        let account_directory = line_config.get_state_directory();
        let bind_web = |settings| web::Listener::bind(settings, &account_directory);
        Ok(Self {
            control_socket: control_socket::Listener::bind(state_path)?,
            mqtt_options: config.load_mqtt_options()?,
            plc: config.services.plc.as_ref().map(plc::Listener::bind).transpose()?,
            web: config.services.web.as_ref().map(bind_web).transpose()?,
            account_directory,
        })
    }

    /// Starts each configured server. The others use a subset of the web server's `dependencies`.
    pub(crate) fn serve(
        self,
        config: &DaemonConfig,
        dependencies: WebDependencies,
    ) -> Result<Servers> {
        let WebDependencies { controller, history_sender, state_directory, database_path, .. } =
            &dependencies;
        let mut services = vec![Service::start_control_servers(
            self.control_socket,
            self.plc,
            controller.clone(),
        )?];
        if let Some(options) = self.mqtt_options {
            let node =
                mqtt::EdgeNode::new(options, state_directory, database_path, controller.clone())?;
            services.push(Service::start("mqtt", true, async move || node.serve().await)?);
        }
        if let Some(settings) = &config.services.opcua {
            services.push(opcua::start(
                settings,
                &self.account_directory,
                controller.clone(),
                history_sender.clone(),
            )?);
        }
        let web = self.web.map(|listener| listener.serve(dependencies)).transpose()?;
        Ok(Servers { _services: services, web })
    }
}

impl Servers {
    /// Returns the web server's live view, if there is a web server.
    pub(crate) fn get_live_state(&self) -> Option<Arc<LiveState>> {
        self.web.as_ref().map(web::Server::live_state)
    }
}
