//! Builds a sorter from its configuration, and checks that its components are compatible.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use seedsort_core::error::{Error, Result};
use seedsort_core::pipeline::PipelineConfig;
use seedsort_core::recipe::Recipe;
use seedsort_core::sorting::LinkTiming;
use seedsort_devices::camera::{Camera, ReferenceSource};
use seedsort_devices::ejector::Ejector;
use seedsort_devices::simulator::SharedProcessModel;
use seedsort_inference::{Engine, Model};
use seedsort_io::clock::Clock;
use seedsort_supervisor::Controller;

use super::devices::{OpenedCamera, connect_ejector, open_camera};
use super::recipe_loader::{LoadedRecipe, PendingModels, RecipeLoader};
use super::summary::LatencyHistogram;
use super::{KernelTable, LatencyBudget, LineConfig, RunSummary};

/// The cameras, controller and ejector of one line, connected and ready to run.
pub struct Sorter {
    /// The latency budget for the initial recipe.
    pub budget: LatencyBudget,
    /// The pipeline and its state machine.
    pub controller: Controller,
    /// The models of the current recipe, until the control loop installs them.
    pub pending_models: PendingModels,
    /// The connected valve device.
    pub ejector: Box<dyn Ejector>,
    /// The simulated process and its ground truth, if the camera and ejector are both simulated.
    pub process_model: Option<SharedProcessModel>,
    pub(super) camera: Option<Box<dyn Camera>>,
    pub(super) second_camera: Option<Box<dyn Camera>>,
    /// Prepares further recipes for this line.
    pub recipe_loader: RecipeLoader,
    /// The monotonic clock that the cameras, ejector and control loop share.
    pub clock: Clock,
    /// Input files, which the kernel table must not overwrite.
    input_paths: Vec<PathBuf>,
}

impl Sorter {
    /// Opens the cameras, prepares `recipe`, connects to the ejector and closes its valves.
    /// A simulated camera ends after `duration_s`, if that is set.
    pub fn new(
        config: &LineConfig,
        recipe: &Recipe,
        model: Model,
        duration_s: Option<f64>,
    ) -> Result<Self> {
        config.check_required_settings()?;
        let process_model = SharedProcessModel::new(&config.simulator);
        let mut input_paths = [vec![config.path.clone()], recipe.get_file_paths()].concat();
        let mut attach_camera = |config: &LineConfig| {
            let OpenedCamera { camera, input_paths: capture_paths } =
                open_camera(config, &process_model, duration_s)?;
            input_paths.extend(capture_paths);
            let (camera, reference_source) =
                ReferenceSource::attach(camera, &config.get_state_directory())?;
            let recipe_loader = RecipeLoader {
                config: config.clone(),
                sensor: camera.sensor().clone(),
                reference_source,
                engine: model.engine(),
                link_timing: LinkTiming::default(),
                second_camera: None,
            };
            Ok::<_, Error>((camera, recipe_loader))
        };
        let (mut camera, mut recipe_loader) = attach_camera(config)?;
        let (mut second_camera, second_loader) =
            config.build_second_camera_config().as_ref().map(attach_camera).transpose()?.unzip();
        recipe_loader.second_camera = second_loader.map(Box::new);
        let sample_count = recipe_loader.sensor.sample_count;
        let pipeline_config = config.build_pipeline_config(sample_count)?;
        let nozzles = config.build_nozzles(sample_count);
        let LoadedRecipe { prepared: prepared_recipe, models } =
            recipe_loader.prepare_recipe(recipe, model)?;

        // The camera stream and ejector threads inherit this priority.
        let _priority_guard = config.realtime.apply_to_current_thread();
        camera.prepare(&prepared_recipe.bands)?;
        if let Some((camera, second_loader)) =
            second_camera.as_mut().zip(recipe_loader.second_camera.as_ref())
        {
            camera.prepare(
                &second_loader.config.select_bands(Some(recipe), &second_loader.sensor)?,
            )?;
        }
        let clock = Clock::start();
        let ejector = connect_ejector(config.ejector.device.clone(), config, &process_model, clock)
            .map_err(|error| error.at(&config.path))?;
        recipe_loader.link_timing = ejector.timing();
        Ok(Self {
            budget: recipe_loader.compute_budget(recipe, &models),
            pending_models: Rc::new(RefCell::new(Some(models))),
            controller: Controller::new(
                config.build_controller_config(sample_count),
                PipelineConfig {
                    nozzles: Some((nozzles, recipe_loader.link_timing)),
                    ..pipeline_config
                },
                prepared_recipe,
            ),
            ejector,
            process_model: config.is_simulated().then_some(process_model),
            camera: Some(camera),
            second_camera,
            recipe_loader,
            clock,
            input_paths,
        })
    }

    /// Checks that the recipe at `path` loads and meets the latency budget.
    pub fn check_recipe(&self, path: &Path) -> Result<()> {
        self.recipe_loader.load_recipe(path).map(drop)
    }

    /// Returns the inference engine in use.
    pub fn engine(&self) -> Engine {
        self.recipe_loader.engine
    }

    /// Returns the total number of scan lines that the camera will deliver, if that is known.
    pub fn get_line_count(&self) -> Option<u64> {
        self.camera.as_ref()?.line_count()
    }

    /// Creates the kernel table at `path`, or returns `None` if `path` is `None`.
    pub fn create_kernel_table(&self, path: Option<PathBuf>) -> Result<Option<KernelTable>> {
        let has_outlet_column =
            !self.recipe_loader.config.belt.camera_to_grade_nozzles_mm.is_empty();
        path.map(|path| KernelTable::create(&path, has_outlet_column, &self.input_paths))
            .transpose()
    }

    pub(super) fn build_summary(&self, latency: LatencyHistogram, elapsed_s: f64) -> RunSummary {
        let controller = &self.controller;
        RunSummary {
            state: Some(controller.state()),
            truth: self
                .process_model
                .as_ref()
                .map(|process_model| process_model.lock().ground_truth),
            hold: controller.get_final_hold(),
            fault: controller.get_fault(),
            ..RunSummary::new(
                *controller.counters(),
                controller.has_used_air(),
                elapsed_s,
                self.engine(),
                latency,
            )
        }
    }
}
