//! The dimensions of the machine that supervision needs.

use std::ops::Range;

use crate::units::to_f64;

/// The machine geometry that the monitors depend on.
#[derive(Debug, Clone)]
pub struct Geometry {
    /// The pixels that show the seed stream. Others are not supervised.
    pub belt_pixels: Range<usize>,
    /// The size of a pixel across the belt.
    pub pixel_mm: f64,
    /// The belt travel per scan line.
    pub line_mm: f64,
    /// The length of the longest kernel.
    pub kernel_mm: f64,
    /// The distance from the scan line to the nozzles.
    pub camera_to_nozzles_mm: f64,
    /// The maximum belt speed.
    pub top_speed_mm_s: f64,
}

impl Geometry {
    pub(super) fn get_width_pixels(&self) -> f64 {
        to_f64(self.belt_pixels.len().max(1))
    }
}
