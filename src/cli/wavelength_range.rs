//! Parses the `--range` option of `extract` and `train`.

use std::ops::RangeInclusive;

use seedsort_core::error::{Result, bail};

/// Parses `NM:NM` or `NM-NM`. Fails unless the first wavelength is the lower one.
pub(super) fn parse_range_nm(text: &str) -> Result<RangeInclusive<f64>> {
    match text
        .split_once([':', '-'])
        .and_then(|(start_nm, end_nm)| start_nm.trim().parse().ok().zip(end_nm.trim().parse().ok()))
    {
        Some((start_nm, end_nm)) if start_nm < end_nm => Ok(start_nm..=end_nm),
        _ => bail!(
            InvalidArgument,
            "--range is `{text}`",
            "give the lower and the upper wavelength, as in 950:1650"
        ),
    }
}
