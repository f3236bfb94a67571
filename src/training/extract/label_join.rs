//! Joins a table of laboratory results to extracted kernels.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::recipe::Shape;
use seedsort_io::table::{CAPTURE_COLUMN, KERNEL_COLUMN, Table, TableOptions, is_same_name};

use super::numbering::{Numbering, check_reading_numbers, check_unstated_numbering};
use super::reading_order::{READING_ORDER_COLUMN, READING_ORDER_PREFIX, ReadingOrders};
use super::rows::BOUNDING_BOX_COLUMNS;

/// A table of laboratory results, with the columns that identify each kernel.
pub struct LabelTable {
    table: Table,
    /// Index of the capture column. It is optional if there is only one capture.
    capture_column: Option<usize>,
    /// The columns that identify a kernel within a capture.
    key_columns: Vec<KeyColumn>,
    /// The order of the numbers in the key column. `None` if it is not stated.
    numbering: Option<Numbering>,
}

/// A column that is matched by number between the label table and the kernel table.
struct KeyColumn {
    name: &'static str,
    /// Column index in the label table.
    index: usize,
}

/// The label columns for a kernel table, and the rows that did not match.
pub struct JoinResult {
    /// Names of the columns to append.
    pub columns: Vec<String>,
    /// One row of `columns` per kernel. The cells are empty if the kernel has no result.
    pub cells: Vec<Vec<String>>,
    /// Number of kernels that have a result.
    pub matched_count: usize,
    /// Location and key of each result that matches no kernel, or more than one.
    pub results_without_kernel: Vec<String>,
    /// Location of each kernel that has no result.
    pub kernels_without_result: Vec<String>,
}

impl LabelTable {
    /// Reads the table at `path`. It needs a `kernel` column, a `reading_order` column, or `lane`
    /// and `slot` columns, and a `capture` column unless `capture_count` is 1.
    pub fn read(
        path: &Path,
        options: &TableOptions,
        capture_count: usize,
        numbering: Option<Numbering>,
    ) -> Result<Self> {
        let table = Table::read(path, options)?;
        // Every column is either a key or copied to the output.
        table.check_columns_decoded(0..table.columns.len())?;
        let capture_column = match capture_count {
            1 => table.find_column(CAPTURE_COLUMN)?,
            _ => Some(table.require_column(
                CAPTURE_COLUMN,
                "with several captures, add that column with each row's capture name",
            )?),
        };
        let kernel_column = table.find_column(KERNEL_COLUMN)?;
        let reading_column = table.find_column(READING_ORDER_COLUMN)?;
        let slot_columns = table.find_column("lane")?.zip(table.find_column("slot")?);
        let is_reading_order_only =
            reading_column.is_some() && kernel_column.is_none() && slot_columns.is_none();
        let numbering = numbering.or(is_reading_order_only.then_some(Numbering::Reading));
        if numbering == Some(Numbering::Reading) {
            let remedy = "add it, with the kernels numbered row by row from 1";
            let index = match reading_column.or(kernel_column) {
                Some(index) => index,
                None => table.require_column(READING_ORDER_COLUMN, remedy)?,
            };
            let key_columns = vec![KeyColumn { name: READING_ORDER_COLUMN, index }];
            return Ok(Self { table, capture_column, key_columns, numbering });
        }
        let key_columns = match (kernel_column, slot_columns) {
            (None, Some((lane, slot))) => vec![
                KeyColumn { name: "lane", index: lane },
                KeyColumn { name: "slot", index: slot },
            ],
            _ => {
                let remedy = "add it with the kernel numbers from the images, or add `reading_order`, or `lane` and `slot`";
                vec![KeyColumn {
                    name: KERNEL_COLUMN,
                    index: table.require_column(KERNEL_COLUMN, remedy)?,
                }]
            }
        };
        Ok(Self { table, capture_column, key_columns, numbering })
    }

    /// Matches each result to a row of `kernels`. Fails if two results identify the same kernel,
    /// or if the numbering is ambiguous.
    pub fn join(&self, kernels: &Table, reading_orders: &ReadingOrders) -> Result<JoinResult> {
        let require_column = |name| kernels.require_column(name, "extract writes it");
        let capture = require_column(CAPTURE_COLUMN)?;
        let is_reading_order = self.numbering == Some(Numbering::Reading);
        let get_key_cell = |row, key: &KeyColumn| {
            if is_reading_order {
                return Ok(reading_orders
                    .format_cell(kernels, row)
                    .replace(READING_ORDER_PREFIX, ""));
            }
            Ok(kernels.cell(row, require_column(key.name)?).to_owned())
        };
        let mut rows_by_key = HashMap::<_, Vec<usize>>::new();
        for row in 0..kernels.row_count() {
            let numbers = self.key_columns.iter().map(|key| get_key_cell(row, key));
            let numbers = numbers.collect::<Result<Vec<_>>>()?;
            rows_by_key.entry((kernels.cell(row, capture), numbers)).or_default().push(row);
        }
        if !is_reading_order
            && kernels.row_count() > 0
            && rows_by_key.keys().all(|(_, numbers)| numbers[0].is_empty())
        {
            let remedy = "give --config a line with [belt.slots], or name the kernels by number";
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "it identifies kernels by lane and slot, but the extracted kernels have no lane",
                remedy,
            )
            .at(&self.table.path));
        }
        let mut captures: Vec<_> =
            (0..kernels.row_count()).map(|row| kernels.cell(row, capture)).collect();
        captures.dedup();
        let mut matched_rows = vec![None; kernels.row_count()];
        let mut results_without_kernel = Vec::new();
        let numbers = self
            .key_columns
            .iter()
            .map(|key| self.parse_key_numbers(key))
            .collect::<Result<Vec<_>>>()?;
        let mut numbers_by_capture = BTreeMap::<_, Vec<f64>>::new();
        for row in 0..self.table.row_count() {
            let provided_name = self.capture_column.map(|column| self.table.cell(row, column));
            let capture = captures.iter().copied().find(|name| {
                provided_name.is_none_or(|provided_name| matches_capture_name(provided_name, name))
            });
            if let Some((capture, number)) = capture.zip(numbers[0][row]) {
                numbers_by_capture.entry(capture).or_default().push(number);
            }
            let numbers: Option<Vec<_>> =
                numbers.iter().map(|column| Some(column[row]?.to_string())).collect();
            match capture.zip(numbers).and_then(|key| rows_by_key.get(&key)).map(Vec::as_slice) {
                Some(&[kernel]) => {
                    if let Some(earlier_row) = matched_rows[kernel].replace(row) {
                        let problem = format!(
                            "names the same kernel as {}",
                            self.table.describe_row(earlier_row)
                        );
                        return Err(self.table.make_cell_error(
                            row,
                            self.key_columns[0].index,
                            &problem,
                            "keep one row for each kernel",
                        ));
                    }
                }
                candidates => {
                    results_without_kernel.push(self.describe_unmatched_result(row, candidates));
                }
            }
        }
        let is_numbering_unstated = self.numbering.is_none()
            && self.key_columns[0].name == KERNEL_COLUMN
            && !self.has_extracted_column(kernels, reading_orders, &matched_rows)?;
        for (capture, numbers) in numbers_by_capture {
            let layout = reading_orders.get_layout(capture);
            let add_location = |error: Error| error.at(&self.table.path);
            if is_reading_order {
                check_reading_numbers(capture, layout, &numbers).map_err(add_location)?;
            } else if is_numbering_unstated {
                check_unstated_numbering(capture, layout, &numbers).map_err(add_location)?;
            }
        }
        Ok(Self::build_join_result(&self.table, kernels, &matched_rows, results_without_kernel))
    }

    /// Builds the result of a join. `matched_rows` has each kernel's row in `results`.
    pub(super) fn build_join_result(
        results: &Table,
        kernels: &Table,
        matched_rows: &[Option<usize>],
        results_without_kernel: Vec<String>,
    ) -> JoinResult {
        let (columns, cells) = Self::collect_label_columns(results, kernels, matched_rows);
        let kernels_without_result: Vec<_> = (0..matched_rows.len())
            .filter(|&row| matched_rows[row].is_none())
            .map(|row| kernels.describe_row(row))
            .collect();
        JoinResult {
            columns,
            cells,
            matched_count: matched_rows.len() - kernels_without_result.len(),
            results_without_kernel,
            kernels_without_result,
        }
    }

    /// Parses the cells of `key`. A number in reading order may have its prefix, as in `R12`.
    fn parse_key_numbers(&self, key: &KeyColumn) -> Result<Vec<Option<f64>>> {
        if key.name != READING_ORDER_COLUMN {
            return self.table.parse_numbers(key.index);
        }
        let parse_cell = |row| {
            let text = self.table.cell(row, key.index).to_uppercase();
            let number = text.strip_prefix(READING_ORDER_PREFIX).unwrap_or(&text).trim();
            (!text.is_empty()).then(|| number.parse()).transpose().map_err(|_| {
                let remedy = "write it as in 12 or R12";
                self.table.make_cell_error(
                    row,
                    key.index,
                    "holds no number in reading order",
                    remedy,
                )
            })
        };
        (0..self.table.row_count()).map(parse_cell).collect()
    }

    /// Returns whether a column that `extract` computes has the value of the matched kernel in
    /// every row, which shows that the `kernel` numbers also come from `extract`.
    fn has_extracted_column(
        &self,
        kernels: &Table,
        reading_orders: &ReadingOrders,
        matched_rows: &[Option<usize>],
    ) -> Result<bool> {
        let names = [READING_ORDER_COLUMN, "lane", "pixels"];
        for name in names.into_iter().chain(BOUNDING_BOX_COLUMNS).chain(Shape::NAMES) {
            let Some(label_column) = self.table.find_column(name)? else { continue };
            let kernel_column = kernels.find_column(name)?;
            let mut has_value = false;
            let is_equal = matched_rows.iter().enumerate().all(|(kernel_row, label_row)| {
                let Some(label_row) = *label_row else { return true };
                let expected = match kernel_column {
                    Some(column) => kernels.cell(kernel_row, column).to_owned(),
                    None => reading_orders.format_cell(kernels, kernel_row),
                };
                has_value |= !expected.is_empty();
                is_same_name(self.table.cell(label_row, label_column), &expected)
            });
            if is_equal && has_value {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Formats the location and key of the result in `row`. `candidates` are the kernels with that
    /// key, if there are several.
    fn describe_unmatched_result(&self, row: usize, candidates: Option<&[usize]>) -> String {
        let capture = self.capture_column.map(|column| self.table.cell(row, column).to_owned());
        let keys = self
            .key_columns
            .iter()
            .map(|key| format!("{} {}", key.name, self.table.cell(row, key.index)));
        let key = capture.into_iter().chain(keys).collect::<Vec<_>>().join(", ");
        let ambiguity_note = candidates
            .map_or(String::new(), |kernels| format!(", which holds {} kernels", kernels.len()));
        format!("{} ({key}{ambiguity_note})", self.table.describe_row(row))
    }

    /// Returns the names and cells of the columns not in `kernels`. Decimal commas become points.
    fn collect_label_columns(
        results: &Table,
        kernels: &Table,
        matched_rows: &[Option<usize>],
    ) -> (Vec<String>, Vec<Vec<String>>) {
        let mut names = Vec::new();
        let mut cells = vec![Vec::new(); matched_rows.len()];
        for (column, name) in results.columns.iter().enumerate() {
            // Prefix the laboratory's shape measurements to distinguish them from extracted ones.
            let is_shape_feature =
                Shape::NAMES.iter().any(|existing_name| is_same_name(existing_name, name));
            let name = &if is_shape_feature { format!("lab_{name}") } else { name.clone() };
            if name.is_empty()
                || is_same_name(name, READING_ORDER_COLUMN)
                || kernels.columns.iter().any(|existing_name| is_same_name(existing_name, name))
            {
                continue;
            }
            names.push(name.clone());
            let numbers = results.parse_numbers(column).ok();
            for (cells, row) in cells.iter_mut().zip(matched_rows) {
                let text = row.map_or("", |row| results.cell(row, column));
                let number = row
                    .zip(numbers.as_ref())
                    .and_then(|(row, numbers)| numbers[row])
                    .filter(|_| text.contains(','));
                cells.push(number.map_or(text.to_owned(), |number| number.to_string()));
            }
        }
        (names, cells)
    }
}

/// Returns whether `provided_name` equals `name`, ignoring any directory prefix or extension.
fn matches_capture_name(provided_name: &str, name: &str) -> bool {
    let file = provided_name
        .trim_end_matches(['/', '\\'])
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(provided_name);
    let stem =
        file.rsplit_once('.').filter(|(_, extension)| extension.chars().all(char::is_alphabetic));
    [provided_name, file]
        .into_iter()
        .chain(stem.map(|(stem, _)| stem))
        .any(|variant| is_same_name(variant, name))
}
