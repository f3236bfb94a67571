//! Receives the control thread's telemetry, adds the trend and alarms, and publishes the status.

use std::collections::VecDeque;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use seedsort_core::error::{Error, Result};
use seedsort_io::spsc::Receiver;
use seedsort_store::{HistorySender, StorageHealth};
use seedsort_supervisor::{
    HistoryEvent, Lot, Status, StatusMonitor, StorageStatus, TelemetryBatch,
};
use tokio::sync::{oneshot, watch};

use super::DAEMON_ACTOR;
use super::dispatcher::{TelemetryDispatcher, TelemetryPool};
use super::state_writer::{SaveTicket, StateWriterHandle};
use crate::CommandRequest;

/// Interval between database writes while the kernel counts change.
const COUNTS_INTERVAL: Duration = Duration::from_millis(400);
/// Interval between database writes while only the scan line count changes.
const IDLE_COUNTS_INTERVAL: Duration = Duration::from_secs(10);
/// The maximum time that a reply waits for its command's effect to be saved.
const SAVE_TIMEOUT: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A message from the control thread.
pub(super) enum TelemetryMessage {
    PooledBatch(Box<TelemetryBatch>),
    /// A batch that contains only a status, and is not returned to the pool.
    UnpooledBatch(Box<TelemetryBatch>),
    HistoryEvent(HistoryEvent),
    /// Marks the preceding status as the last one before a command.
    BeforeCommand,
    /// A command's result. The preceding status shows its effect.
    Reply {
        request: CommandRequest,
        result: Result<()>,
        is_audited: bool,
    },
}

struct PendingReply {
    sender: oneshot::Sender<Result<()>>,
    result: Result<()>,
    ticket: SaveTicket,
    deadline: Instant,
}

struct SavedCounts {
    lot: Lot,
    is_belt_empty: bool,
    time: Instant,
}

pub(super) struct Publisher {
    status: watch::Sender<Status>,
    monitor: StatusMonitor,
    storage_health: StorageHealth,
    storage_status: StorageStatus,
    history_sender: HistorySender,
    dispatcher: TelemetryDispatcher,
    pool: TelemetryPool,
    state_writer: StateWriterHandle,
    replies: VecDeque<PendingReply>,
    saved_counts: SavedCounts,
}

impl Publisher {
    pub(crate) fn new(
        status: watch::Sender<Status>,
        monitor: StatusMonitor,
        storage_health: StorageHealth,
        history_sender: HistorySender,
        dispatcher: TelemetryDispatcher,
        pool: TelemetryPool,
        state_writer: StateWriterHandle,
    ) -> Self {
        let saved_counts = SavedCounts::new(&status.borrow());
        Self {
            status,
            monitor,
            storage_health,
            storage_status: StorageStatus::default(),
            history_sender,
            dispatcher,
            pool,
            state_writer,
            replies: VecDeque::new(),
            saved_counts,
        }
    }

    /// Spawns the publisher thread. It ends when `telemetry` is closed, and returns the result of
    /// the last state save.
    pub(crate) fn spawn(self, telemetry: Receiver<TelemetryMessage>) -> JoinHandle<Result<()>> {
        thread::spawn(move || self.run(telemetry))
    }

    fn run(mut self, mut telemetry: Receiver<TelemetryMessage>) -> Result<()> {
        let start_message = concat!("began, release ", env!("CARGO_PKG_VERSION"));
        self.history_sender.send_event(create_change_event(DAEMON_ACTOR, start_message, None));
        telemetry.enable_wakeups();
        while !telemetry.is_closed() {
            thread::park_timeout(POLL_INTERVAL);
            while let Some(message) = telemetry.try_receive() {
                self.handle_message(message);
            }
            for batch in self.dispatcher.take_finished() {
                self.pool.recycle(batch);
            }
            self.send_due_replies();
        }
        self.save_counts();
        self.history_sender.send_event(create_change_event(DAEMON_ACTOR, "ended", None));
        // Drop these first, so that the database and recorder finish even if the state save hangs.
        let Self { state_writer, history_sender, dispatcher, .. } = self;
        drop((history_sender, dispatcher));
        state_writer.finish()
    }

    fn handle_message(&mut self, message: TelemetryMessage) {
        match message {
            TelemetryMessage::PooledBatch(mut batch) => {
                self.publish_status(&mut batch);
                if let Err(batch) = self.dispatcher.try_send(batch) {
                    self.pool.recycle(batch);
                }
            }
            TelemetryMessage::UnpooledBatch(mut batch) => self.publish_status(&mut batch),
            TelemetryMessage::HistoryEvent(event) => self.history_sender.send_event(event),
            TelemetryMessage::BeforeCommand => self.save_counts(),
            TelemetryMessage::Reply { request, result, is_audited } => {
                self.handle_reply(request, result, is_audited);
            }
        }
    }

    fn publish_status(&mut self, batch: &mut TelemetryBatch) {
        self.monitor.complete_status(batch, || {
            if let Some(storage_status) = self.storage_health.try_get_status() {
                self.storage_status = storage_status;
            }
            self.storage_status.clone()
        });
        self.status.send_replace(batch.status.clone());
        self.save_alarm_events(None);
        if self.saved_counts.is_outdated(&batch.status) {
            self.save_counts();
        }
    }

    fn handle_reply(&mut self, request: CommandRequest, result: Result<()>, is_audited: bool) {
        let CommandRequest { command, actor, response_sender } = request;
        let result = result.and_then(|()| self.monitor.handle_command(&command));
        self.status.send_modify(|status| status.alarms = self.monitor.get_alarms());
        self.save_alarm_events(Some(&actor));
        self.save_counts();
        if is_audited {
            self.history_sender.send_event(create_change_event(
                &actor,
                &command.to_string(),
                result.clone().err(),
            ));
        }
        // The PLC receives only the fact that a command was rejected, so log the reason.
        if let Err(error) = &result {
            tracing::warn!("a command was refused: {error}");
        }
        let ticket = self.state_writer.request_save();
        let deadline = Instant::now() + SAVE_TIMEOUT;
        self.replies.push_back(PendingReply { sender: response_sender, result, ticket, deadline });
    }

    fn send_due_replies(&mut self) {
        while let Some(PendingReply { sender, result, .. }) = self
            .replies
            .pop_front_if(|reply| reply.ticket.is_done() || Instant::now() >= reply.deadline)
        {
            let _ = sender.send(result);
        }
    }

    fn save_alarm_events(&mut self, actor: Option<&str>) {
        for event in self.monitor.take_alarm_events() {
            self.history_sender
                .send_event(HistoryEvent::Alarm { event, actor: actor.map(str::to_owned) });
        }
    }

    fn save_counts(&mut self) {
        let status = self.status.borrow().clone();
        self.saved_counts = SavedCounts::new(&status);
        self.history_sender.send_event(HistoryEvent::Counts(Box::new(status)));
    }
}

impl SavedCounts {
    fn new(status: &Status) -> Self {
        Self { lot: status.lot.clone(), is_belt_empty: status.belt_empty, time: Instant::now() }
    }

    fn is_outdated(&self, status: &Status) -> bool {
        let age = self.time.elapsed();
        let has_new_counts = || {
            let mut lot = status.lot.clone();
            lot.counters.lines = self.lot.counters.lines;
            lot != self.lot
        };
        status.belt_empty != self.is_belt_empty
            || age >= COUNTS_INTERVAL && has_new_counts()
            || age >= IDLE_COUNTS_INTERVAL && status.lot != self.lot
    }
}

fn create_change_event(actor: &str, description: &str, error: Option<Error>) -> HistoryEvent {
    HistoryEvent::Change { actor: actor.to_owned(), description: description.to_owned(), error }
}
