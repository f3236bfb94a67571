//! The `[ejector]` section as written, and its validation.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use az::SaturatingAs;
use firmware_interface::DutyLimit;
use firmware_interface::message::input;
use seedsort_core::error::{Result, bail, check_range};
use seedsort_core::limits;
use seedsort_core::sorting::BlastProfile;
use seedsort_core::units::to_f64;
use seedsort_devices::ejector::modbus::{ModbusAddress, Parity};
use seedsort_devices::ejector::{board, coils};
use seedsort_supervisor::Interlocks;
use serde::Deserialize;
use serialport::StopBits;

use super::belt::{BeltConfig, BeltTracking};
use super::ejector::{EjectorConfig, EjectorDevice, JetCentres};
use super::values::{check_optional_range, ms_to_duration};

const MODBUS_PORT: u16 = 502;
const DEFAULT_MODBUS_BAUD: u32 = 19_200;
const DEFAULT_SERIAL_BAUD: u32 = 921_600;
const DEFAULT_WATCHDOG_MS: u64 = 1_000;
const DEFAULT_SERIAL_WATCHDOG_MS: u64 = 80;
const SEND_AHEAD_TIME: Duration = Duration::from_millis(100);
/// Between slot pulses the position is extrapolated, and its error grows with the lookahead.
const SLOT_PULSE_SEND_AHEAD_TIME: Duration = Duration::from_millis(20);
const COIL_ADDRESS_COUNT: usize = 65_536;
const SIGNAL_COIL_COUNT: usize = 3;

/// `[ejector]` as written. The keys of all kinds are flat, so that an error can name the offending
/// key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, default, expecting = "a table")]
pub(super) struct RawEjector {
    kind: Option<EjectorKind>,
    /// The number of valves per outlet.
    valves: usize,
    /// The valve count that the device reports, for a line that uses only its first valves.
    device_valves: Option<usize>,
    /// The centres of the first and last air jets, in pixels from the image edge.
    valve_pixels: Option<[f64; 2]>,
    valve_delay_ms: Option<f64>,
    valve_delays_ms: Vec<f64>,
    lead_mm: f64,
    trail_mm: f64,
    neighbour_valves: usize,
    min_pulse_ms: f64,
    merge_ms: f64,
    duty_limit: f64,
    duty_burst_ms: u16,
    watchdog_ms: Option<u64>,
    address: Option<String>,
    unit: u8,
    baud: Option<u32>,
    parity: Parity,
    stop_bits: u8,
    first_coil: u16,
    first_signal_coil: Option<u16>,
    first_input: Option<u16>,
    first_register: u16,
    scan_ms: f64,
}

impl Default for RawEjector {
    fn default() -> Self {
        Self {
            kind: None,
            valves: 0,
            device_valves: None,
            valve_pixels: None,
            valve_delay_ms: None,
            valve_delays_ms: Vec::new(),
            lead_mm: 0.0,
            trail_mm: 0.0,
            neighbour_valves: 0,
            min_pulse_ms: 1.0,
            merge_ms: 1.0,
            duty_limit: 0.8,
            duty_burst_ms: 5_000,
            watchdog_ms: None,
            address: None,
            unit: 1,
            baud: None,
            parity: Parity::Even,
            stop_bits: 1,
            first_coil: 0,
            first_signal_coil: None,
            first_input: None,
            first_register: 0,
            scan_ms: 10.0,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum EjectorKind {
    Simulator,
    ModbusCoils,
    ModbusQueue,
    Serial,
}

impl RawEjector {
    /// Returns the section of a simulated board with `valve_count` valves and every default.
    pub(crate) fn new_simulator(valve_count: usize) -> Self {
        Self { kind: Some(EjectorKind::Simulator), valves: valve_count, ..Self::default() }
    }

    /// Validates the section, and resolves a serial port's path against `base_directory`.
    pub(crate) fn validate(
        &self,
        belt: &BeltConfig,
        interlocks: Interlocks,
        base_directory: &Path,
    ) -> Result<EjectorConfig> {
        let Some(kind) = self.kind else {
            bail!(
                InvalidConfig,
                "there is no ejector.kind",
                "set it to simulator, modbus-coils, modbus-queue or serial"
            );
        };
        self.check_valve_counts(kind, belt)?;
        Ok(EjectorConfig {
            valves_per_outlet: self.valves,
            jet_centres: self.validate_jet_centres(belt)?,
            valve_delays: self.validate_valve_delays(belt)?,
            blast_profile: self.validate_blast_profile()?,
            device: self.validate_device(kind, belt, interlocks, base_directory)?,
        })
    }

    /// Requires that `check_valve_counts` has bounded `valves`.
    fn get_total_valve_count(&self, belt: &BeltConfig) -> usize {
        self.valves * belt.get_outlet_count()
    }

    fn check_valve_counts(&self, kind: EjectorKind, belt: &BeltConfig) -> Result<()> {
        let valve_count = self.valves;
        check_range(
            "ejector.valves",
            valve_count,
            1,
            limits::MAX_VALVES / belt.get_outlet_count(),
        )?;
        if self.device_valves.is_some() && kind == EjectorKind::ModbusCoils {
            bail!(
                InvalidConfig,
                "ejector.device_valves is set, but a modbus-coils device reports no valve count",
                "remove it"
            );
        }
        check_optional_range(
            "ejector.device_valves",
            self.device_valves,
            self.get_total_valve_count(belt),
            limits::MAX_VALVES,
        )?;
        if let Some(lane_count) = belt.slots.map(|slots| slots.lanes)
            && lane_count != valve_count
        {
            bail!(
                InvalidConfig,
                "ejector.valves is {valve_count}, but belt.slots.lanes is {lane_count}",
                "give each lane one valve"
            );
        }
        Ok(())
    }

    fn validate_jet_centres(&self, belt: &BeltConfig) -> Result<Option<JetCentres>> {
        let Some([first_pixel, last_pixel]) = self.valve_pixels else { return Ok(None) };
        if belt.slots.is_some() || self.valves < 2 {
            bail!(
                InvalidConfig,
                "ejector.valve_pixels is for two or more valves in free flow",
                "remove it; belt.slots places the valves of lanes"
            );
        }
        let max_pixel = to_f64(limits::MAX_SAMPLES);
        let span = (last_pixel - first_pixel).abs();
        check_range("the first of ejector.valve_pixels", first_pixel, -max_pixel, max_pixel)?;
        check_range("the span of ejector.valve_pixels", span, 1.0, max_pixel)?;
        Ok(Some(JetCentres { first_pixel, last_pixel }))
    }

    fn validate_valve_delays(&self, belt: &BeltConfig) -> Result<Option<Vec<Duration>>> {
        let delay_count = self.valve_delays_ms.len();
        let total_valve_count = self.get_total_valve_count(belt);
        if delay_count != 0 && delay_count != total_valve_count {
            bail!(
                InvalidConfig,
                "ejector.valve_delays_ms lists {delay_count} delays for {total_valve_count} valves",
                "list one for each valve of each outlet"
            );
        }
        for &delay_ms in self.valve_delays_ms.iter().chain(&self.valve_delay_ms) {
            let key = "a valve's delay, in ejector.valve_delay_ms or valve_delays_ms,";
            check_range(key, delay_ms, 0.0, 10_000.0)?;
        }
        Ok(if delay_count == 0 {
            self.valve_delay_ms.map(|delay_ms| vec![ms_to_duration(delay_ms); total_valve_count])
        } else {
            Some(self.valve_delays_ms.iter().copied().map(ms_to_duration).collect())
        })
    }

    fn validate_blast_profile(&self) -> Result<BlastProfile> {
        check_range("ejector.lead_mm", self.lead_mm, 0.0, 1_000.0)?;
        check_range("ejector.trail_mm", self.trail_mm, 0.0, 1_000.0)?;
        check_range("ejector.neighbour_valves", self.neighbour_valves, 0, self.valves)?;
        check_range("ejector.min_pulse_ms", self.min_pulse_ms, 0.0, 1_000.0)?;
        check_range("ejector.merge_ms", self.merge_ms, 0.0, 1_000.0)?;
        Ok(BlastProfile {
            lead_mm: self.lead_mm,
            trail_mm: self.trail_mm,
            neighbour_count: self.neighbour_valves,
            min_pulse: ms_to_duration(self.min_pulse_ms),
            merge_gap: ms_to_duration(self.merge_ms),
        })
    }

    fn validate_device(
        &self,
        kind: EjectorKind,
        belt: &BeltConfig,
        interlocks: Interlocks,
        base_directory: &Path,
    ) -> Result<EjectorDevice> {
        check_range("ejector.duty_limit", self.duty_limit, 0.01, 1.0)?;
        check_range("ejector.duty_burst_ms", self.duty_burst_ms, 1, u16::MAX)?;
        check_optional_range("ejector.watchdog_ms", self.watchdog_ms, 10, 60_000)?;
        Ok(match kind {
            EjectorKind::Simulator => {
                EjectorDevice::Simulator(self.build_board_config(belt, DEFAULT_WATCHDOG_MS))
            }
            EjectorKind::ModbusCoils => {
                let address = self.validate_address(base_directory)?;
                let address = self.parse_modbus_address(address, base_directory);
                EjectorDevice::Coils(self.validate_coils(address, belt, interlocks)?)
            }
            EjectorKind::ModbusQueue => {
                let address = self.validate_address(base_directory)?;
                EjectorDevice::Queue {
                    address: self.parse_modbus_address(address, base_directory),
                    unit: self.unit,
                    first_register: self.first_register,
                    scan_time: ms_to_duration(self.scan_ms),
                    settings: self.build_board_config(belt, DEFAULT_WATCHDOG_MS),
                }
            }
            EjectorKind::Serial => EjectorDevice::Serial {
                port_path: base_directory.join(self.validate_address(base_directory)?),
                baud: self.baud.unwrap_or(DEFAULT_SERIAL_BAUD),
                settings: self.build_board_config(belt, DEFAULT_SERIAL_WATCHDOG_MS),
            },
        })
    }

    /// Checks the link settings of a real device, and returns `ejector.address`.
    fn validate_address(&self, base_directory: &Path) -> Result<&str> {
        let Some(address) = &self.address else {
            bail!(
                InvalidConfig,
                "there is no ejector.address",
                "set it to host:port, or to a serial device"
            );
        };
        check_optional_range("ejector.baud", self.baud, 300, 12_000_000)?;
        check_range("ejector.stop_bits", self.stop_bits, 1, 2)?;
        check_range("ejector.scan_ms", self.scan_ms, 0.01, 1_000.0)?;
        check_range("ejector.first_register", self.first_register, 0, u16::MAX - 255)?;
        if is_serial_port(address, base_directory) {
            // Unit 0 is the broadcast address, to which no device responds.
            check_range("ejector.unit", self.unit, 1, 247)?;
        }
        Ok(address)
    }

    fn parse_modbus_address(&self, address: &str, base_directory: &Path) -> ModbusAddress {
        if is_serial_port(address, base_directory) {
            return ModbusAddress::Rtu {
                device: base_directory.join(address),
                baud: self.baud.unwrap_or(DEFAULT_MODBUS_BAUD),
                parity: self.parity,
                stop_bits: if self.stop_bits == 2 { StopBits::Two } else { StopBits::One },
            };
        }
        ModbusAddress::Tcp(match address.parse::<IpAddr>() {
            Ok(host) => SocketAddr::new(host, MODBUS_PORT).to_string(),
            Err(_) if address.contains(':') => address.to_owned(),
            Err(_) => format!("{address}:{MODBUS_PORT}"),
        })
    }

    fn build_duty_limit(&self) -> DutyLimit {
        DutyLimit {
            permille: (self.duty_limit * 1e3).round().saturating_as(),
            burst_ms: self.duty_burst_ms,
        }
    }

    fn build_board_config(
        &self,
        belt: &BeltConfig,
        default_watchdog_ms: u64,
    ) -> board::BoardConfig {
        let valve_count = self.get_total_valve_count(belt);
        // With an explicit mapping, unused valves cannot misplace a blast. `valve_pixels` locates
        // the valves of one bar, but not the first valve of the next bar.
        let has_explicit_mapping =
            belt.slots.is_some() || self.valve_pixels.is_some() && belt.get_outlet_count() == 1;
        board::BoardConfig {
            valve_count,
            expected_device_valve_count: self
                .device_valves
                .or((!has_explicit_mapping).then_some(valve_count)),
            encoder_counts_per_mm: match belt.tracking {
                BeltTracking::Encoder { counts_per_mm } => Some(counts_per_mm),
                BeltTracking::Timed | BeltTracking::SlotPulse { .. } => None,
            },
            max_speed_mm_s: belt.speed_mm_s,
            send_ahead_time: match belt.tracking {
                BeltTracking::SlotPulse { .. } => SLOT_PULSE_SEND_AHEAD_TIME,
                BeltTracking::Timed | BeltTracking::Encoder { .. } => SEND_AHEAD_TIME,
            },
            watchdog_timeout: Duration::from_millis(
                self.watchdog_ms.unwrap_or(default_watchdog_ms),
            ),
            duty_limit: self.build_duty_limit(),
        }
    }

    fn validate_coils(
        &self,
        address: ModbusAddress,
        belt: &BeltConfig,
        interlocks: Interlocks,
    ) -> Result<coils::CoilConfig> {
        let Some(watchdog_ms) = self.watchdog_ms else {
            bail!(
                InvalidConfig,
                "there is no ejector.watchdog_ms, and without a watchdog a valve stays open if seedsort crashes",
                "turn on the device's Modbus watchdog, and state its time here"
            );
        };
        if matches!(belt.tracking, BeltTracking::Encoder { .. }) {
            bail!(
                InvalidConfig,
                "coils cannot read an encoder",
                "use the ejector `serial` or `modbus-queue`, or remove [belt.encoder]"
            );
        }
        let pulse_mask = if belt.has_pulse() { input::SLOT_PULSE } else { 0 };
        let wired_input_mask = interlocks.to_input_mask() | pulse_mask;
        if wired_input_mask != 0 && self.first_input.is_none() {
            bail!(
                InvalidConfig,
                "interlocks or a slot pulse are set, but no ejector.first_input",
                "set it to the first discrete input"
            );
        }
        check_optional_range("ejector.first_input", self.first_input, 0, u16::MAX - 4)?;
        let valve_count = self.get_total_valve_count(belt);
        self.check_coil_blocks(valve_count)?;
        let inputs =
            self.first_input.zip(wired_input_mask.checked_ilog2()).map(|(first_address, last)| {
                coils::DiscreteInputs { first_address, count: az::cast(last + 1) }
            });
        Ok(coils::CoilConfig {
            address,
            unit: self.unit,
            first_coil: self.first_coil,
            valve_count,
            first_signal_coil: self.first_signal_coil,
            inputs,
            watchdog_timeout: Duration::from_millis(watchdog_ms),
            duty_limit: self.build_duty_limit(),
        })
    }

    /// Fails unless the valve coils and the signal coils are addressable and disjoint.
    fn check_coil_blocks(&self, valve_count: usize) -> Result<()> {
        let first_coil = usize::from(self.first_coil);
        check_range("ejector.first_coil", first_coil, 0, COIL_ADDRESS_COUNT - valve_count)?;
        let Some(first_signal_coil) = self.first_signal_coil.map(usize::from) else {
            return Ok(());
        };
        let max_signal_coil = COIL_ADDRESS_COUNT - SIGNAL_COIL_COUNT;
        check_range("ejector.first_signal_coil", first_signal_coil, 0, max_signal_coil)?;
        if first_signal_coil < first_coil + valve_count
            && first_coil < first_signal_coil + SIGNAL_COIL_COUNT
        {
            bail!(
                InvalidConfig,
                "the three coils from ejector.first_signal_coil are also valves",
                "move one of the two blocks"
            );
        }
        Ok(())
    }
}

/// Returns whether `address` is a path rather than a host name.
fn is_serial_port(address: &str, base_directory: &Path) -> bool {
    let path = base_directory.join(address);
    address.contains('/') || path.exists() && !path.is_dir()
}
