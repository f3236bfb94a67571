//! One direction of a serial link that drops, duplicates, corrupts and delays frames.

use std::time::Duration;

use fastrand::Rng;
use firmware_interface::frame::{self, Frame, Receiver};
use firmware_interface::message::MessageWords;
use seedsort_core::units::HostTime;

use super::Faults;

/// The one-way latency without faults.
const LATENCY: Duration = Duration::from_micros(400);
/// The time from a request to its reply without faults.
pub(crate) const ROUND_TRIP: Duration = LATENCY.saturating_mul(2);

struct FrameInFlight {
    arrival: HostTime,
    frame: Frame,
}

/// A one-way serial link with fault injection.
#[derive(Default)]
pub(crate) struct LossyLink {
    /// Sorted by arrival time, latest first.
    frames: Vec<FrameInFlight>,
    receiver: Receiver,
}

impl LossyLink {
    /// Sends `words` at `now`, subject to `faults`.
    pub(crate) fn send(
        &mut self,
        words: &MessageWords,
        now: HostTime,
        faults: &Faults,
        rng: &mut Rng,
    ) {
        if faults.link_down_s.contains(now.seconds()) || rng.f64() < faults.drop_fraction {
            return;
        }
        for _ in 0..=u8::from(rng.f64() < faults.duplicate_fraction) {
            let mut frame = frame::encode(words);
            if rng.f64() < faults.corrupt_fraction {
                let byte_index = rng.usize(..frame.len());
                frame[byte_index] ^= rng.u8(1..);
            }
            let delay_ms =
                if rng.f64() < faults.delay_fraction { rng.f64() * faults.delay_ms } else { 0.0 };
            let arrival = now + LATENCY + Duration::from_secs_f64(delay_ms / 1e3);
            let index = self.frames.partition_point(|other| other.arrival > arrival);
            self.frames.insert(index, FrameInFlight { arrival, frame });
        }
    }

    /// Returns the arrival time of the next frame, or `HostTime::NEVER`.
    pub(crate) fn next_arrival(&self) -> HostTime {
        self.frames.last().map_or(HostTime::NEVER, |next| next.arrival)
    }

    /// Passes each valid message that has arrived by `now` to `on_message`.
    pub(crate) fn receive(&mut self, now: HostTime, mut on_message: impl FnMut(MessageWords)) {
        while let Some(FrameInFlight { frame, .. }) = self.frames.pop_if(|next| next.arrival <= now)
        {
            frame.iter().filter_map(|&byte| self.receiver.push(byte)).for_each(&mut on_message);
        }
    }
}
