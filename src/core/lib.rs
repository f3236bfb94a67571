//! The sorting pipeline, from scan lines to blasts.
//!
//! This crate does no I/O, starts no thread and reads no clock: events go in and actions come out.
//! `docs/architecture.md` follows one kernel through its modules.

pub mod error;
pub mod features;
pub mod limits;
pub mod paths;
pub mod pipeline;
pub mod recipe;
pub mod simd;
pub mod sorting;
pub mod statistics;
pub mod supervision;
#[cfg(test)]
mod test_support;
pub mod units;
pub mod vision;
