//! A geometry and scan lines for the tests of the monitors.

use super::Geometry;
use crate::vision::ProbeLine;

pub(crate) const WIDTH: usize = 64;

/// One line is 1 mm, and a zone is 8 pixels.
pub(crate) fn create_geometry() -> Geometry {
    Geometry {
        belt_pixels: 0..WIDTH,
        pixel_mm: 1.0,
        line_mm: 1.0,
        kernel_mm: 15.0,
        camera_to_nozzles_mm: 150.0,
        top_speed_mm_s: 500.0,
    }
}

/// A line that is segmented at a reflectance of 0.2.
pub(crate) struct TestLine {
    reflectance: [f32; WIDTH],
    foreground: [u8; WIDTH],
}

impl TestLine {
    pub(crate) fn new(get_reflectance: impl FnMut(usize) -> f32) -> Self {
        let reflectance: [f32; WIDTH] = std::array::from_fn(get_reflectance);
        Self { reflectance, foreground: reflectance.map(|value| u8::from(value > 0.2)) }
    }

    pub(crate) fn as_probe(&self) -> ProbeLine<'_> {
        ProbeLine { reflectance: &self.reflectance, foreground: &self.foreground, checksum: 0 }
    }
}
