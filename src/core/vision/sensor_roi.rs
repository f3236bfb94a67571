//! Sensor row regions of interest (ROIs). Reading fewer rows permits a higher line rate.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::units::Band;

/// Ranges of sensor rows in ascending order. A frame contains their rows consecutively.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SensorRois(pub Vec<Range<usize>>);

/// A camera's constraints on its ROIs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RoiConstraints {
    /// The number of rows on each side of a band that the camera's own correction uses.
    pub guard_rows: usize,
    /// The start and height of each ROI are multiples of this.
    pub row_alignment: usize,
    /// The maximum number of ROIs.
    pub max_roi_count: usize,
}

impl RoiConstraints {
    /// Returns ROIs that cover `bands`, which must be ascending, on a sensor of `row_count` rows.
    pub fn cover_bands(self, bands: &[Band], row_count: usize) -> SensorRois {
        let mut rois: Vec<Range<usize>> = Vec::new();
        for &Band(row) in bands {
            let start =
                row.saturating_sub(self.guard_rows) / self.row_alignment * self.row_alignment;
            let end =
                (row + self.guard_rows + 1).next_multiple_of(self.row_alignment).min(row_count);
            match rois.last_mut().filter(|last| last.end >= start) {
                Some(last) => last.end = end,
                None => rois.push(start..end),
            }
        }
        // Merging across the narrowest gaps adds the fewest rows.
        while rois.len() > self.max_roi_count {
            let gap = |&next_index: &usize| rois[next_index].start - rois[next_index - 1].end;
            let Some(next_index) = (1..rois.len()).min_by_key(gap) else { break };
            rois[next_index - 1].end = rois.remove(next_index).end;
        }
        SensorRois(rois)
    }
}

impl SensorRois {
    /// Returns one ROI that covers all `row_count` rows.
    pub fn full_frame(row_count: usize) -> Self {
        Self(std::iter::once(0..row_count).collect())
    }

    /// Returns the bands in the ROIs, in frame order.
    pub fn bands(&self) -> Vec<Band> {
        self.0.iter().cloned().flatten().map(Band).collect()
    }

    /// Returns the total number of rows in the ROIs.
    pub fn row_count(&self) -> usize {
        self.0.iter().map(Range::len).sum()
    }

    /// Returns the frame row that holds `band`, or `None` if it is outside the ROIs.
    pub fn find_row(&self, Band(band): Band) -> Option<usize> {
        let index = self.0.iter().position(|roi| roi.contains(&band))?;
        Some(self.0[..index].iter().map(Range::len).sum::<usize>() + band - self.0[index].start)
    }
}

impl std::fmt::Display for SensorRois {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let ranges: Vec<_> = self.0.iter().map(|r| format!("{}-{}", r.start, r.end - 1)).collect();
        write!(f, "rows {}", ranges.join(", "))
    }
}
