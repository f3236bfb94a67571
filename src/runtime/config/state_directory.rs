//! Locates a line's state directory, even if the rest of `line.toml` is invalid.

use std::ops::Range;
use std::path::{Path, PathBuf};

use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::limits;
use seedsort_core::paths::get_parent_directory;
use seedsort_io::read_text;
use toml::de::DeTable;

const STATE_VARIABLE: &str = "SEEDSORT_STATE";

/// The state directory that `line.toml` and the environment select.
#[derive(Debug)]
pub struct StateDirectoryLookup {
    /// The state directory. If `config_error` is set, this is the default, and may be wrong.
    pub path: PathBuf,
    /// The error that made it impossible to tell whether the file sets `state`, or to what.
    /// Report it unless a daemon responds in `path`.
    pub config_error: Option<Error>,
}

impl StateDirectoryLookup {
    /// Reads only `SEEDSORT_STATE`, or else the `state` key of the file at `config_path`, so that
    /// an error elsewhere in the file cannot prevent an operator from stopping the line.
    pub fn read(config_path: &Path) -> Result<Self> {
        Self::read_with_override(config_path, std::env::var(STATE_VARIABLE).ok())
    }

    fn read_with_override(config_path: &Path, state_override: Option<String>) -> Result<Self> {
        let state = match state_override {
            Some(state) => Ok(Some(state)),
            None => parse_state_key(&read_text(config_path, limits::MAX_CONFIG_BYTES)?),
        };
        let configured_path = state.as_ref().ok().and_then(Option::as_deref).map(Path::new);
        Ok(Self {
            path: resolve_state_directory(config_path, configured_path),
            config_error: state.err().map(|error| error.at(config_path)),
        })
    }
}

/// Resolves the `state` key. The default is `config_path` with the extension `state`.
pub(super) fn resolve_state_directory(config_path: &Path, state: Option<&Path>) -> PathBuf {
    match state {
        Some(state) => get_parent_directory(config_path).join(state),
        None => config_path.with_extension("state"),
    }
}

/// Returns the value of `state`, or `None` if `text` is valid TOML without that key. A syntax error
/// is ignored if `state` is found and its own line is valid.
fn parse_state_key(text: &str) -> Result<Option<String>> {
    const REMEDY: &str = "correct it, or set SEEDSORT_STATE to the line's state directory";
    let create_error = |error: &toml::de::Error| {
        Error::new(ErrorKind::InvalidConfig, error, REMEDY).with_source(error.clone())
    };
    let (table, syntax_errors) = DeTable::parse_recoverable(text);
    let Some(value) = table.get_ref().get("state") else {
        return syntax_errors.first().map_or(Ok(None), |error| Err(create_error(error)));
    };
    let line = extend_to_whole_lines(text, value.span());
    let is_on_state_line = |error: &&toml::de::Error| {
        error.span().is_some_and(|span| (line.start..=line.end).contains(&span.start))
    };
    if let Some(error) = syntax_errors.iter().find(is_on_state_line) {
        return Err(create_error(error));
    }
    match value.get_ref().as_str() {
        Some(state) => Ok(Some(state.to_owned())),
        None => Err(Error::new(ErrorKind::InvalidConfig, "`state` is not a string", REMEDY)),
    }
}

/// Extends the byte range `span` to the lines that contain it, without the final line break.
fn extend_to_whole_lines(text: &str, span: Range<usize>) -> Range<usize> {
    let line_breaks = || text.match_indices('\n').map(|(index, _)| index);
    let start = line_breaks().rfind(|&index| index < span.start).map_or(0, |index| index + 1);
    let end = line_breaks().find(|&index| index >= span.end).unwrap_or(text.len());
    start..end
}

#[cfg(test)]
mod tests {
    use super::*;

    fn look_up(contents: &[u8], state_override: Option<&str>) -> (PathBuf, Option<Error>) {
        let directory = tempfile::tempdir().unwrap();
        let config_path = directory.path().join("line.toml");
        std::fs::write(&config_path, contents).unwrap();
        let state_override = state_override.map(str::to_owned);
        let lookup =
            StateDirectoryLookup::read_with_override(&config_path, state_override).unwrap();
        (lookup.path.strip_prefix(directory.path()).unwrap().to_owned(), lookup.config_error)
    }

    #[test]
    fn state_is_recovered_despite_an_error_on_another_line() {
        for contents in [
            &b"state = 'custom'"[..],
            b"state = 'custom'\n[belt]\nspeed_mm_s = 500,5",
            b"state = 'custom'\r\n[belt\r\nspeed_mm_s = 500",
            b"recipe = 'unterminated\nstate = 'custom'\n",
            b"dry_run = yes\nstate = 'custom' # comment\nstart =",
            b"state = 'custom'\n# Latin-1: \xe9",
        ] {
            let actual = look_up(contents, None);
            assert_eq!(actual, ("custom".into(), None), "{}", contents.escape_ascii());
        }
    }

    #[test]
    fn the_variable_overrides_any_file() {
        for contents in [&b""[..], b"state = 'custom'", b"state = 'custom", b"[belt", b"\xff"] {
            assert_eq!(look_up(contents, Some("variable")), ("variable".into(), None));
        }
    }

    #[test]
    fn the_default_directory_is_certain_only_if_the_file_is_valid_toml() {
        assert_eq!(look_up(b"[belt]\nstate = 'nested'", None), ("line.state".into(), None));
        for (contents, expected) in [
            ("[belt]\nspeed_mm_s = 500,5", "line 2"),
            ("state = 'custom\n[belt]", "line 1"),
            ("\nstate = custom", "line 2"),
            ("state 'custom'", "line 1"),
            ("state = 5", "not a string"),
        ] {
            let (path, error) = look_up(contents.as_bytes(), None);
            let message = error.expect(contents).to_string();
            assert_eq!(path, Path::new("line.state"), "{contents}");
            assert!(message.contains("line.toml") && message.contains(expected), "{message}");
        }
    }
}
