//! The progress of one run of the daemon, from the first start to the end of its shutdown.

use std::time::Duration;

use seedsort_core::units::HostTime;

use crate::StopReason;

/// How long a start waits for the first speed estimate before it treats the belt as stopped.
const SPEED_TIMEOUT: Duration = Duration::from_secs(1);
/// Maximum time that a shutdown waits for the belt to empty.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);

/// Start and shutdown state.
#[derive(Default)]
pub(crate) struct Lifecycle {
    auto_start_inhibitor: Option<&'static str>,
    /// Time of the last successful start.
    started_at: Option<HostTime>,
    shutdown_deadline: Option<HostTime>,
    /// The hold that was replaced by `Stopping` or `Completing` at the end of the run.
    final_hold: Option<StopReason>,
    has_finished: bool,
}

impl Lifecycle {
    /// Forbids an automatic start. The first `reason` is retained.
    pub(crate) fn inhibit_auto_start(&mut self, reason: &'static str) {
        self.auto_start_inhibitor.get_or_insert(reason);
    }

    pub(crate) fn auto_start_inhibitor(&self) -> Option<&'static str> {
        self.auto_start_inhibitor
    }

    pub(crate) fn handle_start(&mut self, now: HostTime) {
        self.started_at = Some(now);
    }

    pub(crate) fn has_started(&self) -> bool {
        self.started_at.is_some()
    }

    /// Returns whether the last start was more than `SPEED_TIMEOUT` ago.
    pub(crate) fn has_speed_timeout_expired(&self, now: HostTime) -> bool {
        self.started_at.is_some_and(|started_at| now > started_at + SPEED_TIMEOUT)
    }

    /// Sets the shutdown deadline to `now`, or to `SHUTDOWN_TIMEOUT` later if `drains_belt`. An
    /// earlier deadline is retained.
    pub(crate) fn request_shutdown(&mut self, drains_belt: bool, now: HostTime) {
        let deadline = if drains_belt { now + SHUTDOWN_TIMEOUT } else { now };
        self.shutdown_deadline =
            Some(self.shutdown_deadline.map_or(deadline, |previous| previous.min(deadline)));
    }

    pub(crate) fn is_shutting_down(&self) -> bool {
        self.shutdown_deadline.is_some()
    }

    pub(crate) fn has_shutdown_timeout_expired(&self, now: HostTime) -> bool {
        self.shutdown_deadline.is_some_and(|deadline| now >= deadline)
    }

    /// Saves `active_hold`, because the end of a run, unlike a `stop` command, does not release it.
    pub(crate) fn save_final_hold(&mut self, active_hold: Option<&StopReason>) {
        if let Some(hold) = active_hold {
            self.final_hold = Some(hold.clone());
        }
    }

    pub(crate) fn final_hold(&self) -> Option<&StopReason> {
        self.final_hold.as_ref()
    }

    pub(crate) fn mark_finished(&mut self) {
        self.has_finished = true;
    }

    pub(crate) fn has_finished(&self) -> bool {
        self.has_finished
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StopCode;

    #[test]
    fn a_later_request_can_shorten_a_shutdown_but_not_extend_it() {
        let to_time = HostTime::from_seconds;
        let mut lifecycle = Lifecycle::default();
        assert!(!lifecycle.has_shutdown_timeout_expired(to_time(1e6)));
        lifecycle.request_shutdown(true, to_time(1.0));
        lifecycle.request_shutdown(true, to_time(20.0));
        assert!(!lifecycle.has_shutdown_timeout_expired(to_time(30.0)));
        assert!(lifecycle.has_shutdown_timeout_expired(to_time(31.0)));
        lifecycle.request_shutdown(false, to_time(21.0));
        assert!(lifecycle.has_shutdown_timeout_expired(to_time(21.0)));
    }

    #[test]
    fn the_final_hold_survives_the_stop_that_replaces_it() {
        let hold = StopCode::Misses.to_stop_reason();
        let mut lifecycle = Lifecycle::default();
        lifecycle.save_final_hold(Some(&hold));
        lifecycle.save_final_hold(None);
        assert_eq!(lifecycle.final_hold(), Some(&hold));
    }
}
