//! End-to-end runs through Aravis's fake camera. They need an idle machine: `.ci/full` runs them.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use crate::support::belt::{BAD_SPECTRUM, GOOD_SPECTRUM, SyntheticBelt};
use crate::support::camera::{self, FakeCamera, enter_network_namespace};
use crate::support::daemon::wait_until;
use crate::support::{
    Row, assert_close, assert_counters_consistent, external_tools, join_columns, parse_cell,
    to_number,
};

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn maize_through_the_camera_is_classified_as_in_replay() {
    let Some(program) = enter_network_namespace() else { return };
    let Some((shared, python)) =
        external_tools::find_shared_directory().zip(external_tools::find_python())
    else {
        return;
    };
    // The `pockets` layout has 16-bit references from a real sensor.
    for (layout, line_count, recipe, format) in [
        ("fx17 --lines 1000", 1000, "fx17-cnn-atm", "Mono12p"),
        ("pockets --slots 20 --dead", 1100, "pockets-cnn-atm", "Mono16"),
    ] {
        let workspace = python.create_maize_workspace(&shared, layout);
        workspace
            .write("line.toml", camera::build_line_config(&format!("recipes/{recipe}"), 250, 64));
        workspace.edit("line.toml", "[camera]", &format!("[camera]\npixel_format = '{format}'"));
        let mut camera = FakeCamera::start(&program, &workspace, "S1");
        camera.calibrate(&workspace);
        let daemon = workspace.start_daemon();
        workspace.run_json("control start");
        daemon.wait_for_status("execute", |status| status["state"] == "execute");
        let first_frame = camera.send_command("play");
        wait_until("the belt's end", || {
            camera.send_command("go on") > first_frame + line_count + 10
        });
        let summary = daemon.terminate();
        assert!(summary["lines_lost"] == 0 && summary.get("fault").is_none(), "{summary}");

        workspace.run_json("replay lot --config line.toml --kernels replayed.csv");
        let [live, replayed] = ["out.csv", "replayed.csv"].map(|name| workspace.read_table(name));
        let compared_columns = "kernel first_pixel last_pixel pixels class fate reason";
        assert_eq!(
            join_columns(&live, compared_columns),
            join_columns(&replayed, compared_columns)
        );
        // Live batches are smaller, and the batch size affects floating-point rounding.
        let get_scores =
            |rows: &[Row]| rows.iter().map(|row| parse_cell(row, "score")).collect::<Vec<_>>();
        assert_close(&get_scores(&live), &get_scores(&replayed), 1e-5, "the scores");
        let compute_line_offset = |(live_row, replayed_row): (&Row, &Row)| {
            (parse_cell(live_row, "first_line") - parse_cell(replayed_row, "first_line")).to_bits()
        };
        assert_eq!(
            live.iter().zip(&replayed).map(compute_line_offset).collect::<BTreeSet<_>>().len(),
            1
        );
        assert!(to_number(&summary["accepted"]) > 10.0 && to_number(&summary["rejected"]) > 10.0);
        println!("{recipe}: identical results for {} kernels", live.len());
    }
}

/// Returns the counts of frames sent, frames that lost a packet, and frame ID wraps.
fn parse_aravis_log(log: &str) -> [usize; 3] {
    let (mut sent, mut damaged, mut wraps) = (0, BTreeSet::new(), 0);
    for line in log.lines() {
        if line.contains("Send frame") {
            sent += 1;
            wraps += usize::from(line.ends_with("Send frame 1"));
        } else if line.contains("Drop GVSP") {
            damaged.insert(sent);
        }
    }
    [sent, damaged.len(), wraps]
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn lost_lines_are_counted_and_cut_kernels_rejected_across_wraps_and_restart() {
    let Some(program) = enter_network_namespace() else { return };
    // Good kernels of 10 x 6 pixels, one every 50 lines, and a bad one between them.
    let mut belt = SyntheticBelt::new(50, 40)
        .with_rectangle(5..15, 3..9, GOOD_SPECTRUM)
        .with_rectangle(28..38, 22..28, BAD_SPECTRUM);
    belt.white *= 15.0;
    let workspace = belt.to_workspace();
    workspace.write("line.toml", camera::build_line_config("recipe", 1000, 4));
    let mut camera = FakeCamera::start(&program, &workspace, "S1");
    camera.calibrate(&workspace);
    drop(camera);

    let mut camera = FakeCamera::start(&program, &workspace, "S1");
    let daemon = workspace.start_daemon();
    let start = || {
        workspace.run_json("control start");
        daemon.wait_for_status("execute", |status| status["state"] == "execute")
    };
    let get_total = |status: &Value, key: &str| to_number(&status["total"][key]);
    start();
    camera.send_command("loop");
    camera.send_command("loss 20");
    while camera.send_command("go on") < 66_500 {
        sleep(Duration::from_millis(500));
    }
    camera.send_command("loss 0");
    sleep(Duration::from_millis(500));
    assert_eq!(workspace.run_json("control status")["state"], "execute");
    drop(camera);
    let [sent, damaged, wraps] = parse_aravis_log(&workspace.read("camera.log"));
    let status = daemon.wait_for_status("a fault", |status| status["state"] == "aborted");
    assert!(wraps == 2 && damaged > 200, "{wraps} wraps, and {damaged} damaged frames");
    assert_eq!(get_total(&status, "lines_lost"), az::cast::<usize, f64>(damaged));
    // The kill may have truncated the last frame.
    let unaccounted = az::cast::<usize, f64>(sent - damaged) - get_total(&status, "lines");
    assert!((0.0..=1.0).contains(&unaccounted), "{sent} frames: {status}");

    let mut camera = FakeCamera::start(&program, &workspace, "S1");
    camera.send_command("loop");
    daemon.wait_for_status("lines", |status| status["trouble"].is_null());
    workspace.run_json("control clear");
    let resumed = start();
    daemon.wait_for_status("more seed", |current| {
        get_total(current, "accepted") > get_total(&resumed, "accepted") + 40.0
    });
    camera.send_command("empty");
    let summary = daemon.terminate();
    assert_counters_consistent(&summary);

    // A lost line would reduce a kernel's pixel count, and a lost packet would change its score.
    // An uncounted lost line, even in the outage, would shift `first_line % 50` of later kernels.
    let rows = workspace.read_table("out.csv");
    let accepted: Vec<_> = rows.iter().filter(|row| row["fate"] == "accepted").cloned().collect();
    let format_phase_and_score =
        |row: &Row| format!("{} {}", parse_cell(row, "first_line") % 50.0, row["score"]);
    let phases_and_scores: BTreeSet<_> = accepted.iter().map(format_phase_and_score).collect();
    assert_eq!(phases_and_scores.len(), 1, "{phases_and_scores:?}");
    assert!(join_columns(&accepted, "first_pixel pixels").iter().all(|shape| shape == "3 60"));
    let cut_count = to_number(&summary["reasons"]["cut"]);
    assert!(accepted.len() > 1000 && cut_count > 100.0, "{summary}");
    println!(
        "{sent} frames, {damaged} damaged; {} accepted, {cut_count} cut: {summary}",
        accepted.len()
    );
}
