//! Reads a sheet of an Excel or OpenDocument workbook.

use std::io::Cursor;
use std::path::Path;

use calamine::{Reader, Sheets};
use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_core::limits;

use super::bands;
use super::names::is_same_name;
use super::number_format::DecimalSeparator;
use super::sheet_cells::read_rows;
use super::text_table::{Origin, Table};
use crate::file::{ParseContext, read_bounded};

/// Reads `sheet_name`. Without it, reads the only sheet with spectra, or else with a table.
pub(super) fn read_workbook(path: &Path, sheet_name: Option<&str>) -> Result<Table> {
    let bytes = read_bounded(path, limits::MAX_WORKBOOK_BYTES)?;
    let mut workbook = open_workbook(path, &bytes)?;
    let names = workbook.sheet_names();
    let mut read_sheet = |name: &str| read_sheet(path, &mut workbook, name);
    let all_names = names.join(", ");
    match (sheet_name, &names[..]) {
        (None, [only_name]) => return read_sheet(only_name),
        (None, _) => {}
        (Some(sheet_name), _) => match names.iter().find(|name| is_same_name(name, sheet_name)) {
            Some(name) => return read_sheet(name),
            None => bail!(
                InvalidInput,
                "it has no sheet `{sheet_name}`",
                "give --sheet one of: {all_names}"
            ),
        },
    }
    let mut tables: Vec<_> = names.iter().filter_map(|name| read_sheet(name).ok()).collect();
    tables.retain(|table| table.row_count() > 0 && table.columns.len() > 1);
    let has_spectra = |table: &Table| {
        bands::detect_band_columns(&table.columns).len() > 1 || table.find_axis_column().is_some()
    };
    if tables.iter().any(has_spectra) {
        tables.retain(has_spectra);
    }
    match (tables.len(), tables.pop()) {
        (1, Some(table)) => Ok(table),
        (count, _) => {
            bail!(
                InvalidInput,
                "{count} of its sheets could be the table",
                "give --sheet one of: {all_names}"
            )
        }
    }
}

/// Fails, naming the sheet, if any sheet of the workbook at `path` has a column `column_name`.
/// Pairing two sheets by row order could mislabel every spectrum, so they are not joined.
pub(super) fn reject_column_in_other_sheet(path: &Path, column_name: &str) -> Result<()> {
    let bytes = read_bounded(path, limits::MAX_WORKBOOK_BYTES)?;
    let mut workbook = open_workbook(path, &bytes)?;
    let sheet_name = workbook.sheet_names().into_iter().find(|name| {
        read_sheet(path, &mut workbook, name)
            .is_ok_and(|table| table.columns.iter().any(|name| is_same_name(name, column_name)))
    });
    let Some(sheet_name) = sheet_name else { return Ok(()) };
    let cause =
        format!("the column `{column_name}` is in sheet `{sheet_name}`, and the spectra are not");
    let remedy = "copy the column into the sheet with the spectra, or select another with --sheet";
    Err(Error::new(ErrorKind::InvalidInput, cause, remedy).at(path))
}

fn open_workbook<'a>(path: &Path, bytes: &'a [u8]) -> Result<Sheets<Cursor<&'a [u8]>>> {
    calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).with_parse_context(path)
}

fn read_sheet(path: &Path, workbook: &mut Sheets<Cursor<&[u8]>>, name: &str) -> Result<Table> {
    let rows = read_rows(path, workbook, name)?;
    Table::from_rows(path, Origin::Workbook, rows, DecimalSeparator::Point)
}
