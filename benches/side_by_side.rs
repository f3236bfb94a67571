//! Compares seedsort with ONNX Runtime and the Python reference, with a warm cache, and runs live.
//!
//! Needs `../shared`, `PEER_PYTHON` and `ORT_DYLIB_PATH`; `.ci/full` sets the last two. The belts
//! take 4 GB in a temporary directory.

#[path = "../tests/it/support/mod.rs"]
#[expect(dead_code, reason = "only the tests use the remaining items")]
mod support;
mod timing;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Instant;

use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use seedsort_core::error::Result;
use seedsort_core::units::HostTime;
use seedsort_core::vision::{References, ScanLine, Sensor, find_required_bands};
use seedsort_devices::camera::{Camera, Capture, CaptureFiles, ClockMode};
use seedsort_inference::{Engine, Model};
use seedsort_io::recipe_file::load_recipe;
use seedsort_runtime::{InferenceTiming, Replay};
use serde_json::{Value, json};
use support::external_tools::{self, Python};
use support::{TestWorkspace, to_number};
use timing::{Targets, TimedRun, run_interleaved, time_command};

const ROUND_COUNT: usize = 5;
const ATM_RECIPE: &str = "recipes/fx17-cnn-atm";
const STACKED_RECIPE: &str = "recipes/fx17-stacked1dcnn";
const MAX_MEMORY_MB: f64 = 200.0;
const LIVE_LINES_PER_SECOND: u32 = 6_700;
const MAX_LIVE_P999_US: f64 = 750.0;

/// Preloaded lines of a capture. `read` swaps buffers without copying.
struct InMemoryCamera {
    capture: Capture,
    lines: Vec<ScanLine>,
    next_index: usize,
}

impl Camera for InMemoryCamera {
    fn sensor(&self) -> &Sensor {
        self.capture.sensor()
    }
    fn references(&self) -> Option<&References> {
        Some(self.capture.references())
    }
    fn line_count(&self) -> Option<u64> {
        self.capture.line_count()
    }
    fn start(&mut self, _: HostTime, _: ClockMode) -> Result<()> {
        Ok(())
    }
    fn next_arrival(&self) -> HostTime {
        HostTime::ZERO
    }
    fn read(&mut self, line: &mut ScanLine) -> Result<bool> {
        let Some(stored) = self.lines.get_mut(self.next_index) else { return Ok(false) };
        self.next_index += 1;
        line.number = stored.number;
        line.exposed_at = stored.exposed_at;
        std::mem::swap(&mut line.counts, &mut stored.counts);
        Ok(true)
    }
    fn reread(&mut self, _: &mut ScanLine) -> Result<()> {
        unreachable!("no references are acquired from this camera")
    }
}

struct Comparison {
    python: Python,
    shared_directory: PathBuf,
    targets: RefCell<Targets>,
}

impl Comparison {
    /// Runs `script` and returns the time that it prints, which excludes imports and model loading.
    fn time_script(&self, workspace: &TestWorkspace, script: PathBuf, arguments: &str) -> TimedRun {
        let mut command = self.python.build_command(workspace, script, arguments);
        // Settings that restrict OpenBLAS to an older processor would slow the reference unfairly.
        let run =
            time_command(command.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE"));
        TimedRun { seconds: to_number(&run.json["seconds"]), ..run }
    }

    fn time_reference(&self, workspace: &TestWorkspace, recipe: &str) -> TimedRun {
        self.time_script(
            workspace,
            self.shared_directory.join("reference/sort.py"),
            &format!("lot --recipe {recipe}"),
        )
    }

    fn print_row(&self, workload: &str, [reference, candidate]: [TimedRun; 2], min_speedup: f64) {
        let ratio = reference.seconds / candidate.seconds;
        let memory_mb = candidate.memory_mb;
        let cells = format!(
            "{workload} | {:.3} ms | {:.3} ms | {ratio:.2} | {min_speedup} | {memory_mb:.0} MB",
            1e3 * reference.seconds,
            1e3 * candidate.seconds
        );
        self.targets
            .borrow_mut()
            .print_row(&cells, ratio >= min_speedup && memory_mb < MAX_MEMORY_MB);
    }

    fn compare_inference(
        &self,
        workspace: &TestWorkspace,
        recipe_directory: &str,
        batch_size: u32,
        min_speedup: f64,
    ) {
        let recipe = load_recipe(&workspace.path(recipe_directory)).unwrap();
        let reference = || {
            self.time_script(
                workspace,
                "time_onnx.py".into(),
                &format!("{recipe_directory}/model.onnx {batch_size}"),
            )
        };
        let candidate = || {
            let mut model = Model::load(&recipe, Some(Engine::Ort)).unwrap();
            let seconds =
                InferenceTiming::measure_us_per_kernel(&mut model, &recipe, az::cast(batch_size))
                    * f64::from(batch_size)
                    / 1e6;
            TimedRun { json: Value::Null, seconds, memory_mb: 0.0 }
        };
        self.print_row(
            &format!("A batch of {batch_size}, {recipe_directory}"),
            run_interleaved(ROUND_COUNT, [&reference, &candidate]),
            min_speedup,
        );
    }

    /// Compares replay times. `reference` is a recipe; `candidate` is a recipe and any options.
    fn compare_replay(
        &self,
        belt: &str,
        workspace: &TestWorkspace,
        [reference, candidate]: [&str; 2],
        min_speedup: f64,
    ) {
        let replay = || {
            time_command(
                &workspace.build_command(&format!("replay lot --json --recipe {candidate}")),
            )
        };
        let runs =
            run_interleaved(ROUND_COUNT, [&|| self.time_reference(workspace, reference), &replay]);
        for key in &["lines", "kernels", "rejected"]
            [..if candidate.starts_with(reference) { 3 } else { 2 }]
        {
            assert_eq!(runs[0].json[key], runs[1].json[key], "{key}");
        }
        self.print_row(&format!("replay, {belt}, {candidate}"), runs, min_speedup);
    }

    fn compare_in_memory_replay(&self, workspace: &TestWorkspace, min_speedup: f64) {
        let candidate = || {
            let recipe = load_recipe(&workspace.path(ATM_RECIPE)).unwrap();
            let mut capture = Capture::open(
                &CaptureFiles { capture: workspace.path("lot"), white: None, dark: None },
                1.0,
                1,
            )
            .unwrap();
            let bands =
                find_required_bands(&recipe.segment, &recipe.get_targets(), capture.sensor())
                    .unwrap();
            let mut line = ScanLine::new(capture.sensor(), &bands);
            let lines =
                std::iter::from_fn(|| capture.read(&mut line).unwrap().then(|| line.clone()))
                    .collect();
            let model = Model::load(&recipe, None).unwrap();
            let replay = Replay::new(&capture, &recipe, None, false).unwrap();
            let mut camera = InMemoryCamera { capture, lines, next_index: 0 };
            let start = Instant::now();
            let totals = replay.run(&mut camera, vec![model], &mut |_| Ok(()), &mut |_| true);
            let counters = totals.unwrap().counters;
            TimedRun {
                json: json!(counters),
                seconds: start.elapsed().as_secs_f64(),
                memory_mb: 0.0,
            }
        };
        let runs = run_interleaved(
            ROUND_COUNT,
            [&|| self.time_reference(workspace, ATM_RECIPE), &candidate],
        );
        assert_eq!(runs[0].json["rejected"], runs[1].json["rejected"]);
        self.print_row("From memory", runs, min_speedup);
    }

    /// Runs the line in real time for one minute.
    fn measure_live_run(&self, workspace: &TestWorkspace, name: &str, section: &str) {
        let line_config = format!(
            "recipe = '{ATM_RECIPE}'\nstart = 'auto'\ncamera = {{kind = 'capture', path = 'lot', lines_per_second = {LIVE_LINES_PER_SECOND}, repeat = 34}}\n\
             belt = {{speed_mm_s = 3350, pixel_mm = 0.5, camera_to_nozzles_mm = 300}}\nejector = {{kind = 'simulator', valves = 64}}\n{section}"
        );
        workspace.write("line.toml", line_config);
        let TimedRun { json, memory_mb, .. } =
            time_command(&workspace.build_command("run --config line.toml --json"));
        let cells = format!(
            "run, {name} | {} lines, {} lost, {} missed | {} | {memory_mb:.0} MB",
            json["lines"], json["lines_lost"], json["missed"], json["latency_us"]
        );
        self.targets.borrow_mut().print_row(
            &cells,
            json["lines_lost"] == 0 && to_number(&json["latency_us"]["p999"]) < MAX_LIVE_P999_US,
        );
    }
}

fn main() {
    let Some((shared_directory, python)) =
        external_tools::find_shared_directory().zip(external_tools::find_python())
    else {
        return;
    };
    let [long_belt, short_belt, slotted_belt] = ["fx17", "fx17 --lines 1000 --seed 1", "pockets"]
        .map(|layout| python.create_maize_workspace(&shared_directory, layout));
    let comparison = Comparison { python, shared_directory, targets: RefCell::default() };
    println!(
        "Verdicts that int8 changes: {}",
        long_belt.run_json(&format!("quantize {STACKED_RECIPE} lot --out int8"))["changed"]
    );
    let mut single_cpu = CpuSet::new();
    single_cpu.set(sched_getcpu());

    println!(
        "| Work, on all cores, of which the peer uses one | Peer | seedsort | Ratio | Target | Peak memory |"
    );
    for (recipe, min_speedup) in [(ATM_RECIPE, 2.5), (STACKED_RECIPE, 2.0)] {
        comparison.compare_replay("12,000 lines", &long_belt, [recipe, recipe], min_speedup);
    }
    comparison.measure_live_run(&long_belt, "by default", "");
    comparison.measure_live_run(&long_belt, "with real-time priority", "realtime.priority = 40");

    sched_setaffinity(None, &single_cpu).unwrap();
    println!("| On one core |");
    comparison.compare_replay("12,000 lines", &long_belt, [ATM_RECIPE, ATM_RECIPE], 2.5);
    comparison.compare_replay(
        "12,000 lines",
        &long_belt,
        [ATM_RECIPE, &format!("{ATM_RECIPE} --engine rten")],
        2.5,
    );
    comparison.compare_replay("12,000 lines", &long_belt, [STACKED_RECIPE, STACKED_RECIPE], 2.0);
    comparison.compare_replay("12,000 lines", &long_belt, [STACKED_RECIPE, "int8"], 3.5);
    comparison.compare_replay("1,000 lines", &short_belt, [ATM_RECIPE, ATM_RECIPE], 1.0);
    comparison.compare_replay("pockets", &slotted_belt, ["recipes/pockets-cnn-atm"; 2], 1.0);
    for (recipe, batch_size, min_speedup) in [
        (ATM_RECIPE, 32, 2.0),
        (STACKED_RECIPE, 32, 1.5),
        (ATM_RECIPE, 1, 1.0),
        (STACKED_RECIPE, 1, 1.0),
    ] {
        comparison.compare_inference(&long_belt, recipe, batch_size, min_speedup);
    }
    comparison.compare_in_memory_replay(&long_belt, 4.0);
    comparison.targets.take().finish();
}
