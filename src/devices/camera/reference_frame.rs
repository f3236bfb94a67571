//! One averaged reference frame, its validation and its file format.

use std::path::Path;

use ndarray::{Array2, ArrayView1};
use seedsort_core::error::{
    BoxedError, Error, ErrorKind, PathContext, Result, check_format_version,
};
use seedsort_core::limits;
use seedsort_core::vision::Sensor;
use seedsort_io::atomic_write::{AtomicFile, stage_file};
use seedsort_io::read_bounded;
use serde::{Deserialize, Serialize};

use super::AcquisitionSettings;
use super::reference_checks::{
    check_dark_level, check_light_leak, check_white_level, check_white_saturation,
};

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct ReferenceFrame {
    format: u32,
    /// The time of acquisition.
    #[serde(rename = "taken")]
    pub acquired_at: jiff::Timestamp,
    /// The settings for which the reference is valid.
    #[serde(rename = "mode")]
    pub settings: AcquisitionSettings,
    /// The mean counts of each row in the ROIs.
    rows: Vec<Vec<f32>>,
}

impl ReferenceFrame {
    /// Creates a reference from mean `counts` (rows x samples), stamped with the current time.
    pub(crate) fn new(settings: AcquisitionSettings, counts: &Array2<f32>) -> Self {
        let rows = counts.outer_iter().map(|row| row.to_vec()).collect();
        Self { format: FORMAT_VERSION, acquired_at: jiff::Timestamp::now(), settings, rows }
    }

    /// Loads a reference. Fails if the file is corrupt or has another format version.
    pub(crate) fn load(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }

        let bytes = read_bounded(path, limits::MAX_REFERENCE_BYTES)?;
        let make_corruption_error = |cause: BoxedError| {
            Error::from_source(ErrorKind::References, "it is damaged", cause, "calibrate again")
                .at(path)
        };
        let Version { format } =
            serde_json::from_slice(&bytes).map_err(|e| make_corruption_error(e.into()))?;
        check_format_version(format, FORMAT_VERSION).map_err(|error| error.at(path))?;
        let frame: Self =
            serde_json::from_slice(&bytes).map_err(|e| make_corruption_error(e.into()))?;
        let AcquisitionSettings { rois, sample_count, band_count, .. } = &frame.settings;
        let is_complete = rois.0.iter().all(|roi| !roi.is_empty() && roi.end <= *band_count)
            && frame.rows.len() == rois.row_count()
            && frame.rows.iter().all(|row| row.len() == *sample_count);
        if is_complete {
            Ok(frame)
        } else {
            Err(make_corruption_error("its row and sample counts do not match its regions".into()))
        }
    }

    /// Writes a temporary file, which replaces `path` when the result is published.
    pub(crate) fn write_temporary_file(&self, path: &Path) -> Result<AtomicFile> {
        stage_file(path, &serde_json::to_vec(self).with_write_context(path)?)
    }

    /// Returns the counts as bands x samples, with zeros outside the ROIs.
    pub(crate) fn to_full_frame(&self) -> Array2<f32> {
        let mut counts = Array2::zeros((self.settings.band_count, self.settings.sample_count));
        for (band, row) in self.settings.rois.bands().iter().zip(&self.rows) {
            counts.row_mut(band.0).assign(&ArrayView1::from(row));
        }
        counts
    }

    /// Fails if this dark reference is too bright.
    pub(crate) fn check_dark(&self) -> Result<()> {
        check_dark_level(self.stack_rows().view(), self.settings.full_scale.into())
    }

    /// Fails if this white reference is saturated or too dim.
    pub(crate) fn check_white(&self, sensor: &Sensor) -> Result<()> {
        let white = self.stack_rows();
        let full_scale = self.settings.full_scale.into();
        let bands = self.settings.rois.bands();
        let wavelengths = bands.iter().map(|band| sensor.wavelengths[band.0]);
        check_white_saturation(white.view(), wavelengths, full_scale)?;
        check_white_level(white.view(), None, full_scale)
    }

    /// Fails if this white reference is too dim relative to `dark`, or if `dark` has a light leak.
    pub(crate) fn check_pair(&self, dark: &Self) -> Result<()> {
        let white = self.stack_rows();
        let dark = dark.stack_rows();
        check_white_level(white.view(), Some(dark.view()), self.settings.full_scale.into())?;
        check_light_leak(white.view(), dark.view())
    }

    /// Returns the counts as ROI rows x samples.
    fn stack_rows(&self) -> Array2<f32> {
        Array2::from_shape_vec((self.rows.len(), self.settings.sample_count), self.rows.concat())
            .expect("every row has `sample_count` elements")
    }
}
