//! Optional external dependencies: Python libraries, ONNX Runtime and the shared test data.
//!
//! A test whose dependency is missing prints `SKIPPED` and returns. With `SEEDSORT_REQUIRE_PEERS=1`,
//! a missing peer (a program or library that the scripts in `.ci` install) fails the test instead.
//! The shared test data, and privileges of the host such as namespaces, are never required.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::{env, thread};

use serde::Deserialize;
use serde_json::Value;

use super::daemon::Process;
use super::{TestWorkspace, parse_json_output};

/// Prints `SKIPPED` directly to stderr, bypassing the test runner's capture, and returns `None`.
pub fn report_skipped<T>(reason: &str) -> Option<T> {
    let test = thread::current();
    let line = format!("SKIPPED {}: {reason}\n", test.name().unwrap_or("?"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    None
}

/// Reports `reason` as a skip, or panics with it if `SEEDSORT_REQUIRE_PEERS` is 1.
fn report_missing_peer<T>(reason: &str) -> Option<T> {
    let is_required = env::var_os("SEEDSORT_REQUIRE_PEERS").is_some_and(|value| value == "1");
    assert!(!is_required, "SEEDSORT_REQUIRE_PEERS=1 forbids skipping: {reason}");
    report_skipped(reason)
}

pub fn find_shared_directory() -> Option<PathBuf> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    directory
        .canonicalize()
        .ok()
        .or_else(|| report_skipped("the test data directory ../shared does not exist"))
}

pub fn list_engines() -> &'static [&'static str] {
    if env::var_os("ORT_DYLIB_PATH").is_some() {
        return &["rten", "ort"];
    }
    report_missing_peer::<()>("the ONNX Runtime cases, because ORT_DYLIB_PATH is not set");
    &["rten"]
}

pub struct Python(PathBuf);

/// Returns the path in `variable` of a program or file that the scripts in `.ci` install.
pub fn get_tool_path(variable: &str) -> Option<PathBuf> {
    env::var_os(variable)
        .map(PathBuf::from)
        .or_else(|| report_missing_peer(&format!("{variable} is not set")))
}

pub fn find_python() -> Option<Python> {
    get_tool_path("PEER_PYTHON").map(Python)
}

/// Returns a Python interpreter that has Playwright, with Chromium on its path.
pub fn find_browser_python() -> Option<Python> {
    get_tool_path("PEER_BROWSER_PYTHON").map(Python)
}

impl Python {
    /// `script` is in `tests/peers`, unless its path is absolute.
    pub fn build_command(
        &self,
        workspace: &TestWorkspace,
        script: impl AsRef<Path>,
        arguments: &str,
    ) -> Command {
        let mut command = Command::new(&self.0);
        command
            .arg("-B")
            .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/peers").join(script));
        command.args(arguments.split_whitespace()).current_dir(workspace.path(""));
        command
    }

    pub fn run_json(
        &self,
        workspace: &TestWorkspace,
        script: impl AsRef<Path>,
        arguments: &str,
    ) -> Value {
        parse_json_output(&self.build_command(workspace, script, arguments).output().unwrap())
    }

    /// Creates a workspace with real maize kernels as the capture `lot`, and a symlink to the
    /// shared `recipes`.
    pub fn create_maize_workspace(&self, shared_directory: &Path, layout: &str) -> TestWorkspace {
        let workspace = TestWorkspace::new();
        let mut command = self.build_command(
            &workspace,
            shared_directory.join("reference/belts.py"),
            &format!("{layout} lot"),
        );
        assert!(command.status().unwrap().success());
        workspace.create_symlink("recipes", &shared_directory.join("recipes"));
        workspace
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct CoilWrite {
    pub time: f64,
    pub address: u16,
    pub coils: Vec<bool>,
}

/// A pymodbus device, with its log of output changes.
pub struct ValveServer {
    pub address: String,
    pub process: Process,
    is_queue: bool,
    writes: Arc<Mutex<Vec<CoilWrite>>>,
    reader: thread::JoinHandle<()>,
}

impl ValveServer {
    /// Starts a device. `link` is `tcp PORT` or `rtu BAUD`, prefixed with `queue` for a PLC queue.
    pub fn start(python: &Python, workspace: &TestWorkspace, link: &str) -> Self {
        let queue = link.strip_prefix("queue ");
        let mut command = python.build_command(
            workspace,
            queue.map_or("valve_server.py", |_| "queue_plc.py"),
            queue.unwrap_or(link),
        );
        let mut process =
            Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let mut lines =
            BufReader::new(process.0.stdout.take().unwrap()).lines().map_while(Result::ok);
        let startup_message: Value = serde_json::from_str(&lines.next().unwrap()).unwrap();
        let writes = Arc::new(Mutex::new(Vec::new()));
        let log = writes.clone();
        let reader = thread::spawn(move || {
            lines.for_each(|line| log.lock().unwrap().push(serde_json::from_str(&line).unwrap()))
        });
        Self {
            address: startup_message["address"].as_str().unwrap().into(),
            process,
            is_queue: queue.is_some(),
            writes,
            reader,
        }
    }

    /// Builds the `[ejector]` keys for this device, to replace `kind = "simulator"`.
    pub fn build_ejector_config(&self) -> String {
        let keys = if self.is_queue {
            "kind = 'modbus-queue'\nscan_ms = 3\ndevice_valves = 32"
        } else {
            "kind = 'modbus-coils'\nwatchdog_ms = 500"
        };
        format!("{keys}\naddress = '{}'", self.address)
    }

    pub fn set_inputs(&mut self, bits: u16) {
        writeln!(self.process.0.stdin.as_mut().unwrap(), "{bits}").unwrap();
    }

    pub fn writes(&self) -> Vec<CoilWrite> {
        self.writes.lock().unwrap().clone()
    }

    /// Terminates the device, and returns its complete log.
    pub fn finish(self) -> Vec<CoilWrite> {
        drop(self.process);
        self.reader.join().unwrap();
        self.writes.lock().unwrap().clone()
    }
}
