use std::fs;

use az::Az;
use fastrand::Rng;
use seedsort_core::error::{ErrorKind, Result};
use seedsort_core::units::Wavelength;

use super::bands::detect_band_columns;
use super::number_format::{DecimalSeparator, NumberFormat};
use super::*;

/// A locale's way to write numbers.
#[derive(Debug, Clone, Copy)]
struct Convention {
    decimal: DecimalSeparator,
    grouping: &'static str,
}

const CONVENTIONS: [Convention; 6] = [
    Convention { decimal: DecimalSeparator::Point, grouping: "" },
    Convention { decimal: DecimalSeparator::Point, grouping: "," },
    Convention { decimal: DecimalSeparator::Point, grouping: "'" },
    Convention { decimal: DecimalSeparator::Comma, grouping: "" },
    Convention { decimal: DecimalSeparator::Comma, grouping: "." },
    Convention { decimal: DecimalSeparator::Comma, grouping: "\u{a0}" },
];

impl Convention {
    /// Formats `hundredths / 100` with two decimals.
    fn format_number(self, hundredths: i32) -> String {
        let mut digits = (hundredths.abs() / 100).to_string();
        for index in (1..digits.len()).rev().skip(2).step_by(3) {
            digits.insert_str(index, self.grouping);
        }
        let sign = if hundredths < 0 { "-" } else { "" };
        let decimal = if self.decimal == DecimalSeparator::Point { '.' } else { ',' };
        format!("{sign}{digits}{decimal}{:02}", hundredths.abs() % 100)
    }
}

fn generate_hundredths(rng: &mut Rng) -> i32 {
    let limit = 10_i32.pow(rng.u32(1..10));
    rng.i32(-limit..limit)
}

pub(super) fn read_spectra(text: impl AsRef<[u8]>) -> Result<Spectra> {
    read_with_options(text, &TableOptions::default(), &BandOptions::default())
}

pub(super) fn read_with_options(
    text: impl AsRef<[u8]>,
    table_options: &TableOptions,
    band_options: &BandOptions,
) -> Result<Spectra> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("table.csv");
    fs::write(&path, text).unwrap();
    Spectra::read(&path, table_options, band_options, &[])
}

#[test]
fn a_number_parses_to_the_same_value_in_every_convention() {
    for seed in 0..500 {
        let hundredths = generate_hundredths(&mut Rng::with_seed(seed));
        let expected = Some(f64::from(hundredths) / 100.0);
        for convention in CONVENTIONS {
            let text = convention.format_number(hundredths);
            let context = format!("seed {seed}, `{text}`");
            assert_eq!(NumberFormat(convention.decimal).parse(&text), expected, "{context}");
            assert_eq!(NumberFormat::parse_standalone(&text), expected, "{context}");
        }
    }
}

#[test]
fn misgrouped_and_non_finite_numbers_are_rejected() {
    for text in ["", "1,5", "1,2345", "1 2", "1.2.3", "nan", "inf", "1e999"] {
        assert_eq!(NumberFormat(DecimalSeparator::Point).parse(text), None, "`{text}`");
    }
}

#[test]
fn a_table_has_the_same_values_with_every_delimiter_and_convention() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let wavelength_hundredths: Vec<_> =
            (0..rng.i32(2..8)).map(|band| 95_025 + 2_550 * band).collect();
        let rows: Vec<Vec<_>> = (0..rng.usize(1..6))
            .map(|_| wavelength_hundredths.iter().map(|_| generate_hundredths(&mut rng)).collect())
            .collect();
        let to_value = |&hundredths: &i32| f64::from(hundredths) / 100.0;
        let expected_wavelengths: Vec<_> =
            wavelength_hundredths.iter().map(to_value).map(Wavelength).collect();
        let expected_values: Vec<f32> =
            rows.iter().flatten().map(|value| to_value(value).az()).collect();
        for delimiter in *b",;\t|" {
            for convention in CONVENTIONS {
                let mut writer =
                    csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
                let mut write_row = |label: &str, numbers: &[i32]| {
                    writer.write_field(label).unwrap();
                    writer
                        .write_record(
                            numbers.iter().map(|&number| convention.format_number(number)),
                        )
                        .unwrap();
                };
                write_row("class", &wavelength_hundredths);
                for row in &rows {
                    write_row("sound", row);
                }
                let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
                let context = format!("seed {seed}:\n{text}");
                let spectra = read_spectra(&text).expect(&context);
                assert_eq!(spectra.wavelengths, expected_wavelengths, "{context}");
                assert_eq!(spectra.values.as_slice().unwrap(), expected_values, "{context}");
                assert_eq!(spectra.non_band_columns, [0], "{context}");
            }
        }
    }
}

#[test]
fn conflicting_or_ambiguous_decimal_separators_are_rejected() {
    for rows in ["0.5\t0.6\n0,5\t0,6", "1,234\t2,345\n3,456\t4,567"] {
        let error = read_spectra(format!("950\t960\n{rows}")).err().expect(rows);
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
    // One unambiguous cell resolves the others.
    let spectra = read_spectra("950\t960\n1,250\t2,500\n3,750\t0,5").unwrap();
    assert_eq!(spectra.values.as_slice().unwrap(), [1.25, 2.5, 3.75, 0.5]);
}

#[test]
fn band_names_are_converted_to_nanometres() {
    for names in [
        ["800", "1250"],
        ["X800.0", "X1250.0"],
        ["800 nm", "1,250 nm"],
        ["0.8", "1.25"],
        ["12500 cm-1", "8000 cm-1"],
        ["12,500 cm-1", "8,000 cm-1"],
    ] {
        let bands = detect_band_columns(&names.map(String::from));
        let actual: Vec<_> = bands.iter().map(|band| band.wavelength).collect();
        assert_eq!(actual, [Wavelength(800.0), Wavelength(1250.0)], "{names:?}");
    }
}
