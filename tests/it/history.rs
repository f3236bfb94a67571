//! The history database: kills, a full disk, migration from earlier formats, and retention.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use rusqlite::Connection;
use seedsort_store::history::{HistoryReader, Pagination};
use seedsort_store::report::REJECTED_DEFINITION;
use serde_json::{Value, json};

use crate::support::daemon::wait_until;
use crate::support::small_disk::SmallDisk;
use crate::support::web::has_alarm;
use crate::support::{TestWorkspace, assert_counters_consistent, to_number};

const DATABASE: &str = "line.state/seedsort.db";

/// Kills a sorting daemon `kill_count` times at random moments. Returns a lower bound on the
/// seconds of line counts that each kill lost.
fn measure_loss_after_kills(kill_count: u32) -> Vec<f64> {
    let (workspace, mut rng) = (TestWorkspace::with_web_server(""), fastrand::Rng::with_seed(9));
    let mut stored = json!({ "kernels": 0, "lines": 0 });
    let round = |round| {
        let (daemon, client) = workspace.start_daemon_with_client();
        if round == 1 {
            client.send_command("lot", json!({ "name": "L-9" }));
        } else {
            assert_eq!(client.get_json("status")["notice"]["code"], "unclean_exit");
            client.send_command("clear", json!({}));
        }
        assert_eq!(client.get_json("status")["lot"]["kernels"], stored["kernels"]);
        client.send_command("start", json!({}));
        let committed_lots = client.wait_for_response("history/lots", |lots| {
            lots[0]["kernels"].as_f64() > stored["kernels"].as_f64()
        });
        sleep(Duration::from_millis(rng.u64(..900)));
        let live_lot = workspace.run_json("control status")["lot"].clone();
        drop(daemon);
        stored = workspace.run_json("report L-9");
        assert_counters_consistent(&stored);
        assert!(
            to_number(&stored["kernels"]) >= to_number(&committed_lots[0]["kernels"]),
            "committed kernels were lost: {stored}, after {committed_lots}"
        );
        assert_eq!(
            (&stored["interrupted"], &stored["interruptions"]),
            (&json!(true), &json!(round))
        );
        assert_eq!([&stored["loaded_interruptions"], &stored["empty_interruptions"]], [round, 0]);
        assert_eq!(stored["settings"][0]["kernels"], stored["kernels"]);
        let check = Connection::open(workspace.path(DATABASE)).unwrap().query_row(
            "PRAGMA integrity_check",
            [],
            |row| row.get::<_, String>(0),
        );
        assert_eq!(check.unwrap(), "ok");
        (to_number(&live_lot["lines"]) - to_number(&stored["lines"])) / 250.0
    };
    let losses_s = (1..=kill_count).map(round).collect();
    workspace.run_json("report --out lot.html");
    assert!(workspace.read("lot.html").contains("That seed went unsorted"));
    losses_s
}

#[test]
fn after_sigkill_the_lot_is_marked_interrupted_and_resumes_from_stored_counts() {
    // The assertions are in each round. The loss depends on the host's speed, so only the real-clock
    // test bounds it.
    measure_loss_after_kills(2);
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn sigkill_at_40_random_times_loses_under_1_s_of_counts() {
    let max_loss_s = measure_loss_after_kills(40).into_iter().fold(0.0, f64::max);
    println!("at most {max_loss_s:.2} s of counts were lost");
    assert!(max_loss_s < 1.0);
}

#[test]
fn a_full_disk_raises_alarms_without_stopping_sorting_or_losing_records() {
    let workspace = TestWorkspace::with_web_server("[store]\nwarn_free_mb = 2");
    workspace.write("line.toml", format!("state = 'disk'\n{}", workspace.read("line.toml")));
    let Some(disk) = SmallDisk::mount(&workspace) else { return };
    let _daemon = disk.spawn_daemon(&workspace);
    let client = workspace.create_client();
    assert_eq!(client.send_command("start", json!({}))["alarms"], json!([]));

    disk.fill();
    let full = client.wait_for_response("status", |status| {
        has_alarm(status, "disk") && has_alarm(status, "records")
    });
    let has_more_kernels = |status: &Value| {
        to_number(&status["lot"]["kernels"]) > to_number(&full["lot"]["kernels"]) + 100.0
    };
    assert_eq!(client.wait_for_response("status", has_more_kernels)["state"], "execute");
    let first = client.stop()["lot"].clone();
    client.send_command("lot", json!({ "name": "while full" }));
    let second = client.sort_kernels(20)["lot"].clone();

    disk.free();
    client.wait_for_response("status", |status| {
        !has_alarm(status, "disk") && !has_alarm(status, "records")
    });
    let lots =
        client.wait_for_response("history/lots", |lots| lots[0]["kernels"] == second["kernels"]);
    assert_eq!([&lots[0]["name"], &lots[1]["kernels"]], [&second["name"], &first["kernels"]]);
    assert!(client.get_json("history/alarms").to_string().contains("MB free"));
}

#[test]
fn a_format_1_database_migrates_and_unknown_databases_are_not_modified() {
    let workspace = TestWorkspace::with_web_server("");
    workspace.assert_fails("lots", &["no history"]);
    workspace.write(DATABASE, "");
    let execute_sql =
        |sql: &str| Connection::open(workspace.path(DATABASE)).unwrap().execute_batch(sql).unwrap();
    execute_sql(include_str!("../formats/database-1.sql"));
    let mut expected: Value =
        serde_json::from_str(include_str!("../formats/database-1.json")).unwrap();
    let lot = &mut expected["lots/2"];
    lot["loaded_interruptions"] = json!(0);
    lot["empty_interruptions"] = json!(0);
    lot["notes"] = json!([
        "2 kernels were missed: they were to be ejected, but no valve pulse was confirmed for them, so they may be in the product.",
        "350 mm of belt may have carried seed past the nozzles unsorted.",
        REJECTED_DEFINITION,
    ]);
    assert_eq!(&workspace.run_json("report L-7"), lot, "before the migration");
    let (daemon, client) = workspace.start_daemon_with_client();
    for (path, rows) in expected.as_object().unwrap() {
        assert_eq!(&client.get_json(path), rows, "{path}");
    }
    assert_eq!(client.get_json("status")["lot"]["name"], "L-8");
    workspace.assert_fails(
        "SEEDSORT_STATE=other SEEDSORT_STORE__PATH=line.state/seedsort.db run --config line.toml",
        &["another seedsort"],
    );
    daemon.terminate();
    assert_eq!(workspace.run_json("report")["interrupted"], false);

    for (sql, cause) in [
        ("PRAGMA user_version = 99", "format 99"),
        ("PRAGMA application_id = 5", "another program's"),
    ] {
        execute_sql(sql);
        let before = fs::read(workspace.path(DATABASE)).unwrap();
        workspace.assert_fails("run --config line.toml", &["seedsort.db", cause]);
        assert!(fs::read(workspace.path(DATABASE)).unwrap() == before);
    }
    workspace.write(DATABASE, "a text file, and long enough to be taken for a header of some kind");
    workspace.assert_fails("run --config line.toml", &["seedsort.db", "not a database"]);
}

#[test]
fn retention_keeps_only_the_newest_lots_and_rows() {
    let workspace = TestWorkspace::with_web_server(
        "[store]\nkeep_lots = 3\nkeep_rows = 10\npath = 'kept/history.db'",
    );
    let daemon = workspace.start_daemon();
    (0..15).for_each(|lot| _ = workspace.run_json(&format!("control lot L-{}", lot % 2)));
    wait_until("the last lot", || workspace.run_json("lots")["lots"][0]["id"] == 16);
    drop(daemon);
    let count_rows = |table| {
        let connection = Connection::open(workspace.path("kept/history.db")).unwrap();
        connection
            .query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get::<_, u32>(0))
            .unwrap()
    };
    assert_eq!(["lots", "changes"].map(count_rows), [3, 10]);
    workspace.assert_fails("report L-0", &["several lots", "--id"]);
    workspace.assert_fails("report --id 2", &["no such lot"]);
    workspace.assert_fails("lots --out kept/history.db", &["inputs"]);
    assert_eq!(workspace.run_json("report --id 15")["name"], "L-1");
}

fn load_format_1_database(extra_sql: &str) -> TestWorkspace {
    let workspace = TestWorkspace::with_web_server("");
    workspace.write(DATABASE, "");
    let sql = format!("{}{extra_sql}", include_str!("../formats/database-1.sql"));
    Connection::open(workspace.path(DATABASE)).unwrap().execute_batch(&sql).unwrap();
    workspace
}

/// Returns the report of lot `name` as text, JSON, HTML and CSV.
fn render_reports(workspace: &TestWorkspace, name: &str) -> [String; 4] {
    let text =
        workspace.build_command(&format!("report {name} --out lot.html")).output().unwrap().stdout;
    let json = workspace.run_json(&format!("report {name} --out lot.csv"));
    [
        String::from_utf8(text).unwrap(),
        json.to_string(),
        workspace.read("lot.html"),
        workspace.read("lot.csv"),
    ]
}

#[test]
fn reports_show_no_unsorted_seed_after_an_empty_belt_kill_and_define_rejected() {
    let workspace = TestWorkspace::with_web_server("");
    let (daemon, client) = workspace.start_daemon_with_client();
    client.send_command("lot", json!({ "name": "L-1" }));
    client.sort_kernels(20);
    // This command's audit row is written after a snapshot of the empty belt.
    client.send_command("sensitivity", json!({ "value": 51 }));
    client.wait_for_response("history/changes", |changes| changes[0]["what"] == "sensitivity 51");
    drop(daemon);
    let assert_reports = || {
        let lot = workspace.run_json("report L-1");
        let keys = ["interruptions", "loaded_interruptions", "empty_interruptions"];
        assert_eq!(keys.map(|key| to_number(&lot[key])), [1.0, 0.0, 1.0]);
        for report in render_reports(&workspace, "L-1") {
            assert!(report.contains("a confirmed valve pulse, not a verified removal"), "{report}");
            assert!(report.contains("while the belt was empty"), "{report}");
            assert!(!report.contains("went unsorted"), "{report}");
        }
    };
    assert_reports();
    let _daemon = workspace.start_daemon();
    assert_reports();
}

#[test]
fn an_interruption_in_a_format_1_database_reports_an_unknown_belt_state() {
    let workspace =
        load_format_1_database("UPDATE lots SET interruptions = 1, running = 1 WHERE id = 3");
    let expected = "Interrupted 2 times: seedsort ended without a shutdown with no record of whether seed was on the belt.";
    assert_eq!(workspace.run_json("report L-8")["notes"], json!([expected, REJECTED_DEFINITION]));
    let _daemon = workspace.start_daemon();
    assert_eq!(workspace.run_json("report L-8")["notes"], json!([expected, REJECTED_DEFINITION]));
}

#[test]
fn a_report_states_what_retention_has_deleted() {
    let [_, _, complete, _] = render_reports(&load_format_1_database(""), "L-7");
    assert!(!complete.contains("deleted") && !complete.contains("no recorded"), "{complete}");
    let workspace = load_format_1_database(
        "DELETE FROM counts; UPDATE alarms SET id = id + 10, lot = 3; DELETE FROM settings WHERE id = 1",
    );
    let [_, _, pruned, _] = render_reports(&workspace, "L-7");
    for expected in [
        "<h2>Alarms</h2><p>Older entries may have been deleted",
        "129 kernels have no recorded time",
        "72 kernels have no recorded recipe",
    ] {
        assert!(pruned.contains(expected), "no {expected:?} in {pruned}");
    }
}

#[test]
fn an_aborted_lane_test_is_incomplete_and_fails_no_lane() {
    let workspace = load_format_1_database("UPDATE lane_tests SET whole = 0, found = 4");
    let history = HistoryReader::open(&workspace.path(DATABASE)).unwrap();
    let tests = history.list_lane_tests(Pagination::default()).unwrap();
    assert_eq!((tests[0].result, tests[0].failed_lanes.len()), ("incomplete", 0));
}
