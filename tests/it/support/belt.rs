//! Small synthetic belts, and a recipe whose outputs can be computed analytically.

use std::ops::Range;

use ndarray::{Array2, Array3, s};
use prost::Message;
use seedsort_core::units::{Wavelength, to_f64};
use seedsort_core::vision::{References, Sensor};
use seedsort_inference::onnx::{Graph, Model, Node, OperatorSet, Tensor, ValueInfo};

use super::TestWorkspace;

pub const WAVELENGTHS_NM: [f64; 4] = [1000.0, 1100.0, 1200.0, 1300.0];
pub const BELT_SPECTRUM: [f32; 4] = [0.1, 0.1, 0.1, 0.1];
pub const GOOD_SPECTRUM: [f32; 4] = [0.5, 0.6, 0.5, 0.3];
pub const BAD_SPECTRUM: [f32; 4] = [0.5, 0.3, 0.5, 0.6];

/// The model's logit for `bad` is 10 x (reflectance at 1300 nm - reflectance at 1100 nm).
pub const RECIPE_TOML: &str = r#"format = 1
[segment]
wavelength_nm = 1000
threshold = 0.2
min_pixels = 9
[model]
file = "model.onnx"
output = "logits"
classes = ["good", "bad"]
[decision]
reject = ["bad"]
threshold = 0.5
[spectrum]
wavelengths_nm = [1100, 1300]
"#;

/// 1 mm and 2 ms per line, and 4 valves for 40 pixels.
pub const LINE_TOML: &str = r#"recipe = "recipe"
start = "auto"
[camera]
kind = "capture"
path = "lot"
lines_per_second = 500
[belt]
speed_mm_s = 500
pixel_mm = 1
camera_to_nozzles_mm = 100
[ejector]
kind = "simulator"
valves = 4
"#;

pub const SLOTS_TOML: &str = "[belt.slots]\nlanes = 4\nlane_pixels = 10\npitch_mm = 20\n";

pub fn build_model_bytes() -> Vec<u8> {
    let graph = Graph {
        name: "test".into(),
        node: vec![Node::new("MatMul", &["x", "w"], "y")],
        initializer: vec![Tensor::from_floats("w", &[2, 2], vec![0.0, -10.0, 0.0, 10.0])],
        input: vec![ValueInfo::new_float_tensor("x", &[None, Some(2)])],
        output: vec![ValueInfo::new_float_tensor("y", &[None, Some(2)])],
        ..Graph::default()
    };
    let opset_import = vec![OperatorSet { domain: String::new(), version: 17 }];
    Model { ir_version: 8, graph, opset_import, ..Model::default() }.encode_to_vec()
}

/// Reflectance as lines x bands x samples, with non-uniform references. Every count fits a byte.
pub struct SyntheticBelt {
    pub reflectance: Array3<f32>,
    pub white: Array2<f32>,
    pub dark: Array2<f32>,
}

impl SyntheticBelt {
    pub fn new(line_count: usize, sample_count: usize) -> Self {
        let pattern = |step: usize, period: usize| {
            Array2::from_shape_fn((4, sample_count), |(band, x)| {
                az::cast::<f64, f32>(to_f64((band + x) % period * step))
            })
        };
        let dark = pattern(1, 7) + 10.0;
        let white = &dark + pattern(50, 3) + 100.0;
        Self {
            reflectance: Array3::from_elem((line_count, 4, sample_count), BELT_SPECTRUM[0]),
            white,
            dark,
        }
    }

    pub fn with_rectangle(
        mut self,
        lines: Range<usize>,
        pixels: Range<usize>,
        spectrum: [f32; 4],
    ) -> Self {
        for (band, value) in spectrum.into_iter().enumerate() {
            self.reflectance.slice_mut(s![lines.clone(), band, pixels.clone()]).fill(value);
        }
        self
    }

    pub fn compute_counts(&self) -> Array3<f32> {
        (&self.reflectance * &(&self.white - &self.dark) + &self.dark).mapv(f32::round)
    }

    pub fn build_sensor(&self) -> Sensor {
        Sensor {
            sample_count: self.dark.ncols(),
            wavelengths: WAVELENGTHS_NM.map(Wavelength).to_vec(),
            has_integer_counts: false,
            full_scale: None,
        }
    }

    pub fn build_references(&self) -> References {
        References { white: self.white.clone(), dark: self.dark.clone(), source: "test".into() }
    }

    /// Creates a workspace with this belt as `lot`, plus `recipe` and `line.toml`.
    pub fn to_workspace(&self) -> TestWorkspace {
        self.to_workspace_with_layout(EnviLayout {
            data_type: if self.reflectance.iter().any(|v| !v.is_finite()) { 4 } else { 12 },
            ..BIL
        })
    }

    pub fn to_workspace_with_layout(&self, layout: EnviLayout) -> TestWorkspace {
        let workspace = TestWorkspace::new();
        let to_single_line = |counts: &Array2<f32>| counts.clone().insert_axis(ndarray::Axis(0));
        layout.save(&workspace, "lot/lot", &self.compute_counts());
        layout.save(&workspace, "lot/WHITEREF_lot", &to_single_line(&self.white));
        layout.save(&workspace, "lot/DARKREF_lot", &to_single_line(&self.dark));
        workspace.write("recipe/recipe.toml", RECIPE_TOML);
        workspace.write("recipe/model.onnx", build_model_bytes());
        workspace.write("line.toml", LINE_TOML);
        workspace
    }
}

#[derive(Debug, Clone, Copy)]
pub struct EnviLayout {
    pub interleave: &'static str,
    pub data_type: u8,
    pub big_endian: bool,
    pub offset: usize,
}

pub const BIL: EnviLayout =
    EnviLayout { interleave: "bil", data_type: 12, big_endian: false, offset: 0 };

impl EnviLayout {
    pub fn save(self, workspace: &TestWorkspace, name: &str, counts: &Array3<f32>) {
        let Self { interleave, data_type, big_endian, offset } = self;
        let (line_count, band_count, sample_count) = counts.dim();
        let axes = match interleave {
            "bil" => [0, 1, 2],
            "bip" => [0, 2, 1],
            _ => [1, 0, 2],
        };
        let mut data = vec![0xEE; offset];
        for &count in counts.view().permuted_axes(axes) {
            let encode_integer =
                |bytes: usize| az::cast::<f32, i64>(count).to_le_bytes()[..bytes].to_vec();
            let mut bytes = match data_type {
                1 => encode_integer(1),
                2 | 12 => encode_integer(2),
                3 | 13 => encode_integer(4),
                14 | 15 => encode_integer(8),
                4 => count.to_le_bytes().to_vec(),
                _ => f64::from(count).to_le_bytes().to_vec(),
            };
            if big_endian {
                bytes.reverse();
            }
            data.extend(bytes);
        }
        workspace.write(&format!("{name}.raw"), data);
        let byte_order = u8::from(big_endian);
        workspace.write(
            &format!("{name}.hdr"),
            format!(
                "ENVI\nsamples = {sample_count}\nlines = {line_count}\nbands = {band_count}\nheader offset = {offset}\n\
                 data type = {data_type}\ninterleave = {interleave}\nbyte order = {byte_order}\n\
                 wavelength = {{1000, 1100, 1200, 1300}}\n"
            ),
        );
    }
}

/// Creates a belt with one good and one bad kernel, well separated.
pub fn create_two_kernel_belt() -> SyntheticBelt {
    SyntheticBelt::new(50, 40).with_rectangle(5..12, 3..9, GOOD_SPECTRUM).with_rectangle(
        25..33,
        22..28,
        BAD_SPECTRUM,
    )
}
