//! Selects a table's reader by the file's extension.

use std::path::Path;

use seedsort_core::error::Result;

use super::options::TableOptions;
use super::text_table::Table;
use super::unsupported_format::check_extension_supported;
use super::{delimited, workbook};
use crate::file::has_extension;

const TEXT_EXTENSIONS: [&str; 4] = ["csv", "tsv", "tab", "txt"];
const WORKBOOK_EXTENSIONS: [&str; 5] = ["xlsx", "xlsm", "xlsb", "xls", "ods"];

/// Returns whether `path` has the extension of a delimited text file or a workbook.
pub fn is_table(path: &Path) -> bool {
    is_workbook(path) || TEXT_EXTENSIONS.iter().any(|extension| has_extension(path, extension))
}

fn is_workbook(path: &Path) -> bool {
    WORKBOOK_EXTENSIONS.iter().any(|extension| has_extension(path, extension))
}

impl Table {
    /// Reads the table at `path`.
    pub fn read(path: &Path, options: &TableOptions) -> Result<Self> {
        check_extension_supported(path)?;
        let table = if is_workbook(path) {
            workbook::read_workbook(path, options.sheet.as_deref())
        } else {
            delimited::read_delimited(path, options.encoding)
        };
        table.map_err(|error| error.at(path))
    }
}
