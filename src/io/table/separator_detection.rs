//! Detects the decimal separator that a table's columns use.

use seedsort_core::error::{Error, Result};

use super::number_format::{DecimalSeparator, NumberFormat, SeparatorEvidence, infer_separator};
use super::text_table::Table;

/// The first cell that shows which decimal separator the columns use.
#[derive(Clone, Copy)]
struct DefiniteCell {
    separator: DecimalSeparator,
    row: usize,
    column: usize,
}

impl NumberFormat {
    /// Detects the format of `columns`. Fails if they use both separators or are ambiguous.
    pub(crate) fn detect(table: &Table, columns: &[usize]) -> Result<Self> {
        let mut definite: Option<DefiniteCell> = None;
        let mut first_ambiguous = None;
        for row in 0..table.row_count() {
            let text = table.rows[row].cells.as_slice().as_bytes();
            // A row without the other separator cannot conflict, unless `parse` rejects it.
            if definite.is_some_and(|first| {
                memchr::memchr(get_other_separator(first.separator), text).is_none()
            }) {
                continue;
            }
            for &column in columns {
                match infer_separator(table.cell(row, column)) {
                    Some(SeparatorEvidence::Definite(separator)) => {
                        let first =
                            *definite.get_or_insert(DefiniteCell { separator, row, column });
                        if first.separator != separator {
                            return Err(make_conflict_error(table, row, column, first));
                        }
                    }
                    Some(SeparatorEvidence::Ambiguous(separator))
                        if separator != table.default_separator =>
                    {
                        first_ambiguous.get_or_insert((row, column));
                    }
                    _ => {}
                }
            }
        }
        match (definite, first_ambiguous) {
            (Some(first), _) => Ok(Self(first.separator)),
            (None, None) => Ok(Self(table.default_separator)),
            (None, Some((row, column))) => Err(make_ambiguity_error(table, row, column)),
        }
    }
}

impl Table {
    /// Parses each cell of `column`, with `None` for a cell that is not a number.
    pub fn parse_numbers(&self, column: usize) -> Result<Vec<Option<f64>>> {
        let number_format = NumberFormat::detect(self, &[column])?;
        Ok((0..self.row_count()).map(|row| number_format.parse(self.cell(row, column))).collect())
    }
}

fn make_conflict_error(table: &Table, row: usize, column: usize, first: DefiniteCell) -> Error {
    let cell = table.cell(row, column);
    let first_location = table.describe_row(first.row);
    let first_cell = table.cell(first.row, first.column);
    let problem = format!("holds `{cell}`, but {first_location} has `{first_cell}`");
    table.make_cell_error(row, column, &problem, "use one decimal separator throughout")
}

fn make_ambiguity_error(table: &Table, row: usize, column: usize) -> Error {
    let cell = table.cell(row, column);
    let problem = format!("holds `{cell}`, whose separator could be decimal or group thousands");
    let remedy = "save it without grouping, or with one more decimal";
    table.make_cell_error(row, column, &problem, remedy)
}

fn get_other_separator(separator: DecimalSeparator) -> u8 {
    if separator == DecimalSeparator::Point { b',' } else { b'.' }
}
