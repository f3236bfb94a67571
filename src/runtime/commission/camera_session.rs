//! Access to a line's camera without a daemon.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use seedsort_core::error::Result;
use seedsort_core::units::Band;
use seedsort_core::vision::ScanLine;
use seedsort_devices::camera::{Camera, ClockMode, ReferenceSource};
use seedsort_devices::simulator::SharedProcessModel;
use seedsort_io::clock::Clock;
use seedsort_io::recipe_file::load_recipe;
use seedsort_supervisor::PersistentState;

use crate::LineConfig;
use crate::devices::open_camera;

/// A line's camera, configured as for `run` but with its trigger disabled.
pub struct CameraSession {
    /// The line's configuration.
    pub config: LineConfig,
    /// The open camera, prepared for `bands`.
    pub(crate) camera: Box<dyn Camera>,
    /// Acquires and loads the camera's references.
    pub reference_source: ReferenceSource,
    /// The bands of the recipe that `run` would use, or all bands if the line has no recipe.
    pub bands: Vec<Band>,
    pub(super) process_model: SharedProcessModel,
}

impl CameraSession {
    /// Opens the camera. The caller holds the state directory's lock, so that no daemon starts.
    pub fn open(mut config: LineConfig, state: &PersistentState) -> Result<Self> {
        let recipe = config.get_recipe_override(state).or(config.recipe_path.clone());
        let recipe = recipe.as_deref().map(load_recipe).transpose()?;
        config.camera.disable_trigger();
        let process_model = SharedProcessModel::new(&config.simulator);
        let (mut camera, reference_source) = ReferenceSource::attach(
            open_camera(&config, &process_model, None)?.camera,
            &config.get_state_directory(),
        )?;
        reference_source.require_camera().map_err(|error| error.at(&config.path))?;
        let bands = config.select_bands(recipe.as_ref(), camera.sensor())?;
        camera.prepare(&bands)?;
        Ok(Self { config, camera, reference_source, bands, process_model })
    }

    /// Runs `operation` while another thread reads the camera, so that `reference_source` receives
    /// frames.
    pub fn run_with_acquisition<T>(
        &mut self,
        operation: impl FnOnce(&ReferenceSource) -> Result<T>,
    ) -> Result<T> {
        let clock = Clock::start();
        let is_done = AtomicBool::new(false);
        let camera = &mut self.camera;
        let mut line = ScanLine::new(camera.sensor(), &self.bands);
        camera.start(clock.now(), ClockMode::RealTime(clock))?;
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    if camera.read(&mut line).is_err() {
                        thread::sleep(Duration::from_millis(200));
                    }
                }
            });
            let result = operation(&self.reference_source);
            is_done.store(true, Ordering::Relaxed);
            result
        })
    }
}
