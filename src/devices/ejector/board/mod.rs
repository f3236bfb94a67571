//! Devices that queue blasts and time them locally: a valve board on a serial port, or a PLC with
//! a queue in its registers. Both implement the protocol of `firmware_interface`.

mod clock_sync;
mod config;
mod driver;
mod mailbox;
mod serial;
mod session;
mod timing;

pub use config::BoardConfig;
pub use mailbox::connect_queue;
pub use serial::connect_serial;
pub use session::Session;
pub(crate) use timing::{
    BOARD_SCAN_PERIOD, POLL_INTERVAL, compute_link_timing, compute_reply_timeout,
};
