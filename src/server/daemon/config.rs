//! The daemon's settings: those of the line, and those of its servers and its database.

use std::path::{Path, PathBuf};

use seedsort_core::error::{Result, bail};
use seedsort_runtime::{ConfigDocument, LineConfig};
use serde::Deserialize;

use crate::integration::{mqtt, opcua, plc};
use crate::web;

/// All of `line.toml`, validated.
#[derive(Debug, Clone)]
pub struct DaemonConfig {
    /// The sorter itself.
    pub line: LineConfig,
    /// The servers and the database.
    pub services: ServicesConfig,
}

/// The sections that the sorter does not need. A server without its section is not started.
#[derive(Debug, Clone, Deserialize)]
pub struct ServicesConfig {
    /// The Modbus server for the plant's PLC.
    pub(crate) plc: Option<plc::PlcConfig>,
    /// The HTTP server.
    pub web: Option<web::WebConfig>,
    /// The Sparkplug node.
    pub(crate) mqtt: Option<mqtt::MqttConfig>,
    /// The OPC UA server.
    pub(crate) opcua: Option<opcua::OpcUaConfig>,
    /// The database.
    #[serde(default)]
    pub(crate) store: seedsort_store::StoreConfig,
}

impl ServicesConfig {
    fn validate(&self) -> Result<()> {
        if self.plc.as_ref().is_some_and(|plc| plc.heartbeat_ms.is_some() && plc.writers.is_empty())
        {
            bail!(
                InvalidConfig,
                "plc.heartbeat_ms is set, but no PLC may write its heartbeat",
                "list the PLC's address in plc.writers"
            );
        }
        self.store.validate()
    }
}

impl DaemonConfig {
    /// Reads and validates the file at `path`.
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&ConfigDocument::load(path)?)
    }

    /// Parses and validates every section. Relative paths in `[web]` and `[store]` are resolved.
    pub fn parse(document: &ConfigDocument) -> Result<Self> {
        let mut services: ServicesConfig = document.parse()?;
        let line = LineConfig::parse(document)?;
        services.validate().map_err(|error| error.at(document.path()))?;
        if let Some(web) = &mut services.web {
            for path in web.certificate.iter_mut().chain(&mut web.key) {
                *path = line.resolve_path(path);
            }
        }
        services.store.path = services.store.path.map(|path| line.resolve_path(&path));
        Ok(Self { line, services })
    }

    /// Returns `store.path`, or its default in `state_directory`.
    pub fn get_database_path(&self, state_directory: &Path) -> PathBuf {
        self.services.store.path.clone().unwrap_or_else(|| state_directory.join("seedsort.db"))
    }

    /// Returns `recording.path`, or its default in `state_directory`.
    pub(super) fn get_recording_directory(&self, state_directory: &Path) -> PathBuf {
        self.line.recording.path.clone().unwrap_or_else(|| state_directory.join("recordings"))
    }

    /// Reads the password and the certificates that `[mqtt]` names.
    pub(super) fn load_mqtt_options(&self) -> Result<Option<mqtt::ConnectionOptions>> {
        self.services
            .mqtt
            .as_ref()
            .map(|mqtt| mqtt.build_connection_options(&self.line.path))
            .transpose()
    }
}
