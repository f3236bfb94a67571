//! Transports messages through a PLC's holding registers. The host writes the request block and
//! polls the status block until the PLC program replies.
//!
//! A PLC scan may run in the middle of a transfer, so each message repeats its sequence number at
//! the end. A message whose two sequence numbers differ is torn.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use firmware_interface::message::{MAX_STATUS_WORDS, MessageWords, SEQUENCE_WORD_INDEX, VERSION};
use seedsort_core::error::Result;
use seedsort_io::clock::Clock;
use tokio_modbus::{Request, Response};

use super::BoardConfig;
use super::driver::{BoardDriver, Transport};
use crate::ejector::driver_thread::{INITIAL_TIMEOUT, ThreadedEjector};
use crate::ejector::modbus::{ModbusAddress, ModbusLink};

/// The register offset of the status block from the request block.
const STATUS_OFFSET: u16 = 128;
const VERSION_WORD: usize = 1;

/// Connects to a PLC whose mailbox starts at holding register `first_register`.
pub fn connect_queue(
    address: ModbusAddress,
    unit: u8,
    first_register: u16,
    scan_period: Duration,
    config: BoardConfig,
    clock: Clock,
) -> Result<ThreadedEjector> {
    let name = address.to_string();
    let mailbox = Mailbox::new(address, unit, first_register, scan_period);
    ThreadedEjector::connect(BoardDriver::new(mailbox, name.clone(), config, clock), name, clock)
}

struct Mailbox {
    link: ModbusLink,
    first_register: u16,
    /// The sequence number of the latest request.
    expected_sequence: u16,
    scan_period: Duration,
}

impl Mailbox {
    /// Creates a mailbox whose request block starts at `first_register`.
    fn new(address: ModbusAddress, unit: u8, first_register: u16, scan_period: Duration) -> Self {
        let config_keys = "ejector.unit, and ejector.first_register, which counts from 0";
        let mut link = ModbusLink::new(address, unit, INITIAL_TIMEOUT, config_keys);
        link.add_output_block(
            "registers",
            first_register,
            usize::from(STATUS_OFFSET) + MAX_STATUS_WORDS + 1,
        );
        Self { link, first_register, expected_sequence: 0, scan_period }
    }
}

impl Transport for Mailbox {
    async fn send(&mut self, words: &MessageWords) -> Result<()> {
        self.expected_sequence = words[SEQUENCE_WORD_INDEX];
        let mut block = words.to_vec();
        block.push(self.expected_sequence);
        let echo = Response::WriteMultipleRegisters(self.first_register, az::cast(block.len()));
        let request = Request::WriteMultipleRegisters(self.first_register, Cow::Owned(block));
        self.link.call(request, |response| (response == echo).then_some(())).await
    }

    async fn receive(&mut self, reply_timeout: Duration) -> Result<Option<MessageWords>> {
        let start = Instant::now();
        loop {
            let request = Request::ReadHoldingRegisters(
                self.first_register + STATUS_OFFSET,
                az::cast(MAX_STATUS_WORDS + 1),
            );
            let parse_response = |response| match response {
                Response::ReadHoldingRegisters(block) if block.len() == MAX_STATUS_WORDS + 1 => {
                    Some(block)
                }
                _ => None,
            };
            let block = self.link.call(request, parse_response).await?;
            let is_complete = [block[SEQUENCE_WORD_INDEX], block[MAX_STATUS_WORDS]]
                == [self.expected_sequence; 2];
            let is_other_version = ![0, VERSION].contains(&block[VERSION_WORD]);
            if is_complete || is_other_version {
                return Ok(Some(block.into_iter().take(MAX_STATUS_WORDS).collect()));
            }
            if start.elapsed() >= reply_timeout {
                return Ok(None);
            }
        }
    }

    fn scan_period(&self) -> Duration {
        self.scan_period
    }

    fn set_io_timeout(&mut self, io_timeout: Duration) {
        self.link.io_timeout = io_timeout;
    }
}
