//! Adds window statistics and alarms to each status. It allocates, so it runs off the control
//! thread.

use std::time::Duration;

use seedsort_core::error::Result;
use seedsort_core::recipe::Sensitivity;
use seedsort_core::units::HostTime;

use super::{
    Alarm, AlarmEvent, Alarms, Command, State, StorageStatus, TelemetryBatch, TestRunKind, Trend,
    WindowStatistics,
};

const UPDATE_INTERVAL: Duration = Duration::from_millis(100);

/// The settings on which the normal reject rate depends.
#[derive(PartialEq)]
struct TrendContext {
    lot_number: u64,
    recipe_sha256: String,
    model_sha256: String,
    sensitivity: Sensitivity,
    test_run: Option<TestRunKind>,
}

/// Derives the window statistics and the alarms from successive telemetry batches.
pub struct StatusMonitor {
    trend: Trend,
    statistics: WindowStatistics,
    alarms: Alarms,
    has_slots: bool,
    context: Option<TrendContext>,
    state: State,
    now: HostTime,
    next_update: HostTime,
}

impl StatusMonitor {
    /// Creates the monitor. `learned_band` is the normal reject rate band that an earlier run
    /// learned for this lot.
    pub fn new(has_slots: bool, learned_band: Option<[f64; 2]>) -> Self {
        Self {
            trend: Trend::with_learned_band(learned_band),
            statistics: WindowStatistics::default(),
            alarms: Alarms::default(),
            has_slots,
            context: None,
            state: State::default(),
            now: HostTime::ZERO,
            next_update: HostTime::ZERO,
        }
    }

    /// Fills in `recent` and `alarms` of `batch.status`. They are recomputed every
    /// `UPDATE_INTERVAL`, and on a state change.
    pub fn complete_status(
        &mut self,
        batch: &mut TelemetryBatch,
        get_storage_status: impl FnOnce() -> StorageStatus,
    ) {
        self.now = HostTime::from_seconds(batch.status.seconds);
        self.update_context(batch);
        let TelemetryBatch { status, processing_context, lanes, min_deadline_margin, .. } = batch;
        self.trend.record_sample(self.now, &status.total, lanes, *min_deadline_margin);
        let has_new_state = std::mem::replace(&mut self.state, status.state) != status.state;
        let is_due = has_new_state || self.now >= self.next_update;
        if is_due {
            self.next_update = self.now + UPDATE_INTERVAL;
            let decision = &processing_context.recipe.decision;
            self.statistics = self.trend.compute_statistics(
                self.now,
                &status.total,
                lanes,
                decision,
                self.has_slots,
            );
        }
        status.recent.clone_from(&self.statistics);
        if is_due {
            self.alarms.update_alarms(status, &get_storage_status(), self.now);
        }
        status.alarms = self.get_alarms();
    }

    /// Returns the alarms, most urgent first.
    pub fn get_alarms(&self) -> Vec<Alarm> {
        self.alarms.list_alarms()
    }

    /// Executes `Acknowledge` and `Shelve`, and ignores all other commands.
    pub fn handle_command(&mut self, command: &Command) -> Result<()> {
        match *command {
            Command::Acknowledge { alarm } => self.alarms.acknowledge(alarm, self.now),
            Command::Shelve { alarm, minutes } => self.alarms.shelve(alarm, minutes, self.now)?,
            _ => {}
        }
        Ok(())
    }

    /// Drains the alarm transitions since the last call.
    pub fn take_alarm_events(&mut self) -> impl Iterator<Item = AlarmEvent> {
        self.alarms.drain_events()
    }

    /// Resets the trend when its context changes. Only a new lot or recipe may make an abnormal
    /// reject rate the new baseline.
    fn update_context(&mut self, TelemetryBatch { status, lot_number, .. }: &TelemetryBatch) {
        let context = TrendContext {
            lot_number: *lot_number,
            recipe_sha256: status.recipe.recipe_sha256.clone(),
            model_sha256: status.recipe.model_sha256.clone(),
            sensitivity: status.sensitivity,
            test_run: status.test_run,
        };
        let Some(previous) = self.context.take() else {
            self.context = Some(context);
            return;
        };
        if previous.lot_number != context.lot_number
            || previous.recipe_sha256 != context.recipe_sha256
            || previous.model_sha256 != context.model_sha256
        {
            self.trend = Trend::default();
        } else if previous.test_run != context.test_run {
            self.trend = Trend::with_learned_band(self.trend.get_learned_band());
            self.trend.set_learning_paused(context.test_run.is_some());
        } else if previous.sensitivity != context.sensitivity
            && self.is_reject_rate_normal(status.reject_rate)
        {
            self.trend = Trend::default();
        }
        self.context = Some(context);
    }

    /// `latest_rate` covers the last 200 kernels, and so reacts sooner than the 10 s rate.
    fn is_reject_rate_normal(&self, latest_rate: f64) -> bool {
        let Some([low, high]) = self.trend.get_learned_band() else { return true };
        let is_in_band = |rate: f64| (low..=high).contains(&rate);
        self.statistics.reject_rate.is_some_and(is_in_band) && is_in_band(latest_rate)
    }
}
