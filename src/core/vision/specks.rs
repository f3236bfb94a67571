//! Counts the blobs that are smaller than the recipe's `min_pixels`.

/// A speck is large from `min_pixels` / 3, clamped to these limits. The upper limit applies when
/// a wrong scale has inflated `min_pixels`.
const MIN_LARGE_PIXELS: u64 = 4;
const MAX_LARGE_PIXELS: u64 = 20;

/// Totals for the blobs that are smaller than `min_pixels`.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct SpeckCounts {
    /// The number of specks.
    pub count: u64,
    /// The number of specks that are large enough to be undersized seed and not dust.
    pub large_count: u64,
    /// The total area of all specks.
    pub pixel_count: u64,
}

impl SpeckCounts {
    pub(super) fn add(&mut self, pixel_count: u64, min_pixels: u64) {
        let large_pixels = (min_pixels / 3).clamp(MIN_LARGE_PIXELS, MAX_LARGE_PIXELS);
        self.count += 1;
        self.large_count += u64::from(pixel_count >= large_pixels);
        self.pixel_count += pixel_count;
    }
}
