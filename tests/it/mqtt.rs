//! The Sparkplug B node, against Mosquitto and an independent decoder.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::support::broker::{Broker, SparkplugHost};
use crate::support::daemon::{find_free_port, wait_until};
use crate::support::{TestWorkspace, to_number};

fn start_broker_and_host(keys: &str) -> Option<(TestWorkspace, Broker, SparkplugHost)> {
    let workspace = TestWorkspace::with_web_server("");
    let broker = Broker::start(&workspace, "")?;
    workspace
        .write("line.toml", workspace.read("line.toml") + &broker.build_config_section() + keys);
    let host = SparkplugHost::start(&workspace, &broker)?;
    Some((workspace, broker, host))
}

#[test]
fn birth_data_rebirth_and_death_messages_are_in_sequence() {
    let Some((workspace, _broker, mut host)) = start_broker_and_host("") else { return };
    let (daemon, client) = workspace.start_daemon_with_client();
    let birth = host.wait_for_kind("NBIRTH")["metrics"].clone();
    assert_eq!(
        [&birth["bdSeq"], &birth["State/Number"], &birth["Node Control/Rebirth"]],
        [&json!(0), &json!(2), &json!(false)]
    );
    assert!(birth.get("Commands/Start").is_none());
    assert_eq!(
        host.send_command("Start", json!(true)),
        "Start: refused: commands from the broker are off"
    );

    let lot = client.sort_kernels(100)["lot"].clone();
    host.wait_for_message(|message| message["metrics"]["State/Name"] == "Stopped");
    for (name, value) in [
        ("Kernels", &lot["kernels"]),
        ("Rejected", &lot["rejected"]),
        ("Reasons/class", &lot["reasons"]["class"]),
    ] {
        assert_eq!(host.get_latest_metric(&format!("Lot/{name}")), value);
    }
    // Enough command replies for the sequence number to wrap.
    (0..260).for_each(|_| _ = host.send_command("Stop", json!(true)));
    host.send_metric("Node Control/Rebirth", json!(true), false);
    let rebirth = host.wait_for_kind("NBIRTH")["metrics"].clone();
    assert!(rebirth["bdSeq"] == 0 && rebirth["Lot/Kernels"] == lot["kernels"]);
    daemon.process.send_signal(Signal::KILL);
    let death = host.wait_for_kind("NDEATH");
    assert!(
        death["metrics"] == json!({"bdSeq": 0}) && death["qos"] == 1 && death["retain"] == 0,
        "{death}"
    );
    drop(daemon);

    let daemon = workspace.start_daemon();
    assert_eq!(host.wait_for_kind("NBIRTH")["metrics"]["bdSeq"], 1);
    daemon.process.send_signal(Signal::TERM);
    assert_eq!(host.wait_for_kind("NDEATH")["metrics"]["bdSeq"], 1);
    let mut expected = 0;
    for message in host.received.iter().filter(|message| message["seq"].is_u64()) {
        expected = if message["kind"] == "NBIRTH" { 0 } else { (expected + 1) % 256 };
        assert!(
            message["seq"] == expected && message["qos"] == 0 && message["retain"] == 0,
            "{message}"
        );
    }
}

#[test]
fn lots_that_end_during_a_broker_outage_are_published_even_after_a_restart() {
    let Some((workspace, mut broker, mut host)) = start_broker_and_host("") else { return };
    let (daemon, client) = workspace.start_daemon_with_client();
    client.send_command("lot", json!({"name": "A"}));
    host.wait_for_kind("NBIRTH");
    broker.stop();
    let first = client.sort_kernels(30)["lot"].clone();
    for name in ["B", "C"] {
        client.send_command("lot", json!({ "name": name }));
    }
    daemon.terminate();

    broker.resume(&workspace);
    host.wait_for_kind("ready");
    let (daemon, client) = workspace.start_daemon_with_client();
    let [lot_a, lot_b] = [(); 2].map(|()| host.wait_for_kind("lot")["record"].clone());
    assert!(
        lot_a["name"] == "A"
            && lot_a["kernels"] == first["kernels"]
            && lot_a["settings"][0]["kernels"] == first["kernels"],
        "{lot_a}"
    );
    assert_eq!(host.get_latest_metric("LastLot/Record"), &lot_b.to_string());

    // The same outage without a daemon restart. The broker queues the lot in the host's session.
    wait_until("the publish cursor", || {
        workspace.read("line.state/mqtt.json").contains(&format!("\"lot\": {}", lot_b["id"]))
    });
    broker.stop();
    client.send_command("lot", json!({"name": "D"}));
    broker.resume(&workspace);
    assert_eq!(host.wait_for_kind("lot")["record"]["name"], "C");
    drop(daemon);
    assert_eq!(host.received.iter().filter(|message| message["kind"] == "lot").count(), 3);
}

#[test]
fn enabled_commands_are_executed_and_retained_commands_are_ignored() {
    let Some((workspace, _broker, mut host)) = start_broker_and_host("commands = true") else {
        return;
    };
    host.send_metric("Commands/Start", json!(true), true);
    host.wait_for_kind("sent");
    let (_daemon, client) = workspace.start_daemon_with_client();
    assert_eq!(host.wait_for_kind("NBIRTH")["metrics"]["Commands/NewLot"], "");
    assert_eq!(host.send_command("NewLot", json!("L-9")), "NewLot: done");
    assert!(
        host.get_latest_metric("Lot/Name") == "L-9"
            && client.get_json("status")["state"] == "stopped"
    );
    assert!(host.send_command("ChooseRecipe", json!("/etc")).contains("does not fit"));
    assert!(host.send_command("ChooseRecipe", json!(3)).contains("there is no recipe 3"));
    assert_eq!(host.send_command("SetSensitivity", json!(70)), "SetSensitivity: done");
    assert_eq!(host.send_command("Start", json!(true)), "Start: done");
    host.wait_for_message(|message| {
        message["metrics"].get("Lot/Kernels").is_some_and(|kernels| to_number(kernels) > 5.0)
    });
    assert!(host.send_command("NewLot", json!("L-10")).contains("seed is on the belt"));
    client.wait_for_response("history/changes", |changes| {
        changes.to_string().contains("\"who\":\"MQTT at mqtt://127.0.0.1")
    });
}

#[test]
fn tls_verifies_the_broker_and_sends_a_client_certificate_and_password() {
    let (workspace, port) = (TestWorkspace::with_web_server(""), find_free_port());
    if crate::support::external_tools::get_tool_path("PEER_MOSQUITTO").is_none() {
        return;
    }
    let run = |arguments: &str| {
        let output = Command::new("sh")
            .args(["-c", arguments])
            .current_dir(workspace.path(""))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    let openssl_command =
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
    let signing_options = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for (name, extra_options) in
        [("ca", ""), ("other", ""), ("broker", signing_options), ("line", signing_options)]
    {
        run(&format!(
            "{openssl_command} -subj /CN={name} -keyout {name}.key -out {name}.pem {extra_options}"
        ));
    }
    run("mosquitto_passwd -b -c users sorter 'open sesame'");
    let tls_listener = format!(
        "listener {port} 127.0.0.1\ncafile ca.pem\ncertfile broker.pem\nkeyfile broker.key\nrequire_certificate true\npassword_file users\n"
    );
    let broker = Broker::start(&workspace, &tls_listener).unwrap();
    let Some(mut host) = SparkplugHost::start(&workspace, &broker) else { return };
    let keys = "username = 'sorter'\npassword_file = 'password'\nca = 'ca.pem'\ncertificate = 'line.pem'\nkey = 'line.key'\n";
    let section = broker.build_config_section().replace(
        &format!("mqtt://127.0.0.1:{}", broker.port),
        &format!("mqtts://127.0.0.1:{port}"),
    );
    let line = workspace.read("line.toml") + &section + keys;
    for (password, authority, cause) in [
        ("wrong", "ca.pem", "NotAuthorized"),
        ("open sesame", "other.pem", "UnknownIssuer"),
        ("open sesame", "ca.pem", "connected to"),
    ] {
        workspace.write("password", format!("{password}\r\n"));
        workspace.write("line.toml", line.replace("'ca.pem'", &format!("'{authority}'")));
        let _daemon = workspace.start_daemon();
        wait_until(cause, || workspace.read("log").contains(cause));
        assert!(!workspace.read("log").contains("sesame"));
        if cause == "connected to" {
            host.wait_for_kind("NBIRTH");
        }
    }
    assert_eq!(host.received.iter().filter(|message| message["kind"] == "NBIRTH").count(), 1);
}

#[test]
fn invalid_mqtt_settings_are_rejected_with_the_cause() {
    for (keys, cause) in [
        ("broker = '127.0.0.1:1883'", "not a valid broker URL"),
        ("broker = 'mqtt://127.0.0.1:99999'", "not a valid broker URL"),
        ("broker = 'mqtt://me:secret@127.0.0.1'", "mqtt.password_file"),
        ("broker = 'mqtt://127.0.0.1'\nnode = 'a/#'", "mqtt.node"),
        ("broker = 'mqtt://127.0.0.1'\nca = 'ca.pem'", "mqtts://"),
        ("broker = 'mqtts://127.0.0.1'\nca = 'ca.pem'", "ca.pem: cannot be read"),
    ] {
        TestWorkspace::with_web_server(&format!("[mqtt]\n{keys}"))
            .assert_fails("check --config line.toml", &[cause]);
    }
}
