//! Selects between a capture's references and those acquired from a live camera.

use std::path::Path;

use seedsort_core::error::{Error, Result};
use seedsort_core::units::Band;
use seedsort_core::vision::{References, SensorRois};
use seedsort_supervisor::ReferenceSelection;

use super::frame_sampler::make_capture_error;
use super::{Camera, FrameSampler, FrameStatistics, ReferenceStore};

/// The source of the dark and white references.
#[derive(Clone)]
pub enum ReferenceSource {
    /// The fixed references of a capture.
    Capture(References),
    /// A camera's stored references, and the sampler with which new ones are acquired.
    Camera(Box<ReferenceStore>, FrameSampler),
}

impl ReferenceSource {
    /// Wraps `camera` and loads its references from `directory`. Frames are available only while
    /// the returned camera is being read.
    pub fn attach(camera: Box<dyn Camera>, directory: &Path) -> Result<(Box<dyn Camera>, Self)> {
        let (camera, sampler) = FrameSampler::attach(camera);
        let source = match sampler {
            Some(sampler) => {
                Self::Camera(Box::new(ReferenceStore::open(&*camera, directory)?), sampler)
            }
            None => Self::Capture(camera.references().expect("a capture has references").clone()),
        };
        Ok((camera, source))
    }

    /// Returns the references for `bands`. Fails if they are missing or their settings differ.
    pub fn get_references(&self, bands: &[Band]) -> Result<References> {
        match self {
            Self::Capture(references) => Ok(references.clone()),
            Self::Camera(store, _) => store.get_references(bands),
        }
    }

    /// Returns the references for `bands`, or placeholders and the error. The sorter must be able
    /// to start without references in order to receive the command to acquire them.
    pub fn get_references_or_placeholder(&self, bands: &[Band]) -> (References, Option<Error>) {
        match self {
            Self::Capture(references) => (references.clone(), None),
            Self::Camera(store, _) => match store.get_references(bands) {
                Ok(references) => (references, None),
                Err(error) => (store.make_placeholder_references(), Some(error)),
            },
        }
    }

    /// Returns the ROIs that the camera reads for `bands`, or `None` for a capture.
    pub fn select_rois(&self, bands: &[Band]) -> Option<SensorRois> {
        self.require_camera().ok().map(|(store, _)| store.capabilities.select_rois(bands))
    }

    /// Returns whether a frame has ever been requested.
    pub fn is_used(&self) -> bool {
        matches!(self, Self::Camera(_, sampler) if sampler.is_used())
    }

    /// Waits for the next frame and returns its statistics. Fails for a capture.
    pub fn measure_frame(&self) -> Result<FrameStatistics> {
        let (store, sampler) = self.require_camera()?;
        Ok(FrameStatistics::new(&sampler.read_frame()?, &store.sensor))
    }

    /// Acquires the selected references and saves them in `directory`. Blocks for several seconds.
    pub fn calibrate(&self, selection: ReferenceSelection, directory: &Path) -> Result<()> {
        let (store, sampler) = self.require_camera()?;
        store.acquire_references(sampler, selection, directory)
    }

    /// Returns the camera's reference store and frame sampler. Fails for a capture.
    pub fn require_camera(&self) -> Result<(&ReferenceStore, &FrameSampler)> {
        match self {
            Self::Capture(_) => Err(make_capture_error()),
            Self::Camera(store, sampler) => Ok((store, sampler)),
        }
    }
}
