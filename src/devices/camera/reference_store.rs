//! Acquires, validates and stores a camera's dark and white references.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use ndarray::{Array2, Axis};
use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_core::limits;
use seedsort_core::units::{Band, to_f64};
use seedsort_core::vision::{References, ReflectanceConverter, Sensor};
use seedsort_io::envi::ReferenceKind;
use seedsort_supervisor::ReferenceSelection;

use super::acquisition_settings::SettingDifference;
use super::frame_sampler::make_capture_error;
use super::reference_frame::ReferenceFrame;
use super::{AcquisitionSettings, AcquisitionTarget, Camera, CameraCapabilities, FrameSampler};

/// The time within which frames exposed before a change of target have been read.
const QUEUE_DRAIN_TIME: Duration = Duration::from_millis(100);

/// The white and dark references, or the reason that each is unavailable.
#[derive(Clone)]
struct ReferencePair {
    white: Result<ReferenceFrame>,
    dark: Result<ReferenceFrame>,
}

impl ReferencePair {
    fn set_frame(&mut self, kind: ReferenceKind, frame: ReferenceFrame) {
        match kind {
            ReferenceKind::White => self.white = Ok(frame),
            ReferenceKind::Dark => self.dark = Ok(frame),
        }
    }

    /// Returns the reference of `kind`. Fails if it is unavailable or has other `settings`.
    fn get_matching_frame(
        &self,
        kind: ReferenceKind,
        settings: &AcquisitionSettings,
    ) -> Result<&ReferenceFrame> {
        let frame = match kind {
            ReferenceKind::White => &self.white,
            ReferenceKind::Dark => &self.dark,
        };
        let frame = frame.as_ref().map_err(Error::clone)?;
        if let Some(SettingDifference { actual, expected }) =
            frame.settings.find_difference(settings)
        {
            let name = kind.name();
            bail!(
                References,
                "the {name} reference does not match the settings: it was taken with {actual}, and the line has {expected}",
                "calibrate again"
            );
        }
        Ok(frame)
    }
}

/// A new reference that is not yet saved.
struct AcquiredReference {
    kind: ReferenceKind,
    frame: ReferenceFrame,
    /// The bands that the pipeline requested during the acquisition.
    required_bands: Arc<[Band]>,
}

/// A camera's dark and white references. Clones share one pair.
#[derive(Clone)]
pub struct ReferenceStore {
    /// The camera's settings, ROI constraints and shutter.
    pub capabilities: CameraCapabilities,
    /// The camera's sensor.
    pub(crate) sensor: Sensor,
    frames: Arc<Mutex<ReferencePair>>,
}

fn get_reference_path(directory: &Path, kind: ReferenceKind) -> PathBuf {
    directory.join(format!("{}.json", kind.name()))
}

impl ReferenceStore {
    /// Loads the references in `directory`, falling back to those that `camera` provides.
    pub(crate) fn open(camera: &dyn Camera, directory: &Path) -> Result<Self> {
        let capabilities = camera.capabilities().ok_or_else(make_capture_error)?.clone();
        let load_frame = |kind| match (get_reference_path(directory, kind), camera.references()) {
            (path, _) if path.exists() => ReferenceFrame::load(&path),
            (_, Some(References { white, dark, .. })) => {
                let counts = if kind == ReferenceKind::White { white } else { dark };
                Ok(ReferenceFrame::new(capabilities.settings.clone(), counts))
            }
            _ => Err(Error::new(
                ErrorKind::References,
                format!("the camera has no {} reference", kind.name()),
                "take it with `seedsort calibrate`, the page or the PLC",
            )),
        };
        let frames = ReferencePair {
            white: load_frame(ReferenceKind::White),
            dark: load_frame(ReferenceKind::Dark),
        };
        Ok(Self {
            capabilities,
            sensor: camera.sensor().clone(),
            frames: Arc::new(Mutex::new(frames)),
        })
    }

    /// Returns the references for `bands`. Fails if either is missing or its settings differ.
    pub(crate) fn get_references(&self, bands: &[Band]) -> Result<References> {
        let settings = self.capabilities.select_settings(bands);
        let frames = self.lock_frames();
        let white = frames.get_matching_frame(ReferenceKind::White, &settings)?;
        let dark = frames.get_matching_frame(ReferenceKind::Dark, &settings)?;
        Ok(build_references(white, dark))
    }

    /// Returns the acquisition time of the older reference, or `None` if either is missing.
    pub fn get_oldest_timestamp(&self) -> Option<jiff::Timestamp> {
        let ReferencePair { white: Ok(white), dark: Ok(dark) } = &*self.lock_frames() else {
            return None;
        };
        Some(white.acquired_at.min(dark.acquired_at))
    }

    /// Acquires references and saves them in `directory`. If validation or a write fails, the
    /// previous references remain in use.
    pub(crate) fn acquire_references(
        &self,
        sampler: &FrameSampler,
        selection: ReferenceSelection,
        directory: &Path,
    ) -> Result<()> {
        let kinds = match selection {
            ReferenceSelection::Both if self.capabilities.shutter_settle_time.is_none() => bail!(
                References,
                "the camera has no shutter, so the dark and the white cannot be taken together",
                "cap the lens and take the dark, and then take the white"
            ),
            // The white is last, since it shows that the shutter has opened again.
            ReferenceSelection::Both => &[ReferenceKind::Dark, ReferenceKind::White][..],
            ReferenceSelection::White => &[ReferenceKind::White],
            ReferenceSelection::Dark => &[ReferenceKind::Dark],
        };
        let acquired: Result<Vec<_>> =
            kinds.iter().map(|&kind| self.acquire_reference(sampler, kind)).collect();
        // A triggered camera may now deliver no line, but the target is changed regardless.
        let _ = self.set_target(sampler, AcquisitionTarget::Belt);
        let acquired = acquired?;
        let mut frames = self.lock_frames().clone();
        for AcquiredReference { kind, frame, .. } in &acquired {
            frames.set_frame(*kind, frame.clone());
        }
        self.check_pair(&frames, &acquired[0].frame.settings, &acquired[0].required_bands)?;
        self.save_references(acquired, directory)
    }

    /// Saves `references` in `directory` and puts them in use. Every file is written before any is
    /// renamed, so a write error leaves the previous pair intact. The pair in memory follows each
    /// rename, so it equals the pair on disk after any error.
    fn save_references(&self, references: Vec<AcquiredReference>, directory: &Path) -> Result<()> {
        let mut files = Vec::new();
        for AcquiredReference { kind, frame, .. } in &references {
            files.push(frame.write_temporary_file(&get_reference_path(directory, *kind))?);
        }
        let mut frames = self.lock_frames();
        for (reference, mut file) in references.into_iter().zip(files) {
            file.publish()?;
            frames.set_frame(reference.kind, reference.frame);
        }
        Ok(())
    }

    /// Fails if both `frames` match `settings` but cannot calibrate `required_bands` together.
    fn check_pair(
        &self,
        frames: &ReferencePair,
        settings: &AcquisitionSettings,
        required_bands: &[Band],
    ) -> Result<()> {
        let Ok(white) = frames.get_matching_frame(ReferenceKind::White, settings) else {
            return Ok(());
        };
        let Ok(dark) = frames.get_matching_frame(ReferenceKind::Dark, settings) else {
            return Ok(());
        };
        white.check_pair(dark)?;
        let references = build_references(white, dark);
        if required_bands.len() == settings.band_count {
            // A sensor's outer bands often get no light, so not every band must be usable.
            references.find_usable_bands(&self.sensor).map(drop)
        } else {
            ReflectanceConverter::new(&self.sensor, &references, required_bands).map(drop)
        }
    }

    /// Averages `limits::REFERENCE_LINE_COUNT` frames, and validates the level of the result.
    fn acquire_reference(
        &self,
        sampler: &FrameSampler,
        kind: ReferenceKind,
    ) -> Result<AcquiredReference> {
        let target = match kind {
            ReferenceKind::White => AcquisitionTarget::White,
            ReferenceKind::Dark => AcquisitionTarget::Dark,
        };
        self.set_target(sampler, target)?;
        let first_frame = sampler.read_frame()?;
        let mut sums = first_frame.counts.mapv(f32::from);
        for _ in 1..limits::REFERENCE_LINE_COUNT {
            sums.zip_mut_with(&sampler.read_frame()?.counts, |sum, &count| {
                *sum += f32::from(count)
            });
        }
        let line_count = az::cast::<f64, f32>(to_f64(limits::REFERENCE_LINE_COUNT));
        let frame = ReferenceFrame::new(first_frame.settings, &(sums / line_count));
        match kind {
            ReferenceKind::White => frame.check_white(&self.sensor)?,
            ReferenceKind::Dark => frame.check_dark()?,
        }
        Ok(AcquiredReference { kind, frame, required_bands: first_frame.required_bands })
    }

    fn set_target(&self, sampler: &FrameSampler, target: AcquisitionTarget) -> Result<()> {
        sampler.set_target(target)?;
        thread::sleep(QUEUE_DRAIN_TIME + self.capabilities.shutter_settle_time.unwrap_or_default());
        Ok(())
    }

    /// Returns uniform references from 0 to full scale. They allow a recipe to be loaded for a
    /// camera that has no references yet, but do not give valid reflectance.
    pub(crate) fn make_placeholder_references(&self) -> References {
        let dark = Array2::zeros((self.capabilities.settings.band_count, self.sensor.sample_count));
        let white = &dark + f32::from(self.capabilities.settings.full_scale);
        References { white, dark, source: "no reference".into() }
    }

    /// Returns the band of `bands` with the largest sum of (white - dark).
    pub fn find_brightest_band(references: &References, bands: &[Band]) -> Band {
        let band_signals = (&references.white - &references.dark).sum_axis(Axis(1));
        *bands
            .iter()
            .max_by(|a, b| band_signals[a.0].total_cmp(&band_signals[b.0]))
            .expect("a line has a band")
    }

    fn lock_frames(&self) -> MutexGuard<'_, ReferencePair> {
        seedsort_io::mutex::lock(&self.frames)
    }
}

fn build_references(white: &ReferenceFrame, dark: &ReferenceFrame) -> References {
    References {
        white: white.to_full_frame(),
        dark: dark.to_full_frame(),
        source: "the white reference".into(),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::simulator::{SharedProcessModel, SimulatedCamera, SimulatorConfig};

    fn make_pair(store: &ReferenceStore, dark_count: f32) -> Vec<AcquiredReference> {
        let settings = &store.capabilities.settings;
        let make_reference = |kind, count| {
            let counts = Array2::from_elem((settings.band_count, settings.sample_count), count);
            let frame = ReferenceFrame::new(settings.clone(), &counts);
            AcquiredReference { kind, frame, required_bands: Arc::default() }
        };
        vec![
            make_reference(ReferenceKind::Dark, dark_count),
            make_reference(ReferenceKind::White, 3000.0),
        ]
    }

    #[test]
    fn a_failed_white_write_keeps_the_previous_dark_on_disk_and_in_memory() {
        let temporary_directory = tempfile::tempdir().unwrap();
        let directory = temporary_directory.path();
        let config = SimulatorConfig { pixel_count: 40, ..SimulatorConfig::default() };
        let camera = SimulatedCamera::new(SharedProcessModel::new(&config), true, 500.0, None);
        let get_dark_count = |store: &ReferenceStore| {
            store.lock_frames().dark.as_ref().unwrap().to_full_frame()[[0, 0]]
        };
        let store = ReferenceStore::open(&camera, directory).unwrap();
        store.save_references(make_pair(&store, 100.0), directory).unwrap();

        let white_path = get_reference_path(directory, ReferenceKind::White);
        fs::remove_file(&white_path).unwrap();
        fs::create_dir(&white_path).unwrap();
        let error = store.save_references(make_pair(&store, 200.0), directory).unwrap_err();

        assert_eq!(error.kind(), ErrorKind::Io);
        assert_eq!(get_dark_count(&store), 100.0);
        assert_eq!(get_dark_count(&ReferenceStore::open(&camera, directory).unwrap()), 100.0);
        assert_eq!(fs::read_dir(directory).unwrap().count(), 2, "a temporary file remains");
    }
}
