//! Which panics abort the process, and how the servers recover from the others.
//!
//! A panic aborts by default: no thread of the sorting path may continue without the others, and
//! the ejector's watchdog closes the valves once the process has exited. Code that only serves
//! clients opts out.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;
use std::{process, thread};

use futures_util::FutureExt;

/// The delay before a restart, so that a persistent panic cannot flood the log.
pub(crate) const RESTART_DELAY: Duration = Duration::from_secs(1);

thread_local! {
    static IS_RECOVERABLE: Cell<bool> = const { Cell::new(false) };
}

/// Installs the process-wide hook: a recoverable panic is logged, and any other aborts.
pub fn install_hook() {
    let default_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if IS_RECOVERABLE.get() {
            let thread = thread::current();
            let name = thread.name().unwrap_or("unnamed");
            tracing::error!("internal error, sorting continues: thread `{name}` {info}");
        } else {
            default_hook(info);
            process::abort();
        }
    }));
}

/// Makes later panics of the calling thread recoverable. Spawned threads do not inherit this.
pub(crate) fn mark_thread_recoverable() {
    IS_RECOVERABLE.set(true);
}

/// Runs `operation` on the calling thread, and returns `None` if it panics.
pub fn catch_panic<T>(operation: impl FnOnce() -> T) -> Option<T> {
    let was_recoverable = IS_RECOVERABLE.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(operation));
    IS_RECOVERABLE.set(was_recoverable);
    result.ok()
}

/// Reruns `operation` after each panic, until it returns. Call it on a thread that has called
/// `mark_thread_recoverable`.
pub async fn restart_on_panic(service_name: &str, mut operation: impl AsyncFnMut()) {
    while AssertUnwindSafe(operation()).catch_unwind().await.is_err() {
        tracing::error!("{service_name} restarts in {RESTART_DELAY:?}");
        tokio::time::sleep(RESTART_DELAY).await;
    }
}
