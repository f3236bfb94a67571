//! Detects and transposes a table that has one spectrum in each column.

use std::iter;

use csv::StringRecord;

use super::band_names::split_column_name;
use super::bands::{detect_band_columns, has_wavelengths};
use super::names::normalize_name;
use super::options::AxisUnit;
use super::text_table::{Row, Table};

/// The name of the column that receives the original column names.
const SAMPLE_COLUMN: &str = "sample";
/// The wavelength column may follow an empty column and an index column.
const MAX_AXIS_COLUMN: usize = 2;
/// Without a recognized name, a column needs this many wavelengths to be the axis.
const MIN_UNNAMED_AXIS_LENGTH: usize = 8;
/// Without a recognized name, a column with a smaller number is not the axis.
const MIN_UNNAMED_AXIS_NM: f64 = 200.0;
/// The largest ratio between consecutive intervals of an axis without a recognized name.
const MAX_INTERVAL_RATIO: f64 = 1.5;

const WAVENUMBER_WORDS: [&str; 5] = ["wavenumber", "wavenumbers", "wellenzahl", "cm", "波数"];
const WAVELENGTH_WORDS: [&str; 9] =
    ["wavelength", "wavelengths", "wellenlänge", "wvl", "lambda", "λ", "nm", "μm", "波长"];

/// The column that holds the wavelengths or wavenumbers of a table with spectra in columns.
#[derive(Clone, Copy)]
pub(super) struct AxisColumn {
    pub index: usize,
    /// The unit that the column's name states.
    pub unit: Option<AxisUnit>,
}

impl Table {
    /// Finds the axis column, or returns `None` if the spectra are in rows.
    pub(super) fn find_axis_column(&self) -> Option<AxisColumn> {
        let bands = detect_band_columns(&self.columns);
        let has_bands = bands.len() > 1;
        self.columns.iter().take(MAX_AXIS_COLUMN + 1).enumerate().find_map(|(index, name)| {
            let unit = parse_axis_name(name);
            if unit.is_none() && (index > 0 || (has_bands && has_wavelengths(&bands))) {
                return None;
            }
            let numbers: Vec<_> = (0..self.row_count())
                .filter_map(|row| split_column_name(self.cell(row, index)))
                .filter(|(affixes, _)| affixes.prefix.is_empty())
                .map(|(_, number)| number)
                .collect();
            let is_monotonic = numbers.len() > 1
                && 2 * numbers.len() > self.row_count()
                && (numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b));
            // Consecutive integers next to band numbers are sample identifiers.
            let is_identifier =
                || numbers.array_windows().all(|[a, b]| (a - b).abs() == 1.0) && has_bands;
            let is_axis = is_monotonic
                && (unit.is_some() || (is_evenly_sampled_axis(&numbers) && !is_identifier()));
            is_axis.then_some(AxisColumn { index, unit })
        })
    }

    /// Turns each column after `axis_column` into a row. The axis cells become the column names.
    pub(super) fn transpose(self, axis_column: usize) -> Self {
        let build_record = |first_cell: &str, column: usize| -> StringRecord {
            let cells = (0..self.row_count()).map(|row| self.cell(row, column));
            iter::once(first_cell).chain(cells).collect()
        };
        let columns = build_record(SAMPLE_COLUMN, axis_column).iter().map(str::to_owned).collect();
        let rows = (axis_column + 1..self.columns.len())
            .map(|column| Row {
                number: Some(column as u64 + 1),
                cells: build_record(&self.columns[column], column),
            })
            .filter(|row| !row.cells.as_slice().is_empty())
            .collect();
        Self { columns, rows, is_transposed: true, ..self }
    }
}

/// Returns the unit that a name such as `Wavelength (nm)` or `cm-1` states.
fn parse_axis_name(name: &str) -> Option<AxisUnit> {
    let name = normalize_name(name);
    let has_word =
        |words: &[&str]| name.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word));
    // `950 nm` is a band, and `length_cm` is a measurement.
    let is_reciprocal = !has_word(&["cm"]) || name.contains('1');
    if name.matches(|c: char| c.is_ascii_digit()).count() > 1 {
        None
    } else if has_word(&WAVENUMBER_WORDS) && is_reciprocal {
        Some(AxisUnit::Wavenumber)
    } else {
        has_word(&WAVELENGTH_WORDS).then_some(AxisUnit::Wavelength)
    }
}

/// Returns whether strictly monotonic `numbers` have the size and spacing of a spectral axis.
fn is_evenly_sampled_axis(numbers: &[f64]) -> bool {
    numbers.len() >= MIN_UNNAMED_AXIS_LENGTH
        && numbers.iter().all(|&number| number >= MIN_UNNAMED_AXIS_NM)
        && numbers.array_windows().all(|[a, b, c]| {
            (1.0 / MAX_INTERVAL_RATIO..=MAX_INTERVAL_RATIO).contains(&((c - b) / (b - a)))
        })
}
