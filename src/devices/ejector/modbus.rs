//! A Modbus client link to one device, over TCP or RTU, with a timeout on every call.
//!
//! The link is reopened after any failure. Otherwise `tokio-modbus` would match a late reply to
//! the next request.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::time::Duration;

use seedsort_core::error::{BoxedError, Error, ErrorKind, Result};
use seedsort_io::claim::{DeviceClaim, ModbusBlock};
use serde::Deserialize;
use serialport::{ClearBuffer, SerialPort, StopBits};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_modbus::client::{Client, Context, rtu, tcp};
use tokio_modbus::{ExceptionCode, Request, Response, Slave};
use tokio_serial::SerialStream;

/// The parity of a Modbus RTU serial port.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Parity {
    /// No parity bit.
    None,
    /// Even parity, the default in the Modbus standard.
    #[default]
    Even,
    /// Odd parity.
    Odd,
}

/// The address of a Modbus device.
#[derive(Debug, Clone)]
pub enum ModbusAddress {
    /// Modbus TCP, as `host:port`.
    Tcp(String),
    /// Modbus RTU on a serial port.
    Rtu {
        /// The path of the serial device.
        device: PathBuf,
        /// The bit rate.
        baud: u32,
        /// The parity of each character.
        parity: Parity,
        /// The number of stop bits.
        stop_bits: StopBits,
    },
}

impl Display for ModbusAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Rtu { device, .. } => device.display().fmt(f),
        }
    }
}

/// A Modbus client connection that is opened on demand and reopened after a failure.
pub struct ModbusLink {
    address: ModbusAddress,
    unit: u8,
    context: Option<Context>,
    /// The earliest time at which the next frame may be sent.
    next_send_time: Instant,
    /// The timeout of each name lookup, connection attempt and request.
    pub(crate) io_timeout: Duration,
    /// The configuration keys to name in the remedy if the device returns an exception.
    config_keys: &'static str,
    output_blocks: Vec<ModbusBlock>,
    /// Acquired before each connection, and held while the link is down.
    claim: DeviceClaim,
}

impl ModbusLink {
    /// Creates a link. It is opened by the first `call`.
    pub fn new(
        address: ModbusAddress,
        unit: u8,
        io_timeout: Duration,
        config_keys: &'static str,
    ) -> Self {
        Self {
            address,
            unit,
            context: None,
            next_send_time: Instant::now(),
            io_timeout,
            config_keys,
            output_blocks: Vec::new(),
            claim: DeviceClaim::default(),
        }
    }

    /// Adds `count` addresses of `table` to those that no other seedsort may write over TCP.
    /// A serial port is claimed exclusively.
    pub(crate) fn add_output_block(
        &mut self,
        table: &'static str,
        first_address: u16,
        count: usize,
    ) {
        let start = usize::from(first_address);
        self.output_blocks.push(ModbusBlock { table, addresses: start..start + count });
    }

    /// Sends `request`. `parse_response` must return `None` for a mismatched response, since the
    /// library does not verify the echo.
    pub async fn call<T>(
        &mut self,
        request: Request<'_>,
        parse_response: impl Fn(Response) -> Option<T>,
    ) -> Result<T> {
        let call_error = match self.exchange(request).await.map(|reply| reply.map(parse_response)) {
            Ok(Ok(Some(value))) => return Ok(value),
            Ok(Ok(None)) => self.make_link_error("the reply does not fit the request"),
            Ok(Err(exception)) => Error::new(
                ErrorKind::Ejector,
                format!("the Modbus device refused the request: {exception}"),
                format!("check {}", self.config_keys),
            )
            .with_source(exception),
            Err(error) => error,
        };
        self.context = None;
        if matches!(self.address, ModbusAddress::Rtu { .. }) {
            // A reply in flight arrives within this time, and is flushed on reopening.
            self.next_send_time = Instant::now() + self.io_timeout;
        }
        Err(call_error.at(self.address.to_string()))
    }

    async fn exchange(
        &mut self,
        request: Request<'_>,
    ) -> Result<std::result::Result<Response, ExceptionCode>> {
        if self.context.is_none() {
            self.wait_until_send_time().await;
            self.context = Some(self.open().await?);
            if matches!(self.address, ModbusAddress::Rtu { .. }) {
                // RTU has no transaction IDs, so a very late reply would match the next request.
                // It cannot match a probe with another function code. An exception reply suffices.
                let _ = self.transact(Request::ReadCoils(0, 1)).await?;
            }
        }
        self.transact(request).await
    }

    async fn transact(
        &mut self,
        request: Request<'_>,
    ) -> Result<std::result::Result<Response, ExceptionCode>> {
        self.wait_until_send_time().await;
        let context = self.context.as_mut().expect("the link was opened");
        let reply = timeout(self.io_timeout, context.call(request)).await;
        self.next_send_time = Instant::now() + self.frame_gap();
        let make_timeout_error =
            |_| self.make_link_error(format!("no reply in {} ms", self.io_timeout.as_millis()));
        reply.map_err(make_timeout_error)?.map_err(|cause| self.make_link_error(cause))
    }

    async fn wait_until_send_time(&self) {
        // Even an expired sleep can cost one timer tick.
        if self.next_send_time > Instant::now() {
            sleep_until(self.next_send_time).await;
        }
    }

    /// Returns the inter-frame gap: for RTU, 3.5 characters and at least 1.75 ms.
    fn frame_gap(&self) -> Duration {
        match self.address {
            ModbusAddress::Tcp(_) => Duration::ZERO,
            ModbusAddress::Rtu { baud, .. } => {
                Duration::from_secs_f64((3.5 * 11.0 / f64::from(baud)).max(0.00175))
            }
        }
    }

    async fn open(&mut self) -> Result<Context> {
        match &self.address {
            ModbusAddress::Tcp(address) => {
                let resolved = timeout(self.io_timeout, lookup_host(address)).await;
                let resolved =
                    resolved.map_err(|_| self.make_link_error("the name lookup timed out"))?;
                let servers: Vec<_> =
                    resolved.map_err(|cause| self.make_link_error(cause))?.collect();
                // A device with few connection slots drops its oldest, so even connecting needs the
                // claim.
                self.claim.acquire_modbus_blocks(&servers, self.unit, &self.output_blocks)?;
                let connected = timeout(self.io_timeout, TcpStream::connect(&servers[..])).await;
                let stream =
                    connected.map_err(|_| self.make_link_error("the connection timed out"))?;
                let stream = stream.map_err(|cause| self.make_link_error(cause))?;
                stream.set_nodelay(true).map_err(|cause| self.make_link_error(cause))?;
                // A reset on closing discards a queued write, so that it cannot be applied late.
                stream.set_zero_linger().map_err(|cause| self.make_link_error(cause))?;
                Ok(tcp::attach_slave(stream, Slave(self.unit)))
            }
            ModbusAddress::Rtu { device, baud, parity, stop_bits } => {
                self.claim.acquire_serial_port(device)?;
                let parity = match parity {
                    Parity::None => serialport::Parity::None,
                    Parity::Even => serialport::Parity::Even,
                    Parity::Odd => serialport::Parity::Odd,
                };
                let port = serialport::new(device.to_string_lossy(), *baud)
                    .parity(parity)
                    .stop_bits(*stop_bits);
                let stream =
                    SerialStream::open(&port).map_err(|cause| self.make_link_error(cause))?;
                stream.clear(ClearBuffer::All).map_err(|cause| self.make_link_error(cause))?;
                Ok(rtu::attach_slave(stream, Slave(self.unit)))
            }
        }
    }

    /// Returns a link error whose remedy names the relevant configuration keys.
    fn make_link_error(&self, cause: impl Into<BoxedError>) -> Error {
        let config_keys = match self.address {
            ModbusAddress::Tcp(_) => "ejector.address and ejector.unit",
            ModbusAddress::Rtu { .. } => "ejector.address, unit, baud, parity and stop_bits",
        };
        Error::from_source(
            ErrorKind::Ejector,
            "the Modbus link failed",
            cause,
            format!("check that the device is on and wired, and check {config_keys}"),
        )
    }
}
