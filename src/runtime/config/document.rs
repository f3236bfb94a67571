//! The text of `line.toml`, merged with its overrides.

use std::path::{Path, PathBuf};

use config::{Config, Environment, File, FileFormat};
use seedsort_core::error::{BoxedError, Error, ErrorKind, Result};
use seedsort_core::limits;
use seedsort_io::read_text;
use serde::de::DeserializeOwned;

/// Merged settings that have not been validated. The runtime and the servers each parse their
/// own sections from it.
pub struct ConfigDocument {
    table: toml::Table,
    path: PathBuf,
    /// The names of the environment variables that override keys, for error messages.
    override_names: String,
}

impl ConfigDocument {
    /// Reads the file at `path`, and applies the `SEEDSORT_` environment variables.
    pub fn load(path: &Path) -> Result<Self> {
        Self::merge(&[&read_text(path, limits::MAX_CONFIG_BYTES)?], path)
    }

    /// Merges `layers` of TOML. Later layers override earlier ones, and `SEEDSORT_` environment
    /// variables override them all.
    pub fn merge(layers: &[&str], path: &Path) -> Result<Self> {
        let (override_names, environment) = read_environment_overrides();
        let mut document =
            Self { table: toml::Table::new(), path: path.to_owned(), override_names };
        let files: Vec<_> =
            layers.iter().map(|text| File::from_str(text, FileFormat::Toml)).collect();
        let merged = Config::builder().add_source(files).add_source(environment).build();
        // A TOML table keeps types exact; `config` itself would round `valves = 7.5` to 8.
        document.table = merged
            .and_then(Config::try_deserialize)
            .map_err(|source| document.create_parse_error(source))?;
        Ok(document)
    }

    /// Returns the path that relative paths in the document are resolved against.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Deserializes the keys that `T` declares.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        self.table.clone().try_into().map_err(|source| self.create_parse_error(source))
    }

    fn create_parse_error(&self, source: impl Into<BoxedError>) -> Error {
        let source = source.into();
        let override_names = &self.override_names;
        let separator = if override_names.is_empty() { "" } else { ", there or in " };
        let remedy = format!("correct it{separator}{override_names}; docs/line.md lists every key");
        Error::new(ErrorKind::InvalidConfig, &source, remedy).with_source(source).at(&self.path)
    }
}

/// Returns the names of the variables that override keys, for messages, and those variables as a
/// source. Other `SEEDSORT_` variables are ignored, because service managers derive such names from
/// the program's name.
fn read_environment_overrides() -> (String, Environment) {
    let to_utf8 = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    let is_key = |key: &str| {
        key.contains("__")
            || matches!(key, "RECIPE" | "ENGINE" | "START" | "DRY_RUN" | "STATE" | "MAINTENANCE_S")
    };
    let variables: config::Map<_, _> = std::env::vars_os()
        .filter_map(to_utf8)
        .filter(|(name, _)| name.strip_prefix("SEEDSORT_").is_some_and(is_key))
        .collect();
    let names = variables.keys().cloned().collect::<Vec<_>>().join(", ");
    let source = Environment::with_prefix("SEEDSORT").prefix_separator("_").separator("__");
    (names, source.try_parsing(true).source(Some(variables)))
}
