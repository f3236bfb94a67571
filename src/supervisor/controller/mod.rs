//! Connects the pipeline to the state machine. Like both, it does no I/O and reads no clock.
//!
//! The state belongs to the `components`. The controller decides the order in which they run: see
//! `Controller::step`.

mod commands;
mod events;
mod run;
mod step;
mod telemetry;

use seedsort_core::error::{Error, Result};
use seedsort_core::pipeline::{EjectionMode, Pipeline, PipelineConfig};
use seedsort_core::sorting::{KernelRecord, SortCounters};
use seedsort_core::units::Band;

use crate::components::{
    BeltLoad, BeltSupervisor, CameraState, Lifecycle, LotAccounting, RecipeState, RecordingState,
    StepClock, TestRuns, Valves,
};
use crate::{ControllerConfig, Health, PreparedRecipe, State, StateMachine, StopCode};

/// Runs the pipeline under the state machine, and handles commands, faults and lots.
pub struct Controller {
    config: ControllerConfig,
    clock: StepClock,
    pipeline: Pipeline,
    state_machine: StateMachine,
    health: Health,
    belt_supervisor: BeltSupervisor,
    belt_load: BeltLoad,
    camera: CameraState,
    valves: Valves,
    recipe: RecipeState,
    lot: LotAccounting,
    test_runs: TestRuns,
    recording: RecordingState,
    lifecycle: Lifecycle,
    /// If `Some`, receives a copy of each kernel record for the next telemetry batch.
    record_copies: Option<Vec<KernelRecord>>,
}

impl Controller {
    /// Creates a controller in the state `Stopped`, with an empty lot.
    pub fn new(
        config: ControllerConfig,
        pipeline_config: PipelineConfig,
        prepared_recipe: PreparedRecipe,
    ) -> Self {
        // The first call allocates the table of stop reasons, which the control thread must not do.
        StopCode::Link.to_stop_reason();
        let PreparedRecipe { stages, active_recipe, context, bands, sensor_rois, reference_error } =
            prepared_recipe;
        let mut controller = Self {
            clock: StepClock::default(),
            pipeline: Pipeline::new(stages, pipeline_config, EjectionMode::Off)
                .with_supervision(config.geometry.clone()),
            state_machine: StateMachine::default(),
            health: Health::new(config.interlocks, config.camera_timeout, config.plc_timeout),
            belt_supervisor: BeltSupervisor::new(&config),
            belt_load: BeltLoad::new(&config),
            camera: CameraState::new(&config, bands, sensor_rois),
            valves: Valves::new(config.valve_count, config.dry_run),
            recipe: RecipeState::new(active_recipe, context),
            lot: LotAccounting::default(),
            test_runs: TestRuns::default(),
            recording: RecordingState::default(),
            lifecycle: Lifecycle::default(),
            record_copies: None,
            config,
        };
        controller.set_reference_error(reference_error);
        controller
    }

    /// Returns the current PackML state.
    pub fn state(&self) -> State {
        self.state_machine.state()
    }

    /// Returns the totals since this process started.
    pub fn counters(&self) -> &SortCounters {
        self.pipeline.counters()
    }

    /// Returns the latched fault, if the state is `Aborted`.
    pub fn get_fault(&self) -> Option<Error> {
        self.state_machine.get_fault().map(|fault| fault.error.clone())
    }

    /// Returns whether blasts were enabled at any time in this run.
    pub fn has_used_air(&self) -> bool {
        self.valves.has_used_air()
    }

    /// Returns whether the camera should run. Unless acquisition is enabled explicitly, it begins
    /// at the first start, so that a replayed capture is not consumed before then.
    pub fn is_acquisition_requested(&self) -> bool {
        self.lifecycle.has_started() || self.camera.is_acquisition_enabled()
    }

    /// Requests scan lines even if the line has never been started.
    pub fn enable_acquisition(&mut self) {
        self.camera.enable_acquisition();
    }

    /// Returns the bands in each scan line.
    pub fn get_bands(&self) -> &[Band] {
        self.camera.bands()
    }

    /// Fails if the references are missing, invalid or being acquired.
    pub fn check_references(&self) -> Result<()> {
        self.camera.check_references()
    }
}
