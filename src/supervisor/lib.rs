//! Supervisory control: states, stop reasons, alarms, commands and status.
//!
//! `Controller` runs the pipeline of `seedsort-core` on the control thread, and `StatusMonitor`
//! derives statistics and alarms from its telemetry. Neither does I/O or reads a clock.

mod alarm_conditions;
mod alarms;
mod command;
mod components;
mod config;
mod controller;
mod ejector_messages;
mod health;
mod hold_monitor;
mod persistent_state;
mod prepared_recipe;
mod recording_config;
mod reject_rate;
mod restart;
mod state;
mod state_machine;
mod status;
mod status_monitor;
mod stop_reason;
mod telemetry;
mod trend;

pub use alarm_conditions::{AlarmKind, Priority, StorageStatus};
pub(crate) use alarms::Alarms;
pub use alarms::{Alarm, AlarmEvent};
pub use command::{Command, ReferenceSelection, Switch, parse_recipe_number};
pub use config::{ControllerConfig, StartMode};
pub use controller::Controller;
pub use ejector_messages::{EjectorEvent, EjectorSetpoint};
pub(crate) use health::Health;
pub use health::Interlocks;
pub(crate) use hold_monitor::HoldMonitor;
pub use persistent_state::{
    LearnedRejectBand, PersistentState, RecipeOverride, SensitivityOverride,
};
pub use prepared_recipe::PreparedRecipe;
pub use recording_config::RecordingConfig;
pub use restart::RestartState;
pub use state::State;
pub(crate) use state_machine::{Conditions, StateMachine};
pub use status::{ActiveRecipe, ActiveRecording, Lot, RecordingTrigger, Status, TestRunKind};
pub use status_monitor::StatusMonitor;
pub use stop_reason::{StopCode, StopReason};
pub use telemetry::{HistoryEvent, TelemetryBatch};
pub use trend::{Trend, WindowStatistics};
