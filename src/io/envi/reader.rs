//! Reads selected bands one line at a time, so that memory use is independent of capture length.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use az::SaturatingAs;
use bytemuck::Pod;
use ndarray::Array2;
use seedsort_core::error::{Error, ErrorKind, PathContext, Result};
use seedsort_core::units::{Band, Wavelength, to_f64};

use super::byte_order::is_byte_order_wrong;
use super::header::{DataType, EnviHeader, Interleave};
use super::locate::{EnviFiles, locate_capture};
use super::tiff::check_not_tiff;
use crate::file::has_extension;

/// `check_byte_order` reads this many evenly spaced blocks, each of at most this many samples.
const SAMPLED_BLOCK_COUNT: u64 = 32;
const MAX_BLOCK_SAMPLES: u64 = 512;

/// A type that lines can be read into.
pub trait SampleType: Pod {
    /// The equivalent ENVI data type.
    const DATA_TYPE: DataType;
    /// The value of `data type` in a header.
    const DATA_TYPE_CODE: u8;
    /// Converts `value`. Integer types truncate and saturate.
    fn from_f64(value: f64) -> Self;
}

impl SampleType for u16 {
    const DATA_TYPE: DataType = DataType::U16;
    const DATA_TYPE_CODE: u8 = 12;
    fn from_f64(value: f64) -> Self {
        value.saturating_as()
    }
}

impl SampleType for f32 {
    const DATA_TYPE: DataType = DataType::F32;
    const DATA_TYPE_CODE: u8 = 4;
    fn from_f64(value: f64) -> Self {
        az::cast(value)
    }
}

impl SampleType for f64 {
    const DATA_TYPE: DataType = DataType::F64;
    const DATA_TYPE_CODE: u8 = 5;
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// Reads the lines of an ENVI image in any order.
pub struct EnviReader {
    files: EnviFiles,
    header: EnviHeader,
    file: File,
    raw_buffer: Vec<u8>,
}

impl EnviReader {
    /// Opens the capture at `path`: a header, a data file or a directory.
    pub fn open(path: &Path) -> Result<Self> {
        // Report an invalid header in preference to a missing data file.
        if has_extension(path, "hdr") {
            EnviHeader::read(path)?;
        }
        Self::from_files(locate_capture(path)?)
    }

    /// Opens `files`. Fails if the data file is shorter than the header describes.
    pub fn from_files(files: EnviFiles) -> Result<Self> {
        let header = EnviHeader::read(&files.header)?;
        // With an offset, the header may describe the uncompressed pixels inside a TIFF file.
        if header.offset_bytes == 0 {
            check_not_tiff(&files.data)?;
        }
        let file = File::open(&files.data).with_read_context(&files.data)?;
        let actual_bytes = file.metadata().with_read_context(&files.data)?.len();
        let expected_bytes = header.file_bytes();
        let expectation = format!("{} describes {expected_bytes}", files.header.display());
        if actual_bytes < expected_bytes {
            let cause = format!(
                "the data file is too short: it has {actual_bytes} bytes, and {expectation}"
            );
            let remedy = "copy the file again, or correct `lines` if the recording was cut short";
            return Err(Error::new(ErrorKind::InvalidInput, cause, remedy).at(&files.data));
        }
        // A few trailing bytes are harmless, but an entire extra line suggests a wrong header.
        if actual_bytes - expected_bytes
            >= (expected_bytes - header.offset_bytes) / header.line_count
        {
            let data = files.data.display();
            tracing::warn!(
                "{data} has {actual_bytes} bytes, but {expectation}; the rest is not read"
            );
        }
        Ok(Self { files, header, file, raw_buffer: Vec::new() })
    }

    /// Fails if a sample of the data is an image only in the byte order opposite to the header's.
    pub fn check_byte_order(&self) -> Result<()> {
        let header = &self.header;
        let sample_bytes = header.data_type.size_bytes() as u64;
        let value_count = (header.file_bytes() - header.offset_bytes) / sample_bytes;
        let step = value_count.div_ceil(SAMPLED_BLOCK_COUNT);
        let mut bytes = Vec::new();
        for first in (0..value_count).step_by(az::cast(step)) {
            let block_bytes = MAX_BLOCK_SAMPLES.min(step).min(value_count - first) * sample_bytes;
            let mut block = vec![0; az::cast(block_bytes)];
            self.file
                .read_exact_at(&mut block, header.offset_bytes + first * sample_bytes)
                .with_read_context(&self.files.data)?;
            bytes.append(&mut block);
        }
        if !is_byte_order_wrong(header, &bytes) {
            return Ok(());
        }
        let stated_order = u8::from(header.big_endian);
        let cause = format!(
            "with `byte order = {stated_order}` the data is noise, and with the opposite order it is an image"
        );
        let remedy = format!("set `byte order = {}`, and check `header offset`", 1 - stated_order);
        Err(Error::new(ErrorKind::InvalidInput, cause, remedy).at(&self.files.header))
    }

    /// Reopens the data file, to recover after its disk was disconnected.
    pub fn reopen(&mut self) -> Result<()> {
        self.file = File::open(&self.files.data).with_read_context(&self.files.data)?;
        Ok(())
    }

    /// Returns the parsed header.
    pub fn header(&self) -> &EnviHeader {
        &self.header
    }

    /// Returns the wavelength of each band. Fails if the header lists none.
    pub fn require_wavelengths(&self) -> Result<Vec<Wavelength>> {
        let cause = "it lists no wavelengths, so the recipe's bands cannot be found";
        let remedy = "add `wavelength = {...}` from the camera's calibration";
        self.header.wavelengths.clone().ok_or_else(|| {
            Error::new(ErrorKind::InvalidInput, cause, remedy).at(&self.files.header)
        })
    }

    /// Returns the paths of the header and the data file.
    pub fn files(&self) -> &EnviFiles {
        &self.files
    }

    /// Fills the start of `output` with one row of samples for each of `bands`.
    pub fn read_line<T: SampleType>(
        &mut self,
        line: u64,
        bands: &[Band],
        output: &mut [T],
    ) -> Result<()> {
        let EnviHeader {
            sample_count,
            line_count,
            band_count,
            interleave,
            data_type,
            big_endian,
            offset_bytes,
            ..
        } = self.header;
        let sample_bytes = data_type.size_bytes();
        let row_bytes = sample_count * data_type.size_bytes();
        let read_rows = |row: u64, buffer: &mut [u8]| {
            self.file
                .read_exact_at(buffer, offset_bytes + row * row_bytes as u64)
                .with_read_context(&self.files.data)
        };
        if interleave == Interleave::Bip {
            self.raw_buffer.resize(band_count * row_bytes, 0);
            read_rows(line * band_count as u64, &mut self.raw_buffer)?;
            for (band, row) in bands.iter().zip(output.chunks_exact_mut(sample_count)) {
                decode_samples(
                    &self.header,
                    &self.raw_buffer[band.0 * sample_bytes..],
                    band_count * sample_bytes,
                    row,
                );
            }
            return Ok(());
        }
        let is_native_format =
            data_type == T::DATA_TYPE && big_endian == cfg!(target_endian = "big");
        let mut output_offset = 0;
        // Positioned reads into a reused buffer are faster than mapping a file of gigabytes.
        for adjacent_bands in bands.chunk_by(|a, b| interleave == Interleave::Bil && a.0 + 1 == b.0)
        {
            let band = adjacent_bands[0].0 as u64;
            let row = match interleave {
                Interleave::Bsq => band * line_count + line,
                _ => line * band_count as u64 + band,
            };
            let rows = &mut output[output_offset..][..adjacent_bands.len() * sample_count];
            output_offset += rows.len();
            if is_native_format {
                read_rows(row, bytemuck::cast_slice_mut(rows))?;
            } else {
                self.raw_buffer.resize(rows.len() * sample_bytes, 0);
                read_rows(row, &mut self.raw_buffer)?;
                decode_samples(&self.header, &self.raw_buffer, sample_bytes, rows);
            }
        }
        Ok(())
    }

    /// Computes the mean of all lines, bands x samples. Calls `on_line` after each, for progress.
    pub fn compute_mean_line(&mut self, mut on_line: impl FnMut()) -> Result<Array2<f64>> {
        self.compute_mean_of_lines(0..self.header.line_count, |_| on_line())
    }

    /// Computes the mean of `lines`, bands x samples. Calls `on_line` with the values of each.
    pub fn compute_mean_of_lines(
        &mut self,
        lines: impl IntoIterator<Item = u64>,
        mut on_line: impl FnMut(&Array2<f64>),
    ) -> Result<Array2<f64>> {
        let bands: Vec<_> = (0..self.header.band_count).map(Band).collect();
        let mut sum = Array2::<f64>::zeros((self.header.band_count, self.header.sample_count));
        let mut values = sum.clone();
        let mut line_count = 0_u64;
        for line in lines {
            self.read_line(line, &bands, values.as_slice_mut().expect("a fresh array is dense"))?;
            sum += &values;
            line_count += 1;
            on_line(&values);
        }
        Ok(sum / to_f64(line_count))
    }
}

/// Decodes the samples that start every `stride` bytes in `raw_bytes`.
pub(super) fn decode_samples<T: SampleType>(
    header: &EnviHeader,
    raw_bytes: &[u8],
    stride: usize,
    output: &mut [T],
) {
    macro_rules! decode_as {
        ($sample_type:ty) => {
            if header.big_endian {
                convert_samples(raw_bytes, stride, output, |bytes| {
                    to_f64(<$sample_type>::from_be_bytes(bytes))
                })
            } else {
                convert_samples(raw_bytes, stride, output, |bytes| {
                    to_f64(<$sample_type>::from_le_bytes(bytes))
                })
            }
        };
    }
    match header.data_type {
        DataType::U8 => decode_as!(u8),
        DataType::I16 => decode_as!(i16),
        DataType::U16 => decode_as!(u16),
        DataType::I32 => decode_as!(i32),
        DataType::U32 => decode_as!(u32),
        DataType::I64 => decode_as!(i64),
        DataType::U64 => decode_as!(u64),
        DataType::F32 => decode_as!(f32),
        DataType::F64 => decode_as!(f64),
    }
}

fn convert_samples<T: SampleType, const WIDTH: usize>(
    raw_bytes: &[u8],
    stride: usize,
    output: &mut [T],
    parse_value: impl Fn([u8; WIDTH]) -> f64,
) {
    if stride == WIDTH {
        // With the stride known to the compiler, this loop becomes vector instructions.
        for (output, bytes) in output.iter_mut().zip(raw_bytes.as_chunks().0) {
            *output = T::from_f64(parse_value(*bytes));
        }
    } else {
        for (output, bytes) in output.iter_mut().zip(raw_bytes.chunks(stride)) {
            *output =
                T::from_f64(parse_value(*bytes.first_chunk().expect("a complete sample remains")));
        }
    }
}
