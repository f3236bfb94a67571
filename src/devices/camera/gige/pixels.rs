//! Unpacks GigE Vision pixel data into counts, one row at a time.

use seedsort_core::simd::run_vectorized;
use serde::Deserialize;

/// A pixel format. The variants have their GenICam names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum PixelFormat {
    /// 8 bits in one byte.
    Mono8,
    /// 12 bits in two bytes, little-endian.
    Mono12,
    /// Two 12-bit pixels in three bytes, least significant bits first.
    Mono12p,
    /// Two 12-bit pixels in three bytes, with the low bits of both in the middle byte.
    Mono12Packed,
    /// 16 bits in two bytes, little-endian.
    Mono16,
}

impl PixelFormat {
    /// Returns the GenICam name.
    pub(crate) fn name(self) -> String {
        format!("{self:?}")
    }

    /// Returns the maximum count that the format can represent.
    pub(crate) fn full_scale(self) -> u16 {
        match self {
            Self::Mono8 => 255,
            Self::Mono12 | Self::Mono12p | Self::Mono12Packed => 4095,
            Self::Mono16 => u16::MAX,
        }
    }

    /// Returns the size of a row of `sample_count` pixels, or `None` if it would end inside a byte.
    pub fn row_bytes(self, sample_count: usize) -> Option<usize> {
        match self {
            Self::Mono8 => Some(sample_count),
            Self::Mono12 | Self::Mono16 => Some(2 * sample_count),
            Self::Mono12p | Self::Mono12Packed => {
                sample_count.is_multiple_of(2).then_some(sample_count / 2 * 3)
            }
        }
    }

    /// Unpacks one row from `bytes` into `counts`.
    pub fn unpack(self, bytes: &[u8], counts: &mut [u16]) {
        run_vectorized(
            #[inline(always)]
            || match self {
                Self::Mono8 => unpack_groups(bytes, counts, |[a]| [a]),
                Self::Mono12 | Self::Mono16 => unpack_groups(bytes, counts, |[a, b]| [a | b << 8]),
                // Both put the second pixel's high bits in the last byte. They differ in the
                // first pixel.
                Self::Mono12p => {
                    unpack_groups(bytes, counts, |[a, b, c]| [a | (b & 15) << 8, b >> 4 | c << 4])
                }
                Self::Mono12Packed => {
                    unpack_groups(bytes, counts, |[a, b, c]| [a << 4 | b & 15, b >> 4 | c << 4])
                }
            },
        );
    }
}

#[inline(always)]
fn unpack_groups<const BYTES: usize, const PIXELS: usize>(
    bytes: &[u8],
    counts: &mut [u16],
    unpack: impl Fn([u16; BYTES]) -> [u16; PIXELS],
) {
    for (counts, bytes) in counts.as_chunks_mut().0.iter_mut().zip(bytes.as_chunks::<BYTES>().0) {
        *counts = unpack(bytes.map(u16::from));
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::PixelFormat::{self, Mono8, Mono12, Mono12Packed, Mono12p, Mono16};

    /// Assembles the count of `pixel` one bit at a time.
    fn read_pixel(format: PixelFormat, bytes: &[u8], pixel: usize) -> u16 {
        let pair_offset = 24 * (pixel / 2);
        let bit_offsets: Vec<usize> = match format {
            Mono8 => (8 * pixel..).take(8).collect(),
            Mono12 | Mono16 => (16 * pixel..).take(16).collect(),
            Mono12p => (12 * pixel..).take(12).collect(),
            Mono12Packed if pixel.is_multiple_of(2) => {
                (8..12).chain(0..8).map(|bit| pair_offset + bit).collect()
            }
            Mono12Packed => (12..24).map(|bit| pair_offset + bit).collect(),
        };
        let read_bit = |offset: usize| u16::from(bytes[offset / 8] >> (offset % 8) & 1);
        bit_offsets.iter().rev().fold(0, |count, &offset| 2 * count + read_bit(offset))
    }

    #[test]
    fn unpacking_matches_a_bitwise_reference() {
        for seed in 0..100 {
            let mut rng = Rng::with_seed(seed);
            let sample_count = 2 * rng.usize(1..80);
            for format in [Mono8, Mono12, Mono12p, Mono12Packed, Mono16] {
                let mut bytes = vec![0; format.row_bytes(sample_count).unwrap()];
                rng.fill(&mut bytes);
                let mut counts = vec![0; sample_count];
                format.unpack(&bytes, &mut counts);
                let expected: Vec<_> =
                    (0..sample_count).map(|pixel| read_pixel(format, &bytes, pixel)).collect();
                assert_eq!(counts, expected, "seed {seed}, {format:?}");
            }
        }
    }

    #[test]
    fn only_packed_formats_need_an_even_width() {
        let row_sizes =
            [Mono8, Mono12, Mono12p, Mono12Packed, Mono16].map(|format| format.row_bytes(3));
        assert_eq!(row_sizes, [Some(3), Some(6), None, None, Some(6)]);
    }
}
