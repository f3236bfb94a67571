//! The recipe-dependent pipeline stages. They are built in advance and swapped in on an empty belt.

use super::camera_matching::{CameraMatcher, SecondCameraGeometry};
use super::classification::ClassificationStage;
use crate::error::{Result, bail};
use crate::limits;
use crate::recipe::{Recipe, Scale, SegmentationConfig, TargetWavelength};
use crate::supervision::Geometry;
use crate::vision::{BandMode, KernelDetector, MeasurementOptions, References, Sensor, WhiteStrip};

/// The properties of one camera that kernel detection needs.
#[derive(Clone)]
pub struct CameraCalibration {
    /// Width, wavelengths and sample format.
    pub sensor: Sensor,
    /// Dark and white references.
    pub references: References,
    /// Pixel size. If `None`, the recipe's size limits apply without rescaling.
    pub scale: Option<Scale>,
    /// The white strip used for drift correction, if configured.
    pub white_strip: Option<WhiteStrip>,
}

/// The second camera's calibration, and where it is mounted.
#[derive(Clone)]
pub struct SecondCameraCalibration {
    /// The camera's own calibration.
    pub calibration: CameraCalibration,
    /// Its position relative to the first camera.
    pub geometry: SecondCameraGeometry,
}

/// The kernel detectors and the classification stage of one recipe.
pub struct RecipeStages {
    pub(super) detector: KernelDetector,
    pub(super) second_detector: Option<KernelDetector>,
    pub(super) classification_stage: ClassificationStage,
}

impl CameraCalibration {
    fn build_detector(
        &self,
        segmentation: SegmentationConfig,
        targets: &[TargetWavelength],
        band_mode: BandMode,
        options: MeasurementOptions,
    ) -> Result<KernelDetector> {
        let detector =
            KernelDetector::new(segmentation, targets, &self.sensor, &self.references, band_mode)?;
        Ok(detector.with_white_strip(self.white_strip).with_measurement_options(options))
    }
}

impl RecipeStages {
    /// Builds the stages of `recipe`. `second_camera` is used only if the recipe needs one. Fails,
    /// with the recipe's path as the location, if the recipe does not fit the cameras.
    pub fn new(
        recipe: &Recipe,
        calibration: &CameraCalibration,
        second_camera: Option<&SecondCameraCalibration>,
        band_mode: BandMode,
    ) -> Result<Self> {
        Self::build(recipe, calibration, second_camera, band_mode)
            .map_err(|error| error.at(&recipe.path))
    }

    fn build(
        recipe: &Recipe,
        calibration: &CameraCalibration,
        second_camera: Option<&SecondCameraCalibration>,
        band_mode: BandMode,
    ) -> Result<Self> {
        let scale = calibration.scale.or(recipe.scale);
        let needs_pixels = recipe.needs_pixels();
        let needs_shape = recipe.needs_shape();
        if let Some(scale) = scale {
            recipe.check_scale(scale)?;
        }
        if needs_shape && scale.is_none() {
            bail!(
                InvalidRecipe,
                "[shape] is in millimetres, and the size of a pixel is not known",
                "pass the line's configuration as --config, or add [scale] to the recipe"
            );
        }
        let mut second_detector = None;
        let mut matcher = None;
        if let Some(camera) = &recipe.second_camera {
            let second_scale =
                second_camera.and_then(|second_camera| second_camera.calibration.scale);
            let (Some(second_camera), Some(first_scale), Some(second_scale)) =
                (second_camera, scale, second_scale)
            else {
                bail!(
                    InvalidRecipe,
                    "it needs a second camera",
                    "use a line with [second_camera]; for a capture, pass that line as --config, and put the second camera's capture in a directory `second` next to it"
                );
            };
            second_detector = Some(second_camera.calibration.build_detector(
                camera.segment.rescale(camera.scale, Some(second_scale)),
                &recipe.get_camera_targets(true),
                BandMode::RecipeBands,
                MeasurementOptions { needs_pixels, needs_shape: false, scale: Some(second_scale) },
            )?);
            let is_second_camera_band =
                recipe.wavelengths().into_iter().map(|nm| camera.covers_wavelength(nm)).collect();
            matcher = Some(CameraMatcher::new(
                second_camera.geometry,
                first_scale,
                second_scale,
                calibration.sensor.sample_count,
                is_second_camera_band,
            ));
        }
        Ok(Self {
            detector: calibration.build_detector(
                recipe.segment.rescale(recipe.scale, calibration.scale),
                &recipe.get_camera_targets(false),
                band_mode,
                MeasurementOptions { needs_pixels, needs_shape, scale },
            )?,
            second_detector,
            classification_stage: ClassificationStage::new(recipe, matcher)?,
        })
    }

    /// Preallocates the buffers that would otherwise be allocated on the control thread.
    pub fn reserve(&mut self, geometry: &Geometry) {
        let to_count = |mm: f64| az::saturating_cast((geometry.kernel_mm / mm).ceil());
        for detector in self.second_detector.iter_mut().chain([&mut self.detector]) {
            detector.reserve(
                to_count(geometry.line_mm),
                to_count(geometry.pixel_mm),
                limits::LINE_QUEUE_CAPACITY,
            );
        }
        self.classification_stage.reserve_requests();
    }

    /// Sets the default for splitting touching kernels: on in free flow, off with slots.
    pub(super) fn with_slots(mut self, has_slots: bool) -> Self {
        for detector in self.second_detector.iter_mut().chain([&mut self.detector]) {
            detector.set_default_split(!has_slots);
        }
        self
    }
}
