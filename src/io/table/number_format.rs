//! Parses numbers with a decimal point or comma, and optional thousands separators.

const MINUS: char = '\u{2212}';
const APOSTROPHES: [char; 2] = ['\'', '\u{2019}'];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum DecimalSeparator {
    Point,
    Comma,
}

/// The evidence that one cell gives about the decimal separator.
pub(super) enum SeparatorEvidence {
    Definite(DecimalSeparator),
    /// The separator could also group thousands, as in `1,234`.
    Ambiguous(DecimalSeparator),
}

/// The decimal separator of a set of columns.
#[derive(Clone, Copy)]
pub(super) struct NumberFormat(pub DecimalSeparator);

impl NumberFormat {
    /// Parses a number without context, treating its last separator as the decimal separator.
    pub(crate) fn parse_standalone(text: &str) -> Option<f64> {
        let is_comma = text.rfind(',') > text.rfind('.');
        Self(if is_comma { DecimalSeparator::Comma } else { DecimalSeparator::Point }).parse(text)
    }

    /// Parses `cell`, or returns `None` unless it is a finite number. A trailing `%` is ignored.
    pub(crate) fn parse(self, cell: &str) -> Option<f64> {
        let (decimal, grouping) =
            if self.0 == DecimalSeparator::Point { ('.', ',') } else { (',', '.') };
        let parse_normalized = || {
            let mut groups = cell
                .trim_end_matches('%')
                .trim_end()
                .split(|c: char| c == grouping || c.is_whitespace() || APOSTROPHES.contains(&c));
            let mut text = groups.next()?.to_owned();
            for group in groups {
                if group.bytes().take_while(u8::is_ascii_digit).count() != 3 {
                    return None;
                }
                text.push_str(group);
            }
            text.replace(decimal, ".").replace(MINUS, "-").parse().ok()
        };
        let direct_value = if self.0 == DecimalSeparator::Point { cell.parse().ok() } else { None };
        direct_value.or_else(parse_normalized).filter(|value: &f64| value.is_finite())
    }
}

/// Returns what `cell` shows about the decimal separator, or `None` if it shows nothing.
pub(super) fn infer_separator(cell: &str) -> Option<SeparatorEvidence> {
    let separator_index = cell.bytes().rposition(|byte| matches!(byte, b'.' | b','))?;
    let before = &cell[..separator_index];
    let separator = char::from(cell.as_bytes()[separator_index]);
    let after = &cell[separator_index + 1..];
    let (candidate, other) = if separator == '.' {
        (DecimalSeparator::Point, DecimalSeparator::Comma)
    } else {
        (DecimalSeparator::Comma, DecimalSeparator::Point)
    };
    let decimal_count = after.bytes().take_while(u8::is_ascii_digit).count();
    let integer_part = before.trim_start_matches(['+', '-', MINUS]);
    if decimal_count == 0 || integer_part.contains(char::is_alphabetic) {
        return None;
    }
    let could_group = decimal_count == 3 && after.len() == 3;
    if integer_part.contains(separator) {
        return could_group.then_some(SeparatorEvidence::Definite(other));
    }
    let could_group =
        could_group && (1..=3).contains(&integer_part.len()) && !integer_part.starts_with('0');
    Some(if could_group {
        SeparatorEvidence::Ambiguous(candidate)
    } else {
        SeparatorEvidence::Definite(candidate)
    })
}
