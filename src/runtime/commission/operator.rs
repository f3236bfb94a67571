//! Operator instructions for the guided steps, and a simulated operator.

use std::fmt;

use seedsort_core::error::Result;
use seedsort_devices::simulator::SharedProcessModel;

/// The width of the simulated operator's ribbon.
const RIBBON_WIDTH_MM: f64 = 4.0;

/// An action that a guided step requests from the operator.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OperatorInstruction {
    /// Stop the belt, and clear it under the camera.
    ClearBelt,
    /// Place a white card across the scan line.
    PlaceCard {
        /// The card's width across the belt.
        width_mm: f64,
    },
    /// Stand clear of a valve, which then pulses until the next instruction is complete.
    StandClear {
        /// The index of the valve.
        valve: u16,
    },
    /// Place a white ribbon along the belt, from a nozzle to the scan line.
    PlaceRibbon {
        /// The index of the nozzle's valve.
        valve: u16,
    },
    /// Run the empty belt at its working speed.
    RunEmptyBelt,
    /// Put one kernel on the belt. The camera detects it, so no response is required.
    DropKernel,
    /// Report whether the kernel was ejected. This is the only yes/no question.
    ConfirmEjection,
}

/// Presents instructions to the person who commissions the line, and collects the responses.
pub trait Operator {
    /// Presents `instruction`. `time_s` is the time on the line's clock, which may be virtual.
    fn show_instruction(&mut self, instruction: OperatorInstruction, time_s: f64);

    /// Returns the response, or `None` until the instruction is complete. It must not block,
    /// because the same thread services the ejector.
    fn poll_response(&mut self) -> Result<Option<bool>>;
}

impl fmt::Display for OperatorInstruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ClearBelt => write!(f, "Stop the belt, and clear it under the camera."),
            Self::PlaceCard { width_mm } => write!(
                f,
                "Lay the white card, {width_mm} mm wide, squarely across the camera's line, with both edges in view."
            ),
            Self::StandClear { valve } => {
                write!(f, "Valve {valve} is about to pulse once a second. Stand clear of the air.")
            }
            Self::PlaceRibbon { valve } => write!(
                f,
                "Lay a narrow white ribbon along the belt, from under nozzle {valve} to beyond the camera's line."
            ),
            Self::RunEmptyBelt => {
                write!(
                    f,
                    "Run the belt empty, at its working speed. The valves will fire: stand clear."
                )
            }
            Self::DropKernel => write!(f, "Put one kernel on the belt, before the camera."),
            Self::ConfirmEjection => write!(f, "Was it blown off?"),
        }
    }
}

/// Acts on the simulated process, and reports only what a person could observe.
pub(super) struct SimulatedOperator {
    process_model: SharedProcessModel,
    instruction: OperatorInstruction,
    counts_at_drop: GoodKernelCounts,
}

/// The ground truth's counts of good kernels when the last kernel was dropped.
#[derive(Default)]
struct GoodKernelCounts {
    total: u64,
    ejected: u64,
}

impl SimulatedOperator {
    pub(crate) fn new(process_model: SharedProcessModel) -> Self {
        Self {
            process_model,
            instruction: OperatorInstruction::ClearBelt,
            counts_at_drop: GoodKernelCounts::default(),
        }
    }
}

impl Operator for SimulatedOperator {
    fn show_instruction(&mut self, instruction: OperatorInstruction, time_s: f64) {
        tracing::info!("instruction to the simulated operator: {instruction}");
        let mut process_model = self.process_model.lock();
        let (centre_mm, width_mm) = match instruction {
            OperatorInstruction::PlaceCard { width_mm } => {
                (process_model.config.width_mm() / 2.0, width_mm)
            }
            OperatorInstruction::PlaceRibbon { valve } => {
                let jet_range_mm = process_model.config.get_jet_range_mm(valve.into());
                (jet_range_mm.start.midpoint(jet_range_mm.end), RIBBON_WIDTH_MM)
            }
            _ => (0.0, 0.0),
        };
        process_model.card_mm = Some(centre_mm - width_mm / 2.0..centre_mm + width_mm / 2.0);
        if instruction == OperatorInstruction::DropKernel {
            self.counts_at_drop = GoodKernelCounts {
                total: process_model.ground_truth.good,
                ejected: process_model.ground_truth.good_lost,
            };
            process_model.drop_kernel(time_s);
        }
        self.instruction = instruction;
    }

    fn poll_response(&mut self) -> Result<Option<bool>> {
        let ground_truth = self.process_model.lock().ground_truth;
        Ok(match self.instruction {
            OperatorInstruction::ConfirmEjection => (ground_truth.good > self.counts_at_drop.total)
                .then_some(ground_truth.good_lost > self.counts_at_drop.ejected),
            _ => Some(true),
        })
    }
}
