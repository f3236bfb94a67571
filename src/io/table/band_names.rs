//! Groups column names into families whose members differ only in a number.

use std::cmp::Reverse;
use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::number_format::NumberFormat;

/// The normalised text before and after the number in a column name.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Affixes {
    pub prefix: String,
    pub suffix: String,
}

/// A column whose name contains a number.
pub(super) struct NumberedColumn {
    pub column: usize,
    pub number: f64,
}

/// The columns whose names have the same affixes.
pub(super) struct ColumnFamily {
    pub affixes: Affixes,
    /// At least one column, in table order.
    pub members: Vec<NumberedColumn>,
}

impl ColumnFamily {
    /// Returns whether `--band-prefix` with the value `prefix` selects this family.
    pub(super) fn matches_prefix(&self, prefix: &str) -> bool {
        normalize_affix(prefix) == format!("{}{}", self.affixes.prefix, self.affixes.suffix)
    }

    /// Returns the `--band-prefix` value that selects this family, as `names` spell it if possible.
    pub(super) fn format_prefix(&self, names: &[String]) -> String {
        let name = &names[self.members[0].column];
        let prefix = name.split(char::is_numeric).next().unwrap_or_default();
        format!("{prefix}{}", self.affixes.suffix)
    }
}

/// Groups the `names` that contain a number. The largest family is first.
pub(super) fn group_column_families(names: &[String]) -> Vec<ColumnFamily> {
    let mut groups = HashMap::<Affixes, Vec<NumberedColumn>>::new();
    for (column, name) in names.iter().enumerate() {
        if let Some((affixes, number)) = split_column_name(name) {
            groups.entry(affixes).or_default().push(NumberedColumn { column, number });
        }
    }
    let mut families: Vec<_> =
        groups.into_iter().map(|(affixes, members)| ColumnFamily { affixes, members }).collect();
    families.sort_by_key(|family| (Reverse(family.members.len()), family.members[0].column));
    families
}

/// Returns the normalised prefix and suffix of the first number in `name`, and that number.
pub(super) fn split_column_name(name: &str) -> Option<(Affixes, f64)> {
    let name: String = name.nfkc().collect();
    let (prefix, rest) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
    let is_number_character = |c: char| c.is_ascii_digit() || ".,_ '\u{2019}eE+".contains(c);
    let number = rest[..rest.find(|c| !is_number_character(c)).unwrap_or(rest.len())]
        .trim_end_matches(|c: char| !c.is_ascii_digit());
    let affixes =
        Affixes { prefix: normalize_affix(prefix), suffix: normalize_affix(&rest[number.len()..]) };
    Some((affixes, NumberFormat::parse_standalone(&number.replace('_', "."))?))
}

fn normalize_affix(text: &str) -> String {
    let text: String = text.nfkc().collect();
    text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "").replace("nm", "")
}
