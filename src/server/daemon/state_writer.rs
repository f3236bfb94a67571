//! Keeps `state.json` up to date.

use std::path::PathBuf;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, TryRecvError, bounded, unbounded};
use seedsort_core::error::Result;
use seedsort_core::recipe::Sensitivity;
use seedsort_store::{StateDirectory, StorageHealth, WriterKind};
use seedsort_supervisor::{
    LearnedRejectBand, Lot, PersistentState, RecipeOverride, SensitivityOverride, State, Status,
};
use tokio::sync::watch;

/// Changes other than counts are saved within this interval.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// Changed counts are saved within this interval.
const COUNTS_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct StateWriter {
    directory: StateDirectory,
    configured_recipe: PathBuf,
    status: watch::Receiver<Status>,
    storage_health: StorageHealth,
    saved_state: PersistentState,
    last_save_time: Instant,
    has_failed: bool,
}

pub(super) struct StateWriterHandle {
    /// The writer drops each sender after it has saved, or failed to save, the current state.
    requests: Sender<Sender<()>>,
    thread: JoinHandle<Result<()>>,
}

/// Signals the completion of a requested save.
pub(super) struct SaveTicket(Receiver<()>);

impl StateWriter {
    pub(crate) fn new(
        directory: StateDirectory,
        configured_recipe: PathBuf,
        status: watch::Receiver<Status>,
        storage_health: StorageHealth,
    ) -> Self {
        Self {
            directory,
            configured_recipe,
            status,
            storage_health,
            saved_state: PersistentState::default(),
            last_save_time: Instant::now(),
            has_failed: false,
        }
    }

    pub(crate) fn save(&mut self) -> Result<()> {
        self.saved_state = self.build_state();
        self.last_save_time = Instant::now();
        let result = self.directory.save(&self.saved_state);
        self.has_failed = result.is_err();
        self.storage_health.report_status(
            WriterKind::State,
            self.directory.path(),
            result.clone().err(),
        );
        result
    }

    pub(crate) fn spawn(mut self) -> StateWriterHandle {
        let (requests, receiver) = unbounded();
        let thread = thread::spawn(move || {
            loop {
                let request = receiver.recv_timeout(POLL_INTERVAL);
                if matches!(request, Err(RecvTimeoutError::Disconnected)) {
                    return self.save();
                }
                if self.is_save_due() {
                    let _ = self.save();
                }
            }
        });
        StateWriterHandle { requests, thread }
    }

    fn is_save_due(&self) -> bool {
        let state = self.build_state();
        let age = self.last_save_time.elapsed();
        let with_saved_counts = PersistentState {
            lot: Lot { started_at: state.lot.started_at, ..self.saved_state.lot.clone() },
            valve_cycles: self.saved_state.valve_cycles.clone(),
            ..state.clone()
        };
        with_saved_counts != self.saved_state
            || age >= COUNTS_INTERVAL && state != self.saved_state
            || age >= RETRY_INTERVAL && self.has_failed
    }

    fn build_state(&self) -> PersistentState {
        let Status {
            state,
            stop_reason,
            lot,
            recipe,
            valve_cycles,
            sensitivity,
            recent: window_statistics,
            restart,
            ..
        } = self.status.borrow().clone();
        let recipe_sha256 = recipe.recipe_sha256;
        let recipe_override =
            RecipeOverride { path: recipe.path, configured_path: self.configured_recipe.clone() };
        PersistentState {
            fault: stop_reason.filter(|_| state == State::Aborted),
            lot,
            recipe: (recipe_override.path != self.configured_recipe).then_some(recipe_override),
            valve_cycles,
            sensitivity: (sensitivity != Sensitivity::default()).then(|| SensitivityOverride {
                value: sensitivity,
                recipe_sha256: recipe_sha256.clone(),
            }),
            normal_reject_rate: (!window_statistics.learning).then_some(LearnedRejectBand {
                limits: window_statistics.normal_reject_rate,
                recipe_sha256,
            }),
            restart,
        }
    }
}

impl StateWriterHandle {
    pub(crate) fn request_save(&self) -> SaveTicket {
        let (sender, receiver) = bounded(0);
        let _ = self.requests.send(sender);
        SaveTicket(receiver)
    }

    /// Saves the state a final time, and joins the thread.
    pub(crate) fn finish(self) -> Result<()> {
        drop(self.requests);
        self.thread.join().expect("the state writer panicked")
    }
}

impl SaveTicket {
    pub(crate) fn is_done(&self) -> bool {
        self.0.try_recv() == Err(TryRecvError::Disconnected)
    }
}
