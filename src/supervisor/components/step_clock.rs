//! The time of the controller's latest step, and the detection of a suspended process.

use std::time::Duration;

use seedsort_core::error::{Result, bail};
use seedsort_core::units::HostTime;

/// After a longer gap between two steps, queued commands are treated as stale.
const MAX_STEP_GAP: Duration = Duration::from_secs(2);
/// Time that the servers need to deliver the commands that were queued during such a gap.
const STALE_COMMAND_PERIOD: Duration = Duration::from_secs(1);

/// The latest time that the controller was given. It never decreases.
#[derive(Default)]
pub(crate) struct StepClock {
    now: HostTime,
    stale_commands_until: HostTime,
}

impl StepClock {
    pub(crate) fn now(&self) -> HostTime {
        self.now
    }

    pub(crate) fn advance(&mut self, now: HostTime) {
        if self.now > HostTime::ZERO && now > self.now + MAX_STEP_GAP {
            self.stale_commands_until = now + STALE_COMMAND_PERIOD;
        }
        self.now = self.now.max(now);
    }

    /// Fails for `STALE_COMMAND_PERIOD` after a gap longer than `MAX_STEP_GAP`.
    pub(crate) fn check_commands_current(&self) -> Result<()> {
        if self.now < self.stale_commands_until {
            bail!(
                InvalidState,
                "seedsort has just resumed after being suspended, so this command may be old",
                "check that the line is safe, and send the command again"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_stale_for_one_second_after_a_gap() {
        let mut clock = StepClock::default();
        // The time before the first step is startup, not a gap.
        for (seconds, is_current) in
            [(9.0, true), (11.0, true), (13.5, false), (14.25, false), (14.5, true), (1.0, true)]
        {
            clock.advance(HostTime::from_seconds(seconds));
            assert_eq!(clock.check_commands_current().is_ok(), is_current, "at {seconds} s");
        }
        assert_eq!(clock.now(), HostTime::from_seconds(14.5));
    }
}
