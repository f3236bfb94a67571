//! Reads the non-empty cells of a sheet, so that memory does not depend on the area that they span.

use std::io::Cursor;
use std::iter;
use std::path::Path;

use calamine::{Cell, Data, DataRef, Reader, Sheets};
use csv::StringRecord;
use seedsort_core::error::{Result, check_range};

use super::text_table::{Row, is_filled};
use crate::file::ParseContext;

/// A cell's 0-based position and text.
struct TextCell {
    row: u64,
    column: usize,
    text: String,
}

/// Reads the non-empty rows of the sheet `name`. Each starts at the sheet's first non-empty column,
/// and ends at its own last one.
pub(super) fn read_rows(
    path: &Path,
    workbook: &mut Sheets<Cursor<&[u8]>>,
    name: &str,
) -> Result<Vec<Row>> {
    let mut cells = read_cells(workbook, name).with_parse_context(path)?;
    cells.retain(|cell| is_filled(&cell.text));
    cells.sort_by_key(|cell| (cell.row, cell.column));
    cells.dedup_by_key(|cell| (cell.row, cell.column));
    let first_column = cells.iter().map(|cell| cell.column).min().unwrap_or_default();
    let rows = cells.chunk_by(|a, b| a.row == b.row);
    let cell_count = rows.clone().map(|row| row[row.len() - 1].column + 1 - first_column).sum();
    check_range("the number of cells in the sheet", cell_count, 0, calamine::MAX_CELLS)?;
    let build_row = |row: &[TextCell]| {
        let mut record = StringRecord::new();
        for cell in row {
            record.extend(iter::repeat_n("", cell.column - first_column - record.len()));
            record.push_field(&cell.text);
        }
        Row { number: Some(row[0].row + 1), cells: record }
    };
    Ok(rows.map(build_row).collect())
}

fn read_cells(
    workbook: &mut Sheets<Cursor<&[u8]>>,
    name: &str,
) -> std::result::Result<Vec<TextCell>, calamine::Error> {
    match workbook {
        Sheets::Xlsx(workbook) => {
            let mut reader = workbook.worksheet_cells_reader(name)?;
            Ok(collect_cells(|| reader.next_cell())?)
        }
        Sheets::Xlsb(workbook) => {
            let mut reader = workbook.worksheet_cells_reader(name)?;
            Ok(collect_cells(|| reader.next_cell())?)
        }
        // calamine has no streaming reader for these formats.
        Sheets::Xls(_) | Sheets::Ods(_) => {
            let range = workbook.worksheet_range(name)?;
            let first_row = range.start().map_or(0, |(row, _)| u64::from(row));
            let cells = range.used_cells().map(|(row, column, value)| TextCell {
                row: first_row + row as u64,
                column,
                text: format_value(value),
            });
            Ok(cells.collect())
        }
    }
}

fn collect_cells<'a, E>(
    mut read_next_cell: impl FnMut() -> std::result::Result<Option<Cell<DataRef<'a>>>, E>,
) -> std::result::Result<Vec<TextCell>, E> {
    let mut cells = Vec::new();
    while let Some(cell) = read_next_cell()? {
        if *cell.get_value() != DataRef::Empty {
            let (row, column) = cell.get_position();
            let text = format_value(&cell.get_value().clone().into());
            cells.push(TextCell { row: row.into(), column: column as usize, text });
        }
    }
    Ok(cells)
}

fn format_value(value: &Data) -> String {
    match value {
        Data::DateTime(time) => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            let timestamp = format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}");
            timestamp.trim_end_matches(" 00:00:00").to_owned()
        }
        other => other.to_string(),
    }
}
