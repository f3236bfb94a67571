//! Checks that time and memory grow at most linearly when the workload grows tenfold.

#[path = "../tests/it/support/mod.rs"]
#[expect(dead_code, reason = "only the tests use the remaining items")]
mod support;
mod timing;

use serde_json::json;
use support::TestWorkspace;
use support::spectra::SyntheticTable;
use timing::{Targets, run_interleaved, time_command};

/// Exceeds 10 to allow for cache misses in the larger workload, and for a shared machine.
const MAX_RATIO: f64 = 11.0;

/// Creates the inputs of every workload, at `scale` times a typical size.
fn create_workspace(scale: u32) -> TestWorkspace {
    let workspace = TestWorkspace::with_web_server("");
    workspace.run_json(&format!("simulate lot --seconds {}", 4 * scale));
    workspace.write(
        "t.csv",
        SyntheticTable::new(az::cast(2_000 * scale), 224, 3, &[10, 90, 170], 2.0).to_text(","),
    );
    workspace
        .write("valves.toml", format!("ejector.valves = {0}\nsimulator.valves = {0}", 25 * scale));

    let (daemon, client) = workspace.start_daemon_with_client();
    client.send_command("lot", json!({ "name": "first" }));
    client.sort_kernels(100);
    daemon.terminate();
    let database = rusqlite::Connection::open(workspace.path("line.state/seedsort.db")).unwrap();
    let insert_sql = format!(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})
         INSERT INTO lots (id, began, ended, running, lot) SELECT -i, strftime('%FT%TZ', 3600 * i, 'unixepoch'), strftime('%FT%TZ', 3600 * i + 1200, 'unixepoch'), 0, json_set(lot, '$.name', i || '') FROM n, lots WHERE name = 'first';
         INSERT INTO counts SELECT NULL, lots.id, key, 6000, 600, 0 FROM lots, json_each('{:?}') WHERE lots.id < 0",
        5_000 * scale,
        [0; 20]
    );
    database.execute_batch(&insert_sql).unwrap();
    workspace
}

fn main() {
    let [baseline, large] = [1, 10].map(create_workspace);
    let mut targets = Targets::default();
    println!("| Job | Command | Baseline | Ten times | Time | Memory |");
    for (job, arguments) in [
        ("4,000 lines", "replay lot --recipe recipe --kernels k.csv"),
        ("4,000 lines", "extract lot --out e.csv"),
        (
            "2,000 rows",
            "train t.csv --label class --preprocess snv --select cars:20 --model lda --out r --overwrite",
        ),
        ("2,000 rows", "predict r t.csv --out p.csv"),
        ("25 valves", "demo --fast --seconds 5 --config valves.toml"),
        ("5,000 lots", "lots --last 100000 --out lots.csv"),
        ("5,000 lots", "report first --out lot.html"),
    ] {
        let run = |workspace: &TestWorkspace| {
            time_command(workspace.build_command(arguments).arg("--json"))
        };
        let [baseline_run, large_run] = run_interleaved(3, [&|| run(&baseline), &|| run(&large)]);
        assert!(baseline_run.json.is_object() && large_run.json.is_object());
        let time_ratio = large_run.seconds / baseline_run.seconds;
        let memory_ratio = large_run.memory_mb / baseline_run.memory_mb;
        let command = arguments.split(' ').next().unwrap();
        let cells = format!(
            "{job} | {command} | {:.3} s, {:.0} MB | {:.3} s, {:.0} MB | {time_ratio:.1} | {memory_ratio:.1}",
            baseline_run.seconds, baseline_run.memory_mb, large_run.seconds, large_run.memory_mb
        );
        targets.print_row(&cells, time_ratio <= MAX_RATIO && memory_ratio <= MAX_RATIO);
    }
    targets.finish();
}
