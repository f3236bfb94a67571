//! The geometry that convolutions and pooling share.

/// Sliding-window geometry of a convolution or pooling layer.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    /// Number of input positions.
    pub input_length: usize,
    /// Number of input channels.
    pub channel_count: usize,
    /// Window size, in positions.
    pub width: usize,
    /// Step between windows, in positions.
    pub stride: usize,
    /// Number of zero positions before the first input position.
    pub pad_begin: usize,
    /// Number of output positions.
    pub output_length: usize,
}
