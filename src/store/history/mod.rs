//! Read-only queries on the history database. They work whether or not the daemon is running.

mod notes;
mod reader;
mod rows;

pub use notes::REJECTED_DEFINITION;
pub use reader::{HistoryReader, MAX_EVENTS, Pagination};
pub use rows::{AlarmRow, AuditRow, LaneTestRow, LotRecord, LotRow, LotSettingsRow};
