//! A table of text cells, independent of the file format that it was read from.

use std::path::{Path, PathBuf};

use csv::StringRecord;
use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::statistics::select_median;

use super::bands;
use super::encoding::TextEncoding;
use super::names::is_same_name;
use super::number_format::DecimalSeparator;

/// The number of rows sampled to infer the layout, enough that title rows are a minority.
pub(super) const ROWS_TO_SAMPLE: usize = 101;
const MAX_LISTED_NAMES: usize = 12;

/// A row that is not empty.
pub(super) struct Row {
    /// The 1-based row number in the source file, or `None` for a generated row.
    pub number: Option<u64>,
    pub cells: StringRecord,
}

/// Where a table's cells came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Text(TextEncoding),
    Workbook,
    /// Measurements of captures.
    Generated,
}

/// A table of text cells with named columns.
pub struct Table {
    /// The source path, for error messages.
    pub path: PathBuf,
    /// The trimmed column names.
    pub columns: Vec<String>,
    pub(super) rows: Vec<Row>,
    /// The decimal separator that the file type implies.
    pub(super) default_separator: DecimalSeparator,
    pub(super) origin: Origin,
    /// Whether each row is a column of the source file.
    pub(super) is_transposed: bool,
}

impl Table {
    /// Creates an empty table for measurements of the captures at `path`. The first two `columns`
    /// must be the capture and the kernel.
    pub fn new(path: &Path, columns: &[&str]) -> Self {
        let columns = columns.iter().map(|&name| name.to_owned()).collect();
        Self {
            path: path.to_owned(),
            columns,
            rows: Vec::new(),
            default_separator: DecimalSeparator::Point,
            origin: Origin::Generated,
            is_transposed: false,
        }
    }

    /// Appends a generated row.
    pub fn push(&mut self, cells: &[String]) {
        self.rows.push(Row { number: None, cells: cells.into() });
    }

    /// Appends the rows of `other`, which must have the same columns.
    pub fn append(&mut self, other: Self) {
        self.rows.extend(other.rows);
    }

    /// Finds the header row below any title, and drops footnotes below the last data row.
    pub(super) fn from_rows(
        path: &Path,
        origin: Origin,
        mut rows: Vec<Row>,
        default_separator: DecimalSeparator,
    ) -> Result<Self> {
        let median_cell_count =
            compute_median(rows.iter().take(ROWS_TO_SAMPLE).map(Row::count_filled_cells));
        let min_header_cell_count =
            if median_cell_count <= 4 { median_cell_count } else { (median_cell_count / 3).max(5) };
        let Some(header) =
            rows.iter().position(|row| row.count_filled_cells() >= min_header_cell_count)
        else {
            let remedy = "save a row of column names, then one row for each spectrum";
            return Err(Error::new(ErrorKind::InvalidInput, "it holds no table", remedy));
        };
        let header = rows.drain(..=header).next_back().expect("the index is in range").cells;
        // Concatenated files repeat the header row.
        rows.retain(|row| row.cells != header);
        let is_note = |row: &mut Row| {
            row.count_filled_cells() <= 2 && 2 * row.count_filled_cells() < median_cell_count
        };
        while let Some(note) = rows.pop_if(is_note) {
            let path = path.display();
            let row_number = note.number.unwrap_or_default();
            tracing::warn!(
                "{path}: row {row_number} is nearly empty, and is ignored as a footnote"
            );
        }
        let mut columns: Vec<_> = header.iter().map(|name| name.trim().to_owned()).collect();
        while columns.pop_if(|name| name.is_empty()).is_some() {}
        // In text, extra cells mean that a row's values are shifted. In a workbook, they are notes.
        if origin == Origin::Workbook {
            rows.retain(|row| row.cells.iter().take(columns.len()).any(is_filled));
        }
        let is_too_wide = |row: &&Row| {
            origin != Origin::Workbook && row.cells.iter().skip(header.len()).any(is_filled)
        };
        if let Some(Row { number: row_number, cells }) = rows.iter().find(is_too_wide) {
            let row_number = row_number.unwrap_or_default();
            let cell_count = cells.len();
            let column_count = header.len();
            let cause = format!(
                "row {row_number} has {cell_count} cells, and there are {column_count} column names"
            );
            return Err(Error::new(
                ErrorKind::InvalidInput,
                cause,
                "name every column, and quote any cell that holds the separator",
            ));
        }
        Ok(Self {
            path: path.to_owned(),
            columns,
            rows,
            default_separator,
            origin,
            is_transposed: false,
        })
    }

    /// Returns the number of data rows.
    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// Returns the trimmed text of a cell, which is empty beyond the end of the row.
    pub fn cell(&self, row: usize, column: usize) -> &str {
        self.rows[row].cells.get(column).unwrap_or_default().trim()
    }

    /// Finds the column `name`, exactly or else by `is_same_name`. Fails if several match.
    pub fn find_column(&self, name: &str) -> Result<Option<usize>> {
        let find_matching = |predicate: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..self.columns.len()).filter(|&column| predicate(&self.columns[column])).collect()
        };
        let mut matches = find_matching(&|other| other == name);
        if matches.is_empty() {
            matches = find_matching(&|other| is_same_name(other, name));
        }
        if let [first, second, ..] = matches[..] {
            let cause = format!("columns {} and {} are both named `{name}`", first + 1, second + 1);
            return Err(
                Error::new(ErrorKind::InvalidInput, cause, "rename or delete one").at(&self.path)
            );
        }
        Ok(matches.pop())
    }

    /// Finds the column `name`, or fails with `remedy` followed by the available columns.
    pub fn require_column(&self, name: &str, remedy: &str) -> Result<usize> {
        if let Some(column) = self.find_column(name)? {
            return Ok(column);
        }
        // An undecodable name can be the requested one only if that is not ASCII.
        if !name.is_ascii() {
            self.check_names_decoded()?;
        }
        let remedy = format!("{remedy}; its columns are: {}", self.describe_non_band_columns());
        Err(Error::new(ErrorKind::InvalidInput, format!("it has no column `{name}`"), remedy)
            .at(&self.path))
    }

    /// Lists the first few non-band columns, for an error message.
    pub fn describe_non_band_columns(&self) -> String {
        let mut names = self.columns.clone();
        let bands = bands::detect_band_columns(&names);
        if bands.len() > 1 {
            for band in &bands {
                names[band.column].clear();
            }
        }
        names.retain(|name| !name.is_empty());
        if names.is_empty() {
            "none but the bands".to_owned()
        } else {
            format_truncated_list(&names)
        }
    }

    /// Describes `row` for an error message.
    pub fn describe_row(&self, row: usize) -> String {
        match self.rows[row].number {
            Some(number) if self.is_transposed => format!("column {number}"),
            Some(row_number) => format!("row {row_number}"),
            None if self.cell(row, 1).is_empty() => format!("a crop of {}", self.cell(row, 0)),
            None => format!("kernel {} of {}", self.cell(row, 1), self.cell(row, 0)),
        }
    }

    /// Describes the first few of `rows` for an error message.
    pub fn describe_rows(&self, rows: &[usize]) -> String {
        let mut descriptions: Vec<_> = rows.iter().map(|&row| self.describe_row(row)).collect();
        // Patches of one kernel have the same description.
        descriptions.dedup();
        format_truncated_list(&descriptions)
    }

    /// Returns an error about one cell. `problem` follows a prefix such as "row 3, column `x`, ".
    pub fn make_cell_error(&self, row: usize, column: usize, problem: &str, remedy: &str) -> Error {
        let axis = if self.is_transposed { "row" } else { "column" };
        let cause =
            format!("{}, {axis} `{}`, {problem}", self.describe_row(row), self.columns[column]);
        Error::new(ErrorKind::InvalidInput, cause, remedy).at(&self.path)
    }
}

impl Row {
    /// Counts the non-empty cells. The first always counts, as it is often blank above row names.
    fn count_filled_cells(&self) -> usize {
        1 + self.cells.iter().skip(1).filter(|cell| is_filled(cell)).count()
    }
}

/// Joins the first `MAX_LISTED_NAMES` of `names`, followed by the number omitted.
pub fn format_truncated_list(names: &[String]) -> String {
    match names.split_at_checked(MAX_LISTED_NAMES) {
        Some((listed_names, omitted_names @ [_, ..])) => {
            format!("{} and {} more", listed_names.join(", "), omitted_names.len())
        }
        _ => names.join(", "),
    }
}

pub(super) fn is_filled(cell: &str) -> bool {
    !cell.trim().is_empty()
}

pub(super) fn compute_median(counts: impl Iterator<Item = usize>) -> usize {
    select_median(&mut counts.collect::<Vec<_>>(), usize::cmp).map_or(0, |median| median.upper)
}
