//! The PLC command handshake: which write of `command_id` issues a command, and the values of
//! `command_ack` and `command_result`.

use super::register_map::CommandResult;

pub(super) struct Handshake {
    /// Value of the `command_ack` register.
    pub acknowledged_id: u32,
    /// Value of the `command_result` register.
    pub result: CommandResult,
    /// The `command_id` and the `command` code that were last accepted.
    accepted_id: u32,
    accepted_code: u16,
    /// Number of accepted commands. Only the latest command's result is published.
    sequence_number: u64,
    /// Whether a writer has read `command_ack` since it reached `accepted_id`.
    is_result_read: bool,
}

impl Handshake {
    /// Creates an idle handshake whose `command_ack` is `initial_id`.
    pub(crate) fn new(initial_id: u32) -> Self {
        Self {
            acknowledged_id: initial_id,
            result: CommandResult::None,
            accepted_id: initial_id,
            accepted_code: 0,
            sequence_number: 0,
            is_result_read: true,
        }
    }

    /// Returns the sequence number for `complete` if `id` and `code` are a new command.
    ///
    /// A command with `stops_feed` does not wait for the previous one. It may have the next ID, or
    /// the previous command's ID, which is `command_ack` + 1 until the PLC reads the result.
    pub(crate) fn accept(&mut self, id: u32, code: u16, stops_feed: bool) -> Option<u64> {
        let has_next_id = id == self.accepted_id.wrapping_add(1);
        let replaces_previous =
            id == self.accepted_id && code != self.accepted_code && !self.is_result_read;
        let is_new = if stops_feed {
            has_next_id || replaces_previous
        } else {
            has_next_id && !self.is_pending()
        };
        if !is_new {
            return None;
        }
        if self.acknowledged_id == id {
            // The unread result belongs to the command that is replaced.
            self.acknowledged_id = id.wrapping_sub(1);
        }
        self.accepted_id = id;
        self.accepted_code = code;
        self.is_result_read = false;
        self.sequence_number += 1;
        Some(self.sequence_number)
    }

    /// Publishes `result`, unless a later command has superseded `sequence_number`.
    pub(crate) fn complete(&mut self, sequence_number: u64, result: CommandResult) {
        if sequence_number == self.sequence_number {
            self.acknowledged_id = self.accepted_id;
            self.result = result;
        }
    }

    /// Records that a writer has read `command_ack`.
    pub(crate) fn record_read(&mut self) {
        self.is_result_read = !self.is_pending();
    }

    fn is_pending(&self) -> bool {
        self.acknowledged_id != self.accepted_id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u16 = 2;
    const ABORT: u16 = 8;
    const SELECT_RECIPE: u16 = 21;

    fn get_registers(handshake: &Handshake) -> (u32, u16) {
        (handshake.acknowledged_id, handshake.result as u16)
    }

    #[test]
    fn abort_is_accepted_once_while_a_command_is_pending() {
        for abort_id in [101, 102] {
            let mut handshake = Handshake::new(100);
            let recipe = handshake.accept(101, SELECT_RECIPE, false).unwrap();
            handshake.record_read();
            assert_eq!(handshake.accept(abort_id, START, false), None);
            let abort = handshake.accept(abort_id, ABORT, true).unwrap();
            assert_eq!(handshake.accept(abort_id, ABORT, true), None);
            handshake.complete(abort, CommandResult::Done);
            handshake.complete(recipe, CommandResult::Rejected);
            assert_eq!(get_registers(&handshake), (abort_id, CommandResult::Done as u16));
            assert!(handshake.accept(abort_id + 1, START, false).is_some());
        }
    }

    #[test]
    fn abort_is_not_lost_when_the_previous_result_arrives_just_before_it() {
        let mut handshake = Handshake::new(100);
        let recipe = handshake.accept(101, SELECT_RECIPE, false).unwrap();
        handshake.record_read();
        handshake.complete(recipe, CommandResult::Rejected);
        let abort = handshake.accept(101, ABORT, true).unwrap();
        assert_eq!(handshake.acknowledged_id, 100);
        handshake.complete(abort, CommandResult::Done);
        assert_eq!(get_registers(&handshake), (101, CommandResult::Done as u16));
    }

    #[test]
    fn code_written_before_its_id_issues_no_command() {
        let mut handshake = Handshake::new(100);
        assert_eq!(handshake.accept(100, ABORT, true), None);
        assert_eq!(handshake.accept(7, ABORT, true), None);
        let start = handshake.accept(101, START, false).unwrap();
        handshake.complete(start, CommandResult::Done);
        handshake.record_read();
        assert_eq!(handshake.accept(101, ABORT, true), None);
    }
}
