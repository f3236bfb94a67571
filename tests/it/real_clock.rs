//! The daemon on the real clock. These tests need an idle machine: `.ci/full` runs them serially.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use seedsort_core::pipeline::InferenceRequest;
use seedsort_core::sorting::RejectReason;
use seedsort_inference::{Classifier, Model};
use seedsort_io::recipe_file::load_recipe;
use seedsort_runtime::{LineConfig, Sorter};
use serde_json::Value;

use crate::support::belt::{BAD_SPECTRUM, SLOTS_TOML, SyntheticBelt, create_two_kernel_belt};
use crate::support::daemon::{Daemon, wait_until};
use crate::support::external_tools::{self, CoilWrite, Python, ValveServer};
use crate::support::{
    TestWorkspace, assert_counters_consistent, join_columns, parse_cell, to_number,
};

fn has_open_valve(write: &CoilWrite) -> bool {
    write.coils.contains(&true)
}

fn is_open(writes: &[CoilWrite], valve: usize, time: f64) -> bool {
    writes.iter().rfind(|write| write.time <= time).is_some_and(|write| write.coils[valve])
}

fn assert_valves_match_rejects(link: &str, layout: &str, speed_mm_s: f64) {
    let Some((shared, python)) =
        external_tools::find_shared_directory().zip(external_tools::find_python())
    else {
        return;
    };
    let workspace = python.create_maize_workspace(&shared, layout);
    let server = ValveServer::start(&python, &workspace, link);
    let (rate, keys) = (2.0 * speed_mm_s, server.build_ejector_config());
    workspace.write(
        "line.toml",
        format!(
            "recipe = 'recipes/pockets-cnn-atm'\nstart = 'auto'\n\
             camera = {{kind = 'capture', path = 'lot', lines_per_second = {rate}}}\n\
             [belt]\nspeed_mm_s = {speed_mm_s}\npixel_mm = 0.5\ncamera_to_nozzles_mm = 150\n\
             slots = {{lanes = 7, lane_pixels = 45, pitch_mm = 27.5}}\n\
             [ejector]\n{keys}\nvalves = 7\nvalve_delay_ms = 1"
        ),
    );
    let summary = workspace.start_daemon().wait_for_exit();
    let (writes, rows) = (server.finish(), workspace.read_table("out.csv"));
    assert!(summary["missed"] == 0 && summary["lines_lost"] == 0, "{summary}");
    assert!(
        to_number(&summary["accepted"]) > 10.0 && to_number(&summary["rejected"]) > 10.0,
        "{summary}"
    );
    for row in &rows {
        let centre = (parse_cell(row, "first_line") + parse_cell(row, "last_line")) / 2.0;
        let nozzle_time_s =
            to_number(&summary["first_line_unix_s"]) + centre / rate + 150.0 / speed_mm_s;
        assert_eq!(
            is_open(&writes, row["lane"].parse().unwrap(), nozzle_time_s),
            row["fate"] == "rejected",
            "{row:?}"
        );
    }
    assert!(!has_open_valve(&writes[0]) && !has_open_valve(writes.last().unwrap()));
    let meets_watchdog = writes.windows(2).all(|pair| pair[1].time - pair[0].time < 0.25);
    assert!(
        meets_watchdog || link.starts_with("queue"),
        "two coil writes were 250 ms or more apart"
    );
    workspace.run_json("replay lot --config line.toml --kernels replayed.csv");
    let compared_columns = "kernel first_line first_pixel lane slot class fate reason";
    assert_eq!(
        join_columns(&rows, compared_columns),
        join_columns(&workspace.read_table("replayed.csv"), compared_columns)
    );
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn valves_are_open_for_rejected_maize_only_over_tcp() {
    assert_valves_match_rejects("tcp 0", "pockets", 250.0);
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn valves_are_open_for_rejected_maize_only_over_rtu() {
    assert_valves_match_rejects("rtu 19200", "pockets --slots 20", 100.0);
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn valves_are_open_for_rejected_maize_only_through_a_plc_queue() {
    assert_valves_match_rejects("queue tcp 0", "pockets", 250.0);
    assert_valves_match_rejects("queue rtu 19200", "pockets --slots 20", 100.0);
}

/// A bad kernel every 200 ms, on valve 2, each under the nozzles for 80 ms.
fn create_bad_kernel_line(
    python: &Python,
    link: &str,
    kernel_count: u32,
) -> (TestWorkspace, ValveServer) {
    let workspace =
        SyntheticBelt::new(20, 40).with_rectangle(5..13, 22..28, BAD_SPECTRUM).to_workspace();
    let server = ValveServer::start(python, &workspace, link);
    workspace.edit("line.toml", "kind = \"simulator\"", &server.build_ejector_config());
    workspace.edit(
        "line.toml",
        "lines_per_second = 500",
        &format!("lines_per_second = 100\nrepeat = {kernel_count}"),
    );
    workspace.edit("line.toml", "speed_mm_s = 500", "speed_mm_s = 100");
    workspace.edit("line.toml", "nozzles_mm = 100", "nozzles_mm = 40");
    (workspace, server)
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn a_signal_closes_an_open_valve_and_the_counters_add_up() {
    let Some(python) = external_tools::find_python() else { return };
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let (workspace, server) = create_bad_kernel_line(&python, "tcp 0", 1000);
        let daemon = workspace.start_daemon();
        wait_until("a blast", || server.writes().iter().any(has_open_valve));
        workspace.assert_fails("check --config line.toml", &["another seedsort"]);
        wait_until("a closed valve", || !has_open_valve(server.writes().last().unwrap()));
        wait_until("an open valve", || has_open_valve(server.writes().last().unwrap()));
        daemon.process.send_signal(signal);
        let summary = daemon.wait_for_exit();
        assert_counters_consistent(&summary);
        assert!(
            to_number(&summary["missed"]) >= 1.0
                && summary["kernels"] == workspace.read_table("out.csv").len()
        );
        assert!(!has_open_valve(server.finish().last().unwrap()));
    }
}

/// Waits for the link fault and the reconnection, restarts the line, and terminates the daemon
/// after 3 more rejects. Returns its summary.
fn recover_from_link_fault(
    workspace: &TestWorkspace,
    daemon: Daemon<'_>,
    server: &ValveServer,
) -> Value {
    let status = daemon.wait_for_status("the link", |status| {
        status["state"] == "aborted" && status["trouble"].is_null()
    });
    assert_eq!(status["notice"]["code"], "link");
    let write_count = server.writes().len();
    sleep(Duration::from_millis(600));
    assert!(
        !server.writes()[write_count..].iter().any(has_open_valve),
        "sorting resumed without a command"
    );
    workspace.run_json("control clear");
    workspace.run_json("control start");
    daemon.wait_for_status("blasts", |current| {
        to_number(&current["total"]["rejected"]) > to_number(&status["total"]["rejected"]) + 2.0
    });
    daemon.terminate()
}

/// Checks against the device log that the valve was open for every kernel counted as rejected.
fn assert_some_missed_and_none_miscounted(
    workspace: &TestWorkspace,
    summary: &Value,
    writes: &[CoilWrite],
) {
    for row in workspace.read_table("out.csv").iter().filter(|row| row["fate"] == "rejected") {
        let nozzle_time_s = to_number(&summary["first_line_unix_s"])
            + (parse_cell(row, "first_line") + 3.5 + 40.0) / 100.0;
        assert!(is_open(writes, 2, nozzle_time_s), "{row:?}");
    }
    assert!(to_number(&summary["missed"]) >= 5.0 && summary["accepted"] == 0, "{summary}");
    assert!(!has_open_valve(writes.last().unwrap()));
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn a_restarted_device_has_its_valves_closed_first_and_the_outage_is_missed() {
    let Some(python) = external_tools::find_python() else { return };
    for kind in ["tcp", "queue tcp"] {
        let (workspace, server) = create_bad_kernel_line(&python, &format!("{kind} 0"), 1000);
        let daemon = workspace.start_daemon();
        wait_until("a blast", || server.writes().iter().any(has_open_valve));
        let port = server.address.split(':').next_back().unwrap().to_owned();
        let before = server.finish();
        sleep(Duration::from_millis(600));
        let server = ValveServer::start(&python, &workspace, &format!("{kind} {port}"));
        let summary = recover_from_link_fault(&workspace, daemon, &server);
        let after = server.finish();
        assert!(!has_open_valve(&after[0]));
        assert_some_missed_and_none_miscounted(&workspace, &summary, &[before, after].concat());
    }
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn an_unresponsive_device_causes_misses_and_no_false_reject_counts() {
    let Some(python) = external_tools::find_python() else { return };
    for link in ["tcp 0", "rtu 115200", "queue tcp 0", "queue rtu 115200"] {
        let (workspace, server) = create_bad_kernel_line(&python, link, 1000);
        let daemon = workspace.start_daemon();
        wait_until("a blast", || server.writes().iter().any(has_open_valve));
        server.process.send_signal(Signal::STOP);
        sleep(Duration::from_millis(1300));
        server.process.send_signal(Signal::CONT);
        let summary = recover_from_link_fault(&workspace, daemon, &server);
        assert_some_missed_and_none_miscounted(&workspace, &summary, &server.finish());
    }
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn coil_signals_follow_the_interlocks_and_the_heartbeat_stops_with_the_process() {
    let Some(python) = external_tools::find_python() else { return };
    let (workspace, mut server) = create_bad_kernel_line(&python, "tcp 0", 1000);
    workspace.edit("line.toml", "start = \"auto\"", "interlocks.air_pressure = true");
    workspace.edit(
        "line.toml",
        "valves = 4",
        "valves = 4\nfirst_signal_coil = 16\nfirst_input = 0",
    );
    let read_signals = |server: &ValveServer| -> Vec<_> {
        server
            .writes()
            .into_iter()
            .filter(|write| write.address == 16)
            .map(|write| write.coils)
            .collect()
    };
    let daemon = workspace.start_daemon();
    workspace.run_json("control start");
    wait_until("both signals", || read_signals(&server).last().unwrap()[..2] == [true, true]);
    server.set_inputs(0b1110);
    daemon.wait_for_status("a fault", |status| status["notice"]["code"] == "air_pressure");
    wait_until("no signal", || read_signals(&server).last().unwrap()[..2] == [false, false]);
    server.set_inputs(0b1111);
    daemon.wait_for_status("air", |status| status["trouble"].is_null());
    workspace.run_json("control clear");
    workspace.run_json("control start");
    wait_until("the feed", || read_signals(&server).last().unwrap()[0]);
    assert!(read_signals(&server).windows(2).filter(|pair| pair[0][2] != pair[1][2]).count() >= 3);

    sleep(Duration::from_millis(100));
    drop(daemon);
    sleep(Duration::from_millis(100));
    let write_count = server.writes().len();
    sleep(Duration::from_millis(600));
    assert_eq!(server.writes().len(), write_count);
    let _restarted = workspace.start_daemon();
    sleep(Duration::from_millis(1000));
    let writes = server.finish();
    assert!(
        writes[write_count..]
            .iter()
            .all(|write| !write.coils[..if write.address == 16 { 2 } else { 4 }].contains(&true))
    );
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn a_polled_slot_pulse_measures_belt_speed_and_detects_a_stop() {
    let Some(python) = external_tools::find_python() else { return };
    let (workspace, mut server) = create_bad_kernel_line(&python, "tcp 0", 1000);
    workspace.edit("line.toml", "nozzles_mm = 40", "nozzles_mm = 80");
    workspace.edit(
        "line.toml",
        "valves = 4",
        &format!("valves = 4\nfirst_input = 0\n{SLOTS_TOML}pulse = true"),
    );
    let daemon = workspace.start_daemon();
    for level in [16, 0].repeat(12) {
        server.set_inputs(level);
        sleep(Duration::from_millis(125));
    }
    let status = workspace.run_json("control status");
    assert!(
        status["state"] == "execute" && (to_number(&status["belt_speed_mm_s"]) - 80.0).abs() < 5.0,
        "{status}"
    );
    assert!(status["total"]["rejected"] != 0, "{status}");
    daemon.wait_for_status("the stop", |status| status["notice"]["code"] == "belt_stopped");
    sleep(Duration::from_millis(400));
    assert!(!has_open_valve(server.writes().last().unwrap()));
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn a_capture_camera_drops_lines_that_are_not_read_in_time() {
    let workspace = create_two_kernel_belt().to_workspace();
    workspace.edit("line.toml", "path =", "repeat = 20\npath =");
    let daemon = workspace.start_daemon();
    sleep(Duration::from_millis(300));
    daemon.process.send_signal(Signal::STOP);
    sleep(Duration::from_millis(600));
    daemon.process.send_signal(Signal::CONT);
    let summary = daemon.wait_for_exit();
    let lost_line_count = to_number(&summary["lines_lost"]);
    assert!(
        (240.0..320.0).contains(&lost_line_count)
            && to_number(&summary["lines"]) + lost_line_count == 1000.0,
        "{summary}"
    );
    assert!(to_number(&summary["unsorted_mm"]) > 100.0, "{summary}");
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn a_hung_model_delays_neither_blasts_nor_shutdown() {
    struct HungClassifier;
    impl Classifier for HungClassifier {
        fn classify(&mut self, _: &mut [InferenceRequest]) {
            sleep(Duration::from_secs(60));
        }
    }
    let workspace = create_two_kernel_belt().to_workspace();
    let (line, recipe) = (
        LineConfig::load(&workspace.path("line.toml")).unwrap(),
        load_recipe(&workspace.path("recipe")).unwrap(),
    );
    let sorter = Sorter::new(&line, &recipe, Model::load(&recipe, None).unwrap(), None).unwrap();
    sorter.pending_models.borrow_mut().as_mut().unwrap().primary.instances[0] =
        Box::new(HungClassifier);
    let start = Instant::now();
    let counters = sorter.run(None, &mut |_| {}).unwrap().counters;
    assert_eq!((counters.rejected, counters.reasons[RejectReason::Late as usize]), (2, 2));
    assert!(start.elapsed() < Duration::from_secs(2));
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn the_demo_has_the_same_ground_truth_in_real_and_virtual_time() {
    let [live, fast] = ["", "--fast"].map(|clock_option| {
        TestWorkspace::new().run_json(&format!("demo --seconds 3 {clock_option}"))
    });
    assert_eq!((&live["truth"], &live["rejected"]), (&fast["truth"], &fast["rejected"]));
}
