//! Sends logs to standard error.

use tracing_appender::non_blocking::WorkerGuard;
use tracing_subscriber::EnvFilter;

use super::progress::ProgressLogWriter;

/// Installs the global logger. Dropping the returned guard flushes the queued logs.
pub(super) fn initialize_logging() -> WorkerGuard {
    // Logs are queued, so that a blocked terminal or journal cannot delay a blast.
    let log_builder =
        tracing_appender::non_blocking::NonBlockingBuilder::default().buffered_lines_limit(1024);
    let (writer, flush_guard) = log_builder.finish(ProgressLogWriter);
    // The camera library logs every lost packet, which the counters already report. The OPC UA
    // library logs every client error, which that client already receives.
    let default_filter = "info,opcua=off,viva=error,viva_genicam::stream::receiver=warn".to_owned();
    let filter = std::env::var(EnvFilter::DEFAULT_ENV).ok().filter(|filter| !filter.is_empty());
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(filter.unwrap_or(default_filter)))
        .with_target(false)
        .with_writer(writer)
        .init();
    flush_guard
}
