//! Commissioning of a new line without a daemon: camera access and the guided steps.

mod camera_session;
mod distance;
mod operator;
mod record;
mod session;
mod steps;

pub use camera_session::CameraSession;
pub use operator::{Operator, OperatorInstruction};
pub use session::CommissioningSession;
