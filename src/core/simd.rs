//! Runtime dispatch to the widest vector instruction set of the processor.

/// Runs `operation` with the best available instruction set.
///
/// `operation` and all its callees must be `#[inline(always)]`, or they are compiled for the
/// baseline target. The `FnOnce` bound keeps the compiler from adding a shim that is not inlined.
#[inline(always)]
pub fn run_vectorized<R>(operation: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(operation)
}
