//! Monitors the ejector link, the cameras, the interlocks and the PLC heartbeat for faults.

use std::time::Duration;

use firmware_interface::message::input;
use seedsort_core::error::Error;
use seedsort_core::sorting::SensorReading;
use seedsort_core::units::HostTime;
use serde::Deserialize;

use super::{StopCode, StopReason};

/// Maximum watchdog advance per call, so that a stall of this process does not time out a peer.
const MAX_TIME_STEP: Duration = Duration::from_millis(10);

/// The `[interlocks]` section: which of the device's inputs are wired.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Interlocks {
    /// `None` if unspecified, which is a configuration error for a line with a real camera.
    pub air_pressure: Option<bool>,
    /// Whether the belt-running input is wired.
    pub belt_running: bool,
    /// Whether the lamp input is wired.
    pub(crate) lamp: bool,
    /// Whether the bin level input is wired.
    pub(crate) bin_full: bool,
}

impl Interlocks {
    /// Returns the wired inputs as a mask of `input` bits.
    pub fn to_input_mask(self) -> u16 {
        let wired = [
            (self.air_pressure == Some(true), input::AIR_PRESSURE),
            (self.belt_running, input::BELT_RUNNING),
            (self.lamp, input::LAMP),
            (self.bin_full, input::BIN_NOT_FULL),
        ];
        wired.iter().filter(|(is_wired, _)| *is_wired).map(|(_, bit)| bit).sum()
    }
}

/// Expires if it is not reset within `timeout`.
struct Watchdog {
    timeout: Duration,
    /// Time since the last reset. `None` while the watchdog is disabled.
    elapsed: Option<Duration>,
}

impl Watchdog {
    fn advance(&mut self, step: Duration) {
        if let Some(elapsed) = &mut self.elapsed {
            *elapsed += step;
        }
    }

    fn has_expired(&self) -> bool {
        self.elapsed > Some(self.timeout)
    }
}

/// Fault state of the ejector link, the cameras, the interlocks and the PLC heartbeat.
pub(crate) struct Health {
    wired_inputs: u16,
    /// The latest reading. `None` while the link is down.
    reading: Option<SensorReading>,
    link_error: Option<Error>,
    camera_error: Option<Error>,
    /// The second camera has no watchdog here, because its driver reports timeouts.
    second_camera_error: Option<Error>,
    has_line: bool,
    camera_watchdog: Watchdog,
    plc_watchdog: Watchdog,
    plc_heartbeat_count: u32,
    now: HostTime,
}

impl Health {
    /// Creates the monitor. `plc_timeout` is `None` if no PLC heartbeat is expected.
    pub(crate) fn new(
        interlocks: Interlocks,
        camera_timeout: Duration,
        plc_timeout: Option<Duration>,
    ) -> Self {
        Self {
            wired_inputs: interlocks.to_input_mask(),
            reading: None,
            link_error: None,
            camera_error: None,
            second_camera_error: None,
            has_line: false,
            camera_watchdog: Watchdog { timeout: camera_timeout, elapsed: None },
            plc_watchdog: Watchdog {
                timeout: plc_timeout.unwrap_or_default(),
                elapsed: plc_timeout.map(|_| Duration::ZERO),
            },
            plc_heartbeat_count: 0,
            now: HostTime::ZERO,
        }
    }

    /// Advances the watchdogs to `now`, by at most `MAX_TIME_STEP`.
    pub(crate) fn advance(&mut self, now: HostTime) {
        let step = now.duration_since(self.now).min(MAX_TIME_STEP);
        self.now = self.now.max(now);
        self.camera_watchdog.advance(step);
        self.plc_watchdog.advance(step);
    }

    /// Returns whether the link was interrupted since the last reading without a reported error.
    pub(crate) fn has_epoch_changed(&self, reading: &SensorReading) -> bool {
        self.reading.is_some_and(|last| last.epoch != reading.epoch)
    }

    /// Stores `reading` and clears any link error.
    pub(crate) fn handle_reading(&mut self, reading: SensorReading) {
        if self.link_error.take().is_some() {
            tracing::info!("the link to the valves is restored, and the valves are closed");
        }
        self.reading = Some(reading);
    }

    /// Marks the link as down. Only the first error of an outage is logged.
    pub(crate) fn handle_link_error(&mut self, error: Error) {
        if self.link_error.is_none() {
            tracing::warn!("{error}");
        }
        self.reading = None;
        self.link_error = Some(error);
    }

    /// Restarts the camera watchdog if `is_expected`, and otherwise disables it.
    pub(crate) fn set_lines_expected(&mut self, is_expected: bool) {
        self.camera_watchdog.elapsed = is_expected.then_some(Duration::ZERO);
    }

    /// Restarts the camera watchdog and clears any error of the first camera.
    pub(crate) fn handle_line(&mut self) {
        self.set_lines_expected(true);
        self.has_line = true;
        self.camera_error = None;
    }

    /// Stores an error of the first camera, until its next line arrives.
    pub(crate) fn handle_camera_error(&mut self, error: Error) {
        self.camera_error = Some(error);
    }

    /// Clears any error of the second camera.
    pub(crate) fn handle_second_line(&mut self) {
        self.second_camera_error = None;
    }

    /// Stores an error of the second camera, until its next line arrives.
    pub(crate) fn handle_second_camera_error(&mut self, error: Error) {
        self.second_camera_error = Some(error);
    }

    /// Restarts the PLC watchdog if `heartbeat_count` differs from the previous value.
    pub(crate) fn handle_plc_heartbeat(&mut self, heartbeat_count: u32) {
        if std::mem::replace(&mut self.plc_heartbeat_count, heartbeat_count) != heartbeat_count {
            self.plc_watchdog.elapsed = self.plc_watchdog.elapsed.map(|_| Duration::ZERO);
        }
    }

    /// Returns whether the link is up and at least one line has arrived.
    pub(crate) fn is_ready(&self) -> bool {
        self.reading.is_some() && self.has_line
    }

    /// Returns the latest input bits, or 0 while the link is down.
    pub(crate) fn inputs(&self) -> u16 {
        self.reading.map_or(0, |reading| reading.inputs)
    }

    /// Returns whether the input `bit` is wired and low. Returns `false` while the link is down.
    pub(crate) fn is_input_low(&self, bit: u16) -> bool {
        self.reading.is_some_and(|reading| self.wired_inputs & !reading.inputs & bit != 0)
    }

    /// Returns whether the input `bit` is wired and high.
    pub(crate) fn is_input_high(&self, bit: u16) -> bool {
        self.wired_inputs & self.inputs() & bit != 0
    }

    /// Returns the first active fault, in the order link, cameras, air pressure, lamp, PLC
    /// heartbeat.
    pub(crate) fn get_blocking_fault(&self) -> Option<StopReason> {
        let to_fault =
            |code, error: &Option<Error>| error.clone().map(|error| StopReason { code, error });
        let conditions = [
            (StopCode::Camera, self.camera_watchdog.has_expired()),
            (StopCode::AirPressure, self.is_input_low(input::AIR_PRESSURE)),
            (StopCode::Lamp, self.is_input_low(input::LAMP)),
            (StopCode::PlcHeartbeat, self.plc_watchdog.has_expired()),
        ];
        to_fault(StopCode::Link, &self.link_error)
            .or_else(|| to_fault(StopCode::Camera, &self.camera_error))
            .or_else(|| to_fault(StopCode::Camera, &self.second_camera_error))
            .or_else(|| {
                conditions
                    .iter()
                    .find(|(_, is_active)| *is_active)
                    .map(|(code, _)| code.to_stop_reason())
            })
    }
}
