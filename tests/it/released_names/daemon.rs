//! Routes, JSON keys, metrics, database columns and state files of a running line.

use std::io::{BufRead, BufReader};

use rusqlite::Connection;
use serde_json::{Value, json};

use super::snapshot::NameSet;
use crate::support::TestWorkspace;
use crate::support::web::{Client, PASSWORD, has_alarm};

/// Labels whose values are a fixed set of names.
const ENUMERATED_LABELS: [&str; 3] = ["fate", "reason", "alarm"];

/// Routes that are called with no body once the line has records. An error response also shows that
/// the route exists.
const ROUTES: [&str; 26] = [
    "GET metrics",
    "GET api/session",
    "GET api/status",
    "GET api/trend",
    "GET api/belt",
    "GET api/camera",
    "GET api/kernels/0",
    "GET api/sensitivity",
    "GET api/recipes",
    "GET api/recipes/0/report.html",
    "GET api/history/lots",
    "GET api/history/lots.csv",
    "GET api/history/alarms",
    "GET api/history/changes",
    "GET api/history/lane_tests",
    "GET api/lots/1",
    "GET api/lots/1/report.html",
    "GET api/lots/1/report.csv",
    "GET api/lots/999",
    "GET api/recordings",
    "GET api/teaching",
    "POST api/teaching",
    "DELETE api/teaching",
    "DELETE api/recordings/none",
    "POST api/lane_tests/1",
    "POST api/logout",
];

/// Adds `route` if the server has it, and the keys or columns of its response.
fn add_route(names: &mut NameSet, client: &Client, route: &str, body: &Value) {
    let unknown_route_response = client.send("GET api/no-such-route", &Value::Null);
    let response = client.send(route, body);
    let (status_code, text) = &response;
    if response == unknown_route_response || *status_code == 405 {
        return;
    }
    names.add("routes", route);
    if route.ends_with(".csv") {
        names.add_csv_header(route, text);
    } else if let Ok(value) = serde_json::from_str(text) {
        names.add_key_paths(route, &value);
    }
}

fn read_kernel_event(client: &Client) -> Value {
    let response = client.agent.get(format!("{}api/events", client.url)).call().unwrap();
    let mut events = BufReader::new(response.into_body().into_reader())
        .lines()
        .filter_map(|line| serde_json::from_str(line.unwrap().strip_prefix("data:")?).ok());
    events.find(|event: &Value| event.get("kernel").is_some()).unwrap()
}

/// Adds the metric names, types and labels in `text`, which has the Prometheus text format.
fn add_metrics(names: &mut NameSet, text: &str) {
    for line in text.lines() {
        if let Some(declaration) = line.strip_prefix("# TYPE ") {
            names.add("metrics", declaration);
        } else if !line.starts_with('#')
            && let Some((metric, rest)) = line.split_once('{')
        {
            for pair in rest.rsplit_once('}').unwrap().0.split(',') {
                let (label, _) = pair.split_once('=').unwrap();
                names.add(metric, if ENUMERATED_LABELS.contains(&label) { pair } else { label });
            }
        }
    }
}

fn add_database_columns(names: &mut NameSet, workspace: &TestWorkspace) {
    let database = Connection::open(workspace.path("line.state/seedsort.db")).unwrap();
    let query = "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c \
                 WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite_%'";
    let mut statement = database.prepare(query).unwrap();
    for column in statement.query_map([], |row| row.get::<_, String>(0)).unwrap() {
        names.add("seedsort.db", &column.unwrap());
    }
}

/// Sorts, records, runs a lane test and aborts, so that every list has an element and the optional
/// objects are present. Adds the names that exist only while the line sorts.
fn exercise_line(names: &mut NameSet, client: &Client) {
    let wait_for_element = |path: &str, pointer: &str| {
        client.wait_for_response(path, |response| response.pointer(pointer).is_some())
    };
    client.send_command("start", json!({}));
    names.add_key_paths("GET api/events", &read_kernel_event(client));
    names.add_key_paths("GET api/belt", &wait_for_element("belt", "/kernels/0"));
    client.send_command("record", json!({ "seconds": 0.2 }));
    wait_for_element("recordings", "/recordings/0");
    client.stop();
    client.send_command("maintenance", json!({ "switch": "on" }));
    client.send_command("lane_test", json!({ "seconds": 1 }));
    wait_for_element("history/lane_tests", "/0");
    client.send_command("abort", json!({}));
    client.wait_for_response("status", |status| has_alarm(status, "fault"));
    // The abort starts a recording, whose keys would otherwise depend on the timing.
    wait_for_element("recordings", "/recordings/1");
    client.wait_for_response("status", |status| status["recording"].is_null());
    wait_for_element("history/alarms", "/0");
    wait_for_element("camera", "/frame/peak");
}

#[test]
fn routes_keys_metrics_and_database_columns_are_unchanged() {
    let workspace = TestWorkspace::with_web_server("[recording]\nafter_s = 0.2");
    workspace.write("recipe/report.html", "<p>A training report</p>");
    let mut names = NameSet::default();
    let (daemon, client) = workspace.start_daemon_with_client();
    exercise_line(&mut names, &client);
    add_metrics(&mut names, &client.get_text("metrics"));
    for route in ROUTES {
        let body = if route.starts_with("POST") { json!({}) } else { Value::Null };
        add_route(&mut names, &client, route, &body);
    }
    names.add_key_paths("control", &workspace.run_json("control status"));
    names.add_key_paths("run", &daemon.terminate());

    for command in ["lots", "report"] {
        let result = workspace.run_json(&format!("{command} --out {command}.csv"));
        names.add_key_paths(command, &result);
        names.add_csv_header(command, &workspace.read(&format!("{command}.csv")));
    }
    let state = serde_json::from_str(&workspace.read("line.state/state.json")).unwrap();
    names.add_key_paths("state.json", &state);
    add_database_columns(&mut names, &workspace);
    names.assert_contains_snapshot("daemon");
}

#[test]
fn keys_of_accounts_are_unchanged() {
    let workspace = TestWorkspace::with_web_server("");
    let mut names = NameSet::default();
    workspace.add_account("user", "viewer");
    names.add_key_paths("account list", &workspace.run_json("account list"));
    let accounts = toml::from_str(&workspace.read("line.state/accounts.toml")).unwrap();
    names.add_key_paths("accounts.toml", &accounts);
    let (_daemon, client) = workspace.start_daemon_with_client();
    let credentials = json!({ "name": "user", "password": PASSWORD });
    add_route(&mut names, &client, "POST api/login", &credentials);
    names.assert_contains_snapshot("accounts");
}
