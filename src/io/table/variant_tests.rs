//! Encodings, orientations, band families, units and unsupported formats.

use seedsort_core::error::Result;

use super::tests::{read_spectra, read_with_options};
use super::*;

fn read_with_bands(text: &str, band_options: BandOptions) -> Result<Spectra> {
    read_with_options(text, &TableOptions::default(), &band_options)
}

#[track_caller]
fn assert_error_contains<T>(result: Result<T>, expected: &str) {
    let message = result.err().expect("expected an error").to_string();
    assert!(message.contains(expected), "{message}");
}

fn list_wavelengths(spectra: &Spectra) -> Vec<f64> {
    spectra.wavelengths.iter().map(|wavelength| wavelength.0).collect()
}

fn read_classes(spectra: &Spectra) -> Result<Vec<String>> {
    Ok(CategoricalColumn::read(&spectra.table, 0, &[0, 1])?.categories)
}

#[test]
fn legacy_encodings_need_the_option_only_for_cells_that_are_used() {
    for (label, classes) in [
        ("gbk", ["正常", "破损"]),
        ("shift_jis", ["正常", "破損"]),
        ("windows-1251", ["бито", "цело"]),
        ("latin1", ["cassé", "sain"]),
    ] {
        let text = format!("class,950,960\n{},0.1,0.2\n{},0.3,0.4\n", classes[0], classes[1]);
        let bytes = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap().encode(&text).0;
        let spectra = read_spectra(&bytes).unwrap();
        assert_error_contains(read_classes(&spectra), "--encoding");
        assert_error_contains(spectra.table.check_columns_decoded([0]), "row 2, column `class`");
        let options = TableOptions { sheet: None, encoding: label.parse().unwrap() };
        for bytes in [&bytes, format!("\u{feff}{text}").as_bytes()] {
            let spectra = read_with_options(bytes, &options, &BandOptions::default()).unwrap();
            assert_eq!(read_classes(&spectra).unwrap(), classes, "{label}");
        }
    }
}

#[test]
fn undecodable_names_numbers_and_utf16_without_a_mark_name_the_option() {
    let utf16: Vec<_> = "950,960\n1,2\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [&utf16[..], b"950,960\n1\xa0000,2\n", b"1\xa0000,1\xa0100\n1,2\n"] {
        assert_error_contains(read_spectra(bytes), "--encoding");
    }
    let table = read_spectra(b"Qualit\xe4t,950,960\na,1,2\n").unwrap().table;
    assert_error_contains(table.require_column("Qualität", ""), "--encoding");
    assert_error_contains(table.require_column("class", ""), "no column `class`");
}

#[test]
fn spectra_in_columns_are_transposed() {
    for text in [
        "Wavelength,S1,S2\n800,0.1,0.3\n1250,0.2,0.4\n",
        "Wavelength (nm);1001;1002\nclass;a;b\n1250;0,2;0,4\n800;0,1;0,3\n",
        ",nm,a,b\n0,800,0.1,0.3\n1,1250,0.2,0.4\n",
        "cm-1,a,b\n12500,0.1,0.3\n8000,0.2,0.4\n",
    ] {
        let spectra = read_spectra(text).expect(text);
        assert_eq!(list_wavelengths(&spectra), [800.0, 1250.0], "{text}");
        assert_eq!(spectra.values.as_slice().unwrap(), [0.1, 0.2, 0.3, 0.4], "{text}");
    }
    let result = read_spectra("nm,a,b\n800,0.1,0.3\n1250,0.2,x\n");
    assert_error_contains(result, "column 3, row `1250`, holds `x`");
}

#[test]
fn an_unnamed_axis_is_distinguished_from_sample_identifiers() {
    for (header, step, expected_dimensions) in [
        (",S1,S2", 10, (2, 9)),
        ("x,a,b", 1, (2, 9)),
        ("id,band_1,band_2", 1, (9, 2)),
        ("id,950,960", 10, (9, 2)),
    ] {
        let rows: String = (0..9).map(|row| format!("{},0.1,0.2\n", 900 + step * row)).collect();
        let spectra = read_spectra(format!("{header}\n{rows}")).expect(header);
        assert_eq!(spectra.values.dim(), expected_dimensions, "{header}");
    }
}

#[test]
fn several_band_families_need_a_prefix() {
    for header in ["r_950,r_960,raw_950,raw_960", "950 r,960 r,950 raw,960 raw", "r0,r1,raw0,raw1"]
    {
        let text = format!("{header}\n0.1,0.2,0.25,0.5\n");
        let read = |prefix: &str| {
            read_with_bands(
                &text,
                BandOptions { prefix: Some(prefix.into()), ..Default::default() },
            )
        };
        assert_error_contains(read_spectra(&text), "--band-prefix");
        assert_error_contains(read("white"), "\"raw");
        assert_eq!(read("r").unwrap().values.as_slice().unwrap(), [0.1, 0.2]);
        assert_eq!(read("RAW_").unwrap().values.as_slice().unwrap(), [0.25, 0.5]);
    }
    let text = "rep1,rep2,rep3,yield_2025,yield_2026,950,960,970,980\n1,2,3,8,9,0.1,0.2,0.3,0.4\n";
    assert_eq!(read_spectra(text).unwrap().wavelengths.len(), 4);
}

#[test]
fn large_band_names_without_a_unit_need_an_axis() {
    for header in ["12500;8000", "X12500.0;X8000.0", "12,500;8,000"] {
        let text = format!("{header}\n0,1;0,2\n");
        assert_error_contains(read_spectra(&text), "wavenumbers");
        for (axis_unit, expected) in
            [(AxisUnit::Wavenumber, [800.0, 1250.0]), (AxisUnit::Wavelength, [8000.0, 12500.0])]
        {
            let options = BandOptions { axis_unit: Some(axis_unit), ..Default::default() };
            assert_eq!(list_wavelengths(&read_with_bands(&text, options).unwrap()), expected);
        }
    }
    for header in ["8000 nm,9000 nm", "8.5 µm,9.5 µm", "2490,2500", "band_0,band_4000"] {
        read_spectra(format!("{header}\n0.1,0.2\n")).expect(header);
    }
}

#[test]
fn a_stated_unit_is_checked_and_converted() {
    let read = |unit, row: &str| {
        let options = BandOptions { unit: Some(unit), ..Default::default() };
        read_with_bands(&format!("950,960\n{row}\n"), options)
    };
    for (unit, row) in
        [(Unit::Reflectance, "0.1,1"), (Unit::Percent, "10%,100"), (Unit::Absorbance, "1,0")]
    {
        let spectra = read(unit, row).unwrap();
        assert_eq!(spectra.unit, Some(unit));
        assert!(spectra.values.iter().zip([0.1, 1.0]).all(|(a, b)| (a - b).abs() < 1e-7));
    }
    for (unit, row) in [
        (Unit::Reflectance, "40,50"),
        (Unit::Percent, "0.4,0.5"),
        (Unit::Percent, "4000,5000"),
        (Unit::Absorbance, "40,50"),
        (Unit::Absorbance, "-9999,0.5"),
    ] {
        assert_error_contains(read(unit, row), "--unit");
    }
}

#[test]
fn unsupported_formats_are_named_by_signature_or_extension() {
    for (signature, path, name) in [
        (&b"MATLAB 5.0 MAT-file"[..], "a.MAT", "MATLAB"),
        (b"\x93NUMPY\x01\0", "a.npy", "NumPy"),
        (b"II*\0", "a.tif", "TIFF"),
    ] {
        assert_error_contains(read_spectra(signature), name);
        assert_error_contains(Table::read(path.as_ref(), &TableOptions::default()), name);
    }
}
