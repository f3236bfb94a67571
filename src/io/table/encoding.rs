//! Decodes a text table, and reports undecodable bytes in the cells that are used.

use std::str::FromStr;

use encoding_rs::Encoding;
use seedsort_core::error::{Error, ErrorKind, Result};

use super::text_table::{Origin, Table};

const REMEDY: &str = "set --encoding to the file's encoding, such as gbk, shift_jis, windows-1252 \
                      or utf-16le; or save the file as UTF-8";

/// The encoding of a text table. It parses from a WHATWG label, and defaults to UTF-8.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TextEncoding(&'static Encoding);

impl Default for TextEncoding {
    fn default() -> Self {
        Self(encoding_rs::UTF_8)
    }
}

impl FromStr for TextEncoding {
    type Err = &'static str;

    fn from_str(label: &str) -> std::result::Result<Self, Self::Err> {
        Encoding::for_label_no_replacement(label.as_bytes())
            .map(Self)
            .ok_or("expected a WHATWG label, such as gbk, shift_jis, windows-1252 or utf-16le")
    }
}

/// The contents of a text file, with U+FFFD for each undecodable byte sequence.
pub(super) struct DecodedText {
    pub text: String,
    /// The encoding that was used. A byte-order mark overrides the requested one.
    pub encoding: TextEncoding,
}

impl TextEncoding {
    /// Decodes `bytes`. Fails if the first line has a NUL, as binary data and UTF-16 do.
    pub(super) fn decode(self, bytes: &[u8]) -> Result<DecodedText> {
        let (text, encoding, _) = self.0.decode(bytes);
        if text.lines().next().is_some_and(|line| line.contains('\0')) {
            let cause = format!("it is not {} text: line 1 has a NUL byte", encoding.name());
            return Err(Error::new(ErrorKind::InvalidInput, cause, REMEDY));
        }
        Ok(DecodedText { text: text.into_owned(), encoding: Self(encoding) })
    }
}

impl Table {
    /// Fails if the name or any cell of one of `columns` has undecodable bytes.
    pub fn check_columns_decoded(&self, columns: impl IntoIterator<Item = usize>) -> Result<()> {
        columns.into_iter().try_for_each(|column| {
            self.check_name_decoded(column)?;
            (0..self.row_count()).try_for_each(|row| self.check_cell_decoded(row, column))
        })
    }

    /// Fails if the cell has undecodable bytes.
    pub(super) fn check_cell_decoded(&self, row: usize, column: usize) -> Result<()> {
        self.describe_undecodable_text(self.cell(row, column))
            .map_or(Ok(()), |problem| Err(self.make_cell_error(row, column, &problem, REMEDY)))
    }

    /// Fails if the name of `column` has undecodable bytes.
    pub(super) fn check_name_decoded(&self, column: usize) -> Result<()> {
        let name = self.columns.get(column).map_or("", String::as_str);
        let Some(problem) = self.describe_undecodable_text(name) else { return Ok(()) };
        let cause = format!("the name of column {} {problem}", column + 1);
        Err(Error::new(ErrorKind::InvalidInput, cause, REMEDY).at(&self.path))
    }

    /// Fails if any column name has undecodable bytes.
    pub(super) fn check_names_decoded(&self) -> Result<()> {
        (0..self.columns.len()).try_for_each(|column| self.check_name_decoded(column))
    }

    fn describe_undecodable_text(&self, text: &str) -> Option<String> {
        let Origin::Text(TextEncoding(encoding)) = self.origin else { return None };
        text.contains(char::REPLACEMENT_CHARACTER)
            .then(|| format!("holds `{text}`, with bytes that are not valid {}", encoding.name()))
    }
}
