//! The GenICam control channel to one camera. Settings are verified by reading them back.

use std::fmt::Display;
use std::net::Ipv4Addr;
use std::num::ParseIntError;
use std::time::Duration;

use seedsort_core::error::{Error, ErrorKind, Result, bail};
use serde::Serialize;
use viva_genicam::gige::{DeviceInfo, DiscoveryOptions};
use viva_genicam::{Camera, GenicamError, GigeRegisterIo, StandardFeature, blocking};

use super::Feature;

const DISCOVERY_TIMEOUT: Duration = Duration::from_millis(500);
/// Relative tolerance for float features, since a camera rounds times and rates to its clock.
const READBACK_TOLERANCE: f64 = 0.01;
/// The bootstrap register with the high word of the timestamp frequency in Hz.
const TICK_RATE_HIGH_REGISTER: u64 = 0x093C;
const TICK_RATE_LOW_REGISTER: u64 = 0x0940;

/// A camera that responded to discovery.
#[derive(Debug, Clone, Serialize)]
pub struct DiscoveredCamera {
    /// The camera's IP address.
    pub address: Ipv4Addr,
    /// The serial number, or empty if it is not reported.
    pub serial: String,
    /// The model name, or empty if it is not reported.
    pub model: String,
    /// The MAC address.
    pub mac: String,
    /// False if the camera is on none of this host's subnets.
    pub reachable: bool,
}

impl From<DeviceInfo> for DiscoveredCamera {
    fn from(info: DeviceInfo) -> Self {
        Self {
            address: info.ip,
            mac: info.mac_string(),
            reachable: info.shares_subnet_with_host() != Some(false),
            serial: info.serial.unwrap_or_default(),
            model: info.model.unwrap_or_default(),
        }
    }
}

/// Discovers the camera at `address`, or all cameras by a broadcast on every interface.
pub fn discover_cameras(address: Option<Ipv4Addr>) -> Result<Vec<DiscoveredCamera>> {
    let devices = match address {
        Some(address) => blocking::discover_ip(address, DISCOVERY_TIMEOUT).map(Vec::from_iter),
        None => blocking::discover_with(
            DISCOVERY_TIMEOUT,
            &DiscoveryOptions::new().include_loopback(true),
        ),
    };
    Ok(devices.map_err(make_link_error)?.into_iter().map(DiscoveredCamera::from).collect())
}

pub(super) fn make_link_error(cause: GenicamError) -> Error {
    let remedy = "check the camera's power and cable, and this computer's address on its network";
    Error::from_source(ErrorKind::Camera, "the link to the camera failed", cause, remedy)
}

pub(super) struct ControlChannel {
    /// The underlying `viva-genicam` handle.
    pub camera: Camera<GigeRegisterIo>,
}

impl ControlChannel {
    /// Connects to the camera and acquires its control privilege.
    pub(crate) fn connect(discovered: &DiscoveredCamera) -> Result<Self> {
        let camera =
            blocking::connect(&DeviceInfo::from_ip(discovered.address)).map_err(|cause| {
                let remedy =
                    "close any other program that uses it, and put this computer on its subnet";
                Error::from_source(
                    ErrorKind::Camera,
                    "the camera cannot be controlled",
                    cause,
                    remedy,
                )
            })?;
        Ok(Self { camera })
    }

    /// Returns whether the camera implements the feature `name`.
    pub(crate) fn has_feature(&self, name: &str) -> bool {
        self.camera.feature_state(name).is_ok_and(|state| state.is_implemented)
    }

    /// Returns this camera's name for a standard feature.
    pub(crate) fn resolve_feature_name(&self, feature: StandardFeature) -> Result<&'static str> {
        let resolved = self.camera.resolve(feature).map(|resolved| resolved.name);
        resolved.map_err(|cause| {
            Error::new(ErrorKind::Camera, &cause, "use a camera with the standard features")
                .with_source(cause)
        })
    }

    /// Reads a feature from the camera, bypassing the library's cache.
    pub(crate) fn get_feature(&self, name: &str) -> Result<String> {
        self.camera.invalidate(name);
        self.camera.get(name).map_err(|cause| {
            let remedy = "check the link to the camera, and camera.profile";
            Error::from_source(
                ErrorKind::Camera,
                format!("the camera's {name} cannot be read"),
                cause,
                remedy,
            )
        })
    }

    /// Reads a feature as a non-negative integer.
    pub(crate) fn get_integer_feature(&self, name: &str) -> Result<usize> {
        let text = self.get_feature(name)?;
        let make_parse_error = |cause: ParseIntError| {
            Error::new(
                ErrorKind::Camera,
                format!("the camera's {name} is {text}"),
                "check camera.profile",
            )
            .with_source(cause)
        };
        text.parse().map_err(make_parse_error)
    }

    /// Writes a feature without reading it back, as an actuator such as the shutter requires.
    pub(crate) fn write_unverified(&mut self, Feature { name, value }: &Feature) -> Result<()> {
        self.camera.set(name, value).map_err(|cause| {
            let remedy = "correct the setting in [camera], or camera.profile";
            Error::from_source(
                ErrorKind::Camera,
                format!("the camera rejects {name} = {value}"),
                cause,
                remedy,
            )
        })
    }

    /// Writes a feature, unless it already equals `value`, and verifies it.
    pub(crate) fn set_feature(&mut self, name: &str, value: impl Display) -> Result<()> {
        let feature = Feature { name: name.to_owned(), value: value.to_string() };
        // A feature that already has the value may be read-only.
        if self.verify_feature(name, &feature.value).is_ok() {
            return Ok(());
        }
        self.write_unverified(&feature)?;
        self.verify_feature(name, value)
    }

    /// Fails unless the feature reads back as `value`, within `READBACK_TOLERANCE` for a float.
    pub(crate) fn verify_feature(&self, name: &str, value: impl Display) -> Result<()> {
        let expected = value.to_string();
        let actual = self.get_feature(name)?;
        let kind = self.camera.nodemap().node(name).map(|node| node.kind_name());
        let tolerance =
            if matches!(kind, Some("Float" | "Converter")) { READBACK_TOLERANCE } else { 0.0 };
        let is_equal = match parse_number(&expected).zip(parse_number(&actual)) {
            Some((expected, actual)) => (expected - actual).abs() <= tolerance * expected.abs(),
            None => expected == actual,
        };
        if !is_equal {
            bail!(
                Camera,
                "the camera's {name} was set to {expected}, but reads back as {actual}",
                "choose a value that it supports; the exposure and the rows that are read limit the rate"
            );
        }
        Ok(())
    }

    /// Returns the timestamp frequency in Hz, or `None` if the camera has no clock.
    pub(crate) fn read_tick_rate(&self) -> Option<u64> {
        use viva_genicam::genapi::RegisterIo;
        let read_word = |address| {
            let bytes = self.camera.transport().read(address, 4).ok()?;
            Some(u64::from(u32::from_be_bytes(bytes.try_into().ok()?)))
        };
        let high_word = read_word(TICK_RATE_HIGH_REGISTER)?;
        let low_word = read_word(TICK_RATE_LOW_REGISTER)?;
        Some(high_word << 32 | low_word).filter(|&ticks| ticks > 0)
    }

    /// Fails unless the camera responds and this process still holds its control privilege.
    pub(crate) fn ping(&self) -> Result<()> {
        let state = self.camera.transport().refresh_control_state().map_err(make_link_error)?;
        if state != viva_genicam::ControlState::Held {
            return Err(make_link_error(GenicamError::NotInControl(state)));
        }
        Ok(())
    }
}

/// Parses a GenICam value in boolean, hexadecimal or decimal form.
fn parse_number(text: &str) -> Option<f64> {
    match (text, text.strip_prefix("0x")) {
        ("true", _) => Some(1.0),
        ("false", _) => Some(0.0),
        (_, Some(hex)) => u32::from_str_radix(hex, 16).ok().map(f64::from),
        _ => text.parse().ok(),
    }
}
