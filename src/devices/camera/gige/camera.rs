//! Streams scan lines from a GigE Vision camera, and reconnects after an error.

use std::thread;
use std::time::{Duration, Instant};

use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_core::limits;
use seedsort_core::units::{Band, HostTime, to_f64};
use seedsort_core::vision::{RawSamples, References, ScanLine, Sensor, SensorRois};
use seedsort_io::claim::DeviceClaim;
use seedsort_io::clock::Clock;
use viva_genicam::{Frame, FrameStream, GenicamError, StreamOptions};

use super::config::GigeConfig;
use super::control_channel::{ControlChannel, DiscoveredCamera, discover_cameras, make_link_error};
use super::frame_sync::{FrameSync, FrameTimestamp};
use super::setup::InitialCameraState;
use crate::camera::{AcquisitionTarget, Camera, CameraCapabilities, ClockMode};

/// The interval between liveness checks while the camera waits for a trigger.
const PING_INTERVAL: Duration = Duration::from_millis(250);
/// After its controlling process dies, a camera rejects other controllers for this long.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(4);
const LINK_BYTES_PER_SECOND: f64 = 125e6;

/// A `Camera` that acquires from a GigE Vision device.
pub struct GigeCamera {
    config: GigeConfig,
    /// The camera's name in error messages.
    error_location: String,
    sensor: Sensor,
    initial_state: InitialCameraState,
    /// The most recently requested bands. `rois` holds the rows that are read for them.
    bands: Vec<Band>,
    rois: SensorRois,
    target: AcquisitionTarget,
    stream: Option<Stream>,
    frame_sync: FrameSync,
    clock: Clock,
    last_frame: Option<ReceivedFrame>,
    /// Held across streams, since the camera's control privilege lapses between them.
    _claim: DeviceClaim,
}

struct ReceivedFrame {
    frame: Frame,
    arrived_at: HostTime,
    /// Whether `Camera::read` has consumed the frame.
    is_consumed: bool,
}

struct Stream {
    frames: FrameStream,
    channel: ControlChannel,
    is_triggered: bool,
    is_running: bool,
    ticks_per_second: Option<u64>,
    first_tick: Option<u64>,
}

impl GigeCamera {
    /// Discovers the camera, configures it and reads its initial state.
    pub fn open(mut config: GigeConfig) -> Result<Self> {
        let address = config.address.map(|address| address.to_string());
        let error_location =
            format!("camera {}", address.or(config.serial.clone()).unwrap_or_default());
        let mut claim = DeviceClaim::default();
        let mut read_initial_state = || {
            let discovered = locate_camera(&config)?;
            let start_time = Instant::now();
            claim.acquire_camera(&discovered.mac, &discovered.serial)?;
            let mut channel = loop {
                match ControlChannel::connect(&discovered) {
                    Err(_) if start_time.elapsed() < HEARTBEAT_TIMEOUT => {
                        thread::sleep(PING_INTERVAL)
                    }
                    channel => break channel?,
                }
            };
            // References are specific to this camera, so reconnections must match its serial.
            config.serial = Some(discovered.serial.clone());
            InitialCameraState::read_from_camera(
                &mut channel,
                &config,
                format!("{} {}", discovered.model, discovered.serial),
            )
        };
        let initial_state = read_initial_state().map_err(|error| error.at(&error_location))?;
        let sample_count = initial_state.capabilities.settings.sample_count;
        let wavelengths = config.wavelengths.clone();
        // Mono16 also carries 10-, 12- and 14-bit data, so its format does not give the full scale.
        let format_full_scale =
            Some(initial_state.capabilities.settings.full_scale).filter(|&count| count < u16::MAX);
        let full_scale = config.full_scale.or(format_full_scale).map(f32::from);
        Ok(Self {
            error_location,
            sensor: Sensor { sample_count, wavelengths, has_integer_counts: true, full_scale },
            bands: Vec::new(),
            rois: SensorRois::default(),
            target: AcquisitionTarget::Belt,
            stream: None,
            frame_sync: FrameSync::new(config.lines_per_second),
            clock: Clock::start(),
            last_frame: None,
            _claim: claim,
            config,
            initial_state,
        })
    }

    /// Runs `operation`. On an error, drops the stream so that the next call reconnects.
    fn run_with_reset_on_error<T>(
        &mut self,
        operation: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        operation(self).map_err(|error| {
            self.stream = None;
            self.last_frame = None;
            self.frame_sync.end_stream(false);
            error.at(&self.error_location)
        })
    }

    /// Returns the trigger source, or `None` for references, which are acquired on a stopped belt.
    fn get_active_trigger(&self) -> Option<&str> {
        self.config.trigger.as_deref().filter(|_| self.target == AcquisitionTarget::Belt)
    }

    /// Stops the stream so that settings can be changed.
    fn stop_stream(&mut self) {
        if let Some(mut stream) = self.stream.take() {
            let _ = stream.channel.camera.acquisition_stop();
            self.frame_sync.end_stream(true);
        }
        self.last_frame = None;
    }

    fn ensure_stream(&mut self, bands: &[Band]) -> Result<&mut Stream> {
        if self.bands != bands {
            let rois = self.initial_state.capabilities.select_rois(bands);
            if rois != self.rois {
                self.stop_stream();
            }
            self.bands = bands.to_vec();
            self.rois = rois;
        }
        let stream = self.stream.take().map_or_else(|| self.open_stream(), Ok)?;
        Ok(self.stream.insert(stream))
    }

    fn open_stream(&self) -> Result<Stream> {
        let mut channel = ControlChannel::connect(&locate_camera(&self.config)?)?;
        self.initial_state.restore(
            &mut channel,
            &self.config,
            &self.rois,
            self.get_active_trigger(),
        )?;
        // The shutter position cannot be read, and a killed process may have left it closed.
        self.move_shutter(&mut channel)?;
        let options = match self.config.packet_bytes {
            Some(packet_bytes) => StreamOptions::new().packet_size(packet_bytes),
            None => StreamOptions::new().auto_packet_size(),
        };
        let frames = channel.camera.open_stream(options).map_err(make_link_error)?;
        thread::sleep(self.initial_state.capabilities.shutter_settle_time.unwrap_or_default());
        let settings = &self.initial_state.capabilities.settings;
        let packet_bytes = frames.params().packet_size;
        let camera = &settings.camera;
        let format = &settings.pixel_format;
        let rois = &self.rois;
        tracing::info!("camera: {camera}, {format}, {rois}, in packets of {packet_bytes} bytes");
        Ok(Stream {
            frames,
            is_triggered: self.get_active_trigger().is_some(),
            is_running: false,
            ticks_per_second: channel.read_tick_rate(),
            first_tick: None,
            channel,
        })
    }

    fn move_shutter(&self, channel: &mut ControlChannel) -> Result<()> {
        let has_shutter = self.initial_state.capabilities.shutter_settle_time.is_some();
        let Some(shutter) = self.config.profile.shutter.as_ref().filter(|_| has_shutter) else {
            return Ok(());
        };
        let is_dark = self.target == AcquisitionTarget::Dark;
        channel.write_unverified(if is_dark { &shutter.close } else { &shutter.open })
    }

    /// Returns whether a frame is ready. A frame with a missing packet is dropped, leaving a gap.
    fn wait_for_frame(&mut self, bands: &[Band]) -> Result<bool> {
        let frame_timeout = limits::compute_camera_timeout(self.config.lines_per_second);
        self.ensure_stream(bands)?;
        if self.last_frame.as_ref().is_some_and(|received| !received.is_consumed) {
            return Ok(true);
        }
        let stream = self.ensure_stream(bands)?;
        if !std::mem::replace(&mut stream.is_running, true) {
            stream.channel.camera.acquisition_start().map_err(make_link_error)?;
        }
        let timeout = if stream.is_triggered { PING_INTERVAL } else { frame_timeout };
        match stream.frames.next_frame_blocking(timeout) {
            Ok(Some(frame)) => {
                let arrived_at = self.clock.now();
                self.last_frame = Some(ReceivedFrame { frame, arrived_at, is_consumed: false });
            }
            Err(GenicamError::Timeout(_)) if stream.is_triggered => {
                return stream.channel.ping().map(|()| false);
            }
            Ok(None) | Err(GenicamError::Timeout(_)) => bail!(
                Camera,
                "the camera has stopped delivering complete lines",
                "check its power and cable, the firewall, and camera.packet_bytes"
            ),
            Err(cause) => return Err(make_link_error(cause)),
        }
        Ok(true)
    }

    /// Sets the number and times of `line`. Returns false if the frame must be discarded.
    fn assign_line_timing(&mut self, line: &mut ScanLine) -> bool {
        let ReceivedFrame { frame, arrived_at, is_consumed } =
            self.last_frame.as_mut().expect("a frame has been received");
        let stream = self.stream.as_mut().expect("a frame has been received");
        *is_consumed = true;
        line.arrived_at = *arrived_at;
        let device_time_s =
            frame.ts_dev.zip(stream.ticks_per_second).map(|(tick, ticks_per_second)| {
                to_f64(tick.wrapping_sub(*stream.first_tick.get_or_insert(tick)).cast_signed())
                    / to_f64(ticks_per_second)
            });
        // From the middle of the exposure to the last byte.
        let transit_s =
            self.config.exposure_ms / 2e3 + to_f64(frame.payload.len()) / LINK_BYTES_PER_SECOND;
        let latest_exposure = line.arrived_at - Duration::from_secs_f64(transit_s);
        let line_timing = self.frame_sync.map_frame(FrameTimestamp {
            id: frame.block_id,
            device_time_s,
            latest_exposure,
        });
        let Some((number, exposed_at)) = line_timing else { return false };
        line.number = number;
        line.exposed_at = exposed_at;
        true
    }

    fn unpack_frame(&self, line: &mut ScanLine) -> Result<()> {
        let frame = &self.last_frame.as_ref().expect("a frame has been received").frame;
        let RawSamples::U16(counts) = &mut line.counts else { unreachable!("counts are integers") };
        let format = self.initial_state.format;
        let sample_count = self.sensor.sample_count;
        let row_count = self.rois.row_count();
        let row_bytes = format.row_bytes(sample_count).expect("the width was validated on opening");
        let stride = row_bytes + usize::from(frame.padding_x);
        let Frame { width, height, pixel_format: received_format, .. } = *frame;
        let expected_format = viva_genicam::pfnc::PixelFormat::from_name(
            &self.initial_state.capabilities.settings.pixel_format,
        );
        if to_f64(width) != to_f64(sample_count)
            || to_f64(height) != to_f64(row_count)
            || received_format != expected_format
            || frame.payload.len() < (row_count - 1) * stride + row_bytes
        {
            bail!(
                Camera,
                "the camera sends {width} x {height} in {received_format}, and was set to {sample_count} x {row_count} in {format:?}",
                "check camera.profile, or set camera.regions = false"
            );
        }
        for (&band, counts) in line.bands.iter().zip(counts.chunks_exact_mut(sample_count)) {
            match self.rois.find_row(band) {
                Some(row) => format.unpack(&frame.payload[row * stride..][..row_bytes], counts),
                None => counts.fill(0),
            }
        }
        Ok(())
    }
}

fn locate_camera(GigeConfig { address, serial, .. }: &GigeConfig) -> Result<DiscoveredCamera> {
    let cameras = discover_cameras(*address)?;
    let matches_serial = |discovered: &&DiscoveredCamera| {
        serial.as_ref().is_none_or(|serial| *serial == discovered.serial)
    };
    cameras.iter().find(matches_serial).cloned().ok_or_else(|| {
        let other_serials: Vec<_> =
            cameras.iter().map(|discovered| discovered.serial.as_str()).collect();
        let cause = match serial.as_ref().filter(|_| !other_serials.is_empty()) {
            Some(serial) => {
                format!("no camera {serial} answers, but only {}", other_serials.join(", "))
            }
            None => "the camera does not answer".to_owned(),
        };
        Error::new(
            ErrorKind::Camera,
            cause,
            "check its power and cable; `seedsort commission find` lists the cameras",
        )
    })
}

impl Camera for GigeCamera {
    fn sensor(&self) -> &Sensor {
        &self.sensor
    }

    fn references(&self) -> Option<&References> {
        None
    }

    fn capabilities(&self) -> Option<&CameraCapabilities> {
        Some(&self.initial_state.capabilities)
    }

    fn line_count(&self) -> Option<u64> {
        None
    }

    fn prepare(&mut self, bands: &[Band]) -> Result<()> {
        self.run_with_reset_on_error(|camera| camera.ensure_stream(bands).map(drop))
    }

    fn start(&mut self, _start_time: HostTime, clock_mode: ClockMode) -> Result<()> {
        let ClockMode::RealTime(clock) = clock_mode else {
            bail!(InvalidArgument, "a real camera cannot run in virtual time", "use the simulator");
        };
        self.clock = clock;
        Ok(())
    }

    fn next_arrival(&self) -> HostTime {
        self.clock.now()
    }

    fn is_idle(&mut self, bands: &[Band]) -> Result<bool> {
        self.run_with_reset_on_error(|camera| {
            camera.wait_for_frame(bands).map(|has_frame| !has_frame)
        })
    }

    fn read(&mut self, line: &mut ScanLine) -> Result<bool> {
        loop {
            while self.is_idle(&line.bands)? {}
            // Unpack first, so that an invalid frame is not assigned a line number.
            self.reread(line)?;
            if self.assign_line_timing(line) {
                return Ok(true);
            }
        }
    }

    fn reread(&mut self, line: &mut ScanLine) -> Result<()> {
        self.run_with_reset_on_error(|camera| camera.unpack_frame(line))
    }

    fn set_target(&mut self, target: AcquisitionTarget) -> Result<()> {
        self.target = target;
        let is_triggered = self.get_active_trigger().is_some();
        if self.stream.as_ref().is_some_and(|stream| stream.is_triggered != is_triggered) {
            self.stop_stream();
        }
        self.run_with_reset_on_error(|camera| {
            let Some(mut stream) = camera.stream.take() else { return Ok(()) };
            camera.move_shutter(&mut stream.channel)?;
            camera.stream = Some(stream);
            Ok(())
        })
    }
}

impl Drop for GigeCamera {
    fn drop(&mut self) {
        self.stop_stream();
    }
}
