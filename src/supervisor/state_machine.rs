//! The PackML state machine. It computes the state from commands and `Conditions`, and does no I/O.

use std::time::Duration;

use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_core::units::HostTime;

use super::{State, StopCode, StopReason};

/// The inputs of one state machine step.
#[derive(Debug, Clone, Default)]
pub(crate) struct Conditions {
    /// A fault that makes sorting impossible.
    pub blocking_fault: Option<StopReason>,
    /// Why the plant is not ready for more seed.
    pub suspend_reason: Option<StopCode>,
    /// Whether sensor readings and scan lines are arriving.
    pub is_ready: bool,
    /// Whether the feed is off and all fed seed has passed the nozzles.
    pub is_belt_empty: bool,
    /// Whether the belt is moving and its position is tracked.
    pub is_belt_moving: bool,
    /// Whether the camera has delivered its last line.
    pub is_input_ended: bool,
    /// Whether the input has ended and the last kernel has passed the nozzles.
    pub is_done: bool,
}

/// The PackML state, its stop reason, and the maintenance mode.
#[derive(Debug, Default)]
pub(crate) struct StateMachine {
    state: State,
    /// Why the line is aborted, held or suspended.
    stop_reason: Option<StopReason>,
    maintenance_until: Option<HostTime>,
    /// The state at the last `take_state_change`.
    reported_state: State,
}

impl StateMachine {
    /// Restores the fault, hold and maintenance mode of a previous run. A fault overrides the
    /// others.
    pub(crate) fn restore(
        fault: Option<StopReason>,
        hold: Option<StopReason>,
        maintenance_until: Option<HostTime>,
    ) -> Self {
        let mut machine = Self { maintenance_until, ..Self::default() };
        if let Some(fault) = fault {
            machine.abort(fault);
        } else if hold.is_some() {
            machine.enter_state(State::Held, hold);
        }
        machine
    }

    /// Returns the current state.
    pub(crate) fn state(&self) -> State {
        self.state
    }

    /// Returns why the line is aborted, held or suspended.
    pub(crate) fn stop_reason(&self) -> Option<&StopReason> {
        self.stop_reason.as_ref()
    }

    /// Returns the latched fault, if the state is `Aborted`.
    pub(crate) fn get_fault(&self) -> Option<&StopReason> {
        self.stop_reason().filter(|_| self.state == State::Aborted)
    }

    /// Returns the hold reason, if the state is `Holding` or `Held`.
    pub(crate) fn get_hold(&self) -> Option<&StopReason> {
        self.stop_reason().filter(|_| matches!(self.state, State::Holding | State::Held))
    }

    /// Returns whether the feed permit is on. It stays on during a `HopperEmpty` suspension, which
    /// ends only when seed arrives.
    pub(crate) fn is_feeding(&self) -> bool {
        self.state == State::Execute
            || self
                .stop_reason()
                .is_some_and(|stop_reason| stop_reason.code == StopCode::HopperEmpty)
    }

    /// Returns whether maintenance mode is on.
    pub(crate) fn is_in_maintenance(&self) -> bool {
        self.maintenance_until.is_some()
    }

    /// Expires maintenance mode, and makes at most one transition according to `conditions`.
    pub(crate) fn step(&mut self, conditions: &Conditions, now: HostTime) {
        self.maintenance_until.take_if(|until| now >= *until);
        if let Some(fault) = conditions.blocking_fault.as_ref().filter(|_| self.state.is_sorting())
        {
            return self.abort(fault.clone());
        }
        // A stopped belt never empties, so it counts as drained.
        let has_drained = conditions.is_belt_empty || !conditions.is_belt_moving;
        match (self.state, conditions.suspend_reason) {
            (State::Stopping, _) if has_drained => self.enter_state(State::Stopped, None),
            (State::Stopping, _) => {}
            (State::Completing, _) if conditions.is_done || !conditions.is_belt_moving => {
                self.enter_state(State::Complete, None)
            }
            (State::Completing, _) => {}
            (state, _) if state.is_sorting() && conditions.is_input_ended => {
                self.enter_state(State::Completing, None)
            }
            (State::Starting, _) if !conditions.is_ready => {}
            (State::Starting | State::Suspending | State::Suspended, None) => {
                self.enter_state(State::Execute, None)
            }
            (
                State::Starting | State::Execute | State::Suspending | State::Suspended,
                Some(code),
            ) => {
                let is_suspended = has_drained || code == StopCode::HopperEmpty;
                self.state = if is_suspended { State::Suspended } else { State::Suspending };
                if self.stop_reason.as_ref().is_none_or(|stop_reason| stop_reason.code != code) {
                    self.stop_reason = Some(code.to_stop_reason());
                }
            }
            (State::Holding, _) if has_drained => self.state = State::Held,
            _ => {}
        }
    }

    /// Starts the line or releases a hold. Fails in maintenance, or if `start_ignoring_maintenance`
    /// fails.
    pub(crate) fn start(&mut self, conditions: &Conditions) -> Result<()> {
        if self.is_in_maintenance() {
            bail!(InvalidState, "the line is in maintenance", "leave maintenance first");
        }
        self.start_ignoring_maintenance(conditions)
    }

    /// Starts the line or releases a hold. Fails if there is a blocking fault, or the state is
    /// `Stopping`, `Aborted`, `Completing` or `Complete`.
    pub(crate) fn start_ignoring_maintenance(&mut self, conditions: &Conditions) -> Result<()> {
        match self.state {
            State::Stopped | State::Idle | State::Holding | State::Held => {
                check_no_blocking_fault(conditions)?;
                self.enter_state(State::Starting, None);
                Ok(())
            }
            State::Starting | State::Execute | State::Suspending | State::Suspended => Ok(()),
            _ => Err(self.build_state_error("start")),
        }
    }

    /// Requests a stop. Never fails, because a line that is not sorting is effectively stopped.
    pub(crate) fn stop(&mut self) {
        match self.state {
            State::Idle => self.enter_state(State::Stopped, None),
            state if state.is_sorting() => self.enter_state(State::Stopping, None),
            _ => {}
        }
    }

    /// Holds the feed. An existing hold keeps its reason. Fails unless the line has been started
    /// and is not stopping or completing.
    pub(crate) fn hold(&mut self, reason: StopReason) -> Result<()> {
        match self.state {
            State::Starting | State::Execute | State::Suspending | State::Suspended => {
                self.enter_state(State::Holding, Some(reason))
            }
            State::Holding | State::Held => {}
            _ => return Err(self.build_state_error("hold")),
        }
        Ok(())
    }

    /// Latches `fault` and ends maintenance. An earlier fault is retained, because later ones are
    /// usually its consequences.
    pub(crate) fn abort(&mut self, fault: StopReason) {
        self.maintenance_until = None;
        if self.state != State::Aborted {
            self.enter_state(State::Aborted, Some(fault));
        }
    }

    /// Goes from `Aborted` to `Stopped`. Fails if a blocking fault is still present.
    pub(crate) fn clear(&mut self, conditions: &Conditions) -> Result<()> {
        if self.state == State::Aborted {
            check_no_blocking_fault(conditions)?;
            self.enter_state(State::Stopped, None);
        }
        Ok(())
    }

    /// Goes to `Idle`. Fails unless the state is `Stopped` or `Idle`.
    pub(crate) fn reset(&mut self) -> Result<()> {
        match self.state {
            State::Stopped | State::Idle => self.enter_state(State::Idle, None),
            _ => return Err(self.build_state_error("reset")),
        }
        Ok(())
    }

    /// Stops the line and enters maintenance for `duration`, or leaves maintenance if it is `None`.
    /// Entering fails while a fault is latched.
    pub(crate) fn set_maintenance(
        &mut self,
        duration: Option<Duration>,
        now: HostTime,
    ) -> Result<()> {
        if duration.is_some() {
            if self.state == State::Aborted {
                return Err(self.build_state_error("enter maintenance"));
            }
            self.stop();
        }
        self.maintenance_until = duration.map(|duration| now + duration);
        Ok(())
    }

    /// Fails if the line is sorting. `action` is used in the error message.
    pub(crate) fn check_not_sorting(&self, action: &str) -> Result<()> {
        if self.state.is_sorting() { Err(self.build_state_error(action)) } else { Ok(()) }
    }

    /// Returns the error that says why `action` is not allowed in the current state.
    pub(crate) fn build_state_error(&self, action: &str) -> Error {
        match self.get_fault() {
            Some(fault) => Error::new(
                ErrorKind::InvalidState,
                format!("cannot {action}, since a fault is latched: {}", fault.error.cause()),
                "remove its cause, and clear it",
            ),
            None => Error::new(
                ErrorKind::InvalidState,
                format!("cannot {action} in the state `{}`", self.state),
                "see the status, and wait for the line or stop it",
            ),
        }
    }

    /// Returns whether the state differs from that at the previous call, or from `Stopped` at the
    /// first call.
    pub(crate) fn take_state_change(&mut self) -> bool {
        std::mem::replace(&mut self.reported_state, self.state) != self.state
    }

    /// Logs the state and its stop reason, at a level that matches their severity.
    pub(crate) fn log_state(&self) {
        let state = self.state;
        match &self.stop_reason {
            Some(stop_reason) if state == State::Aborted => {
                tracing::error!("state: {state:?}, since {stop_reason}")
            }
            Some(stop_reason) => tracing::warn!("state: {state:?}, since {stop_reason}"),
            None => tracing::info!("state: {state:?}"),
        }
    }

    fn enter_state(&mut self, state: State, stop_reason: Option<StopReason>) {
        self.state = state;
        self.stop_reason = stop_reason;
    }
}

fn check_no_blocking_fault(conditions: &Conditions) -> Result<()> {
    conditions.blocking_fault.as_ref().map_or(Ok(()), |fault| Err(fault.error.clone()))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// The commands that must succeed, in order, before the feed may run.
    #[derive(Debug, Clone, Copy, PartialEq)]
    enum FeedLock {
        NeedsClearAndStart,
        NeedsStart,
        Released,
    }

    fn generate_conditions(rng: &mut Rng) -> Conditions {
        let suspend_codes = [StopCode::BinFull, StopCode::BeltStopped, StopCode::HopperEmpty];
        Conditions {
            blocking_fault: (rng.u8(..20) == 0).then(|| StopCode::AirPressure.to_stop_reason()),
            suspend_reason: suspend_codes.get(rng.usize(..8)).copied(),
            is_ready: rng.u8(..4) > 0,
            is_belt_empty: rng.bool(),
            is_belt_moving: rng.u8(..4) > 0,
            is_input_ended: rng.u8(..100) == 0,
            is_done: rng.bool(),
        }
    }

    /// Applies a random event to `machine`, and returns the lock that the event implies.
    fn apply_event(
        machine: &mut StateMachine,
        lock: FeedLock,
        rng: &mut Rng,
        now: HostTime,
    ) -> FeedLock {
        let conditions = generate_conditions(rng);
        let has_fault = conditions.blocking_fault.is_some();
        let mut is_interrupted = false;
        match rng.u8(..20) {
            0 => {
                machine.abort(StopCode::AbortCommand.to_stop_reason());
                return FeedLock::NeedsClearAndStart;
            }
            1 | 2 => {
                let is_ok = machine.clear(&conditions).is_ok();
                if is_ok && !has_fault && lock == FeedLock::NeedsClearAndStart {
                    return FeedLock::NeedsStart;
                }
            }
            3..=6 => {
                let start = if rng.bool() {
                    StateMachine::start
                } else {
                    StateMachine::start_ignoring_maintenance
                };
                if start(machine, &conditions).is_ok() && !has_fault && lock == FeedLock::NeedsStart
                {
                    return FeedLock::Released;
                }
            }
            7 => {
                machine.stop();
                is_interrupted = true;
            }
            8 => is_interrupted = machine.hold(StopCode::Misses.to_stop_reason()).is_ok(),
            9 => drop(machine.reset()),
            10 => {
                let duration = rng.bool().then_some(Duration::from_secs(5));
                is_interrupted =
                    machine.set_maintenance(duration, now).is_ok() && duration.is_some();
            }
            11 => {
                let fault = machine.get_fault().cloned();
                *machine = StateMachine::restore(fault, machine.get_hold().cloned(), None);
                is_interrupted = true;
            }
            _ => {
                let was_sorting = machine.state().is_sorting();
                machine.step(&conditions, now);
                if was_sorting && has_fault {
                    return FeedLock::NeedsClearAndStart;
                }
            }
        }
        if is_interrupted && lock == FeedLock::Released { FeedLock::NeedsStart } else { lock }
    }

    #[test]
    fn no_event_sequence_feeds_after_a_fault_without_clear_and_start() {
        let mut recovery_count = 0;
        for seed in 0..200 {
            let mut rng = Rng::with_seed(seed);
            let mut machine = StateMachine::default();
            let mut lock = FeedLock::NeedsStart;
            let mut is_recovering = false;
            for index in 0..300 {
                lock =
                    apply_event(&mut machine, lock, &mut rng, HostTime::from_seconds(index.into()));
                let is_latched = lock == FeedLock::NeedsClearAndStart;
                assert_eq!(machine.get_fault().is_some(), is_latched, "seed {seed}, event {index}");
                is_recovering |= is_latched;
                if machine.is_feeding() {
                    assert_eq!(lock, FeedLock::Released, "seed {seed}, event {index}");
                    // The controller relies on this: `hold` succeeds in each of these states.
                    assert!(
                        matches!(machine.state(), State::Execute | State::Suspended),
                        "seed {seed}"
                    );
                    recovery_count += u32::from(std::mem::take(&mut is_recovering));
                }
            }
        }
        assert!(recovery_count > 200, "only {recovery_count} sequences fed again after a fault");
    }

    #[test]
    fn the_first_fault_is_retained_and_named_in_errors() {
        let mut machine = StateMachine::default();
        let error = machine.hold(StopCode::HoldCommand.to_stop_reason()).unwrap_err();
        assert_eq!(error.cause(), "cannot hold in the state `stopped`");
        machine.abort(StopCode::AirPressure.to_stop_reason());
        machine.abort(StopCode::Link.to_stop_reason());
        let error = machine.start(&Conditions::default()).unwrap_err();
        assert_eq!(
            error.cause(),
            "cannot start, since a fault is latched: the air pressure is low"
        );
    }
}
