//! Geometry of a slotted conveyor: lanes across the belt, and slots along it.

use std::ops::Range;

use az::{CheckedAs, SaturatingAs};
use serde::Deserialize;

use crate::units::{BeltInterval, Position, to_f64};

/// The `[belt.slots]` section.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slots {
    /// The number of lanes.
    pub lanes: usize,
    /// The column at which lane 0 begins.
    #[serde(default)]
    pub first_pixel: usize,
    /// The width of a lane, in pixels.
    pub lane_pixels: usize,
    /// The distance between the starts of consecutive slots.
    pub pitch_mm: f64,
    /// Whether the device has a sensor that emits one pulse per slot.
    #[serde(default)]
    pub pulse: bool,
    /// The distance to the start of a slot from a pulse, or from line 0 without `pulse`.
    #[serde(default)]
    pub offset_mm: f64,
}

/// Identifies one slot of one lane.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SlotIndex {
    /// The lane index. `None` outside the lanes, where there is no nozzle.
    pub lane: Option<usize>,
    /// The slot index along the belt. Slot 0 begins at `offset_mm`.
    pub slot: i64,
}

impl Slots {
    /// Returns the slot that contains a point. `column` is in pixel widths from the image's edge.
    pub(crate) fn find_slot_index(&self, column: f64, position: Position) -> SlotIndex {
        let lane = ((column - to_f64(self.first_pixel)) / to_f64(self.lane_pixels)).floor();
        SlotIndex {
            lane: lane.checked_as().filter(|&lane| lane < self.lanes),
            slot: ((position.0 - self.offset_mm) / self.pitch_mm).floor().saturating_as(),
        }
    }

    /// Returns the belt interval of `slot`.
    pub(crate) fn get_slot_interval(&self, slot: i64) -> BeltInterval {
        let front = Position(self.offset_mm + to_f64(slot) * self.pitch_mm);
        BeltInterval { front, rear: front + self.pitch_mm }
    }

    /// Returns the columns covered by all lanes.
    pub fn columns(&self) -> Range<usize> {
        self.first_pixel..self.first_pixel + self.lanes * self.lane_pixels
    }
}
