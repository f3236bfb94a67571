//! The command table and its lookups.

use az::SaturatingAs;
use seedsort_supervisor::{Command, ReferenceSelection, Switch};
use serde_json::Value;

use super::definition::{Argument, CommandDefinition, PlcCode};
use crate::auth::accounts::Role;

/// How long the PLC's `test_valve` opens the valve.
const VALVE_TEST_MS: u64 = 100;

/// Every command. Methods are published in this order. A PLC or a method call selects a recipe
/// only by number, never by path.
pub(super) const COMMANDS: &[CommandDefinition] = &[
    CommandDefinition {
        name: "status",
        required_role: Role::Viewer,
        method_name: None,
        plc_codes: &[],
        argument: Argument::None(|| Command::Status),
    },
    CommandDefinition {
        name: "start",
        required_role: Role::Operator,
        method_name: Some("Start"),
        plc_codes: &[
            PlcCode { code: 2, name: "start", description: "" },
            PlcCode { code: 5, name: "unhold", description: "The same as start" },
        ],
        argument: Argument::None(|| Command::Start),
    },
    CommandDefinition {
        name: "stop",
        required_role: Role::Operator,
        method_name: Some("Stop"),
        plc_codes: &[PlcCode { code: 3, name: "stop", description: "" }],
        argument: Argument::None(|| Command::Stop),
    },
    CommandDefinition {
        name: "hold",
        required_role: Role::Operator,
        method_name: Some("Hold"),
        plc_codes: &[PlcCode { code: 4, name: "hold", description: "" }],
        argument: Argument::None(|| Command::Hold),
    },
    CommandDefinition {
        name: "abort",
        required_role: Role::Operator,
        method_name: Some("Abort"),
        plc_codes: &[PlcCode { code: 8, name: "abort", description: "" }],
        argument: Argument::None(|| Command::Abort),
    },
    CommandDefinition {
        name: "clear",
        required_role: Role::Operator,
        method_name: Some("Clear"),
        plc_codes: &[PlcCode { code: 9, name: "clear", description: "" }],
        argument: Argument::None(|| Command::Clear),
    },
    CommandDefinition {
        name: "reset",
        required_role: Role::Operator,
        method_name: Some("Reset"),
        plc_codes: &[PlcCode { code: 1, name: "reset", description: "" }],
        argument: Argument::None(|| Command::Reset),
    },
    CommandDefinition {
        name: "acknowledge",
        required_role: Role::Operator,
        method_name: Some("Acknowledge"),
        plc_codes: &[PlcCode { code: 18, name: "acknowledge", description: "All alarms" }],
        argument: Argument::None(|| Command::Acknowledge { alarm: None }),
    },
    CommandDefinition {
        name: "lot",
        required_role: Role::Operator,
        method_name: Some("NewLot"),
        plc_codes: &[PlcCode { code: 20, name: "new_lot", description: "Named by next_lot" }],
        argument: Argument::Text { name: "Name", build: |name| Command::Lot { name } },
    },
    CommandDefinition {
        name: "recipe",
        required_role: Role::Operator,
        method_name: Some("ChooseRecipe"),
        plc_codes: &[PlcCode {
            code: 21,
            name: "select_recipe",
            description: "The argument is its number",
        }],
        argument: Argument::Integer {
            name: "Number",
            max: i64::MAX,
            build: |number| Command::Recipe { recipe: number.to_string().into() },
        },
    },
    CommandDefinition {
        name: "sensitivity",
        required_role: Role::Operator,
        method_name: Some("SetSensitivity"),
        plc_codes: &[PlcCode {
            code: 19,
            name: "sensitivity",
            description: "The argument is from 0 to 100",
        }],
        argument: Argument::Integer {
            name: "Value",
            max: 100,
            build: |value| Command::Sensitivity { value: value.saturating_as() },
        },
    },
    CommandDefinition {
        name: "dry_run",
        required_role: Role::Engineer,
        method_name: None,
        plc_codes: &[PlcCode {
            code: 22,
            name: "dry_run",
            description: "The argument is 1 for on, 0 for off",
        }],
        argument: Argument::Integer {
            name: "Switch",
            max: 1,
            build: |value| Command::DryRun { switch: parse_switch(value) },
        },
    },
    CommandDefinition {
        name: "maintenance",
        required_role: Role::Engineer,
        method_name: None,
        plc_codes: &[PlcCode {
            code: 23,
            name: "maintenance",
            description: "The argument is 1 for on, 0 for off",
        }],
        argument: Argument::Integer {
            name: "Switch",
            max: 1,
            build: |value| Command::Maintenance { switch: parse_switch(value) },
        },
    },
    CommandDefinition {
        name: "valve",
        required_role: Role::Engineer,
        method_name: None,
        plc_codes: &[PlcCode {
            code: 24,
            name: "test_valve",
            description: "The argument is the valve, which opens for 100 ms",
        }],
        argument: Argument::Integer {
            name: "Valve",
            max: u16::MAX as i64,
            build: |valve| Command::Valve { valve: valve.saturating_as(), ms: VALVE_TEST_MS },
        },
    },
    CommandDefinition {
        name: "calibrate",
        required_role: Role::Operator,
        method_name: None,
        plc_codes: &[PlcCode {
            code: 25,
            name: "calibrate",
            description: "The white tile is in view, and the camera has a shutter",
        }],
        argument: Argument::None(|| Command::Calibrate { references: ReferenceSelection::Both }),
    },
    CommandDefinition {
        name: "calibrate",
        required_role: Role::Operator,
        method_name: None,
        plc_codes: &[PlcCode { code: 26, name: "calibrate_dark", description: "" }],
        argument: Argument::None(|| Command::Calibrate { references: ReferenceSelection::Dark }),
    },
    CommandDefinition {
        name: "calibrate",
        required_role: Role::Operator,
        method_name: None,
        plc_codes: &[PlcCode { code: 27, name: "calibrate_white", description: "" }],
        argument: Argument::None(|| Command::Calibrate { references: ReferenceSelection::White }),
    },
    define_json_command("shelve", Role::Operator),
    define_json_command("record", Role::Operator),
    define_json_command("hopper", Role::Operator),
    define_json_command("lane_test", Role::Engineer),
    define_json_command("sample", Role::Engineer),
];

const fn define_json_command(name: &'static str, required_role: Role) -> CommandDefinition {
    CommandDefinition {
        name,
        required_role,
        method_name: None,
        plc_codes: &[],
        argument: Argument::Json,
    }
}

fn parse_switch(value: i64) -> Switch {
    if value == 0 { Switch::Off } else { Switch::On }
}

/// Returns the serialised name of `command`'s variant.
pub(super) fn get_name(command: &Command) -> Option<String> {
    match serde_json::to_value(command).ok()? {
        Value::String(name) => Some(name),
        Value::Object(fields) => fields.into_iter().next().map(|(name, _)| name),
        _ => None,
    }
}

/// Returns the lowest role that may issue `command`, or the highest role if it has no row.
pub(crate) fn get_required_role(command: &Command) -> Role {
    get_name(command)
        .and_then(|name| COMMANDS.iter().find(|definition| definition.name == name))
        .map_or(Role::Engineer, |definition| definition.required_role)
}

/// Returns the commands that MQTT and OPC UA offer, each with its method name.
pub(crate) fn list_methods() -> impl Iterator<Item = (&'static str, &'static CommandDefinition)> {
    COMMANDS.iter().filter_map(|definition| Some((definition.method_name?, definition)))
}

/// Returns all PLC codes in ascending order.
pub(crate) fn list_plc_codes() -> Vec<&'static PlcCode> {
    let mut plc_codes: Vec<_> =
        COMMANDS.iter().flat_map(|definition| definition.plc_codes).collect();
    plc_codes.sort_by_key(|plc_code| plc_code.code);
    plc_codes
}

/// Returns the command that `code` issues when a PLC writes it to the `command` register.
pub(crate) fn find_by_plc_code(code: u16) -> Option<&'static CommandDefinition> {
    COMMANDS
        .iter()
        .find(|definition| definition.plc_codes.iter().any(|plc_code| plc_code.code == code))
}
