//! The operator of a guided step, at a terminal.

use std::io::{self, Write};
use std::thread;

use crossbeam_channel::{Receiver, TryRecvError, bounded};
use seedsort_core::error::{Result, bail};
use seedsort_runtime::commission::{Operator, OperatorInstruction};

/// Prompts on standard error, and reads responses from standard input.
pub(super) struct TerminalOperator {
    input_lines: Receiver<String>,
    instruction: OperatorInstruction,
}

impl TerminalOperator {
    /// Starts a thread that reads standard input, so that `poll_response` does not block.
    pub fn new() -> Self {
        let (sender, input_lines) = bounded(0);
        thread::spawn(move || {
            io::stdin().lines().map_while(io::Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { input_lines, instruction: OperatorInstruction::ClearBelt }
    }
}

impl Operator for TerminalOperator {
    fn show_instruction(&mut self, instruction: OperatorInstruction, _time_s: f64) {
        let prompt_suffix = match instruction {
            OperatorInstruction::DropKernel => "\n",
            OperatorInstruction::ConfirmEjection => " [y/n] ",
            _ => " [Enter] ",
        };
        self.instruction = instruction;
        let _ = write!(io::stderr(), "{instruction}{prompt_suffix}");
    }

    fn poll_response(&mut self) -> Result<Option<bool>> {
        let response = match self.input_lines.try_recv() {
            Ok(response) => response.trim().to_lowercase(),
            Err(TryRecvError::Empty) => return Ok(None),
            Err(TryRecvError::Disconnected) => {
                bail!(
                    Commissioning,
                    "this step needs answers, and its input has ended",
                    "run it in a terminal"
                )
            }
        };
        Ok(match (self.instruction, response.as_str()) {
            (OperatorInstruction::ConfirmEjection, "n" | "no") => Some(false),
            (OperatorInstruction::ConfirmEjection, other) if !matches!(other, "y" | "yes") => {
                self.show_instruction(self.instruction, 0.0);
                None
            }
            _ => Some(true),
        })
    }
}
