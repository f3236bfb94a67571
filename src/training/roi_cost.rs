//! Estimates the line rate of a band selection on a camera with sensor row regions of interest.

use std::fmt;
use std::ops::Range;

use az::SaturatingAs;
use seedsort_core::units::{Band, Wavelength, to_f64};
use seedsort_core::vision::{RoiConstraints, SensorRois};
use serde::Serialize;

/// Approximate number of adjacent bands in one cluster.
pub(crate) const BANDS_PER_CLUSTER: usize = 5;

/// A camera whose sensor geometry and line rates are known.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    strum::VariantArray,
    strum::IntoStaticStr,
    strum::EnumMessage,
    Serialize,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "kebab-case")]
pub enum CameraModel {
    /// Specim FX17
    Fx17,
}

const SENSOR_ROW_COUNT: usize = 224;
const FIRST_ROW_NM: f64 = 935.0;
const LAST_ROW_NM: f64 = 1720.0;
/// Allowance for calibration differences at each end of the wavelength range.
const CALIBRATION_MARGIN_NM: f64 = 5.0;
/// In-camera correction needs guard rows on each side of a region, and an even start and height.
const ROI_CONSTRAINTS: RoiConstraints =
    RoiConstraints { guard_rows: 4, row_alignment: 2, max_roi_count: SENSOR_ROW_COUNT };
/// The manufacturer's line rates for the smallest region and for the full sensor. The line period
/// is interpolated linearly between them.
const MIN_ROI_LINES_PER_SECOND: f64 = 15_000.0;
const FULL_SENSOR_LINES_PER_SECOND: f64 = 670.0;
const MIN_ROI_ROW_COUNT: usize = 4;
/// GigE limit for the full sensor. The limit is inversely proportional to the row count.
const GIGE_LINES_PER_SECOND: f64 = 527.0;

/// The sensor regions that a recipe needs, and the estimated maximum line rates.
#[derive(Debug, Clone, Serialize)]
pub struct RoiEstimate {
    /// The camera model that the estimate is for.
    pub(crate) camera: CameraModel,
    /// Sensor row ranges, including guard rows.
    pub(crate) regions: Vec<Range<usize>>,
    /// Total number of rows in `regions`.
    #[serde(rename = "rows")]
    pub(crate) row_count: usize,
    /// Maximum line rate over GigE.
    pub(crate) lines_per_second: f64,
    /// Maximum line rate over Camera Link, which only the sensor limits.
    pub(crate) camera_link_lines_per_second: f64,
}

impl CameraModel {
    /// Returns the (min, max) wavelength, widened by `CALIBRATION_MARGIN_NM`.
    pub fn range_nm(self) -> (f64, f64) {
        (FIRST_ROW_NM - CALIBRATION_MARGIN_NM, LAST_ROW_NM + CALIBRATION_MARGIN_NM)
    }

    /// Computes the sensor regions that cover `wavelengths`, and their line rates.
    pub(crate) fn estimate_roi(
        self,
        wavelengths: impl IntoIterator<Item = Wavelength>,
    ) -> RoiEstimate {
        let to_sensor_row = |nm: Wavelength| {
            ((nm.0 - FIRST_ROW_NM) / (LAST_ROW_NM - FIRST_ROW_NM) * to_f64(SENSOR_ROW_COUNT - 1))
                .round()
        };
        let mut required_rows: Vec<_> = wavelengths
            .into_iter()
            .map(|nm| Band(to_sensor_row(nm).saturating_as::<usize>().min(SENSOR_ROW_COUNT - 1)))
            .collect();
        required_rows.sort_unstable();
        let SensorRois(regions) = ROI_CONSTRAINTS.cover_bands(&required_rows, SENSOR_ROW_COUNT);
        let row_count = regions.iter().map(Range::len).sum();
        let line_period_s = 1.0 / MIN_ROI_LINES_PER_SECOND
            + (1.0 / FULL_SENSOR_LINES_PER_SECOND - 1.0 / MIN_ROI_LINES_PER_SECOND)
                * (to_f64(row_count) - to_f64(MIN_ROI_ROW_COUNT))
                / (to_f64(SENSOR_ROW_COUNT) - to_f64(MIN_ROI_ROW_COUNT));
        let sensor_line_rate = (1.0 / line_period_s).round();
        let gige_line_rate =
            (GIGE_LINES_PER_SECOND * to_f64(SENSOR_ROW_COUNT) / to_f64(row_count)).floor();
        RoiEstimate {
            camera: self,
            regions,
            row_count,
            lines_per_second: sensor_line_rate.min(gige_line_rate),
            camera_link_lines_per_second: sensor_line_rate,
        }
    }
}

/// Returns the `selected_count` bands in `0..band_count` that are nearest to any of `centres`.
/// Ties favour earlier centres.
pub(crate) fn expand_band_clusters(
    centres: &[usize],
    band_count: usize,
    selected_count: usize,
) -> Vec<usize> {
    let mut order: Vec<_> = (0..band_count).collect();
    order.sort_by_cached_key(|band| {
        centres.iter().enumerate().map(|(rank, centre)| (centre.abs_diff(*band), rank)).min()
    });
    order.truncate(selected_count);
    order
}

impl fmt::Display for RoiEstimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            regions,
            row_count,
            lines_per_second,
            camera_link_lines_per_second: camera_link_rate,
            ..
        } = self;
        write!(
            f,
            "{row_count} of the FX17's {SENSOR_ROW_COUNT} rows in {} regions: an estimated {lines_per_second} lines a second on GigE, \
             against {GIGE_LINES_PER_SECOND} for all rows, and {camera_link_rate} on Camera Link",
            regions.len()
        )
    }
}
