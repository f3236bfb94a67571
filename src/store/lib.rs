//! Persistent storage of a sorting line: the state file, the history database with its
//! reports, and recordings. Writer threads keep all disk I/O off the control thread.

mod backlog;
mod config;
mod database;
mod database_writer;
mod event;
pub mod history;
mod local_time;
mod lock;
mod recorder;
pub mod recordings;
pub mod report;
pub mod state;
mod storage_health;
pub mod validation;

pub use config::StoreConfig;
pub use database_writer::{DatabaseWriter, HistorySender};
pub use recorder::Recorder;
pub use state::StateDirectory;
pub use storage_health::{StorageHealth, WriterKind};
