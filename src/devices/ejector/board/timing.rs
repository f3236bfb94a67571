//! The latency and throughput of the link to a device that queues blasts.

use std::time::Duration;

use firmware_interface::message::MAX_BLASTS_PER_POLL;
use seedsort_core::sorting::LinkTiming;
use seedsort_core::units::to_f64;

/// The interval between polls while there is nothing to send.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// The maximum period at which a valve board services its queue.
pub(crate) const BOARD_SCAN_PERIOD: Duration = Duration::from_micros(200);

/// Computes the link timing from the `round_trip` of the longest poll and the `scan_period` at
/// which the device services its queue.
pub(crate) fn compute_link_timing(round_trip: Duration, scan_period: Duration) -> LinkTiming {
    let cycle = round_trip + POLL_INTERVAL;
    LinkTiming {
        round_trip,
        // The poll in flight, one lost poll, and its retransmission.
        lead_time: cycle + compute_reply_timeout(round_trip) + round_trip,
        jitter: scan_period,
        poll_interval: cycle,
        // Half the capacity of back-to-back polls, leaving headroom for bursts and retransmissions.
        max_blasts_per_second: to_f64(MAX_BLASTS_PER_POLL) / (2 * round_trip).as_secs_f64(),
    }
}

/// Returns the time to wait for a reply before the next poll. A later reply is still used.
pub(crate) fn compute_reply_timeout(round_trip: Duration) -> Duration {
    round_trip + round_trip / 2 + POLL_INTERVAL
}
