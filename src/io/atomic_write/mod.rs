//! Atomic replacement of files: a reader finds the old contents or the new, and never a part.
//!
//! | Writer | For | Flushed to disk | Other guarantees |
//! |---|---|---|---|
//! | [`AtomicFile`], [`AtomicDirectory`] | A command's output | No | Deleted unless published |
//! | [`stage_file`] | References | The contents | |
//! | [`replace_private_file`] | Credentials | The contents | Mode 0600; the directory's owner |
//! | [`replace_reserved_file`] | State | The contents and the name | Succeeds on a full disk |

mod directory;
mod file;
mod reserved_file;
mod temporary;

pub use directory::AtomicDirectory;
pub use file::{AtomicFile, replace_private_file, stage_file};
pub use reserved_file::{replace_reserved_file, reserve_space};
pub use temporary::TEMPORARY_PREFIX;

#[cfg(test)]
mod tests;
