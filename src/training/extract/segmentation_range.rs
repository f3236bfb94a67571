//! Restricts the bands of a segmentation to the range of `--range`.

use std::ops::RangeInclusive;

use seedsort_core::error::{Result, bail};
use seedsort_core::recipe::DetectionConfig;
use seedsort_core::units::Wavelength;

/// Returns the `wavelengths` of one camera that are in `range_nm`. A camera with none in the range
/// must still detect kernels, so all of its `wavelengths` are then returned.
pub(super) fn select_segmentation_wavelengths(
    wavelengths: &[Wavelength],
    range_nm: Option<&RangeInclusive<f64>>,
) -> Vec<Wavelength> {
    let mut selected = wavelengths.to_vec();
    selected.retain(|nm| range_nm.is_none_or(|range_nm| range_nm.contains(&nm.0)));
    if selected.is_empty() { wavelengths.to_vec() } else { selected }
}

/// Removes the bands outside `range_nm` from the belt rule of a saved single-camera segmentation,
/// provided that it also has a brightness rule. Fails if any other band is outside `range_nm`.
pub fn restrict_saved_segmentation(
    detection_config: &mut DetectionConfig,
    range_nm: &RangeInclusive<f64>,
) -> Result<()> {
    if detection_config.second_camera.is_some() {
        return Ok(());
    }
    let segment = &mut detection_config.segment;
    let is_in_range = |nm: &Wavelength| range_nm.contains(&nm.0);
    if let Some(belt) = &mut segment.belt
        && segment.threshold.is_some()
        && belt.wavelengths_nm.iter().any(is_in_range)
    {
        let mut wavelengths = belt.wavelengths_nm.iter();
        belt.reflectance.retain(|_| wavelengths.next().is_some_and(is_in_range));
        belt.wavelengths_nm.retain(is_in_range);
    }
    if let Some(rule) = segment.wavelengths().iter().find(|rule| !is_in_range(&rule.wavelength)) {
        let key = rule.key;
        let wavelength = rule.wavelength;
        let min_nm = range_nm.start();
        let max_nm = range_nm.end();
        bail!(
            InvalidArgument,
            "{key} uses {wavelength}, which is outside the range of --range and --camera",
            "run `extract` again with --range {min_nm}:{max_nm}, or pass this file as --segment to use it unchanged"
        );
    }
    Ok(())
}
