//! The daemon around a running line: servers, command routing and persistent state.
//!
//! ```text
//! servers ─▶ router ─jobs─▶ control thread ─telemetry, replies─▶ publisher ─▶ dispatcher
//!             │  ▲                                                  │          (web, recorder)
//!             loader                                        status, database, state writer
//! ```
//!
//! The control thread uses only wait-free queues. Each blocking operation runs on another thread.

mod config;
mod dispatcher;
mod publisher;
mod router;
mod servers;
mod startup;
mod state_writer;
mod validation;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

pub use config::DaemonConfig;
use jiff::Timestamp;
use publisher::TelemetryMessage;
use router::{Action, Job};
use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_devices::simulator::SharedProcessModel;
use seedsort_io::clock::Clock;
use seedsort_io::spsc::{Receiver, Sender};
use seedsort_runtime::{LoadedRecipe, PendingModels, RecipeLoader, join_with_timeout};
use seedsort_supervisor::{Command, Controller, TelemetryBatch};
use servers::Servers;

/// How long shutdown waits for each thread that writes to disk.
const DISK_TIMEOUT: Duration = Duration::from_secs(20);
/// The actor name for the daemon's own events in the history.
const DAEMON_ACTOR: &str = "seedsort";

/// Owns the servers and background threads, and connects them to the control thread.
pub struct Daemon {
    jobs: Receiver<Job>,
    telemetry: Sender<TelemetryMessage>,
    free_batches: Receiver<Box<TelemetryBatch>>,
    plc_heartbeats: Arc<AtomicU32>,
    process_model: Option<SharedProcessModel>,
    recipe_loader: RecipeLoader,
    pending_models: PendingModels,
    clock: Clock,
    /// On exit, this thread stops the state writer and returns the result of its last save.
    publisher_thread: JoinHandle<Result<()>>,
    database_thread: JoinHandle<Result<()>>,
    recorder_thread: JoinHandle<()>,
    servers: Servers,
}

impl Daemon {
    /// Publishes the status and executes pending commands. This is the control loop's observer.
    pub fn observe(&mut self, controller: &mut Controller) {
        controller.handle_plc_heartbeat(self.plc_heartbeats.load(Ordering::Relaxed));
        if self.recipe_loader.reference_source.is_used() {
            controller.enable_acquisition();
        }
        // The final batch is required, because no later batch would replace a dropped one.
        self.send_telemetry(controller, controller.has_finished());
        while let Some(job) = self.jobs.try_receive() {
            // The process may have been suspended since the last step.
            controller.advance(self.clock.now());
            self.execute_job(controller, job);
        }
    }

    /// Stops the servers, and saves the final status and any recording in progress.
    pub fn shut_down(self) -> Result<()> {
        let Self { telemetry, publisher_thread, database_thread, recorder_thread, servers, .. } =
            self;
        drop(servers);
        drop(telemetry);
        let create_timeout_error = || {
            Error::new(
                ErrorKind::Storage,
                "a disk is not responding, so the last records may be lost",
                "check the line's disks",
            )
        };
        let join_writer = |thread| {
            join_with_timeout(thread, DISK_TIMEOUT).unwrap_or_else(|| Err(create_timeout_error()))
        };
        let state_result = join_writer(publisher_thread);
        let history_result = join_writer(database_thread);
        // The database error takes precedence, because it names the lots that are lost.
        history_result
            .and(state_result)
            .and(join_with_timeout(recorder_thread, DISK_TIMEOUT).ok_or_else(create_timeout_error))
    }

    fn execute_job(&mut self, controller: &mut Controller, Job { action, request }: Job) {
        // Send the counts first, so that each kernel is attributed to the lot and settings under
        // which it was sorted.
        self.send_telemetry(controller, true);
        let _ = self.telemetry.try_send(TelemetryMessage::BeforeCommand);
        let is_audited = !matches!(action, Ok(Action::BeginCalibration));
        let result =
            action.and_then(|action| self.execute_action(controller, action, &request.command));
        controller.set_test_run_actor(&request.actor);
        self.send_telemetry(controller, true);
        let _ = self.telemetry.try_send(TelemetryMessage::Reply { request, result, is_audited });
    }

    fn execute_action(
        &self,
        controller: &mut Controller,
        action: Action,
        command: &Command,
    ) -> Result<()> {
        match action {
            Action::Execute | Action::BeginCalibration => match (command, &self.process_model) {
                (&Command::Hopper { bad_share }, Some(process_model)) => {
                    process_model.lock().fill_hopper(bad_share)
                }
                _ => controller.handle_command(command.clone()),
            },
            Action::ChangeRecipe(recipe) => {
                let LoadedRecipe { prepared, models } = *recipe;
                controller.change_recipe(prepared)?;
                self.pending_models.replace(Some(models));
                Ok(())
            }
            Action::EndCalibration(result) => {
                let source = &self.recipe_loader.reference_source;
                let (references, reference_error) =
                    source.get_references_or_placeholder(controller.get_bands());
                result.and(controller.end_calibration(references, reference_error))
            }
        }
    }

    /// Sends the history events and a telemetry batch. If the pool is empty, a batch is allocated
    /// if `is_required`, and otherwise skipped.
    fn send_telemetry(&mut self, controller: &mut Controller, is_required: bool) {
        controller.ensure_lot_start_time(Timestamp::now);
        for event in controller.take_history_events() {
            let _ = self.telemetry.try_send(TelemetryMessage::HistoryEvent(event));
        }
        let batch = if let Some(mut batch) = self.free_batches.try_receive() {
            controller.write_telemetry_batch(&mut batch);
            Some(TelemetryMessage::PooledBatch(batch))
        } else {
            controller.discard_telemetry();
            is_required
                .then(|| TelemetryMessage::UnpooledBatch(controller.create_telemetry_batch()))
        };
        if let Some(batch) = batch {
            let _ = self.telemetry.try_send(batch);
        }
    }
}
