//! Prepares a recipe for a line, at startup and on each recipe change.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::limits;
use seedsort_core::pipeline::{CameraCalibration, ProcessingContext, SecondCameraCalibration};
use seedsort_core::recipe::Recipe;
use seedsort_core::sorting::LinkTiming;
use seedsort_core::units::to_millis;
use seedsort_core::vision::Sensor;
use seedsort_devices::camera::ReferenceSource;
use seedsort_inference::{Classifier, Engine, Model};
use seedsort_io::recipe_file::{canonicalize_recipe_path, load_recipe};
use seedsort_io::{compute_sha256, read_bounded};
use seedsort_supervisor::{ActiveRecipe, PreparedRecipe};

use super::{InferenceTiming, LatencyBudget, LineConfig};

/// A prepared recipe with its models.
pub struct LoadedRecipe {
    /// For the controller.
    pub prepared: PreparedRecipe,
    /// For the control loop.
    pub models: Models,
}

/// Models that the control loop installs after the next call of its observer.
pub type PendingModels = Rc<RefCell<Option<Models>>>;

/// A recipe's models, each with its measured inference time.
pub struct Models {
    /// The model that classifies every kernel.
    pub primary: PrimaryStage,
    /// The second stage of a cascade.
    pub(crate) slow: Option<SlowStage>,
}

/// The model that classifies every kernel.
pub struct PrimaryStage {
    /// One instance for each inference thread that a full belt requires. Never empty.
    pub instances: Vec<Box<dyn Classifier>>,
    /// The inference time of one instance.
    pub(crate) timing: InferenceTiming,
}

/// The model that classifies a cascade's uncertain kernels, one at a time.
pub(crate) struct SlowStage {
    /// The only instance.
    pub model: Model,
    /// Its inference time.
    pub timing: InferenceTiming,
}

/// Holds the line properties that a recipe must match, and prepares recipes for them.
#[derive(Clone)]
pub struct RecipeLoader {
    /// The line's configuration.
    pub config: LineConfig,
    /// The camera's width and wavelengths.
    pub(crate) sensor: Sensor,
    /// Supplies the dark and white references.
    pub reference_source: ReferenceSource,
    /// The inference engine for every recipe.
    pub engine: Engine,
    /// The measured timing of the ejector link.
    pub(crate) link_timing: LinkTiming,
    /// The same properties for the second camera, if there is one.
    pub(crate) second_camera: Option<Box<Self>>,
}

impl RecipeLoader {
    /// Builds the pipeline stages for `recipe`, times its models and hashes its files. Every
    /// recipe that a line uses passes through here.
    pub(crate) fn prepare_recipe(&self, recipe: &Recipe, model: Model) -> Result<LoadedRecipe> {
        recipe.check_ready_for_line()?;
        self.check_grade_count(recipe)?;
        let bands = self.config.select_bands(Some(recipe), &self.sensor)?;
        let (references, reference_error) =
            self.reference_source.get_references_or_placeholder(&bands);
        let white_strip = self.config.get_white_strip(self.sensor.sample_count)?;
        let second_camera = self.second_camera.as_ref().filter(|_| recipe.second_camera.is_some());
        let second_camera = second_camera
            .map(|second_camera| second_camera.load_camera_calibration(recipe))
            .transpose()?
            .zip(self.config.get_second_camera_geometry())
            .map(|(calibration, geometry)| SecondCameraCalibration { calibration, geometry });
        let context = ProcessingContext {
            recipe: recipe.clone(),
            sensor: self.sensor.clone(),
            references,
            scale: self.config.get_scale(),
            white_strip,
            second_camera,
        };
        let config = self.config.build_controller_config(self.sensor.sample_count);
        let stages = config.build_stages(&context, config.recording.get_band_mode())?;
        let models = self.prepare_models(recipe, model)?;
        let prepared = PreparedRecipe {
            stages,
            active_recipe: self.identify_recipe(recipe)?,
            context: Arc::new(context),
            sensor_rois: self.reference_source.select_rois(&bands),
            bands,
            reference_error,
        };
        Ok(LoadedRecipe { prepared, models })
    }

    fn check_grade_count(&self, recipe: &Recipe) -> Result<()> {
        let grade_count = recipe.decision.grades.len();
        let outlet_count = self.config.belt.camera_to_grade_nozzles_mm.len();
        if grade_count <= outlet_count {
            return Ok(());
        }
        let cause =
            format!("it has {grade_count} grades, and the line has outlets for {outlet_count}");
        let remedy = "list each in belt.camera_to_grade_nozzles_mm";
        Err(Error::new(ErrorKind::InvalidRecipe, cause, remedy).at(&recipe.path))
    }

    /// Times each stage of `model`, and loads the further instances that a full belt requires.
    fn prepare_models(&self, recipe: &Recipe, mut model: Model) -> Result<Models> {
        let slow = model.take_slow_model().zip(recipe.iter_stages().nth(1)).map(
            |(mut model, slow_recipe)| {
                let timing = measure_timing(&mut model, slow_recipe, 1);
                SlowStage { model, timing }
            },
        );
        let timing = measure_timing(&mut model, recipe, limits::MAX_BATCH_SIZE);
        let thread_count =
            LatencyBudget::compute_thread_count(&self.config, self.sensor.sample_count, &timing)
                .min(self.config.realtime.core_count());
        let mut instances = if thread_count > 1 {
            Model::load_per_core(recipe, self.engine, thread_count)?
        } else {
            Vec::new()
        };
        // `model` is already warmed up, so it replaces one of the new instances.
        instances.pop();
        instances.push(model);
        let instances =
            instances.into_iter().map(|model| Box::new(model) as Box<dyn Classifier>).collect();
        Ok(Models { primary: PrimaryStage { instances, timing }, slow })
    }

    /// Returns the name, number and file hashes that identify `recipe` in the records.
    fn identify_recipe(&self, recipe: &Recipe) -> Result<ActiveRecipe> {
        let hash_files = |get_path: fn(&Recipe) -> PathBuf| {
            let files = recipe
                .iter_stages()
                .map(|stage| read_bounded(&get_path(stage), limits::MAX_MODEL_BYTES));
            Ok::<_, Error>(compute_sha256(files.collect::<Result<Vec<_>>>()?.concat()))
        };
        let path = canonicalize_recipe_path(&recipe.path);
        let is_same_recipe = |listed_path: &PathBuf| canonicalize_recipe_path(listed_path) == path;
        let number = self.config.list_recipe_paths().iter().position(is_same_recipe).map(az::cast);
        Ok(ActiveRecipe {
            name: recipe.name.clone(),
            recipe_sha256: hash_files(|stage| stage.path.clone())?,
            model_sha256: hash_files(Recipe::model_path)?,
            path,
            number,
        })
    }

    /// Loads the second camera's calibration. Its references must exist at startup.
    fn load_camera_calibration(&self, recipe: &Recipe) -> Result<CameraCalibration> {
        let remedy = "stop the daemon, and run `seedsort calibrate --second`";
        let references = self
            .reference_source
            .get_references(&self.config.select_bands(Some(recipe), &self.sensor)?);
        Ok(CameraCalibration {
            references: references.map_err(|error| error.wrap(remedy).at("the second camera"))?,
            sensor: self.sensor.clone(),
            scale: Some(self.config.get_scale()),
            white_strip: self.config.get_white_strip(self.sensor.sample_count)?,
        })
    }

    /// Loads and prepares the recipe at `path`. Fails if it does not meet the latency budget.
    pub fn load_recipe(&self, path: &Path) -> Result<LoadedRecipe> {
        let recipe = load_recipe(path)?;
        let loaded = self.prepare_recipe(&recipe, Model::load(&recipe, Some(self.engine))?)?;
        self.compute_budget(&recipe, &loaded.models)
            .check_limits()
            .map_err(|error| error.wrap("use a faster model, or see `seedsort check`").at(path))?;
        Ok(loaded)
    }

    /// Computes the latency budget from the measured model and link timing.
    pub(crate) fn compute_budget(&self, recipe: &Recipe, models: &Models) -> LatencyBudget {
        let Models { primary, slow } = models;
        let mut budget = LatencyBudget::new(
            &self.config,
            recipe,
            self.sensor.sample_count,
            &primary.timing,
            primary.instances.len(),
            self.link_timing,
        );
        budget.slow_model_ms =
            slow.as_ref().map(|slow| to_millis(slow.timing.estimate_duration(1)));
        budget
    }
}

fn measure_timing(model: &mut Model, recipe: &Recipe, max_batch_size: usize) -> InferenceTiming {
    let request = model.create_synthetic_request(recipe);
    InferenceTiming::measure(model, &request, max_batch_size)
}
