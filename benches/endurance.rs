//! Runs a simulated day, and 30 minutes live with a web client, the database and a PLC.
//! The argument `day` or `live` selects one.

#[path = "../tests/it/support/mod.rs"]
#[expect(dead_code, reason = "only the tests use the remaining items")]
mod support;

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::daemon::{Process, find_free_port};
use support::simulation::DEMO_RECIPE;
use support::{TestWorkspace, assert_counters_consistent, to_number};

const LOT_COUNT: u32 = 10;
const LOT_DURATION: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Limit on peak memory in the last fifth of the run, relative to the second fifth (after warm-up).
const MAX_MEMORY_GROWTH: f64 = 1.05;
/// Modbus TCP request for input registers 0 to 58 of unit 1. The response has 127 bytes.
const READ_STATUS_REQUEST: [u8; 12] = [0, 1, 0, 0, 0, 6, 1, 4, 0, 0, 0, 59];

fn check_results(name: &str, summary: &Value, memory_mb: &[f64]) {
    let peak_mb_per_fifth: Vec<_> = memory_mb
        .chunks(memory_mb.len().div_ceil(5))
        .map(|part| part.iter().copied().fold(0.0, f64::max))
        .collect();
    println!("{name}: {summary}\nMB in each fifth: {peak_mb_per_fifth:.1?}");
    assert_counters_consistent(summary);
    assert_eq!([&summary["missed"], &summary["lines_lost"]], [0, 0]);
    assert!(peak_mb_per_fifth[4] <= MAX_MEMORY_GROWTH * peak_mb_per_fifth[1]);
}

/// Simulates 24 hours, in which the board's clock wraps 20 times.
fn run_simulated_day() {
    let workspace = TestWorkspace::with_web_server("");
    workspace.edit("line.toml", "[camera]", "start = 'auto'\n[camera]");
    // The demo's kernels may touch, and the demo recipe can separate them.
    workspace.create_symlink("demo", DEMO_RECIPE.as_ref());
    workspace.edit("line.toml", "recipe = \"recipe\"", "recipe = 'demo'");
    let mut command =
        workspace.build_command("demo --fast --seconds 86400 --config line.toml --json");
    let mut demo =
        Process(command.stdout(File::create(workspace.path("out")).unwrap()).spawn().unwrap());
    let mut memory_mb = Vec::new();
    while demo.0.try_wait().unwrap().is_none() {
        memory_mb.push(demo.read_resident_mb());
        sleep(POLL_INTERVAL);
    }
    let summary: Value = serde_json::from_str(&workspace.read("out")).unwrap();
    check_results("24 simulated hours", &summary, &memory_mb);
    let get_ground_truth = |key| to_number(&summary["truth"][key]);
    assert!(
        to_number(&summary["lines"]) >= 250.0 * 86_400.0
            && get_ground_truth("bad_removed") > 0.99 * get_ground_truth("bad")
    );
}

fn run_live() {
    let workspace = TestWorkspace::with_simulator("");
    let port = find_free_port();
    let is_finished = AtomicBool::new(false);
    workspace.write(
        "line.toml",
        workspace.read("line.toml")
            + &format!("[web]\nlisten = '127.0.0.1:0'\n[plc]\nlisten = '127.0.0.1:{port}'"),
    );
    let (daemon, client) = workspace.start_daemon_with_client();
    let mut memory_mb = Vec::new();
    let mut events = client
        .agent
        .get(format!("{}api/events", client.url))
        .call()
        .unwrap()
        .into_body()
        .into_reader();
    thread::spawn(move || io::copy(&mut events, &mut io::sink()));
    let mut plc = TcpStream::connect(("127.0.0.1", port)).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_finished.load(Ordering::Relaxed)
                && plc.write_all(&READ_STATUS_REQUEST).is_ok()
            {
                plc.read_exact(&mut [0; 127]).unwrap();
                sleep(POLL_INTERVAL / 10);
            }
        });
        for lot in 0..LOT_COUNT {
            client.send_command("lot", json!({ "name": lot.to_string() }));
            client.send_command("start", json!({}));
            let start = Instant::now();
            while start.elapsed() < LOT_DURATION {
                ["api/status", "api/trend", "api/belt", "api/history/lots", "metrics"]
                    .into_iter()
                    .for_each(|path| drop(client.get_text(path)));
                memory_mb.push(daemon.process.read_resident_mb());
                sleep(POLL_INTERVAL);
            }
            client.stop();
        }
        is_finished.store(true, Ordering::Relaxed);
    });
    let summary = daemon.terminate();
    check_results("30 minutes live", &summary, &memory_mb);
    let stored_kernel_count = workspace.run_json("lots")["lots"]
        .as_array()
        .unwrap()
        .iter()
        .map(|lot| to_number(&lot["kernels"]))
        .sum::<f64>();
    assert_eq!(
        [stored_kernel_count, az::cast(workspace.read_table("out.csv").len())],
        [to_number(&summary["kernels"]); 2]
    );
}

fn main() {
    let selected = std::env::args().nth(1).filter(|argument| !argument.starts_with('-'));
    for (name, run) in [("day", run_simulated_day as fn()), ("live", run_live)] {
        if selected.as_ref().is_none_or(|selected| selected == name) {
            run();
        }
    }
}
