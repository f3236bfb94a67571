//! Termination signals for long-running commands.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use seedsort_core::error::{Result, bail};
use seedsort_supervisor::Controller;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

/// Counts SIGINT, SIGTERM, SIGHUP and SIGQUIT, which would otherwise terminate the process.
pub struct TerminationSignals {
    raised: Arc<AtomicBool>,
    count: Cell<u32>,
}

impl TerminationSignals {
    /// Installs the signal handlers.
    pub fn register() -> Self {
        let raised = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
            signal_hook::flag::register(signal, raised.clone())
                .expect("termination signals can be handled");
        }
        Self { raised, count: Cell::new(0) }
    }

    /// Returns the number of signals received. Signals between two calls count as one.
    pub fn count(&self) -> u32 {
        self.count.update(|count| count + u32::from(self.raised.swap(false, Ordering::Relaxed)));
        self.count.get()
    }

    /// Requests a graceful shutdown after the first signal, and an immediate one after the second.
    pub fn forward_shutdown(&self, controller: &mut Controller) {
        if let count @ 1.. = self.count() {
            controller.request_shutdown(count > 1);
        }
    }

    /// Fails if a signal has been received.
    pub fn check_not_interrupted(&self) -> Result<()> {
        if self.count() > 0 {
            bail!(
                Interrupted,
                "interrupted by a signal; nothing was saved",
                "run the command again"
            );
        }
        Ok(())
    }
}
