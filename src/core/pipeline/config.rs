//! The settings of a pipeline.

use crate::sorting::{LinkTiming, Nozzles, TrackingMode};
use crate::vision::Slots;

/// Belt and nozzle parameters of the machine.
#[derive(Debug, Clone)]
pub struct PipelineConfig {
    /// How the belt position is measured.
    pub tracking_mode: TrackingMode,
    /// Maximum belt speed.
    pub speed_mm_s: f64,
    /// Belt travel per scan line at `speed_mm_s`.
    pub line_mm: f64,
    /// Slot geometry. `None` in free flow.
    pub slots: Option<Slots>,
    /// `None` disables blasts and deadlines.
    pub nozzles: Option<(Nozzles, LinkTiming)>,
}

/// Whether the pipeline sends blasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EjectionMode {
    /// Blasts are sent.
    On,
    /// No blast is sent, and each kernel is counted as if its blast had succeeded.
    DryRun,
    /// No blast is sent, and a kernel that needed one is counted as missed.
    Off,
}
