//! Runs one sorter: validates its configuration, opens its devices, checks its latency budget, and
//! drives its control loop. Also replays captures and commissions a new line.

pub mod commission;
mod config;
mod control_loop;
mod devices;
mod inference_timing;
mod latency_budget;
mod observer;
mod output;
mod recipe_loader;
mod replay;
mod sorter;
mod summary;
#[cfg(test)]
mod test_support;
mod throughput_search;

pub(crate) use config::BeltTracking;
pub use config::{
    BeltConfig, CameraConfig, ConfigDocument, EjectorConfig, EjectorDevice, JetCentres, LineConfig,
    PlcSupervision, StateDirectoryLookup,
};
pub use control_loop::join_with_timeout;
pub use devices::{OpenedCamera, open_camera};
pub use inference_timing::InferenceTiming;
pub use latency_budget::LatencyBudget;
pub use observer::{OBSERVER_INTERVAL, Observer, get_max_lines_per_interval};
pub use output::{CubeDirectory, KernelTable, Outputs};
pub use recipe_loader::{LoadedRecipe, Models, PendingModels, PrimaryStage, RecipeLoader};
pub use replay::{Replay, ReplayOutput, ReplayTotals};
pub use sorter::Sorter;
pub use summary::{LatencyHistogram, RunSummary};
pub use throughput_search::ThroughputSearch;

/// The longest time that the control loop and its workers wait for an event.
const TICK: std::time::Duration = std::time::Duration::from_millis(1);
