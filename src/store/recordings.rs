//! The recordings directory: listing, deletion and the disk quota.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use seedsort_core::error::{Error, ErrorKind, PathContext, Result};
use seedsort_core::recipe::Sensitivity;
use seedsort_io::atomic_write::TEMPORARY_PREFIX;
use seedsort_supervisor::{ActiveRecipe, RecordingConfig, RecordingTrigger};
use serde::{Deserialize, Serialize};

use super::storage_health::{BYTES_PER_MB, get_free_bytes};
use super::{StorageHealth, lock};

pub(super) const FORMAT_VERSION: u32 = 1;
pub(super) const METADATA_FILE: &str = "recording.json";

/// The contents of `recording.json`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RecordingMetadata {
    /// File format version.
    pub(crate) format: u32,
    /// Name of the recording's directory.
    pub name: String,
    /// The event that started the recording.
    #[serde(flatten)]
    pub trigger: RecordingTrigger,
    /// Time at which the writer started the recording.
    pub time: Timestamp,
    /// Name of the lot.
    pub(crate) lot: String,
    /// The active recipe.
    pub(crate) recipe: ActiveRecipe,
    /// The active sensitivity.
    pub(crate) sensitivity: Sensitivity,
    /// Number of scan lines.
    #[serde(rename = "lines")]
    pub(crate) line_count: u64,
    /// Approximate size on disk.
    #[serde(rename = "bytes")]
    pub(crate) size_bytes: u64,
    /// Whether the recording ended early because of the quota or low disk space.
    #[serde(rename = "cut_short")]
    pub(crate) is_truncated: bool,
}

/// The locked recordings directory and its size limits.
pub struct RecordingStore {
    /// Absolute path of the directory.
    pub directory: PathBuf,
    limit_bytes: u64,
    /// Free space that recordings must leave: 2 x `store.warn_free_mb`.
    reserve_bytes: u64,
    _lock: File,
}

fn is_unfinished(entry: &fs::DirEntry) -> bool {
    entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX)
        && entry.path().join(METADATA_FILE).exists()
}

impl RecordingStore {
    /// Creates and locks `directory`, and deletes incomplete recordings left by a killed daemon.
    pub fn open(
        directory: &Path,
        config: &RecordingConfig,
        storage_health: &StorageHealth,
    ) -> Result<Self> {
        let file = fs::create_dir_all(directory)
            .and_then(|()| File::open(directory))
            .with_write_context(directory)?;
        let _lock = lock::acquire_exclusive(file, directory)?;
        for entry in
            fs::read_dir(directory).with_read_context(directory)?.flatten().filter(is_unfinished)
        {
            fs::remove_dir_all(entry.path()).with_write_context(directory)?;
        }
        let limit_bytes = u64::from(config.limit_mb) * BYTES_PER_MB;
        let reserve_bytes = 2 * storage_health.warn_free_bytes;
        Ok(Self {
            directory: std::path::absolute(directory).with_read_context(directory)?,
            limit_bytes,
            reserve_bytes,
            _lock,
        })
    }

    /// Lists the complete recordings, oldest first. Ignores other directory entries.
    pub fn list(&self) -> Vec<RecordingMetadata> {
        let read_metadata = |entry: fs::DirEntry| {
            let name =
                entry.file_name().into_string().ok().filter(|name| !name.starts_with('.'))?;
            let metadata: RecordingMetadata =
                serde_json::from_slice(&fs::read(entry.path().join(METADATA_FILE)).ok()?).ok()?;
            (metadata.format <= FORMAT_VERSION).then_some(RecordingMetadata { name, ..metadata })
        };
        let mut recordings: Vec<_> = fs::read_dir(&self.directory)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(read_metadata)
            .collect();
        recordings.sort_by_key(|metadata| metadata.time);
        recordings
    }

    /// Returns whether a recording is being written. `list` omits it until it is complete.
    pub fn is_writing(&self) -> bool {
        fs::read_dir(&self.directory)
            .into_iter()
            .flatten()
            .flatten()
            .any(|entry| is_unfinished(&entry))
    }

    /// Deletes the directory of the recording that `metadata` describes.
    pub fn delete(&self, metadata: &RecordingMetadata) -> Result<()> {
        let path = self.directory.join(&metadata.name);
        fs::remove_dir_all(&path).with_write_context(&path)
    }

    /// Frees space for `additional_bytes` of a recording that already has `written_bytes`.
    ///
    /// Deletes only fault recordings, oldest first, and removes them from `retained`, which is a
    /// result of `list`. Fails without deleting anything if that cannot free enough.
    pub(super) fn ensure_capacity(
        &self,
        retained: &mut Vec<RecordingMetadata>,
        written_bytes: u64,
        additional_bytes: u64,
    ) -> Result<()> {
        let sum_bytes = |recordings: &mut dyn Iterator<Item = &RecordingMetadata>| {
            recordings.map(|metadata| metadata.size_bytes).sum::<u64>()
        };
        let is_fault = |metadata: &RecordingMetadata| {
            matches!(metadata.trigger, RecordingTrigger::Fault { .. })
        };
        let excess_bytes = (sum_bytes(&mut retained.iter()) + written_bytes + additional_bytes)
            .saturating_sub(self.limit_bytes);
        let mut bytes_to_free = excess_bytes.max(
            (self.reserve_bytes + additional_bytes).saturating_sub(get_free_bytes(&self.directory)),
        );
        if bytes_to_free > sum_bytes(&mut retained.iter().filter(|metadata| is_fault(metadata))) {
            let cause = if excess_bytes == 0 {
                format!(
                    "recording ended, to leave {} MB of the disk free",
                    self.reserve_bytes / BYTES_PER_MB
                )
            } else {
                format!(
                    "recording ended at recording.limit_mb, which is {}",
                    self.limit_bytes / BYTES_PER_MB
                )
            };
            return Err(Error::new(ErrorKind::Storage, cause, "move or delete some recordings")
                .at(&self.directory));
        }
        while let Some(oldest) =
            retained.iter().position(|metadata| bytes_to_free > 0 && is_fault(metadata))
        {
            let oldest = retained.remove(oldest);
            bytes_to_free = bytes_to_free.saturating_sub(oldest.size_bytes);
            // The recording may have been moved or deleted since it was listed.
            self.delete(&oldest).or_else(|error| {
                if self.directory.join(&oldest.name).exists() { Err(error) } else { Ok(()) }
            })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use seedsort_supervisor::{Status, StopCode};

    use super::*;

    /// Adds a recording of 300 kB.
    fn add_recording(store: &RecordingStore, name: &str, unix_s: i64, trigger: RecordingTrigger) {
        let Status { recipe, sensitivity, .. } = Status::default();
        let metadata = RecordingMetadata {
            format: FORMAT_VERSION,
            name: name.to_owned(),
            trigger,
            time: Timestamp::from_second(unix_s).unwrap(),
            lot: String::new(),
            recipe,
            sensitivity,
            line_count: 1,
            size_bytes: 300_000,
            is_truncated: false,
        };
        let directory = store.directory.join(name);
        fs::create_dir(&directory).unwrap();
        fs::write(directory.join(METADATA_FILE), serde_json::to_vec(&metadata).unwrap()).unwrap();
    }

    #[test]
    fn the_quota_deletes_only_the_oldest_fault_recordings_and_only_if_that_suffices() {
        let directory = tempfile::tempdir().unwrap();
        let config = RecordingConfig { limit_mb: 1, ..RecordingConfig::default() };
        let store =
            RecordingStore::open(directory.path(), &config, &StorageHealth::new(0)).unwrap();
        let fault = RecordingTrigger::Fault { code: StopCode::Link };
        add_recording(&store, "demand", 0, RecordingTrigger::Demand);
        add_recording(&store, "older-fault", 1, fault.clone());
        add_recording(&store, "newer-fault", 2, fault);
        for (additional_bytes, is_accepted, expected_names) in [
            (100_000, true, &["demand", "older-fault", "newer-fault"][..]),
            (700_001, false, &["demand", "older-fault", "newer-fault"]),
            (100_001, true, &["demand", "newer-fault"]),
            (700_000, true, &["demand"]),
        ] {
            let result = store.ensure_capacity(&mut store.list(), 0, additional_bytes);
            assert_eq!(result.is_ok(), is_accepted, "{additional_bytes} bytes");
            let names: Vec<_> = store.list().into_iter().map(|metadata| metadata.name).collect();
            assert_eq!(names, expected_names, "{additional_bytes} bytes");
        }
    }
}
