//! A line with the web server enabled, and a client for its API.

use std::io::Write;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::Request;

use super::TestWorkspace;
use super::daemon::{Daemon, wait_until};

pub const PASSWORD: &str = "long enough to pass";

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub agent: Agent,
    headers: Vec<(String, String)>,
}

impl TestWorkspace {
    /// Creates a line at a quarter of the demo's line rate, so that a loaded computer keeps up.
    /// `sections` are appended to `line.toml`.
    pub fn with_web_server(sections: &str) -> Self {
        let workspace = Self::with_simulator("");
        workspace.edit("line.toml", "lines_per_second = 1000", "lines_per_second = 250");
        workspace.edit("line.toml", "pixel_mm = 0.5", "pixel_mm = 1.0");
        workspace.edit("line.toml", "speed_mm_s = 500.0", "speed_mm_s = 250.0");
        workspace.edit("line.toml", "valves = 32", "valves = 16");
        let simulator_config = "speed_mm_s = 250.0\npixel_mm = 1.0\npixels = 160\nvalves = 16\nkernels_per_second = 100.0";
        let text = format!(
            "{}\n[web]\nlisten = '127.0.0.1:0'\n[simulator]\n{simulator_config}\n{sections}",
            workspace.read("line.toml")
        );
        workspace.write("line.toml", text);
        workspace
    }

    pub fn start_daemon_with_client(&self) -> (Daemon<'_>, Client) {
        (self.start_daemon(), self.create_client())
    }

    /// Waits for `prefix` in the daemon's log, and returns the rest of that line.
    pub fn wait_for_log_suffix(&self, prefix: &str) -> String {
        let find_suffix =
            || Some(self.read("log").split_once(prefix)?.1.split_once('\n')?.0.to_owned());
        wait_until(prefix, || find_suffix().is_some());
        find_suffix().unwrap()
    }

    pub fn create_client(&self) -> Client {
        let agent = Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        Client { url: self.wait_for_log_suffix("the page is at "), agent, headers: Vec::new() }
    }

    pub fn add_account(&self, name: &str, role: &str) {
        let mut command = self.build_command(&format!("account add {name} --role {role}"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        writeln!(child.stdin.take().unwrap(), "{PASSWORD}").unwrap();
        assert!(child.wait().unwrap().success());
    }
}

impl Client {
    pub fn with_header(&self, header: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((header.into(), value.into()));
        client
    }

    pub fn log_in(&self, name: &str) -> Self {
        let (status_code, text) =
            self.send("POST api/login", &json!({ "name": name, "password": PASSWORD }));
        assert_eq!(status_code, 200, "{text}");
        let token = &serde_json::from_str::<Value>(&text).unwrap()["token"];
        self.with_header("authorization", &format!("Bearer {}", token.as_str().unwrap()))
    }

    /// Sends `request_line`, which is a method and a path. Returns the status code and the body.
    pub fn send(&self, request_line: &str, body: &Value) -> (u16, String) {
        let (method, path) = request_line.split_once(' ').unwrap();
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        if !self.headers.iter().any(|(name, _)| name == "content-type") {
            request = request.header("content-type", "application/json");
        }
        let mut response = match body {
            Value::Null => self.agent.run(request.body(()).unwrap()),
            body => self.agent.run(request.body(body.to_string()).unwrap()),
        }
        .unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    #[track_caller]
    pub fn get_text(&self, path: &str) -> String {
        let (status_code, text) = self.send(&format!("GET {path}"), &Value::Null);
        assert_eq!(status_code, 200, "{path}: {text}");
        text
    }

    #[track_caller]
    pub fn get_json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get_text(&format!("api/{path}"))).unwrap()
    }

    #[track_caller]
    pub fn send_command(&self, name: &str, values: Value) -> Value {
        let (status_code, text) = self.send(&format!("POST api/commands/{name}"), &values);
        assert_eq!(status_code, 200, "{name}: {text}");
        serde_json::from_str(&text).unwrap()
    }

    #[track_caller]
    pub fn wait_for_response(&self, path: &str, predicate: impl Fn(&Value) -> bool) -> Value {
        let mut response = Value::Null;
        wait_until(path, || {
            thread::sleep(Duration::from_millis(30));
            response = self.get_json(path);
            predicate(&response)
        });
        response
    }

    /// Starts the line, sorts at least `kernel_count` kernels, stops it and returns the status.
    pub fn sort_kernels(&self, kernel_count: u64) -> Value {
        let get_lot_kernel_count = |status: &Value| status["lot"]["kernels"].as_u64().unwrap();
        let initial_count = get_lot_kernel_count(&self.send_command("start", json!({})));
        self.wait_for_response("status", |status| {
            get_lot_kernel_count(status) >= initial_count + kernel_count
        });
        self.stop()
    }

    pub fn stop(&self) -> Value {
        self.send_command("stop", json!({}));
        self.wait_for_response("status", |status| status["state"] == "stopped")
    }
}

pub fn has_alarm(status: &Value, name: &str) -> bool {
    status["alarms"]
        .as_array()
        .unwrap()
        .iter()
        .any(|alarm| alarm["name"] == name && alarm["active"] == true)
}
