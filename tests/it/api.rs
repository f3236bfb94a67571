//! The HTTP API of a running line: consistency with the other interfaces, and input escaping.

use std::io::{BufRead, BufReader};
use std::thread;

use serde_json::{Value, json};

use crate::support::daemon::find_free_port;
use crate::support::web::has_alarm;
use crate::support::{TestWorkspace, external_tools, parse_cell, to_number};

const COUNTER_KEYS: [&str; 4] = ["kernels", "accepted", "rejected", "missed"];

#[test]
fn api_events_metrics_plc_and_reports_have_equal_counts() {
    let port = find_free_port();
    let workspace = TestWorkspace::with_web_server(&format!("[plc]\nlisten = '127.0.0.1:{port}'"));
    let (daemon, client) = workspace.start_daemon_with_client();
    let stream = client.agent.get(format!("{}api/events", client.url)).call().unwrap();
    let listener = thread::spawn(|| {
        let lines = BufReader::new(stream.into_body().into_reader()).lines().map_while(Result::ok);
        lines
            .filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
            .collect::<Vec<Value>>()
    });
    client.send_command("lot", json!({ "name": "first" }));
    client.sort_kernels(30);
    client.send_command("lot", json!({ "name": "second" }));
    client.sort_kernels(30);
    client.send_command("sensitivity", json!({ "value": 80 }));
    let lot = client.sort_kernels(30)["lot"].clone();
    let get_counts = |object: &Value| COUNTER_KEYS.map(|key| to_number(&object[key]));
    let expected = get_counts(&lot);

    let id = &client.wait_for_response("history/lots", |lots| lots[0]["kernels"] == lot["kernels"])
        [0]["id"];
    let record = client.get_json(&format!("lots/{id}"));
    assert_eq!(
        [
            &record,
            &workspace.run_json("report second"),
            &workspace.run_json("control status")["lot"]
        ]
        .map(get_counts),
        [expected; 3]
    );
    let sum_column = |rows: &Value, key: &str| {
        rows.as_array().unwrap().iter().map(|row| to_number(&row[key])).sum::<f64>()
    };
    assert_eq!(
        ["settings", "periods", "lanes"].map(|part| sum_column(&record[part], "kernels")),
        [expected[0]; 3]
    );
    assert_eq!([0, 1].map(|row| to_number(&record["settings"][row]["sensitivity"])), [50.0, 80.0]);
    let checksums = std::process::Command::new("sha256sum")
        .args(["recipe/recipe.toml", "recipe/model.onnx"].map(|name| workspace.path(name)))
        .output();
    let checksums = String::from_utf8(checksums.unwrap().stdout).unwrap();
    assert!(
        ["recipe_sha256", "model_sha256"]
            .iter()
            .all(|key| checksums.contains(record["settings"][0][key].as_str().unwrap()))
    );

    workspace.run_json("report --out lot.csv");
    workspace.run_json("report second --out lot.html");
    assert_eq!(
        COUNTER_KEYS.map(|key| parse_cell(&workspace.read_table("lot.csv")[0], key)),
        expected
    );
    assert!(
        workspace.read("lot.html").contains(&format!("<th>Rejected</th><td>{}</td>", expected[2]))
    );
    assert!(
        client
            .get_text(&format!("api/lots/{id}/report.html"))
            .contains(&format!("<th>Kernels</th><td>{}</td>", expected[0]))
    );
    if let Some((python, browser)) =
        external_tools::find_python().zip(external_tools::find_browser_python())
    {
        client.send_command("abort", json!({}));
        client.wait_for_response("status", |status| has_alarm(status, "fault"));
        let registers = python.run_json(&workspace, "read_counts.py", &port.to_string());
        assert_eq!(get_counts(&registers), expected);
        assert_eq!(
            ["alarm", "unacknowledged", "sensitivity"].map(|name| to_number(&registers[name])),
            [1.0, 1.0, 80.0]
        );
        assert_eq!(get_counts(&browser.run_json(&workspace, "scrape.py", &client.url)), expected);
    }

    let total = to_number(&client.get_json("status")["total"]["kernels"]);
    drop(daemon);
    let events = listener.join().unwrap();
    assert!(
        events
            .iter()
            .map(|event| to_number(&event["kernel"]))
            .eq((0..az::cast::<f64, u32>(total)).map(f64::from))
    );
    let lot_events = events.iter().filter(|event| event["lot"] == "second");
    assert_eq!(
        lot_events.filter(|event| event["fate"] == "rejected").count(),
        az::cast::<f64, usize>(expected[2])
    );
}

#[test]
fn sensitivity_previews_the_reject_rate_and_persists_across_a_restart() {
    let workspace = TestWorkspace::with_web_server("");
    let (daemon, client) = workspace.start_daemon_with_client();
    let lot = client.sort_kernels(150)["lot"].clone();
    let preview =
        client.wait_for_response("sensitivity", |preview| preview["kernels"] == lot["kernels"]);
    let rates: Vec<_> = preview["levels"]
        .as_array()
        .unwrap()
        .iter()
        .map(|level| to_number(&level["reject_rate"]))
        .collect();
    let rejects = to_number(&lot["rejected"]) + to_number(&lot["missed"]);
    assert!((rates[50] - rejects / to_number(&lot["kernels"])).abs() < 1e-9, "{rates:?} {lot}");
    assert!(rates.len() == 101 && rates.is_sorted() && rates[100] > rates[0], "{rates:?}");

    client.send_command("sensitivity", json!({ "value": 100 }));
    daemon.terminate();
    let (daemon, client) = workspace.start_daemon_with_client();
    assert_eq!(client.get_json("status")["sensitivity"], 100);
    drop(daemon);
    workspace.edit("recipe/recipe.toml", "threshold = 0.5", "threshold = 0.4");
    assert_eq!(workspace.start_daemon_with_client().1.get_json("status")["sensitivity"], 50);
}

#[test]
fn markup_sql_and_formulas_in_lot_names_are_escaped() {
    let names = [
        "<script>alert(1)</script>",
        "x'); DROP TABLE lots;--",
        "=HYPERLINK(\"a\",\"b\")",
        "@a\"}\\",
    ];
    let workspace = TestWorkspace::with_web_server("");
    let (_daemon, client) = workspace.start_daemon_with_client();
    for name in names {
        assert_eq!(client.send_command("lot", json!({ "name": name }))["lot"]["name"], name);
    }
    let lots = client.wait_for_response("history/lots", |lots| lots[0]["name"] == names[3]);
    assert!(lots.as_array().unwrap().iter().rev().map(|lot| &lot["name"]).eq(&names));
    let html = client.get_text(&format!("api/lots/{}/report.html", lots[3]["id"]));
    assert!(html.contains("Lot &lt;script&gt;alert(1)") && !html.contains("<script"));
    workspace.write("lots.csv", client.get_text("api/history/lots.csv"));
    let cells: Vec<_> =
        workspace.read_table("lots.csv").iter().rev().map(|row| row["name"].clone()).collect();
    assert_eq!(cells, [names[0], names[1], &format!("'{}", names[2]), &format!("'{}", names[3])]);
    let output = workspace.build_command("report --json").arg(names[1]).output().unwrap();
    assert_eq!(crate::support::parse_json_output(&output)["name"], names[1]);
}

#[test]
fn an_invalid_request_returns_its_status_code_and_cause() {
    let workspace = TestWorkspace::with_web_server("");
    let (_daemon, client) = workspace.start_daemon_with_client();
    for (request_line, body, expected, cause) in [
        ("POST api/commands/dance", json!({}), 400, "unknown variant `dance`"),
        ("POST api/commands/lot", json!({}), 400, "missing field `name`"),
        ("POST api/commands/lot", json!({ "name": "a", "nmae": 1 }), 400, "nmae"),
        ("POST api/commands/lot", json!({ "name": "a\nb" }), 409, "control character"),
        ("POST api/commands/lot", json!({ "name": "a".repeat(70_000) }), 413, "limit"),
        ("POST api/commands/sensitivity", json!({ "value": 101 }), 409, "between 0 and 100"),
        ("POST api/commands/record", json!({ "seconds": 1 }), 409, "first start"),
        (
            "POST api/commands/recipe",
            json!({ "recipe": workspace.path("recipe") }),
            404,
            "no recipe",
        ),
        ("POST api/commands/shelve", json!({ "alarm": "lane", "minutes": 5 }), 409, "not raised"),
        (
            "POST api/teaching",
            json!({ "product": "rye", "reject": ["a"] }),
            409,
            "fewer than two classes",
        ),
        ("GET api/recipes/..%2F..%2Frecipe/report.html", Value::Null, 404, "no recipe"),
        ("DELETE api/recordings/..%2Fstate.json", Value::Null, 404, "no recording"),
        ("GET api/lots/9", Value::Null, 404, "no lot 9"),
        ("GET api/lots/x", Value::Null, 400, "`x`"),
        ("GET api/history/lots?limit=x", Value::Null, 400, "limit"),
    ] {
        let (code, text) = client.send(request_line, &body);
        assert!(
            code == expected && text.contains(cause) && text.contains("remedy"),
            "{request_line}: {code} {text}"
        );
    }
    assert_eq!(client.send_command("recipe", json!({ "recipe": "0" }))["recipe"]["number"], 0);
}

#[test]
fn an_aborted_lane_test_is_incomplete_and_rejects_a_manual_count() {
    let workspace = TestWorkspace::with_web_server("");
    let (_daemon, client) = workspace.start_daemon_with_client();
    client.send_command("maintenance", json!({ "switch": "on" }));
    // The hopper holds mostly good seed, so a complete test would fail.
    client.send_command("lane_test", json!({ "seconds": 600 }));
    client.wait_for_response("status", |status| to_number(&status["total"]["accepted"]) > 20.0);
    client.send_command("abort", json!({}));
    let test =
        client.wait_for_response("history/lane_tests", |tests| tests[0].is_object())[0].clone();
    assert_eq!([&test["result"], &test["failed_lanes"]], [&json!("incomplete"), &json!([])]);
    let request = format!("POST api/lane_tests/{}", test["id"]);
    let (code, text) = client.send(&request, &json!({ "found": 3 }));
    assert!(code == 409 && text.contains("ended early"), "{code} {text}");
}

#[test]
fn deleting_the_last_sample_fails_if_a_newer_one_has_started() {
    let workspace = TestWorkspace::with_web_server("");
    let (_daemon, client) = workspace.start_daemon_with_client();
    let record_sample = |seconds: u32| {
        client.send_command(
            "sample",
            json!({ "product": "maize", "class": "sound", "seconds": seconds }),
        )
    };
    let wait_for_samples = |count: usize| {
        let list = client
            .wait_for_response("recordings", |list| list["recordings"][count - 1].is_object());
        list["recordings"][count - 1]["name"].as_str().unwrap().to_owned()
    };
    let delete_last = |name: &str| {
        client.send(&format!("DELETE api/recordings/{name}?if_last=true"), &Value::Null)
    };
    record_sample(1);
    let first_name = wait_for_samples(1);
    record_sample(3);
    // Whether the second sample is still in progress or already saved, the first is not the last.
    assert_eq!(delete_last(&first_name).0, 409);
    let second_name = wait_for_samples(2);
    let (code, text) = delete_last(&first_name);
    assert!(code == 409 && text.contains("no longer the last"), "{code} {text}");
    assert_eq!(delete_last(&second_name).0, 200);

    record_sample(600);
    let (code, text) = client.send(&format!("DELETE api/recordings/{first_name}"), &Value::Null);
    assert!(code == 409 && text.contains("in progress"), "{code} {text}");
    assert_eq!(wait_for_samples(1), first_name);
}
