use std::collections::BTreeSet;

use seedsort_core::error::ErrorKind;
use seedsort_supervisor::Command;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::table::{COMMANDS, get_name};
use super::*;
use crate::auth::accounts::Role;
use crate::tag_value::TagValue;

/// Records the variant names that an enum's derived `Deserialize` declares.
struct VariantRecorder<'a>(&'a mut BTreeSet<&'static str>);

impl<'de> Deserializer<'de> for VariantRecorder<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("no data"))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.0.extend(variants);
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

fn call_method(method_name: &str, value: Option<TagValue>) -> Result<Value, ErrorKind> {
    let (_, definition) = list_methods().find(|(name, _)| *name == method_name).unwrap();
    definition.build_from_value(value).map(|command| json!(command)).map_err(|error| error.kind())
}

#[test]
fn table_names_are_exactly_the_variants_of_command() {
    let mut variants = BTreeSet::new();
    Command::deserialize(VariantRecorder(&mut variants)).unwrap_err();
    assert_eq!(BTreeSet::from_iter(COMMANDS.iter().map(|definition| definition.name)), variants);
}

#[test]
fn each_row_builds_the_variant_that_it_names() {
    for definition in COMMANDS {
        let Some(command) = definition.build_from_registers(1, "lot".to_owned()) else {
            assert!(definition.plc_codes.is_empty() && definition.method_name.is_none());
            continue;
        };
        assert_eq!(get_name(&command).as_deref(), Some(definition.name));
        assert_eq!(get_required_role(&command), definition.required_role);
    }
}

#[test]
fn only_maintenance_and_sampling_commands_require_an_engineer() {
    for definition in COMMANDS {
        let expected = match definition.name {
            "status" => Role::Viewer,
            "dry_run" | "maintenance" | "valve" | "lane_test" | "sample" => Role::Engineer,
            _ => Role::Operator,
        };
        assert_eq!(definition.required_role, expected, "{}", definition.name);
    }
}

#[test]
fn plc_codes_build_the_documented_commands() {
    let expected = [
        (1, json!("reset")),
        (2, json!("start")),
        (3, json!("stop")),
        (4, json!("hold")),
        (5, json!("start")),
        (8, json!("abort")),
        (9, json!("clear")),
        (18, json!({ "acknowledge": { "alarm": null } })),
        // 300 saturates, and does not wrap to the valid sensitivity 44.
        (19, json!({ "sensitivity": { "value": 255 } })),
        (20, json!({ "lot": { "name": "L-7" } })),
        (21, json!({ "recipe": { "recipe": "300" } })),
        (22, json!({ "dry_run": { "switch": "on" } })),
        (23, json!({ "maintenance": { "switch": "on" } })),
        (24, json!({ "valve": { "valve": 300, "ms": 100 } })),
        (25, json!({ "calibrate": { "references": "both" } })),
        (26, json!({ "calibrate": { "references": "dark" } })),
        (27, json!({ "calibrate": { "references": "white" } })),
    ];
    let build_command = |code| find_by_plc_code(code)?.build_from_registers(300, "L-7".to_owned());
    let actual = list_plc_codes()
        .into_iter()
        .map(|plc_code| (plc_code.code, json!(build_command(plc_code.code))));
    assert_eq!(actual.collect::<Vec<_>>(), expected);
    assert_eq!(build_command(0), None);
}

#[test]
fn methods_keep_their_released_names_and_order() {
    assert_eq!(
        list_methods().map(|(name, _)| name).collect::<Vec<_>>().join(" "),
        "Start Stop Hold Abort Clear Reset Acknowledge NewLot ChooseRecipe SetSensitivity"
    );
}

#[test]
fn method_arguments_are_checked_for_type_and_range() {
    assert_eq!(call_method("Start", None), Ok(json!("start")));
    assert_eq!(
        call_method("SetSensitivity", Some(TagValue::Integer(100))),
        Ok(json!({ "sensitivity": { "value": 100 } }))
    );
    for (method_name, value) in [
        ("Start", Some(TagValue::Integer(1))),
        ("NewLot", None),
        ("SetSensitivity", Some(TagValue::Integer(101))),
        ("ChooseRecipe", Some(TagValue::Integer(-1))),
        ("ChooseRecipe", Some(TagValue::Text("recipes/maize".to_owned()))),
    ] {
        assert_eq!(
            call_method(method_name, value),
            Err(ErrorKind::InvalidArgument),
            "{method_name}"
        );
    }
}
