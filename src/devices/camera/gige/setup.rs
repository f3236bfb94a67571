//! Configures a camera from any prior state.

use std::time::Duration;

use seedsort_core::error::{Error, ErrorKind, Result, bail, check_range};
use seedsort_core::limits;
use seedsort_core::vision::{RoiConstraints, SensorRois};
use viva_genicam::StandardFeature;

use super::control_channel::ControlChannel;
use super::profile::{MultiRoiFeatures, RoiFeatures};
use super::{Feature, GigeConfig, PixelFormat};
use crate::camera::{AcquisitionSettings, CameraCapabilities};

const BINNING_FEATURES: [&str; 2] = ["BinningHorizontal", "BinningVertical"];
/// Features that affect the counts or the field of view. They keep their initial values.
const PRESERVED_FEATURES: [&str; 7] =
    ["Width", "OffsetX", "ReverseX", "ReverseY", "Gain", "GainRaw", "BlackLevel"];

/// The state read on the first connection and restored on every later one.
pub(super) struct InitialCameraState {
    /// The camera's settings, ROI constraints and shutter.
    pub capabilities: CameraCapabilities,
    /// The selected pixel format.
    pub format: PixelFormat,
    preserved_features: Vec<Feature>,
    /// The sensor row of band 0.
    first_row: usize,
    multi_roi: Option<MultiRoiFeatures>,
}

impl InitialCameraState {
    /// Applies `config` and reads back the state. `camera` is the model and serial number.
    pub(crate) fn read_from_camera(
        channel: &mut ControlChannel,
        config: &GigeConfig,
        camera: String,
    ) -> Result<Self> {
        let profile = &config.profile;
        let band_count = config.wavelengths.len();
        let format = select_pixel_format(channel, config)?;
        let profile_multi_roi = profile.regions.as_ref().and_then(|regions| regions.list.clone());
        let has_single_roi = profile.regions.is_some() && profile_multi_roi.is_none();
        let multi_roi =
            profile_multi_roi.filter(|multi_roi| channel.has_feature(&multi_roi.enable));
        apply_base_features(channel, config, format, config.binning, multi_roi.as_ref())?;
        let first_row = match config.first_row {
            Some(row) => row,
            // A killed process may have left the ROI at any offset.
            None if has_single_roi || !channel.has_feature("OffsetY") => 0,
            None => channel.get_integer_feature("OffsetY")?,
        };
        let row_count = channel.get_integer_feature("Height")?;
        if !has_single_roi && row_count != band_count {
            bail!(
                InvalidConfig,
                "the camera has {row_count} rows, and camera.wavelengths lists {band_count}",
                "use the wavelength file for this camera and its spectral binning"
            );
        }
        let binning = read_binning(channel)?;
        let preserved_features = read_preserved_features(channel)?;
        let sample_count = read_width(channel, format, band_count)?;
        // Multiple ROIs are supported only without binning.
        let max_roi_count = match &multi_roi {
            Some(multi_roi) if binning == [1; 2] => Some(get_max_roi_count(channel, multi_roi)),
            _ => has_single_roi.then_some(1),
        };
        let roi_constraints =
            profile.regions.as_ref().zip(max_roi_count).filter(|_| config.use_rois).map(
                |(&RoiFeatures { guard_rows, step, .. }, max_roi_count)| RoiConstraints {
                    guard_rows,
                    row_alignment: step,
                    max_roi_count,
                },
            );
        let other_features =
            preserved_features.iter().chain(&config.features).map(Feature::to_string);
        let settings = AcquisitionSettings {
            camera,
            pixel_format: format.name(),
            full_scale: config.full_scale.unwrap_or(format.full_scale()),
            exposure_ms: config.exposure_ms,
            binning,
            sample_count,
            band_count,
            rois: SensorRois::full_frame(band_count),
            features: other_features.chain([format!("OffsetY={first_row}")]).collect(),
        };
        let shutter =
            profile.shutter.as_ref().filter(|shutter| channel.has_feature(&shutter.close.name));
        let shutter_settle_time =
            shutter.map(|shutter| Duration::from_millis(shutter.settle_ms.into()));
        Ok(Self {
            capabilities: CameraCapabilities { settings, roi_constraints, shutter_settle_time },
            format,
            preserved_features,
            first_row,
            multi_roi,
        })
    }

    /// Restores this state with `rois`. The camera is free-running if `trigger` is `None`.
    pub(crate) fn restore(
        &self,
        channel: &mut ControlChannel,
        config: &GigeConfig,
        rois: &SensorRois,
        trigger: Option<&str>,
    ) -> Result<()> {
        apply_base_features(
            channel,
            config,
            self.format,
            self.capabilities.settings.binning.map(Some),
            self.multi_roi.as_ref(),
        )?;
        // Features constrain each other, so errors are ignored on the first of two passes.
        for feature in &self.preserved_features {
            let _ = channel.set_feature(&feature.name, &feature.value);
        }
        for feature in &self.preserved_features {
            channel.set_feature(&feature.name, &feature.value)?;
        }
        match &self.multi_roi {
            Some(multi_roi) if *rois != self.capabilities.settings.rois => {
                self.set_single_roi(channel, &self.capabilities.settings.rois)?;
                self.set_multi_roi(channel, multi_roi, rois)?;
            }
            _ => self.set_single_roi(channel, rois)?,
        }
        set_timing(channel, config, trigger)
    }

    fn set_single_roi(&self, channel: &mut ControlChannel, rois: &SensorRois) -> Result<()> {
        let start = self.first_row + rois.0[0].start;
        let height = rois.row_count();
        if !channel.has_feature("OffsetY") {
            return channel.set_feature("Height", height);
        }
        // `OffsetY` + `Height` must stay within the sensor after each write.
        if height < channel.get_integer_feature("Height")? {
            channel.set_feature("Height", height)?;
        }
        channel.set_feature("OffsetY", start)?;
        channel.set_feature("Height", height)
    }

    fn set_multi_roi(
        &self,
        channel: &mut ControlChannel,
        multi_roi: &MultiRoiFeatures,
        rois: &SensorRois,
    ) -> Result<()> {
        for (index, roi) in rois.0.iter().enumerate() {
            channel.set_feature(&multi_roi.index, index)?;
            channel.set_feature(&multi_roi.start, self.first_row + roi.start)?;
            channel.set_feature(&multi_roi.height, roi.len())?;
        }
        // An ROI of height 0 terminates the list.
        if rois.0.len() < get_max_roi_count(channel, multi_roi) {
            channel.set_feature(&multi_roi.index, rois.0.len())?;
            channel.set_feature(&multi_roi.height, 0)?;
        }
        channel.set_feature(&multi_roi.enable, true)
    }
}

/// Reads the binning factors: spatial, then spectral. A camera without the feature has 1.
fn read_binning(channel: &ControlChannel) -> Result<[u32; 2]> {
    let mut binning = [1; 2];
    for (factor, name) in
        binning.iter_mut().zip(BINNING_FEATURES).filter(|(_, name)| channel.has_feature(name))
    {
        *factor = az::saturating_cast(channel.get_integer_feature(name)?);
    }
    Ok(binning)
}

fn read_preserved_features(channel: &ControlChannel) -> Result<Vec<Feature>> {
    let read_feature =
        |name: &str| Ok(Feature { name: name.to_owned(), value: channel.get_feature(name)? });
    PRESERVED_FEATURES
        .into_iter()
        .filter(|name| channel.has_feature(name))
        .map(read_feature)
        .collect()
}

/// Reads the width in pixels. Fails if it exceeds the limits or does not suit `format`.
fn read_width(channel: &ControlChannel, format: PixelFormat, band_count: usize) -> Result<usize> {
    let sample_count = channel.get_integer_feature("Width")?;
    check_range(
        "the camera's width",
        sample_count,
        1,
        limits::MAX_SAMPLES.min(limits::MAX_LINE_ELEMENTS / band_count),
    )?;
    if format.row_bytes(sample_count).is_none() {
        bail!(
            InvalidConfig,
            "the camera is {sample_count} pixels wide, and packed pixels come in pairs",
            "set an even Width in camera.features"
        );
    }
    Ok(sample_count)
}

fn get_max_roi_count(channel: &ControlChannel, multi_roi: &MultiRoiFeatures) -> usize {
    let range = channel.camera.feature_state(&multi_roi.index).ok().and_then(|state| state.range);
    range.map_or(1, |range| az::saturating_cast(range.max + 1.0))
}

fn select_pixel_format(channel: &ControlChannel, config: &GigeConfig) -> Result<PixelFormat> {
    let state = channel.camera.feature_state("PixelFormat").ok();
    let supported_formats = state.and_then(|state| state.enum_entries).unwrap_or_default();
    let configured_formats = config.pixel_format.map(|format| vec![format]);
    let requested_formats = configured_formats.as_ref().unwrap_or(&config.profile.pixel_formats);
    requested_formats
        .iter()
        .copied()
        .find(|format| supported_formats.contains(&format.name()))
        .ok_or_else(|| {
            let cause = format!(
                "the camera offers none of {requested_formats:?}, but {}",
                supported_formats.join(", ")
            );
            Error::new(ErrorKind::InvalidConfig, cause, "set camera.pixel_format")
        })
}

/// Writes the binning, pixel format and features. Binning is first, since it scales every size.
fn apply_base_features(
    channel: &mut ControlChannel,
    config: &GigeConfig,
    format: PixelFormat,
    binning: [Option<u32>; 2],
    multi_roi: Option<&MultiRoiFeatures>,
) -> Result<()> {
    // A killed process may have left acquisition running.
    let _ = channel.camera.acquisition_stop();
    if let Some(multi_roi) = multi_roi {
        channel.set_feature(&multi_roi.enable, false)?;
    }
    for (name, factor) in BINNING_FEATURES.into_iter().zip(binning) {
        if let Some(factor) = factor.filter(|&factor| factor != 1 || channel.has_feature(name)) {
            channel.set_feature(name, factor)?;
        }
    }
    channel.set_feature("PixelFormat", format.name())?;
    let profile_features: Vec<_> =
        config.profile.features.iter().filter(|f| channel.has_feature(&f.name)).collect();
    for feature in profile_features.into_iter().chain(&config.features) {
        channel.set_feature(&feature.name, &feature.value)?;
    }
    Ok(())
}

fn set_timing(
    channel: &mut ControlChannel,
    config: &GigeConfig,
    trigger: Option<&str>,
) -> Result<()> {
    // Not every camera with a single trigger has this selector.
    let _ = channel.set_feature("TriggerSelector", "FrameStart");
    if channel.has_feature("TriggerMode") {
        channel.set_feature("TriggerMode", "Off")?;
    }
    let switches: Vec<_> =
        config.profile.rate_switches.iter().filter(|s| channel.has_feature(s)).collect();
    for switch in switches {
        channel.set_feature(switch, trigger.is_none())?;
    }
    let exposure = channel.resolve_feature_name(StandardFeature::ExposureTime)?;
    if exposure == "ExposureTimeRaw" {
        bail!(
            Camera,
            "the camera's exposure is in a device-specific unit (ExposureTimeRaw)",
            "use a camera with ExposureTime or ExposureTimeAbs"
        );
    }
    let exposure_us = (1e3 * config.exposure_ms).round();
    let rate = config.lines_per_second;
    if let Some(source) = trigger {
        channel.set_feature("TriggerSource", source)?;
        channel.set_feature("TriggerMode", "On")?;
        return channel.set_feature(exposure, exposure_us);
    }
    // Exposure and rate constrain each other, so the exposure is written before and after.
    let frame_rate = channel.resolve_feature_name(StandardFeature::FrameRate)?;
    let _ = channel.set_feature(exposure, exposure_us);
    channel.set_feature(frame_rate, rate)?;
    channel.set_feature(exposure, exposure_us)?;
    channel.verify_feature(frame_rate, rate)
}
