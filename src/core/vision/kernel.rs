//! A detected kernel and its measurements.

use super::blobs::BlobGeometry;
use super::cube::Cube;

/// A finalised blob of at least `min_pixels`, with its measurements.
pub struct Kernel<'a> {
    /// Bounding box, area and centroid.
    pub geometry: &'a BlobGeometry,
    /// The blob touches the edge of the belt or a gap in the scan lines, so it may be incomplete.
    pub(crate) is_truncated: bool,
    /// The area exceeds `max_pixels`, or the blob is longer than the ring buffer.
    pub(crate) is_oversize: bool,
    /// The blob consists of several kernels that were not separated.
    pub(crate) is_clump: bool,
    /// More than half of the pixels are saturated, so the kernel cannot be classified.
    pub(crate) is_saturated: bool,
    /// Mean reflectance in the recipe's bands. `None` if the blob is longer than the ring buffer,
    /// was ejected while still in view, or `is_saturated`.
    pub spectrum: Option<&'a [f32]>,
    /// Per-pixel reflectance in the recipe's bands. `None` without `needs_pixels`, without a
    /// `spectrum`, or if `is_oversize`.
    pub(crate) cube: Option<&'a Cube>,
    /// Per-pixel reflectance in all bands. Present only with `BandMode::Cubes`.
    pub(crate) full_cube: Option<Cube>,
}

impl<'a> Kernel<'a> {
    /// Creates a kernel with `geometry`, no measurements and no flags set.
    pub(crate) fn unmeasured(geometry: &'a BlobGeometry) -> Self {
        Self {
            geometry,
            is_truncated: false,
            is_oversize: false,
            is_clump: false,
            is_saturated: false,
            spectrum: None,
            cube: None,
            full_cube: None,
        }
    }
}
