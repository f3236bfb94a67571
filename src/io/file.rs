//! File reading that all formats share: size limits, text encodings, extensions and parse errors.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use seedsort_core::error::{BoxedError, Error, ErrorKind, PathContext, Result};

/// Converts a parser's error into an [`Error`] that names the file.
pub(crate) trait ParseContext<T> {
    /// Reports that the contents of `path` are invalid.
    fn with_parse_context(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<BoxedError>> ParseContext<T> for std::result::Result<T, E> {
    fn with_parse_context(self, path: &Path) -> Result<T> {
        let remedy = "check the path, and that the file is complete and readable";
        self.map_err(|source| {
            Error::from_source(ErrorKind::InvalidInput, "cannot be read", source, remedy).at(path)
        })
    }
}

/// Reads an entire file. Fails if it is larger than `max_bytes`.
pub fn read_bounded(path: &Path, max_bytes: u64) -> Result<Vec<u8>> {
    let file = File::open(path).with_read_context(path)?;
    if file.metadata().with_read_context(path)?.len() > max_bytes {
        let cause = format!("it is larger than the limit of {} MiB", max_bytes >> 20);
        return Err(Error::new(
            ErrorKind::InvalidInput,
            cause,
            "check that this is the right file",
        )
        .at(path));
    }
    let mut bytes = Vec::new();
    file.take(max_bytes).read_to_end(&mut bytes).with_read_context(path)?;
    Ok(bytes)
}

/// Reads a text file as UTF-8, or in the encoding of its byte-order mark.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&read_bounded(path, max_bytes)?).0.into_owned())
}

/// Returns whether `path` has `extension`, ignoring ASCII case.
pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|actual| actual.eq_ignore_ascii_case(extension))
}
