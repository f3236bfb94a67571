//! The camera settings that raw counts depend on.

use std::time::Duration;

use seedsort_core::units::Band;
use seedsort_core::vision::{RoiConstraints, SensorRois};
use serde::{Deserialize, Serialize};

/// Camera settings. A reference is valid only for the settings with which it was acquired.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AcquisitionSettings {
    /// The camera's model and serial number.
    pub camera: String,
    /// The GenICam pixel format name.
    pub pixel_format: String,
    /// The count at which the sensor saturates.
    pub full_scale: u16,
    /// The exposure time of one line.
    pub exposure_ms: f64,
    /// Binning factors: spatial, then spectral.
    pub binning: [u32; 2],
    /// The number of pixels across the belt.
    #[serde(rename = "samples")]
    pub sample_count: usize,
    /// The number of bands in a full frame.
    #[serde(rename = "bands")]
    pub band_count: usize,
    /// The sensor rows that are read.
    #[serde(rename = "regions")]
    pub rois: SensorRois,
    /// Other features, such as gain, each as `Name=value`.
    pub features: Vec<String>,
}

/// The capabilities of a camera that can acquire references.
#[derive(Debug, Clone)]
pub struct CameraCapabilities {
    /// The settings for a full-frame readout.
    pub(crate) settings: AcquisitionSettings,
    /// `None` if the camera always reads every row.
    pub(crate) roi_constraints: Option<RoiConstraints>,
    /// The time that the shutter takes to move, or `None` if there is no shutter.
    pub shutter_settle_time: Option<Duration>,
}

impl CameraCapabilities {
    /// Returns the ROIs that the camera reads for `bands`.
    pub(crate) fn select_rois(&self, bands: &[Band]) -> SensorRois {
        self.roi_constraints.map_or(self.settings.rois.clone(), |constraints| {
            constraints.cover_bands(bands, self.settings.band_count)
        })
    }

    /// Returns the acquisition settings that apply when `bands` are read.
    pub(crate) fn select_settings(&self, bands: &[Band]) -> AcquisitionSettings {
        AcquisitionSettings { rois: self.select_rois(bands), ..self.settings.clone() }
    }
}

/// A setting that differs between two `AcquisitionSettings`, described for an error message.
pub(super) struct SettingDifference {
    pub actual: String,
    pub expected: String,
}

impl AcquisitionSettings {
    /// Describes the first setting that differs from `expected`.
    pub(super) fn find_difference(&self, expected: &Self) -> Option<SettingDifference> {
        self.describe_settings()
            .into_iter()
            .zip(expected.describe_settings())
            .map(|(actual, expected)| SettingDifference { actual, expected })
            .find(|difference| difference.actual != difference.expected)
    }

    fn describe_settings(&self) -> [String; 7] {
        let Self {
            camera, pixel_format, full_scale, exposure_ms, sample_count, band_count, ..
        } = self;
        let [spatial_binning, spectral_binning] = self.binning;
        [
            format!("the camera {camera}"),
            format!("{pixel_format} up to {full_scale}"),
            format!("an exposure of {exposure_ms} ms"),
            format!("binning of {spatial_binning} x {spectral_binning}"),
            format!("{sample_count} pixels x {band_count} bands"),
            format!("the regions at {}", self.rois),
            format!("the features {:?}", self.features),
        ]
    }
}
