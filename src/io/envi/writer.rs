//! Saves an ENVI image, line by line.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use seedsort_core::error::{PathContext, Result};
use seedsort_core::units::Wavelength;

use super::reader::SampleType;

/// Writes a `.raw` file in BIL, and at the end its header.
pub struct EnviWriter<T> {
    data: BufWriter<File>,
    header_path: PathBuf,
    sample_count: usize,
    wavelengths: Vec<Wavelength>,
    value_count: usize,
    sample_type: PhantomData<T>,
}

impl<T: SampleType> EnviWriter<T> {
    /// Creates the `.raw` file for `header_path`. The header itself is written by `finish`.
    pub fn create(
        header_path: &Path,
        sample_count: usize,
        wavelengths: &[Wavelength],
    ) -> Result<Self> {
        let data_path = header_path.with_extension("raw");
        Ok(Self {
            data: BufWriter::new(File::create(&data_path).with_write_context(&data_path)?),
            header_path: header_path.to_owned(),
            sample_count,
            wavelengths: wavelengths.to_vec(),
            value_count: 0,
            sample_type: PhantomData,
        })
    }

    /// Appends complete lines, each of bands x samples.
    pub fn write_lines(&mut self, lines: &[T]) -> Result<()> {
        self.value_count += lines.len();
        self.data.write_all(bytemuck::cast_slice(lines)).with_write_context(&self.header_path)
    }

    /// Flushes the data and writes the header, including the `key = value` lines in `extra_fields`.
    pub fn finish(mut self, description: &str, extra_fields: &[String]) -> Result<()> {
        self.data.flush().with_write_context(&self.header_path)?;
        let sample_count = self.sample_count;
        let band_count = self.wavelengths.len();
        let wavelength_texts: Vec<_> = self.wavelengths.iter().map(|nm| nm.0.to_string()).collect();
        let text = format!(
            "ENVI\ndescription = {{{description}}}\nfile type = ENVI Standard\n\
             samples = {sample_count}\nlines = {}\nbands = {band_count}\nheader offset = 0\n\
             data type = {}\ninterleave = bil\nbyte order = {}\n{}\
             wavelength units = Nanometers\nwavelength = {{{}}}\n",
            self.value_count / (sample_count * band_count),
            T::DATA_TYPE_CODE,
            u8::from(cfg!(target_endian = "big")),
            extra_fields.iter().map(|line| format!("{line}\n")).collect::<String>(),
            wavelength_texts.join(", "),
        );
        fs::write(&self.header_path, text).with_write_context(&self.header_path)
    }
}
