//! Reads the manufacturer's wavelength calibration: one wavelength for each sensor row.

use std::path::Path;

use seedsort_core::error::{Error, ErrorKind, Result, bail, check_range};
use seedsort_core::limits;
use seedsort_core::units::Wavelength;
use seedsort_io::envi::EnviHeader;
use seedsort_io::{has_extension, read_text};

const CELL_SEPARATORS: [char; 3] = [' ', '\t', ';'];

/// Reads an ENVI header, or a text file with one wavelength in nanometres on each line, optionally
/// preceded by the row number.
pub fn read_wavelengths(path: &Path) -> Result<Vec<Wavelength>> {
    if has_extension(path, "hdr") {
        let make_missing_error = || {
            Error::new(
                ErrorKind::InvalidConfig,
                "it lists no wavelengths",
                "use a capture's header",
            )
            .at(path)
        };
        return EnviHeader::read(path)?.wavelengths.ok_or_else(make_missing_error);
    }
    parse_wavelengths(&read_text(path, limits::MAX_HEADER_BYTES)?).map_err(|error| error.at(path))
}

fn parse_wavelengths(text: &str) -> Result<Vec<Wavelength>> {
    let lines = text
        .lines()
        .map(str::trim)
        .zip(1..)
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    let lines: Vec<_> =
        lines.skip_while(|(line, _)| line.starts_with(char::is_alphabetic)).collect();
    let has_decimal_points = lines.iter().any(|(line, _)| line.contains('.'));
    let split_cells = |line: &str| -> Vec<String> {
        let is_decimal_comma = !has_decimal_points
            && line.split(CELL_SEPARATORS).all(|cell| cell.matches(',').count() < 2);
        let line = line.replace(',', if is_decimal_comma { "." } else { " " });
        line.split(CELL_SEPARATORS).filter(|cell| !cell.is_empty()).map(str::to_owned).collect()
    };
    let is_numbered = |first_row_number: usize| {
        lines
            .iter()
            .zip(first_row_number..)
            .all(|((line, _), row)| split_cells(line).first() == Some(&row.to_string()))
    };
    let column = usize::from(is_numbered(0) || is_numbered(1));
    let mut wavelengths = Vec::new();
    for &(line, line_number) in &lines {
        match split_cells(line).get(column).map_or("", String::as_str).parse() {
            Ok(nm @ 100.0..=20_000.0) => wavelengths.push(Wavelength(nm)),
            _ => bail!(
                InvalidConfig,
                "line {line_number} does not begin with a wavelength in nanometres",
                "list one wavelength per line, for each sensor row"
            ),
        }
    }
    check_range("the number of wavelengths", wavelengths.len(), 1, limits::MAX_BANDS)?;
    Ok(wavelengths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_supported_layout_gives_the_same_wavelengths() {
        for text in [
            "950.5\n954\n",
            "950,5\r\n954\r\n",
            "# FX17\nBand Wavelength\n\n0 950.5\n1 954\n",
            "1,950.5,8.1\n2,954,8.2\n",
            "1;950,5;8,1\n2;954;8,2\n",
            "  950.5\t8.1\n  954\t8.2",
        ] {
            assert_eq!(
                parse_wavelengths(text),
                Ok(vec![Wavelength(950.5), Wavelength(954.0)]),
                "{text:?}"
            );
        }
    }

    #[test]
    fn an_invalid_line_is_reported_by_its_number_in_the_file() {
        for text in ["# nm\n950\n0.954", "# nm\n950\nend", "\n950\nNaN", "\n950\n20001"] {
            let error = parse_wavelengths(text).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidConfig, "{text:?}");
            assert!(error.cause().starts_with("line 3 "), "{text:?}: {error}");
        }
    }

    #[test]
    fn the_wavelength_count_is_limited() {
        for text in ["Wavelength\n".to_owned(), "950\n".repeat(limits::MAX_BANDS + 1)] {
            assert_eq!(parse_wavelengths(&text).unwrap_err().kind(), ErrorKind::OutOfRange);
        }
    }
}
