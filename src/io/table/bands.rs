//! Detects band columns: a family of column names that differ only in a number.

use std::ops::Range;

use seedsort_core::error::{Result, bail, check_range};
use seedsort_core::limits;
use seedsort_core::units::Wavelength;

use super::band_names::{ColumnFamily, NumberedColumn, group_column_families};
use super::options::{AxisUnit, BandOptions};
use super::text_table::format_truncated_list;
use crate::micrometres::{is_micrometre_magnitude, micrometres_to_nm};

/// Numbers that start below this are band numbers, since no camera images such wavelengths.
const MIN_WAVELENGTH_NM: f64 = 100.0;

/// A series that includes a number in this range counts bands. It has no unit.
const BAND_NUMBER_RANGE: Range<f64> = 30.0..MIN_WAVELENGTH_NM;
/// A wavenumber below this is in thousands: `8,000 cm-1` parses as 8.
const MIN_WAVENUMBER_PER_CM: f64 = 30.0;
/// Near-infrared instruments end below this wavelength, and their wavenumbers start above it.
const MAX_UNITLESS_NM: f64 = 3_000.0;
/// A family with this many wavelengths is a spectrum, however large another family is.
const MIN_SECOND_SPECTRUM_BANDS: usize = 8;

/// A column that holds one band.
pub(super) struct BandColumn {
    /// The column index in the table.
    pub column: usize,
    /// The wavelength, or the band number if the name gives no wavelength.
    pub wavelength: Wavelength,
}

/// The columns of a table's spectra.
pub(super) struct BandSelection {
    /// The selected bands, in ascending order.
    pub bands: Vec<BandColumn>,
    /// The columns of every spectrum in the table, selected or not.
    pub spectral_columns: Vec<usize>,
}

/// Returns the largest family of `names` as bands.
pub(super) fn detect_band_columns(names: &[String]) -> Vec<BandColumn> {
    let families = group_column_families(names);
    families.first().map_or_else(Vec::new, |family| convert_to_bands(family, names, None))
}

/// Converts names such as `950`, `950,5 nm`, `X950.5`, `0.95` (um), `8000 cm-1` or `band_7`.
fn convert_to_bands(
    ColumnFamily { affixes, members }: &ColumnFamily,
    names: &[String],
    axis_unit: Option<AxisUnit>,
) -> Vec<BandColumn> {
    let numbers = || members.iter().map(|member| member.number);
    let is_wavenumber = affixes.suffix.contains("cm") || axis_unit == Some(AxisUnit::Wavenumber);
    let is_micrometres =
        numbers().all(is_micrometre_magnitude) && numbers().any(|number| number.fract() != 0.0);
    let has_nm = !numbers().any(|number| BAND_NUMBER_RANGE.contains(&number))
        && numbers().any(|number| number >= MIN_WAVELENGTH_NM);
    let to_band_column = |&NumberedColumn { column, number }: &NumberedColumn| {
        // If another column is `950`, then `1,000` is 1000 nm, which is the same as 1.000 um.
        let has_grouped_thousands =
            has_nm && is_micrometre_magnitude(number) && names[column].contains(['.', ',']);
        let nm = if is_wavenumber {
            wavenumber_to_nm(number)
        } else if is_micrometres || has_grouped_thousands {
            micrometres_to_nm(number)
        } else {
            number
        };
        BandColumn { column, wavelength: Wavelength(nm) }
    };
    members.iter().map(to_band_column).collect()
}

/// Converts a wavenumber to nanometres, rounded to 3 decimals.
fn wavenumber_to_nm(wavenumber: f64) -> f64 {
    let picometres = if wavenumber < MIN_WAVENUMBER_PER_CM { 1e7 } else { 1e10 } / wavenumber;
    picometres.round() / 1e3
}

/// Selects the bands among `names`. Fails if there are fewer than 2, if there are duplicates, or if
/// `options` leave the family or its unit ambiguous.
pub(super) fn require_band_columns(
    names: &[String],
    options: &BandOptions,
) -> Result<BandSelection> {
    let mut families = group_column_families(names);
    families.retain(|family| family.members.len() > 1);
    let Some(largest) = families.first() else {
        let first = names.iter().take(5).map(String::as_str).collect::<Vec<_>>().join("`, `");
        bail!(
            InvalidInput,
            "it has no columns of bands: its column names begin `{first}`",
            "put each spectrum in a row, under names like 950, 950 nm or band_1; or in a column, after a column named `wavelength`"
        );
    };
    let candidates: Vec<_> =
        families.iter().filter(|family| is_spectrum(family, largest, names)).collect();
    let family = select_family(&families, &candidates, names, options.prefix.as_deref())?;
    let stated_axis_unit = parse_axis_unit(family, names).or(options.axis_unit);
    let mut bands = convert_to_bands(family, names, stated_axis_unit);
    check_range("the number of bands", bands.len(), 2, limits::MAX_BANDS)?;
    bands.sort_by(|a, b| a.wavelength.0.total_cmp(&b.wavelength.0));
    if let Some([a, b]) = bands.array_windows().find(|[a, b]| a.wavelength == b.wavelength) {
        let first = a.column + 1;
        let second = b.column + 1;
        let name = &names[b.column];
        bail!(
            InvalidInput,
            "columns {first} and {second} are both the band `{name}`",
            "delete one, or add a row of column names if there is none"
        );
    }
    let last = &bands[bands.len() - 1];
    let name = &names[last.column];
    if !last.wavelength.0.is_finite() {
        bail!(
            InvalidInput,
            "the band `{name}` has a wavenumber of 0",
            "check its name, and --axis"
        );
    }
    if stated_axis_unit.is_none() && has_wavelengths(&bands) && last.wavelength.0 > MAX_UNITLESS_NM
    {
        bail!(
            InvalidInput,
            "its band names have no unit and reach `{name}`, so they may be wavenumbers in cm-1",
            "add --axis wavenumber, or --axis wavelength"
        );
    }
    let spectral_columns =
        candidates.iter().flat_map(|family| &family.members).map(|member| member.column).collect();
    Ok(BandSelection { bands, spectral_columns })
}

/// Returns whether `family` could be the spectrum, given the table's `largest` family. Numbered
/// metadata, such as `rep1` and `rep2`, cannot.
fn is_spectrum(family: &ColumnFamily, largest: &ColumnFamily, names: &[String]) -> bool {
    let band_count = family.members.len();
    if has_wavelengths(&convert_to_bands(family, names, None)) {
        band_count >= MIN_SECOND_SPECTRUM_BANDS || 2 * band_count > largest.members.len()
    } else {
        band_count == largest.members.len()
    }
}

/// Selects the one of `families` that has `prefix`, or else the only one of `candidates`.
fn select_family<'a>(
    families: &'a [ColumnFamily],
    candidates: &[&'a ColumnFamily],
    names: &[String],
    prefix: Option<&str>,
) -> Result<&'a ColumnFamily> {
    let prefixes: Vec<_> =
        candidates.iter().map(|family| format!("\"{}\"", family.format_prefix(names))).collect();
    let prefixes = format_truncated_list(&prefixes);
    match (prefix, candidates) {
        (None, [family]) => Ok(family),
        (None, _) => {
            let family_count = candidates.len();
            bail!(
                InvalidInput,
                "it has {family_count} families of band columns, with the prefixes {prefixes}",
                "select the one to use with --band-prefix"
            )
        }
        (Some(prefix), _) => match families.iter().find(|family| family.matches_prefix(prefix)) {
            Some(family) => Ok(family),
            None => bail!(
                InvalidInput,
                "it has no band columns with the prefix \"{prefix}\"",
                "give --band-prefix one of: {prefixes}"
            ),
        },
    }
}

/// Returns the unit that the names of `family` state.
fn parse_axis_unit(family: &ColumnFamily, names: &[String]) -> Option<AxisUnit> {
    let suffix = family.affixes.suffix.as_str();
    let has_nm = |member: &NumberedColumn| names[member.column].to_lowercase().contains("nm");
    if suffix.contains("cm") {
        Some(AxisUnit::Wavenumber)
    } else {
        (matches!(suffix, "um" | "μm") || family.members.iter().any(has_nm))
            .then_some(AxisUnit::Wavelength)
    }
}

/// Returns whether `bands` have wavelengths instead of band numbers.
pub(super) fn has_wavelengths(bands: &[BandColumn]) -> bool {
    bands.iter().all(|band| band.wavelength.0 >= MIN_WAVELENGTH_NM)
}

/// Returns whether `wavelengths` are band numbers instead of nanometres.
pub(super) fn are_band_numbers(wavelengths: &[Wavelength]) -> bool {
    wavelengths.first().is_some_and(|first| first.0 < MIN_WAVELENGTH_NM)
}
