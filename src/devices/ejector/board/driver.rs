//! Exchanges a session's messages over a transport.

use std::time::Duration;

use firmware_interface::message::{MAX_REQUEST_WORDS, MessageWords, SEQUENCE_WORD_INDEX};
use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::sorting::LinkTiming;
use seedsort_io::clock::Clock;
use seedsort_supervisor::{EjectorEvent, EjectorSetpoint};

use super::{BoardConfig, POLL_INTERVAL, Session, compute_link_timing, compute_reply_timeout};
use crate::ejector::driver_thread::{
    Driver, DriverChannels, INITIAL_TIMEOUT, RETRY_INTERVAL, check_watchdog, compute_io_timeout,
    measure_round_trip,
};

/// A board that resets when its port is opened needs this many attempts.
const MAX_IDLE_ATTEMPTS: u32 = 10;

pub(super) trait Transport: Send + 'static {
    async fn send(&mut self, words: &MessageWords) -> Result<()>;

    /// Returns the next message, or `None` if none arrives within `reply_timeout`.
    async fn receive(&mut self, reply_timeout: Duration) -> Result<Option<MessageWords>>;

    /// Returns the period at which the device services its queue.
    fn scan_period(&self) -> Duration;

    /// Sets the timeout of each I/O operation.
    fn set_io_timeout(&mut self, io_timeout: Duration);
}

pub(super) struct BoardDriver<T> {
    transport: T,
    name: String,
    session: Session,
    watchdog_timeout: Duration,
    clock: Clock,
    reply_timeout: Duration,
}

impl<T: Transport> BoardDriver<T> {
    /// Creates a driver. `name` identifies the device in errors.
    pub(crate) fn new(transport: T, name: String, config: BoardConfig, clock: Clock) -> Self {
        let watchdog_timeout = config.watchdog_timeout;
        let reply_timeout = INITIAL_TIMEOUT / 3;
        // The configured watchdog timeout may be too short for the link, so a long one is used
        // while measuring it. `connect` then validates the configured timeout.
        let session = Session::new(
            BoardConfig { watchdog_timeout: MAX_IDLE_ATTEMPTS * INITIAL_TIMEOUT, ..config },
            fastrand::u16(..),
        );
        Self { transport, name, session, watchdog_timeout, clock, reply_timeout }
    }

    /// Sends one request and returns whether a reply arrived. `is_padded` selects maximum length.
    async fn exchange(&mut self, setpoint: &EjectorSetpoint, is_padded: bool) -> Result<bool> {
        let mut words = self.session.build_request(setpoint, self.clock.now());
        if is_padded {
            // In a mailbox, the word after a message must be its sequence number.
            let _ = words.resize(MAX_REQUEST_WORDS, words[SEQUENCE_WORD_INDEX]);
        }
        let deadline = self.clock.now() + self.reply_timeout;
        self.transport.send(&words).await?;
        while !self.session.has_reply() {
            let Some(words) = self.transport.receive(self.clock.duration_until(deadline)).await?
            else {
                return Ok(false);
            };
            self.session.handle_reply(&words, self.clock.now());
            if self.clock.now() > deadline {
                break;
            }
        }
        Ok(self.session.has_reply())
    }

    /// Sends an all-off command until the device replies, at most `MAX_IDLE_ATTEMPTS` times.
    async fn send_idle_request(&mut self, is_padded: bool) -> Result<()> {
        for _ in 0..MAX_IDLE_ATTEMPTS {
            if self.exchange(&EjectorSetpoint::default(), is_padded).await? {
                return Ok(());
            }
        }
        let remedy = "check that it runs seedsort's firmware or PLC block, and ejector.baud or ejector.first_register";
        Err(Error::new(ErrorKind::Ejector, "the valve device does not answer", remedy)
            .at(&self.name))
    }

    async fn perform_handshake(&mut self) -> Result<()> {
        // The device may still hold an expired session with the same ID.
        for _ in 0..2 {
            self.session.events.clear();
            self.send_idle_request(false).await?;
        }
        match self.session.events.pop_back() {
            Some(EjectorEvent::LinkDown(error)) => Err(error.at(&self.name)),
            _ => Ok(()),
        }
    }
}

impl<T: Transport> Driver for BoardDriver<T> {
    async fn connect(&mut self) -> Result<LinkTiming> {
        self.perform_handshake().await?;
        self.reply_timeout = INITIAL_TIMEOUT;
        let round_trip = measure_round_trip(async || self.send_idle_request(true).await).await?;
        let timing = compute_link_timing(round_trip, self.transport.scan_period());
        check_watchdog(self.watchdog_timeout, timing.poll_interval)?;
        self.transport.set_io_timeout(compute_io_timeout(self.watchdog_timeout));
        self.session.restart(self.watchdog_timeout, timing);
        self.reply_timeout = compute_reply_timeout(round_trip);
        Ok(timing)
    }

    async fn run(&mut self, channels: &mut DriverChannels) {
        let mut next_poll = self.clock.now();
        while channels.is_open() {
            let setpoint =
                channels.receive_until(next_poll, |blast| self.session.enqueue_blast(blast)).await;
            if self.clock.now() < next_poll
                && !self.session.should_poll_now(setpoint.motion, self.clock.now())
            {
                continue;
            }
            let result = self.exchange(&setpoint, false).await;
            next_poll = self.clock.now();
            match result {
                Ok(true) if !self.session.is_active() => next_poll = next_poll + RETRY_INTERVAL,
                // The timer rounds up to its next millisecond.
                Ok(true) if !self.session.should_poll_now(setpoint.motion, next_poll) => {
                    next_poll = next_poll + POLL_INTERVAL / 2
                }
                Ok(_) => {}
                Err(error) => {
                    self.session.abort(error);
                    next_poll = next_poll + RETRY_INTERVAL;
                }
            }
            for event in self.session.events.drain(..) {
                channels.send_event(if let EjectorEvent::LinkDown(error) = event {
                    EjectorEvent::LinkDown(error.at(&self.name))
                } else {
                    event
                });
            }
        }
    }

    async fn disable_outputs(&mut self) -> Result<()> {
        self.reply_timeout = self.reply_timeout.max(self.watchdog_timeout / MAX_IDLE_ATTEMPTS);
        self.send_idle_request(false).await
    }
}
