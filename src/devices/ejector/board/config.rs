//! The configuration of a device that queues blasts.

use std::time::Duration;

use firmware_interface::DutyLimit;
use seedsort_core::error::{Result, bail};

/// The configuration of a valve board or PLC queue.
#[derive(Debug, Clone, Copy)]
pub struct BoardConfig {
    /// The total number of valves on all outlets.
    pub valve_count: usize,
    /// The count that the device must report. If `None`, any count >= `valve_count` is accepted.
    pub expected_device_valve_count: Option<usize>,
    /// `None` if blasts are timed by the device's clock instead of an encoder.
    pub encoder_counts_per_mm: Option<f64>,
    /// The maximum belt speed.
    pub max_speed_mm_s: f64,
    /// How long before the minimum lead time a blast is sent.
    pub send_ahead_time: Duration,
    /// The device turns its outputs off after this long without a lease renewal.
    pub watchdog_timeout: Duration,
    /// The duty-cycle limit of each valve.
    pub duty_limit: DutyLimit,
}

impl BoardConfig {
    /// Fails if the device's `reported_count` contradicts the mapping of pixels to valves.
    pub fn check_valve_count(&self, reported_count: usize) -> Result<()> {
        let used_count = self.valve_count;
        if reported_count < used_count {
            bail!(
                InvalidConfig,
                "the device has {reported_count} valves, and the line needs {used_count}",
                "lower ejector.valves, or use a larger device"
            );
        }
        match self.expected_device_valve_count.filter(|&count| count != reported_count) {
            None => Ok(()),
            Some(expected_count) if expected_count == used_count => bail!(
                InvalidConfig,
                "the device has {reported_count} valves, but ejector.valves gives the line {used_count}, so blasts could go to the wrong nozzles",
                "set ejector.valves to the number of nozzles on each bar; if only the first {used_count} valves are in use, set ejector.device_valves = {reported_count}"
            ),
            Some(expected_count) => bail!(
                InvalidConfig,
                "the device has {reported_count} valves, but ejector.device_valves is {expected_count}",
                "check that ejector.address names this line's device, and correct ejector.device_valves"
            ),
        }
    }
}
