//! The daemon through `control` and the PLC server, and its persistent state.

use serde_json::json;

use crate::support::daemon::{find_free_port, wait_until};
use crate::support::mbpoll::Mbpoll;
use crate::support::{TestWorkspace, external_tools, to_number};

/// Adds a second recipe, `other`, which rejects the opposite class.
fn create_two_recipe_workspace(overrides: &str) -> TestWorkspace {
    let workspace = TestWorkspace::with_simulator(&format!("recipes = ['other']\n{overrides}"));
    let other_recipe = workspace
        .read("recipe/recipe.toml")
        .replace("simulated-maize", "keep-the-mouldy")
        .replace("reject = [\"mouldy\"]", "reject = ['sound']");
    workspace
        .write("other/recipe.toml", other_recipe.replace("model.onnx", "../recipe/model.onnx"));
    workspace
}

#[test]
fn the_fault_lot_and_recipe_persist_across_sigkill() {
    let workspace = create_two_recipe_workspace("");
    workspace.assert_fails("control status", &["no daemon"]);
    let daemon = workspace.start_daemon();
    workspace.assert_fails("run --config line.toml", &["another seedsort"]);
    workspace.assert_fails("control recipe 2", &["no recipe 2"]);
    workspace.assert_fails("control recipe .", &["recipe.toml"]);
    workspace.assert_fails("control valve 1", &["maintenance"]);
    workspace.run_json("control lot L-1");
    assert_eq!(
        workspace.run_json("control recipe other --config line.toml")["recipe"]["number"],
        1
    );
    assert_eq!(workspace.run_json("control abort")["state"], "aborted");
    wait_until("the fault on disk", || {
        std::fs::read_to_string(workspace.path("line.state/state.json"))
            .is_ok_and(|text| text.contains("abort"))
    });
    drop(daemon);

    workspace.edit("line.toml", "recipes =", "start = 'auto'\nrecipes =");
    let daemon = workspace.start_daemon();
    let status = workspace.run_json("control status");
    let actual = [
        &status["state"],
        &status["notice"]["code"],
        &status["lot"]["name"],
        &status["recipe"]["name"],
        &status["feed_permit"],
    ];
    assert_eq!(json!(actual), json!(["aborted", "abort_command", "L-1", "keep-the-mouldy", false]));
    workspace.assert_fails("control start", &["latched"]);
    workspace.edit("line.toml", "[belt]", "[belt");
    assert_eq!(workspace.run_json("control clear")["state"], "stopped");
    assert_eq!(daemon.terminate()["kernels"], 0);
}

#[test]
fn a_format_1_state_file_loads_and_a_corrupt_one_is_rejected() {
    let workspace = TestWorkspace::with_simulator("");
    workspace.write("line.state/state.json", include_str!("../formats/state-1.json"));
    let daemon = workspace.start_daemon();
    let status = workspace.run_json("control status");
    let lot = &status["lot"];
    let actual = [
        &status["notice"]["code"],
        &lot["name"],
        &lot["kernels"],
        &lot["reasons"]["cut"],
        &lot["unsorted_mm"],
        &status["valve_cycles"][1],
    ];
    assert_eq!(json!(actual), json!(["air_pressure", "L-7", 10, 1, 350.5, 1200]));
    drop(daemon);
    for (text, cause) in [("{\"format\": 1, \"lot\"", "damaged"), ("{\"format\": 2}", "format 2")] {
        workspace.write("line.state/state.json", text);
        workspace.assert_fails("run --config line.toml", &["state.json", cause]);
        assert_eq!(workspace.read("line.state/state.json"), text);
    }
}

#[test]
fn mbpoll_reads_the_test_pattern_and_writes_only_as_a_listed_writer() {
    let Some(mbpoll) = Mbpoll::find() else { return };
    for (keys, words, may_write) in [
        ("", ["0x1234", "0x5678"], false),
        (", word_order = 'low-first', writers = ['127.0.0.1']", ["0x5678", "0x1234"], true),
    ] {
        let port = find_free_port();
        let workspace =
            TestWorkspace::with_simulator(&format!("plc = {{listen = '127.0.0.1:{port}'{keys}}}"));
        let _daemon = workspace.start_daemon();
        let run_mbpoll = |arguments: &str| mbpoll.send_request(port, arguments);
        let text = String::from_utf8(run_mbpoll("-t 3:hex -r 0 -c 2 127.0.0.1").stdout).unwrap();
        assert_eq!(
            text.split_whitespace().filter(|word| word.starts_with("0x")).collect::<Vec<_>>(),
            words
        );
        assert_eq!(run_mbpoll("-t 4 -r 0 127.0.0.1 7").status.success(), may_write);
        assert!(!run_mbpoll("-t 3 -r 99 -c 2 127.0.0.1").status.success());
    }
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn a_plc_controls_the_line_using_only_the_register_map() {
    let Some(python) = external_tools::find_python() else { return };
    let port = find_free_port();
    let workspace = create_two_recipe_workspace(&format!(
        "plc = {{listen = '127.0.0.1:{port}', writers = ['127.0.0.1'], heartbeat_ms = 1500}}"
    ));
    workspace.write("map.csv", include_str!("../../firmware-interface/plc/registers.csv"));
    let daemon = workspace.start_daemon();
    let plc_counts = python.run_json(&workspace, "plant_plc.py", &format!("{port} map.csv"));
    let summary = daemon.terminate();
    for key in ["kernels", "accepted", "rejected", "missed"] {
        assert_eq!(plc_counts[key], summary[key], "{key}");
    }
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn sigterm_drains_the_belt_and_the_lot_continues_in_the_next_run() {
    let (workspace, mut kernel_count) = (TestWorkspace::with_simulator("start = 'auto'"), 0.0);
    for _ in 0..2 {
        let daemon = workspace.start_daemon();
        let status = daemon
            .wait_for_status("kernels", |status| to_number(&status["total"]["kernels"]) > 50.0);
        assert_eq!(
            to_number(&status["lot"]["kernels"]),
            kernel_count + to_number(&status["total"]["kernels"])
        );
        let summary = daemon.terminate();
        assert!(
            summary["missed"] == 0
                && summary["unsorted_mm"] == 0.0
                && summary["truth"]["bad"] == summary["truth"]["bad_removed"],
            "{summary}"
        );
        kernel_count += to_number(&summary["kernels"]);
    }
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn a_camera_reconnects_automatically_and_sorting_waits_for_start() {
    let workspace = crate::support::belt::create_two_kernel_belt().to_workspace();
    workspace.edit("line.toml", "path =", "repeat = 10000\npath =");
    let (daemon, data) =
        (workspace.start_daemon(), std::fs::read(workspace.path("lot/lot.raw")).unwrap());
    daemon.wait_for_status("sorting", |status| status["product_ok"] == true);
    workspace.write("lot/lot.raw", "");
    daemon.wait_for_status("a fault", |status| status["notice"]["code"] == "camera");
    workspace.assert_fails("control clear", &["lot.raw"]);
    workspace.write("lot/new.raw", data);
    std::fs::rename(workspace.path("lot/new.raw"), workspace.path("lot/lot.raw")).unwrap();
    assert_eq!(
        daemon.wait_for_status("lines", |status| status["trouble"].is_null())["state"],
        "aborted"
    );
    workspace.run_json("control clear");
    workspace.run_json("control start");
    daemon.wait_for_status("sorting", |status| status["product_ok"] == true);
}
