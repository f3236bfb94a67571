//! Executes commands and checks their preconditions.

use seedsort_core::error::{Error, ErrorKind, Result, bail, check_range};
use seedsort_core::limits;
use seedsort_core::pipeline::ProcessingContext;
use seedsort_core::recipe::Sensitivity;
use seedsort_core::vision::{BandMode, References};

use super::Controller;
use crate::components::RecipeState;
use crate::{
    Command, Conditions, PreparedRecipe, RecordingTrigger, State, StateMachine, StopCode, Switch,
};

const MIN_FEED_DURATION_S: f64 = 0.1;
const MAX_FEED_DURATION_S: f64 = 600.0;

impl Controller {
    /// Executes `command`, or fails if it is not allowed in the current state.
    ///
    /// `Command::Recipe` arrives here only if the belt was loaded, and always fails; otherwise the
    /// recipe is prepared and passed to `change_recipe`. `StatusMonitor` handles alarm commands.
    pub fn handle_command(&mut self, command: Command) -> Result<()> {
        if command.can_actuate() {
            self.clock.check_commands_current()?;
        }
        let now = self.clock.now();
        match command {
            Command::Status | Command::Acknowledge { .. } | Command::Shelve { .. } => {}
            Command::Start => {
                self.test_runs.check_inactive()?;
                self.start_line(StateMachine::start)?;
            }
            Command::Stop => self.state_machine.stop(),
            Command::Hold => self.state_machine.hold(StopCode::HoldCommand.to_stop_reason())?,
            Command::Abort => self.state_machine.abort(StopCode::AbortCommand.to_stop_reason()),
            Command::Clear => self.state_machine.clear(&self.get_conditions())?,
            Command::Reset => self.state_machine.reset()?,
            Command::Lot { name } => self.begin_lot(&name)?,
            Command::Recipe { .. } => return Err(build_loaded_belt_error("recipe")),
            Command::Calibrate { .. } => self.begin_calibration()?,
            Command::DryRun { switch } => self.set_dry_run(switch)?,
            Command::Maintenance { switch } => {
                let duration = (switch == Switch::On).then_some(self.config.maintenance_timeout);
                self.state_machine.set_maintenance(duration, now)?;
            }
            Command::Valve { valve, ms } => self.test_valve(valve, ms)?,
            Command::LaneTest { seconds } => self.begin_lane_test(seconds)?,
            Command::Sample { product, class, seconds } => {
                self.begin_sample(&product, &class, seconds)?
            }
            Command::Sensitivity { value } => {
                self.test_runs.check_inactive()?;
                self.set_sensitivity(Sensitivity::new(value)?);
            }
            Command::Record { seconds } => self.request_recording(seconds)?,
            Command::Hopper { .. } => {
                bail!(InvalidState, "this line's seed is not simulated", "fill the real hopper")
            }
        }
        self.step(now);
        Ok(())
    }

    /// Activates `prepared_recipe` at the default sensitivity. Fails unless the belt is empty, or
    /// if the line is sorting and the camera would have to read other sensor rows.
    pub fn change_recipe(&mut self, prepared_recipe: PreparedRecipe) -> Result<()> {
        let PreparedRecipe { stages, active_recipe, context, bands, sensor_rois, reference_error } =
            prepared_recipe;
        self.check_belt_empty("recipe")?;
        if sensor_rois.as_ref() != self.camera.rois() {
            self.state_machine
                .check_not_sorting("change to a recipe that reads other rows of the sensor")?;
        }
        tracing::info!("recipe: {}", active_recipe.path.display());
        self.pipeline.replace_stages(stages);
        self.recipe = RecipeState::new(active_recipe, context);
        self.set_sensitivity(Sensitivity::default());
        self.camera.set_bands(bands, sensor_rois);
        self.set_reference_error(reference_error);
        Ok(())
    }

    /// Applies the current `references`, whether or not they are new. `reference_error` says why
    /// they are not valid: one of the pair may still be missing after the other was acquired.
    pub fn end_calibration(
        &mut self,
        references: References,
        reference_error: Option<Error>,
    ) -> Result<()> {
        let context = ProcessingContext { references, ..self.recipe.context().as_ref().clone() };
        let stages = self.config.build_stages(&context, self.config.recording.get_band_mode());
        let stages = stages.inspect_err(|error| self.set_reference_error(Some(error.clone())))?;
        self.pipeline.replace_stages(stages);
        self.recipe.set_context(context);
        self.set_sensitivity(self.recipe.sensitivity());
        self.set_reference_error(reference_error);
        Ok(())
    }

    /// Records `actor` as the initiator of the current test run, unless it already has one.
    pub fn set_test_run_actor(&mut self, actor: &str) {
        self.test_runs.set_actor(actor);
    }

    /// Sets the sensitivity, and ends any recording: a recording must have a single sensitivity to
    /// replay with the same classifications.
    pub(super) fn set_sensitivity(&mut self, sensitivity: Sensitivity) {
        self.recipe.set_sensitivity(sensitivity);
        self.pipeline.set_rule(self.recipe.build_rule());
        self.recording.end();
    }

    pub(super) fn set_reference_error(&mut self, reference_error: Option<Error>) {
        if reference_error.is_some() {
            self.pipeline.invalidate_references();
        }
        self.camera.set_reference_error(reference_error);
    }

    /// Starts the line with `transition`, which is one of the state machine's start methods.
    fn start_line(
        &mut self,
        transition: fn(&mut StateMachine, &Conditions) -> Result<()>,
    ) -> Result<()> {
        if self.lifecycle.is_shutting_down() {
            bail!(InvalidState, "the daemon is shutting down", "run it again");
        }
        let previous_state = self.state();
        let conditions = self.get_conditions();
        transition(&mut self.state_machine, &conditions)?;
        if self.state() != previous_state {
            self.belt_supervisor.handle_start();
            self.pipeline.handle_start();
        }
        if !self.lifecycle.has_started() {
            self.health.set_lines_expected(true);
        }
        self.lifecycle.handle_start(self.clock.now());
        Ok(())
    }

    fn begin_lot(&mut self, name: &str) -> Result<()> {
        let name = validate_name("a lot", name, limits::MAX_LOT_NAME_BYTES)?;
        self.check_belt_empty("lot")?;
        self.update_lot_counters();
        let ended_lot = self.lot.begin_lot(name);
        tracing::info!("lot ended: {}", serde_json::json!(ended_lot));
        Ok(())
    }

    fn begin_calibration(&mut self) -> Result<()> {
        self.state_machine.check_not_sorting("calibrate")?;
        self.set_reference_error(Some(Error::new(
            ErrorKind::InvalidState,
            "references are being acquired",
            "wait for the calibration to finish",
        )));
        Ok(())
    }

    fn set_dry_run(&mut self, switch: Switch) -> Result<()> {
        self.state_machine.check_not_sorting("change to or from a dry run")?;
        if switch == Switch::Off
            && let Some(error) = &self.config.dry_run_lock
        {
            return Err(error.clone());
        }
        self.valves.set_dry_run(switch == Switch::On);
        Ok(())
    }

    fn test_valve(&mut self, valve: u16, duration_ms: u64) -> Result<()> {
        if !self.state_machine.is_in_maintenance() {
            bail!(InvalidState, "valves are tested only in maintenance", "enter maintenance first");
        }
        self.state_machine.check_not_sorting("test a valve")?;
        if let Some(fault) = self.get_conditions().blocking_fault
            && fault.code == StopCode::Link
        {
            return Err(fault.error);
        }
        self.valves.begin_test(valve, duration_ms, self.clock.now())
    }

    fn begin_lane_test(&mut self, seconds: f64) -> Result<()> {
        if !self.state_machine.is_in_maintenance() {
            bail!(InvalidState, "lanes are tested only in maintenance", "enter maintenance first");
        }
        if self.valves.is_dry_run() {
            bail!(
                InvalidState,
                "a lane test needs air, and this is a dry run",
                "turn the dry run off"
            );
        }
        self.check_test_run_allowed("test the lanes", seconds)?;
        self.start_line(StateMachine::start_ignoring_maintenance)?;
        self.update_lot_counters();
        self.test_runs.begin_lane_test(seconds, self.pipeline.lanes());
        Ok(())
    }

    fn begin_sample(&mut self, product: &str, class: &str, seconds: f64) -> Result<()> {
        let trigger = RecordingTrigger::Sample {
            product: validate_name("a product", product, limits::MAX_NAME_BYTES)?,
            class: validate_name("a class", class, limits::MAX_NAME_BYTES)?,
        };
        self.check_test_run_allowed("record a sample", seconds)?;
        let context = self.recipe.context();
        self.camera.check_all_bands_read(context.sensor.wavelengths.len())?;
        // Building the stages takes a few milliseconds, which is acceptable on a stopped line.
        let all_band_stages = self.config.build_stages(context, BandMode::AllBands)?;
        self.start_line(StateMachine::start)?;
        let saved_stages = self.pipeline.replace_stages(all_band_stages);
        self.update_lot_counters();
        self.test_runs.begin_sample(seconds, saved_stages);
        self.recording.start(trigger, None);
        Ok(())
    }

    fn request_recording(&mut self, seconds: f64) -> Result<()> {
        check_range("the recording time in seconds", seconds, 0.0, limits::MAX_RECORDING_SECONDS)?;
        if !self.is_acquisition_requested() {
            bail!(
                InvalidState,
                "the camera delivers no lines before the first start",
                "start the line"
            );
        }
        self.recording.record_on_demand(seconds, self.clock.now())
    }

    fn check_test_run_allowed(&self, action: &str, seconds: f64) -> Result<()> {
        check_range("the feed time in seconds", seconds, MIN_FEED_DURATION_S, MAX_FEED_DURATION_S)?;
        if !matches!(self.state(), State::Stopped | State::Idle) {
            return Err(self.state_machine.build_state_error(action));
        }
        if !self.is_belt_empty() {
            bail!(
                InvalidState,
                "cannot {action} while seed is on the belt",
                "let the belt run empty"
            );
        }
        Ok(())
    }

    fn check_belt_empty(&self, subject: &str) -> Result<()> {
        self.test_runs.check_inactive()?;
        if !self.is_belt_empty() || self.state() == State::Starting {
            return Err(build_loaded_belt_error(subject));
        }
        Ok(())
    }
}

fn build_loaded_belt_error(subject: &str) -> Error {
    Error::new(
        ErrorKind::InvalidState,
        format!("the {subject} cannot change while seed is on the belt"),
        "stop or hold the line, and let the belt run empty",
    )
}

/// Returns `name` trimmed. Fails if that is empty or longer than `max_bytes`, or if `name`
/// contains a control character. `subject` is used in the error message.
fn validate_name(subject: &str, name: &str, max_bytes: usize) -> Result<String> {
    check_range(
        &format!("the length of {subject}'s name in bytes"),
        name.trim().len(),
        1,
        max_bytes,
    )?;
    if name.contains(char::is_control) {
        bail!(
            InvalidArgument,
            "the name of {subject} contains a control character",
            "use printable text"
        );
    }
    Ok(name.trim().to_owned())
}
