//! Commands for a running line, shared by the command line, the web page and the PLC.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::AlarmKind;

/// A command to a running line, from the command line, the page, a PLC, MQTT or OPC UA.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Command {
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
        recipe: PathBuf,
    },
    /// Acquire the camera's references, on a stopped line
    Calibrate {
        /// Which references to acquire
        references: ReferenceSelection,
    },
    /// Enable or disable the dry run, which counts without air, from the next start
    DryRun {
        /// Whether the dry run is enabled
        switch: Switch,
    },
    /// Enter or leave maintenance, which keeps the feed off and allows valve tests
    Maintenance {
        /// Whether maintenance is enabled
        switch: Switch,
    },
    /// Open one valve briefly, in maintenance
    Valve {
        /// Valve index, counted from 0 across all outlets
        valve: u16,
        /// Time to hold the valve open, in milliseconds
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
        alarm: Option<AlarmKind>,
    },
    /// Shelve an alarm for a number of minutes; 0 unshelves it
    Shelve {
        /// The alarm to shelve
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

impl Command {
    /// Returns whether the command can start the feeder or open a valve, and so must never be
    /// executed late.
    pub fn can_actuate(&self) -> bool {
        matches!(
            self,
            Self::Start | Self::Sample { .. } | Self::LaneTest { .. } | Self::Valve { .. }
        )
    }
}

/// Formats the command for the history database.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lot { name } => write!(f, "new lot: {name}"),
            Self::Recipe { recipe } => write!(f, "recipe: {}", recipe.display()),
            Self::Calibrate { references } => {
                write!(f, "references: ").and_then(|()| references.serialize(f))
            }
            Self::DryRun { switch } => write!(f, "dry run {switch}"),
            Self::Maintenance { switch } => write!(f, "maintenance {switch}"),
            Self::Valve { valve, ms } => write!(f, "test of valve {valve} for {ms} ms"),
            Self::LaneTest { seconds } => write!(f, "lane test for {seconds} s"),
            Self::Sensitivity { value } => write!(f, "sensitivity {value}"),
            Self::Acknowledge { alarm: Some(alarm) } => write!(f, "acknowledge {alarm}"),
            Self::Acknowledge { alarm: None } => write!(f, "acknowledge all alarms"),
            Self::Shelve { alarm, minutes } => write!(f, "shelve {alarm} for {minutes} min"),
            Self::Record { seconds } => write!(f, "record for {seconds} s"),
            Self::Sample { product, class, seconds } => {
                write!(f, "sample of {product}, {class}, for {seconds} s")
            }
            Self::Hopper { bad_share } => write!(f, "simulated hopper with {bad_share} bad"),
            command => command.serialize(f),
        }
    }
}

impl fmt::Display for Switch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An on/off command argument.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::VariantArray,
    strum::IntoStaticStr,
    strum::EnumMessage,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "kebab-case")]
pub enum Switch {
    /// Enable it
    On,
    /// Disable it
    Off,
}

/// Which references to acquire.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::VariantArray,
    strum::IntoStaticStr,
    strum::EnumMessage,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "kebab-case")]
pub enum ReferenceSelection {
    /// With the white tile in view. The camera needs a shutter
    Both,
    /// Cap the lens first, if the camera has no shutter
    Dark,
    /// With the white tile in view
    White,
}

/// Parses the argument of a `recipe` command as a number. Returns `None` for a directory.
pub fn parse_recipe_number(name: &Path) -> Option<usize> {
    name.to_str()?.parse().ok()
}
