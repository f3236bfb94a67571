//! Recognizes the text that statistics software and spreadsheets write for a missing value.

use super::text_table::{Origin, Table};

/// Case is significant, because `Na` is sodium. `none` and `-` are absent because they often name
/// the class without a defect.
const MISSING_VALUE_MARKERS: [&str; 25] = [
    "NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN", "NULL", "null",
    "Null", "?", "#N/A", "#NA", "#NV", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!",
    "\\N",
];

impl Table {
    /// Returns whether a cell of a file holds a missing-value marker, such as `NA` or `#N/A`.
    pub fn is_missing_value_marker(&self, row: usize, column: usize) -> bool {
        self.origin != Origin::Generated && MISSING_VALUE_MARKERS.contains(&self.cell(row, column))
    }
}
