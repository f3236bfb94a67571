//! What the user states about a table, because the file does not.

use super::encoding::TextEncoding;
use super::unit::Unit;

/// Options for reading a table.
#[derive(Debug, Clone, Default)]
pub struct TableOptions {
    /// The name of a workbook's sheet. `None` selects the only sheet with a table.
    pub sheet: Option<String>,
    /// The encoding of a text table without a byte-order mark.
    pub encoding: TextEncoding,
}

/// Options for interpreting a table's band columns.
#[derive(Debug, Clone, Default)]
pub struct BandOptions {
    /// Selects the band columns whose names have this text around the number.
    pub prefix: Option<String>,
    /// The unit of the numbers in band names that have no unit.
    pub axis_unit: Option<AxisUnit>,
    /// The unit of the values. `None` leaves them unconverted.
    pub unit: Option<Unit>,
}

/// The unit of the numbers in band names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AxisUnit {
    /// Nanometres, or micrometres if every number is below 30.
    Wavelength,
    /// Reciprocal centimetres.
    Wavenumber,
}
