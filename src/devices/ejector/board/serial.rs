//! Transports protocol frames over a serial port, 8N1.

use std::path::PathBuf;
use std::time::Duration;

use firmware_interface::frame::{self, Receiver};
use firmware_interface::message::MessageWords;
use seedsort_core::error::{BoxedError, Error, ErrorKind, Result};
use seedsort_io::claim::DeviceClaim;
use seedsort_io::clock::Clock;
use serialport::{ClearBuffer, SerialPort};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;
use tokio_serial::SerialStream;

use super::driver::{BoardDriver, Transport};
use super::{BOARD_SCAN_PERIOD, BoardConfig};
use crate::ejector::driver_thread::{INITIAL_TIMEOUT, ThreadedEjector};

/// Connects to a valve board on the serial port `device`.
pub fn connect_serial(
    device: PathBuf,
    baud: u32,
    config: BoardConfig,
    clock: Clock,
) -> Result<ThreadedEjector> {
    let name = device.display().to_string();
    let driver = BoardDriver::new(SerialTransport::new(device, baud), name.clone(), config, clock);
    ThreadedEjector::connect(driver, name, clock)
}

struct SerialTransport {
    device: PathBuf,
    baud: u32,
    /// Reopened after any failure, since a replugged adapter is a different device file.
    stream: Option<BufReader<SerialStream>>,
    receiver: Receiver,
    io_timeout: Duration,
    claim: DeviceClaim,
}

impl SerialTransport {
    /// Creates a transport. The port is opened by the first `send`.
    fn new(device: PathBuf, baud: u32) -> Self {
        Self {
            device,
            baud,
            stream: None,
            receiver: Receiver::default(),
            io_timeout: INITIAL_TIMEOUT,
            claim: DeviceClaim::default(),
        }
    }

    fn open(&self) -> serialport::Result<BufReader<SerialStream>> {
        let stream =
            SerialStream::open(&serialport::new(self.device.to_string_lossy(), self.baud))?;
        stream.clear(ClearBuffer::All)?;
        Ok(BufReader::new(stream))
    }

    fn handle_failure(&mut self, cause: impl Into<BoxedError>) -> Error {
        self.stream = None;
        let remedy =
            "check the cable and ejector.address; a name in /dev/serial/by-id survives replugging";
        Error::from_source(ErrorKind::Ejector, "the serial link failed", cause, remedy)
            .at(&self.device)
    }
}

impl Transport for SerialTransport {
    async fn send(&mut self, words: &MessageWords) -> Result<()> {
        if self.stream.is_none() {
            self.claim.acquire_serial_port(&self.device).map_err(|error| error.at(&self.device))?;
            self.stream = Some(self.open().map_err(|cause| self.handle_failure(cause))?);
        }
        let stream = self.stream.as_mut().expect("it was opened");
        let frame = frame::encode(words);
        let write_result = timeout(self.io_timeout, stream.write_all(&frame)).await;
        write_result
            .map_err(|_| self.handle_failure("the write timed out"))?
            .map_err(|cause| self.handle_failure(cause))
    }

    async fn receive(&mut self, reply_timeout: Duration) -> Result<Option<MessageWords>> {
        let Some(stream) = &mut self.stream else { return Ok(None) };
        let next_frame = async {
            loop {
                if let Some(words) = self.receiver.push(stream.read_u8().await?) {
                    return std::io::Result::Ok(words);
                }
            }
        };
        timeout(reply_timeout, next_frame)
            .await
            .ok()
            .transpose()
            .map_err(|cause| self.handle_failure(cause))
    }

    fn scan_period(&self) -> Duration {
        BOARD_SCAN_PERIOD
    }

    fn set_io_timeout(&mut self, io_timeout: Duration) {
        self.io_timeout = io_timeout;
    }
}
