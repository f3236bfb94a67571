//! Child processes for tests: the daemon, and the firmware under QEMU.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{TestWorkspace, external_tools};

/// A child process that is killed on drop.
pub struct Process(pub Child);

impl Process {
    pub fn send_signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// Returns the resident set size in MB, which is 0 after the process has exited.
    pub fn read_resident_mb(&self) -> f64 {
        let sizes = fs::read_to_string(format!("/proc/{}/statm", self.0.id())).unwrap();
        sizes.split(' ').nth(1).unwrap().parse::<f64>().unwrap() * 4096.0 / 1e6
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        self.0.wait().unwrap();
    }
}

#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(30), "timed out waiting for {description}");
        thread::sleep(Duration::from_millis(2));
    }
}

pub fn find_free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub struct Daemon<'a> {
    pub process: Process,
    workspace: &'a TestWorkspace,
}

impl TestWorkspace {
    /// Starts the daemon on `line.toml`, and waits until it responds to `control status`.
    pub fn start_daemon(&self) -> Daemon<'_> {
        let create_file = |name| fs::File::create(self.path(name)).unwrap();
        let mut command = self.build_command("run --config line.toml --kernels out.csv --json");
        let mut process = Process(
            command.stdout(create_file("summary.json")).stderr(create_file("log")).spawn().unwrap(),
        );
        wait_until("the daemon", || {
            assert!(process.0.try_wait().unwrap().is_none(), "{}", self.read("log"));
            self.build_command("control status").output().unwrap().status.success()
        });
        Daemon { process, workspace: self }
    }

    /// Creates a workspace with the demo line, a test recipe and the default `start` mode.
    /// `overrides` are inserted before the first section.
    pub fn with_simulator(overrides: &str) -> Self {
        let workspace = Self::new();
        workspace.write("recipe/recipe.toml", include_str!("../../formats/recipe-1/recipe.toml"));
        workspace.write("recipe/model.onnx", include_bytes!("../../formats/recipe-1/model.onnx"));
        workspace.write(
            "line.toml",
            super::simulation::get_demo_line_config().replace("start = \"auto\"", overrides),
        );
        workspace
    }
}

impl Daemon<'_> {
    #[track_caller]
    pub fn wait_for_status(&self, description: &str, predicate: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        wait_until(description, || {
            thread::sleep(Duration::from_millis(20));
            status = self.workspace.run_json("control status");
            predicate(&status)
        });
        status
    }

    /// Sends SIGTERM, and returns the result of `wait_for_exit`.
    pub fn terminate(self) -> Value {
        self.process.send_signal(Signal::TERM);
        self.wait_for_exit()
    }

    /// Waits for the daemon to exit and returns its summary. The exit code must be 1 if the summary
    /// has a fault, and 0 otherwise.
    pub fn wait_for_exit(mut self) -> Value {
        wait_until("the daemon to exit", || self.process.0.try_wait().unwrap().is_some());
        let summary: Value = serde_json::from_str(&self.workspace.read("summary.json")).unwrap();
        assert_eq!(
            self.process.0.wait().unwrap().code(),
            Some(summary.get("fault").is_some().into()),
            "{}",
            self.workspace.read("log")
        );
        summary
    }
}

/// The board's output pins after a change. Times are on the board's clock.
#[derive(Debug, Clone, Copy, Default)]
pub struct PinState {
    pub time_us: u32,
    pub valves: u32,
    pub feed: bool,
    pub product_ok: bool,
    /// Arrival time of the last request before the change.
    pub request_us: u32,
}

pub struct Qemu {
    _process: Process,
    pub port: PathBuf,
    log: PathBuf,
}

impl Qemu {
    pub fn start(workspace: &TestWorkspace) -> Option<Self> {
        let qemu = external_tools::get_tool_path("PEER_QEMU")?;
        let image = external_tools::get_tool_path("FIRMWARE_IMAGE")?;
        let log = workspace.path("qemu.log");
        let mut command = Command::new(qemu);
        command
            .args("-M netduinoplus2 -nodefaults -display none -serial pty -d unimp -D".split(' '))
            .arg(&log)
            .arg("-kernel")
            .arg(image);
        let mut process = Process(command.stdout(Stdio::piped()).spawn().unwrap());
        let first_line =
            BufReader::new(process.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Some(Self {
            port: first_line.split(' ').find(|word| word.starts_with("/dev/")).unwrap().into(),
            _process: process,
            log,
        })
    }

    /// Parses QEMU's log of the firmware's port writes.
    pub fn read_pin_changes(&self) -> Vec<PinState> {
        let mut changes = Vec::new();
        let mut pins = PinState::default();
        for line in
            fs::read_to_string(&self.log).unwrap().lines().filter(|line| line.ends_with(')'))
        {
            let Some((device, rest)) =
                line.split_once(": unimplemented device write (size 4, offset 0x")
            else {
                continue;
            };
            let (offset, value) = rest.trim_end_matches(')').split_once(", value 0x").unwrap();
            let value = u32::from_str_radix(value, 16).unwrap();
            match (device, u32::from_str_radix(offset, 16).unwrap()) {
                ("RTC and BKP", 0x50) => pins.time_us = value,
                ("RTC and BKP", 0x54) => pins.request_us = value,
                ("GPIOB", 0x14) => pins.valves = value,
                ("GPIOC", 0x14) => pins.valves |= value << 16,
                ("GPIOA", 0x14) => changes.push(PinState {
                    feed: value >> 8 & 1 == 1,
                    product_ok: value >> 11 & 1 == 1,
                    ..pins
                }),
                _ => {}
            }
        }
        changes
    }
}
