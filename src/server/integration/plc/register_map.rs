//! The register map. The server and the published tables both come from these definitions.

use std::fmt::Write;

use az::{SaturatingAs, WrappingAs};
use seedsort_core::limits;
use seedsort_core::sorting::RejectReason;
use seedsort_supervisor::{Status, StopCode, StopReason};

use super::config::WordOrder;
use crate::command_table;

/// Incremented only when a register moves or changes meaning, not when one is added.
const MAP_VERSION: u32 = 1;

/// Data type of a register. Its `Debug` name appears in the published map.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RegisterType {
    /// One register.
    U16,
    /// Two registers, in the configured word order.
    U32,
    /// Two UTF-8 bytes per register, high byte first, padded with zeros.
    Text,
}

impl RegisterType {
    /// Returns the number of 16-bit registers that a value occupies.
    pub(crate) fn word_count(self) -> usize {
        match self {
            Self::U16 => 1,
            Self::U32 => 2,
            Self::Text => limits::MAX_LOT_NAME_BYTES / 2,
        }
    }
}

/// The data from which the input registers are encoded.
pub(crate) struct RegisterSnapshot<'a> {
    /// The controller's latest status.
    pub status: &'a Status,
    /// The last value written to `plc_heartbeat`.
    pub plc_heartbeat: u16,
    /// Value of `command_ack`.
    pub acknowledged_id: u32,
    /// Value of `command_result`.
    pub result: CommandResult,
}

/// Values of the `command_result` register.
#[derive(Debug, Clone, Copy)]
pub(crate) enum CommandResult {
    /// No command has completed yet.
    None = 0,
    /// The command succeeded.
    Done = 1,
    /// The controller rejected the command.
    Rejected = 2,
    /// The command code is not in the command table.
    Unknown = 3,
}

/// The source of an input register's value.
pub(crate) enum RegisterSource {
    /// An integer, truncated to the register's width.
    Number(fn(&RegisterSnapshot<'_>) -> u64),
    /// The lot's kernel count for one reject reason.
    Reason(RejectReason),
    /// A string, truncated to the register's length.
    Text(for<'a> fn(&RegisterSnapshot<'a>) -> &'a str),
}

/// Definition of one value in the register map.
pub(crate) struct Register {
    /// Zero-based address of its first word.
    pub address: usize,
    /// Encoding and width.
    pub data_type: RegisterType,
    /// Name in the published map.
    pub name: &'static str,
    /// Description in the published map.
    pub description: &'static str,
}

/// An input register, and the source of its value.
pub(crate) struct InputRegister {
    /// Address, type and published text.
    pub register: Register,
    source: RegisterSource,
}

const fn define_input(
    address: usize,
    data_type: RegisterType,
    name: &'static str,
    description: &'static str,
    source: RegisterSource,
) -> InputRegister {
    InputRegister { register: define_register(address, data_type, name, description), source }
}

const fn define_register(
    address: usize,
    data_type: RegisterType,
    name: &'static str,
    description: &'static str,
) -> Register {
    Register { address, data_type, name, description }
}

fn get_stop_code(stop_reason: &Option<StopReason>) -> u64 {
    stop_reason.as_ref().map_or(0, |stop_reason| stop_reason.code as u64)
}

fn get_highest_alarm_priority(status: &Status) -> u64 {
    let active_alarms =
        status.alarms.iter().filter(|alarm| alarm.active && alarm.shelved_s.is_none());
    active_alarms.map(|alarm| 1 + alarm.priority as u64).min().unwrap_or(0)
}

use RegisterSource::Number;
use RegisterType::{Text, U16, U32};

/// Address of `command_ack`. The handshake tracks reads of it.
pub(crate) const COMMAND_ACK_ADDRESS: usize = 14;

/// The input registers and their sources.
#[rustfmt::skip]
pub(crate) const INPUT_REGISTERS: &[InputRegister] = &[
    define_input(0, U32, "test_pattern", "0x12345678, to check addressing and word order", Number(|_| 0x1234_5678)),
    define_input(2, U16, "map_version", "The version of this map", Number(|_| MAP_VERSION.into())),
    define_input(3, U16, "heartbeat", "Counts ten times a second while the core runs", Number(|snapshot| (snapshot.status.seconds * 10.0).saturating_as())),
    define_input(4, U16, "plc_heartbeat_echo", "The plc_heartbeat that was last written", Number(|snapshot| snapshot.plc_heartbeat.into())),
    define_input(5, U16, "state", "The PackML state", Number(|snapshot| snapshot.status.state as u64)),
    define_input(6, U16, "mode", "1 production, 2 maintenance", Number(|snapshot| 1 + u64::from(snapshot.status.maintenance))),
    define_input(7, U16, "cause", "Why it is aborted, held or suspended; otherwise 0", Number(|snapshot| get_stop_code(&snapshot.status.stop_reason))),
    define_input(8, U16, "trouble", "What would keep it from starting or clearing now; otherwise 0", Number(|snapshot| get_stop_code(&snapshot.status.blocking_fault))),
    define_input(9, U16, "feed_permit", "1 while seed may be fed", Number(|snapshot| snapshot.status.feed_permit.into())),
    define_input(10, U16, "product_ok", "1 while what leaves the belt is sorted", Number(|snapshot| snapshot.status.product_ok.into())),
    define_input(11, U16, "belt_empty", "1 while the lot and recipe may be changed", Number(|snapshot| snapshot.status.belt_empty.into())),
    define_input(12, U16, "dry_run", "1 while it counts without air", Number(|snapshot| snapshot.status.dry_run.into())),
    define_input(13, U16, "inputs", "Bit 0 air pressure, 1 belt running, 2 lamp, 3 bin has room", Number(|snapshot| (snapshot.status.inputs & 0xF).into())),
    define_input(COMMAND_ACK_ADDRESS, U32, "command_ack", "The command_id of the last command that was answered", Number(|snapshot| snapshot.acknowledged_id.into())),
    define_input(16, U16, "command_result", "0 none yet, 1 done, 2 refused, 3 unknown command", Number(|snapshot| snapshot.result as u64)),
    define_input(17, U16, "recipe", "The recipe's number; 65535 if it has none", Number(|snapshot| snapshot.status.recipe.number.unwrap_or(u16::MAX).into())),
    define_input(18, U16, "reject_rate", "Of the last 200 kernels, in hundredths of a percent", Number(|snapshot| (snapshot.status.reject_rate * 1e4).round().saturating_as())),
    define_input(19, U16, "belt_speed", "mm/s", Number(|snapshot| snapshot.status.belt_speed_mm_s.round().saturating_as::<u16>().into())),
    define_input(20, U32, "kernels", "In this lot, as are all the counts", Number(|snapshot| snapshot.status.lot.counters.kernels)),
    define_input(22, U32, "accepted", "Left on the belt", Number(|snapshot| snapshot.status.lot.counters.accepted)),
    define_input(24, U32, "rejected", "Blown off, to any outlet", Number(|snapshot| snapshot.status.lot.counters.rejected)),
    define_input(26, U32, "missed", "Their blasts were unsent or unconfirmed", Number(|snapshot| snapshot.status.lot.counters.missed)),
    define_input(28, U32, "outlet_1", "Blown to the rejects", Number(|snapshot| snapshot.status.lot.counters.outlets[0])),
    define_input(30, U32, "outlet_2", "Blown to the first grade", Number(|snapshot| snapshot.status.lot.counters.outlets[1])),
    define_input(32, U32, "outlet_3", "Blown to the second grade", Number(|snapshot| snapshot.status.lot.counters.outlets[2])),
    define_input(34, U32, "lines_lost", "Camera lines", Number(|snapshot| snapshot.status.lot.counters.lines_lost)),
    define_input(36, U32, "unsorted_mm", "Belt that may have passed unsorted", Number(|snapshot| snapshot.status.lot.counters.unsorted_mm.ceil().saturating_as())),
    define_input(38, U16, "lamp", "Its light in percent of the white reference's; 0 with no white strip", Number(|snapshot| snapshot.status.light.map_or(0, |illumination| (illumination.intensity_ratio * 100.0).round().saturating_as::<u16>().into()))),
    define_input(39, U16, "needs_white", "1 once the lamp has drifted past max_drift", Number(|snapshot| snapshot.status.light.is_some_and(|illumination| illumination.needs_white).into())),
    define_input(40, U32, "reason_class", "Rejected or missed for this reason", RegisterSource::Reason(RejectReason::Class)),
    define_input(42, U32, "reason_double", "Likewise", RegisterSource::Reason(RejectReason::Double)),
    define_input(44, U32, "reason_cut", "Likewise", RegisterSource::Reason(RejectReason::Cut)),
    define_input(46, U32, "reason_oversize", "Likewise", RegisterSource::Reason(RejectReason::Oversize)),
    define_input(48, U32, "reason_late", "Likewise", RegisterSource::Reason(RejectReason::Late)),
    define_input(50, U32, "reason_error", "Likewise", RegisterSource::Reason(RejectReason::Error)),
    define_input(52, U32, "reason_neighbour", "Likewise", RegisterSource::Reason(RejectReason::Neighbour)),
    define_input(54, U32, "reason_unsure", "Likewise", RegisterSource::Reason(RejectReason::Unsure)),
    define_input(56, U16, "alarm", "The most urgent that is active and not shelved: 1 high, 2 medium, 3 low; otherwise 0", Number(|snapshot| get_highest_alarm_priority(snapshot.status))),
    define_input(57, U16, "unacknowledged", "1 while any alarm is", Number(|snapshot| snapshot.status.alarms.iter().any(|alarm| !alarm.acknowledged).into())),
    define_input(58, U16, "sensitivity", "From 0 to 100", Number(|snapshot| snapshot.status.sensitivity.value().into())),
    define_input(60, Text, "lot", "The lot's name", RegisterSource::Text(|snapshot| &snapshot.status.lot.name)),
    define_input(76, Text, "recipe_name", "The start of the recipe's name", RegisterSource::Text(|snapshot| &snapshot.status.recipe.name)),
    define_input(92, U32, "reason_unmatched", "As the reasons above", RegisterSource::Reason(RejectReason::Unmatched)),
    define_input(94, U32, "reason_shape", "Likewise", RegisterSource::Reason(RejectReason::Shape)),
];
/// Size of the input register table, including unused addresses.
pub(crate) const INPUT_WORD_COUNT: usize = 100;

/// Holding register for the PLC's heartbeat.
pub(crate) const PLC_HEARTBEAT: Register = define_register(
    0,
    U16,
    "plc_heartbeat",
    "The PLC changes it at least once in plc.heartbeat_ms",
);
/// Holding register for the command code.
pub(crate) const COMMAND: Register = define_register(1, U16, "command", "One of the command codes");
/// Holding register for the command's argument.
pub(crate) const ARGUMENT: Register =
    define_register(2, U16, "argument", "For the commands that take one");
/// Holding registers whose write issues the command.
pub(crate) const COMMAND_ID: Register =
    define_register(4, U32, "command_id", "Writing command_ack + 1 here gives the command");
/// Holding registers for the lot name of `new_lot`.
pub(crate) const NEXT_LOT: Register =
    define_register(6, Text, "next_lot", "The name for the new_lot command");
const HOLDING_REGISTERS: [Register; 5] = [PLC_HEARTBEAT, COMMAND, ARGUMENT, COMMAND_ID, NEXT_LOT];
/// Size of the holding register table.
pub(crate) const HOLDING_WORD_COUNT: usize = 22;

/// Encodes all input registers from `snapshot`. Counts wrap at 32 bits.
pub(crate) fn encode_input_registers(
    snapshot: &RegisterSnapshot<'_>,
    word_order: WordOrder,
) -> [u16; INPUT_WORD_COUNT] {
    let mut words = [0; INPUT_WORD_COUNT];
    for InputRegister { register, source } in INPUT_REGISTERS {
        let words = &mut words[register.address..][..register.data_type.word_count()];
        let number = match source {
            RegisterSource::Number(source) => source(snapshot),
            RegisterSource::Reason(reason) => {
                snapshot.status.lot.counters.reasons[*reason as usize]
            }
            RegisterSource::Text(source) => {
                for (word, pair) in words.iter_mut().zip(source(snapshot).as_bytes().chunks(2)) {
                    *word = u16::from_be_bytes([pair[0], pair.get(1).copied().unwrap_or(0)]);
                }
                continue;
            }
        };
        for (word_index, word) in words.iter_mut().enumerate() {
            *word = (number >> (16 * word_index)).wrapping_as();
        }
        if word_order == WordOrder::HighFirst {
            words.reverse();
        }
    }
    words
}

/// Decodes a `U32` register of `holding_registers`.
pub(crate) fn decode_u32(
    holding_registers: &[u16],
    register: &Register,
    word_order: WordOrder,
) -> u32 {
    let first_word = u32::from(holding_registers[register.address]);
    let second_word = u32::from(holding_registers[register.address + 1]);
    match word_order {
        WordOrder::HighFirst => first_word << 16 | second_word,
        WordOrder::LowFirst => second_word << 16 | first_word,
    }
}

/// Decodes a `Text` register of `holding_registers`, up to its first zero byte.
pub(crate) fn decode_text(holding_registers: &[u16], register: &Register) -> String {
    let words = &holding_registers[register.address..][..register.data_type.word_count()];
    let bytes: Vec<_> =
        words.iter().flat_map(|word| word.to_be_bytes()).take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Renders the registers, command codes and cause codes as CSV, for a PLC's tag list.
pub fn render_register_map() -> String {
    let mut table = csv::Writer::from_writer(Vec::new());
    let mut write_row =
        |cells: [&str; 5]| table.write_record(cells).expect("writing to a Vec cannot fail");
    write_row(["table", "number", "type", "name", "meaning"]);
    let inputs = INPUT_REGISTERS.iter().map(|input| ("input", &input.register));
    for (table, register) in
        inputs.chain(HOLDING_REGISTERS.iter().map(|register| ("holding", register)))
    {
        let mut data_type = format!("{:?}", register.data_type).to_lowercase();
        if register.data_type == Text {
            let _ = write!(data_type, "{}", limits::MAX_LOT_NAME_BYTES);
        }
        write_row([
            table,
            &register.address.to_string(),
            &data_type,
            register.name,
            register.description,
        ]);
    }
    for plc_code in command_table::list_plc_codes() {
        write_row(["command", &plc_code.code.to_string(), "", plc_code.name, plc_code.description]);
    }
    for cause in StopCode::ALL {
        let name = serde_json::json!(cause);
        write_row([
            "cause",
            &(cause as u16).to_string(),
            "",
            name.as_str().unwrap_or_default(),
            cause.to_stop_reason().error.cause(),
        ]);
    }
    String::from_utf8(table.into_inner().expect("writing to a Vec cannot fail"))
        .expect("every cell is UTF-8")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode_status(status: &Status, word_order: WordOrder) -> [u16; INPUT_WORD_COUNT] {
        let snapshot = RegisterSnapshot {
            status,
            plc_heartbeat: 0,
            acknowledged_id: 0,
            result: CommandResult::None,
        };
        encode_input_registers(&snapshot, word_order)
    }

    fn assert_disjoint<'a>(registers: impl Iterator<Item = &'a Register>, word_count: usize) {
        let mut owners = vec![None; word_count];
        for register in registers {
            for owner in &mut owners[register.address..][..register.data_type.word_count()] {
                assert_eq!(owner.replace(register.name), None, "{} overlaps", register.name);
            }
        }
    }

    #[test]
    fn registers_fit_their_table_and_do_not_overlap() {
        assert_disjoint(INPUT_REGISTERS.iter().map(|input| &input.register), INPUT_WORD_COUNT);
        assert_disjoint(HOLDING_REGISTERS.iter(), HOLDING_WORD_COUNT);
    }

    #[test]
    fn every_reject_reason_has_a_register_of_its_name() {
        for reason in RejectReason::ALL {
            let name = format!("reason_{reason}");
            let input =
                INPUT_REGISTERS.iter().find(|input| input.register.name == name).expect(&name);
            assert!(matches!(input.source, RegisterSource::Reason(source) if source == reason));
        }
    }

    #[test]
    fn counts_wrap_at_32_bits_in_the_configured_word_order() {
        let mut status = Status::default();
        status.lot.counters.kernels = 0x7_0001_0002;
        assert_eq!(encode_status(&status, WordOrder::HighFirst)[20..22], [1, 2]);
        assert_eq!(encode_status(&status, WordOrder::LowFirst)[20..22], [2, 1]);
        let words = [0, 0, 0, 0, 1, 2];
        assert_eq!(decode_u32(&words, &COMMAND_ID, WordOrder::HighFirst), 0x1_0002);
        assert_eq!(decode_u32(&words, &COMMAND_ID, WordOrder::LowFirst), 0x2_0001);
    }

    #[test]
    fn text_is_padded_or_truncated_and_ignores_the_word_order() {
        let mut status = Status::default();
        status.lot.name = "L-7".into();
        status.recipe.name = "a".repeat(100);
        for word_order in [WordOrder::HighFirst, WordOrder::LowFirst] {
            let words = encode_status(&status, word_order);
            assert_eq!(words[60..63], [0x4C2D, 0x3700, 0]);
            assert_eq!(words[76..92], [0x6161; 16]);
            assert_eq!(words[92..], [0; 8]);
        }
    }

    #[test]
    fn decoded_text_ends_at_the_first_zero_byte() {
        let mut words = [0x6161; HOLDING_WORD_COUNT];
        assert_eq!(decode_text(&words, &NEXT_LOT), "a".repeat(32));
        words[7] = 0x6200;
        assert_eq!(decode_text(&words, &NEXT_LOT), "aab");
    }
}
