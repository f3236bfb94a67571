use std::fs;

use az::Az;
use fastrand::Rng;
use ndarray::{Array2, Array3};
use seedsort_core::error::ErrorKind;
use seedsort_core::units::{Band, Wavelength};
use tempfile::tempdir;

use super::*;
use crate::atomic_write::AtomicDirectory;

const VALID_HEADER: &str = "ENVI\ndescription = {a {nested} text}\nsamples = 4\nlines = 3\n\
    bands = 2\nheader offset = 0\ndata type = 12\ninterleave = bil\nbyte order = 0\n\
    pixel size = {0.5, 0.25, units=Millimeters}\nwhite strip = {1, 2}\nceiling = 4095\n\
    bit depth = 12\nwavelength units = Nanometers\nwavelength = {950.5,\n1001}\n";

#[test]
fn a_written_capture_reads_back_unchanged() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let parent = tempdir().unwrap();
        let path = parent.path().join("lot");
        let sample_count = rng.usize(1..9);
        let line_count = rng.usize(1..5);
        let wavelengths: Vec<_> =
            (0..rng.usize(1..9)).map(|_| Wavelength(400.0 + 2e3 * rng.f64())).collect();
        let line_length = sample_count * wavelengths.len();
        let counts: Vec<u16> = (0..line_count * line_length).map(|_| rng.u16(..)).collect();
        let pixel_mm = rng.f64();
        let line_mm = rng.f64();
        let strip = PixelSpan { first_pixel: rng.usize(..50), pixel_count: rng.usize(1..50) };
        let full_scale = rng.bool().then(|| f32::from(rng.u16(1..)));

        let reference = Array2::ones((wavelengths.len(), sample_count));
        let directory = AtomicDirectory::create(&path).unwrap();
        let mut writer =
            CaptureWriter::create(directory, "lot", &wavelengths, [&reference; 2]).unwrap();
        writer.white_strip = Some(strip.first_pixel..strip.first_pixel + strip.pixel_count);
        writer.full_scale = full_scale;
        writer.line_writer.write_lines(&counts).unwrap();
        writer.finish("lines = 99; not a field", pixel_mm, line_mm).unwrap();

        let mut reader = EnviReader::open(&path).unwrap();
        let header = reader.header();
        assert_eq!(header.sample_count, sample_count, "seed {seed}");
        assert_eq!(header.line_count, line_count as u64, "seed {seed}");
        assert_eq!(header.wavelengths.as_ref(), Some(&wavelengths), "seed {seed}");
        assert_eq!(header.white_strip, Some(strip), "seed {seed}");
        assert_eq!(header.ceiling, full_scale, "seed {seed}");
        let scale = header.scale.unwrap();
        assert_eq!([scale.pixel_mm, scale.line_mm], [pixel_mm, line_mm], "seed {seed}");
        let bands: Vec<_> = (0..wavelengths.len()).map(Band).collect();
        for (line, expected) in (0..).zip(counts.chunks(line_length)) {
            let mut actual = vec![0_u16; line_length];
            reader.read_line(line, &bands, &mut actual).unwrap();
            assert_eq!(actual, expected, "seed {seed}");
        }
    }
}

#[test]
fn micrometres_are_recognized_under_any_label() {
    for units in ["Micrometers", "Unknown", "Nanometers"] {
        let text =
            VALID_HEADER.replace("Nanometers", units).replace("950.5,\n1001", "0.9505, 1.001");
        let wavelengths = EnviHeader::parse(&text).unwrap().wavelengths.unwrap();
        assert_eq!(wavelengths, [Wavelength(950.5), Wavelength(1001.0)], "{units}");
    }
}

#[test]
fn a_mutated_header_is_rejected_or_consistent() {
    const INSERTIONS: [&str; 14] = [
        "",
        "{",
        "}",
        "=",
        "\n",
        ";",
        ",",
        "-",
        "0",
        "99999999999",
        "e999",
        "nan",
        "\u{b5}",
        "\nbands = 3\n",
    ];
    let mut accepted_count = 0;
    for seed in 0..1_000 {
        let mut rng = Rng::with_seed(seed);
        let mut characters: Vec<_> = VALID_HEADER.chars().collect();
        for _ in 0..rng.usize(1..4) {
            let start = rng.usize(..characters.len());
            let end = characters.len().min(start + rng.usize(..4));
            characters.splice(start..end, rng.choice(INSERTIONS).unwrap().chars());
        }
        let text = String::from_iter(characters);
        let result = std::panic::catch_unwind(|| EnviHeader::parse(&text).ok());
        let Some(header) = result.unwrap_or_else(|_| panic!("seed {seed}")) else { continue };
        accepted_count += 1;
        assert!(header.file_bytes() > header.offset_bytes, "seed {seed}");
        if let Some(wavelengths) = header.wavelengths {
            assert_eq!(wavelengths.len(), header.band_count, "seed {seed}");
            assert!(wavelengths.iter().all(|wavelength| wavelength.0.is_finite()), "seed {seed}");
        }
    }
    assert!((100..900).contains(&accepted_count), "{accepted_count} headers were accepted");
}

/// Returns a random sample of the ENVI data type `code`, and its little-endian bytes.
fn generate_sample(code: u8, rng: &mut Rng) -> (f64, Vec<u8>) {
    macro_rules! encode {
        ($value:expr) => {{
            let value = $value;
            (value.az::<f64>(), value.to_le_bytes().to_vec())
        }};
    }
    match code {
        1 => encode!(rng.u8(..)),
        2 => encode!(rng.i16(..)),
        3 => encode!(rng.i32(..)),
        4 => encode!(rng.f32() - 0.5),
        5 => encode!(rng.f64() - 0.5),
        12 => encode!(rng.u16(..)),
        13 => encode!(rng.u32(..)),
        14 => encode!(rng.i64(..)),
        15 => encode!(rng.u64(..)),
        _ => unreachable!("data type {code}"),
    }
}

/// Writes a random image in one format, and reads a random selection of bands from each line.
fn assert_format_is_read(seed: u64, interleave: &str, code: u8, byte_order: u8) {
    let context = format!("seed {seed}, {interleave}, data type {code}, byte order {byte_order}");
    let mut rng = Rng::with_seed(seed);
    let [line_count, band_count, sample_count] = [(); 3].map(|()| rng.usize(1..6));
    let offset_bytes = rng.usize(..8);
    let cube = Array3::from_shape_simple_fn((line_count, band_count, sample_count), || {
        generate_sample(code, &mut rng)
    });
    let axis_order = match interleave {
        "bil" => [0, 1, 2],
        "bip" => [0, 2, 1],
        _ => [1, 0, 2],
    };
    let mut data = vec![0xff; offset_bytes];
    for (_, bytes) in cube.view().permuted_axes(axis_order) {
        if byte_order == 1 { data.extend(bytes.iter().rev()) } else { data.extend(bytes) }
    }
    let directory = tempdir().unwrap();
    let header = format!(
        "ENVI\nsamples = {sample_count}\nlines = {line_count}\nbands = {band_count}\n\
         header offset = {offset_bytes}\ndata type = {code}\ninterleave = {interleave}\n\
         byte order = {byte_order}\n"
    );
    fs::write(directory.path().join("image.hdr"), header).unwrap();
    fs::write(directory.path().join("image.raw"), &data).unwrap();

    let mut reader = EnviReader::open(directory.path()).unwrap();
    for line in (0..line_count).rev() {
        let bands: Vec<_> = (0..rng.usize(1..7)).map(|_| Band(rng.usize(..band_count))).collect();
        let expected: Vec<f64> = bands
            .iter()
            .flat_map(|&Band(band)| cube.slice(ndarray::s![line, band, ..]))
            .map(|&(value, _)| value)
            .collect();
        let mut floats = vec![0.0; expected.len()];
        reader.read_line(line as u64, &bands, &mut floats).unwrap();
        assert_eq!(floats, expected, "{context}");
        let mut counts = vec![0_u16; expected.len()];
        reader.read_line(line as u64, &bands, &mut counts).unwrap();
        let expected_counts = expected.iter().map(|value| value.clamp(0.0, 65_535.0).az::<u16>());
        assert!(expected_counts.eq(counts), "{context}");
    }

    fs::write(directory.path().join("image.raw"), &data[1..]).unwrap();
    let error = EnviReader::open(directory.path()).err().expect(&context);
    assert_eq!(error.kind(), ErrorKind::InvalidInput, "{context}");
}

#[test]
fn every_interleave_data_type_and_byte_order_is_read() {
    let mut seeds = 0..;
    for interleave in ["bil", "bip", "bsq"] {
        for code in [1, 2, 3, 4, 5, 12, 13, 14, 15] {
            for byte_order in [0, 1] {
                for seed in seeds.by_ref().take(3) {
                    assert_format_is_read(seed, interleave, code, byte_order);
                }
            }
        }
    }
}
