//! The protocol between seedsort and a valve board, and the board's hardware-independent logic.
//!
//! The host sends blasts in advance, and the board fires them by its own clock or encoder. The
//! firmware and the simulator both run `Board`. `docs/protocol.md` is the specification.

#![no_std]

mod board;
mod duty;
pub mod frame;
pub mod message;
mod queue;
mod valve_set;

pub use board::{Board, Outputs, Sensors};
pub use duty::{DutyAccumulator, DutyLimit};
pub use valve_set::ValveSet;

/// Maximum number of valves on a board.
pub const MAX_VALVES: usize = 256;
/// Maximum number of blasts that `Board` stores, from arrival until their report is acknowledged.
pub const QUEUE_CAPACITY: usize = 128;

/// Returns whether the wrapping `counter` is at or past `target`. Valid while they differ by less
/// than 2^31.
pub fn has_reached(counter: u32, target: u32) -> bool {
    counter.wrapping_sub(target).cast_signed() >= 0
}
