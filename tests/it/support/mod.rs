//! Test support: the program under test, synthetic belts and external reference tools.

pub mod belt;
pub mod broker;
pub mod camera;
pub mod daemon;
pub mod external_tools;
pub mod mbpoll;
pub mod simulation;
pub mod small_disk;
pub mod spectra;
pub mod web;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// A temporary directory in which commands run.
pub struct TestWorkspace(TempDir);

pub type Row = HashMap<String, String>;

impl TestWorkspace {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "{name} has no {from:?}");
        self.write(name, text.replacen(from, to, 1));
    }

    pub fn create_symlink(&self, name: &str, target: &Path) {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    /// Builds a `seedsort` command. Leading `NAME=value` arguments are environment variables.
    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_seedsort"));
        let mut arguments = arguments.split_whitespace().peekable();
        while let Some(setting) = arguments.next_if(|argument| argument.contains('=')) {
            command.envs(setting.split_once('='));
        }
        command.args(arguments).current_dir(self.0.path());
        command
    }

    pub fn run_json(&self, arguments: &str) -> Value {
        parse_json_output(&self.build_command(arguments).arg("--json").output().unwrap())
    }

    /// Asserts that the command exits with 1 and prints an error, a remedy and each of `expected`.
    pub fn assert_fails(&self, arguments: &str, expected: &[&str]) {
        let output = self.build_command(arguments).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{arguments}: {message}");
        for substring in expected.iter().chain(&["error: ", "remedy: "]) {
            assert!(message.contains(substring), "{arguments}: no {substring:?} in {message}");
        }
    }

    pub fn read_table(&self, name: &str) -> Vec<Row> {
        csv::Reader::from_path(self.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }

    pub fn list_directory(&self, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(directory)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

pub fn parse_json_output(output: &Output) -> Value {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

pub fn to_number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

pub fn to_numbers(value: &Value) -> Vec<f64> {
    value.as_array().unwrap().iter().map(to_number).collect()
}

pub fn parse_cell(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap()
}

/// Returns the cells of each row in the space-separated columns `names`, joined by spaces.
pub fn join_columns(rows: &[Row], names: &str) -> Vec<String> {
    let join = |row: &Row| names.split(' ').map(|name| &*row[name]).collect::<Vec<_>>().join(" ");
    rows.iter().map(|row| join(row).trim_end().to_owned()).collect()
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64, description: &str) {
    assert_eq!(actual.len(), expected.len(), "{description}");
    for (index, (a, b)) in actual.iter().zip(expected).enumerate() {
        assert!((a - b).abs() <= tolerance, "{description}: value {index} is {a}, expected {b}");
    }
}

pub fn assert_counters_consistent(summary: &Value) {
    let outcome_total: f64 =
        ["accepted", "rejected", "missed"].iter().map(|outcome| to_number(&summary[outcome])).sum();
    assert_eq!(to_number(&summary["kernels"]), outcome_total, "{summary}");
}
