//! Camera profiles: the GenICam feature names and constraints of a camera model.

use std::fmt;
use std::path::Path;

use seedsort_core::error::{Error, ErrorKind, Result, bail, check_range};
use seedsort_core::limits;
use seedsort_io::read_text;
use serde::Deserialize;

use super::PixelFormat;

const FORMAT_VERSION: u32 = 1;
const BUILT_IN_PROFILES: [(&str, &str); 3] = [
    ("fx17", include_str!("../../../../profiles/fx17.toml")),
    ("fx10", include_str!("../../../../profiles/fx10.toml")),
    ("generic", include_str!("../../../../profiles/generic.toml")),
];

/// The feature names and constraints of one camera model.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    format: u32,
    /// Formats in order of preference. The first that the camera supports is used.
    pub(crate) pixel_formats: Vec<PixelFormat>,
    /// Features that are written if the camera implements them.
    #[serde(default)]
    pub(crate) features: Vec<Feature>,
    /// Boolean features that enable frame rate control. Those that the camera implements are set.
    #[serde(default)]
    pub(crate) rate_switches: Vec<String>,
    /// `None` if the model has no shutter.
    pub(crate) shutter: Option<ShutterFeatures>,
    /// `None` if the model does not support ROIs.
    pub regions: Option<RoiFeatures>,
}

/// The features that move a mechanical shutter.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ShutterFeatures {
    /// The write that closes the shutter.
    pub close: Feature,
    /// The write that opens the shutter.
    pub open: Feature,
    /// The time that the shutter takes to move.
    pub settle_ms: u16,
}

/// The ROI constraints and features of a camera model.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoiFeatures {
    /// The number of rows on each side of a band that the camera's own correction uses.
    pub guard_rows: usize,
    /// The start and height of each ROI are multiples of this.
    pub step: usize,
    /// If `None`, there is a single ROI, set by `OffsetY` and `Height`.
    pub(crate) list: Option<MultiRoiFeatures>,
}

/// The names of the features that configure multiple ROIs.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MultiRoiFeatures {
    /// Enables multi-ROI readout.
    pub enable: String,
    /// Selects the ROI that `start` and `height` refer to.
    pub index: String,
    /// The first row of the selected ROI.
    pub start: String,
    /// The row count of the selected ROI. Zero terminates the list.
    pub height: String,
}

/// A GenICam feature and its value, written `Name=value`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Feature {
    /// The GenICam feature name.
    pub(crate) name: String,
    /// The value, in GenICam's text form.
    pub(crate) value: String,
}

impl TryFrom<String> for Feature {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or(format!("{text:?} is not Name=value"))?;
        Ok(Self { name: name.trim().to_owned(), value: value.trim().to_owned() })
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.value)
    }
}

impl Profile {
    /// Loads the built-in profile `name`, or else the file `name` in `directory`.
    pub fn load(name: &str, directory: &Path) -> Result<Self> {
        if let Some((_, text)) =
            BUILT_IN_PROFILES.iter().find(|(built_in_name, _)| *built_in_name == name)
        {
            return Self::parse(text);
        }
        let path = directory.join(name);
        if !path.is_file() {
            bail!(
                InvalidConfig,
                "there is no camera profile {name:?}",
                "set camera.profile to fx17, fx10, generic, or the path of your own"
            );
        }
        Self::parse(&read_text(&path, limits::MAX_CONFIG_BYTES)?).map_err(|error| error.at(path))
    }

    fn parse(text: &str) -> Result<Self> {
        let profile: Self = toml::from_str(text).map_err(|cause| {
            Error::new(
                ErrorKind::InvalidConfig,
                &cause,
                "correct it; docs/camera.md lists every key",
            )
            .with_source(cause)
        })?;
        check_range("format", profile.format, FORMAT_VERSION, FORMAT_VERSION)?;
        if let Some(regions) = &profile.regions {
            check_range("regions.guard_rows", regions.guard_rows, 0, limits::MAX_BANDS)?;
            check_range("regions.step", regions.step, 1, limits::MAX_BANDS)?;
        }
        Ok(profile)
    }
}
