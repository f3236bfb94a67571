//! The callback through which a caller supervises a running control loop.

use std::time::Duration;

use seedsort_supervisor::Controller;

/// Callback that receives the controller every 10 ms, to read its status and send it commands.
/// It runs on the control thread, so it must not block.
pub type Observer<'a> = &'a mut dyn FnMut(&mut Controller);

/// The time between two calls of an `Observer`.
pub const OBSERVER_INTERVAL: Duration = Duration::from_millis(10);

/// Returns the maximum number of scan lines between two observer calls, with a 10% margin.
pub fn get_max_lines_per_interval(lines_per_second: f64) -> usize {
    az::cast(1.1 * lines_per_second * OBSERVER_INTERVAL.as_secs_f64() + 2.0)
}
