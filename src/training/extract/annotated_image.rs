//! Renders a capture with each kernel's number and reading order, for a laboratory to identify it.

use maud::html;
use seedsort_core::error::Result;
use seedsort_core::recipe::{DetectionConfig, RuleWavelength, find_nearest_band};
use seedsort_core::sorting::KernelRecord;
use seedsort_core::units::to_f64;
use seedsort_core::vision::ReflectanceConverter;
use seedsort_devices::camera::Camera;
use seedsort_io::atomic_write::AtomicDirectory;
use seedsort_io::grayscale_png;

use super::input_capture::{CaptureOptions, InputCapture};
use super::reading_order::ReadingOrders;

const LINES_PER_IMAGE: u64 = 4_000;
/// Displayed image width, independent of the camera's resolution.
const DISPLAY_WIDTH_PX: f64 = 1_280.0;
const STYLE: &str = "text.reading{fill:#7dff8a}rect{fill:none;stroke:#4dd2ff;vector-effect:non-scaling-stroke}rect.doubt{stroke:#ff5c5c}\
    text{fill:#ffe14d;stroke:#000;stroke-width:.2em;paint-order:stroke;font-family:sans-serif;font-weight:bold;text-anchor:middle;dominant-baseline:central}";

/// Writes one SVG file per `LINES_PER_IMAGE` lines, named after `input`. Returns the file names.
pub fn write_annotated_images(
    input: &InputCapture,
    capture_options: &CaptureOptions,
    detection_config: &DetectionConfig,
    records: &[KernelRecord],
    reading_orders: &ReadingOrders,
    output_directory: &AtomicDirectory,
) -> Result<Vec<String>> {
    let mut capture = capture_options.open(input)?;
    let sensor = capture.sensor().clone();
    let line_count = capture.line_count().unwrap_or(0);
    let RuleWavelength { wavelength: nm, key } = detection_config.segment.get_first_wavelength();
    let mut reflectance = ReflectanceConverter::new(
        &sensor,
        capture.references(),
        &[find_nearest_band(&sensor.wavelengths, nm, key)?],
    )?;
    let layout = reading_orders.get_layout(&input.name);
    let mut file_names = Vec::new();
    for first_line in (0..line_count).step_by(az::cast(LINES_PER_IMAGE)) {
        let end_line = line_count.min(first_line + LINES_PER_IMAGE);
        let mut gray_levels = Vec::new();
        for line_number in first_line..end_line {
            capture.read_stored_line(line_number, &mut reflectance.line)?;
            gray_levels.extend(
                reflectance.calibrate_line().iter().copied().map(grayscale_png::to_gray_level),
            );
        }
        let visible_records = records.iter().filter(|record| {
            record.geometry.last_line.0 >= first_line && record.geometry.first_line.0 < end_line
        });
        let width = sensor.sample_count;
        let height = end_line - first_line;
        let zoom = DISPLAY_WIDTH_PX / to_f64(width);
        let svg_document = html! {
            svg xmlns="http://www.w3.org/2000/svg" viewBox={ "0 " (first_line) " " (width) " " (height) } width=(DISPLAY_WIDTH_PX) height=((zoom * to_f64(height)).ceil()) font-size=(13.0 / zoom) {
                title { (input.name.replace(char::is_control, " ")) " at " (nm) }
                style { (STYLE) }
                image y=(first_line) width=(width) height=(height) href=(grayscale_png::encode_data_url(&gray_levels, width)) {}
                @for KernelRecord { kernel, geometry, ejection, .. } in visible_records {
                    @let top = geometry.first_line.0;
                    @let length = geometry.last_line.0 + 1 - top;
                    rect.doubt[ejection.is_some()] x=(geometry.columns.start) y=(top) width=(geometry.columns.len()) height=(length) {}
                    text x=(format!("{:.1}", geometry.centroid_column())) y=(to_f64(top) + to_f64(length) / 2.0) { (kernel.0) }
                    @if let Some(identifier) = layout.format_identifier(*kernel) {
                        text.reading x=(format!("{:.1}", geometry.centroid_column())) y=(to_f64(top) + to_f64(length) / 2.0) dy="1.2em" { (identifier) }
                    }
                }
            }
        };
        let stem = input.name.replace('/', "_");
        file_names.push(if first_line == 0 {
            format!("{stem}.svg")
        } else {
            format!("{stem}.from-line-{first_line}.svg")
        });
        output_directory
            .write_file(&file_names[file_names.len() - 1], svg_document.into_string())?;
    }
    Ok(file_names)
}
