//! The top level of `recipe.toml`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    CubeSection, Decision, DetectionConfig, ModelSection, OutlierModel, PatchConfig, Quality,
    Scale, SecondCamera, SegmentationConfig, ShapeSection, Spectrum, TestVector, Texture,
    TrainingData,
};
use crate::paths::get_parent_directory;
use crate::units::Wavelength;

/// The newest `format` that this release reads.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// The contents of `recipe.toml`. `docs/recipe.md` describes every key.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    /// The file format version, from 1 to `FORMAT_VERSION`.
    pub format: u32,
    /// The product name, which may be empty.
    #[serde(default)]
    pub name: String,
    /// The verdict of `train`. `None` if the recipe was not graded.
    pub quality: Option<Quality>,
    /// The pixel size to which the pixel counts in `segment` refer, if known.
    pub scale: Option<Scale>,
    /// Segmentation rules and size limits of the first camera.
    pub segment: SegmentationConfig,
    /// Settings of the second camera, if the recipe uses two.
    pub second_camera: Option<SecondCamera>,
    /// The model file and the meaning of its outputs.
    pub model: ModelSection,
    /// The rules that map model outputs to outlets. Empty if the section is absent.
    #[serde(default, skip_serializing_if = "Decision::is_empty")]
    pub decision: Decision,
    /// A second, slower recipe for uncertain kernels.
    pub cascade: Option<Cascade>,
    /// If set, the model classifies patches instead of entire kernels.
    pub regions: Option<PatchConfig>,
    /// If set, the model input is a cube of pixels.
    pub cube: Option<CubeSection>,
    /// Shape limits and shape features.
    pub shape: Option<ShapeSection>,
    /// The measured bands and their preprocessing.
    pub spectrum: Spectrum,
    /// Texture features.
    pub texture: Option<Texture>,
    /// The outlier model that detects foreign matter.
    pub foreign: Option<OutlierModel>,
    /// The training rows, if `train` recorded them.
    pub training_data: Option<TrainingData>,
    /// Inputs with expected outputs, which verify the model when it is loaded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub test_vectors: Vec<TestVector>,
    /// The path of the recipe file, for error messages and for resolving relative paths.
    #[serde(skip)]
    pub path: PathBuf,
}

/// The `[cascade]` section.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cascade {
    /// The path of the slow recipe, relative to the directory of this recipe.
    pub recipe: PathBuf,
    /// Kernels whose first-stage score is within `[low, high]` are passed to the slow recipe.
    #[serde(rename = "doubtful")]
    pub(crate) uncertain_range: [f64; 2],
    /// The slow recipe. It is set when the first recipe is loaded.
    #[serde(skip)]
    pub(crate) slow: Option<Box<Recipe>>,
}

impl Recipe {
    /// Creates an unnamed recipe in the current format, without validating it.
    pub fn new(
        detection_config: DetectionConfig,
        spectrum: Spectrum,
        model: ModelSection,
        decision: Decision,
    ) -> Self {
        let DetectionConfig { scale, segment, second_camera, regions } = detection_config;

        Self {
            format: FORMAT_VERSION,
            name: String::new(),
            scale,
            segment,
            model,
            decision,
            spectrum,
            second_camera,
            regions,
            cascade: None,
            cube: None,
            shape: None,
            texture: None,
            foreign: None,
            quality: None,
            training_data: None,
            test_vectors: Vec::new(),
            path: PathBuf::new(),
        }
    }

    /// Copies the sections that define kernel detection.
    pub fn to_detection_config(&self) -> DetectionConfig {
        let segment = self.segment.clone();
        let second_camera = self.second_camera.clone();
        DetectionConfig { scale: self.scale, segment, second_camera, regions: self.regions }
    }

    /// Returns `model.file`, resolved against the directory of the recipe.
    pub fn model_path(&self) -> PathBuf {
        get_parent_directory(&self.path).join(&self.model.file)
    }

    /// Returns `second_camera.seam_nm`, or `None` for a single camera.
    pub(crate) fn seam_nm(&self) -> Option<Wavelength> {
        self.second_camera.as_ref().map(|camera| camera.seam_nm)
    }
}
