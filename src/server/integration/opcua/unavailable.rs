//! Replaces `server` in a build without the `opcua` feature.

use std::path::Path;

use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_store::HistorySender;

use super::config::OpcUaConfig;
use crate::ControllerHandle;
use crate::integration::Service;

fn build_unavailable_error() -> Error {
    Error::new(
        ErrorKind::Unavailable,
        "this seedsort was built without OPC UA",
        "remove [opcua], or build with the `opcua` feature",
    )
}

/// Always fails, because this build lacks the `opcua` feature.
pub(crate) fn start(
    _: &OpcUaConfig,
    _: &Path,
    _: ControllerHandle,
    _: HistorySender,
) -> Result<Service> {
    Err(build_unavailable_error())
}

/// Always fails, because this build lacks the `opcua` feature.
pub(crate) fn validate(_: &OpcUaConfig, _: &Path) -> Result<()> {
    Err(build_unavailable_error())
}
