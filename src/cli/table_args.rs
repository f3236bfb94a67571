//! Options that describe a table, shared by every command that reads one.

use seedsort_core::error::{Result, bail};
use seedsort_io::table::{AxisUnit, BandOptions, TableOptions, TextEncoding, Unit};

/// Options that control how a table's cells are read.
#[derive(clap::Args)]
pub struct TableArgs {
    /// Worksheet to read from a workbook [default: the one with a table]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Encoding of a text table, such as gbk, shift_jis or windows-1252. A byte-order mark takes
    /// precedence [default: utf-8]
    #[arg(long, value_name = "LABEL")]
    encoding: Option<TextEncoding>,
}

impl TableArgs {
    /// Converts the arguments to the table reader's options.
    pub fn to_options(&self) -> TableOptions {
        TableOptions { sheet: self.sheet.clone(), encoding: self.encoding.unwrap_or_default() }
    }
}

/// Options that control how a table's band columns are interpreted.
#[derive(clap::Args)]
pub struct BandArgs {
    /// Unit of a table's values, which are converted to reflectance
    #[arg(long)]
    unit: Option<UnitArg>,
    /// Unit of a table's band names, if they state none
    #[arg(long)]
    axis: Option<AxisArg>,
    /// Text before the number in the band names to use, if a table has several families of bands
    #[arg(long, value_name = "TEXT")]
    band_prefix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum UnitArg {
    /// A fraction of the white reference
    Reflectance,
    /// 100 x reflectance
    Percent,
    /// log10(1 / reflectance)
    Absorbance,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum AxisArg {
    /// Nanometres or micrometres
    Wavelength,
    /// Reciprocal centimetres
    Wavenumber,
}

impl BandArgs {
    /// Converts the arguments to the table reader's options.
    pub fn to_options(&self) -> BandOptions {
        BandOptions {
            prefix: self.band_prefix.clone(),
            axis_unit: self.axis.map(|axis| match axis {
                AxisArg::Wavelength => AxisUnit::Wavelength,
                AxisArg::Wavenumber => AxisUnit::Wavenumber,
            }),
            unit: self.unit.map(|unit| match unit {
                UnitArg::Reflectance => Unit::Reflectance,
                UnitArg::Percent => Unit::Percent,
                UnitArg::Absorbance => Unit::Absorbance,
            }),
        }
    }

    /// Fails if an option requests a conversion or selection that only tables support.
    pub fn check_valid_for_captures(&self) -> Result<()> {
        let converts_values = self.unit.is_some_and(|unit| unit != UnitArg::Reflectance);
        if converts_values || self.axis.is_some() || self.band_prefix.is_some() {
            bail!(
                InvalidArgument,
                "--unit, --axis and --band-prefix describe a table of spectra, and the input is captures",
                "omit these options"
            );
        }
        Ok(())
    }
}
