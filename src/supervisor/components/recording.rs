//! Starts and ends recordings: on demand, around a fault, or of a sample.

use seedsort_core::error::{Result, bail};
use seedsort_core::units::HostTime;

use crate::{ActiveRecording, RecordingTrigger, StopCode};

/// The recording that the recorder should be writing.
#[derive(Default)]
pub(crate) struct RecordingState {
    active: Option<ActiveRecording>,
    recording_count: u64,
}

impl RecordingState {
    pub(crate) fn active(&self) -> Option<&ActiveRecording> {
        self.active.as_ref()
    }

    /// Replaces any active recording with a new one. Without `until_s`, it lasts until `end`.
    pub(crate) fn start(&mut self, trigger: RecordingTrigger, until_s: Option<f64>) {
        self.recording_count += 1;
        self.active = Some(ActiveRecording { number: self.recording_count, trigger, until_s });
    }

    /// Starts a recording on demand, or moves its end to `seconds` after `now`. Fails if `seconds`
    /// is positive and a recording with another trigger is active.
    pub(crate) fn record_on_demand(&mut self, seconds: f64, now: HostTime) -> Result<()> {
        let until_s = now.seconds() + seconds;
        match &mut self.active {
            Some(recording) if recording.trigger == RecordingTrigger::Demand => {
                recording.until_s = Some(until_s)
            }
            Some(_) if seconds > 0.0 => {
                bail!(InvalidState, "a fault or a sample is being recorded", "wait for it to end")
            }
            None if seconds > 0.0 => self.start(RecordingTrigger::Demand, Some(until_s)),
            _ => {}
        }
        Ok(())
    }

    /// Starts a recording of a fault, or extends the active recording to at least `until_s`.
    pub(crate) fn record_fault(&mut self, code: StopCode, until_s: f64) {
        match &mut self.active {
            Some(recording) => {
                recording.until_s = recording.until_s.map(|previous_s| previous_s.max(until_s))
            }
            None => self.start(RecordingTrigger::Fault { code }, Some(until_s)),
        }
    }

    pub(crate) fn end(&mut self) {
        self.active = None;
    }

    pub(crate) fn end_if_expired(&mut self, now: HostTime) {
        self.active
            .take_if(|recording| recording.until_s.is_some_and(|until_s| now.seconds() >= until_s));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_extends_a_recording_and_never_shortens_it() {
        let mut recording = RecordingState::default();
        recording.record_on_demand(5.0, HostTime::ZERO).unwrap();
        for (until_s, expected_s) in [(3.0, 5.0), (8.0, 8.0)] {
            recording.record_fault(StopCode::Link, until_s);
            let trigger = RecordingTrigger::Demand;
            let expected = ActiveRecording { number: 1, trigger, until_s: Some(expected_s) };
            assert_eq!(recording.active(), Some(&expected));
        }
        recording.end_if_expired(HostTime::from_seconds(8.0));
        assert_eq!(recording.active(), None);
    }

    #[test]
    fn a_command_cannot_replace_or_end_a_fault_recording() {
        let mut recording = RecordingState::default();
        recording.record_fault(StopCode::Link, 2.0);
        assert!(recording.record_on_demand(1.0, HostTime::ZERO).is_err());
        recording.record_on_demand(0.0, HostTime::ZERO).unwrap();
        recording.end_if_expired(HostTime::from_seconds(1.0));
        assert_eq!(recording.active().unwrap().until_s, Some(2.0));
    }
}
