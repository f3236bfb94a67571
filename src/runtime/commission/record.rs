//! Records a capture from a line's camera. No recipe is required.

use std::path::Path;

use ndarray::Axis;
use seedsort_core::error::{PathContext, Result};
use seedsort_core::units::to_f64;
use seedsort_core::vision::{RawSamples, ScanLine, WhiteStrip};
use seedsort_devices::camera::ClockMode;
use seedsort_io::atomic_write::AtomicDirectory;
use seedsort_io::clock::Clock;
use seedsort_io::envi::CaptureWriter;
use seedsort_io::position_log::{PositionLog, PositionRecord};

use super::CameraSession;

impl CameraSession {
    /// Saves `line_count` scan lines with all sensor rows that are read, and returns the number of
    /// lines lost in between. `on_line` is called after each line; its error aborts the recording.
    pub fn record_capture(
        mut self,
        output_directory: &Path,
        line_count: u64,
        on_line: &mut dyn FnMut() -> Result<()>,
    ) -> Result<u64> {
        let references = self.reference_source.get_references(&self.bands)?;
        let sensor = self.camera.sensor();
        let bands = self.reference_source.select_rois(&self.bands).unwrap_or_default().bands();
        let rows: Vec<_> = bands.iter().map(|band| band.0).collect();
        let wavelengths: Vec<_> = rows.iter().map(|&row| sensor.wavelengths[row]).collect();
        let [white, dark] =
            [references.white, references.dark].map(|reference| reference.select(Axis(0), &rows));
        let name =
            output_directory.file_name().map_or("seed".into(), |name| name.to_string_lossy());
        let directory = AtomicDirectory::create_new(output_directory, "record")?;
        let position_log =
            PositionLog::get_path(&directory.get_temporary_path(&format!("{name}.hdr")));
        let mut position_log =
            csv::Writer::from_path(position_log).with_write_context(output_directory)?;
        let mut writer = CaptureWriter::create(directory, &name, &wavelengths, [&white, &dark])?;
        writer.white_strip =
            self.config.get_white_strip(sensor.sample_count)?.map(WhiteStrip::columns);
        writer.full_scale = sensor.full_scale;

        let mut line = ScanLine::new(sensor, &self.bands);
        let mut full_line = ScanLine::new(sensor, &bands);
        let element_count = bands.len() * sensor.sample_count;
        let scale = self.config.get_scale();
        let clock = Clock::start();
        self.camera.start(clock.now(), ClockMode::RealTime(clock))?;
        for _ in 0..line_count {
            self.camera.read(&mut line)?;
            self.camera.reread(&mut full_line)?;
            let RawSamples::U16(samples) = &full_line.counts else {
                unreachable!("a live camera has integer samples")
            };
            writer.line_writer.write_lines(&samples[..element_count])?;
            let line_number = line.number.0;
            let position_record = PositionRecord {
                line: line_number,
                camera_line: line_number,
                position_mm: to_f64(line_number) * scale.line_mm,
                unix_s: clock.to_unix_seconds(line.exposed_at),
                slot_mm: None,
                kernel_pixels: None,
            };
            position_log.serialize(position_record).with_write_context(output_directory)?;
            on_line()?;
        }
        position_log.flush().with_write_context(output_directory)?;
        writer.finish("Recorded from the line's camera", scale.pixel_mm, scale.line_mm)?;
        Ok(line.number.0 + 1 - line_count)
    }
}
