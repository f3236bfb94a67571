//! The training input of an image network.

/// Training images, generated on demand because the full set may not fit in memory.
#[cfg_attr(not(feature = "networks"), expect(dead_code))]
pub(crate) struct ImageSource<'a> {
    /// Number of planes per image.
    pub plane_count: usize,
    /// Image width and height, in pixels.
    pub side: usize,
    /// Appends the `plane_count` x `side` x `side` values of the given row to the buffer.
    pub append_image: &'a mut dyn FnMut(usize, &mut Vec<f32>),
    /// One-hot targets, as rows x classes.
    pub y: ndarray::ArrayView2<'a, f64>,
}
