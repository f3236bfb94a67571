//! A table of spectra: band columns parsed as numbers, and other columns as text.

use std::path::Path;

use ndarray::Array2;
use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::units::Wavelength;

use super::bands::{self, BandSelection};
use super::names::is_same_name;
use super::number_format::NumberFormat;
use super::options::{AxisUnit, BandOptions, TableOptions};
use super::text_table::{Origin, ROWS_TO_SAMPLE, Table};
use super::unit::Unit;
use super::workbook;

/// The column of capture names that `extract` writes.
pub const CAPTURE_COLUMN: &str = "capture";
/// The column of kernel numbers that `extract` writes.
pub const KERNEL_COLUMN: &str = "kernel";
/// The column that says why a row may not be one complete kernel. Such a row may lack a spectrum.
pub const UNCERTAINTY_COLUMN: &str = "doubt";

/// A table with one spectrum in each row.
pub struct Spectra {
    /// The source table.
    pub table: Table,
    /// The indices of the named columns that are not bands.
    pub non_band_columns: Vec<usize>,
    /// The wavelengths in ascending order, or the band numbers if the table has no wavelengths.
    pub wavelengths: Vec<Wavelength>,
    /// The spectra, rows x bands. NaN where an uncertain row has no value.
    pub values: Array2<f32>,
    /// The stated unit of the table, from which `values` were converted to reflectance.
    pub unit: Option<Unit>,
    uncertainty_column: Option<usize>,
}

impl Spectra {
    /// Reads a table of spectra in rows or columns. `excluded_columns` are never treated as bands.
    pub fn read(
        path: &Path,
        table_options: &TableOptions,
        band_options: &BandOptions,
        excluded_columns: &[&str],
    ) -> Result<Self> {
        let mut table = Table::read(path, table_options)?;
        let mut band_options = band_options.clone();
        let is_excluded = |column: usize| {
            excluded_columns.iter().any(|name| is_same_name(name, &table.columns[column]))
        };
        if let Some(axis) = table.find_axis_column().filter(|axis| !is_excluded(axis.index)) {
            table = table.transpose(axis.index);
            // Exporters also name a column of wavenumbers `Wavelength`, so that name states no unit.
            let stated_unit = axis.unit.filter(|&unit| unit == AxisUnit::Wavenumber);
            band_options.axis_unit = band_options.axis_unit.or(stated_unit);
        }
        let mut spectra = Self::parse(table, &band_options, excluded_columns)?;
        for name in excluded_columns {
            if spectra.table.origin == Origin::Workbook
                && spectra.table.find_column(name)?.is_none()
            {
                workbook::reject_column_in_other_sheet(path, name)?;
            }
        }
        if let Some(unit) = band_options.unit {
            spectra.convert_to_reflectance(unit).map_err(|error| error.at(path))?;
        }
        Ok(spectra)
    }

    fn parse(table: Table, band_options: &BandOptions, excluded_columns: &[&str]) -> Result<Self> {
        let path = &table.path;
        let mut names = table.columns.clone();
        let excluded_columns =
            excluded_columns.iter().filter_map(|name| table.find_column(name).transpose());
        let mut excluded_columns = excluded_columns.collect::<Result<Vec<_>>>()?;
        for &column in &excluded_columns {
            names[column].clear();
        }
        // Undecodable names are the likely cause if the bands cannot be identified.
        let BandSelection { bands, spectral_columns } =
            bands::require_band_columns(&names, band_options)
                .or_else(|error| table.check_names_decoded().and(Err(error.at(path))))?;
        excluded_columns.extend(spectral_columns);
        if table.row_count() == 0 {
            let remedy = "save one row for each spectrum below them";
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "it has column names, and no rows",
                remedy,
            )
            .at(path));
        }
        let columns: Vec<_> = bands.iter().map(|band| band.column).collect();
        columns.iter().try_for_each(|&column| table.check_name_decoded(column))?;
        let number_format = NumberFormat::detect(&table, &columns)?;
        let values = Array2::zeros((table.row_count(), bands.len()));
        table.check_no_unnamed_bands(&columns, &excluded_columns, number_format)?;
        let mut spectra =
            Self::new(table, bands.iter().map(|band| band.wavelength).collect(), values)?;
        spectra.non_band_columns.retain(|column| !columns.contains(column));
        for row in 0..spectra.table.row_count() {
            for (band, &column) in columns.iter().enumerate() {
                let value =
                    number_format.parse(spectra.table.cell(row, column)).map(az::cast::<f64, f32>);
                spectra.values[[row, band]] = match value.filter(|value| value.is_finite()) {
                    Some(value) => value,
                    None if !spectra.get_uncertainty(row).is_empty() => f32::NAN,
                    None => return Err(spectra.table.make_non_numeric_error(row, column)),
                };
            }
        }
        Ok(spectra)
    }

    fn convert_to_reflectance(&mut self, unit: Unit) -> Result<()> {
        unit.check_magnitude(&self.values)?;
        for ((row, _), value) in self.values.indexed_iter_mut() {
            let reflectance = unit.convert_to_reflectance(*value);
            if reflectance.is_infinite() {
                let location = self.table.describe_row(row);
                let cause =
                    format!("{location} has the value {value}, which is out of range for --unit");
                return Err(Error::new(
                    ErrorKind::InvalidInput,
                    cause,
                    "correct it, or delete the row",
                ));
            }
            *value = reflectance;
        }
        self.unit = Some(unit);
        Ok(())
    }

    /// Combines a `table` without band columns with its spectra, `values` (rows x bands).
    pub fn new(table: Table, wavelengths: Vec<Wavelength>, values: Array2<f32>) -> Result<Self> {
        let uncertainty_column =
            table.find_column(KERNEL_COLUMN)?.and(table.find_column(UNCERTAINTY_COLUMN)?);
        let non_band_columns =
            (0..table.columns.len()).filter(|&column| !table.columns[column].is_empty());
        Ok(Self {
            non_band_columns: non_band_columns.collect(),
            table,
            wavelengths,
            values,
            unit: None,
            uncertainty_column,
        })
    }

    /// Returns the reason that `row` is uncertain, which is empty for a complete kernel.
    pub fn get_uncertainty(&self, row: usize) -> &str {
        self.uncertainty_column.map_or("", |column| self.table.cell(row, column))
    }

    /// Returns false if the bands have only numbers instead of wavelengths.
    pub fn has_wavelengths(&self) -> bool {
        !bands::are_band_numbers(&self.wavelengths)
    }
}

impl Table {
    /// Fails if a column next to a band looks like a band with a missing or mistyped name: its
    /// median difference from that band is < 2 x the difference between neighbouring bands.
    fn check_no_unnamed_bands(
        &self,
        bands: &[usize],
        excluded_columns: &[usize],
        number_format: NumberFormat,
    ) -> Result<()> {
        let compute_median_difference = |a: usize, b: usize| -> Option<f64> {
            let number = |row, column| number_format.parse(self.cell(row, column));
            let rows = 0..self.row_count().min(ROWS_TO_SAMPLE);
            let differences = rows.map(|row| Some((number(row, a)? - number(row, b)?).abs()));
            let mut differences: Vec<_> = differences.collect::<Option<_>>()?;
            let median_index = differences.len() / 2;
            Some(*differences.select_nth_unstable_by(median_index, f64::total_cmp).1)
        };
        let mut bands = bands.to_vec();
        bands.sort_unstable();
        let is_unassigned = |column: &usize| {
            bands.binary_search(column).is_err() && !excluded_columns.contains(column)
        };
        for (index, &band) in bands.iter().enumerate() {
            let neighbor = bands[if index == 0 { 1 } else { index - 1 }];
            for column in band.checked_sub(1).into_iter().chain([band + 1]).filter(is_unassigned) {
                let difference = compute_median_difference(column, band);
                let typical_difference = compute_median_difference(band, neighbor);
                if difference
                    .zip(typical_difference)
                    .is_some_and(|(actual, typical)| actual < 2.0 * typical)
                {
                    self.check_name_decoded(column)?;
                    let number = column + 1;
                    let name = self.columns.get(column).map_or("", String::as_str);
                    let cause = format!(
                        "column {number} has numbers like those of the band `{}`, but is named `{name}`",
                        self.columns[band]
                    );
                    let remedy = "name it like the other bands; or, if it is not a band, move it away from them";
                    return Err(Error::new(ErrorKind::InvalidInput, cause, remedy).at(&self.path));
                }
            }
        }
        Ok(())
    }

    /// Returns the error for a cell that is empty, undecodable or not a number.
    pub fn make_non_numeric_error(&self, row: usize, column: usize) -> Error {
        if let Err(error) = self.check_cell_decoded(row, column) {
            return error;
        }
        let problem = match self.cell(row, column) {
            "" => "is empty".to_owned(),
            text => format!("holds `{text}`, which is not a number"),
        };
        self.make_cell_error(
            row,
            column,
            &problem,
            "put the number there, or delete the row or the column",
        )
    }
}
