//! One row of the command table, and how it builds a `Command`.

use seedsort_core::error::{Result, bail};
use seedsort_supervisor::Command;

use crate::auth::accounts::Role;
use crate::tag_value::TagValue;

/// How each remote interface names a command, and who may issue it.
pub(crate) struct CommandDefinition {
    /// The serialised name of the `Command` variant, as in `POST /api/commands/{name}`. Rows that
    /// differ only in a fixed argument share a name.
    pub name: &'static str,
    /// The lowest role that may issue the command, on the interfaces that have accounts.
    pub required_role: Role,
    /// Name of the OPC UA method and of the Sparkplug command metric, if the command has them.
    pub method_name: Option<&'static str>,
    /// The values of the PLC's `command` register that issue the command.
    pub plc_codes: &'static [PlcCode],
    /// The argument that a PLC or a method call supplies.
    pub argument: Argument,
}

/// One value of the PLC's `command` register.
pub(crate) struct PlcCode {
    /// The register's value. Codes 1 to 9 follow PackML.
    pub code: u16,
    /// Name in the published register map.
    pub name: &'static str,
    /// Description in the published register map.
    pub description: &'static str,
}

/// The type of a command's argument, with the constructor that takes it. `name` is the argument's
/// name in an OPC UA method.
pub(crate) enum Argument {
    /// The command has no argument, or a fixed one.
    None(fn() -> Command),
    /// An integer. A method call must pass a value from 0 to `max`.
    Integer { name: &'static str, max: i64, build: fn(i64) -> Command },
    /// A string.
    Text { name: &'static str, build: fn(String) -> Command },
    /// A JSON object, which only the JSON API and the control socket can carry.
    Json,
}

impl Argument {
    /// Returns the name and the default value of a method's argument, if it has one.
    pub(crate) fn get_name_and_default(&self) -> Option<(&'static str, TagValue)> {
        match *self {
            Self::Integer { name, .. } => Some((name, TagValue::Integer(0))),
            Self::Text { name, .. } => Some((name, TagValue::Text(String::new()))),
            Self::None(_) | Self::Json => None,
        }
    }
}

impl CommandDefinition {
    /// Builds the command from the PLC's `argument` and `next_lot` registers. The controller
    /// validates the values. Returns `None` if the argument is `Argument::Json`.
    pub(crate) fn build_from_registers(&self, argument: u16, next_lot: String) -> Option<Command> {
        match self.argument {
            Argument::None(build) => Some(build()),
            Argument::Integer { build, .. } => Some(build(argument.into())),
            Argument::Text { build, .. } => Some(build(next_lot)),
            Argument::Json => None,
        }
    }

    /// Builds the command from a method call. Fails if `value` has the wrong type or is out of
    /// range.
    pub(crate) fn build_from_value(&self, value: Option<TagValue>) -> Result<Command> {
        let expected = match (&self.argument, value) {
            (Argument::None(build), None) => return Ok(build()),
            (Argument::Integer { max, build, .. }, Some(TagValue::Integer(value)))
                if (0..=*max).contains(&value) =>
            {
                return Ok(build(value));
            }
            (Argument::Text { build, .. }, Some(TagValue::Text(text))) => return Ok(build(text)),
            (Argument::None(_), _) => "no argument".to_owned(),
            (Argument::Integer { max: i64::MAX, .. }, _) => "a non-negative integer".to_owned(),
            (Argument::Integer { max, .. }, _) => format!("an integer from 0 to {max}"),
            (Argument::Text { .. }, _) => "a string".to_owned(),
            (Argument::Json, _) => "a JSON object".to_owned(),
        };
        bail!(
            InvalidArgument,
            "the value does not fit the command, which takes {expected}",
            "see docs/plant.md"
        )
    }
}
