//! systemd notifications: readiness, status text and watchdog keep-alives.

use std::thread;
use std::time::Duration;

use sd_notify::{NotifyState, notify, watchdog_enabled};
use seedsort_supervisor::Status;
use tokio::sync::watch;

const MAX_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Derives `sd_notify` messages from the controller's status.
pub struct SystemdNotifier {
    status: watch::Receiver<Status>,
    /// `Status::seconds` at the previous poll.
    last_status_s: f64,
    /// The last `STATUS` text. `None` until `READY` has been sent.
    last_status_text: Option<String>,
}

impl SystemdNotifier {
    /// Creates a notifier that watches `status`.
    pub fn new(status: watch::Receiver<Status>) -> Self {
        Self { status, last_status_s: 0.0, last_status_text: None }
    }

    /// Spawns the notification thread if `NOTIFY_SOCKET` is set. It exits when the status sender is
    /// dropped.
    pub(crate) fn start(mut self) {
        if std::env::var_os("NOTIFY_SOCKET").is_none() {
            return;
        }
        let poll_interval = watchdog_enabled().map_or(MAX_POLL_INTERVAL, |watchdog_timeout| {
            MAX_POLL_INTERVAL.min(watchdog_timeout / 4)
        });
        thread::spawn(move || {
            while self.status.has_changed().is_ok() {
                if let Some(Err(cause)) = self
                    .poll_notification()
                    .map(|notification| notify(&[NotifyState::Custom(&notification)]))
                {
                    tracing::warn!("the systemd notification failed: {cause}");
                }
                thread::sleep(poll_interval);
            }
        });
    }

    /// Returns the next message, or `None` if `Status::seconds` has not advanced, so that the
    /// systemd watchdog expires when the control thread stalls.
    pub fn poll_notification(&mut self) -> Option<String> {
        let Status { state, stop_reason, blocking_fault, seconds, .. } = &*self.status.borrow();
        if std::mem::replace(&mut self.last_status_s, *seconds) >= *seconds {
            return None;
        }
        let reason = stop_reason.as_ref().or(blocking_fault.as_ref());
        let reason = reason
            .map(|reason| format!(": {}", reason.error.cause().replace(char::is_control, " ")));
        let text = format!("{state:?}{}", reason.unwrap_or_default());
        let previous_text = self.last_status_text.replace(text.clone());
        let notification = [
            Some(NotifyState::Watchdog),
            previous_text.is_none().then_some(NotifyState::Ready),
            (previous_text.as_ref() != Some(&text)).then_some(NotifyState::Status(&text)),
        ];
        Some(notification.iter().flatten().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
    }
}
