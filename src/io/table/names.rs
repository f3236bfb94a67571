//! Compares the names in a table, and escapes those that look like spreadsheet formulas.

use unicode_normalization::UnicodeNormalization;

const FORMULA_PREFIXES: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// Returns whether `a` and `b` differ at most in case, spacing, Unicode form or a trailing `.0`.
pub fn is_same_name(a: &str, b: &str) -> bool {
    normalize_name(a) == normalize_name(b)
}

/// Returns a key that is equal for names that `is_same_name` matches.
pub(super) fn normalize_name(name: &str) -> String {
    let name: String = unescape_formula(name).nfkc().collect();
    let name = name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    match name.split_once(['.', ',']) {
        Some((integer_part, zeros))
            if integer_part.parse::<i64>().is_ok() && matches!(zeros, "0" | "00") =>
        {
            integer_part.to_owned()
        }
        _ => name,
    }
}

/// Prefixes `'` to text that a spreadsheet would otherwise evaluate as a formula.
pub fn escape_formula(name: &str) -> String {
    let is_formula = name.starts_with(FORMULA_PREFIXES) && name.parse::<f64>().is_err();
    if is_formula { format!("'{name}") } else { name.to_owned() }
}

/// Reverses `escape_formula`.
pub(super) fn unescape_formula(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_PREFIXES)).unwrap_or(cell)
}
