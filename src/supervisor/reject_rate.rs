//! The reject rate, as the hold monitor, the trend and the status define it.

use seedsort_core::units::to_f64;

/// Number of kernels over which a reject rate is computed: the hold monitor's window, and the
/// minimum for the trend.
pub(crate) const RATE_WINDOW_KERNELS: u64 = 200;

/// Returns `reject_count / kernel_count`, or 0 if there are no kernels.
pub(crate) fn compute_reject_rate(reject_count: u64, kernel_count: u64) -> f64 {
    to_f64(reject_count) / to_f64(kernel_count.max(1))
}
