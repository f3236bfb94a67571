//! Label masks: PNG images of a capture's size, next to its header, that mark defects.

use std::fs;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use ndarray::{Array2, ArrayView2, s};
use seedsort_core::error::{Error, ErrorKind, PathContext, Result, bail, check_range};
use seedsort_core::limits;
use seedsort_core::paths::get_parent_directory;

use crate::file::{ParseContext, has_extension, read_bounded};

const BLACK: u64 = 0;
const WHITE: u64 = 0xff_ffff;

/// The class of each pixel of a capture, merged from its mask images.
pub struct Mask {
    classes: Vec<String>,
    /// Lines x samples: 0 where unlabelled, and otherwise the class index + 1.
    labels: Array2<u8>,
}

/// One mask image of a capture.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct MaskFile {
    path: PathBuf,
    /// `CLASS` in `NAME.mask.CLASS.png`. Without it, each colour is a class.
    class: Option<String>,
}

/// Finds `NAME.mask.png` and each `NAME.mask.CLASS.png`, in name order.
pub fn find_mask_files(header: &Path) -> Result<Vec<MaskFile>> {
    let directory = get_parent_directory(header);
    let mut files = Vec::new();
    let stems = [header.with_extension(""), header.with_extension("").with_extension("")];
    let matches_stem = |name: &str| {
        stems
            .iter()
            .any(|stem| stem.file_name().is_some_and(|stem| stem.eq_ignore_ascii_case(name)))
    };
    for entry in fs::read_dir(directory).with_read_context(directory)? {
        let path = entry.with_read_context(directory)?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let Some(marker_index) = name
            .to_ascii_lowercase()
            .rfind(".mask.")
            .filter(|&marker_index| matches_stem(&name[..marker_index]))
        else {
            continue;
        };
        if !has_extension(&path, "png") {
            tracing::warn!("{} is not read: a mask must be a PNG image", path.display());
            continue;
        }
        let suffix = &name[marker_index + ".mask.".len()..];
        let class = suffix.rsplit_once('.').map(|(class, _)| class.to_owned());
        files.push(MaskFile { path, class });
    }
    files.sort();
    Ok(files)
}

impl Mask {
    /// Loads the capture's masks, or returns `None` if it has none. `size` is (lines, samples).
    pub fn load_for_header(header: &Path, size: (usize, usize)) -> Result<Option<Self>> {
        let mut mask = None;
        for MaskFile { path, class } in find_mask_files(header)? {
            let make_empty_mask = || Self { classes: Vec::new(), labels: Array2::zeros(size) };
            mask.get_or_insert_with(make_empty_mask)
                .add_image(&path, class)
                .map_err(|error| error.at(&path))?;
        }
        Ok(mask)
    }

    fn add_image(&mut self, path: &Path, class: Option<String>) -> Result<()> {
        let image = MaskImage::read(path, self.labels.dim())?;
        let background = image.detect_background();
        let mut cached_label = None;
        for (label, colour) in self.labels.iter_mut().zip(image.iter_colours()) {
            let Some(colour) = colour.filter(|_| colour != background) else { continue };
            if cached_label.is_none_or(|(cached_colour, _)| cached_colour != colour) {
                let name = class.clone().unwrap_or_else(|| get_class_name(colour));
                cached_label = Some((colour, intern_class(&mut self.classes, name)?));
            }
            *label = cached_label.map_or(0, |(_, label)| label);
        }
        Ok(())
    }

    /// Returns the most frequent class under `kernel_mask`, placed at (`top`, `left`), and its
    /// pixel count. Returns `None` if none of those pixels is labelled.
    pub fn find_dominant_class(
        &self,
        [top, left]: [usize; 2],
        kernel_mask: ArrayView2<'_, bool>,
    ) -> Option<(&str, usize)> {
        let labels = self.labels.slice(s![top.., left..]);
        let mut counts = [0; limits::MAX_MASK_CLASSES + 1];
        for (position, _) in kernel_mask.indexed_iter().filter(|(_, is_inside)| **is_inside) {
            counts[usize::from(labels.get(position).copied().unwrap_or(0))] += 1;
        }
        let class_counts =
            self.classes.iter().zip(&counts[1..]).map(|(class, &count)| (class.as_str(), count));
        class_counts.filter(|&(_, count)| count > 0).max_by_key(|&(_, count)| count)
    }
}

/// A decoded PNG image, with any palette expanded.
struct MaskImage {
    bytes: Vec<u8>,
    pixel_count: usize,
    channel_count: usize,
    channel_bytes: usize,
}

impl MaskImage {
    /// Decodes the image at `path`. Fails unless it has the capture's size.
    fn read(path: &Path, (line_count, sample_count): (usize, usize)) -> Result<Self> {
        let limits = png::Limits { bytes: limits::MAX_MASK_BYTES };
        let file_bytes = read_bounded(path, limits.bytes as u64)?;
        let mut decoder = png::Decoder::new_with_limits(Cursor::new(file_bytes), limits);
        decoder.set_transformations(png::Transformations::EXPAND);
        let mut reader = decoder.read_info().with_parse_context(path)?;
        let (width, height) = reader.info().size();
        if (height as usize, width as usize) != (line_count, sample_count) {
            bail!(
                InvalidInput,
                "it is {width} x {height} pixels, and the capture has {sample_count} samples x {line_count} lines",
                "save it at the capture's size, with a row for each line"
            );
        }
        let size = reader.output_buffer_size().unwrap_or(usize::MAX);
        check_range("the size of a mask in memory, in bytes,", size, 1, limits::MAX_MASK_BYTES)?;
        let mut bytes = vec![0; size];
        let frame = reader.next_frame(&mut bytes).with_parse_context(path)?;
        Ok(Self {
            bytes,
            pixel_count: line_count * sample_count,
            channel_count: frame.color_type.samples(),
            channel_bytes: frame.bit_depth as usize / 8,
        })
    }

    /// Returns each pixel's colour as 0xrrggbb, or `None` if it is transparent.
    fn iter_colours(&self) -> impl Iterator<Item = Option<u64>> {
        let pixels = self.bytes.chunks_exact(self.channel_count * self.channel_bytes);
        pixels.map(|pixel| self.decode_colour(pixel))
    }

    fn decode_colour(&self, pixel: &[u8]) -> Option<u64> {
        let colour_channel_count = if self.channel_count < 3 { 1 } else { 3 };
        let (colour_bytes, alpha) = pixel.split_at(self.channel_bytes * colour_channel_count);
        let read_channel = |channel_index: usize| {
            let start = channel_index * self.channel_bytes % colour_bytes.len();
            let value = parse_big_endian(&colour_bytes[start..][..self.channel_bytes]);
            // 16-bit values up to 255 are not scaled.
            if value > 255 { value >> 8 } else { value }
        };
        let [red, green, blue] = [0, 1, 2].map(read_channel);
        (alpha.is_empty() || parse_big_endian(alpha) > 0).then_some(red << 16 | green << 8 | blue)
    }

    /// Returns the colour of unlabelled pixels, or `None` if they are transparent.
    fn detect_background(&self) -> Option<u64> {
        if self.iter_colours().any(|colour| colour.is_none()) {
            return None;
        }
        let white_count = self.iter_colours().filter(|&colour| colour == Some(WHITE)).count();
        let is_mostly_white = 2 * white_count > self.pixel_count && white_count < self.pixel_count;
        Some(if is_mostly_white { WHITE } else { BLACK })
    }
}

fn parse_big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

fn get_class_name(colour: u64) -> String {
    match colour & 255 {
        _ if colour == WHITE || colour == BLACK => "defect".to_owned(),
        grey if colour == grey * 0x01_0101 => format!("defect-{grey}"),
        _ => format!("defect-{colour:06x}"),
    }
}

fn intern_class(classes: &mut Vec<String>, name: String) -> Result<u8> {
    let index = classes.iter().position(|class| *class == name).unwrap_or(classes.len());
    if index == limits::MAX_MASK_CLASSES {
        let remedy = "paint with hard edges, or save one NAME.mask.CLASS.png for each class";
        return Err(Error::new(
            ErrorKind::InvalidInput,
            format!("it has more than {index} colours"),
            remedy,
        ));
    } else if index == classes.len() {
        classes.push(name);
    }
    Ok(az::cast(index + 1))
}
