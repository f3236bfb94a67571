//! Copies of the processed scan lines, for the live belt view and for recordings.

use std::sync::Arc;

use crate::limits;
use crate::units::{Band, HostTime, KernelId, LineNumber, Position};
use crate::vision::{RawSamples, ScanLine};

/// The capacities of a `LineBatch`'s sample buffers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SampleCapacity {
    /// Number of `u16` samples.
    pub integer_count: usize,
    /// Number of `f32` samples.
    pub float_count: usize,
}

/// Metadata of one processed scan line.
#[derive(Debug, Clone, Copy)]
pub struct LineMetadata {
    /// Row index along the belt, in line pitches. Unscanned belt leaves a gap in the indices.
    pub row: u64,
    /// The camera's line number.
    pub number: LineNumber,
    /// When the line was exposed.
    pub exposure_time: HostTime,
    /// Belt position at `exposure_time`.
    pub position: Position,
    /// Distance from the start of the slot to the line's front edge. `None` without slots.
    pub slot_offset_mm: Option<f64>,
    /// The result of `KernelDetector::get_estimated_kernel_pixels` for this line.
    pub kernel_pixels: Option<u64>,
}

/// A pooled batch of processed lines. The owner swaps in an empty one every few milliseconds.
#[derive(Default)]
pub struct LineBatch {
    /// The bands that each line contains.
    pub bands: Arc<[Band]>,
    /// Metadata of each line, in order.
    pub lines: Vec<LineMetadata>,
    /// Raw samples of an integer sensor, as lines x bands x columns. Otherwise empty.
    pub integer_samples: Vec<u16>,
    /// Raw samples of a floating-point sensor, in the same layout. Otherwise empty.
    pub float_samples: Vec<f32>,
    /// IDs of the kernels that were measured.
    pub measured_kernels: Vec<KernelId>,
    /// Concatenated spectra, in the order of `measured_kernels`.
    pub spectra: Vec<f32>,
}

impl LineBatch {
    /// Clears the batch, and ensures the given sample capacities in prefaulted memory. A page fault
    /// on first write is slow enough to make the control thread lose lines.
    pub fn into_preallocated(mut self, capacity: SampleCapacity) -> Self {
        if self.integer_samples.capacity() < capacity.integer_count
            || self.float_samples.capacity() < capacity.float_count
        {
            self.integer_samples = vec![1; capacity.integer_count];
            self.float_samples = vec![1.0; capacity.float_count];
        }
        self.clear();
        self
    }

    /// Reserves capacity for the metadata of `line_count` lines and for `kernel_count` spectra.
    pub fn reserve(&mut self, line_count: usize, kernel_count: usize, band_count: usize) {
        self.lines.reserve(line_count);
        self.measured_kernels.reserve(kernel_count);
        self.spectra.reserve(kernel_count * band_count);
    }

    /// Returns the capacities that `into_preallocated` needs for `line_count` lines, capped at
    /// one line more than the batch's size limit.
    pub fn compute_capacity(
        line_count: usize,
        samples_per_line: usize,
        is_integer: bool,
    ) -> SampleCapacity {
        let count_samples = |bytes_per_sample: usize| {
            samples_per_line
                * line_count.min(
                    limits::MAX_LINE_BATCH_BYTES / (samples_per_line * bytes_per_sample).max(1) + 1,
                )
        };
        if is_integer {
            SampleCapacity { integer_count: count_samples(size_of::<u16>()), float_count: 0 }
        } else {
            SampleCapacity { integer_count: 0, float_count: count_samples(size_of::<f32>()) }
        }
    }

    /// Returns the size of the stored samples.
    pub fn used_bytes(&self) -> usize {
        size_of_val(self.integer_samples.as_slice()) + size_of_val(self.float_samples.as_slice())
    }

    /// Returns the allocated size of the sample buffers.
    pub fn allocated_bytes(&self) -> usize {
        size_of::<u16>() * self.integer_samples.capacity()
            + size_of::<f32>() * self.float_samples.capacity()
    }

    /// Removes all lines and spectra, and keeps the allocations.
    pub fn clear(&mut self) {
        self.lines.clear();
        self.integer_samples.clear();
        self.float_samples.clear();
        self.measured_kernels.clear();
        self.spectra.clear();
    }

    pub(super) fn add_line(&mut self, metadata: LineMetadata, line: &ScanLine) {
        if self.used_bytes() > limits::MAX_LINE_BATCH_BYTES {
            return;
        }
        self.bands.clone_from(&line.bands);
        self.lines.push(metadata);
        match &line.counts {
            RawSamples::U16(samples) => {
                self.integer_samples.extend_from_slice(&samples[..line.element_count()])
            }
            RawSamples::F32(samples) => {
                self.float_samples.extend_from_slice(&samples[..line.element_count()])
            }
        }
    }

    pub(super) fn add_spectrum(&mut self, kernel: KernelId, spectrum: &[f32]) {
        self.measured_kernels.push(kernel);
        self.spectra.extend_from_slice(spectrum);
    }
}
