//! Reads text tables delimited by commas, semicolons, tabs or vertical bars.

use std::path::Path;

use seedsort_core::error::Result;
use seedsort_core::limits;

use super::encoding::{DecodedText, TextEncoding};
use super::number_format::DecimalSeparator;
use super::text_table::{Origin, ROWS_TO_SAMPLE, Row, Table, compute_median, is_filled};
use super::unsupported_format::check_signature_supported;
use crate::file::{ParseContext, read_bounded};

/// Reads a text table, with the delimiter that splits its rows into the most plausible width.
pub(super) fn read_delimited(path: &Path, encoding: TextEncoding) -> Result<Table> {
    let DecodedText { text, encoding } = {
        let bytes = read_bounded(path, limits::MAX_TABLE_BYTES)?;
        check_signature_supported(&bytes)?;
        encoding.decode(&bytes)?
    };
    let median_width = |separator| {
        compute_median(
            parse_rows(&text, separator).take(ROWS_TO_SAMPLE).flatten().map(|row| row.cells.len()),
        )
    };
    // Decimal commas split a row into about as many cells as its actual delimiter does.
    let min_width = (median_width(b',') / 2).max(2);
    let separator =
        [b'\t', b';', b'|'].into_iter().find(|&candidate| median_width(candidate) >= min_width);
    let rows = parse_rows(&text, separator.unwrap_or(b','))
        .collect::<csv::Result<_>>()
        .with_parse_context(path)?;
    Table::from_rows(
        path,
        Origin::Text(encoding),
        rows,
        if separator == Some(b';') { DecimalSeparator::Comma } else { DecimalSeparator::Point },
    )
}

fn parse_rows(text: &str, separator: u8) -> impl Iterator<Item = csv::Result<Row>> {
    let mut builder = csv::ReaderBuilder::new();
    let reader =
        builder.delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let to_numbered_row = move |cells: csv::StringRecord| {
        // A record's position precedes any empty lines before it.
        let number = cells.position().map(|position| {
            let rest = text.bytes().skip(az::cast(position.byte()));
            let line_breaks = rest.take_while(|byte| matches!(byte, b'\r' | b'\n'));
            position.line() + line_breaks.filter(|&byte| byte == b'\n').count() as u64
        });
        Row { number, cells }
    };
    let records = reader.into_records();
    records
        .filter(|row| row.as_ref().map_or(true, |row| row.iter().any(is_filled)))
        .map(move |row| row.map(to_numbered_row))
}
