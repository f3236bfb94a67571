//! Replays an ENVI capture as a camera.

use std::path::PathBuf;

use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::recipe::Scale;
use seedsort_core::units::HostTime;
use seedsort_core::vision::{References, ScanLine, Sensor, WhiteStrip};
use seedsort_io::envi::{SECOND_CAMERA_DIRECTORY, find_second_camera_directory};
use seedsort_io::position_log::PositionLog;

use super::{Camera, CaptureFiles, CaptureImage, ClockMode, LineTimer};

/// A `Camera` that replays an ENVI capture.
pub struct Capture {
    image: CaptureImage,
    timer: LineTimer,
    /// A recording's line numbers, which may have gaps.
    position_log: Option<PositionLog>,
    /// The number of lines in one pass, including gaps.
    lines_per_pass: u64,
    has_failed: bool,
}

impl Capture {
    /// Opens a capture that is replayed `repeat_count` times without a gap between passes.
    pub fn open(files: &CaptureFiles, lines_per_second: f64, repeat_count: u64) -> Result<Self> {
        Self::from_image(CaptureImage::open(files, false)?, lines_per_second, repeat_count)
    }

    /// Like `open`, for an image that is already open.
    pub fn from_image(
        image: CaptureImage,
        lines_per_second: f64,
        repeat_count: u64,
    ) -> Result<Self> {
        let reader = &image.reader;
        let header = reader.header();
        let position_log = PositionLog::load_for_header(&reader.files().header, header.line_count)?;
        let lines_per_pass = position_log
            .as_ref()
            .and_then(|position_log| position_log.line_numbers.last())
            .map_or(header.line_count, |last| last + 1);
        Ok(Self {
            timer: LineTimer::new(
                lines_per_second,
                Some(lines_per_pass.saturating_mul(repeat_count)),
            ),
            position_log,
            lines_per_pass,
            has_failed: false,
            image,
        })
    }

    /// Opens the second camera's capture of the same belt, which started at the same time.
    pub fn open_second(&self, lines_per_second: f64) -> Result<Self> {
        let header = &self.image.reader.files().header;
        let Some(capture) = find_second_camera_directory(header) else {
            let remedy = format!(
                "put it, with its references, in a directory `{SECOND_CAMERA_DIRECTORY}` beside this one"
            );
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "the second camera's capture is missing",
                remedy,
            )
            .at(header));
        };
        Self::open(&CaptureFiles { capture, white: None, dark: None }, lines_per_second, 1)
    }

    /// Overrides the header's full scale with `camera.full_scale`, if that is set.
    pub fn with_full_scale(mut self, full_scale: Option<f32>) -> Self {
        self.image.sensor.full_scale = full_scale.or(self.image.sensor.full_scale);
        self
    }

    /// Returns the mean dark and white references.
    pub fn references(&self) -> &References {
        &self.image.references
    }

    /// Returns the pixel size on the belt, if the header gives a valid one.
    pub fn scale(&self) -> Option<Scale> {
        self.image.reader.header().scale.filter(|scale| scale.check().is_ok())
    }

    /// Returns the header's white strip, or else `fallback`. Fails if it is outside the image.
    pub fn resolve_white_strip(&self, fallback: Option<WhiteStrip>) -> Result<Option<WhiteStrip>> {
        let span = self.image.reader.header().white_strip;
        let strip =
            span.map(|span| WhiteStrip::new(span.first_pixel, span.pixel_count)).or(fallback);
        let validated_strip = strip.map(|strip| strip.check_bounds(self.image.sensor.sample_count));
        validated_strip.transpose().map_err(|error| error.at(&self.image.reader.files().header))
    }

    /// Returns the distance from line 0 to the start of a slot, if the recording has slots.
    pub fn slot_offset_mm(&self) -> Option<f64> {
        self.position_log.as_ref()?.slot_offset_mm
    }

    /// Returns the file index of `line_number`, or `Err` with the next index if it is in a gap.
    fn find_stored_index(&self, line_number: u64) -> std::result::Result<u64, u64> {
        let Some(position_log) = &self.position_log else { return Ok(line_number) };
        position_log.line_numbers.binary_search(&line_number).map(az::cast).map_err(az::cast)
    }

    /// Returns the file index of `line_number`, or of the next stored line if it is in a gap.
    pub fn get_stored_index(&self, line_number: u64) -> u64 {
        self.find_stored_index(line_number).unwrap_or_else(|next_index| next_index)
    }

    /// Reads line `line_number` into `line`, independently of the replay position.
    pub fn read_stored_line(&mut self, line_number: u64, line: &mut ScanLine) -> Result<()> {
        let line_number = self.get_stored_index(line_number);
        let estimates =
            self.position_log.as_ref().map_or(&[][..], |position_log| &position_log.kernel_pixels);
        line.recorded_kernel_pixels =
            estimates.get(az::cast::<u64, usize>(line_number)).copied().flatten();
        self.image.read_counts(line_number, &line.bands, &mut line.counts)
    }

    /// Returns the header and data paths of the capture and its references.
    pub fn files(&self) -> &[PathBuf] {
        &self.image.paths
    }
}

impl Camera for Capture {
    fn sensor(&self) -> &Sensor {
        &self.image.sensor
    }

    fn references(&self) -> Option<&References> {
        Some(&self.image.references)
    }

    fn line_count(&self) -> Option<u64> {
        self.timer.line_count()
    }

    fn start(&mut self, start_time: HostTime, clock_mode: ClockMode) -> Result<()> {
        self.timer.start(start_time, clock_mode);
        Ok(())
    }

    fn next_arrival(&self) -> HostTime {
        self.timer.next_exposure_time()
    }

    fn read(&mut self, line: &mut ScanLine) -> Result<bool> {
        loop {
            if !self.timer.wait_for_next_line(line) {
                return Ok(false);
            } else if self.find_stored_index(line.number.0 % self.lines_per_pass).is_ok() {
                break;
            }
        }
        if self.has_failed {
            self.image.reader.reopen()?;
        }
        let result = self.read_stored_line(line.number.0 % self.lines_per_pass, line);
        self.has_failed = result.is_err();
        result.map(|()| true)
    }

    fn reread(&mut self, line: &mut ScanLine) -> Result<()> {
        self.read_stored_line(self.timer.last_line_number().0 % self.lines_per_pass, line)
    }
}
