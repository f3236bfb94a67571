//! The JSON form of a kernel record, shared by the belt image and the event stream.

use seedsort_core::sorting::{KernelRecord, RejectReason, SortOutcome};
use serde::Serialize;

/// The JSON form of a kernel: the columns of the kernel table, with some additions.
#[derive(Serialize)]
pub(super) struct KernelSummary<'a> {
    kernel: u64,
    first_line: u64,
    last_line: u64,
    first_pixel: usize,
    last_pixel: usize,
    pixels: u64,
    lane: Option<usize>,
    slot: Option<i64>,
    class: Option<&'a str>,
    score: Option<f64>,
    #[serde(rename = "fate")]
    outcome: SortOutcome,
    reason: Option<RejectReason>,
    outlet: Option<usize>,
    position_mm: f64,
    saturated_pixels: u64,
}

impl<'a> From<&'a KernelRecord> for KernelSummary<'a> {
    fn from(record: &'a KernelRecord) -> Self {
        let KernelRecord { geometry, classification, ejection, .. } = record;
        Self {
            kernel: record.kernel.0,
            first_line: geometry.first_line.0,
            last_line: geometry.last_line.0,
            first_pixel: geometry.columns.start,
            last_pixel: geometry.columns.end - 1,
            pixels: geometry.pixel_count,
            lane: record.valve,
            slot: record.slot_index.map(|slot_index| slot_index.slot),
            class: classification
                .as_ref()
                .and_then(|classification| classification.class.as_deref()),
            score: classification.as_ref().map(|classification| classification.score),
            outcome: record.outcome,
            reason: ejection.map(|ejection| ejection.reason),
            outlet: ejection.map(|ejection| ejection.outlet + 1),
            position_mm: (geometry.centroid_position().0 * 100.0).round() / 100.0,
            saturated_pixels: geometry.saturated_pixel_count,
        }
    }
}
