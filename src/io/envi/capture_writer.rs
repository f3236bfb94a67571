//! Saves a capture with its references, in a directory that `replay` accepts.

use std::ops::Range;

use ndarray::Array2;
use seedsort_core::error::Result;
use seedsort_core::units::Wavelength;

use super::reader::SampleType;
use super::writer::EnviWriter;
use crate::atomic_write::AtomicDirectory;

/// Writes a capture directory atomically.
pub struct CaptureWriter<T> {
    /// The output directory, which `finish` publishes.
    pub directory: AtomicDirectory,
    /// The writer of the capture's scan lines.
    pub line_writer: EnviWriter<T>,
    /// The pixels that show a white strip, if any do.
    pub white_strip: Option<Range<usize>>,
    /// The count at which a pixel is saturated, if it is known.
    pub full_scale: Option<f32>,
}

impl<T: SampleType> CaptureWriter<T> {
    /// Writes the references, each bands x samples, and creates the capture `name` in `directory`.
    pub fn create(
        directory: AtomicDirectory,
        name: &str,
        wavelengths: &[Wavelength],
        [white, dark]: [&Array2<f32>; 2],
    ) -> Result<Self> {
        for (prefix, reference) in [("WHITEREF", white), ("DARKREF", dark)] {
            let mut writer = EnviWriter::create(
                &directory.get_temporary_path(&format!("{prefix}_{name}.hdr")),
                reference.ncols(),
                wavelengths,
            )?;
            writer.write_lines(&reference.iter().copied().collect::<Vec<_>>())?;
            writer.finish("Mean counts", &[])?;
        }
        let line_writer = EnviWriter::create(
            &directory.get_temporary_path(&format!("{name}.hdr")),
            white.ncols(),
            wavelengths,
        )?;
        Ok(Self { directory, line_writer, white_strip: None, full_scale: None })
    }

    /// Writes the header and publishes the directory.
    pub fn finish(self, description: &str, pixel_mm: f64, line_mm: f64) -> Result<()> {
        let mut extra_fields =
            vec![format!("pixel size = {{{pixel_mm}, {line_mm}, units=Millimeters}}")];
        extra_fields.extend(
            self.white_strip
                .map(|strip| format!("white strip = {{{}, {}}}", strip.start, strip.len())),
        );
        extra_fields.extend(self.full_scale.map(|count| format!("ceiling = {count}")));
        self.line_writer.finish(description, &extra_fields)?;
        self.directory.publish()
    }
}
