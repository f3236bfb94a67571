//! The configuration of a Modbus coil device.

use std::time::Duration;

use firmware_interface::DutyLimit;

use crate::ejector::modbus::ModbusAddress;

/// The configuration of a Modbus coil device.
#[derive(Debug, Clone)]
pub struct CoilConfig {
    /// The TCP or RTU address.
    pub address: ModbusAddress,
    /// The Modbus unit ID.
    pub unit: u8,
    /// The zero-based coil address of valve 0.
    pub first_coil: u16,
    /// The total number of valves on all outlets.
    pub valve_count: usize,
    /// The first of three coils: the feed permit, `product_ok` and the heartbeat.
    pub first_signal_coil: Option<u16>,
    /// `None` if no input is wired.
    pub inputs: Option<DiscreteInputs>,
    /// The timeout of the device's own watchdog, which closes the valves when writes stop.
    pub watchdog_timeout: Duration,
    /// The duty-cycle limit of each valve.
    pub duty_limit: DutyLimit,
}

/// A block of discrete inputs, in the order of the bits in `firmware_interface::message::input`.
#[derive(Debug, Clone, Copy)]
pub struct DiscreteInputs {
    /// The zero-based address of the first input.
    pub first_address: u16,
    /// The number of inputs up to and including the last wired one.
    pub count: u16,
}
