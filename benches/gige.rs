//! Measures the CPU cost of receiving and sorting an FX17's full frames at its maximum rate.
//!
//! The camera is Aravis's fake GigE camera, on `lo` in a separate network namespace. Real maize
//! covers 25% of the belt. The result is the daemon's CPU time, summed over all threads.

#[path = "../tests/it/support/mod.rs"]
#[expect(dead_code, reason = "only the tests use the remaining items")]
mod support;

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use support::camera::{self, FakeCamera, enter_network_namespace};
use support::{TestWorkspace, external_tools, to_number};

const MEASUREMENT_DURATION: Duration = Duration::from_secs(10);
const LINES_PER_SECOND: u32 = 527;
const MAX_CORE_FRACTION: f64 = 0.25;

fn read_cpu_seconds(pid: u32) -> f64 {
    let read_task_ns = |task: fs::DirEntry| {
        fs::read_to_string(task.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<f64>()
            .ok()
    };
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    tasks.flatten().filter_map(read_task_ns).sum::<f64>() / 1e9
}

/// Returns the daemon's CPU use as a fraction of one core, or infinity if it does not keep up.
fn measure_core_fraction(
    program: &Path,
    workspace: &TestWorkspace,
    recipe: &str,
    packet_bytes: u32,
) -> f64 {
    workspace.write(
        "line.toml",
        camera::build_line_config(&format!("recipes/{recipe}"), LINES_PER_SECOND, 64),
    );
    let camera_config = format!("[camera]\nregions = false\npacket_bytes = {packet_bytes}");
    workspace.edit("line.toml", "[camera]", &camera_config);
    let mut camera = FakeCamera::start(program, workspace, "S1");
    camera.calibrate(workspace);
    let daemon = workspace.start_daemon();
    workspace.run_json("control start");
    camera.send_command("loop");
    daemon.wait_for_status("kernels", |status| to_number(&status["total"]["kernels"]) > 100.0);
    let take_sample = || {
        (
            workspace.run_json("control status"),
            read_cpu_seconds(daemon.process.0.id()),
            Instant::now(),
        )
    };
    let (status_before, cpu_before_s, start) = take_sample();
    thread::sleep(MEASUREMENT_DURATION);
    let (status_after, cpu_after_s, end) = take_sample();
    let engine = daemon.terminate()["engine"].as_str().unwrap().to_owned();

    let seconds = (end - start).as_secs_f64();
    let [line_count, lost_count, kernel_count] = ["lines", "lines_lost", "kernels"].map(|key| {
        to_number(&status_after["total"][key]) - to_number(&status_before["total"][key])
    });
    let core_fraction = (cpu_after_s - cpu_before_s) / seconds;
    println!(
        "| {recipe} | {engine} | {packet_bytes} | {:.0} | {lost_count} | {:.0} | {:.1}% |",
        line_count / seconds,
        kernel_count / seconds,
        100.0 * core_fraction
    );
    if line_count / seconds > 0.99 * f64::from(LINES_PER_SECOND) && lost_count == 0.0 {
        core_fraction
    } else {
        f64::INFINITY
    }
}

fn main() {
    let Some(program) = enter_network_namespace() else { return };
    let Some((shared_directory, python)) =
        external_tools::find_shared_directory().zip(external_tools::find_python())
    else {
        return;
    };
    let workspace = python.create_maize_workspace(&shared_directory, "fx17 --lines 1000");
    println!(
        "| Recipe | Engine | Packet | Lines a second | Lost | Kernels a second | Of one core |"
    );
    let core_fraction = measure_core_fraction(&program, &workspace, "fx17-cnn-atm", 9000);
    measure_core_fraction(&program, &workspace, "fx17-stacked1dcnn", 9000);
    measure_core_fraction(&program, &workspace, "fx17-cnn-atm", 1500);
    assert!(
        core_fraction < MAX_CORE_FRACTION,
        "with jumbo frames, CPU use must be under 25% of one core"
    );
}
