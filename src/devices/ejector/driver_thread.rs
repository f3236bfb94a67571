//! An ejector backed by a driver thread, and the channels to that thread.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::limits;
use seedsort_core::sorting::{Blast, LinkTiming};
use seedsort_core::units::{HostTime, to_millis};
use seedsort_io::clock::Clock;
use tokio::sync::mpsc;

use super::{Ejector, EjectorEvent, EjectorSetpoint};

const TIMED_EXCHANGE_COUNT: usize = 20;
/// The timeout of each exchange until the link has been measured.
pub(super) const INITIAL_TIMEOUT: Duration = Duration::from_secs(1);
/// The interval between reconnection attempts.
pub(super) const RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// The minimum number of feeds per watchdog period, so that one slow message cannot trip it.
pub(super) const WATCHDOG_FEEDS_PER_PERIOD: u32 = 4;

pub(super) trait Driver: Send + 'static {
    /// Turns every output off, and measures the link.
    async fn connect(&mut self) -> Result<LinkTiming>;

    /// Runs until `channels` is closed.
    async fn run(&mut self, channels: &mut DriverChannels);

    async fn disable_outputs(&mut self) -> Result<()>;
}

/// The driver's end of the channels.
pub(super) struct DriverChannels {
    /// The host clock, shared with the control thread.
    pub clock: Clock,
    setpoint: Arc<Mutex<EjectorSetpoint>>,
    blasts: mpsc::Receiver<Blast>,
    events: Sender<EjectorEvent>,
}

impl DriverChannels {
    /// Returns false once the ejector has been stopped.
    pub(crate) fn is_open(&self) -> bool {
        !self.blasts.is_closed()
    }

    /// Waits until `deadline` or the next blast, passes each blast to `on_blast`, and returns
    /// the setpoint. The setpoint is read last, so it is never older than the blasts.
    pub(crate) async fn receive_until(
        &mut self,
        deadline: HostTime,
        mut on_blast: impl FnMut(Blast),
    ) -> EjectorSetpoint {
        let remaining_time = self.clock.duration_until(deadline);
        if !remaining_time.is_zero()
            && let Ok(Some(blast)) = tokio::time::timeout(remaining_time, self.blasts.recv()).await
        {
            on_blast(blast);
        }
        while let Ok(blast) = self.blasts.try_recv() {
            on_blast(blast);
        }
        *self.setpoint.lock().expect("the control thread panicked")
    }

    /// Sends `event`, or drops it if the queue is full. A dropped report counts as a miss, and a
    /// dropped link failure is detected from the epoch of a later reading.
    pub(crate) fn send_event(&self, event: EjectorEvent) {
        let _ = self.events.try_send(event);
    }
}

/// An `Ejector` whose driver runs on its own thread. Dropping it turns every output off.
pub struct ThreadedEjector {
    timing: LinkTiming,
    setpoint: Arc<Mutex<EjectorSetpoint>>,
    blasts: Option<mpsc::Sender<Blast>>,
    events: Receiver<EjectorEvent>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl ThreadedEjector {
    pub(super) fn connect(mut driver: impl Driver, device: String, clock: Clock) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| {
            Error::new(ErrorKind::Io, &cause, "raise the limit on open files").with_source(cause)
        })?;
        let timing = runtime.block_on(driver.connect())?;
        let setpoint = Arc::<Mutex<EjectorSetpoint>>::default();
        let (blasts, blast_receiver) = mpsc::channel(limits::KERNEL_QUEUE_CAPACITY);
        let (event_sender, events) = crossbeam_channel::bounded(2 * limits::KERNEL_QUEUE_CAPACITY);
        let mut channels = DriverChannels {
            clock,
            setpoint: setpoint.clone(),
            blasts: blast_receiver,
            events: event_sender,
        };
        let run_driver = move || {
            let result = runtime.block_on(async {
                driver.run(&mut channels).await;
                // The second attempt uses a new connection.
                if driver.disable_outputs().await.is_ok() {
                    Ok(())
                } else {
                    driver.disable_outputs().await
                }
            });
            // A hung DNS lookup must not block shutdown.
            runtime.shutdown_background();
            result.map_err(|error| {
                let cause = format!("the valves were not confirmed closed: {}", error.cause());
                Error::new(
                    ErrorKind::Ejector,
                    cause,
                    "check that the device's watchdog has closed them, and repair the link",
                )
                .with_source(error)
                .at(device)
            })
        };
        let thread = thread::Builder::new()
            .name("ejector".into())
            .spawn(run_driver)
            .expect("a thread can be started");
        Ok(Self { timing, setpoint, blasts: Some(blasts), events, thread: Some(thread) })
    }
}

/// Returns the third slowest of `TIMED_EXCHANGE_COUNT` round trips, which excludes host stalls.
pub(super) async fn measure_round_trip(
    mut exchange: impl AsyncFnMut() -> Result<()>,
) -> Result<Duration> {
    let mut durations = Vec::new();
    for _ in 0..TIMED_EXCHANGE_COUNT {
        let start = Instant::now();
        exchange().await?;
        durations.push(start.elapsed());
    }
    durations.sort();
    Ok(durations[TIMED_EXCHANGE_COUNT - 3])
}

/// Returns the timeout of each I/O operation, which expires before the device's watchdog does.
pub(super) fn compute_io_timeout(watchdog_timeout: Duration) -> Duration {
    (watchdog_timeout / 2).min(INITIAL_TIMEOUT)
}

/// Fails if `watchdog_timeout` < `WATCHDOG_FEEDS_PER_PERIOD` x `feed_duration`.
pub(super) fn check_watchdog(watchdog_timeout: Duration, feed_duration: Duration) -> Result<()> {
    if watchdog_timeout >= feed_duration * WATCHDOG_FEEDS_PER_PERIOD {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::InvalidConfig,
        format!(
            "ejector.watchdog_ms is {}, but the link takes {:.1} ms to feed it",
            to_millis(watchdog_timeout),
            to_millis(feed_duration)
        ),
        format!(
            "use a faster link, or a watchdog of at least {} ms",
            to_millis(feed_duration * WATCHDOG_FEEDS_PER_PERIOD).ceil()
        ),
    ))
}

impl Ejector for ThreadedEjector {
    fn timing(&self) -> LinkTiming {
        self.timing
    }

    fn update_setpoint(&mut self, setpoint: EjectorSetpoint) {
        *self.setpoint.lock().expect("the driver panicked") = setpoint;
    }

    fn send(&mut self, blast: Blast) {
        // If the queue is full, the blast gets no report and is counted as missed.
        if let Some(blasts) = &self.blasts {
            let _ = blasts.try_send(blast);
        }
    }

    fn poll(&mut self, _now: HostTime) -> Option<EjectorEvent> {
        self.events.try_recv().ok()
    }

    fn stop(&mut self, _now: HostTime) -> Result<()> {
        self.blasts = None;
        self.thread.take().map_or(Ok(()), |thread| thread.join().expect("the driver panicked"))
    }
}

impl Drop for ThreadedEjector {
    fn drop(&mut self) {
        if let Err(error) = self.stop(HostTime::NEVER) {
            tracing::error!("{error}");
        }
    }
}
