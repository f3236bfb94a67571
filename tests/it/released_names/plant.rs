//! PLC registers, MQTT tags and OPC UA nodes.

use serde_json::json;

use super::snapshot::{NameSet, get_checkout_directory};
use crate::support::broker::{Broker, SparkplugHost};
use crate::support::{Row, TestWorkspace, join_columns};

/// A test in `protocol.rs` asserts that `registers.csv` is the map that the server uses.
#[test]
fn register_names_addresses_and_codes_are_unchanged() {
    let path = get_checkout_directory().join("firmware-interface/plc/registers.csv");
    let rows: Vec<Row> =
        csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect();
    let mut names = NameSet::default();
    for (row, register) in rows.iter().zip(join_columns(&rows, "name number type")) {
        names.add(&row["table"], &register);
    }
    names.assert_contains_snapshot("registers");
}

#[test]
fn mqtt_tags_and_lot_record_keys_are_unchanged() {
    let workspace = TestWorkspace::with_web_server("");
    let Some(broker) = Broker::start(&workspace, "") else { return };
    let Some(mut host) = SparkplugHost::start(&workspace, &broker) else { return };
    let config = workspace.read("line.toml") + &broker.build_config_section() + "commands = true";
    workspace.write("line.toml", config);
    let (_daemon, client) = workspace.start_daemon_with_client();
    let mut names = NameSet::default();
    for tag in host.wait_for_kind("NBIRTH")["metrics"].as_object().unwrap().keys() {
        names.add("NBIRTH", tag);
    }
    for name in ["first", "second"] {
        client.send_command("lot", json!({ "name": name }));
    }
    names.add_key_paths("lot record", &host.wait_for_kind("lot")["record"]);
    names.assert_contains_snapshot("mqtt");
}

#[cfg(feature = "opcua")]
#[test]
fn opcua_variables_methods_and_arguments_are_unchanged() {
    let Some(python) = crate::support::external_tools::find_python() else { return };
    let workspace = TestWorkspace::with_web_server("[opcua]\nlisten = '127.0.0.1:0'");
    let _daemon = workspace.start_daemon();
    let url = workspace.wait_for_log_suffix("the OPC UA server is at ");
    let nodes = python.run_json(&workspace, "opcua_client.py", &format!("{url} unused browse"));
    let mut names = NameSet::default();
    for (scope, node_names) in nodes.as_object().unwrap() {
        for name in node_names.as_array().unwrap() {
            names.add(scope, name.as_str().unwrap());
        }
    }
    names.assert_contains_snapshot("opcua");
}
