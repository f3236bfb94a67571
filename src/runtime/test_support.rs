//! Fixtures that the unit tests share.

/// A capture at 1 mm per pixel and per scan line, with 200 ms from the camera to the nozzles.
pub(crate) const LINE_TOML: &str = "\
[camera]
kind = 'capture'
path = 'lot'
lines_per_second = 500
[belt]
speed_mm_s = 500
pixel_mm = 1
camera_to_nozzles_mm = 100
[ejector]
kind = 'simulator'
valves = 4
";

/// Four lanes, to layer over `LINE_TOML`.
pub(crate) const SLOTS_TOML: &str = "belt.slots = {lanes = 4, lane_pixels = 10, pitch_mm = 20}";

/// A two-class recipe whose smallest kernel is 3 x 3 pixels.
pub(crate) const RECIPE_TOML: &str = "\
format = 1
segment = {wavelength_nm = 1000, threshold = 0.2, min_pixels = 9}
model = {file = 'model.onnx', output = 'logits', classes = ['good', 'bad']}
decision = {reject = ['bad'], threshold = 0.5}
spectrum = {wavelengths_nm = [1100, 1300]}
";
