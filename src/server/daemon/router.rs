//! Routes commands to the control thread. Recipe loading and reference acquisition are slow, so
//! they run on the loader thread, where they do not delay other commands.

use std::path::{Path, PathBuf};
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded, select_biased, unbounded};
use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_core::limits;
use seedsort_io::spsc;
use seedsort_runtime::{LoadedRecipe, RecipeLoader};
use seedsort_supervisor::{Command, ReferenceSelection, Status, parse_recipe_number};
use tokio::sync::{oneshot, watch};

use super::DAEMON_ACTOR;
use crate::CommandRequest;

/// The maximum number of slow commands that wait for the loader.
const LOADER_QUEUE_CAPACITY: usize = 16;

pub(super) enum Action {
    /// The request's command needs no preparation.
    Execute,
    ChangeRecipe(Box<LoadedRecipe>),
    BeginCalibration,
    /// Contains the result of the reference acquisition.
    EndCalibration(Result<()>),
}

pub(super) struct Job {
    /// `Err` if the command is rejected. The control thread forwards the error, so that the history
    /// stays in order.
    pub action: Result<Action>,
    pub request: CommandRequest,
}

/// Spawns the router and loader threads, which end when every sender of `requests` is dropped.
pub(super) fn spawn(
    recipe_loader: RecipeLoader,
    state_directory: PathBuf,
    status: watch::Receiver<Status>,
    requests: Receiver<CommandRequest>,
) -> spsc::Receiver<Job> {
    let (jobs, job_receiver) = spsc::create_queue(limits::COMMAND_QUEUE_CAPACITY);
    let (slow_requests, loader_requests) = bounded(LOADER_QUEUE_CAPACITY);
    let (loader_jobs, prepared_jobs) = unbounded();
    let loader = Loader { recipe_loader, state_directory, status, jobs: loader_jobs };
    thread::spawn(move || loader.run(&loader_requests));
    let router = Router { jobs, slow_requests, pending_count: 0 };
    thread::spawn(move || router.run(&requests, &prepared_jobs));
    job_receiver
}

struct Router {
    jobs: spsc::Sender<Job>,
    slow_requests: Sender<CommandRequest>,
    /// The number of slow commands that the loader has not finished.
    pending_count: usize,
}

impl Router {
    fn run(mut self, requests: &Receiver<CommandRequest>, prepared_jobs: &Receiver<Job>) {
        loop {
            let job = select_biased! {
                recv(prepared_jobs) -> job => {
                    let Ok(job) = job else { return };
                    self.pending_count -=
                        usize::from(!matches!(job.action, Ok(Action::BeginCalibration)));
                    Some(job)
                }
                recv(requests) -> request => {
                    let Ok(request) = request else { return };
                    self.route_request(request)
                }
            };
            // If the queue is full, the job is dropped. The closed reply channel then tells the
            // client that the line is busy.
            if let Some(job) = job {
                let _ = self.jobs.try_send(job);
            }
        }
    }

    /// Returns the job for the control thread, or `None` if `request` was passed to the loader.
    fn route_request(&mut self, request: CommandRequest) -> Option<Job> {
        tracing::info!("command from {}: {:?}", request.actor, request.command);
        let create_busy_job = |request| {
            let cause = "a recipe is being loaded, or references are being acquired";
            Some(Job {
                action: Err(Error::new(ErrorKind::Busy, cause, "wait for that to finish")),
                request,
            })
        };
        if matches!(request.command, Command::Recipe { .. } | Command::Calibrate { .. }) {
            if let Err(error) = self.slow_requests.try_send(request) {
                return create_busy_job(error.into_inner());
            }
            self.pending_count += 1;
            None
        } else if self.pending_count > 0 && request.command.can_actuate() {
            // If run now it would use the old recipe; if queued it could run after a later stop.
            create_busy_job(request)
        } else {
            Some(Job { action: Ok(Action::Execute), request })
        }
    }
}

struct Loader {
    recipe_loader: RecipeLoader,
    state_directory: PathBuf,
    status: watch::Receiver<Status>,
    jobs: Sender<Job>,
}

impl Loader {
    fn run(self, requests: &Receiver<CommandRequest>) {
        for request in requests {
            let is_belt_empty = self.status.borrow().belt_empty;
            let action = match &request.command {
                // Load only if the belt is empty. Otherwise the controller rejects the change, and
                // loading would take processor time from sorting.
                Command::Recipe { recipe } if is_belt_empty => {
                    self.load_recipe(recipe).map(Action::ChangeRecipe)
                }
                &Command::Calibrate { references } => {
                    self.calibrate(references).map(Action::EndCalibration)
                }
                _ => Ok(Action::Execute),
            };
            let _ = self.jobs.send(Job { action, request });
        }
    }

    /// Acquires references. The outer error means that acquisition could not start, and the inner
    /// error that it failed.
    fn calibrate(&self, references: ReferenceSelection) -> Result<Result<()>> {
        self.recipe_loader.reference_source.require_camera()?;
        let (reply_sender, reply_receiver) = oneshot::channel();
        let command = Command::Calibrate { references };
        let request = CommandRequest {
            command,
            actor: DAEMON_ACTOR.to_owned(),
            response_sender: reply_sender,
        };
        let _ = self.jobs.send(Job { action: Ok(Action::BeginCalibration), request });
        reply_receiver.blocking_recv().unwrap_or_else(|_| {
            bail!(InvalidState, "the daemon is shutting down", "run it again")
        })?;
        Ok(self.recipe_loader.reference_source.calibrate(references, &self.state_directory))
    }

    /// Loads the recipe `name`: a directory, or a recipe number in `line.toml`.
    fn load_recipe(&self, name: &Path) -> Result<Box<LoadedRecipe>> {
        let recipe_paths = self.recipe_loader.config.list_recipe_paths();
        let number = parse_recipe_number(name);
        let max_number = recipe_paths.len() - 1;
        if let Some(number) = number.filter(|&number| number > max_number) {
            bail!(
                NotFound,
                "there is no recipe {number}; the last is {max_number}",
                "add it to `recipes` in line.toml, and restart"
            );
        }
        self.recipe_loader
            .load_recipe(number.map_or(name, |number| &recipe_paths[number]))
            .map(Box::new)
    }
}
