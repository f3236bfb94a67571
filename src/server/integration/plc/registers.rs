//! Handles Modbus register reads and writes.

use std::future::{Ready, ready};
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::{Arc, Mutex, Once};

use seedsort_io::mutex::lock;
use seedsort_supervisor::Command;
use tokio_modbus::server::Service;
use tokio_modbus::{ExceptionCode, Request, Response};

use super::config::WordOrder;
use super::handshake::Handshake;
use super::register_map::{
    self, CommandResult, HOLDING_WORD_COUNT, INPUT_WORD_COUNT, RegisterSnapshot, RegisterType,
};
use crate::integration::connections;
use crate::{ControllerHandle, command_table};

/// The Modbus limit on the number of registers in one read.
const MAX_WORDS_PER_REQUEST: usize = 125;

/// Register state that all connections share.
pub(super) struct RegisterState {
    word_order: WordOrder,
    holding_registers: [u16; HOLDING_WORD_COUNT],
    handshake: Handshake,
}

impl RegisterState {
    /// Creates zeroed holding registers, and a handshake with a random initial ID.
    pub(crate) fn new(word_order: WordOrder) -> Self {
        // A PLC keeps writing its last command. After a restart, that ID must not be the next one.
        let id = fastrand::u32(1 << 16..1 << 30);
        Self {
            word_order,
            holding_registers: [0; HOLDING_WORD_COUNT],
            handshake: Handshake::new(id),
        }
    }

    fn decode_command_id(&self) -> u32 {
        register_map::decode_u32(
            &self.holding_registers,
            &register_map::COMMAND_ID,
            self.word_order,
        )
    }

    fn decode_command(&self) -> Option<Command> {
        let code = self.holding_registers[register_map::COMMAND.address];
        let argument = self.holding_registers[register_map::ARGUMENT.address];
        let next_lot = register_map::decode_text(&self.holding_registers, &register_map::NEXT_LOT);
        command_table::find_by_plc_code(code)?.build_from_registers(argument, next_lot)
    }
}

pub(super) struct Connection {
    state: Arc<Mutex<RegisterState>>,
    controller: ControllerHandle,
    peer: SocketAddr,
    may_write: bool,
    write_denied_warning: Once,
    /// By address, the word latched when the other half of its 32-bit value was read alone.
    latched_words: Mutex<[Option<u16>; INPUT_WORD_COUNT]>,
    pooled_connection: Arc<connections::Connection>,
}

fn validate_address_range(
    start_address: u16,
    word_count: usize,
    table_word_count: usize,
) -> Result<Range<usize>, ExceptionCode> {
    let range = usize::from(start_address)..usize::from(start_address) + word_count;
    match word_count {
        1..=MAX_WORDS_PER_REQUEST if range.end <= table_word_count => Ok(range),
        1..=MAX_WORDS_PER_REQUEST => Err(ExceptionCode::IllegalDataAddress),
        _ => Err(ExceptionCode::IllegalDataValue),
    }
}

/// For each 32-bit value of which `range` covers one word: replaces that word in `words` if it is
/// latched, or else latches the other word.
fn latch_split_values(
    words: &mut [u16; INPUT_WORD_COUNT],
    range: &Range<usize>,
    latched_words: &mut [Option<u16>; INPUT_WORD_COUNT],
) {
    let registers = register_map::INPUT_REGISTERS.iter().map(|input| &input.register);
    for register in registers.filter(|register| register.data_type == RegisterType::U32) {
        let first_address = register.address;
        let second_address = first_address + 1;
        let (read_address, other_address) =
            match (range.contains(&first_address), range.contains(&second_address)) {
                (true, false) => (first_address, second_address),
                (false, true) => (second_address, first_address),
                (true, true) => {
                    latched_words[first_address..=second_address].fill(None);
                    continue;
                }
                (false, false) => continue,
            };
        match latched_words[read_address].take() {
            Some(word) => words[read_address] = word,
            None => latched_words[other_address] = Some(words[other_address]),
        }
    }
}

impl Connection {
    /// Creates the service for one client. `may_write` is whether `peer` is in `plc.writers`.
    pub(crate) fn new(
        state: Arc<Mutex<RegisterState>>,
        controller: ControllerHandle,
        peer: SocketAddr,
        may_write: bool,
        pooled_connection: Arc<connections::Connection>,
    ) -> Self {
        let latched_words = Mutex::new([None; INPUT_WORD_COUNT]);
        Self {
            state,
            controller,
            peer,
            may_write,
            write_denied_warning: Once::new(),
            latched_words,
            pooled_connection,
        }
    }

    /// Reads input registers from one consistent snapshot. Reading half of a 32-bit value latches
    /// the other half for its next read.
    fn read_input_registers(
        &self,
        start_address: u16,
        word_count: u16,
    ) -> Result<Vec<u16>, ExceptionCode> {
        let range = validate_address_range(start_address, word_count.into(), INPUT_WORD_COUNT)?;
        let mut state = lock(&self.state);
        if self.may_write && range.contains(&register_map::COMMAND_ACK_ADDRESS) {
            state.handshake.record_read();
        }
        let plc_heartbeat = state.holding_registers[register_map::PLC_HEARTBEAT.address];
        let snapshot = RegisterSnapshot {
            status: &self.controller.get_status(),
            plc_heartbeat,
            acknowledged_id: state.handshake.acknowledged_id,
            result: state.handshake.result,
        };
        let mut words = register_map::encode_input_registers(&snapshot, state.word_order);
        latch_split_values(&mut words, &range, &mut lock(&self.latched_words));
        Ok(words[range].to_vec())
    }

    fn write_holding_registers(
        &self,
        start_address: u16,
        words: &[u16],
    ) -> Result<(), ExceptionCode> {
        if !self.may_write {
            self.write_denied_warning.call_once(|| {
                tracing::warn!(
                    "a write from {} was rejected: the address is not in plc.writers",
                    self.peer.ip()
                )
            });
            return Err(ExceptionCode::IllegalFunction);
        }
        let range = validate_address_range(start_address, words.len(), HOLDING_WORD_COUNT)?;
        let mut state = lock(&self.state);
        let previous_heartbeat = state.holding_registers[register_map::PLC_HEARTBEAT.address];
        state.holding_registers[range].copy_from_slice(words);
        if state.holding_registers[register_map::PLC_HEARTBEAT.address] != previous_heartbeat {
            self.controller.record_plc_heartbeat();
        }
        let id = state.decode_command_id();
        let code = state.holding_registers[register_map::COMMAND.address];
        let command = state.decode_command();
        let stops_feed = matches!(command, Some(Command::Abort | Command::Stop | Command::Hold));
        let Some(sequence_number) = state.handshake.accept(id, code, stops_feed) else {
            return Ok(());
        };
        let response = command.map(|command| {
            self.controller.submit_command(command, format!("PLC at {}", self.peer.ip()))
        });
        let state = self.state.clone();
        tokio::spawn(async move {
            let result = match response {
                Some(response) => {
                    response.await.map_or(CommandResult::Rejected, |()| CommandResult::Done)
                }
                None => CommandResult::Unknown,
            };
            lock(&state).handshake.complete(sequence_number, result);
        });
        Ok(())
    }
}

impl Service for Connection {
    type Request = Request<'static>;
    type Response = Response;
    type Exception = ExceptionCode;
    type Future = Ready<Result<Response, ExceptionCode>>;

    fn call(&self, request: Request<'static>) -> Self::Future {
        self.pooled_connection.mark_established();
        ready(match request {
            Request::ReadInputRegisters(start_address, word_count) => self
                .read_input_registers(start_address, word_count)
                .map(Response::ReadInputRegisters),
            Request::ReadHoldingRegisters(start_address, word_count) => validate_address_range(
                start_address,
                word_count.into(),
                HOLDING_WORD_COUNT,
            )
            .map(|range| {
                Response::ReadHoldingRegisters(lock(&self.state).holding_registers[range].to_vec())
            }),
            Request::WriteSingleRegister(start_address, word) => self
                .write_holding_registers(start_address, &[word])
                .map(|()| Response::WriteSingleRegister(start_address, word)),
            Request::WriteMultipleRegisters(start_address, words) => self
                .write_holding_registers(start_address, &words)
                .map(|()| Response::WriteMultipleRegisters(start_address, az::cast(words.len()))),
            _ => Err(ExceptionCode::IllegalFunction),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_single_word_reads_see_one_value_across_a_carry() {
        let mut latched_words = [None; INPUT_WORD_COUNT];
        // `kernels` occupies addresses 20 and 21.
        let mut read_kernels = |current_words: [u16; 2], range: Range<usize>| {
            let mut words = [0; INPUT_WORD_COUNT];
            words[20..22].copy_from_slice(&current_words);
            latch_split_values(&mut words, &range, &mut latched_words);
            words[range].to_vec()
        };
        assert_eq!(read_kernels([0, 0xFFFF], 20..21), [0]);
        assert_eq!(read_kernels([1, 0], 21..22), [0xFFFF]);
        // A latched word is used once, and a read of both words discards it.
        assert_eq!(read_kernels([1, 5], 21..22), [5]);
        assert_eq!(read_kernels([2, 6], 20..22), [2, 6]);
        assert_eq!(read_kernels([3, 7], 20..21), [3]);
    }

    #[test]
    fn address_range_must_be_non_empty_and_inside_the_table() {
        assert_eq!(validate_address_range(98, 2, 100), Ok(98..100));
        assert_eq!(validate_address_range(99, 2, 100), Err(ExceptionCode::IllegalDataAddress));
        assert_eq!(validate_address_range(0, 0, 100), Err(ExceptionCode::IllegalDataValue));
        assert_eq!(validate_address_range(0, 126, 200), Err(ExceptionCode::IllegalDataValue));
    }
}
