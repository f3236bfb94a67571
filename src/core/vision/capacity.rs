//! Reserves buffer capacity in advance.

/// Grows the capacity of `values` to at least `capacity`.
pub(super) fn ensure_capacity<T>(values: &mut Vec<T>, capacity: usize) {
    values.reserve(capacity.saturating_sub(values.len()));
}
