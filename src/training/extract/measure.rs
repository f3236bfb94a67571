//! Measures kernels by replaying a capture with a classifier that only collects its input.

use std::collections::BTreeMap;

use crossbeam_channel::{Sender, unbounded};
use seedsort_core::error::Result;
use seedsort_core::features::KernelData;
use seedsort_core::pipeline::InferenceRequest;
use seedsort_core::recipe::{
    Decision, DetectionConfig, ModelSection, Output, PatchConfig, Recipe, ShapeSection, Spectrum,
};
use seedsort_core::sorting::{KernelRecord, SortCounters};
use seedsort_core::units::{KernelId, Wavelength};
use seedsort_inference::Classifier;
use seedsort_runtime::{Replay, ReplayOutput};

use super::input_capture::{CaptureOptions, InputCapture};

/// Sends each kernel's data to `sender` instead of classifying it.
struct CollectingClassifier {
    sender: Sender<(KernelId, KernelData)>,
}

impl Classifier for CollectingClassifier {
    fn classify(&mut self, requests: &mut [InferenceRequest]) {
        for InferenceRequest { kernel, result, kernel_data, .. } in requests {
            let _ = self.sender.send((*kernel, std::mem::take(kernel_data)));
            result.set_outputs(&[0.0]);
        }
    }
}

/// Specifies how to detect and measure kernels.
#[derive(Clone, Copy)]
pub(crate) struct MeasurementRequest<'a> {
    /// Segmentation and scale.
    pub detection_config: &'a DetectionConfig,
    /// Wavelengths of each kernel's spectrum.
    pub wavelengths: &'a [Wavelength],
    /// Whether to copy each kernel's pixels.
    pub keeps_pixels: bool,
    /// Approximate number of lines after which to stop.
    pub max_lines: u64,
}

/// Calls `on_kernel` for each kernel, numbered as in `replay`. An unmeasurable kernel has a NaN
/// spectrum. A record has an ejection reason only for a detection problem, such as `cut`.
pub(crate) fn measure_kernels(
    input: &InputCapture,
    capture_options: &CaptureOptions,
    request: MeasurementRequest<'_>,
    on_kernel: &mut dyn FnMut(KernelRecord, KernelData) -> Result<()>,
) -> Result<()> {
    let MeasurementRequest { detection_config, wavelengths, keeps_pixels, max_lines } = request;
    let mut capture = capture_options.open(input)?;
    let spectrum = Spectrum {
        wavelengths_nm: wavelengths.to_vec(),
        resample: Some(capture_options.get_resample()),
        steps: Vec::new(),
    };
    let model =
        ModelSection { file: Default::default(), output: Output::Value, classes: Vec::new() };
    let has_scale = capture_options.line_config.is_some()
        || capture.scale().or(detection_config.scale).is_some();
    let recipe = Recipe {
        path: input.path.clone(),
        shape: has_scale.then(ShapeSection::default),
        regions: keeps_pixels.then_some(PatchConfig { pixels: 1, reject_fraction: 1.0 }),
        ..Recipe::new(detection_config.clone(), spectrum, model, Decision::default())
    };
    let (sender, receiver) = unbounded();
    let mut pending_kernels = BTreeMap::new();
    let create_unmeasured_kernel =
        || KernelData { spectrum: vec![f32::NAN; wavelengths.len()], ..KernelData::default() };
    let mut handle_output = |output| {
        let ReplayOutput::Record(record) = output else { return Ok(()) };
        pending_kernels.extend(receiver.try_iter());
        let kernel_data =
            pending_kernels.remove(&record.kernel).unwrap_or_else(create_unmeasured_kernel);
        on_kernel(record, kernel_data)
    };
    let replay = Replay::new(&capture, &recipe, capture_options.line_config.as_ref(), false)?;
    replay
        .run(
            &mut capture,
            vec![CollectingClassifier { sender }],
            &mut handle_output,
            &mut |counters: &SortCounters| counters.lines < max_lines,
        )
        .map(drop)
}
