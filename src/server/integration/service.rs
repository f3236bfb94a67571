//! Runs a server or client on its own thread and tokio runtime.

use std::thread::{self, JoinHandle};

use seedsort_core::error::{Error, ErrorKind, Result};
use tokio::sync::oneshot;

use crate::panics::mark_thread_recoverable;

const LOW_PRIORITY_NICENESS: i32 = 10;
const MAX_BLOCKING_THREADS: usize = 4;

/// A server or client that runs on a dedicated thread. Dropping it stops and joins the thread.
///
/// A panic on that thread, or in its blocking pool, is logged and does not abort the process.
pub struct Service {
    stop_sender: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Service {
    /// Runs `task` on a new thread called `name`, with a single-threaded tokio runtime. With
    /// `is_low_priority`, the thread's niceness is raised by `LOW_PRIORITY_NICENESS`.
    pub fn start(
        name: &str,
        is_low_priority: bool,
        task: impl AsyncFnOnce() + Send + 'static,
    ) -> Result<Self> {
        let runtime = build_runtime()?;
        let (stop_sender, stop_receiver) = oneshot::channel();
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
            mark_thread_recoverable();
            // On Linux, niceness applies to this thread only, and its child threads inherit it.
            let _ = rustix::process::nice(if is_low_priority { LOW_PRIORITY_NICENESS } else { 0 });
            runtime.block_on(async {
                tokio::select! {
                    () = task() => {}
                    _ = stop_receiver => {}
                }
            });
            runtime.shutdown_background();
        });
        Ok(Self {
            stop_sender: Some(stop_sender),
            thread: Some(thread.expect("a thread can be started")),
        })
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.stop_sender = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// Builds a single-threaded tokio runtime whose blocking threads may panic without an abort.
pub(crate) fn build_runtime() -> Result<tokio::runtime::Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .on_thread_start(mark_thread_recoverable)
        .enable_all()
        .build();
    runtime.map_err(|cause| {
        let remedy = "raise the limit on open files";
        Error::from_source(ErrorKind::Io, "the I/O runtime cannot start", cause, remedy)
    })
}
