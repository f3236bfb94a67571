//! Runs the demo line at full rate: alone, then with 20 open pages, a client that never reads, a
//! recording and a training job. No line or blast may be lost under any of these loads.
//!
//! Each page is a client that sends a browser's requests for all screens at once. With 20 real
//! browsers on this computer, their own load would dominate the measurement.

#[path = "../tests/it/support/mod.rs"]
#[expect(dead_code, reason = "only the tests use the remaining items")]
mod support;

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::json;
use socket2::{Domain, Socket, Type};
use support::web::Client;
use support::{TestWorkspace, to_number};

const PAGE_COUNT: usize = 20;
const MEASUREMENT_DURATION: Duration = Duration::from_secs(25);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const API_PATHS: [&str; 7] =
    ["status", "trend", "belt", "sensitivity", "recipes", "recordings", "history/lots"];

/// Polls `API_PATHS` as an open page does, and returns the latency of each request.
fn poll_api(client: &Client) -> Vec<Duration> {
    let start = Instant::now();
    let mut latencies = Vec::new();
    while start.elapsed() < MEASUREMENT_DURATION {
        for path in API_PATHS {
            let request_start = Instant::now();
            client.get_text(&format!("api/{path}"));
            latencies.push(request_start.elapsed());
        }
        thread::sleep(POLL_INTERVAL);
    }
    latencies
}

/// Opens two connections that never read, so that their buffers fill: one requests the event
/// stream, and one requests 200 belt images.
fn open_stalled_clients(client: &Client) -> [TcpStream; 2] {
    let address: SocketAddr =
        client.url.trim_start_matches("http://").trim_end_matches('/').parse().unwrap();
    [("events", 1), ("belt", 200)].map(|(path, request_count)| {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_recv_buffer_size(1).and(socket.connect(&address.into())).unwrap();
        let mut stream = TcpStream::from(socket);
        stream
            .write_all(
                format!("GET /api/{path} HTTP/1.1\r\nhost: localhost\r\n\r\n")
                    .repeat(request_count)
                    .as_bytes(),
            )
            .unwrap();
        stream
    })
}

fn read_cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

fn measure_load(load: &str, pages: usize, is_busy: bool) -> bool {
    let workspace = TestWorkspace::with_simulator("");
    workspace.write("line.toml", workspace.read("line.toml") + "[web]\nlisten = '127.0.0.1:0'");
    let (daemon, client) = workspace.start_daemon_with_client();
    for (class, bad_fraction) in [("good", 0.0), ("bad", 1.0)].into_iter().filter(|_| is_busy) {
        client.send_command("hopper", json!({ "bad_share": bad_fraction }));
        client.send_command("sample", json!({ "product": "maize", "class": class, "seconds": 8 }));
        client.wait_for_response("recordings", |recordings| {
            recordings.to_string().contains(&format!("\"{class}\""))
        });
    }
    client.send_command("hopper", json!({ "bad_share": 0.15 }));
    client.send_command("start", json!({}));
    if is_busy {
        client.send_command("record", json!({ "seconds": MEASUREMENT_DURATION.as_secs() }));
        assert_eq!(
            client.send("POST api/teaching", &json!({ "product": "maize", "reject": ["bad"] })).0,
            200
        );
    }
    let _stalled_clients = (pages > 0).then(|| open_stalled_clients(&client));
    let pid = daemon.process.0.id();
    let start = Instant::now();
    let cpu_before = read_cpu_seconds(pid);
    let mut latencies: Vec<_> = thread::scope(|scope| {
        let pages: Vec<_> =
            (0..pages).map(|_| scope.spawn(|| poll_api(&workspace.create_client()))).collect();
        thread::sleep(MEASUREMENT_DURATION);
        pages.into_iter().flat_map(|page| page.join().unwrap()).collect()
    });
    let core_fraction = (read_cpu_seconds(pid) - cpu_before) / start.elapsed().as_secs_f64();
    let lot = client.stop()["lot"].clone();
    let training_state = client.get_json("teaching")["state"].clone();
    let summary = daemon.terminate();
    latencies.sort();
    let p99_latency = latencies
        .get(latencies.len() * 99 / 100)
        .map_or(String::new(), |latency| format!("{latency:.0?}"));
    let losses = [&lot["lines_lost"], &lot["missed"], &lot["reasons"]["late"]].map(to_number);
    println!(
        "| {load} | {} | {losses:?} | {} us | {:.0}% | {p99_latency} | {training_state} |",
        lot["kernels"],
        summary["latency_us"]["p99"],
        100.0 * core_fraction
    );
    losses == [0.0; 3] && training_state != "failed"
}

fn main() -> ExitCode {
    println!(
        "| Load | Kernels | Lines lost, missed, late | Verdicts, p99 | Of one core | Responses, p99 | Training |\n|---|---|---|---|---|---|---|"
    );
    let loads = [
        ("None", 0, false),
        ("20 pages, and one that never reads", PAGE_COUNT, false),
        ("Also recording and training", PAGE_COUNT, true),
    ];
    let met = loads.map(|(load, page_count, is_busy)| measure_load(load, page_count, is_busy));
    if met == [true; 3] { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
