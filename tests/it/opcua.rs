//! The OPC UA server, against Python's `asyncua`.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Signal;
use seedsort_core::limits::MAX_OPCUA_CONNECTIONS;
use serde_json::json;

use crate::connections::connect;
use crate::support::broker::{Broker, SparkplugHost};
use crate::support::daemon::{Process, wait_until};
use crate::support::web::PASSWORD;
use crate::support::{TestWorkspace, external_tools, parse_json_output, to_number};

const SECTION: &str = "[opcua]\nlisten = '127.0.0.1:0'\n";

fn build_client_command(workspace: &TestWorkspace, task: &str) -> std::process::Command {
    let mut command = external_tools::find_python().unwrap().build_command(
        workspace,
        "opcua_client.py",
        &workspace.wait_for_log_suffix("the OPC UA server is at "),
    );
    command.args([PASSWORD, task]);
    command
}

fn create_workspace_with_accounts(keys: &str) -> Option<TestWorkspace> {
    external_tools::find_python()?;
    let workspace = TestWorkspace::with_web_server(&format!("{SECTION}{keys}"));
    ["operator", "viewer"].into_iter().for_each(|role| workspace.add_account(role, role));
    Some(workspace)
}

#[test]
fn a_client_browses_subscribes_and_runs_a_lot() {
    let Some(workspace) = create_workspace_with_accounts("trust_any_client = true") else { return };
    let (_daemon, web_client) = workspace.start_daemon_with_client();
    let client_output =
        parse_json_output(&build_client_command(&workspace, "run").output().unwrap());
    let (success, belt_loaded_error) =
        (json!([true, ""]), json!([false, "the lot cannot change while seed is on the belt"]));
    assert_eq!(
        client_output["answers"],
        json!([success, success, success, belt_loaded_error, "BadInvalidArgument", success])
    );
    let states: Vec<_> =
        client_output["states"].as_array().unwrap().iter().filter(|state| *state != 3).collect();
    assert_eq!(states, [2, 6, 7, 2, 9]);

    let (web_client, node_values) = (web_client.log_in("viewer"), &client_output["now"]);
    let lot = web_client.get_json("status")["lot"].clone();
    for (name, key) in [
        ("Name", "name"),
        ("Kernels", "kernels"),
        ("Accepted", "accepted"),
        ("Rejected", "rejected"),
    ] {
        assert_eq!(node_values[format!("Lot/{name}")], lot[key]);
    }
    assert!(
        lot["name"] == "L-<1>"
            && node_values["Recipe/Sensitivity"] == 60
            && node_values["Alarms/Unacknowledged"] == true,
        "{node_values}"
    );
    web_client.wait_for_response("history/changes", |changes| {
        changes
            .as_array()
            .unwrap()
            .iter()
            .any(|change| change["who"] == "operator over OPC UA" && change["what"] == "abort")
    });
}

#[test]
fn commands_require_an_operator_account_and_an_encrypted_session() {
    let Some(workspace) = create_workspace_with_accounts("") else { return };
    let daemon = workspace.start_daemon();
    let client_output =
        parse_json_output(&build_client_command(&workspace, "refused").output().unwrap());
    for case in ["anonymous", "anonymous, encrypted", "viewer", "wrong password", "after guessing"]
    {
        assert_eq!(client_output[case], "BadUserAccessDenied", "{case}: {client_output}");
    }
    for (case, expected_status) in [
        ("untrusted", "BadCertificateUntrusted"),
        ("operator, unencrypted", "BadIdentityTokenRejected"),
        ("write", "BadServiceUnsupported"),
    ] {
        assert_eq!(client_output[case], expected_status, "{case}: {client_output}");
    }
    let status = workspace.run_json("control status");
    assert!(
        status["state"] == "stopped"
            && status["total"]["lines"] == 0
            && status["sensitivity"] == 50
    );
    assert_eq!(
        workspace.path("line.state/opcua/private").metadata().unwrap().permissions().mode() & 0o77,
        0
    );
    drop(daemon);
    workspace.assert_fails(
        "SEEDSORT_OPCUA__HOST=another run --config line.toml",
        &["certificate is for another host"],
    );
    (0..150)
        .for_each(|number| workspace.write(&format!("line.state/opcua/rejected/{number}.der"), ""));
    let _daemon = workspace.start_daemon();
    wait_until("the oldest to be deleted", || {
        workspace.list_directory("line.state/opcua/rejected").len() == 100
    });
}

#[test]
fn idle_connections_are_limited_and_lost_accounts_end_a_session() {
    let Some(workspace) = create_workspace_with_accounts("trust_any_client = true") else { return };
    let daemon = workspace.start_daemon();
    let url = workspace.wait_for_log_suffix("the OPC UA server is at ");
    let mut command = build_client_command(&workspace, "lose_accounts");
    let mut operator =
        Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(operator.0.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "connected");

    let count_descriptors =
        || workspace.list_directory(&format!("/proc/{}/fd", daemon.process.0.id())).len();
    let initial_count = count_descriptors();
    let _idle: Vec<_> = (0..4 * MAX_OPCUA_CONNECTIONS).map(|_| connect(&url, "")).collect();
    // The server closes this one for its invalid message, after it has accepted all the others.
    let _ = connect(&url, [b'?'; 64]).read_to_end(&mut Vec::new());
    // A forwarded connection takes 3 descriptors.
    assert!(count_descriptors() < initial_count + 4 * MAX_OPCUA_CONNECTIONS);

    writeln!(operator.0.stdin.take().unwrap()).unwrap();
    let actual: serde_json::Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
    let expected = json!({
        "endpoint_urls": [url],
        "existing_session": [true, ""],
        "new_session": [true, ""],
        "existing_session_after_loss": "BadUserAccessDenied",
        "new_session_after_loss": "BadUserAccessDenied",
    });
    assert_eq!(actual, expected);
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn a_stalled_broker_and_stalled_clients_cause_no_loss_or_memory_growth() {
    let workspace = TestWorkspace::with_simulator("start = 'auto'");
    let Some(broker) = Broker::start(&workspace, "") else { return };
    let Some(mut host) = SparkplugHost::start(&workspace, &broker) else { return };
    workspace
        .write("line.toml", workspace.read("line.toml") + SECTION + &broker.build_config_section());
    let daemon = workspace.start_daemon();
    let subscribers = [(); 4].map(|()| {
        let mut subscriber = Process(
            build_client_command(&workspace, "watch").stdout(Stdio::piped()).spawn().unwrap(),
        );
        assert!(BufReader::new(subscriber.0.stdout.as_mut().unwrap()).lines().next().is_some());
        subscriber
    });
    host.wait_for_kind("NBIRTH");
    let sample = |seconds| {
        std::thread::sleep(Duration::from_secs(seconds));
        let total = workspace.run_json("control status")["total"].clone();
        let losses =
            [&total["lines_lost"], &total["missed"], &total["reasons"]["late"]].map(to_number);
        (daemon.process.read_resident_mb(), losses, to_number(&total["kernels"]))
    };
    let before = sample(10);
    subscribers.iter().chain(&broker.process).for_each(|process| process.send_signal(Signal::STOP));
    let after = sample(75);
    println!("MB, losses and kernels: {before:?} before, and {after:?} after");
    assert!(after.1 == before.1 && after.2 > before.2 + 10_000.0 && after.0 < 1.1 * before.0);
    broker.process.as_ref().unwrap().send_signal(Signal::CONT);
    assert!(to_number(&host.wait_for_kind("NBIRTH")["metrics"]["Lot/Kernels"]) >= after.2);
}
