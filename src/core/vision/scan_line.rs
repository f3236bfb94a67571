//! One camera frame: a scan line across the belt, in the requested bands.

use std::sync::Arc;

use bytemuck::Pod;

use crate::units::{Band, HostTime, LineNumber, Wavelength};

/// The number of pixels summed at once. Every buffer is padded by this many elements, so that a
/// vector can be loaded at any pixel.
pub(super) const SIMD_LANE_COUNT: usize = 32;

/// The format of a camera's scan lines.
#[derive(Debug, Clone)]
pub struct Sensor {
    /// The number of pixels in a line.
    pub sample_count: usize,
    /// The centre wavelength of each band.
    pub wavelengths: Vec<Wavelength>,
    /// Whether the raw counts fit `u16`, which is the fast path.
    pub has_integer_counts: bool,
    /// The count at which a pixel is saturated. If `None`, it is inferred.
    pub full_scale: Option<f32>,
}

/// Raw counts: one row of samples for each band, followed by padding.
#[derive(Debug, Clone)]
pub enum RawSamples {
    /// Integer counts.
    U16(Vec<u16>),
    /// Floating-point counts, for data that does not fit `u16`.
    F32(Vec<f32>),
}

/// One scan line with its timestamps.
#[derive(Debug, Clone)]
pub struct ScanLine {
    /// The camera's sequence number of the line.
    pub number: LineNumber,
    /// The time of the exposure.
    pub exposed_at: HostTime,
    /// The time at which the host received the line. Latency is measured from here.
    pub arrived_at: HostTime,
    /// The bands that a camera must write to `counts`, in ascending order.
    pub bands: Arc<[Band]>,
    /// Raw counts, bands x samples.
    pub counts: RawSamples,
    /// In a recording, the estimate of `kernel_pixels` that applied to this line; 0 for none.
    pub recorded_kernel_pixels: Option<u64>,
}

impl ScanLine {
    /// Allocates a zeroed line for `bands` of `sensor`.
    pub fn new(sensor: &Sensor, bands: &[Band]) -> Self {
        let length = bands.len() * sensor.sample_count + SIMD_LANE_COUNT;
        let counts = if sensor.has_integer_counts {
            RawSamples::U16(vec![0; length])
        } else {
            RawSamples::F32(vec![0.0; length])
        };
        Self {
            number: LineNumber(0),
            exposed_at: HostTime::ZERO,
            arrived_at: HostTime::ZERO,
            bands: bands.into(),
            counts,
            recorded_kernel_pixels: None,
        }
    }

    /// Returns band count x sample count, which excludes the padding.
    pub fn element_count(&self) -> usize {
        match &self.counts {
            RawSamples::U16(counts) => counts.len() - SIMD_LANE_COUNT,
            RawSamples::F32(counts) => counts.len() - SIMD_LANE_COUNT,
        }
    }

    pub(super) fn size_bytes(&self) -> usize {
        match &self.counts {
            RawSamples::U16(counts) => size_of_val(counts.as_slice()),
            RawSamples::F32(counts) => size_of_val(counts.as_slice()),
        }
    }
}

/// The element type of a `RawSamples` variant.
pub(super) trait RawSample: Pod + Into<f32> {
    /// The accumulator of a column sum. It is exact for integer counts.
    type Sum: Copy + Default + Into<f64>;

    fn get_slice(counts: &RawSamples) -> &[Self];

    /// Adds this count to `sum` if `mask` is all ones, and adds nothing if `mask` is zero.
    fn add_to(self, sum: Self::Sum, mask: u16) -> Self::Sum;

    /// Returns max(`peak`, this count) if `mask` is all ones, and `peak` if `mask` is zero.
    fn update_peak(self, peak: Self, mask: u16) -> Self;
}

impl RawSample for u16 {
    // `MAX_RING_LINES` x `u16::MAX` fits, so a sum cannot overflow.
    type Sum = i32;

    #[inline(always)]
    fn get_slice(counts: &RawSamples) -> &[Self] {
        let RawSamples::U16(counts) = counts else { unreachable!("a sensor has one sample type") };
        counts
    }

    #[inline(always)]
    fn add_to(self, sum: i32, mask: u16) -> i32 {
        sum.wrapping_add(i32::from(self & mask))
    }

    #[inline(always)]
    fn update_peak(self, peak: Self, mask: u16) -> Self {
        peak.max(self & mask)
    }
}

impl RawSample for f32 {
    type Sum = f64;

    #[inline(always)]
    fn get_slice(counts: &RawSamples) -> &[Self] {
        let RawSamples::F32(counts) = counts else { unreachable!("a sensor has one sample type") };
        counts
    }

    #[inline(always)]
    fn add_to(self, sum: f64, mask: u16) -> f64 {
        // A select, not a multiplication: a NaN outside the mask must not propagate to the sum.
        sum + f64::from(if mask == 0 { 0.0 } else { self })
    }

    #[inline(always)]
    fn update_peak(self, peak: Self, mask: u16) -> Self {
        if mask != 0 && self > peak { self } else { peak }
    }
}
