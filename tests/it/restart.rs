//! State that persists across a daemon restart, and commands that must not block or apply late.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::daemon::{Daemon, wait_until};
use crate::support::{TestWorkspace, to_number};

/// A slow line with `start = "auto"`, which tolerates a busy computer.
fn create_auto_start_line() -> TestWorkspace {
    let workspace = TestWorkspace::with_web_server("");
    workspace.edit("line.toml", "[camera]", "start = 'auto'\n[camera]");
    workspace.edit("line.toml", "valves = 16", "valves = 16\nwatchdog_ms = 60000");
    workspace
}

fn start_feeding(workspace: &TestWorkspace) -> Daemon<'_> {
    let daemon = workspace.start_daemon();
    daemon.wait_for_status("the feed", |status| status["feed_permit"] == true);
    daemon
}

fn end_daemon(daemon: Daemon<'_>, signal: Signal) {
    daemon.process.send_signal(signal);
    if signal == Signal::TERM {
        daemon.wait_for_exit();
    }
}

/// Restarts the daemon and returns its status after 0.5 s, enough time for an automatic start.
fn get_status_after_restart(workspace: &TestWorkspace) -> Value {
    let daemon = workspace.start_daemon();
    let status =
        daemon.wait_for_status("half a second", |status| to_number(&status["seconds"]) > 0.5);
    end_daemon(daemon, Signal::TERM);
    status
}

fn summarize_status(status: &Value) -> Value {
    json!([
        status["state"],
        status["notice"]["code"],
        status["feed_permit"],
        status["lot"]["unsorted_mm"]
    ])
}

#[test]
fn a_kill_with_a_loaded_belt_is_a_fault_and_counts_unsorted_belt_once() {
    let workspace = create_auto_start_line();
    end_daemon(start_feeding(&workspace), Signal::KILL);
    for _ in 0..2 {
        let status = get_status_after_restart(&workspace);
        assert_eq!(summarize_status(&status), json!(["aborted", "unclean_exit", false, 300.0]));
    }
}

#[test]
fn a_kill_on_a_stopped_empty_line_causes_no_fault_and_no_auto_start() {
    let workspace = create_auto_start_line();
    let daemon = start_feeding(&workspace);
    workspace.run_json("control stop");
    daemon.wait_for_status("the stop", |status| status["state"] == "stopped");
    workspace.run_json("control acknowledge");
    end_daemon(daemon, Signal::KILL);
    let status = get_status_after_restart(&workspace);
    assert_eq!(summarize_status(&status), json!(["stopped", null, false, 0.0]));
    // After an orderly shutdown, automatic start applies again.
    start_feeding(&workspace);
}

#[test]
fn a_hold_survives_a_kill_and_an_orderly_restart() {
    for signal in [Signal::KILL, Signal::TERM] {
        let workspace = create_auto_start_line();
        let daemon = start_feeding(&workspace);
        workspace.run_json("control hold");
        daemon.wait_for_status("an empty belt", |status| status["state"] == "held");
        workspace.run_json("control acknowledge");
        end_daemon(daemon, signal);
        let status = get_status_after_restart(&workspace);
        assert_eq!(summarize_status(&status), json!(["held", "hold_command", false, 0.0]));
        let daemon = workspace.start_daemon();
        workspace.run_json("control start");
        daemon.wait_for_status("the feed", |status| status["feed_permit"] == true);
    }
}

#[test]
fn maintenance_and_a_dry_run_survive_a_kill_and_an_orderly_restart() {
    for signal in [Signal::KILL, Signal::TERM] {
        let workspace = create_auto_start_line();
        let daemon = start_feeding(&workspace);
        workspace.run_json("control maintenance on");
        daemon.wait_for_status("the stop", |status| status["state"] == "stopped");
        workspace.run_json("control dry-run on");
        end_daemon(daemon, signal);
        let status = get_status_after_restart(&workspace);
        let actual = json!([status["state"], status["maintenance"], status["dry_run"]]);
        assert_eq!(actual, json!(["stopped", true, true]));
    }
}

#[test]
fn a_learned_reject_rate_band_survives_a_restart() {
    let workspace = TestWorkspace::with_simulator("");
    let status = get_status_after_restart(&workspace);
    let mut state: Value = serde_json::from_str(&workspace.read("line.state/state.json")).unwrap();
    state["normal_reject_rate"] =
        json!({"limits": [0.07, 0.23], "recipe_sha256": status["recipe"]["recipe_sha256"]});
    workspace.write("line.state/state.json", state.to_string());
    for _ in 0..2 {
        let recent = &get_status_after_restart(&workspace)["recent"];
        assert_eq!(
            json!([recent["learning"], recent["normal_reject_rate"]]),
            json!([false, [0.07, 0.23]])
        );
    }
}

#[test]
fn a_start_command_queued_while_the_daemon_was_suspended_is_rejected() {
    let workspace = TestWorkspace::with_web_server("");
    let daemon = workspace.start_daemon();
    daemon.wait_for_status("the control loop", |status| to_number(&status["seconds"]) > 0.1);
    daemon.process.send_signal(Signal::STOP);
    let mut stream = UnixStream::connect(workspace.path("line.state/control.sock")).unwrap();
    stream.write_all(b"\"start\"").unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    sleep(Duration::from_millis(2_500));
    daemon.process.send_signal(Signal::CONT);
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.contains("may be old"), "{reply}");
    assert_eq!(workspace.run_json("control status")["state"], "stopped");
    wait_until("a new start", || {
        workspace.build_command("control start").output().unwrap().status.success()
    });
}

#[test]
fn abort_does_not_wait_for_a_recipe_that_is_loading() {
    let workspace = TestWorkspace::with_web_server("");
    let daemon = workspace.start_daemon();
    // Opening a FIFO blocks until the test writes to it, as a hung network disk would.
    std::fs::create_dir(workspace.path("slow")).unwrap();
    let fifo = workspace.path("slow/recipe.toml");
    rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, rustix::fs::Mode::RWXU).unwrap();
    let load =
        workspace.build_command("control recipe slow").stderr(std::process::Stdio::null()).spawn();
    let mut load = crate::support::daemon::Process(load.unwrap());
    workspace.wait_for_log_suffix("Recipe {");
    workspace.assert_fails("control start", &["being loaded"]);
    assert_eq!(workspace.run_json("control abort")["state"], "aborted");
    assert!(load.0.try_wait().unwrap().is_none(), "the load must still be waiting");
    drop(daemon);
}
