//! The validated `[ejector]` section: the valves, the blast profile, and the valve device.

use std::path::PathBuf;
use std::time::Duration;

use seedsort_core::sorting::BlastProfile;
use seedsort_devices::ejector::modbus::ModbusAddress;
use seedsort_devices::ejector::{board, coils};

/// The validated settings of the valves and their device.
#[derive(Debug, Clone)]
pub struct EjectorConfig {
    /// The number of valves on each nozzle bar.
    pub(crate) valves_per_outlet: usize,
    /// Where a bar of two or more valves is in the image. `None` if it spans the slots, or in free
    /// flow the whole image.
    pub(crate) jet_centres: Option<JetCentres>,
    /// The response time of each valve of each outlet. `None` if `line.toml` does not state it.
    pub valve_delays: Option<Vec<Duration>>,
    /// The extent of the blast around a kernel.
    pub(crate) blast_profile: BlastProfile,
    /// The device that drives the valves.
    pub device: EjectorDevice,
}

/// The centres of a bar's outermost air jets, in pixels from the image edge.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct JetCentres {
    /// The centre of the first valve's jet.
    pub first_pixel: f64,
    /// The centre of the last valve's jet. It is below `first_pixel` if the bar is reversed.
    pub last_pixel: f64,
}

/// The device that drives the valves, with its connection parameters.
#[derive(Debug, Clone)]
pub enum EjectorDevice {
    /// The simulated valve board.
    Simulator(board::BoardConfig),
    /// A Modbus device with one coil per valve, timed by the host.
    Coils(coils::CoilConfig),
    /// A PLC that receives blasts through Modbus registers, and times them itself.
    Queue {
        /// The TCP address or RTU serial port.
        address: ModbusAddress,
        /// The Modbus unit identifier.
        unit: u8,
        /// The address of the first register of the block.
        first_register: u16,
        /// The PLC's scan time.
        scan_time: Duration,
        /// The valve protocol settings.
        settings: board::BoardConfig,
    },
    /// A valve board on a serial port.
    Serial {
        /// The path of the serial port.
        port_path: PathBuf,
        /// The baud rate.
        baud: u32,
        /// The valve protocol settings.
        settings: board::BoardConfig,
    },
}

impl EjectorDevice {
    /// Returns whether this is the simulated valve board.
    pub(crate) fn is_simulated(&self) -> bool {
        matches!(self, Self::Simulator(_))
    }

    /// Returns whether the device has a feed permit output.
    pub fn has_feed_permit(&self) -> bool {
        match self {
            Self::Coils(settings) => settings.first_signal_coil.is_some(),
            Self::Simulator(_) | Self::Queue { .. } | Self::Serial { .. } => true,
        }
    }

    /// Clears `expected_device_valve_count`, so that any device with enough valves is accepted.
    pub(crate) fn allow_unused_valves(mut self) -> Self {
        if let Self::Simulator(settings)
        | Self::Queue { settings, .. }
        | Self::Serial { settings, .. } = &mut self
        {
            settings.expected_device_valve_count = None;
        }
        self
    }
}
