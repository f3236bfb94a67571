//! Categorical columns, such as classes and groups, with variant spellings merged.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use seedsort_core::error::Result;

use super::names::{is_same_name, normalize_name, unescape_formula};
use super::text_table::Table;

/// The distinct values of a column, and the category of each selected row.
#[derive(Debug, Clone)]
pub struct CategoricalColumn {
    /// The category names: numbers in numeric order, then text in lexical order.
    pub categories: Vec<String>,
    /// The index into `categories` for each selected row.
    pub codes: Vec<usize>,
}

/// How often one spelling occurs, and where it first does.
struct SpellingUse {
    count: usize,
    first_row: usize,
}

impl CategoricalColumn {
    /// Reads `rows` of `column`, naming each category by its most frequent spelling. Fails if a
    /// cell is empty or has undecodable bytes.
    pub fn read(table: &Table, column: usize, rows: &[usize]) -> Result<Self> {
        let mut spellings = BTreeMap::<&str, SpellingUse>::new();
        for &row in rows {
            table.check_cell_decoded(row, column)?;
            let name = unescape_formula(table.cell(row, column));
            if name.is_empty() {
                return Err(table.make_cell_error(
                    row,
                    column,
                    "is empty",
                    "fill it in, or delete the row",
                ));
            }
            spellings.entry(name).or_insert(SpellingUse { count: 0, first_row: row }).count += 1;
        }
        let mut spellings: Vec<_> = spellings.into_iter().collect();
        spellings.sort_by_key(|(_, usage)| (Reverse(usage.count), usage.first_row));
        let mut canonical_spellings = HashMap::<String, &str>::new();
        for &(name, SpellingUse { first_row: row, .. }) in &spellings {
            let other = *canonical_spellings.entry(normalize_name(name)).or_insert(name);
            if other != name && (is_genotype(name) || is_genotype(other)) {
                let problem =
                    format!("holds `{name}`, which may or may not be the same as `{other}`");
                let remedy = "spell them identically, or make them differ in more than letter case";
                return Err(table.make_cell_error(row, column, &problem, remedy));
            } else if other != name {
                let path = table.path.display();
                let position = table.describe_row(row);
                tracing::warn!("{path}: `{name}`, first in {position}, is taken as `{other}`");
            }
        }
        let mut categories: Vec<_> = canonical_spellings.iter().collect();
        let to_number = |key: &str| key.parse().unwrap_or(f64::INFINITY);
        categories.sort_by(|(a, _), (b, _)| to_number(a).total_cmp(&to_number(b)).then(a.cmp(b)));
        let key_codes: HashMap<_, _> =
            categories.iter().zip(0..).map(|((key, _), code)| (*key, code)).collect();
        let spelling_codes: HashMap<_, _> =
            spellings.iter().map(|(name, _)| (*name, key_codes[&normalize_name(name)])).collect();
        Ok(Self {
            categories: categories.into_iter().map(|(_, &name)| name.to_owned()).collect(),
            codes: rows
                .iter()
                .map(|&row| spelling_codes[unescape_formula(table.cell(row, column))])
                .collect(),
        })
    }

    /// Returns the index of the category that matches `name` under `is_same_name`.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.categories.iter().position(|other| is_same_name(other, name))
    }
}

/// Returns whether `name` is a genotype such as `AA`, `Aa` or `aabb`, in which case is significant.
fn is_genotype(name: &str) -> bool {
    let (pairs, rest) = name.as_bytes().as_chunks();
    rest.is_empty()
        && pairs.iter().all(|[a, b]| a.is_ascii_alphabetic() && a.eq_ignore_ascii_case(b))
}
