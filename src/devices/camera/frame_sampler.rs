//! Copies full frames from a running camera, for the live view and for references.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use ndarray::Array2;
use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::units::{Band, HostTime};
use seedsort_core::vision::{RawSamples, References, ScanLine, Sensor};

use super::{AcquisitionSettings, AcquisitionTarget, Camera, CameraCapabilities, ClockMode};

/// Long enough for a camera to be reconnected.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_QUEUE_CAPACITY: usize = 8;

/// All sensor rows that the camera read for one line.
pub struct FullFrame {
    /// The settings with which the frame was acquired.
    pub settings: AcquisitionSettings,
    /// The bands that the pipeline requested for the line.
    pub required_bands: Arc<[Band]>,
    /// Raw counts, rows x samples.
    pub counts: Array2<u16>,
}

/// A request for the next frame.
struct FrameRequest {
    /// The target to switch to first, if any.
    target: Option<AcquisitionTarget>,
    reply_sender: Sender<Result<FullFrame>>,
}

/// Requests full frames from the thread that reads the camera.
#[derive(Clone)]
pub struct FrameSampler {
    requests: Sender<FrameRequest>,
    is_used: Arc<AtomicBool>,
}

struct SampledCamera {
    camera: Box<dyn Camera>,
    capabilities: CameraCapabilities,
    requests: Receiver<FrameRequest>,
}

impl FrameSampler {
    /// Wraps `camera`. The thread that reads the returned camera serves the sampler's requests.
    /// The sampler is `None` for a capture.
    pub(crate) fn attach(camera: Box<dyn Camera>) -> (Box<dyn Camera>, Option<Self>) {
        let Some(capabilities) = camera.capabilities().cloned() else { return (camera, None) };
        let (sender, requests) = bounded(REQUEST_QUEUE_CAPACITY);
        let sampler = Self { requests: sender, is_used: Arc::default() };
        (Box::new(SampledCamera { camera, capabilities, requests }), Some(sampler))
    }

    /// Returns whether a frame has ever been requested.
    pub(crate) fn is_used(&self) -> bool {
        self.is_used.load(Ordering::Relaxed)
    }

    /// Waits for the next frame. Fails on a camera error or a timeout.
    pub(crate) fn read_frame(&self) -> Result<FullFrame> {
        self.request_frame(None)
    }

    /// Sets the acquisition target and waits for the next frame.
    pub(crate) fn set_target(&self, target: AcquisitionTarget) -> Result<()> {
        self.request_frame(Some(target)).map(drop)
    }

    fn request_frame(&self, target: Option<AcquisitionTarget>) -> Result<FullFrame> {
        let (reply_sender, reply_receiver) = bounded(1);
        self.is_used.store(true, Ordering::Relaxed);
        let _ = self.requests.send_timeout(FrameRequest { target, reply_sender }, REQUEST_TIMEOUT);
        reply_receiver.recv_timeout(REQUEST_TIMEOUT).unwrap_or_else(|_| {
            Err(Error::new(
                ErrorKind::Camera,
                "the camera delivers no lines",
                "check the camera, and its trigger",
            ))
        })
    }
}

pub(super) fn make_capture_error() -> Error {
    Error::new(
        ErrorKind::InvalidState,
        "this line's camera is a capture",
        "its references are the files in its directory",
    )
}

impl SampledCamera {
    fn read_full_frame(&mut self, line: &ScanLine) -> Result<FullFrame> {
        let settings = self.capabilities.select_settings(&line.bands);
        let mut full_line = ScanLine::new(self.camera.sensor(), &settings.rois.bands());
        self.camera.reread(&mut full_line)?;
        let RawSamples::U16(mut counts) = full_line.counts else {
            unreachable!("counts are integers")
        };
        counts.truncate(full_line.bands.len() * settings.sample_count);
        let counts = Array2::from_shape_vec((full_line.bands.len(), settings.sample_count), counts);
        Ok(FullFrame {
            settings,
            required_bands: line.bands.clone(),
            counts: counts.expect("the shape matches"),
        })
    }

    /// Reads the next line, and collects the reply channels of its requests in `reply_senders`.
    fn read_next_line(
        &mut self,
        line: &mut ScanLine,
        reply_senders: &mut Vec<Sender<Result<FullFrame>>>,
    ) -> Result<bool> {
        loop {
            for FrameRequest { target, reply_sender } in
                self.requests.try_iter().take(REQUEST_QUEUE_CAPACITY)
            {
                reply_senders.push(reply_sender);
                if let Some(target) = target {
                    self.camera.set_target(target)?;
                }
            }
            if !self.camera.is_idle(&line.bands)? {
                return self.camera.read(line);
            }
            reply_senders.clear();
        }
    }
}

impl Camera for SampledCamera {
    fn sensor(&self) -> &Sensor {
        self.camera.sensor()
    }

    fn references(&self) -> Option<&References> {
        self.camera.references()
    }

    fn capabilities(&self) -> Option<&CameraCapabilities> {
        Some(&self.capabilities)
    }

    fn line_count(&self) -> Option<u64> {
        self.camera.line_count()
    }

    fn prepare(&mut self, bands: &[Band]) -> Result<()> {
        self.camera.prepare(bands)
    }

    fn start(&mut self, start_time: HostTime, clock_mode: ClockMode) -> Result<()> {
        self.camera.start(start_time, clock_mode)
    }

    fn next_arrival(&self) -> HostTime {
        self.camera.next_arrival()
    }

    fn read(&mut self, line: &mut ScanLine) -> Result<bool> {
        let mut reply_senders = Vec::new();
        let result = self.read_next_line(line, &mut reply_senders);
        if result != Ok(false) {
            for reply_sender in reply_senders {
                let _ = reply_sender.send(result.clone().and_then(|_| self.read_full_frame(line)));
            }
        }
        result
    }

    fn reread(&mut self, line: &mut ScanLine) -> Result<()> {
        self.camera.reread(line)
    }
}
