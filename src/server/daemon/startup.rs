//! Starts the daemon: opens the storage, restores the state, and spawns the servers and threads.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_channel::bounded;
use jiff::Timestamp;
use seedsort_core::error::Result;
use seedsort_core::limits;
use seedsort_io::spsc::create_queue;
use seedsort_runtime::Sorter;
use seedsort_store::recordings::RecordingStore;
use seedsort_store::{DatabaseWriter, HistorySender, Recorder, StateDirectory, StorageHealth};
use seedsort_supervisor::{PersistentState, Status, StatusMonitor};
use tokio::sync::watch;

use super::dispatcher::{BufferSizes, TelemetryDispatcher};
use super::publisher::Publisher;
use super::servers::Listeners;
use super::state_writer::StateWriter;
use super::{Daemon, DaemonConfig, router};
use crate::ControllerHandle;
use crate::integration::systemd::SystemdNotifier;
use crate::web::WebDependencies;

/// Each command produces four messages. The remainder is for periodic batches and history events.
const TELEMETRY_QUEUE_CAPACITY: usize = 5 * limits::COMMAND_QUEUE_CAPACITY;

/// The history database and the recordings, before their threads have started.
struct Storage {
    health: StorageHealth,
    database_path: PathBuf,
    recordings: Arc<RecordingStore>,
    database_writer: DatabaseWriter,
}

/// The history database and the recordings, with the threads that write them.
struct RunningStorage {
    health: StorageHealth,
    database_path: PathBuf,
    recordings: Arc<RecordingStore>,
    history_sender: HistorySender,
    database_thread: JoinHandle<Result<()>>,
    recorder: Recorder,
    recorder_thread: JoinHandle<()>,
}

impl Daemon {
    /// Binds the servers, restores `persistent_state` and spawns the background threads.
    /// `persistent_state` is what the previous run saved in `state_directory`.
    pub fn start(
        sorter: &mut Sorter,
        config: &DaemonConfig,
        state_directory: StateDirectory,
        mut persistent_state: PersistentState,
    ) -> Result<Self> {
        let state_path = state_directory.path();
        let listeners = Listeners::bind(config, &sorter.recipe_loader.config, state_path)?;
        let storage = Storage::open(config, sorter, state_path)?;
        persistent_state.lot = storage.database_writer.resolve_current_lot(persistent_state.lot)?;
        let (initial_status, monitor) = restore_state(sorter, persistent_state);
        let storage = storage.start(sorter, &initial_status);

        let (status_sender, status) = watch::channel(initial_status);
        let (command_sender, commands) = bounded(limits::COMMAND_QUEUE_CAPACITY);
        let handle = ControllerHandle {
            status: status.clone(),
            command_sender,
            plc_heartbeat_count: Default::default(),
        };
        let plc_heartbeats = handle.plc_heartbeat_count.clone();
        let servers = listeners
            .serve(config, build_web_dependencies(sorter, &storage, handle, state_path))?;

        let Sorter { controller, recipe_loader, .. } = sorter;
        let jobs =
            router::spawn(recipe_loader.clone(), state_path.to_owned(), status.clone(), commands);
        let recipe_path = recipe_loader.config.get_canonical_recipe_path();
        let mut state_writer =
            StateWriter::new(state_directory, recipe_path, status.clone(), storage.health.clone());
        // Until this save is on disk, a killed process would look like a clean shutdown.
        if state_writer.save().is_err() {
            controller.inhibit_auto_start("the line's state cannot be saved");
        }
        SystemdNotifier::new(status).start();

        let sizes = BufferSizes::new(controller, recipe_loader.config.camera.lines_per_second);
        let (pool, free_batches) = sizes.create_pool(controller);
        let (telemetry, telemetry_receiver) = create_queue(TELEMETRY_QUEUE_CAPACITY);
        let publisher = Publisher::new(
            status_sender,
            monitor,
            storage.health,
            storage.history_sender,
            TelemetryDispatcher::spawn(servers.get_live_state(), storage.recorder, sizes),
            pool,
            state_writer.spawn(),
        );
        Ok(Self {
            jobs,
            telemetry,
            free_batches,
            plc_heartbeats,
            process_model: sorter.process_model.clone(),
            recipe_loader: recipe_loader.clone(),
            pending_models: sorter.pending_models.clone(),
            clock: sorter.clock,
            publisher_thread: publisher.spawn(telemetry_receiver),
            database_thread: storage.database_thread,
            recorder_thread: storage.recorder_thread,
            servers,
        })
    }
}

impl Storage {
    fn open(config: &DaemonConfig, sorter: &Sorter, state_path: &Path) -> Result<Self> {
        let health = StorageHealth::new(config.services.store.warn_free_mb);
        let database_path = config.get_database_path(state_path);
        let recordings = Arc::new(RecordingStore::open(
            &config.get_recording_directory(state_path),
            &sorter.recipe_loader.config.recording,
            &health,
        )?);
        let database_writer = DatabaseWriter::open(&database_path, &config.services.store)?;
        Ok(Self { health, database_path, recordings, database_writer })
    }

    fn start(self, sorter: &Sorter, initial_status: &Status) -> RunningStorage {
        let Self { health, database_path, recordings, database_writer } = self;
        let (history_sender, database_thread) =
            database_writer.start(initial_status.clone(), health.clone());
        let preroll_s = sorter.recipe_loader.config.recording.before_s;
        let (recorder, recorder_thread) =
            Recorder::start(recordings.clone(), preroll_s, health.clone(), sorter.clock);
        RunningStorage {
            health,
            database_path,
            recordings,
            history_sender,
            database_thread,
            recorder,
            recorder_thread,
        }
    }
}

/// Restores the controller and the learned reject rate band. Returns the first status, and the
/// monitor that completed it.
fn restore_state(sorter: &mut Sorter, mut state: PersistentState) -> (Status, StatusMonitor) {
    let learned_band = state.normal_reject_rate.take();
    sorter.controller.restore_state(state);
    sorter.controller.ensure_lot_start_time(Timestamp::now);
    let mut batch = sorter.controller.create_telemetry_batch();
    let learned_band =
        learned_band.filter(|band| band.recipe_sha256 == batch.status.recipe.recipe_sha256);
    let has_slots = sorter.recipe_loader.config.belt.slots.is_some();
    let mut monitor = StatusMonitor::new(has_slots, learned_band.map(|band| band.limits));
    monitor.complete_status(&mut batch, Default::default);
    (batch.status, monitor)
}

fn build_web_dependencies(
    sorter: &Sorter,
    storage: &RunningStorage,
    controller: ControllerHandle,
    state_path: &Path,
) -> WebDependencies {
    let line_config = &sorter.recipe_loader.config;
    let last_outlet_mm =
        line_config.belt.list_outlet_distances_mm().into_iter().fold(0.0, f64::max);
    WebDependencies {
        controller,
        history_sender: storage.history_sender.clone(),
        database_path: storage.database_path.clone(),
        recordings: storage.recordings.clone(),
        state_directory: state_path.to_owned(),
        recipe_paths: line_config.list_recipe_paths(),
        engine: sorter.recipe_loader.engine,
        reference_source: sorter.recipe_loader.reference_source.clone(),
        valve_count: line_config.get_total_valve_count(),
        outcome_distance_mm: last_outlet_mm + line_config.belt.kernel_mm(),
        is_simulated: sorter.process_model.is_some(),
        clock: sorter.clock,
    }
}
