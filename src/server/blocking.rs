//! Blocking calls from the servers' asynchronous tasks.

/// Runs `operation` on the blocking pool, and propagates its panic to the caller.
pub(crate) async fn spawn_blocking<T: Send + 'static>(
    operation: impl FnOnce() -> T + Send + 'static,
) -> T {
    match tokio::task::spawn_blocking(operation).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The task was cancelled because the runtime is shutting down.
        Err(_) => std::future::pending().await,
    }
}
