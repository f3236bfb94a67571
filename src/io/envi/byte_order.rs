//! Detects a `byte order` that contradicts the data.

use std::collections::HashSet;

use super::header::{DataType, EnviHeader};
use super::reader::decode_samples;

/// Swapping the bytes of correct integers multiplies their noise by about 256.
const MIN_ROUGHNESS_RATIO: f64 = 5.0;
/// With fewer distinct integers, either byte order may be smoother by chance.
const MIN_DISTINCT_VALUES: usize = 16;
/// Swapped floats have arbitrary exponents, and about half of them are outside this range.
const PLAUSIBLE_MAGNITUDES: std::ops::Range<f64> = 1e-20..1e20;

/// Returns whether the samples in `bytes` are an image only in the opposite byte order.
pub(super) fn is_byte_order_wrong(header: &EnviHeader, bytes: &[u8]) -> bool {
    let sample_bytes = header.data_type.size_bytes();
    let [stated, swapped] = [header.big_endian, !header.big_endian].map(|big_endian| {
        let mut values = vec![0.0_f64; bytes.len() / sample_bytes];
        let header = EnviHeader { big_endian, ..header.clone() };
        decode_samples(&header, bytes, sample_bytes, &mut values);
        values
    });
    if header.data_type.is_float() {
        let count_implausible = |values: &[f64]| {
            let is_implausible = |(value, stated): &(&f64, &f64)| {
                !stated.is_nan() && **value != 0.0 && !PLAUSIBLE_MAGNITUDES.contains(&value.abs())
            };
            values.iter().zip(&stated).filter(is_implausible).count()
        };
        return count_implausible(&stated) > 10 * count_implausible(&swapped) + MIN_DISTINCT_VALUES;
    }
    // 8-bit counts that are left-justified in 16 bits are valid in both orders.
    let is_left_justified = matches!(header.data_type, DataType::U16 | DataType::I16)
        && stated.iter().all(|value| value % 256.0 == 0.0);
    let sum_differences =
        |values: &[f64]| values.array_windows().map(|[a, b]| (a - b).abs()).sum::<f64>();
    !is_left_justified
        && sum_differences(&stated) > MIN_ROUGHNESS_RATIO * sum_differences(&swapped)
        && stated.iter().map(|value| value.to_bits()).collect::<HashSet<_>>().len()
            >= MIN_DISTINCT_VALUES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_wrong_order_is_reported() {
        let mut rng = fastrand::Rng::with_seed(0);
        let counts: Vec<u16> =
            (0..2_000).map(|index| rng.u16(300..340) + index / 20 % 2 * 1_400).collect();
        let encode = |encode_count: fn(u16) -> Vec<u8>| -> Vec<u8> {
            counts.iter().copied().flat_map(encode_count).collect()
        };
        for (data_type, bytes, is_detectable) in [
            (12, encode(|count| count.to_le_bytes().into()), true),
            (12, encode(|count| (count << 4).to_le_bytes().into()), true),
            (12, encode(|count| (count << 8).to_le_bytes().into()), false),
            (3, encode(|count| i32::from(count).to_le_bytes().into()), true),
            (4, encode(|count| f32::from(count).to_le_bytes().into()), true),
            (4, encode(|count| (f32::from(count) / 4_095.0).to_le_bytes().into()), true),
            (5, encode(|count| (f64::from(count) / 4_095.0).to_le_bytes().into()), true),
        ] {
            let results = [0, 1].map(|byte_order| {
                let text = format!(
                    "ENVI\nsamples = 2000\nlines = 1\nbands = 1\ninterleave = bil\n\
                     data type = {data_type}\nbyte order = {byte_order}"
                );
                is_byte_order_wrong(&EnviHeader::parse(&text).unwrap(), &bytes)
            });
            assert_eq!(results, [false, is_detectable], "data type {data_type}");
        }
    }
}
