//! The messages that the controller exchanges with an ejector.

use firmware_interface::message::OutputCommand;
use seedsort_core::error::Error;
use seedsort_core::sorting::{BlastReport, Motion, SensorReading};
use seedsort_core::units::HostTime;

/// The outputs that the controller requests. It is renewed as the pipeline makes progress.
#[derive(Debug, Clone, Copy, Default)]
pub struct EjectorSetpoint {
    /// The requested state of the device's outputs.
    pub output_command: OutputCommand,
    /// The belt motion estimate, which converts blast positions to times.
    pub motion: Motion,
    /// `output_command` expires one watchdog timeout after this time.
    pub issued_at: HostTime,
}

/// An event from the valve device or its link.
#[derive(Debug, Clone)]
pub enum EjectorEvent {
    /// The outcome of one blast.
    Report(BlastReport),
    /// A sensor reading, which also shows that the link is up.
    Reading(SensorReading),
    /// The link has failed and in-flight blasts are lost. The driver reconnects automatically.
    LinkDown(Error),
}
