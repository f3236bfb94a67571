//! What the daemon passes to the web server.

use std::path::PathBuf;
use std::sync::Arc;

use seedsort_devices::camera::ReferenceSource;
use seedsort_inference::Engine;
use seedsort_io::clock::Clock;
use seedsort_store::HistorySender;
use seedsort_store::recordings::RecordingStore;

use crate::ControllerHandle;

/// The handles and parameters of a running line that the web server needs.
pub(crate) struct WebDependencies {
    /// Reads the status and submits commands.
    pub controller: ControllerHandle,
    /// Records audit events.
    pub history_sender: HistorySender,
    /// Path of the history database.
    pub database_path: PathBuf,
    /// The recordings directory.
    pub recordings: Arc<RecordingStore>,
    /// Directory of the accounts and the trained recipes.
    pub state_directory: PathBuf,
    /// Indexed by recipe number in `line.toml`.
    pub recipe_paths: Vec<PathBuf>,
    /// Inference engine that training jobs use.
    pub engine: Engine,
    /// Source of the camera preview and the reference status.
    pub reference_source: ReferenceSource,
    /// Total number of valves.
    pub valve_count: usize,
    /// Belt distance from the camera to the position where every kernel's outcome is final.
    pub outcome_distance_mm: f64,
    /// Whether the line runs on the simulator.
    pub is_simulated: bool,
    /// Converts host time to Unix time.
    pub clock: Clock,
}
