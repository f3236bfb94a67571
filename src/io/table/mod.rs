//! Reads delimited text and workbooks, tolerating titles, footnotes and empty rows. Writes CSV.

mod band_names;
mod bands;
mod categories;
mod delimited;
mod encoding;
mod missing_values;
mod names;
mod number_format;
mod options;
mod reader;
mod separator_detection;
mod sheet_cells;
mod spectra;
mod text_table;
mod transposition;
mod unit;
mod unsupported_format;
mod workbook;
mod writer;

pub use categories::CategoricalColumn;
pub use encoding::TextEncoding;
pub use names::{escape_formula, is_same_name};
pub use options::{AxisUnit, BandOptions, TableOptions};
pub use reader::is_table;
pub use spectra::{CAPTURE_COLUMN, KERNEL_COLUMN, Spectra, UNCERTAINTY_COLUMN};
pub use text_table::{Table, format_truncated_list};
pub use unit::Unit;
pub use unsupported_format::check_extension_supported;
pub use writer::TableWriter;

#[cfg(test)]
mod tests;
#[cfg(test)]
mod variant_tests;
