//! Mosquitto on loopback, and a Sparkplug host that subscribes to it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use crossbeam_channel::{Receiver, unbounded};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::daemon::{Process, find_free_port, wait_until};
use super::{TestWorkspace, external_tools};

pub struct Broker {
    pub port: u16,
    pub process: Option<Process>,
}

impl Broker {
    /// Starts a broker whose sessions persist across restarts, with `extra_settings` appended.
    pub fn start(workspace: &TestWorkspace, extra_settings: &str) -> Option<Self> {
        external_tools::get_tool_path("PEER_MOSQUITTO")?;
        let port = find_free_port();
        let user = if rustix::process::getuid().is_root() { "user root\n" } else { "" };
        let settings = format!(
            "{user}persistence true\nset_tcp_nodelay true\nper_listener_settings true\nlistener {port} 127.0.0.1\nallow_anonymous true\n{extra_settings}"
        );
        workspace.write("mosquitto.conf", settings);
        let mut broker = Self { port, process: None };
        broker.resume(workspace);
        Some(broker)
    }

    pub fn resume(&mut self, workspace: &TestWorkspace) {
        let mut command = Command::new(external_tools::get_tool_path("PEER_MOSQUITTO").unwrap());
        command
            .args(["-c", "mosquitto.conf"])
            .current_dir(workspace.path(""))
            .stderr(Stdio::null());
        self.process = Some(Process(command.spawn().unwrap()));
        wait_until("the broker", || TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    pub fn stop(&mut self) {
        let mut process = self.process.take().unwrap();
        process.send_signal(Signal::TERM);
        process.0.wait().unwrap();
    }

    /// Builds the `[mqtt]` section of `line.toml`, for group `g` and node `n`.
    pub fn build_config_section(&self) -> String {
        format!(
            "[mqtt]\nbroker = 'mqtt://127.0.0.1:{}'\ngroup = 'g'\nnode = 'n'\ninterval_ms = 50\n",
            self.port
        )
    }
}

/// A running `sparkplug_host.py`.
pub struct SparkplugHost {
    process: Process,
    messages: Receiver<Value>,
    /// Every message that `wait_for_message` has skipped or returned.
    pub received: Vec<Value>,
}

impl SparkplugHost {
    pub fn start(workspace: &TestWorkspace, broker: &Broker) -> Option<Self> {
        let mut command = external_tools::find_python()?.build_command(
            workspace,
            "sparkplug_host.py",
            &broker.port.to_string(),
        );
        let mut process =
            Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        let (sender, messages) = unbounded();
        std::thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(serde_json::from_str(&line).unwrap()))
        });
        let mut host = Self { process, messages, received: Vec::new() };
        host.wait_for_kind("ready");
        Some(host)
    }

    #[track_caller]
    pub fn wait_for_message(&mut self, predicate: impl Fn(&Value) -> bool) -> Value {
        let deadline = std::time::Instant::now() + Duration::from_secs(40);
        loop {
            let message = self.messages.recv_deadline(deadline).unwrap_or_else(|_| {
                panic!("no matching message; the last was {:?}", self.received.last())
            });
            self.received.push(message.clone());
            if predicate(&message) {
                return message;
            }
        }
    }

    #[track_caller]
    pub fn wait_for_kind(&mut self, kind: &str) -> Value {
        self.wait_for_message(|message| message["kind"] == kind)
    }

    pub fn send_metric(&mut self, name: &str, value: Value, retain: bool) {
        writeln!(self.process.0.stdin.as_mut().unwrap(), "{}", json!([name, value, retain]))
            .unwrap();
    }

    /// Sends the command `name`, and returns the `Commands/Outcome` metric of the response.
    #[track_caller]
    pub fn send_command(&mut self, name: &str, value: Value) -> String {
        self.send_metric(&format!("Commands/{name}"), value, false);
        let response = self.wait_for_message(|message| {
            message["kind"] == "NDATA" && message["metrics"]["Commands/Outcome"].is_string()
        });
        response["metrics"]["Commands/Outcome"].as_str().unwrap().to_owned()
    }

    /// Returns the last received value of the metric `name`.
    pub fn get_latest_metric(&self, name: &str) -> &Value {
        self.received.iter().rev().find_map(|message| message["metrics"].get(name)).unwrap()
    }
}
