//! The serialized names of every type that derives `Serialize` or `Deserialize`.
//!
//! A snapshot line holds the sorted names of one type, and some current type must have all of them.
//! Rust's type names and file paths are not in the snapshot, so a type can be renamed or moved.

mod attributes;
mod source_index;

use std::collections::BTreeSet;
use std::path::Path;

use source_index::{SerializedType, SourceFile, SourceIndex, parse_directory};

use super::snapshot::{check_snapshot, get_checkout_directory};

fn format_names(serialized_type: &SerializedType) -> String {
    Vec::from_iter(serialized_type.names.iter().map(String::as_str)).join(" ")
}

/// Describes what the most similar of `types` lacks, unless one has every name in `snapshot_line`.
fn describe_missing_names(snapshot_line: &str, types: &[SerializedType]) -> Option<String> {
    let list_missing = |candidate: &SerializedType| {
        Vec::from_iter(snapshot_line.split(' ').filter(|name| !candidate.names.contains(*name)))
    };
    let closest = types.iter().min_by_key(|candidate| list_missing(candidate).len()).unwrap();
    let missing = list_missing(closest);
    (!missing.is_empty()).then(|| {
        format!("{missing:?} of [{snapshot_line}]; the closest type is {}", closest.location)
    })
}

#[test]
fn serialized_field_and_variant_names_are_unchanged() {
    let files = parse_directory(&get_checkout_directory().join("src"));
    let types = SourceIndex::new(&files).list_serialized_types();
    let current_lines: BTreeSet<_> = types.iter().map(format_names).collect();
    check_snapshot("serde-types", &current_lines, |line| describe_missing_names(line, &types));
}

#[test]
fn serde_attributes_are_applied_and_a_missing_name_is_reported() {
    let source = r#"
        #[derive(serde::Serialize)]
        #[serde(rename_all = "kebab-case", deny_unknown_fields)]
        struct Outer {
            plain_field: u8,
            r#type: u8,
            #[serde(rename = "old_name", default = "make_default")]
            new_name: u8,
            #[serde(skip)]
            cache: u8,
            #[serde(flatten)]
            wrapper: Option<Wrapper>,
        }
        struct Wrapper(Arc<Inner>);
        #[derive(Deserialize)]
        struct Inner { nested: u8 }
        #[derive(Serialize)]
        #[serde(tag = "kind", rename_all = "snake_case")]
        enum Tagged { UnitVariant, WithFields { count: u8 } }
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Untagged { Text(String) }
        #[derive(Deserialize)]
        #[serde(try_from = "String")]
        struct Parsed { internal: u8 }
        struct NotSerialized { internal: u8 }
        #[cfg(test)]
        mod tests {
            #[derive(Serialize)]
            struct Fixture { internal: u8 }
        }
    "#;
    let files = [SourceFile::parse(Path::new("lib.rs"), source)];
    let types = SourceIndex::new(&files).list_serialized_types();
    assert_eq!(
        Vec::from_iter(types.iter().map(format_names)),
        [
            "nested old_name plain-field type",
            "nested",
            "kind unit_variant with_fields with_fields.count"
        ]
    );
    assert_eq!(describe_missing_names("nested type", &types), None);
    let description = describe_missing_names("new_name type", &types).unwrap();
    assert!(description.starts_with("[\"new_name\"]") && description.contains("Outer"));
}
