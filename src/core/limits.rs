//! Limits on sizes, rates and timeouts. `docs/limits.md` lists them for users.

use std::time::Duration;

/// Maximum size of an ENVI header.
pub const MAX_HEADER_BYTES: u64 = 4 << 20;
/// Maximum size of a recipe, configuration or state file.
pub const MAX_CONFIG_BYTES: u64 = 64 << 20;
/// Maximum size of a text table.
pub const MAX_TABLE_BYTES: u64 = 1 << 30;
/// Maximum size of a spreadsheet workbook.
pub const MAX_WORKBOOK_BYTES: u64 = 256 << 20;
/// Maximum size of a single-kernel cube.
pub const MAX_CUBE_BYTES: u64 = 256 << 20;
/// Maximum size of a dark or white reference file.
pub const MAX_REFERENCE_BYTES: u64 = 256 << 20;
/// Maximum size of a model file.
pub const MAX_MODEL_BYTES: u64 = 1 << 30;

/// Maximum number of pixels in a scan line.
pub const MAX_SAMPLES: usize = 65_535;
/// Maximum number of bands in a scan line or a spectrum.
pub const MAX_BANDS: usize = 8_192;
/// Maximum of samples x bands in one scan line.
pub const MAX_LINE_ELEMENTS: usize = 1 << 24;
/// Maximum line rate of a camera.
pub const MAX_LINES_PER_SECOND: f64 = 1e6;

/// The number of lines averaged into a reference. Their sum is exact in `f32`.
pub const REFERENCE_LINE_COUNT: usize = 64;
/// Maximum number of consecutive dead elements. A longer run hides a strip of the belt.
pub(crate) const MAX_DEAD_RUN_PIXELS: usize = 6;

/// Maximum length of the line ring buffer. A blob longer than the ring buffer is oversize.
pub(crate) const MAX_RING_LINES: usize = 4_096;
/// Maximum size of the line ring buffer. The stricter of this and `MAX_RING_LINES` applies.
pub(crate) const MAX_RING_BYTES: usize = 128 << 20;

/// Maximum number of directory levels between a class directory and its captures.
pub const MAX_DIRECTORY_DEPTH: usize = 6;
/// Maximum number of classes in a training set.
pub const MAX_CLASSES: usize = 256;
/// Minimum number of rows per class: each of five folds needs one row of each class.
pub const MIN_ROWS_PER_CLASS: usize = 5;
/// Maximum number of rows for `svm` and Kennard-Stone splits, which compare all pairs of rows.
pub const MAX_PAIRWISE_ROWS: usize = 100_000;
/// Maximum of training rows x test rows in one fold of `knn`. Above it, a subset is scored.
pub const MAX_KNN_SCORING_PAIRS: usize = 200_000_000;

/// Maximum polynomial order of a Savitzky-Golay filter.
pub(crate) const MAX_SAVGOL_ORDER: usize = 12;
/// Maximum of `segment.erode_pixels`.
pub(crate) const MAX_ERODE_PIXELS: usize = 50;
/// Maximum side of a model's input cube, of a patch and of a crop.
pub const MAX_CUBE_SIDE_PIXELS: usize = 512;
/// Maximum number of bands in a band-pair matrix.
pub(crate) const MAX_PAIRWISE_BANDS: usize = 1_024;
/// Maximum number of values in one kernel's model input.
pub(crate) const MAX_MODEL_INPUT_VALUES: usize = 1 << 24;
/// Maximum number of values in one inference call, unless a single row or fixed batch is larger.
pub const MAX_BATCH_VALUES: usize = 1 << 20;
/// Maximum total size of the kernel cubes held for training or prediction.
pub const MAX_PIXEL_DATA_BYTES: usize = 8 << 30;
/// Maximum decoded size of a label mask.
pub const MAX_MASK_BYTES: usize = 1 << 30;
/// Maximum number of classes in the label masks of a capture.
pub const MAX_MASK_CLASSES: usize = 16;

/// Maximum number of kernels per inference call. Larger batches exceed the cache and are no faster.
pub const MAX_BATCH_SIZE: usize = 32;
/// Maximum number of rows that `quantize` calibrates on.
pub const MAX_CALIBRATION_ROWS: usize = 2_000;
/// Maximum number of inference threads. Each has its own copy of the model.
pub const MAX_MODEL_THREADS: usize = 16;
/// Maximum batch size of a model whose batch dimension is fixed.
pub const MAX_FIXED_BATCH_SIZE: usize = 4_096;

/// Maximum number of valves, over all outlets.
pub const MAX_VALVES: usize = firmware_interface::MAX_VALVES;
/// Maximum number of outlets: the reject outlet and two grades.
pub const MAX_OUTLETS: usize = 3;
/// Maximum length of a lot name.
pub const MAX_LOT_NAME_BYTES: usize = 32;
/// Maximum length of other names, such as those of a product, a class or an account.
pub const MAX_NAME_BYTES: usize = 100;
/// Maximum time for which an alarm can be shelved.
pub const MAX_SHELVED_MINUTES: f64 = 720.0;
/// Maximum duration of a recording.
pub const MAX_RECORDING_SECONDS: f64 = 3_600.0;
/// Maximum time that a valve test holds a valve open.
pub const MAX_VALVE_TEST_MS: u64 = 1_000;
/// Maximum number of PLC server connections. Readers and writers are counted separately.
pub const MAX_PLC_CONNECTIONS: usize = 32;

/// The time for which a camera buffers an unread line before overwriting it.
pub const CAMERA_BUFFER_DURATION: Duration = Duration::from_millis(100);
/// A camera has failed if a line is overdue by this long.
pub const CAMERA_TIMEOUT: Duration = Duration::from_secs(1);
/// A blast is unconfirmed if its report has not arrived this long after its end.
pub const BLAST_REPORT_TIMEOUT: Duration = Duration::from_secs(2);
/// Worst-case wake-up latency of a sleeping thread without real-time priority.
pub const WAKE_MARGIN: Duration = Duration::from_millis(2);

/// Returns the maximum time between two lines: `CAMERA_TIMEOUT` + 2 line periods.
pub fn compute_camera_timeout(lines_per_second: f64) -> Duration {
    CAMERA_TIMEOUT + Duration::from_secs_f64(2.0 / lines_per_second)
}

/// Preallocated capacity for kernels between the camera and the nozzles. More are still sorted.
pub const IN_FLIGHT_KERNEL_CAPACITY: usize = 1_024;
/// Capacity of the control thread's command queue. It exceeds the number of commands that all
/// connections together can have pending.
pub const COMMAND_QUEUE_CAPACITY: usize = 1_024;
/// Capacity of the queue of scan lines from a camera to the control thread.
pub const LINE_QUEUE_CAPACITY: usize = 64;
/// Capacity of the queues of inference requests and of blasts.
pub const KERNEL_QUEUE_CAPACITY: usize = 4_096;
/// Capacity of the queue of records to the kernel table writer.
pub const RECORD_QUEUE_CAPACITY: usize = 65_536;

/// Maximum size of the raw lines in one telemetry batch.
pub(crate) const MAX_LINE_BATCH_BYTES: usize = 16 << 20;
/// Maximum size of the raw lines retained from before the start of a recording.
pub const MAX_PREROLL_BYTES: usize = 256 << 20;
/// Maximum size of the raw lines queued for writing to a recording.
pub const MAX_RECORDER_BACKLOG_BYTES: usize = 512 << 20;
/// The number of pooled telemetry batches in transit from the control thread.
pub const TELEMETRY_POOL_SIZE: usize = 64;
/// Capacity of the queue of history events to the database writer.
pub const HISTORY_QUEUE_CAPACITY: usize = 16_384;

/// Maximum number of concurrent connections to the web server.
pub const MAX_WEB_CONNECTIONS: usize = 256;
/// Maximum number of concurrent server-sent event streams.
pub const MAX_EVENT_STREAMS: usize = 32;
/// Maximum size of an HTTP request body, or of an incoming MQTT packet.
pub const MAX_REQUEST_BYTES: usize = 64 << 10;
/// Maximum size of an outgoing MQTT packet.
pub const MAX_MQTT_PACKET_BYTES: usize = 16 << 20;
/// Maximum number of concurrent connections to the control socket.
pub const MAX_CONTROL_SOCKET_CONNECTIONS: usize = 32;
/// Maximum number of concurrent OPC UA connections.
pub const MAX_OPCUA_CONNECTIONS: usize = 64;
/// Maximum number of OPC UA sessions. A session outlives its connection by up to 60 s, so this
/// must be well above `MAX_OPCUA_CONNECTIONS`.
pub const MAX_OPCUA_SESSIONS: usize = 1_024;
/// Maximum number of rejected OPC UA client certificates retained on disk.
pub const MAX_REJECTED_CERTIFICATES: usize = 100;
/// Maximum number of login sessions of the web server.
pub const MAX_WEB_SESSIONS: usize = 1_024;
/// Minimum length of a password, in characters.
pub const MIN_PASSWORD_LENGTH: usize = 10;
/// Maximum length of a password, in characters.
pub const MAX_PASSWORD_LENGTH: usize = 256;
/// An address with this many failed logins within `LOGIN_FAILURE_WINDOW` is blocked for the rest of
/// that window.
pub const MAX_LOGIN_FAILURES: usize = 5;
/// The time over which the failed logins of an address are counted, from the first failure.
pub const LOGIN_FAILURE_WINDOW: Duration = Duration::from_secs(60);
