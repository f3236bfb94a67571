//! Valve device drivers. The device also reads the encoder and interlocks, and drives the feed
//! permit.

pub mod board;
pub mod coils;
mod driver_thread;
pub mod modbus;

pub use driver_thread::ThreadedEjector;
pub use firmware_interface::message::OutputCommand;
use seedsort_core::error::Result;
use seedsort_core::sorting::{Blast, LinkTiming};
use seedsort_core::units::HostTime;
use seedsort_supervisor::{EjectorEvent, EjectorSetpoint};

/// A connected ejector, initially with every output off. Only `stop` may block.
pub trait Ejector {
    /// Returns the latency and throughput of the link.
    fn timing(&self) -> LinkTiming;

    /// Updates the setpoint. Must be called before sending the blasts that the setpoint permits.
    fn update_setpoint(&mut self, setpoint: EjectorSetpoint);

    /// Queues `blast` for the device.
    fn send(&mut self, blast: Blast);

    /// Returns the next event that is ready by `now`. Each blast gets at most one report.
    fn poll(&mut self, now: HostTime) -> Option<EjectorEvent>;

    /// Turns every output off, and fails unless the device confirms. Events can still be polled.
    fn stop(&mut self, now: HostTime) -> Result<()>;
}
