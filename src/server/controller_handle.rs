//! The handle through which the servers read the status and submit commands.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crossbeam_channel::Sender;
use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_supervisor::{Command, Status};
use tokio::sync::{oneshot, watch};

/// Long enough to load and time a large model.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(60);

/// A command, and the channel for its response.
pub(crate) struct CommandRequest {
    /// The command to execute.
    pub command: Command,
    /// Who submitted the command, for the audit log.
    pub actor: String,
    /// Receives the result once the status reflects the command's effect.
    pub response_sender: oneshot::Sender<Result<()>>,
}

/// A cloneable connection from a server to the controller.
#[derive(Clone)]
pub(crate) struct ControllerHandle {
    /// The latest published status.
    pub status: watch::Receiver<Status>,
    /// The command queue.
    pub command_sender: Sender<CommandRequest>,
    /// Number of changes of the PLC's heartbeat value.
    pub plc_heartbeat_count: Arc<AtomicU32>,
}

impl ControllerHandle {
    /// Returns a copy of the latest status.
    pub(crate) fn get_status(&self) -> Status {
        self.status.borrow().clone()
    }

    /// Records one change of the PLC's heartbeat value.
    pub(crate) fn record_plc_heartbeat(&self) {
        self.plc_heartbeat_count.fetch_add(1, Ordering::Relaxed);
    }

    /// Queues `command` immediately, before the returned future is polled. The future fails if the
    /// command fails, the queue is full or closed, or `RESPONSE_TIMEOUT` expires.
    pub(crate) fn submit_command(
        &self,
        command: Command,
        actor: String,
    ) -> impl Future<Output = Result<()>> + use<> {
        let (response_sender, response_receiver) = oneshot::channel();
        let _ = self.command_sender.try_send(CommandRequest { command, actor, response_sender });
        async {
            let response = tokio::time::timeout(RESPONSE_TIMEOUT, response_receiver)
                .await
                .ok()
                .and_then(|response| response.ok());
            response.unwrap_or_else(|| {
                Err(Error::new(
                    ErrorKind::Busy,
                    "the line is busy or shutting down, and did not respond",
                    "check the status, and try again",
                ))
            })
        }
    }
}
