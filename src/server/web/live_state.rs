//! Live data for the web server, cached from telemetry so that no request reaches the control
//! thread.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Instant;

use axum::body::Bytes;
use seedsort_core::units::HostTime;
use seedsort_io::clock::Clock;
use seedsort_io::mutex::lock;
use seedsort_supervisor::{State, Status, TelemetryBatch};
use serde::Serialize;
use tokio::sync::{broadcast, watch};

use super::belt::BeltHistory;
use super::dependencies::WebDependencies;
use super::kernel_summary::KernelSummary;
use crate::panics::{RESTART_DELAY, catch_panic};

const TREND_WINDOW_S: f64 = 600.0;
/// Number of telemetry batches by which an event subscriber may lag: about 5 s.
const EVENT_CHANNEL_CAPACITY: usize = 512;

/// The latest status, trend, belt history and kernel events.
pub(crate) struct LiveState {
    pub(super) status: watch::Sender<ReceivedStatus>,
    pub(super) trend: Mutex<VecDeque<TrendPoint>>,
    pub(super) belt: Mutex<BeltHistory>,
    /// Complete, encoded server-sent events.
    pub(super) events: broadcast::Sender<Bytes>,
    clock: Clock,
    last_panic: Mutex<Option<Instant>>,
}

/// A status, and the time at which it arrived from the control thread.
pub(super) struct ReceivedStatus {
    pub status: Status,
    received_time: Instant,
}

impl ReceivedStatus {
    fn new(status: Status) -> Self {
        Self { status, received_time: Instant::now() }
    }
}

/// The body of `GET /api/status`.
#[derive(Serialize)]
pub(super) struct StatusResponse {
    #[serde(flatten)]
    pub status: Status,
    /// Time since the status arrived.
    pub age_s: f64,
}

#[derive(Clone, Copy, Serialize)]
pub(super) struct TrendPoint {
    seconds: f64,
    reject_rate: Option<f64>,
    kernels_per_second: f64,
}

#[derive(Serialize)]
struct KernelEvent<'a> {
    #[serde(flatten)]
    kernel: KernelSummary<'a>,
    /// `None` for a sample or a lane test.
    lot: Option<&'a str>,
    unix_s: f64,
}

impl LiveState {
    pub(super) fn new(dependencies: &WebDependencies) -> Self {
        Self {
            status: watch::Sender::new(ReceivedStatus::new(dependencies.controller.get_status())),
            trend: Mutex::default(),
            belt: Mutex::new(BeltHistory::new(dependencies.outcome_distance_mm)),
            events: broadcast::Sender::new(EVENT_CHANNEL_CAPACITY),
            clock: dependencies.clock,
            last_panic: Mutex::default(),
        }
    }

    /// Updates the cache from `telemetry`. Runs on the telemetry thread, and catches any panic.
    pub(crate) fn handle_telemetry(&self, telemetry: &TelemetryBatch) {
        self.update(&telemetry.status, || self.update_views(telemetry));
    }

    /// Publishes `status` even if `update_views` panics. After a panic, the belt history is cleared
    /// and `update_views` is skipped for `RESTART_DELAY`.
    fn update(&self, status: &Status, update_views: impl FnOnce()) {
        let mut last_panic = lock(&self.last_panic);
        let is_suspended = last_panic.is_some_and(|time| time.elapsed() < RESTART_DELAY);
        if !is_suspended && catch_panic(update_views).is_none() {
            *last_panic = Some(Instant::now());
            lock(&self.belt).reset();
        }
        self.status.send_replace(ReceivedStatus::new(status.clone()));
    }

    fn update_views(&self, telemetry: &TelemetryBatch) {
        let TelemetryBatch { status, records, .. } = telemetry;
        lock(&self.belt).handle_telemetry(telemetry);
        self.update_trend(status);
        if !records.is_empty() && self.events.receiver_count() > 0 {
            let lot = status.test_run.is_none().then_some(&*status.lot.name);
            let unix_s = (self.clock.to_unix_seconds(HostTime::from_seconds(status.seconds)) * 1e3)
                .round()
                / 1e3;
            let mut text = Vec::new();
            for record in records {
                text.extend_from_slice(b"data: ");
                serde_json::to_writer(
                    &mut text,
                    &KernelEvent { kernel: record.into(), lot, unix_s },
                )
                .expect("a kernel event is serialisable");
                text.extend_from_slice(b"\n\n");
            }
            let _ = self.events.send(text.into());
        }
    }

    /// Returns the latest status and its age.
    pub(super) fn build_status_response(&self) -> StatusResponse {
        let latest = self.status.borrow();
        StatusResponse {
            status: latest.status.clone(),
            age_s: latest.received_time.elapsed().as_secs_f64(),
        }
    }

    fn update_trend(&self, Status { seconds, recent, state, test_run, .. }: &Status) {
        let mut trend = lock(&self.trend);
        if trend.back().is_none_or(|last| seconds.floor() > last.seconds.floor()) {
            let reject_rate =
                recent.reject_rate.filter(|_| *state == State::Execute && test_run.is_none());
            trend.pop_front_if(|oldest| oldest.seconds + TREND_WINDOW_S <= *seconds);
            trend.push_back(TrendPoint {
                seconds: *seconds,
                reject_rate,
                kernels_per_second: recent.kernels_per_second,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn panic_under_belt_lock_does_not_block_status_or_later_updates() {
        let live_state = LiveState {
            status: watch::Sender::new(ReceivedStatus::new(Status::default())),
            trend: Mutex::default(),
            belt: Mutex::new(BeltHistory::new(100.0)),
            events: broadcast::Sender::new(1),
            clock: Clock::start(),
            last_panic: Mutex::default(),
        };
        let status = Status { seconds: 7.0, ..Status::default() };
        live_state.update(&status, || {
            let _guard = lock(&live_state.belt);
            panic!("injected panic");
        });
        assert_eq!(live_state.build_status_response().status.seconds, 7.0);
        assert!(live_state.belt.is_poisoned() && lock(&live_state.belt).build_snapshot().is_none());

        std::thread::sleep(RESTART_DELAY);
        live_state.update(&status, || live_state.update_trend(&status));
        assert_eq!(lock(&live_state.trend).len(), 1);
    }
}
