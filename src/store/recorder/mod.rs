//! Records scan lines as captures, starting with the pre-roll before the trigger.

mod preroll;
mod writer;

pub use preroll::Recorder;
