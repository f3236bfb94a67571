//! The ISA-18.2 alarm lifecycle: delayed, raised, acknowledged, cleared or shelved.

use std::time::Duration;

use seedsort_core::error::{Error, Result, bail, check_range};
use seedsort_core::limits;
use seedsort_core::units::HostTime;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{AlarmKind, Priority, Status, StorageStatus};

/// An alarm that is active, unacknowledged or shelved.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    /// Which alarm this is.
    pub name: AlarmKind,
    /// Priority of the alarm kind.
    pub priority: Priority,
    /// Whether the alarm is raised and has not cleared.
    pub active: bool,
    /// Whether the alarm has been acknowledged, directly or by shelving.
    pub acknowledged: bool,
    /// Remaining shelving time. `None` if the alarm is not shelved.
    pub shelved_s: Option<f64>,
    /// When the alarm was raised, on the clock of `Status::seconds`.
    pub raised_s: f64,
    /// Cause and remedy, for the operator.
    #[serde(flatten)]
    pub error: Error,
}

/// A state transition of an alarm, for the history database.
#[derive(Debug, Clone, PartialEq)]
pub struct AlarmEvent {
    /// Which alarm changed.
    pub name: AlarmKind,
    /// `raised`, `cleared`, `acknowledged`, `shelved` or `unshelved`.
    pub event: &'static str,
    /// The alarm's cause at the time of the transition.
    pub cause: String,
}

struct AlarmState {
    name: AlarmKind,
    /// Since when the condition has differed from the alarm's `active` flag.
    transition_pending_since: Option<HostTime>,
    shelved_until: Option<HostTime>,
    alarm: Option<Alarm>,
}

/// The state of every alarm kind.
pub(crate) struct Alarms {
    states: Vec<AlarmState>,
    /// Transitions since the last `drain_events`.
    events: Vec<AlarmEvent>,
}

impl Default for Alarms {
    fn default() -> Self {
        let create_state = |&name| AlarmState {
            name,
            transition_pending_since: None,
            shelved_until: None,
            alarm: None,
        };
        Self { states: AlarmKind::VARIANTS.iter().map(create_state).collect(), events: Vec::new() }
    }
}

impl Alarm {
    fn create_event(&self, event: &'static str) -> AlarmEvent {
        AlarmEvent { name: self.name, event, cause: self.error.cause().to_owned() }
    }
}

impl Alarms {
    /// Returns the alarms, most urgent first: unshelved before shelved, active before cleared, then
    /// by priority.
    pub(crate) fn list_alarms(&self) -> Vec<Alarm> {
        let mut alarms: Vec<_> =
            self.states.iter().filter_map(|state| state.alarm.clone()).collect();
        alarms.sort_by_key(|alarm| {
            (alarm.shelved_s.is_some(), !alarm.active, alarm.priority, alarm.acknowledged)
        });
        alarms
    }

    /// Drains the transitions since the last call.
    pub(crate) fn drain_events(&mut self) -> impl Iterator<Item = AlarmEvent> {
        self.events.drain(..)
    }

    /// Evaluates every alarm condition, and applies the delays and the expiry of shelving.
    pub(crate) fn update_alarms(
        &mut self,
        status: &Status,
        storage: &StorageStatus,
        now: HostTime,
    ) {
        for state in &mut self.states {
            state.update_condition(
                state.name.evaluate_condition(status, storage),
                now,
                &mut self.events,
            );
            state.update_shelving(now, &mut self.events);
        }
    }

    /// Acknowledges the alarm `name`, or all alarms if `name` is `None`.
    pub(crate) fn acknowledge(&mut self, name: Option<AlarmKind>, now: HostTime) {
        for state in
            self.states.iter_mut().filter(|state| name.is_none_or(|name| name == state.name))
        {
            if let Some(alarm) = state.alarm.as_mut().filter(|alarm| !alarm.acknowledged) {
                alarm.acknowledged = true;
                self.events.push(alarm.create_event("acknowledged"));
            }
            state.update_shelving(now, &mut self.events);
        }
    }

    /// Shelves the alarm `name` for `minutes`; 0 unshelves it. Fails if `minutes` is out of range,
    /// or the alarm has high priority or is not raised.
    pub(crate) fn shelve(&mut self, name: AlarmKind, minutes: f64, now: HostTime) -> Result<()> {
        check_range("the shelving time in minutes", minutes, 0.0, limits::MAX_SHELVED_MINUTES)?;
        if name.priority() == Priority::High {
            bail!(
                InvalidState,
                "`{name}` has high priority, and cannot be shelved",
                "acknowledge it, and remove its cause"
            );
        }
        let state = &mut self.states[name as usize];
        let Some(alarm) = &mut state.alarm else {
            bail!(InvalidState, "`{name}` is not raised", "shelve it after it is raised");
        };
        if minutes > 0.0 {
            alarm.acknowledged = true;
            self.events.push(alarm.create_event("shelved"));
        }
        if minutes > 0.0 || state.shelved_until.is_some() {
            state.shelved_until = Some(now + Duration::from_secs_f64(60.0 * minutes));
        }
        state.update_shelving(now, &mut self.events);
        Ok(())
    }
}

impl AlarmState {
    fn update_condition(
        &mut self,
        condition: Option<Error>,
        now: HostTime,
        events: &mut Vec<AlarmEvent>,
    ) {
        let is_active = self.alarm.as_ref().is_some_and(|alarm| alarm.active);
        let pending_since = (condition.is_some() != is_active)
            .then(|| self.transition_pending_since.unwrap_or(now));
        let delays = self.name.get_delays();
        let delay = if is_active { delays.clear } else { delays.raise };
        let has_transitioned =
            pending_since.is_some_and(|pending_since| now >= pending_since + delay);
        self.transition_pending_since = pending_since.filter(|_| !has_transitioned);
        let is_shelved = self.shelved_until.is_some();
        match (condition, &mut self.alarm) {
            (Some(error), Some(alarm)) if is_active => alarm.error = error,
            (Some(error), alarm_slot) if has_transitioned => {
                *alarm_slot = Some(Alarm {
                    name: self.name,
                    priority: self.name.priority(),
                    active: true,
                    acknowledged: is_shelved,
                    shelved_s: None,
                    raised_s: now.seconds(),
                    error,
                });
            }
            (None, Some(alarm)) if has_transitioned => alarm.active = false,
            _ => {}
        }
        if let Some(alarm) = self.alarm.as_ref().filter(|_| has_transitioned) {
            events.push(alarm.create_event(if is_active { "cleared" } else { "raised" }));
        }
    }

    /// Ends expired shelving, and removes the alarm once it is cleared, acknowledged and unshelved.
    /// An alarm that is still active when it is unshelved must be acknowledged again.
    fn update_shelving(&mut self, now: HostTime, events: &mut Vec<AlarmEvent>) {
        let Some(alarm) = &mut self.alarm else { return };
        if self.shelved_until.take_if(|until| now >= *until).is_some() {
            alarm.acknowledged = !alarm.active;
            events.push(alarm.create_event("unshelved"));
        }
        alarm.shelved_s = self.shelved_until.map(|until| until.duration_since(now).as_secs_f64());
        self.alarm
            .take_if(|alarm| !alarm.active && alarm.acknowledged && alarm.shelved_s.is_none());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{State, StopCode};

    /// Updates `alarms` at `seconds` with a sorting line that has lost half of its lines or none.
    fn update_lines_lost(alarms: &mut Alarms, is_losing_lines: bool, seconds: f64) {
        let mut status = Status { state: State::Execute, ..Status::default() };
        status.recent.counts.lines = 100;
        status.recent.counts.lines_lost = if is_losing_lines { 100 } else { 0 };
        alarms.update_alarms(&status, &StorageStatus::default(), HostTime::from_seconds(seconds));
    }

    fn drain_event_names(alarms: &mut Alarms) -> Vec<&'static str> {
        alarms.drain_events().map(|event| event.event).collect()
    }

    #[test]
    fn an_alarm_follows_its_condition_after_the_delays_and_stays_until_acknowledged() {
        let mut alarms = Alarms::default();
        for (seconds, is_losing_lines, expected) in [
            (0.0, true, &[][..]),
            (0.5, false, &[]),
            (1.0, true, &[]),
            (1.5, true, &[]),
            (2.0, true, &["raised"]),
            (3.0, false, &[]),
            (5.5, false, &[]),
            (6.0, false, &["cleared"]),
        ] {
            update_lines_lost(&mut alarms, is_losing_lines, seconds);
            assert_eq!(drain_event_names(&mut alarms), expected, "at {seconds} s");
        }
        assert_eq!(alarms.list_alarms()[0].name, AlarmKind::LinesLost);
        alarms.acknowledge(None, HostTime::from_seconds(7.0));
        assert_eq!(alarms.list_alarms(), []);
    }

    #[test]
    fn an_active_alarm_needs_a_new_acknowledgement_when_its_shelving_expires() {
        let mut alarms = Alarms::default();
        let shelved_at = HostTime::from_seconds(1.0);
        assert!(alarms.shelve(AlarmKind::LinesLost, 1.0, shelved_at).is_err());
        update_lines_lost(&mut alarms, true, 0.0);
        update_lines_lost(&mut alarms, true, 1.0);
        alarms.shelve(AlarmKind::LinesLost, 1.0, shelved_at).unwrap();
        for (seconds, is_acknowledged) in [(60.0, true), (61.0, false)] {
            update_lines_lost(&mut alarms, true, seconds);
            assert_eq!(alarms.list_alarms()[0].acknowledged, is_acknowledged, "at {seconds} s");
        }
        assert_eq!(drain_event_names(&mut alarms), ["raised", "shelved", "unshelved"]);
    }

    #[test]
    fn faults_and_automatic_holds_raise_alarms_that_cannot_be_shelved() {
        for (state, code, expected) in [
            (State::Aborted, StopCode::AirPressure, Some(AlarmKind::Fault)),
            (State::Holding, StopCode::Misses, Some(AlarmKind::Held)),
            (State::Held, StopCode::HoldCommand, None),
            (State::Suspended, StopCode::BinFull, None),
        ] {
            let mut alarms = Alarms::default();
            let status =
                Status { state, stop_reason: Some(code.to_stop_reason()), ..Status::default() };
            alarms.update_alarms(&status, &StorageStatus::default(), HostTime::ZERO);
            let names: Vec<_> = alarms.list_alarms().iter().map(|alarm| alarm.name).collect();
            assert_eq!(names, expected.as_slice(), "{code:?}");
            assert!(names.iter().all(|&name| alarms.shelve(name, 1.0, HostTime::ZERO).is_err()));
        }
    }
}
