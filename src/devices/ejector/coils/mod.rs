//! Valves on Modbus coils. The host times every edge, so this suits slow conveyors only.

mod config;
mod driver;
mod scheduler;

pub use config::{CoilConfig, DiscreteInputs};
pub use driver::connect;
pub use scheduler::CoilScheduler;
