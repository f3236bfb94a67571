//! Scan line sources, and their dark and white references.

mod acquisition_settings;
mod capture;
mod capture_image;
mod capture_references;
mod frame_sampler;
mod frame_statistics;
pub mod gige;
mod image_sample;
mod line_timer;
mod reference_checks;
mod reference_frame;
mod reference_source;
mod reference_store;

pub use acquisition_settings::{AcquisitionSettings, CameraCapabilities};
pub use capture::Capture;
pub use capture_image::{CaptureFiles, CaptureImage};
pub use frame_sampler::{FrameSampler, FullFrame};
pub use frame_statistics::FrameStatistics;
pub use line_timer::ClockMode;
pub(crate) use line_timer::LineTimer;
pub use reference_source::ReferenceSource;
pub use reference_store::ReferenceStore;
use seedsort_core::error::Result;
use seedsort_core::units::{Band, HostTime};
use seedsort_core::vision::{References, ScanLine, Sensor};

/// What the camera is imaging.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AcquisitionTarget {
    /// The belt, in normal operation.
    Belt,
    /// The dark reference. The camera closes its shutter, if it has one.
    Dark,
    /// The white reference tile.
    White,
}

/// A source of scan lines: a physical camera, a capture or the simulator.
pub trait Camera: Send {
    /// Returns the sensor's width, wavelengths and full scale.
    fn sensor(&self) -> &Sensor;

    /// Returns the references that the source provides. A physical camera has none.
    fn references(&self) -> Option<&References>;

    /// Returns the camera's capabilities, or `None` if it cannot acquire references.
    fn capabilities(&self) -> Option<&CameraCapabilities> {
        None
    }

    /// Returns the total number of lines to be exposed, if known.
    fn line_count(&self) -> Option<u64>;

    /// Configures the camera for `bands`, so that a rejected setting fails before the first line.
    fn prepare(&mut self, _bands: &[Band]) -> Result<()> {
        Ok(())
    }

    /// Starts acquisition, with line 0 exposed at or shortly after `start_time`.
    fn start(&mut self, start_time: HostTime, clock_mode: ClockMode) -> Result<()>;

    /// Returns the time at which the next line reaches the host, for the virtual-time loop.
    fn next_arrival(&self) -> HostTime;

    /// Waits briefly for a line of `bands`. Returns true if the camera responds but is untriggered.
    fn is_idle(&mut self, _bands: &[Band]) -> Result<bool> {
        Ok(false)
    }

    /// Waits for the next line and fills `line` with `line.bands`. Returns false at the end of
    /// the stream. After an error, the next call reconnects.
    fn read(&mut self, line: &mut ScanLine) -> Result<bool>;

    /// Fills `line` with `line.bands` of the most recently read line.
    fn reread(&mut self, line: &mut ScanLine) -> Result<()>;

    /// Switches the acquisition target, moving the shutter if there is one.
    fn set_target(&mut self, _target: AcquisitionTarget) -> Result<()> {
        Ok(())
    }
}
