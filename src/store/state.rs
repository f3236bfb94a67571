//! State that persists across daemon restarts, and the versioned JSON files that store it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use seedsort_core::error::{Error, ErrorKind, PathContext, Result, check_format_version};
use seedsort_core::limits;
use seedsort_io::atomic_write::{replace_reserved_file, reserve_space};
use seedsort_io::read_bounded;
use seedsort_supervisor::PersistentState;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const FILE_NAME: &str = "state.json";
const FORMAT_VERSION: u32 = 1;
/// Space preallocated for each file and for its staging file. A state with 256 valves uses about
/// a quarter of it.
const CAPACITY_BYTES: u64 = 128 << 10;

#[derive(Serialize, Deserialize)]
struct VersionedFile<T> {
    format: u32,
    #[serde(flatten)]
    contents: T,
}

/// A line's state directory, locked for exclusive use by one daemon.
pub struct StateDirectory {
    path: PathBuf,
    _lock: File,
}

impl StateDirectory {
    /// Creates the directory if necessary, locks it, and preallocates `state.json`.
    pub fn open(path: &Path) -> Result<Self> {
        let to_error = |cause: std::io::Error| {
            let remedy = "set `state` in line.toml to a directory that seedsort may write to";
            Error::from_source(
                ErrorKind::Storage,
                "the state directory cannot be created or opened",
                cause,
                remedy,
            )
            .at(path)
        };
        let directory =
            fs::create_dir_all(path).and_then(|()| File::open(path)).map_err(to_error)?;
        let _lock = super::lock::acquire_exclusive(directory, path)?;
        let file_path = path.join(FILE_NAME);
        reserve_space(&file_path, CAPACITY_BYTES);
        if matches!(file_path.try_exists(), Ok(false)) {
            // Only a file that exists can hold a reservation. A later save reports any failure.
            let _ = save_json(&file_path, &PersistentState::default());
        }
        Ok(Self { path: path.to_owned(), _lock })
    }

    /// Returns the path of the directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads `state.json`. Returns the default state if the file does not exist.
    pub fn load(&self) -> Result<PersistentState> {
        read_state(&self.path)
    }

    /// Replaces `state.json` atomically.
    pub fn save(&self, contents: &PersistentState) -> Result<()> {
        save_json(&self.path.join(FILE_NAME), contents)
    }
}

/// Reads `state.json`. It does not need the state directory's lock.
pub fn read_state(state_directory: &Path) -> Result<PersistentState> {
    let remedy = "restore it; or check the line for a fault, and delete it, which resets the lot and cycle counts";
    Ok(load_json(&state_directory.join(FILE_NAME), remedy)?.unwrap_or_default())
}

/// Reads a versioned JSON file, or returns `None` if `path` does not exist. `remedy` is the advice
/// in the error for a corrupt file.
pub fn load_json<T: DeserializeOwned>(path: &Path, remedy: &str) -> Result<Option<T>> {
    if !path.try_exists().with_read_context(path)? {
        return Ok(None);
    }
    let bytes = read_bounded(path, limits::MAX_CONFIG_BYTES)?;
    let to_error =
        |cause| Error::from_source(ErrorKind::Storage, "it is damaged", cause, remedy).at(path);
    let VersionedFile::<serde_json::Value> { format, contents } =
        serde_json::from_slice(&bytes).map_err(to_error)?;
    check_format_version(format, FORMAT_VERSION).map_err(|error| error.at(path))?;
    serde_json::from_value(contents).map_err(to_error)
}

/// Writes `contents` to `path` atomically, also across a power failure. After one save with free
/// disk space, later saves need no free space.
pub fn save_json(path: &Path, contents: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec_pretty(&VersionedFile { format: FORMAT_VERSION, contents })
        .with_write_context(path)?;
    replace_reserved_file(path, json, CAPACITY_BYTES).with_write_context(path)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use jiff::Timestamp;

    use super::*;

    fn generate_state(rng: &mut Rng) -> PersistentState {
        let valve_cycles = (0..rng.usize(..=limits::MAX_VALVES)).map(|_| rng.u64(..)).collect();
        let mut state = PersistentState { valve_cycles, ..PersistentState::default() };
        state.lot.name = (0..rng.usize(..40)).map(|_| rng.char('\0'..='\u{2ff}')).collect();
        state.lot.started_at =
            Some(Timestamp::new(rng.i64(0..1 << 32), rng.i32(0..1_000_000_000)).unwrap());
        state.lot.counters.kernels = rng.u64(..);
        state.restart.maintenance = rng.bool();
        state.restart.dry_run = rng.bool();
        state.restart.loaded_mm = rng.bool().then(|| f64::from(rng.u16(..)) / 4.0);
        state
    }

    #[test]
    fn each_saved_state_is_loaded_after_reopening() {
        let directory = tempfile::tempdir().unwrap();
        let mut expected = PersistentState::default();
        // The sizes vary, so shorter states overwrite longer ones.
        for seed in 0..12 {
            let state_directory = StateDirectory::open(directory.path()).unwrap();
            assert_eq!(state_directory.load().unwrap(), expected, "before seed {seed}");
            expected = generate_state(&mut Rng::with_seed(seed));
            state_directory.save(&expected).unwrap();
        }
        assert_eq!(read_state(directory.path()).unwrap(), expected);
    }

    #[test]
    fn only_a_missing_file_gives_the_default_state() {
        let directory = tempfile::tempdir().unwrap();
        assert_eq!(read_state(directory.path()).unwrap(), PersistentState::default());
        for (text, expected) in [
            ("", ErrorKind::Storage),
            (r#"{"format": 1, "lot""#, ErrorKind::Storage),
            (r#"{"format": 1, "lot": 5}"#, ErrorKind::Storage),
            (r#"{"format": 2, "lot": 5}"#, ErrorKind::UnsupportedFormat),
        ] {
            fs::write(directory.path().join(FILE_NAME), text).unwrap();
            assert_eq!(read_state(directory.path()).unwrap_err().kind(), expected, "{text:?}");
        }
    }
}
