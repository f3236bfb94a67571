//! The inference engines that a user can select.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An inference engine.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::VariantArray,
    strum::IntoStaticStr,
    strum::EnumMessage,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "kebab-case")]
pub enum Engine {
    /// ONNX Runtime, from its shared library
    Ort,
    /// The engine built into seedsort
    Rten,
    /// ONNX Runtime on an NVIDIA GPU
    Cuda,
    /// ONNX Runtime with NVIDIA's TensorRT
    Tensorrt,
    /// ONNX Runtime with Intel's OpenVINO
    Openvino,
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Engine {
    /// Returns whether the engine runs on an NVIDIA GPU.
    pub(super) fn is_on_gpu(self) -> bool {
        matches!(self, Self::Cuda | Self::Tensorrt)
    }
}
