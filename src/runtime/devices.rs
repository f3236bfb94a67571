//! Opens the camera and the ejector that a `LineConfig` describes.

use std::path::PathBuf;

use seedsort_core::error::Result;
use seedsort_core::paths::get_parent_directory;
use seedsort_devices::camera::gige::{GigeCamera, Profile};
use seedsort_devices::camera::{Camera, Capture, gige};
use seedsort_devices::ejector::{Ejector, board, coils};
use seedsort_devices::simulator::{SharedProcessModel, SimulatedBoard, SimulatedCamera};
use seedsort_io::clock::Clock;

use crate::config::{CameraSelector, CameraSource, EjectorDevice, GigeSettings, LineConfig};

/// The result of `open_camera`.
pub struct OpenedCamera {
    /// The camera, not yet prepared or started.
    pub camera: Box<dyn Camera>,
    /// The files of a capture, which no output may overwrite.
    pub(crate) input_paths: Vec<PathBuf>,
}

/// Opens `config.camera`. A simulated camera ends after `duration_s`, if that is set.
pub fn open_camera(
    config: &LineConfig,
    process_model: &SharedProcessModel,
    duration_s: Option<f64>,
) -> Result<OpenedCamera> {
    let line_rate = config.camera.lines_per_second;
    let mut input_paths = Vec::new();
    let camera: Box<dyn Camera> = match &config.camera.source {
        CameraSource::Capture { files, repeat_count } => {
            let capture = Capture::open(files, line_rate, *repeat_count)?
                .with_full_scale(config.get_full_scale());
            input_paths.extend_from_slice(capture.files());
            Box::new(capture)
        }
        CameraSource::Gige(settings) => {
            let gige_config =
                load_gige_config(config, settings).map_err(|error| error.at(&config.path))?;
            Box::new(GigeCamera::open(gige_config)?)
        }
        CameraSource::Simulator if config.is_second_camera() => Box::new(
            SimulatedCamera::new_second_camera(process_model.clone(), line_rate, duration_s),
        ),
        CameraSource::Simulator => Box::new(SimulatedCamera::new(
            process_model.clone(),
            !config.is_simulated(),
            line_rate,
            duration_s,
        )),
    };
    Ok(OpenedCamera { camera, input_paths })
}

/// Reads the profile and the wavelengths that `settings` names.
fn load_gige_config(config: &LineConfig, settings: &GigeSettings) -> Result<gige::GigeConfig> {
    let (address, serial) = match settings.selector.clone() {
        CameraSelector::Address { address, serial } => (Some(address), serial),
        CameraSelector::Serial(serial) => (None, Some(serial)),
    };
    Ok(gige::GigeConfig {
        address,
        serial,
        profile: Profile::load(&settings.profile, get_parent_directory(&config.path))?,
        wavelengths: gige::read_wavelengths(&settings.wavelengths_path)?,
        first_row: settings.first_row,
        pixel_format: settings.pixel_format,
        full_scale: config.camera.full_scale,
        exposure_ms: settings.exposure_ms,
        lines_per_second: config.camera.lines_per_second,
        binning: [settings.spatial_binning, settings.spectral_binning],
        use_rois: settings.use_rois,
        trigger: settings.trigger.clone(),
        packet_bytes: settings.packet_bytes,
        features: settings.features.clone(),
    })
}

/// Connects to `device`, and closes its valves.
pub(crate) fn connect_ejector(
    device: EjectorDevice,
    config: &LineConfig,
    process_model: &SharedProcessModel,
    clock: Clock,
) -> Result<Box<dyn Ejector>> {
    Ok(match device {
        EjectorDevice::Simulator(settings) if !config.is_simulated() => {
            // This board drives no simulated nozzles, so it takes its valve count from `config`.
            let settings = board::BoardConfig { expected_device_valve_count: None, ..settings };
            Box::new(SimulatedBoard::without_seeds(&config.simulator, settings))
        }
        EjectorDevice::Simulator(settings) => {
            settings.check_valve_count(config.simulator.total_valve_count())?;
            Box::new(SimulatedBoard::new(process_model.clone(), settings))
        }
        EjectorDevice::Coils(settings) => Box::new(coils::connect(settings, clock)?),
        EjectorDevice::Serial { port_path, baud, settings } => {
            Box::new(board::connect_serial(port_path, baud, settings, clock)?)
        }
        EjectorDevice::Queue { address, unit, first_register, scan_time, settings } => Box::new(
            board::connect_queue(address, unit, first_register, scan_time, settings, clock)?,
        ),
    })
}
