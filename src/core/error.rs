//! The error type of every crate: a kind for programs, and a cause and a remedy for people.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A result whose error is [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// A lower-level error, from the operating system or a library.
pub type BoxedError = Box<dyn std::error::Error + Send + Sync>;

/// What failed. Its name in snake case is the stable `error_code` in JSON.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The arguments of a command or request are invalid, or contradict each other.
    InvalidArgument,
    /// A key or argument is outside its range.
    OutOfRange,
    /// `line.toml` or a camera profile is invalid.
    InvalidConfig,
    /// A recipe is invalid, or does not fit the camera or the line.
    InvalidRecipe,
    /// An ONNX model is invalid, exceeds a limit, or does not match its recipe.
    InvalidModel,
    /// A capture, table or mask is invalid.
    InvalidInput,
    /// The command is not allowed in the line's current state.
    InvalidState,
    /// The named account, lot, recipe or recording does not exist.
    NotFound,
    /// The output would replace something that must be kept.
    AlreadyExists,
    /// Another process or job holds the resource.
    Busy,
    /// A stored file has a format version that this release does not read.
    UnsupportedFormat,
    /// A build feature or an inference engine is not available.
    Unavailable,
    /// A file cannot be read or written, or the operating system refused a request.
    Io,
    /// The database or a state file is damaged, or its disk is full or not responding.
    Storage,
    /// A server cannot listen, or a peer cannot be reached.
    Network,
    /// The credentials were rejected.
    Authentication,
    /// The camera or its link failed.
    Camera,
    /// The dark or white reference is missing or invalid.
    References,
    /// The valve device or its link failed.
    Ejector,
    /// The line or the computer is too slow to sort in time.
    LatencyBudget,
    /// A commissioning step could not make its measurement.
    Commissioning,
    /// No model can be fitted to the training data.
    Training,
    /// A signal or a time limit ended the work.
    Interrupted,
    /// A fault, hold, suspension or alarm. The enclosing object names which.
    LineCondition,
    /// The error was stored without a code, or has a code from a later release.
    #[default]
    #[serde(other)]
    Unknown,
}

/// An error. Cloning allocates nothing, so the control thread may copy one into every status.
#[derive(Debug, Clone, PartialEq)]
pub struct Error(Arc<ErrorDetails>);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct ErrorDetails {
    /// The file or device. Code that receives values and no path leaves this to its caller.
    #[serde(rename = "place", default, skip_serializing_if = "Option::is_none")]
    location: Option<String>,
    cause: String,
    remedy: String,
    #[serde(rename = "error_code", default)]
    kind: ErrorKind,
    #[serde(skip)]
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// Ignores `source`, which does not survive serialization.
impl PartialEq for ErrorDetails {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.location == other.location
            && self.cause == other.cause
            && self.remedy == other.remedy
    }
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        ErrorDetails::deserialize(deserializer).map(|details| Self(Arc::new(details)))
    }
}

impl Error {
    /// Creates an error. `cause` says what is wrong, and `remedy` what the user can do about it.
    pub fn new(kind: ErrorKind, cause: impl Display, remedy: impl Display) -> Self {
        Self(Arc::new(ErrorDetails {
            location: None,
            cause: cause.to_string(),
            remedy: remedy.to_string(),
            kind,
            source: None,
        }))
    }

    /// Creates an error whose cause is `"{context}: {source}"`.
    pub fn from_source(
        kind: ErrorKind,
        context: impl Display,
        source: impl Into<BoxedError>,
        remedy: impl Display,
    ) -> Self {
        let source = source.into();
        Self::new(kind, format!("{context}: {source}"), remedy).with_source(source)
    }

    /// Names the file or device, unless code closer to the cause already has.
    pub fn at(mut self, location: impl AsRef<Path>) -> Self {
        Arc::make_mut(&mut self.0)
            .location
            .get_or_insert_with(|| location.as_ref().display().to_string());
        self
    }

    /// Replaces the cause with a more specific one.
    pub fn with_cause(mut self, cause: impl Display) -> Self {
        Arc::make_mut(&mut self.0).cause = cause.to_string();
        self
    }

    /// Records the lower-level error that caused this one.
    pub fn with_source(mut self, source: impl Into<BoxedError>) -> Self {
        Arc::make_mut(&mut self.0).source = Some(source.into().into());
        self
    }

    /// Returns an error of the same kind and cause, with the caller's `remedy` and no location.
    /// This error becomes its source.
    pub fn wrap(self, remedy: impl Display) -> Self {
        Self::new(self.kind(), self.cause(), remedy).with_source(self)
    }

    /// Returns what failed.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Returns the cause, without the location or the remedy.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }
}

/// Writes `location: cause`, and the remedy on the next line.
impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.0.location {
            write!(f, "{location}: ")?;
        }
        write!(f, "{}\nremedy: {}", self.0.cause.trim_end(), self.0.remedy)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

/// Returns early with an [`Error`], from an [`ErrorKind`] variant and two format strings: the
/// cause and the remedy.
#[macro_export]
macro_rules! bail {
    ($kind:ident, $cause:literal, $remedy:literal $(,)?) => {
        return Err($crate::error::Error::new(
            $crate::error::ErrorKind::$kind,
            format!($cause),
            format!($remedy),
        ))
    };
}
pub use crate::bail;

/// Converts a library's error into an [`Error`] that names the file.
pub trait PathContext<T> {
    /// Reports that `path` cannot be read.
    fn with_read_context(self, path: &Path) -> Result<T>;
    /// Reports that `path` cannot be written.
    fn with_write_context(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<BoxedError>> PathContext<T> for std::result::Result<T, E> {
    fn with_read_context(self, path: &Path) -> Result<T> {
        let remedy = "check the path, and that the file is complete and readable";
        self.map_err(|source| {
            Error::from_source(ErrorKind::Io, "cannot be read", source, remedy).at(path)
        })
    }

    fn with_write_context(self, path: &Path) -> Result<T> {
        let remedy = "check that the directory exists, is writable and has free space";
        self.map_err(|source| {
            Error::from_source(ErrorKind::Io, "cannot be written", source, remedy).at(path)
        })
    }
}

/// Fails unless `min <= value <= max`, so also if `value` is NaN. `key` names the value.
pub fn check_range<T: PartialOrd + Display>(key: &str, value: T, min: T, max: T) -> Result<()> {
    if value >= min && value <= max {
        return Ok(());
    }
    bail!(OutOfRange, "{key} is {value}", "set it between {min} and {max}")
}

/// Fails unless a stored file's `format` version is from 1 to `newest_format`.
pub fn check_format_version<T>(format: T, newest_format: T) -> Result<()>
where
    T: PartialOrd + Display + From<u8>,
{
    if format >= T::from(1) && format <= newest_format {
        return Ok(());
    }
    bail!(
        UnsupportedFormat,
        "it has format {format}, and this release reads format {newest_format}",
        "upgrade seedsort"
    )
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;

    #[test]
    fn path_context_keeps_the_source_and_the_innermost_location() {
        let result: io::Result<()> = Err(io::ErrorKind::NotFound.into());
        let error = result.with_read_context("inner".as_ref()).unwrap_err().at("outer");
        assert_eq!(error.kind(), ErrorKind::Io);
        assert!(error.to_string().starts_with("inner: cannot be read: "));
        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::NotFound);
    }

    #[test]
    fn a_missing_or_unrecognized_code_deserializes_as_unknown() {
        for (code_line, expected) in [
            ("", ErrorKind::Unknown),
            ("error_code = 'from_a_later_release'", ErrorKind::Unknown),
            ("error_code = 'invalid_recipe'", ErrorKind::InvalidRecipe),
        ] {
            let text = format!("cause = 'a'\nremedy = 'b'\n{code_line}");
            assert_eq!(toml::from_str::<Error>(&text).unwrap(), Error::new(expected, "a", "b"));
        }
    }

    #[test]
    fn check_range_includes_its_limits_and_rejects_nan() {
        let is_valid = |value| check_range("key", value, 0.0, 1.0).is_ok();
        assert_eq!(
            [-0.1, 0.0, 1.0, 1.1, f64::NAN].map(is_valid),
            [false, true, true, false, false]
        );
    }

    #[test]
    fn format_versions_from_one_to_the_newest_are_accepted() {
        let is_valid = |format: u32| check_format_version(format, 2).is_ok();
        assert_eq!([0, 1, 2, 3].map(is_valid), [false, true, true, false]);
    }
}
