//! Opens an ENVI image as raw counts with references, or as calibrated reflectance.

use std::path::PathBuf;

use ndarray::{Array2, ArrayViewMut2};
use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_core::units::Band;
use seedsort_core::vision::{RawSamples, References, Sensor};
use seedsort_io::envi::{DataType, EnviHeader, EnviReader, ReferenceKind, find_reference};

use super::capture_references::{check_references, read_full_scale, read_references};
use super::image_sample::ImageSample;

/// The range of the reflectance of an image's bright pixels. Outside it, the scale is wrong.
const MIN_BRIGHT_REFLECTANCE: f32 = 0.002;
const MAX_BRIGHT_REFLECTANCE: f32 = 2.0;
/// A white reference with a higher count cannot belong to an image of values in that range.
const MIN_WHITE_COUNT: f32 = 100.0;

/// The paths of a capture and its references.
#[derive(Debug, Clone)]
pub struct CaptureFiles {
    /// The capture's header, data file or directory.
    pub capture: PathBuf,
    /// The white reference. If `None`, it is looked up in the capture's directory.
    pub white: Option<PathBuf>,
    /// The dark reference. If `None`, it is looked up in the capture's directory.
    pub dark: Option<PathBuf>,
}

impl CaptureFiles {
    /// Returns whether the header and the absence of references imply that `image` is reflectance.
    fn implies_reflectance(&self, image: &EnviReader) -> Result<bool> {
        let header = image.header();
        let has_explicit_reference = self.white.is_some() || self.dark.is_some();
        let Some(factor) = header.reflectance_scale_factor else {
            return Ok(header.data_type.is_float()
                && !has_explicit_reference
                && find_reference(image.files(), ReferenceKind::White).is_err());
        };
        // Some software writes the key into the header of every image, including raw ones.
        let white = self.open_reference(image, ReferenceKind::White);
        if white.is_ok_and(|white| white.header().reflectance_scale_factor == Some(factor)) {
            return Ok(false);
        }
        if has_explicit_reference {
            bail!(
                InvalidArgument,
                "it has `reflectance scale factor = {factor}`, so it is already calibrated, but a reference is named",
                "omit --white and --dark, or delete that key if the values are raw counts"
            );
        }
        Ok(true)
    }

    fn open_reference(&self, image: &EnviReader, kind: ReferenceKind) -> Result<EnviReader> {
        let explicit_path = match kind {
            ReferenceKind::White => &self.white,
            ReferenceKind::Dark => &self.dark,
        };
        match explicit_path {
            Some(path) => EnviReader::open(path),
            None => EnviReader::from_files(find_reference(image.files(), kind)?),
        }
    }
}

/// An ENVI image with its calibration. Reflectance is read as counts under a white reference of 1
/// and a dark reference of 0, so that the pipeline has no separate path for it.
pub struct CaptureImage {
    pub(super) reader: EnviReader,
    pub(super) sensor: Sensor,
    pub(super) references: References,
    /// The header and data paths of the image and its references.
    pub(super) paths: Vec<PathBuf>,
    is_reflectance: bool,
    empty_bands: Vec<Band>,
}

impl CaptureImage {
    /// Replaces a missing value in a pixel that has other values. It is a saturated count, so that
    /// the pixel remains in its kernel's area and is excluded from its spectrum.
    pub const MISSING_VALUE: f32 = 65_535.0;

    /// Opens `files`. The image is reflectance if `is_reflectance` is set, or if it is implied.
    pub fn open(files: &CaptureFiles, is_reflectance: bool) -> Result<Self> {
        let reader = EnviReader::open(&files.capture)?;
        let header_path = reader.files().header.clone();
        let open_image = || {
            reader.check_byte_order()?;
            if is_reflectance || files.implies_reflectance(&reader)? {
                Self::open_reflectance(reader)
            } else {
                Self::open_counts(reader, files)
            }
        };
        open_image().map_err(|error| error.at(header_path))
    }

    fn open_reflectance(mut reader: EnviReader) -> Result<Self> {
        let wavelengths = reader.require_wavelengths()?;
        let ImageSample { bright_level, empty_bands } = ImageSample::read(&mut reader)?;
        let header = reader.header();
        let factor = header.reflectance_scale_factor.unwrap_or(1.0);
        if let Some(level) = bright_level
            && !(MIN_BRIGHT_REFLECTANCE..=MAX_BRIGHT_REFLECTANCE).contains(&(level / factor))
        {
            bail!(
                InvalidInput,
                "it is read as reflectance, but its bright pixels are at {level}, where {factor} is 100%",
                "set `reflectance scale factor` in the header to the value of 100%, such as 100 or 10000; for raw counts, name the white reference with --white"
            );
        }
        let dark = Array2::zeros((header.band_count, header.sample_count));
        let mut white = &dark + 1.0;
        for band in &empty_bands {
            white.row_mut(band.0).fill(0.0);
        }
        let files = reader.files().clone();
        Ok(Self {
            sensor: Sensor {
                sample_count: header.sample_count,
                wavelengths,
                has_integer_counts: false,
                full_scale: Some(Self::MISSING_VALUE),
            },
            references: References { white, dark, source: files.header.clone() },
            paths: vec![files.header, files.data],
            is_reflectance: true,
            empty_bands,
            reader,
        })
    }

    fn open_counts(mut reader: EnviReader, files: &CaptureFiles) -> Result<Self> {
        let wavelengths = reader.require_wavelengths()?;
        let mut white = files.open_reference(&reader, ReferenceKind::White)?;
        let mut dark = files.open_reference(&reader, ReferenceKind::Dark)?;
        let bright_count = ImageSample::read(&mut reader)?.bright_level;
        let header = reader.header();
        let references = read_references(&mut white, &mut dark, header)?;
        if let Some(level) = bright_count.filter(|&level| level <= MAX_BRIGHT_REFLECTANCE)
            && header.data_type.is_float()
            && references.white.iter().any(|&count| count > MIN_WHITE_COUNT)
        {
            let cause = format!(
                "its bright pixels are at {level}, like reflectance, but its white reference {} holds counts",
                references.source.display()
            );
            let remedy = "pass --reflectance if it is already calibrated";
            return Err(Error::new(ErrorKind::InvalidInput, cause, remedy));
        }
        let sensor = Sensor {
            sample_count: header.sample_count,
            wavelengths,
            has_integer_counts: matches!(header.data_type, DataType::U8 | DataType::U16)
                && header.ignore_value.is_none(),
            full_scale: read_full_scale(header, &references),
        };
        check_references(&references, &sensor, bright_count.unwrap_or(0.0), [&white, &dark])?;
        let files = [&reader, &white, &dark].map(|reader| reader.files().clone());
        Ok(Self {
            paths: files.into_iter().flat_map(|files| [files.header, files.data]).collect(),
            is_reflectance: false,
            empty_bands: Vec::new(),
            sensor,
            references,
            reader,
        })
    }

    /// Returns the parsed header.
    pub fn header(&self) -> &EnviHeader {
        self.reader.header()
    }

    /// Returns the image's width, wavelengths and full scale.
    pub fn sensor(&self) -> &Sensor {
        &self.sensor
    }

    /// Returns whether the image is already calibrated.
    pub fn is_reflectance(&self) -> bool {
        self.is_reflectance
    }

    /// Returns the bands of a reflectance image that have no data. They are read as zero.
    pub fn empty_bands(&self) -> &[Band] {
        &self.empty_bands
    }

    pub(super) fn read_counts(
        &mut self,
        line_index: u64,
        bands: &[Band],
        counts: &mut RawSamples,
    ) -> Result<()> {
        match counts {
            RawSamples::U16(counts) => self.reader.read_line(line_index, bands, counts),
            RawSamples::F32(counts) => self.read_line(line_index, bands, counts),
        }
    }

    /// Fills the start of `output` with one row for each of `bands`. Reflectance is from 0 to 1.
    /// A pixel without data is NaN, and any other missing value is `MISSING_VALUE`.
    pub fn read_line(&mut self, line_index: u64, bands: &[Band], output: &mut [f32]) -> Result<()> {
        self.reader.read_line(line_index, bands, output)?;
        let header = self.reader.header();
        if !self.is_reflectance && header.ignore_value.is_none() {
            return Ok(());
        }
        let factor = header.reflectance_scale_factor.filter(|_| self.is_reflectance).unwrap_or(1.0);
        let mut has_data = vec![false; header.sample_count];
        let mut line = ArrayViewMut2::from_shape((bands.len(), header.sample_count), output)
            .expect("`output` holds a row for each band");
        for (band, mut row) in bands.iter().zip(line.rows_mut()) {
            if self.empty_bands.contains(band) {
                row.fill(0.0);
            }
            for (value, has_data) in row.iter_mut().zip(&mut has_data) {
                let is_missing = header.is_missing(*value);
                *has_data |= !is_missing && *value != 0.0;
                *value = if is_missing { Self::MISSING_VALUE } else { *value / factor };
            }
        }
        for (mut pixel, has_data) in line.columns_mut().into_iter().zip(has_data) {
            if !has_data {
                pixel.fill(f32::NAN);
            }
        }
        Ok(())
    }
}
