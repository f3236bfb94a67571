//! Telemetry that the control thread sends every 10 ms to the web server, database and recorder.

use std::sync::Arc;
use std::time::Duration;

use seedsort_core::error::Error;
use seedsort_core::pipeline::{LineBatch, ProcessingContext};
use seedsort_core::sorting::{KernelRecord, Lanes};

use super::{AlarmEvent, Status};

/// A pooled message with the status, and the lines and records since the previous batch.
pub struct TelemetryBatch {
    /// Status at the time of the batch.
    pub status: Status,
    /// The recipe and calibration that apply to `line_batch`.
    pub processing_context: Arc<ProcessingContext>,
    /// Lines processed since the previous batch, all with the recipe and sensitivity of `status`.
    pub line_batch: LineBatch,
    /// Kernels finalised since the previous batch, with the same recipe and sensitivity.
    pub records: Vec<KernelRecord>,
    /// Per-lane counters since the process started.
    pub(crate) lanes: Lanes,
    /// Minimum time between an inference result and its deadline since the previous batch.
    pub(crate) min_deadline_margin: Option<Duration>,
    /// Number of lot changes in this run.
    pub(crate) lot_number: u64,
}

impl TelemetryBatch {
    /// Creates an empty batch with a default status.
    pub(crate) fn new(processing_context: Arc<ProcessingContext>) -> Self {
        Self {
            status: Status::default(),
            processing_context,
            line_batch: LineBatch::default(),
            records: Vec::new(),
            lanes: Lanes::default(),
            min_deadline_margin: None,
            lot_number: 0,
        }
    }
}

/// An event for the history database.
#[derive(Debug, Clone)]
pub enum HistoryEvent {
    /// The lot's counters, and the settings with which its latest kernels were sorted.
    Counts(Box<Status>),
    /// An alarm changed state.
    Alarm {
        /// The transition.
        event: AlarmEvent,
        /// Who caused the transition. `None` if it was automatic.
        actor: Option<String>,
    },
    /// A command or a change of settings, for the audit log.
    Change {
        /// Who requested the change.
        actor: String,
        /// What was requested.
        description: String,
        /// Why the request failed. `None` if it succeeded.
        error: Option<Error>,
    },
    /// A lane test ended.
    LaneTest {
        /// Who started the test.
        actor: String,
        /// Per-lane counters of the test.
        lanes: Lanes,
        /// Whether the test fed for its full duration, and all its seed passed the nozzles.
        is_complete: bool,
    },
    /// The operator's count of bad kernels in the accepted product after a lane test.
    LaneTestResidue {
        /// Database ID of the lane test.
        test_id: i64,
        /// Number of bad kernels that were not ejected.
        kernel_count: u32,
    },
}
