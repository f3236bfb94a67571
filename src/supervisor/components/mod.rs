//! The parts of the `Controller`. Each owns its state, and none refers to the controller.

mod belt_load;
mod belt_supervisor;
mod camera_state;
mod lifecycle;
mod lot_accounting;
mod motion_watchdog;
mod recipe_state;
mod recording;
mod starvation;
mod step_clock;
mod test_runs;
mod valves;

pub(crate) use belt_load::BeltLoad;
pub(crate) use belt_supervisor::{BeltSupervisor, Intervention, SupervisionInputs};
pub(crate) use camera_state::CameraState;
pub(crate) use lifecycle::Lifecycle;
pub(crate) use lot_accounting::LotAccounting;
pub(crate) use recipe_state::RecipeState;
pub(crate) use recording::RecordingState;
pub(crate) use step_clock::StepClock;
pub(crate) use test_runs::TestRuns;
pub(crate) use valves::Valves;
