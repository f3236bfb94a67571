//! Restarts on a full disk.

use std::fs;
use std::path::Path;

use jiff::Timestamp;
use rustix::process::Signal;
use seedsort_core::sorting::Lanes;
use seedsort_store::history::{HistoryReader, Pagination};
use seedsort_store::{DatabaseWriter, StateDirectory, StorageHealth, StoreConfig};
use seedsort_supervisor::{HistoryEvent, Lot, PersistentState, Status};
use serde_json::{Value, json};

use crate::support::TestWorkspace;
use crate::support::daemon::{Process, wait_until};
use crate::support::small_disk::SmallDisk;
use crate::support::web::has_alarm;

fn terminate_daemon(mut daemon: Process) -> Option<i32> {
    daemon.send_signal(Signal::TERM);
    wait_until("the daemon's exit", || daemon.0.try_wait().unwrap().is_some());
    daemon.0.wait().unwrap().code()
}

fn get_counts(lot: &Value) -> [Value; 5] {
    ["name", "kernels", "accepted", "rejected", "missed"].map(|key| lot[key].clone())
}

#[test]
fn the_state_file_is_saved_repeatedly_without_free_space() {
    assert_state_is_saved_on_full_disk(None);
    // The file of an earlier release has no reserved space and no spare file.
    assert_state_is_saved_on_full_disk(Some(include_str!("../formats/state-1.json")));
}

fn assert_state_is_saved_on_full_disk(initial_json: Option<&str>) {
    let workspace = TestWorkspace::new();
    let Some(disk) = SmallDisk::mount(&workspace) else { return };
    if let Some(json) = initial_json {
        fs::write(disk.path.join("state.json"), json).unwrap();
    }
    drop(StateDirectory::open(&disk.path).unwrap());
    for lane_count in [256, 256, 1, 0, 128, 256] {
        disk.fill();
        let lot = Lot { lanes: Lanes::new(lane_count), ..Lot::default() };
        let expected = PersistentState { lot, ..PersistentState::default() };
        let directory = StateDirectory::open(&disk.path).unwrap();
        directory.save(&expected).unwrap();
        assert_eq!(directory.load().unwrap(), expected);
        let json = fs::read(disk.path.join("state.json")).unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&json).unwrap()["format"], 1);
    }
}

#[test]
fn a_fault_and_lots_survive_a_shutdown_and_a_kill_on_a_full_disk() {
    let workspace = TestWorkspace::with_web_server("[store]\nwarn_free_mb = 1");
    workspace.write("line.toml", format!("state = 'disk'\n{}", workspace.read("line.toml")));
    let Some(disk) = SmallDisk::mount(&workspace) else { return };
    let mut daemon = disk.spawn_daemon(&workspace);
    let mut expected_lots = Vec::new();
    for (names, is_killed) in [(["A", "B"], false), (["C", "D"], true)] {
        let client = workspace.create_client();
        disk.fill();
        for (name, sensitivity) in names.into_iter().zip([40, 60]) {
            client.send_command("lot", json!({ "name": name }));
            client.send_command("sensitivity", json!({ "value": sensitivity }));
            expected_lots.push((client.sort_kernels(20)["lot"].clone(), sensitivity));
        }
        client.send_command("abort", json!({}));
        client.wait_for_response("status", |status| has_alarm(status, "records"));
        if is_killed {
            client.send_command("acknowledge", json!({}));
            disk.wait_until_contains("seedsort.db.backlog", "acknowledge all alarms");
            disk.wait_until_contains("state.json", "abort_command");
            drop(daemon);
        } else {
            terminate_daemon(daemon);
            assert!(!workspace.read("log").contains("not saved"), "{}", workspace.read("log"));
        }
        disk.fill();
        daemon = disk.spawn_daemon(&workspace);
        let client = workspace.create_client();
        let status = client.wait_for_response("status", |status| status["state"] == "aborted");
        assert_eq!(status["notice"]["code"], "abort_command");
        assert_eq!(get_counts(&status["lot"]), get_counts(&expected_lots.last().unwrap().0));
        client.send_command("clear", json!({}));
        client.wait_for_response("status", |status| status["state"] == "stopped");
    }
    assert_eq!(terminate_daemon(daemon), Some(0), "{}", workspace.read("log"));

    disk.free();
    let read_json = |arguments: &str| {
        crate::support::parse_json_output(
            &disk.build_command(arguments).arg("--json").output().unwrap(),
        )
    };
    let backlog = read_json("lots")["backlog"].to_string();
    assert!(
        ["A", "B", "C", "D"].iter().all(|name| backlog.contains(&format!(r#"lot \"{name}\""#)))
    );

    // The second run finds a backlog file that is already committed, as after a kill between the
    // commit and the clearing of the file.
    let backlog_path = disk.path.join("seedsort.db.backlog");
    let backlog_file = fs::read(&backlog_path).unwrap();
    for _ in 0..2 {
        fs::write(&backlog_path, &backlog_file).unwrap();
        let daemon = disk.spawn_daemon(&workspace);
        // The daemon serves requests only after it has installed its signal handlers.
        workspace.create_client().get_json("status");
        assert_eq!(terminate_daemon(daemon), Some(0), "{}", workspace.read("log"));
        assert_eq!(read_json("lots")["backlog"], json!([]));
        for (expected, sensitivity) in &expected_lots {
            let name = expected["name"].as_str().unwrap();
            let actual = read_json(&format!("report {name}"));
            assert_eq!(get_counts(&actual), get_counts(expected));
            let [setting] = &actual["settings"].as_array().unwrap()[..] else { panic!("{actual}") };
            assert_eq!(setting["recipe"], "simulated-maize");
            assert_eq!(setting["sensitivity"], *sensitivity);
            assert_eq!(setting["kernels"], expected["kernels"]);
            assert_eq!(actual["interruptions"], u32::from(name == "D"), "{name}");
            let changes = actual["changes"].as_array().unwrap();
            assert_eq!(changes.iter().filter(|change| change["what"] == "start").count(), 1);
        }
    }
}

#[test]
fn without_a_reservation_the_log_and_the_exit_error_name_each_lot() {
    let workspace = TestWorkspace::with_web_server("[store]\npath = 'disk/seedsort.db'");
    let Some(disk) = SmallDisk::mount(&workspace) else { return };
    disk.fill();
    let daemon = disk.spawn_daemon(&workspace);
    let client = workspace.create_client();
    let lots = ["A", "B"].map(|name| {
        client.send_command("lot", json!({ "name": name }));
        client.sort_kernels(20)["lot"].clone()
    });
    workspace.wait_for_log_suffix("only in memory until the database can be written: lot \"A\"");
    assert_eq!(terminate_daemon(daemon), Some(1));
    let log = workspace.read("log");
    let (logged, exit_error) = log.rsplit_once("error: ").unwrap();
    for lot in lots {
        let [name, kernels, accepted, rejected, missed] = get_counts(&lot);
        let counts =
            format!("{kernels} kernels, {accepted} accepted, {rejected} rejected, {missed} missed");
        let names_lot =
            |line: &str| line.contains(&format!("lot {name}")) && line.contains(&counts);
        assert!(logged.lines().any(names_lot) && exit_error.lines().any(names_lot), "{log}");
    }
}

fn build_status(lot_index: u32, kernel_count: u32) -> Status {
    let mut lot = Lot {
        name: format!("L-{lot_index}"),
        started_at: Timestamp::from_second(lot_index.into()).ok(),
        lanes: Lanes::new(32),
        ..Lot::default()
    };
    lot.counters.kernels = kernel_count.into();
    lot.counters.accepted = kernel_count.into();
    Status { lot, belt_empty: true, ..Status::default() }
}

fn execute_sql(database_path: &Path, sql: &str) {
    rusqlite::Connection::open(database_path).unwrap().execute_batch(sql).unwrap();
}

#[test]
fn each_lot_is_either_stored_or_named_in_the_backlog_overflow_error() {
    const LOT_COUNT: u32 = 400;
    let workspace = TestWorkspace::new();
    let path = workspace.path("seedsort.db");
    let writer = DatabaseWriter::open(&path, &StoreConfig::default()).unwrap();
    execute_sql(
        &path,
        "CREATE TRIGGER fail BEFORE INSERT ON lots BEGIN SELECT raise(ABORT, 'full'); END",
    );
    let (sender, thread) = writer.start(build_status(0, 0), StorageHealth::new(0));
    for lot_index in 0..LOT_COUNT {
        for kernel_count in [0, 1, lot_index + 2] {
            sender
                .send_event(HistoryEvent::Counts(Box::new(build_status(lot_index, kernel_count))));
        }
    }
    drop(sender);
    let error = thread.join().unwrap().unwrap_err().to_string();

    execute_sql(&path, "DROP TRIGGER fail");
    let writer = DatabaseWriter::open(&path, &StoreConfig::default()).unwrap();
    let lot = writer.resolve_current_lot(Lot::default()).unwrap();
    let (sender, thread) = writer.start(Status { lot, ..Status::default() }, StorageHealth::new(0));
    drop(sender);
    thread.join().unwrap().unwrap();
    let pagination = Pagination { limit: LOT_COUNT, ..Pagination::default() };
    let stored = HistoryReader::open(&path).unwrap().list_lots(pagination).unwrap();
    assert!((250..400).contains(&stored.len()), "{} lots are stored", stored.len());
    for lot_index in 0..LOT_COUNT {
        let expected = build_status(lot_index, lot_index + 2).lot;
        let is_stored = stored.iter().any(|row| row.lot == expected);
        let is_named = error.lines().any(|line| {
            line.contains(&format!("lot {:?}", expected.name))
                && line.contains(&format!(": {} kernels", expected.counters.kernels))
        });
        assert_ne!(is_stored, is_named, "{}", expected.name);
    }
}
