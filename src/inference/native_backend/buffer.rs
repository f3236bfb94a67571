//! Buffers that are reused between layers and between runs.

/// A reusable buffer. Its storage never shrinks and is never cleared.
#[derive(Default)]
pub(crate) struct Buffer {
    values: Vec<f32>,
    length: usize,
}

impl Buffer {
    /// Returns the contents.
    pub(crate) fn as_mut_slice(&mut self) -> &mut [f32] {
        &mut self.values[..self.length]
    }

    /// Sets the length and returns the contents, which may hold values from earlier use.
    pub(crate) fn resize(&mut self, length: usize) -> &mut [f32] {
        self.values.resize(length.max(self.values.len()), 0.0);
        self.length = length;
        &mut self.values[..length]
    }
}

/// Temporary storage of one convolution.
#[derive(Default)]
pub(crate) struct ScratchBuffers {
    /// The padded or transformed input.
    pub input: Buffer,
    /// Winograd's products, before the output transform.
    pub products: Buffer,
}
