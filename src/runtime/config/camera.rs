//! The `[camera]` section. `[second_camera]` has the same keys.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use seedsort_core::error::{Result, bail, check_range};
use seedsort_core::limits;
use seedsort_core::vision::WhiteStrip;
use seedsort_devices::camera::CaptureFiles;
use seedsort_devices::camera::gige::{Feature, PixelFormat};
use serde::Deserialize;

use super::values::check_optional_range;

const DEFAULT_PROFILE: &str = "generic";

/// The validated settings of one camera.
#[derive(Debug, Clone)]
pub struct CameraConfig {
    /// The line rate.
    pub lines_per_second: f64,
    /// The pixels that view a fixed white strip, for illumination drift correction.
    pub white_strip: Option<WhiteStrip>,
    /// The count at which a pixel is saturated. `None` leaves it to the source.
    pub(crate) full_scale: Option<u16>,
    /// The source of scan lines.
    pub(crate) source: CameraSource,
}

/// The source of scan lines, with the settings of its kind.
#[derive(Debug, Clone)]
pub(crate) enum CameraSource {
    /// The simulated camera.
    Simulator,
    /// An ENVI capture.
    Capture {
        /// The resolved paths of the capture and its references.
        files: CaptureFiles,
        /// How many times the capture is played.
        repeat_count: u64,
    },
    /// A GigE Vision camera.
    Gige(Box<GigeSettings>),
}

/// The settings of a GigE Vision camera. The files that they name are read when it is opened.
#[derive(Debug, Clone)]
pub(crate) struct GigeSettings {
    /// Which camera to open.
    pub selector: CameraSelector,
    /// The name of a built-in profile, or a path relative to `line.toml`.
    pub profile: String,
    /// The resolved path of the wavelength list.
    pub wavelengths_path: PathBuf,
    /// The exposure time, which is at most the line period.
    pub exposure_ms: f64,
    /// The pixel format, if `line.toml` selects one.
    pub pixel_format: Option<PixelFormat>,
    /// The binning factor across the belt, if `line.toml` sets one.
    pub spatial_binning: Option<u32>,
    /// The binning factor along the spectrum, if `line.toml` sets one.
    pub spectral_binning: Option<u32>,
    /// The sensor row of the first wavelength, if `line.toml` sets one.
    pub first_row: Option<usize>,
    /// Whether to read only the sensor rows that the recipe requires.
    pub use_rois: bool,
    /// The trigger source. `None` if the camera is free-running.
    pub trigger: Option<String>,
    /// The stream's packet size, if `line.toml` sets one.
    pub packet_bytes: Option<u32>,
    /// Additional GenICam features to set.
    pub features: Vec<Feature>,
}

/// Identifies one camera on the network.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum CameraSelector {
    /// The camera at a fixed address.
    Address {
        /// The camera's IP address.
        address: Ipv4Addr,
        /// The serial number that it must report, if one is set.
        serial: Option<String>,
    },
    /// The camera with this serial number, found by discovery.
    Serial(String),
}

impl CameraConfig {
    /// Returns whether the source is the simulated camera.
    pub(crate) fn is_simulated(&self) -> bool {
        matches!(self.source, CameraSource::Simulator)
    }

    /// Returns whether the source is a physical camera.
    pub(crate) fn is_real(&self) -> bool {
        matches!(self.source, CameraSource::Gige(_))
    }

    /// Returns whether an external signal triggers each scan line.
    pub(crate) fn is_triggered(&self) -> bool {
        matches!(&self.source, CameraSource::Gige(settings) if settings.trigger.is_some())
    }

    /// Makes the camera free-running.
    pub(crate) fn disable_trigger(&mut self) {
        if let CameraSource::Gige(settings) = &mut self.source {
            settings.trigger = None;
        }
    }

    /// Returns the capture and reference paths, or `None` if the source is not a capture.
    pub fn get_capture_files(&self) -> Option<&CaptureFiles> {
        match &self.source {
            CameraSource::Capture { files, .. } => Some(files),
            CameraSource::Simulator | CameraSource::Gige(_) => None,
        }
    }
}

/// `[camera]` as written. The keys of all kinds are flat and optional, so that an error can name
/// the offending key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct RawCamera {
    kind: CameraKind,
    lines_per_second: f64,
    white_strip: Option<WhiteStrip>,
    path: Option<PathBuf>,
    white: Option<PathBuf>,
    dark: Option<PathBuf>,
    repeat: Option<u64>,
    address: Option<Ipv4Addr>,
    serial: Option<SerialNumber>,
    profile: Option<String>,
    wavelengths: Option<PathBuf>,
    exposure_ms: Option<f64>,
    pixel_format: Option<PixelFormat>,
    full_scale: Option<u16>,
    spatial_binning: Option<u32>,
    spectral_binning: Option<u32>,
    first_row: Option<usize>,
    pub regions: Option<bool>,
    trigger: Option<String>,
    packet_bytes: Option<u32>,
    #[serde(default)]
    features: Vec<Feature>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum CameraKind {
    Simulator,
    Capture,
    Gige,
}

/// A camera's serial number. One that is all digits parses as an integer if it is unquoted or comes
/// from an environment variable.
#[derive(Deserialize)]
#[serde(untagged)]
enum SerialNumber {
    Text(String),
    Digits(u64),
}

impl SerialNumber {
    fn into_string(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Digits(digits) => digits.to_string(),
        }
    }
}

impl RawCamera {
    /// Validates the section, and resolves its paths against `base_directory`.
    pub(crate) fn validate(self, base_directory: &Path) -> Result<CameraConfig> {
        let Self { lines_per_second, white_strip, full_scale, .. } = self;
        let repeat_count = self.repeat.unwrap_or(1);
        check_range(
            "camera.lines_per_second",
            lines_per_second,
            0.1,
            limits::MAX_LINES_PER_SECOND,
        )?;
        check_range("camera.repeat", repeat_count, 1, u64::from(u32::MAX))?;
        check_optional_range("camera.full_scale", full_scale, 255, u16::MAX)?;
        if let Some(strip) = white_strip {
            check_white_strip(strip)?;
        }
        let source = match self.kind {
            CameraKind::Simulator => {
                self.check_no_trigger()?;
                CameraSource::Simulator
            }
            CameraKind::Capture => {
                let files = self.resolve_capture_files(base_directory)?;
                self.check_no_trigger()?;
                CameraSource::Capture { files, repeat_count }
            }
            CameraKind::Gige => CameraSource::Gige(Box::new(self.validate_gige(base_directory)?)),
        };
        Ok(CameraConfig { lines_per_second, white_strip, full_scale, source })
    }

    fn check_no_trigger(&self) -> Result<()> {
        if self.trigger.is_some() {
            bail!(InvalidConfig, "only a gige camera has a camera.trigger", "remove it");
        }
        Ok(())
    }

    fn resolve_capture_files(&self, base_directory: &Path) -> Result<CaptureFiles> {
        let resolve_path = |path: &PathBuf| base_directory.join(path);
        let Some(capture) = self.path.as_ref().map(resolve_path) else {
            bail!(
                InvalidConfig,
                "camera.kind is \"capture\", but there is no camera.path",
                "set it to the capture"
            );
        };
        Ok(CaptureFiles {
            capture,
            white: self.white.as_ref().map(resolve_path),
            dark: self.dark.as_ref().map(resolve_path),
        })
    }

    fn validate_gige(self, base_directory: &Path) -> Result<GigeSettings> {
        let selector = match (self.address, self.serial.map(SerialNumber::into_string)) {
            (Some(address), serial) => CameraSelector::Address { address, serial },
            (None, Some(serial)) => CameraSelector::Serial(serial),
            (None, None) => bail!(
                InvalidConfig,
                "there is no camera.address or camera.serial, so any camera might be selected",
                "set one; `seedsort commission find` lists the cameras"
            ),
        };
        let Some(wavelengths_path) = self.wavelengths else {
            bail!(
                InvalidConfig,
                "there is no camera.wavelengths, and a camera does not report its wavelengths",
                "set it to the manufacturer's wavelength list, or to the header of a capture from this camera"
            );
        };
        let Some(exposure_ms) = self.exposure_ms else {
            bail!(
                InvalidConfig,
                "there is no camera.exposure_ms",
                "set it; `seedsort commission view` helps"
            );
        };
        let line_period_ms = 1e3 / self.lines_per_second;
        check_range("camera.exposure_ms, at this rate,", exposure_ms, 0.001, line_period_ms)?;
        check_optional_range("camera.spatial_binning", self.spatial_binning, 1, 16)?;
        check_optional_range("camera.spectral_binning", self.spectral_binning, 1, 16)?;
        check_optional_range("camera.first_row", self.first_row, 0, limits::MAX_BANDS)?;
        check_optional_range("camera.packet_bytes", self.packet_bytes, 576, 16_384)?;
        Ok(GigeSettings {
            selector,
            profile: self.profile.unwrap_or_else(|| DEFAULT_PROFILE.to_owned()),
            wavelengths_path: base_directory.join(wavelengths_path),
            exposure_ms,
            pixel_format: self.pixel_format,
            spatial_binning: self.spatial_binning,
            spectral_binning: self.spectral_binning,
            first_row: self.first_row,
            use_rois: self.regions.unwrap_or(true),
            trigger: self.trigger,
            packet_bytes: self.packet_bytes,
            features: self.features,
        })
    }
}

fn check_white_strip(strip: WhiteStrip) -> Result<()> {
    check_range("camera.white_strip.first_pixel", strip.first_pixel, 0, limits::MAX_SAMPLES)?;
    check_range("camera.white_strip.pixels", strip.pixels, 4, limits::MAX_SAMPLES)?;
    check_range("camera.white_strip.max_drift", strip.max_drift, 0.01, 0.45)
}
