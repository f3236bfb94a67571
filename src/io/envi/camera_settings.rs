//! Finds the exposure and gain in a header, under the keys that vendors use.

use super::header::normalize_key;

/// Normalised exposure keys, after any suffix in `UNIT_SUFFIXES` is removed.
const EXPOSURE_KEYS: [&str; 11] = [
    "tint",
    "shutter",
    "shutterspeed",
    "shuttertime",
    "exposure",
    "exposuretime",
    "exptime",
    "integration",
    "integrationtime",
    "inttime",
    "itime",
];
const UNIT_SUFFIXES: [&str; 6] = ["", "s", "ms", "us", "msec", "usec"];
/// The keys whose values are in milliseconds: Specim's and Resonon's.
const MILLISECOND_KEYS: [&str; 2] = ["tint", "shutter"];
const GAIN_KEYS: [&str; 3] = ["gain", "gaindb", "analoggain"];

/// An exposure or gain. Units differ between vendors, so only equal keys are comparable.
#[derive(Debug, Clone, PartialEq)]
pub struct CameraSetting {
    /// The key in lower case, without spaces and punctuation.
    pub key: String,
    /// The number at the start of the value.
    pub value: f64,
    /// The setting as a phrase for messages, such as ``an exposure of 2 ms (`tint`)``.
    pub description: String,
}

/// Returns the first value of each exposure and gain key in header `text`. Headwall writes them
/// in comments and HySpex in `description`, so every line is searched, with comments last.
pub(super) fn parse_camera_settings(text: &str) -> Vec<CameraSetting> {
    let mut lines: Vec<_> = text.split(['\n', '\r']).map(str::trim).collect();
    lines.sort_by_key(|line| line.starts_with(';'));
    let mut settings = Vec::<CameraSetting>::new();
    for setting in lines.into_iter().filter_map(parse_setting) {
        if settings.iter().all(|earlier| earlier.key != setting.key) {
            settings.push(setting);
        }
    }
    settings
}

fn parse_setting(line: &str) -> Option<CameraSetting> {
    let (start, value_text) = line.rsplit_once('=')?;
    let name = start.rsplit(['{', ';']).next()?.trim();
    let key = normalize_key(name);
    let value_text = value_text.trim_start_matches([' ', '\t', '{']).replace(',', ".");
    let mut prefixes = (1..=value_text.len().min(32)).rev().filter_map(|end| value_text.get(..end));
    let value = prefixes.find_map(|prefix| prefix.parse::<f64>().ok())?;
    let is_exposure = UNIT_SUFFIXES
        .iter()
        .any(|suffix| key.strip_suffix(suffix).is_some_and(|stem| EXPOSURE_KEYS.contains(&stem)));
    let description = if is_exposure && value > 0.0 {
        let unit = if MILLISECOND_KEYS.contains(&key.as_str()) { " ms" } else { "" };
        format!("an exposure of {value}{unit} (`{name}`)")
    } else if GAIN_KEYS.contains(&key.as_str()) {
        format!("a gain of {value} (`{name}`)")
    } else {
        return None;
    };
    Some(CameraSetting { key, value, description })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_vendor_syntax_is_parsed() {
        for (text, expected) in [
            ("tint = 7.500000", &[7.5][..]),
            ("Shutter=7,5\ngain = 0", &[7.5, 0.0]),
            (";Exposure (ms) = 7.5", &[7.5]),
            ("description = {Integration time = 7500\nFrameperiod = 9000}", &[7500.0]),
            ("exposure_time = {7.5e-3 s}", &[0.0075]),
            (";tint = 3\ntint = 7.5 ; was 3", &[7.5]),
            ("shutter = closed\ndata gain values = {1, 2}\nfps = 50", &[]),
        ] {
            let values: Vec<_> =
                parse_camera_settings(text).iter().map(|setting| setting.value).collect();
            assert_eq!(values, expected, "{text}");
        }
    }
}
