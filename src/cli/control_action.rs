//! The subcommands of `seedsort control`: the command-line syntax of each `Command`.

use std::path::PathBuf;

use seedsort_supervisor::{AlarmKind, Command, ReferenceSelection, Switch};

use super::enum_parser::create_enum_parser;

#[derive(clap::Subcommand)]
pub(super) enum ControlAction {
    /// Show the state, the counts, and why the feed is off
    Status,
    /// Start the feed and the air, or resume after a hold
    Start,
    /// Stop the feed, sort until the belt is empty, and stop
    Stop,
    /// Stop the feed, and keep sorting what is on the belt
    Hold,
    /// Close the valves and stop the feed immediately, as a fault does
    Abort,
    /// Clear a fault whose cause is gone. This does not start the line
    Clear,
    /// Go from stopped to idle, for a PLC that follows PackML. `start` does not need it
    Reset,
    /// Begin a new lot, on an empty belt
    Lot {
        /// Name of the new lot
        name: String,
    },
    /// Change the recipe, on an empty belt
    Recipe {
        /// The recipe's directory, or its number in line.toml
        #[arg(value_name = "DIR|NUMBER")]
        recipe: PathBuf,
    },
    /// Acquire the camera's references, on a stopped line
    Calibrate {
        /// Which references to acquire
        #[arg(default_value = "both", value_parser = create_enum_parser::<ReferenceSelection>())]
        references: ReferenceSelection,
    },
    /// Enable or disable the dry run, which counts without air, from the next start
    DryRun {
        /// Whether the dry run is enabled
        #[arg(value_parser = create_enum_parser::<Switch>())]
        switch: Switch,
    },
    /// Enter or leave maintenance, which keeps the feed off and allows valve tests
    Maintenance {
        /// Whether maintenance is enabled
        #[arg(value_parser = create_enum_parser::<Switch>())]
        switch: Switch,
    },
    /// Open one valve briefly, in maintenance
    Valve {
        /// Valve index, counted from 0 across all outlets
        valve: u16,
        /// Time to hold the valve open, in milliseconds
        #[arg(long, default_value_t = 100)]
        ms: u64,
    },
    /// Feed known bad seed in maintenance, with the air on, and record the counts of each lane
    LaneTest {
        /// Feed duration in seconds
        seconds: f64,
    },
    /// Reject more (up to 100) or less (down to 0) than the recipe does at 50
    Sensitivity {
        /// Sensitivity, from 0 to 100
        value: u8,
    },
    /// Acknowledge one alarm, or all
    Acknowledge {
        /// The alarm to acknowledge; all alarms if omitted
        #[arg(value_parser = create_enum_parser::<AlarmKind>())]
        alarm: Option<AlarmKind>,
    },
    /// Shelve an alarm for a number of minutes; 0 unshelves it
    Shelve {
        /// The alarm to shelve
        #[arg(value_parser = create_enum_parser::<AlarmKind>())]
        alarm: AlarmKind,
        /// Shelving time in minutes
        minutes: f64,
    },
    /// Record the last few seconds and this many more; 0 ends a recording
    Record {
        /// Seconds to record from now
        seconds: f64,
    },
    /// Feed one class of seed with the air off, and record all its bands for training
    Sample {
        /// Name of the product that the sample belongs to
        product: String,
        /// Class label of the seed
        class: String,
        /// Feed duration in seconds
        seconds: f64,
    },
    /// Fill a simulated line's hopper with this fraction of bad seed
    Hopper {
        /// Fraction of bad seed, from 0 to 1
        bad_share: f64,
    },
}

impl From<ControlAction> for Command {
    fn from(action: ControlAction) -> Self {
        match action {
            ControlAction::Status => Self::Status,
            ControlAction::Start => Self::Start,
            ControlAction::Stop => Self::Stop,
            ControlAction::Hold => Self::Hold,
            ControlAction::Abort => Self::Abort,
            ControlAction::Clear => Self::Clear,
            ControlAction::Reset => Self::Reset,
            ControlAction::Lot { name } => Self::Lot { name },
            ControlAction::Recipe { recipe } => Self::Recipe { recipe },
            ControlAction::Calibrate { references } => Self::Calibrate { references },
            ControlAction::DryRun { switch } => Self::DryRun { switch },
            ControlAction::Maintenance { switch } => Self::Maintenance { switch },
            ControlAction::Valve { valve, ms } => Self::Valve { valve, ms },
            ControlAction::LaneTest { seconds } => Self::LaneTest { seconds },
            ControlAction::Sensitivity { value } => Self::Sensitivity { value },
            ControlAction::Acknowledge { alarm } => Self::Acknowledge { alarm },
            ControlAction::Shelve { alarm, minutes } => Self::Shelve { alarm, minutes },
            ControlAction::Record { seconds } => Self::Record { seconds },
            ControlAction::Sample { product, class, seconds } => {
                Self::Sample { product, class, seconds }
            }
            ControlAction::Hopper { bad_share } => Self::Hopper { bad_share },
        }
    }
}
