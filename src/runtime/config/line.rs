//! The whole of `line.toml`, except for the servers' sections.

use std::path::{Path, PathBuf};
use std::time::Duration;

use seedsort_core::error::{Error, ErrorKind, Result, check_range};
use seedsort_core::paths::get_parent_directory;
use seedsort_core::pipeline::SecondCameraGeometry;
use seedsort_core::recipe::Scale;
use seedsort_devices::camera::CaptureFiles;
use seedsort_devices::simulator::SimulatorConfig;
use seedsort_inference::Engine;
use seedsort_io::realtime::RealtimeConfig;
use seedsort_io::recipe_file::canonicalize_recipe_path;
use seedsort_supervisor::{Interlocks, PersistentState, RecordingConfig, StartMode};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::belt::{BeltConfig, RawBelt};
use super::camera::{CameraConfig, CameraSource, RawCamera};
use super::document::ConfigDocument;
use super::ejector::EjectorConfig;
use super::raw_ejector::RawEjector;
use super::second_camera::{CameraRole, RawSecondCamera};
use super::state_directory::resolve_state_directory;
use super::values::check_optional_range;

const DEFAULT_MAINTENANCE_S: f64 = 600.0;
const TRIAL_VALVE_COUNT: usize = 32;

/// The validated settings of one line, with defaults applied and paths resolved.
#[derive(Debug, Clone)]
pub struct LineConfig {
    /// The path of `line.toml`, for error messages and for resolving paths.
    pub path: PathBuf,
    /// The default recipe (number 0).
    pub recipe_path: Option<PathBuf>,
    /// Whether sorting starts automatically or on a command.
    pub start: StartMode,
    /// Whether to classify and count kernels without firing the valves.
    pub dry_run: bool,
    /// The time after which maintenance mode ends.
    pub(crate) maintenance_timeout: Duration,
    /// The inference engine. `None` selects one automatically.
    pub engine: Option<Engine>,
    /// The `[camera]` section.
    pub camera: CameraConfig,
    /// The `[belt]` section.
    pub belt: BeltConfig,
    /// The `[ejector]` section.
    pub ejector: EjectorConfig,
    /// The `[interlocks]` section.
    pub(crate) interlocks: Interlocks,
    /// The supervision of the plant's PLC. `None` if there is no `[plc]` section.
    pub plc: Option<PlcSupervision>,
    /// The `[recording]` section.
    pub recording: RecordingConfig,
    /// The `[realtime]` section.
    pub realtime: RealtimeConfig,
    /// The `[simulator]` section.
    pub simulator: SimulatorConfig,
    /// The recipes that a command can select by number, starting at 1.
    numbered_recipe_paths: Vec<PathBuf>,
    state_directory: PathBuf,
    camera_role: CameraRole,
}

/// The part of `[plc]` that the controller needs. The PLC server parses the whole section.
#[derive(Debug, Clone, Copy)]
pub struct PlcSupervision {
    /// `None` if the heartbeat is not supervised.
    pub(crate) heartbeat_timeout: Option<Duration>,
}

impl LineConfig {
    /// Reads and validates the file at `path`.
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&ConfigDocument::load(path)?)
    }

    /// Validates the result of `ConfigDocument::merge`.
    pub fn from_layers(texts: &[&str], path: &Path) -> Result<Self> {
        Self::parse(&ConfigDocument::merge(texts, path)?)
    }

    /// Parses and validates every section but those of the servers.
    pub fn parse(document: &ConfigDocument) -> Result<Self> {
        let path = document.path();
        document.parse::<RawLine>()?.validate(path).map_err(|error| error.at(path))
    }

    /// Creates a line that plays `files` in a loop, in free flow and as a dry run. Environment
    /// overrides do not apply, because they could select real valves. Nor do the ranges of
    /// `line.toml`, because a throughput trial may exceed any real belt's speed.
    pub(crate) fn new_trial(
        files: CaptureFiles,
        lines_per_second: f64,
        scale: Scale,
        camera_to_nozzles_mm: f64,
    ) -> Result<Self> {
        let source = CameraSource::Capture { files, repeat_count: u32::MAX.into() };
        let speed_mm_s = lines_per_second * scale.line_mm;
        let belt = BeltConfig::new_free_flow(speed_mm_s, scale.pixel_mm, camera_to_nozzles_mm);
        let interlocks = Interlocks::default();
        let ejector = RawEjector::new_simulator(TRIAL_VALVE_COUNT).validate(
            &belt,
            interlocks,
            Path::new("."),
        )?;
        Ok(Self {
            path: PathBuf::new(),
            recipe_path: None,
            start: StartMode::Auto,
            dry_run: true,
            maintenance_timeout: Duration::from_secs_f64(DEFAULT_MAINTENANCE_S),
            engine: None,
            camera: CameraConfig { lines_per_second, white_strip: None, full_scale: None, source },
            belt,
            ejector,
            interlocks,
            plc: None,
            recording: RecordingConfig::default(),
            realtime: RealtimeConfig::default(),
            simulator: SimulatorConfig::default(),
            numbered_recipe_paths: Vec::new(),
            state_directory: PathBuf::new(),
            camera_role: CameraRole::Only,
        })
    }

    /// Resolves `path` against the directory of `line.toml`.
    pub fn resolve_path(&self, path: &Path) -> PathBuf {
        get_parent_directory(&self.path).join(path)
    }

    /// Returns the state directory.
    pub fn get_state_directory(&self) -> PathBuf {
        self.state_directory.clone()
    }

    /// Returns the canonical form of `recipe_path`.
    pub fn get_canonical_recipe_path(&self) -> PathBuf {
        canonicalize_recipe_path(&self.recipe_path.clone().unwrap_or_default())
    }

    /// Returns the recipe that a command selected in an earlier run, unless `recipe` has changed.
    pub fn get_recipe_override(&self, state: &PersistentState) -> Option<PathBuf> {
        let selection = state.recipe.as_ref()?;
        (selection.configured_path == self.get_canonical_recipe_path())
            .then(|| selection.path.clone())
    }

    /// Returns the recipe paths, indexed by recipe number: `recipe`, then `recipes`.
    pub fn list_recipe_paths(&self) -> Vec<PathBuf> {
        let default_recipe = self.recipe_path.clone().unwrap_or_default();
        std::iter::once(default_recipe).chain(self.numbered_recipe_paths.clone()).collect()
    }

    /// Returns whether the camera and the ejector are both simulated.
    pub fn is_simulated(&self) -> bool {
        self.camera.is_simulated() && self.ejector.device.is_simulated()
    }

    /// Returns whether either camera is a physical one.
    pub(super) fn has_real_camera(&self) -> bool {
        self.camera.is_real()
            || matches!(&self.camera_role, CameraRole::First { second_camera, .. } if second_camera.is_real())
    }

    /// Returns whether this configuration came from `build_second_camera_config`.
    pub fn is_second_camera(&self) -> bool {
        matches!(self.camera_role, CameraRole::Second { .. })
    }

    /// Returns the second camera's position relative to the first, if the line has two cameras.
    pub(crate) fn get_second_camera_geometry(&self) -> Option<SecondCameraGeometry> {
        match self.camera_role {
            CameraRole::Only => None,
            CameraRole::First { geometry, .. } | CameraRole::Second { geometry } => Some(geometry),
        }
    }

    /// Returns a copy in which the second camera replaces the first, with a separate state
    /// directory. `None` if there is no second camera.
    pub fn build_second_camera_config(&self) -> Option<Self> {
        let CameraRole::First { second_camera, geometry } = &self.camera_role else { return None };
        let state_directory = self.state_directory.join("second-camera");
        Some(Self {
            camera: second_camera.clone(),
            belt: self.belt.to_second_camera_view(geometry.pixel_mm),
            state_directory: std::path::absolute(&state_directory).unwrap_or(state_directory),
            camera_role: CameraRole::Second { geometry: *geometry },
            ..self.clone()
        })
    }

    /// Returns the second camera's configuration if `use_second_camera` (`--second`) is set, and
    /// otherwise `self`.
    pub fn select_camera(self, use_second_camera: bool) -> Result<Self> {
        if !use_second_camera {
            return Ok(self);
        }
        self.build_second_camera_config().ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidArgument,
                "it has no [second_camera]",
                "leave out --second",
            )
            .at(&self.path)
        })
    }
}

/// `line.toml` as written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawLine {
    recipe: Option<PathBuf>,
    #[serde(default)]
    recipes: Vec<PathBuf>,
    #[serde(default)]
    start: StartMode,
    #[serde(default)]
    dry_run: bool,
    maintenance_s: Option<f64>,
    state: Option<PathBuf>,
    engine: Option<Engine>,
    camera: RawCamera,
    second_camera: Option<RawCamera>,
    belt: RawBelt,
    ejector: RawEjector,
    #[serde(default)]
    interlocks: Interlocks,
    plc: Option<RawPlc>,
    // The servers parse these sections. They are declared so that they are not unknown keys.
    #[serde(rename = "web")]
    _web: Option<IgnoredAny>,
    #[serde(rename = "mqtt")]
    _mqtt: Option<IgnoredAny>,
    #[serde(rename = "opcua")]
    _opcua: Option<IgnoredAny>,
    #[serde(rename = "store")]
    _store: Option<IgnoredAny>,
    #[serde(default)]
    recording: RecordingConfig,
    #[serde(default)]
    realtime: RealtimeConfig,
    #[serde(default)]
    simulator: SimulatorConfig,
}

#[derive(Deserialize)]
#[serde(expecting = "a table")]
struct RawPlc {
    heartbeat_ms: Option<u64>,
}

impl RawPlc {
    fn validate(self) -> Result<PlcSupervision> {
        check_optional_range("plc.heartbeat_ms", self.heartbeat_ms, 100, 600_000)?;
        Ok(PlcSupervision { heartbeat_timeout: self.heartbeat_ms.map(Duration::from_millis) })
    }
}

impl RawLine {
    /// Validates every section. `path` is the file that relative paths are resolved against.
    fn validate(self, path: &Path) -> Result<LineConfig> {
        let base_directory = get_parent_directory(path);
        let resolve_path = |path: PathBuf| base_directory.join(path);

        let camera = self.camera.validate(base_directory)?;
        self.realtime.check()?;
        let maintenance_s = self.maintenance_s.unwrap_or(DEFAULT_MAINTENANCE_S);
        check_range("maintenance_s", maintenance_s, 0.1, 86_400.0)?;
        check_range("the length of recipes", self.recipes.len(), 0, 10_000)?;
        let plc = self.plc.map(RawPlc::validate).transpose()?;
        let mut recording = self.recording;
        recording.check()?;
        recording.path = recording.path.map(resolve_path);
        let second_camera =
            RawSecondCamera { camera: self.second_camera, geometry: self.belt.second_camera };
        let belt = self.belt.validate(&camera.source)?;
        let ejector = self.ejector.validate(&belt, self.interlocks, base_directory)?;
        let camera_role =
            second_camera.validate(&camera, &belt, &self.simulator, base_directory)?;
        self.simulator.validate()?;

        Ok(LineConfig {
            path: path.to_owned(),
            recipe_path: self.recipe.map(resolve_path),
            start: self.start,
            dry_run: self.dry_run,
            maintenance_timeout: Duration::from_secs_f64(maintenance_s),
            engine: self.engine,
            camera,
            belt,
            ejector,
            interlocks: self.interlocks,
            plc,
            recording,
            realtime: self.realtime,
            simulator: self.simulator,
            numbered_recipe_paths: self.recipes.into_iter().map(resolve_path).collect(),
            state_directory: resolve_state_directory(path, self.state.as_deref()),
            camera_role,
        })
    }
}
