//! Snapshot files, and the set of names that is compared with one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;

/// Returns the root of the checkout whose source files are read.
pub fn get_checkout_directory() -> PathBuf {
    env::var_os("RELEASED_NAMES_CHECKOUT").unwrap_or(env!("CARGO_MANIFEST_DIR").into()).into()
}

/// Asserts that `find_problem` returns `None` for each line of the snapshot `name`.
/// With `APPEND_RELEASED_NAMES` set, it first adds `current_lines` to the snapshot.
#[track_caller]
pub fn check_snapshot(
    name: &str,
    current_lines: &BTreeSet<String>,
    find_problem: impl Fn(&str) -> Option<String>,
) {
    let file_name = format!("tests/formats/released-names/{name}.txt");
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(&file_name);
    if env::var_os("APPEND_RELEASED_NAMES").is_some() {
        let previous_text = fs::read_to_string(&path).unwrap_or_default();
        let lines: BTreeSet<_> =
            previous_text.lines().chain(current_lines.iter().map(String::as_str)).collect();
        fs::write(&path, Vec::from_iter(lines).join("\n") + "\n").unwrap();
    }
    let snapshot = fs::read_to_string(&path).unwrap();
    assert!(!snapshot.trim().is_empty(), "{file_name} is empty");
    let problems: Vec<_> = snapshot.lines().filter_map(find_problem).collect();
    assert!(problems.is_empty(), "names in {file_name} are missing:\n{}", problems.join("\n"));
}

/// Names, each with the scope in which it occurs, such as a command or a route.
#[derive(Default)]
pub struct NameSet(BTreeSet<String>);

impl NameSet {
    pub fn add(&mut self, scope: &str, name: &str) {
        self.0.insert(format!("{scope}: {name}"));
    }

    /// Adds the path of every key in `value`, such as `.lot.lanes[].kernels`.
    pub fn add_key_paths(&mut self, scope: &str, value: &Value) {
        self.add_descendants(scope, "", value);
    }

    fn add_descendants(&mut self, scope: &str, parent_path: &str, value: &Value) {
        match value {
            Value::Object(entries) => {
                for (key, child) in entries {
                    let path = format!("{parent_path}.{key}");
                    self.add(scope, &path);
                    self.add_descendants(scope, &path, child);
                }
            }
            Value::Array(elements) => {
                for element in elements {
                    self.add_descendants(scope, &format!("{parent_path}[]"), element);
                }
            }
            _ => {}
        }
    }

    /// Adds each column of a CSV file with its index, because new columns must go last. Columns
    /// that are named by a wavelength are data, and are omitted.
    pub fn add_csv_header(&mut self, scope: &str, text: &str) {
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        for (index, column) in reader.headers().unwrap().iter().enumerate() {
            if column.parse::<f64>().is_err() {
                self.add(scope, &format!("column {index:02} {column}"));
            }
        }
    }

    #[track_caller]
    pub fn assert_contains_snapshot(&self, name: &str) {
        check_snapshot(name, &self.0, |line| (!self.0.contains(line)).then(|| line.to_owned()));
    }
}
