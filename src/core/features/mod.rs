//! Converts a kernel's spectrum, shape and pixels to model input.

mod extractor;
pub mod glcm;
mod kernel_data;
mod model_input;
mod outlier;
mod preprocessing;
mod savgol;
mod texture;

pub use extractor::{FeatureExtractor, SpectrumCheck};
pub use kernel_data::KernelData;
pub use model_input::{ModelInputBuilder, append_cube};
pub use outlier::{OutlierDetector, compute_profile};
pub use preprocessing::Preprocessor;
pub use texture::TextureExtractor;
