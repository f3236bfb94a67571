//! Executes the coil schedule over Modbus: writes edges, reads inputs and feeds the watchdog.

use std::borrow::Cow;
use std::time::Duration;

use firmware_interface::message::input;
use seedsort_core::error::Result;
use seedsort_core::limits;
use seedsort_core::sorting::{LinkTiming, Pulse, SensorReading};
use seedsort_core::units::{HostTime, Position, to_f64};
use seedsort_io::clock::Clock;
use seedsort_supervisor::EjectorEvent;
use tokio_modbus::{Request, Response};

use super::{CoilConfig, CoilScheduler, DiscreteInputs};
use crate::ejector::OutputCommand;
use crate::ejector::driver_thread::{
    Driver, DriverChannels, INITIAL_TIMEOUT, RETRY_INTERVAL, ThreadedEjector,
    WATCHDOG_FEEDS_PER_PERIOD, check_watchdog, compute_io_timeout, measure_round_trip,
};
use crate::ejector::modbus::ModbusLink;

/// The interval at which the setpoint is checked and the interlocks are read.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The feed permit, `product_ok` and the heartbeat.
const SIGNAL_COUNT: usize = 3;

/// Connects to the device, turns its outputs off and measures the link.
pub fn connect(config: CoilConfig, clock: Clock) -> Result<ThreadedEjector> {
    let device = config.address.to_string();
    ThreadedEjector::connect(CoilDriver::new(config), device, clock)
}

struct CoilDriver {
    config: CoilConfig,
    link: ModbusLink,
    timing: LinkTiming,
    /// The latest reading of the inputs.
    reading: SensorReading,
    pulse_count: u64,
}

impl CoilDriver {
    /// Creates a driver. The link is opened by the first request.
    fn new(config: CoilConfig) -> Self {
        let config_keys = "ejector.unit, and ejector.first_coil, first_signal_coil and first_input, which count from 0";
        let mut link =
            ModbusLink::new(config.address.clone(), config.unit, INITIAL_TIMEOUT, config_keys);
        link.add_output_block("coils", config.first_coil, config.valve_count);
        if let Some(first_signal_coil) = config.first_signal_coil {
            link.add_output_block("coils", first_signal_coil, SIGNAL_COUNT);
        }
        Self {
            config,
            link,
            timing: LinkTiming::default(),
            reading: SensorReading::default(),
            pulse_count: 0,
        }
    }

    /// Returns the input polling interval: 1 ms if a slot pulse is wired, since polling times it.
    fn get_reading_interval(&self) -> Duration {
        let has_pulse =
            self.config.inputs.is_some_and(|inputs| input::SLOT_PULSE >> inputs.count == 0);
        if has_pulse { Duration::from_millis(1) } else { POLL_INTERVAL }
    }

    /// Sends one request at a time, by priority, until `channels` closes or the link fails.
    async fn run_until_failure(
        &mut self,
        channels: &mut DriverChannels,
        scheduler: &mut CoilScheduler,
    ) -> Result<()> {
        let clock = channels.clock;
        let feed_interval = self.config.watchdog_timeout / WATCHDOG_FEEDS_PER_PERIOD;
        let start_time = clock.now();
        let mut valves_due = start_time;
        let mut signals_due = start_time;
        let mut reading_due = start_time;
        let mut wake_time = start_time;
        let mut written_command = OutputCommand::default();
        let mut heartbeat = false;
        while channels.is_open() {
            let mut setpoint =
                channels.receive_until(wake_time, |blast| scheduler.enqueue_blast(blast)).await;
            let now = clock.now();
            let is_leased = now < setpoint.issued_at + self.config.watchdog_timeout;
            if !is_leased {
                setpoint.output_command = OutputCommand::default();
            }
            let OutputCommand { air, feed, product_ok, test_valve } = setpoint.output_command;
            let next_edge_time = scheduler.get_next_write_time(setpoint.motion);
            if now >= next_edge_time.min(valves_due)
                || (air, test_valve) != (written_command.air, written_command.test_valve)
            {
                written_command.air = air;
                written_command.test_valve = test_valve;
                valves_due = now + feed_interval;
                self.write_coils(self.config.first_coil, scheduler.begin_write(&setpoint, now))
                    .await?;
                scheduler.end_write(clock.now(), |report| {
                    channels.send_event(EjectorEvent::Report(report))
                });
            } else if now >= signals_due
                || (feed, product_ok) != (written_command.feed, written_command.product_ok)
            {
                heartbeat ^= is_leased && now >= signals_due;
                if now >= signals_due {
                    signals_due = now + feed_interval;
                }
                written_command.feed = feed;
                written_command.product_ok = product_ok;
                self.write_signals([feed, product_ok, heartbeat]).await?;
            } else if now >= reading_due {
                let inputs = self.read_inputs().await?;
                channels.send_event(EjectorEvent::Reading(
                    self.update_reading(inputs, now + clock.now().duration_since(now) / 2),
                ));
                reading_due = clock.now() + self.get_reading_interval();
            } else {
                wake_time = next_edge_time.min(valves_due).min(signals_due).min(reading_due);
            }
        }
        Ok(())
    }

    fn update_reading(&mut self, inputs: u16, reading_time: HostTime) -> SensorReading {
        let previous_reading = self.reading;
        let is_rising_edge = inputs & !previous_reading.inputs & input::SLOT_PULSE != 0;
        self.pulse_count += u64::from(is_rising_edge);
        let pulse = is_rising_edge.then(|| Pulse {
            count: self.pulse_count,
            time: reading_time - reading_time.duration_since(previous_reading.time) / 2,
            position: Position(0.0),
        });
        self.reading = SensorReading { time: reading_time, inputs, pulse, ..previous_reading };
        self.reading
    }

    async fn read_inputs(&mut self) -> Result<u16> {
        let Some(DiscreteInputs { first_address, count }) = self.config.inputs else {
            return Ok(0);
        };
        let parse_response = |response| match response {
            Response::ReadDiscreteInputs(bits) if bits.len() >= count.into() => {
                Some((0..count).zip(bits).map(|(bit_index, bit)| u16::from(bit) << bit_index).sum())
            }
            _ => None,
        };
        self.link.call(Request::ReadDiscreteInputs(first_address, count), parse_response).await
    }

    async fn write_signals(&mut self, signals: [bool; SIGNAL_COUNT]) -> Result<()> {
        match self.config.first_signal_coil {
            Some(first_address) => self.write_coils(first_address, &signals).await,
            None => Ok(()),
        }
    }

    async fn close_valves(&mut self) -> Result<()> {
        self.write_coils(self.config.first_coil, &vec![false; self.config.valve_count]).await
    }

    async fn write_coils(&mut self, first_address: u16, coils: &[bool]) -> Result<()> {
        let echo = Response::WriteMultipleCoils(first_address, az::cast(coils.len()));
        let request = Request::WriteMultipleCoils(first_address, Cow::Borrowed(coils));
        self.link.call(request, |response| (response == echo).then_some(())).await
    }
}

impl Driver for CoilDriver {
    async fn connect(&mut self) -> Result<LinkTiming> {
        self.disable_outputs().await?;
        self.read_inputs().await?;
        let write_duration = measure_round_trip(async || self.close_valves().await).await?;
        let CoilConfig { watchdog_timeout, valve_count, first_signal_coil, inputs, .. } =
            self.config;
        check_watchdog(
            watchdog_timeout,
            write_duration * (1 + u32::from(first_signal_coil.is_some())),
        )?;
        self.link.io_timeout = compute_io_timeout(watchdog_timeout);
        // An edge may have to wait for a request that is already in flight.
        let jitter = write_duration + limits::WAKE_MARGIN;
        self.timing = LinkTiming {
            round_trip: write_duration,
            lead_time: write_duration + jitter,
            jitter,
            poll_interval: self.get_reading_interval()
                + write_duration * 2 * u32::from(inputs.is_some()),
            // One write sets every valve. Each is open for 2 x jitter and closed for 2 x jitter.
            max_blasts_per_second: to_f64(valve_count) / (4 * jitter).as_secs_f64(),
        };
        Ok(self.timing)
    }

    async fn run(&mut self, channels: &mut DriverChannels) {
        let mut scheduler = CoilScheduler::new(
            self.config.valve_count,
            self.timing.round_trip,
            self.config.duty_limit,
        );
        while channels.is_open() {
            // A pulse input that is already high must not count as a rising edge.
            self.reading.inputs = input::SLOT_PULSE;
            let mut result = self.run_until_failure(channels, &mut scheduler).await;
            scheduler.interrupt(channels.clock.now(), |report| {
                channels.send_event(EjectorEvent::Report(report))
            });
            // The command predates the failure until the controller has sent an all-off command.
            while let Err(error) = &result
                && channels.is_open()
            {
                channels.send_event(EjectorEvent::LinkDown(error.clone()));
                let disable_result = self.disable_outputs().await;
                let setpoint =
                    channels.receive_until(channels.clock.now() + RETRY_INTERVAL, drop).await;
                if disable_result.is_err() || setpoint.output_command == OutputCommand::default() {
                    result = disable_result;
                }
            }
            self.reading.epoch += 1;
        }
    }

    async fn disable_outputs(&mut self) -> Result<()> {
        self.close_valves().await?;
        self.write_signals([false; SIGNAL_COUNT]).await
    }
}
