//! Recordings of a running line: replay reproduces the live results, and the size limit holds.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::web::{Client, has_alarm};
use crate::support::{Row, TestWorkspace, external_tools, join_columns, parse_cell, to_number};

fn wait_for_recordings(client: &Client, count: usize) -> Vec<Value> {
    let listing = client.wait_for_response("recordings", |listing| {
        listing["recordings"].as_array().unwrap().len() == count
    });
    listing["recordings"].as_array().unwrap().clone()
}

/// Asserts that each kernel entirely inside the recording has the same result as in `out.csv`, and
/// returns the reject reasons. A fault at `fault_s` finalizes the slots in view early, so kernels
/// within 50 lines of it are excluded.
fn assert_replay_matches_live(
    workspace: &TestWorkspace,
    metadata: &Value,
    options: &str,
    fault_s: f64,
) -> Vec<String> {
    let name = metadata["name"].as_str().unwrap();
    let directory = format!("line.state/recordings/{name}");
    workspace.run_json(&format!(
        "replay {directory} --recipe recipe --sensitivity {} --kernels again.csv {options}",
        metadata["sensitivity"]
    ));
    let positions = workspace.read_table(&format!("{directory}/{name}.positions.csv"));
    let camera_lines: HashMap<_, _> =
        positions.iter().map(|position| (&position["line"], &position["camera_line"])).collect();
    let mut replayed = workspace.read_table("again.csv");
    for row in &mut replayed {
        for column in ["first_line", "last_line"] {
            row.insert(column.into(), camera_lines[&row[column]].clone());
        }
    }
    let (first_line, last_line) = (
        parse_cell(&positions[0], "camera_line"),
        parse_cell(positions.last().unwrap(), "camera_line"),
    );
    let fault_line = positions
        .iter()
        .find(|position| parse_cell(position, "unix_s") >= fault_s)
        .map_or(f64::MAX, |position| parse_cell(position, "camera_line"));
    // A slot at either end may have had a second kernel outside the recording.
    let filter_interior = |rows: Vec<Row>| -> Vec<Row> {
        rows.into_iter()
            .filter(|row| (parse_cell(row, "last_line") - fault_line).abs() > 50.0)
            .filter(|row| {
                parse_cell(row, "first_line") > first_line + 30.0
                    && parse_cell(row, "last_line") < last_line - 30.0
            })
            .collect()
    };
    let (mut live, mut replayed) =
        (filter_interior(workspace.read_table("out.csv")), filter_interior(replayed));
    // Replay has no blasts and no deadlines, so it never gives the reasons `neighbour` and `late`.
    for (live, replayed) in live
        .iter_mut()
        .zip(&mut replayed)
        .filter(|(live, _)| matches!(&*live["reason"], "neighbour" | "late"))
    {
        for column in ["reason", "class", "score"].into_iter().take(if live["reason"] == "late" {
            3
        } else {
            1
        }) {
            live.insert(column.into(), replayed[column].clone());
        }
    }
    let compared_columns = "first_line last_line first_pixel last_pixel pixels lane class reason";
    assert!(live.len() > 50, "{}", live.len());
    assert_eq!(join_columns(&replayed, compared_columns), join_columns(&live, compared_columns));
    for (live, replayed) in live.iter().zip(&replayed).filter(|(live, _)| !live["score"].is_empty())
    {
        assert!(
            (parse_cell(live, "score") - parse_cell(replayed, "score")).abs() < 1e-5,
            "{live:?} {replayed:?}"
        );
    }
    join_columns(&live, "reason")
}

#[test]
fn a_recording_with_lost_lines_replays_identically_and_opens_in_spectral_python() {
    let loss_intervals: Vec<_> =
        (1..60).map(|step| [f64::from(step) / 2.0, f64::from(step) / 2.0 + 0.012]).collect();
    let workspace =
        TestWorkspace::with_web_server(&format!("faults.lines_lost_s = {loss_intervals:?}"));
    let (daemon, client) = workspace.start_daemon_with_client();
    client.send_command("sensitivity", json!({ "value": 95 }));
    client.send_command("start", json!({}));
    client.wait_for_response("status", |status| to_number(&status["lot"]["kernels"]) > 60.0);
    client.send_command("record", json!({ "seconds": 1 }));
    let metadata = &wait_for_recordings(&client, 1)[0];
    daemon.terminate();
    let reasons = assert_replay_matches_live(&workspace, metadata, "", f64::MAX);
    assert!(["", "cut", "class"].iter().all(|reason| reasons.contains(&reason.to_string())));

    let Some(python) = external_tools::find_python() else { return };
    let opened = python.run_json(
        &workspace,
        "open_recording.py",
        &format!("line.state/recordings/{}", metadata["name"].as_str().unwrap()),
    );
    assert_eq!(opened["shape"], json!([metadata["lines"], 160, 16]));
    assert!((to_number(&opened["belt"]) - 0.05).abs() < 0.01, "{opened}");
}

#[test]
fn a_recording_stores_the_full_scale_and_the_size_estimate() {
    let workspace =
        TestWorkspace::with_web_server("touching_share = 0.5\n[recording]\nbefore_s = 0.3");
    let (daemon, client) = workspace.start_daemon_with_client();
    client.send_command("start", json!({}));
    client.wait_for_response("status", |status| to_number(&status["lot"]["kernels"]) > 100.0);
    client.send_command("record", json!({ "seconds": 2 }));
    let metadata = &wait_for_recordings(&client, 1)[0];
    daemon.terminate();
    assert_replay_matches_live(&workspace, metadata, "", f64::MAX);
    let stem = format!("line.state/recordings/{0}/{0}", metadata["name"].as_str().unwrap());
    assert!(workspace.read(&format!("{stem}.hdr")).contains("\nceiling = 4095\n"));
    let positions = workspace.read_table(&format!("{stem}.positions.csv"));
    assert!(
        positions
            .iter()
            .all(|position| (50.0..85.0).contains(&parse_cell(position, "kernel_pixels")))
    );
}

#[test]
fn a_fault_triggers_a_recording_that_includes_slot_positions() {
    // These slots do not match the kernel spacing, so many contain two kernels.
    let slots = "[belt.slots]\nlanes = 16\nlane_pixels = 10\npitch_mm = 24.0\n[recording]\nbefore_s = 1.5\nafter_s = 0.5";
    let workspace = TestWorkspace::with_web_server(slots);
    let (daemon, client) = workspace.start_daemon_with_client();
    client.send_command("start", json!({}));
    client.wait_for_response("status", |status| to_number(&status["lot"]["kernels"]) > 150.0);
    client.send_command("abort", json!({}));
    let metadata = &wait_for_recordings(&client, 1)[0];
    daemon.terminate();
    let abort = workspace.run_json("report")["changes"][1]["time"]
        .as_str()
        .unwrap()
        .parse::<jiff::Timestamp>();
    let fault_s = abort.unwrap().as_duration().as_secs_f64();
    assert_eq!((&metadata["kind"], &metadata["code"]), (&json!("fault"), &json!("abort_command")));
    assert!((400.0..650.0).contains(&to_number(&metadata["lines"])), "{metadata}");
    assert!(
        assert_replay_matches_live(&workspace, metadata, "--config line.toml", fault_s)
            .contains(&"double".to_owned())
    );
}

#[test]
fn only_fault_recordings_are_evicted_at_the_size_limit() {
    let workspace =
        TestWorkspace::with_web_server("[recording]\nlimit_mb = 3\nbefore_s = 0.3\nafter_s = 0.3");
    let old = include_str!("../formats/recording-1.json");
    workspace.write("line.state/recordings/old/recording.json", old);
    workspace.write("line.state/recordings/mine/notes.txt", "not a recording");
    workspace.write("line.state/recordings/.seedsort-killed/recording.json", "");
    let (_daemon, client) = workspace.start_daemon_with_client();
    let mut expected: Value = serde_json::from_str(old).unwrap();
    expected["name"] = "old".into();
    assert_eq!(wait_for_recordings(&client, 1), [expected]);

    client.send_command("start", json!({}));
    client.send_command("record", json!({ "seconds": 20 }));
    let status = client.wait_for_response("status", |status| has_alarm(status, "records"));
    assert!(
        status["state"] == "execute" && status["alarms"].to_string().contains("limit_mb"),
        "{status}"
    );
    let retained = &wait_for_recordings(&client, 1)[0];
    assert_eq!((&retained["kind"], &retained["cut_short"]), (&json!("demand"), &json!(true)));
    let directory = format!("line.state/recordings/{}", retained["name"].as_str().unwrap());
    let get_file_size =
        |name: &String| workspace.path(&format!("{directory}/{name}")).metadata().unwrap().len();
    assert!(
        (2_500_000..=3_000_000)
            .contains(&workspace.list_directory(&directory).iter().map(get_file_size).sum::<u64>())
    );
    assert_eq!(
        workspace.list_directory("line.state/recordings"),
        [retained["name"].as_str().unwrap(), "mine"]
    );
    assert!(
        to_number(&workspace.run_json(&format!("replay {directory} --recipe recipe"))["kernels"])
            > 50.0
    );
}
