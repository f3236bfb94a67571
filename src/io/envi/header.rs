//! Parses ENVI headers, including the variations that vendors' software writes.

use std::collections::HashMap;
use std::path::Path;
use std::str::FromStr;

use seedsort_core::error::{Error, ErrorKind, Result, bail, check_range};
use seedsort_core::limits;
use seedsort_core::recipe::Scale;
use seedsort_core::units::Wavelength;
use serde::Serialize;

use super::camera_settings::{CameraSetting, parse_camera_settings};
use crate::file::read_text;
use crate::micrometres::{is_micrometre_magnitude, micrometres_to_nm};

/// The order of samples in the data file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Interleave {
    /// Band interleaved by line.
    Bil,
    /// Band interleaved by pixel.
    Bip,
    /// Band sequential.
    Bsq,
}

/// The sample type in the data file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DataType {
    /// ENVI data type 1.
    U8,
    /// ENVI data type 2.
    I16,
    /// ENVI data type 3.
    I32,
    /// ENVI data type 4.
    F32,
    /// ENVI data type 5.
    F64,
    /// ENVI data type 12.
    U16,
    /// ENVI data type 13.
    U32,
    /// ENVI data type 14.
    I64,
    /// ENVI data type 15.
    U64,
}

impl DataType {
    fn from_code(code: u64) -> Result<Self> {
        Ok(match code {
            1 => Self::U8,
            2 => Self::I16,
            3 => Self::I32,
            4 => Self::F32,
            5 => Self::F64,
            12 => Self::U16,
            13 => Self::U32,
            14 => Self::I64,
            15 => Self::U64,
            _ => bail!(
                InvalidInput,
                "data type {code} is complex or unknown",
                "save the capture as integers or floats (data type 1 to 5, or 12 to 15)"
            ),
        })
    }

    /// Returns whether samples are floating-point numbers.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Returns the size of one sample.
    pub(crate) fn size_bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }
}

/// Consecutive pixels of a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PixelSpan {
    /// The index of the first pixel.
    pub first_pixel: usize,
    /// The number of pixels.
    pub pixel_count: usize,
}

/// The validated fields of an ENVI header.
#[derive(Debug, Clone)]
pub struct EnviHeader {
    /// `samples`: the number of pixels in a line.
    pub sample_count: usize,
    /// `lines`: the number of scan lines.
    pub line_count: u64,
    /// `bands`: the number of spectral bands.
    pub band_count: usize,
    /// The order of samples in the data file.
    pub interleave: Interleave,
    /// The sample type in the data file.
    pub data_type: DataType,
    /// Whether `byte order` is 1.
    pub big_endian: bool,
    /// `header offset`: the number of bytes before the first sample in the data file.
    pub(crate) offset_bytes: u64,
    /// The wavelength of each band. `None` if the header lists none, or lists band indices.
    pub wavelengths: Option<Vec<Wavelength>>,
    /// The exposure and gain, under each key that states one.
    pub camera_settings: Vec<CameraSetting>,
    /// `reflectance scale factor`: the value of a reflectance of 100%.
    pub reflectance_scale_factor: Option<f32>,
    /// `data ignore value`: the value of a sample that has no data.
    pub ignore_value: Option<f32>,
    /// The pixel size across and along the belt, if `pixel size` is in millimetres.
    pub scale: Option<Scale>,
    /// seedsort's `white strip` extension: the pixels that show a white strip.
    pub white_strip: Option<PixelSpan>,
    /// The count at which a pixel is saturated.
    pub ceiling: Option<f32>,
    /// The number of significant bits in a count, from 1 to 32.
    pub bit_depth: Option<u8>,
}

impl EnviHeader {
    /// Reads and parses the header file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path, limits::MAX_HEADER_BYTES)?).map_err(|error| error.at(path))
    }

    /// Parses header text. Fails if a required field is missing or out of range.
    pub fn parse(text: &str) -> Result<Self> {
        let fields = HeaderFields::parse(text)?;
        let require_size = |key: &str, max_size: usize| -> Result<usize> {
            let size = fields.require_integer(key)?;
            check_range(key, size, 1, max_size as u64)?;
            Ok(usize::try_from(size).expect("within a usize limit"))
        };
        let sample_count = require_size("samples", limits::MAX_SAMPLES)?;
        let band_count = require_size("bands", limits::MAX_BANDS)?;
        check_range("samples x bands", sample_count * band_count, 1, limits::MAX_LINE_ELEMENTS)?;
        let line_count = fields.require_integer("lines")?;
        check_range("lines", line_count, 1, u64::from(u32::MAX))?;
        fields.check_no_padding_or_compression()?;
        let interleave = match fields.get("interleave")?.map(str::to_lowercase).as_deref() {
            Some("bil") => Interleave::Bil,
            Some("bip") => Interleave::Bip,
            Some("bsq") => Interleave::Bsq,
            Some(other) => {
                bail!(InvalidInput, "interleave is `{other}`", "set it to bil, bip or bsq")
            }
            None => bail!(
                InvalidInput,
                "it has no `interleave`, so the order of the data is unknown",
                "add `interleave = bil`, bip or bsq; line cameras write bil"
            ),
        };
        let byte_order = fields.parse_integer("byte order")?.unwrap_or(0);
        check_range("byte order", byte_order, 0, 1)?;
        let data_type = DataType::from_code(fields.require_integer("data type")?)?;
        // Integers cannot hold reflectance at a factor of 1, which some software writes by default.
        let reflectance_scale_factor = fields
            .parse_float("reflectance scale factor")?
            .filter(|&factor| factor > if data_type.is_float() { 0.0 } else { 1.0 });
        Ok(Self {
            sample_count,
            line_count,
            band_count,
            interleave,
            data_type,
            big_endian: byte_order == 1,
            offset_bytes: fields.parse_integer("header offset")?.unwrap_or(0),
            wavelengths: fields.parse_wavelengths(band_count)?,
            camera_settings: parse_camera_settings(text),
            reflectance_scale_factor,
            ignore_value: fields.parse_float("data ignore value")?,
            scale: fields.get_unambiguous("pixel size").and_then(parse_pixel_size),
            white_strip: fields.get_unambiguous("white strip").and_then(parse_pixel_span),
            ceiling: fields
                .parse_optional("ceiling")
                .filter(|&count: &f32| count.is_finite() && count > 0.0),
            bit_depth: fields.parse_optional("bit depth").filter(|bits| (1..=32).contains(bits)),
        })
    }

    /// Returns whether `value` is not finite or is `ignore_value`. Zero is never missing, because
    /// it is also a valid value of a dark band.
    pub fn is_missing(&self, value: f32) -> bool {
        !value.is_finite() || (value != 0.0 && Some(value) == self.ignore_value)
    }

    /// Returns the minimum size of the data file, including `offset_bytes`.
    pub fn file_bytes(&self) -> u64 {
        let line_bytes = self.sample_count * self.band_count * self.data_type.size_bytes();
        (self.line_count * line_bytes as u64).saturating_add(self.offset_bytes)
    }
}

/// Parses `FIRST, COUNT`.
fn parse_pixel_span(text: &str) -> Option<PixelSpan> {
    let (first_pixel, pixel_count) = text.split_once(',')?;
    Some(PixelSpan {
        first_pixel: first_pixel.trim().parse().ok()?,
        pixel_count: pixel_count.trim().parse().ok()?,
    })
}

/// Parses `ACROSS, ALONG, units=Millimeters`. Returns `None` for any other unit.
fn parse_pixel_size(text: &str) -> Option<Scale> {
    let [pixel_mm, line_mm, units] = text.split(',').map(str::trim).collect::<Vec<_>>()[..] else {
        return None;
    };
    if normalize_key(units) != "unitsmillimeters" {
        return None;
    }
    Some(Scale { pixel_mm: pixel_mm.parse().ok()?, line_mm: line_mm.parse().ok()? })
}

/// All values of each normalised key, without braces.
struct HeaderFields(HashMap<String, Vec<String>>);

/// Normalises `key`, so that `Header Offset`, `header_offset` and `headeroffset` are equal.
pub(super) fn normalize_key(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

impl HeaderFields {
    fn parse(text: &str) -> Result<Self> {
        let mut lines = text
            .split(['\n', '\r'])
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with(';'))
            .peekable();
        if !lines.next().is_some_and(|first| first.to_uppercase().starts_with("ENVI")) {
            bail!(
                InvalidInput,
                "it is not an ENVI header, which starts with `ENVI` (ESRI's .hdr is another format)",
                "export the capture as ENVI"
            );
        }
        let mut fields: HashMap<String, Vec<String>> = HashMap::new();
        while let Some(line) = lines.next() {
            let Some((key, mut value)) = line.split_once('=') else { continue };
            value = value.trim();
            if value.is_empty() {
                value = lines.next_if(|next| next.starts_with('{')).unwrap_or_default();
            }
            let value = match value.strip_prefix('{') {
                Some(start) => read_braced_value(key.trim(), start, &mut lines)?,
                None => value.split(';').next().unwrap_or_default().to_owned(),
            };
            fields.entry(normalize_key(key)).or_default().push(value.trim().to_owned());
        }
        Ok(Self(fields))
    }

    /// Returns the value of `key`. Fails if it is given twice with different values.
    fn get(&self, key: &str) -> Result<Option<&str>> {
        let Some(values) = self.0.get(&normalize_key(key)) else { return Ok(None) };
        if values.iter().any(|value| !value.eq_ignore_ascii_case(&values[0])) {
            bail!(
                InvalidInput,
                "`{key}` is given twice, with different values",
                "delete the wrong one"
            );
        }
        Ok(Some(&values[0]))
    }

    fn parse_integer(&self, key: &str) -> Result<Option<u64>> {
        let Some(text) = self.get(key)? else { return Ok(None) };
        match text.parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) => bail!(InvalidInput, "{key} is `{text}`", "set it to a non-negative integer"),
        }
    }

    /// Parses the value of `key`. An empty value or `none` is the same as an absent key.
    fn parse_float(&self, key: &str) -> Result<Option<f32>> {
        let is_set = |text: &&str| !text.is_empty() && !text.eq_ignore_ascii_case("none");
        let Some(text) = self.get(key)?.filter(is_set) else { return Ok(None) };
        match text.parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) => bail!(InvalidInput, "`{key}` is `{text}`", "set it to one number"),
        }
    }

    /// Returns the value of `key`, or `None` if it is absent or has conflicting values.
    fn get_unambiguous(&self, key: &str) -> Option<&str> {
        self.get(key).ok()?
    }

    /// Parses the value of `key`. Returns `None` if it is absent, ambiguous or malformed.
    fn parse_optional<T: FromStr>(&self, key: &str) -> Option<T> {
        self.get_unambiguous(key)?.parse().ok()
    }

    fn require_integer(&self, key: &str) -> Result<u64> {
        self.parse_integer(key)?.ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidInput,
                format!("it has no `{key}`"),
                "add it, or export the capture again",
            )
        })
    }

    fn check_no_padding_or_compression(&self) -> Result<()> {
        for key in ["file compression", "major frame offsets", "minor frame offsets"] {
            if self.get(key)?.is_some_and(|value| value.contains(|c| ('1'..='9').contains(&c))) {
                bail!(
                    InvalidInput,
                    "it uses `{key}`",
                    "export the capture as plain, uncompressed ENVI"
                );
            }
        }
        Ok(())
    }

    fn parse_wavelengths(&self, band_count: usize) -> Result<Option<Vec<Wavelength>>> {
        let list = self.get("wavelength")?.unwrap_or_default();
        let mut values = Vec::new();
        for item in list.split(|c: char| c == ',' || c.is_whitespace()).filter(|i| !i.is_empty()) {
            match item.parse::<f64>() {
                Ok(value) if value.is_finite() => values.push(value),
                _ => bail!(
                    InvalidInput,
                    "the wavelength list holds `{item}`",
                    "list numbers, with commas"
                ),
            }
        }
        let wavelength_count = values.len();
        if wavelength_count == 0 {
            return Ok(None);
        }
        if wavelength_count != band_count {
            bail!(
                InvalidInput,
                "it lists {wavelength_count} wavelengths for {band_count} bands",
                "list one wavelength for each band, with a point for decimals"
            );
        }
        let units = self.get("wavelength units")?.unwrap_or_default();
        let to_nm: fn(f64) -> f64 = match normalize_key(units).as_str() {
            "index" => return Ok(None),
            "wavenumber" => |per_cm| 1e7 / per_cm,
            "angstroms" => |angstroms| angstroms / 10.0,
            "millimeters" | "mm" | "centimeters" | "cm" | "meters" | "ghz" | "mhz" => {
                bail!(
                    InvalidInput,
                    "its wavelengths are in {units}",
                    "list them in nanometres or micrometres"
                )
            }
            // The magnitude is more reliable than the label, which is often missing or `Unknown`.
            _ if values.iter().copied().all(is_micrometre_magnitude) => micrometres_to_nm,
            _ => |nm| nm,
        };
        if let Some(value) = values.iter().find(|&&value| !to_nm(value).is_finite()) {
            bail!(
                InvalidInput,
                "the wavelength list holds {value:e}, which is not a valid wavelength",
                "correct it"
            );
        }
        Ok(Some(values.into_iter().map(|value| Wavelength(to_nm(value))).collect()))
    }
}

/// Returns the text up to the matching closing brace, consuming `remaining_lines` as needed.
fn read_braced_value<'a>(
    key: &str,
    start: &'a str,
    remaining_lines: impl Iterator<Item = &'a str>,
) -> Result<String> {
    let mut value = String::new();
    let mut depth = 1;
    for line in std::iter::once(start).chain(remaining_lines) {
        for c in line.chars() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            if depth == 0 {
                return Ok(value);
            }
            value.push(c);
        }
        value.push('\n');
    }
    bail!(
        InvalidInput,
        "the `{{` after `{key}` is never closed",
        "add the `}}`, or copy the header again"
    )
}
