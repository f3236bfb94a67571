//! Dark and white references on the simulated camera, and lamp drift correction.

use seedsort_core::sorting::SortOutcome;
use seedsort_core::units::to_f64;
use seedsort_supervisor::{AlarmKind, State, StopCode};

use crate::support::belt::{BAD_SPECTRUM, GOOD_SPECTRUM, SyntheticBelt};
use crate::support::daemon::{find_free_port, wait_until};
use crate::support::mbpoll::Mbpoll;
use crate::support::simulation::{Simulation, SimulationResult, get_stop_code};
use crate::support::{TestWorkspace, join_columns, to_number};

const STRIP: &str = "camera.white_strip = {first_pixel = 0, pixels = 12}";

fn run_lamp_fade(final_level: f64, strip: &str) -> SimulationResult {
    let fade = format!("simulator.faults.lamp_fade = {{at_s = 1, over_s = 3, to = {final_level}}}");
    let pixels = if strip.is_empty() { 0 } else { 12 };
    Simulation::new(10.0, &format!("{fade}\n{strip}\nsimulator.white_strip_pixels = {pixels}"))
        .run()
}

fn list_sort_outcomes(outcome: &SimulationResult) -> Vec<SortOutcome> {
    outcome.records.iter().map(|record| record.outcome).collect()
}

#[test]
fn a_white_strip_compensates_for_a_20_percent_lamp_fade() {
    let (steady, faded) = (run_lamp_fade(1.0, STRIP), run_lamp_fade(0.8, STRIP));
    faded.assert_sorted();
    assert_eq!(
        (faded.ground_truth, list_sort_outcomes(&faded)),
        (steady.ground_truth, list_sort_outcomes(&steady))
    );
    let illumination = faded.get_status_at(7.0).light.unwrap();
    assert!(
        (0.73..0.8).contains(&illumination.intensity_ratio) && !illumination.needs_white,
        "{illumination:?}"
    );

    let (steady, faded) =
        (run_lamp_fade(1.0, "").ground_truth, run_lamp_fade(0.8, "").ground_truth);
    println!("with no strip: {steady:?} becomes {faded:?}");
    let count_errors = |ground_truth: seedsort_devices::simulator::GroundTruth| {
        ground_truth.bad - ground_truth.bad_removed + ground_truth.good_lost
    };
    assert!(count_errors(faded) > count_errors(steady) + 20);
}

#[test]
fn lamp_drift_requests_a_white_reference_and_lamp_failure_is_a_fault() {
    let faded = run_lamp_fade(0.7, STRIP);
    faded.assert_sorted();
    let needs_white = |seconds| faded.get_status_at(seconds).light.unwrap().needs_white;
    assert_eq!([2.0, 6.0].map(needs_white), [false, true]);
    let list_alarms = |seconds| {
        faded.get_status_at(seconds).alarms.iter().map(|alarm| alarm.name).collect::<Vec<_>>()
    };
    assert_eq!([list_alarms(3.0), list_alarms(9.5)], [vec![], vec![AlarmKind::LampDrift]]);

    let overrides =
        format!("{STRIP}\nsimulator = {{white_strip_pixels = 12, faults.lamp_off_s = [[1, 2]]}}");
    let dark = Simulation::new(3.0, &overrides).run();
    let status = dark.get_status_at(1.2);
    assert_eq!((status.state, get_stop_code(status)), (State::Aborted, Some(StopCode::Lamp)));
    assert!(dark.get_status_at(2.3).blocking_fault.is_none());
}

#[test]
fn the_white_strip_is_not_segmented_and_an_adjacent_kernel_is_cut() {
    let mut belt = SyntheticBelt::new(60, 40)
        .with_rectangle(0..60, 34..40, [1.0; 4])
        .with_rectangle(5..12, 3..9, GOOD_SPECTRUM);
    belt = belt.with_rectangle(20..28, 28..36, GOOD_SPECTRUM).with_rectangle(
        40..48,
        12..18,
        BAD_SPECTRUM,
    );
    belt.reflectance *= 0.75;
    let workspace = belt.to_workspace();
    workspace.write(
        "line.toml",
        workspace.read("line.toml") + "[camera.white_strip]\nfirst_pixel = 34\npixels = 6",
    );
    workspace.run_json("replay lot --config line.toml --kernels out.csv");
    let rows = workspace.read_table("out.csv");
    assert_eq!(
        join_columns(&rows, "first_pixel last_pixel reason"),
        ["3 8", "28 33 cut", "12 17 class"]
    );
    // The logit is 3 at the white reference's lamp level, and would be 2.25 without correction.
    assert!((crate::support::parse_cell(&rows[2], "score") - 0.9526).abs() < 0.005, "{rows:?}");
    workspace.edit("line.toml", "pixels = 6", "pixels = 7");
    workspace.assert_fails("replay lot --config line.toml", &["white_strip needs 41 pixels"]);
}

#[test]
fn extract_excludes_the_white_strip_that_a_capture_declares() {
    let workspace = TestWorkspace::new();
    workspace.write("line.toml", "simulator.white_strip_pixels = 30");
    let simulated = workspace.run_json("simulate lot --seconds 1 --config line.toml");
    let extracted = workspace.run_json("extract lot --out spectra.csv");
    let kernel_count = to_number(&simulated["good"]) + to_number(&simulated["bad"]);
    assert_eq!(to_f64(workspace.read_table("spectra.csv").len()), kernel_count, "{extracted}");
}

#[test]
fn the_plc_calibrates_a_stopped_line() {
    let Some(mbpoll) = Mbpoll::find() else { return };
    let port = find_free_port();
    let workspace = TestWorkspace::with_simulator(&format!(
        "plc = {{listen = '127.0.0.1:{port}', writers = ['127.0.0.1']}}"
    ));
    let _daemon = workspace.start_daemon();
    let run_mbpoll = |arguments: String| {
        let output = mbpoll.send_request(port, &format!("-B {arguments}"));
        let output_text = String::from_utf8(output.stdout).unwrap();
        output_text.lines().find_map(|line| line.split_once("]:")?.1.trim().parse::<u32>().ok())
    };
    let read_command_ack = || run_mbpoll("-t 3:int -r 14 127.0.0.1".to_owned()).unwrap();
    for (code, name) in [(26, "dark"), (27, "white")] {
        let id = read_command_ack() + 1;
        run_mbpoll(format!("-t 4 -r 1 127.0.0.1 {code} 0 0 {} {}", id >> 16, id & 0xFFFF));
        wait_until("command_ack", || read_command_ack() == id);
        assert_eq!(
            run_mbpoll("-t 3 -r 16 127.0.0.1".to_owned()),
            Some(1),
            "{}",
            workspace.read("log")
        );
        assert!(workspace.read(&format!("line.state/{name}.json")).contains("\"exposure_ms\""));
    }
    assert_eq!(workspace.run_json("control status")["lot"]["kernels"], 0);
}

#[test]
fn format_1_references_load_and_a_corrupt_one_requires_recalibration() {
    let workspace = TestWorkspace::with_simulator("");
    workspace.write("line.state/white.json", include_str!("../formats/white-1.json"));
    workspace.assert_fails("check --config line.toml", &["taken with the camera FX17e 4501"]);
    for (text, cause) in [("{\"format\": 1, \"rows\"", "damaged"), ("{\"format\": 2}", "format 2")]
    {
        workspace.write("line.state/white.json", text);
        workspace.assert_fails("check --config line.toml", &["white.json", cause]);
    }
    assert!(workspace.run_json("calibrate")["lacking"].is_null());
    let ground_truth = &workspace.run_json("demo --fast --seconds 2 --config line.toml")["truth"];
    assert!(
        to_number(&ground_truth["bad"]) > 10.0
            && ground_truth["bad_removed"] == ground_truth["bad"],
        "{ground_truth}"
    );

    let capture = SyntheticBelt::new(10, 10).to_workspace();
    capture.assert_fails("calibrate", &["is a capture"]);
}
