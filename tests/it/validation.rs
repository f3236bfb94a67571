//! `check` refuses the server and storage settings that `run` refuses, and has no side effects.

use std::net::TcpListener;

use crate::support::TestWorkspace;
use crate::support::daemon::find_free_port;

const CHECK: &str = "check --config line.toml";

fn assert_check_and_run_fail(workspace: &TestWorkspace, expected: &str) {
    workspace.assert_fails(CHECK, &[expected]);
    workspace.assert_fails("run --config line.toml", &[expected]);
}

#[test]
fn cleartext_passwords_over_a_network_require_an_explicit_setting() {
    // 0.0.0.0 is not a loopback address, yet a connection to it would reach only this listener.
    let broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = broker.local_addr().unwrap().port();
    let workspace = TestWorkspace::with_web_server(&format!(
        "[mqtt]\nbroker = 'mqtt://0.0.0.0:{port}'\nusername = 'a'\npassword_file = 'password'"
    ));
    workspace.write("password", "secret");
    assert_check_and_run_fail(&workspace, "mqtt.allow_cleartext_passwords = true");
    workspace.run_json(&format!("SEEDSORT_MQTT__ALLOW_CLEARTEXT_PASSWORDS=true {CHECK}"));
    workspace.edit("line.toml", "mqtt://0.0.0.0", "mqtt://localhost");
    workspace.run_json(CHECK);

    workspace.edit("line.toml", "127.0.0.1:0", "0.0.0.0:0");
    assert_check_and_run_fail(&workspace, "no accounts");
    workspace.add_account("operator", "operator");
    assert_check_and_run_fail(&workspace, "web.allow_cleartext_passwords = true");
    workspace.edit("line.toml", "[web]", "[web]\nallow_cleartext_passwords = true");
    workspace.run_json(CHECK);
}

#[test]
fn check_and_run_reject_the_same_invalid_files() {
    let broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = broker.local_addr().unwrap();
    let mqtt = format!("[mqtt]\nbroker = 'mqtt://{address}'");
    let mqtts = format!("[mqtt]\nbroker = 'mqtts://{address}'\nca = 'ca.pem'");
    let mut cases = vec![
        ("", "line.state/accounts.toml", "accounts.toml: it is damaged"),
        ("", "line.state/state.json", "state.json: it is damaged"),
        ("[store]\npath = 'other.db'", "other.db", "cannot be opened as a database"),
        ("[store]\npath = 'file/history.db'", "file", "file"),
        ("[recording]\npath = 'file/recordings'", "file", "file/recordings"),
        ("", "line.state", "line.state"),
        (&mqtt, "line.state/mqtt.json", "mqtt.json: it is damaged"),
        (&mqtts, "ca.pem", "mqtt.ca holds no valid certificate"),
    ];
    if cfg!(feature = "opcua") {
        let opcua = "[opcua]\nlisten = '127.0.0.1:0'";
        cases.push((opcua, "line.state/opcua/own/cert.der", "restore own/cert.der"));
    }
    for (section, damaged_file, expected) in cases {
        let workspace = TestWorkspace::with_web_server(section);
        workspace.write(damaged_file, "not what this file should hold");
        assert_check_and_run_fail(&workspace, expected);
    }
    let workspace = TestWorkspace::with_web_server("");
    workspace.edit("line.toml", "[web]", "[web]\ncertificate = 'line.toml'\nkey = 'line.toml'");
    assert_check_and_run_fail(&workspace, "cannot be used for TLS");
}

#[test]
fn check_rejects_listen_addresses_that_cannot_be_bound() {
    let workspace = TestWorkspace::with_web_server("[plc]\nlisten = '0.0.0.0:5502'");
    workspace.assert_fails(
        &format!("SEEDSORT_WEB__LISTEN=127.0.0.1:5502 {CHECK}"),
        &["web.listen and plc.listen both use port 5502"],
    );
    workspace.assert_fails(
        &format!("SEEDSORT_PLC__LISTEN=203.0.113.77:5502 {CHECK}"),
        &["plc.listen", "no interface"],
    );
}

#[test]
fn check_writes_nothing_and_passes_beside_a_running_daemon() {
    let mut sections = format!("[plc]\nlisten = '127.0.0.1:{}'\n", find_free_port());
    if cfg!(feature = "opcua") {
        sections += &format!("[opcua]\nlisten = '127.0.0.1:{}'", find_free_port());
    }
    let workspace = TestWorkspace::with_web_server(&sections);
    workspace.edit("line.toml", "127.0.0.1:0", &format!("127.0.0.1:{}", find_free_port()));
    assert_eq!(workspace.run_json(CHECK)["ok"], true);
    assert_eq!(workspace.list_directory(""), ["line.toml", "recipe"]);

    let daemon = workspace.start_daemon();
    assert_eq!(workspace.run_json(CHECK)["ok"], true);
    daemon.terminate();
    let expected_files = workspace.list_directory("line.state");
    assert_eq!(workspace.run_json(CHECK)["ok"], true);
    assert_eq!(workspace.list_directory("line.state"), expected_files);
}
