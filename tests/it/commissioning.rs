//! `init`, the camera preview and the guided commissioning steps.

use std::io::Write;
use std::process::Stdio;

use ndarray::Array2;
use seedsort_core::units::{Wavelength, to_f64};
use seedsort_core::vision::{Sensor, SensorRois};
use seedsort_devices::camera::{AcquisitionSettings, FrameStatistics, FullFrame};

use crate::support::belt::{GOOD_SPECTRUM, SyntheticBelt};
use crate::support::camera::{self, FakeCamera, enter_network_namespace};
use crate::support::{TestWorkspace, assert_close, to_number, to_numbers};

#[test]
fn init_writes_a_manual_start_config_and_does_not_overwrite() {
    let workspace = TestWorkspace::new();
    workspace.run_json("init");
    workspace.assert_fails("init", &["there already"]);
    workspace.edit("line.toml", "127.0.0.1:8080", "127.0.0.1:0");
    let daemon = workspace.start_daemon();
    assert_eq!(
        daemon.wait_for_status("a second", |status| to_number(&status["seconds"]) > 0.2)["state"],
        "stopped"
    );
    workspace.run_json("control start");
    daemon.wait_for_status("kernels", |status| to_number(&status["lot"]["kernels"]) > 10.0);

    // Every commented-out key in the template must be a valid key.
    workspace.run_json("init --camera fx17 --config real/belt-2.toml");
    workspace.assert_fails(
        "commission view --config real/belt-2.toml",
        &["camera.address or camera.serial"],
    );
    let text = workspace.read("real/belt-2.toml");
    let is_key = |line: &&str| line.starts_with('[') || line.split(' ').nth(1) == Some("=");
    let uncommented_lines: Vec<_> =
        text.lines().map(|line| line.strip_prefix("# ").filter(is_key).unwrap_or(line)).collect();
    let line = seedsort_runtime::LineConfig::from_layers(
        &[&uncommented_lines.join("\n")],
        &workspace.path("line.toml"),
    )
    .unwrap();
    assert!(line.plc.is_some() && line.get_state_directory().ends_with("belt-2.state"));
}

#[test]
fn the_commissioning_steps_measure_the_simulated_geometry() {
    let reversed = "valves_mm = [203.0, -9.0]\nflight_ms = 12\nvalve_delay_ms = 4";
    for (pixel_mm, distance_mm, extra_keys, encoder, [first_mm, last_mm]) in [
        (0.437, 212.5, "valves_mm = [3.0, 137.4]", "", [5.1, 135.3]),
        (0.62, 96.0, reversed, "flight_ms = 12\nencoder.counts_per_mm = 20\n", [199.6875, -5.6875]),
    ] {
        let workspace = TestWorkspace::with_simulator("");
        workspace.edit("line.toml", "[belt]\n", &format!("[belt]\n{encoder}"));
        let simulator_keys =
            format!("pixel_mm = {pixel_mm}\ncamera_to_nozzles_mm = {distance_mm}\n{extra_keys}");
        workspace.write(
            "line.toml",
            format!(
                "{}[simulator]\ntouching_share = 0\n{simulator_keys}",
                workspace.read("line.toml")
            ),
        );
        let measure_removed_fraction = || {
            let output = workspace
                .build_command("demo --fast --seconds 4 --config line.toml --json")
                .output();
            let summary: serde_json::Value =
                serde_json::from_slice(&output.unwrap().stdout).unwrap();
            to_number(&summary["truth"]["bad_removed"]) / to_number(&summary["truth"]["bad"])
        };
        assert!(measure_removed_fraction() < 0.5);

        let pixel = to_number(&workspace.run_json("commission pixel --card-mm 100")["pixel_mm"]);
        assert_close(&[pixel], &[pixel_mm], 0.001, "the pixel");
        let valve_option = if first_mm > last_mm { " --valves 2 28" } else { "" };
        if !valve_option.is_empty() {
            workspace.assert_fails("commission valves", &["--valves"]);
        }
        let valves = to_numbers(
            &workspace.run_json(&format!("commission valves{valve_option}"))["valve_pixels"],
        );
        assert_close(&valves, &[first_mm / pixel_mm, last_mm / pixel_mm], 0.3, "the valves");
        // Valves that are 3 ms slower than configured are equivalent to a distance 1.5 mm shorter.
        let effective_distance_mm = distance_mm - if encoder.is_empty() { 0.0 } else { 1.5 };
        let distance =
            to_number(&workspace.run_json("commission distance")["camera_to_nozzles_mm"]);
        assert_close(&[distance], &[effective_distance_mm], 1.0, "the distance");
        println!("{simulator_keys}\nmeasured {pixel} mm, {valves:?} and {distance} mm");

        workspace.edit("line.toml", "pixel_mm = 0.5", &format!("pixel_mm = {pixel}"));
        workspace.edit("line.toml", "nozzles_mm = 150.0", &format!("nozzles_mm = {distance}"));
        workspace.edit(
            "line.toml",
            "valves = 32",
            &format!("valves = 32\nvalve_pixels = {valves:?}"),
        );
        assert!(measure_removed_fraction() >= 0.99);
    }
}

#[test]
fn the_valves_step_computes_the_lane_positions_with_slots() {
    let workspace = TestWorkspace::new();
    workspace.write(
        "line.toml",
        "camera = {kind = 'simulator', lines_per_second = 1000}\n\
         ejector = {kind = 'simulator', valves = 8}\n\
         simulator = {valves = 8, valves_mm = [7.0, 151.0]}\n\
         [belt]\nspeed_mm_s = 500\npixel_mm = 0.5\ncamera_to_nozzles_mm = 150\n\
         slots = {lanes = 8, lane_pixels = 40, pitch_mm = 20}",
    );
    let lanes = workspace.run_json("commission valves");
    assert_eq!(lanes, serde_json::json!({"first_pixel": 14, "lane_pixels": 36}));
}

#[test]
fn commissioning_prompts_the_operator_and_a_camera_recording_replays() {
    let Some(program) = enter_network_namespace() else { return };
    let mut belt = SyntheticBelt::new(20, 40).with_rectangle(5..15, 3..9, GOOD_SPECTRUM);
    belt.white *= 15.0;
    let workspace = belt.to_workspace();
    workspace.write(
        "line.toml",
        camera::build_line_config("recipe", 100, 4).replace("recipe = 'recipe'", ""),
    );
    let mut camera = FakeCamera::start(&program, &workspace, "S1");
    workspace.assert_fails("commission record tray", &["no white reference"]);
    camera.calibrate(&workspace);

    let mut step = workspace.build_command("commission pixel --card-mm 20");
    let mut step = step.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    step.stdin.take().unwrap().write_all(b"\n\n").unwrap();
    let stderr = String::from_utf8(step.wait_with_output().unwrap().stderr).unwrap();
    assert!(stderr.contains("20 mm wide") && stderr.contains("nothing white came"), "{stderr}");
    workspace.assert_fails("commission distance", &["needs answers"]);

    camera.send_command("loop");
    assert_eq!(workspace.run_json("commission record tray --seconds 1")["lines"], 100);
    let replayed = workspace.run_json("replay tray --recipe recipe");
    assert!(to_number(&replayed["accepted"]) >= 3.0, "{replayed}");
}

#[test]
fn the_preview_measures_blur_at_any_brightness_and_suggests_an_exposure() {
    let sensor = Sensor {
        sample_count: 100,
        wavelengths: vec![Wavelength(1e3); 5],
        has_integer_counts: true,
        full_scale: None,
    };
    let compute_statistics = |blur_pixels: f64, peak_count: f64| {
        let edge_profile = |x: usize| ((to_f64(x) - 50.0) / blur_pixels).clamp(0.0, 1.0);
        let counts = Array2::from_shape_fn((5, 100), |(_, x)| {
            az::cast((peak_count * edge_profile(x)).min(4095.0))
        });
        let settings = AcquisitionSettings {
            full_scale: 4095,
            exposure_ms: 2.0,
            rois: SensorRois::full_frame(5),
            ..AcquisitionSettings::default()
        };
        FrameStatistics::new(&FullFrame { settings, required_bands: [].into(), counts }, &sensor)
    };
    let widths = [(2.0, 3000.0), (2.0, 600.0), (6.0, 3000.0)].map(|(blur, peak_count)| {
        f64::from(compute_statistics(blur, peak_count).edge_width_pixels.unwrap())
    });
    assert_close(&widths, &[2.0, 2.0, 6.0], 0.05, "the edge");
    assert_eq!(compute_statistics(2.0, 20.0).edge_width_pixels, None);
    assert_close(
        &[compute_statistics(2.0, 1638.0).suggested_exposure_ms],
        &[4.0],
        0.01,
        "the exposure",
    );
    let overexposed = compute_statistics(2.0, 9000.0);
    assert!(
        overexposed.saturated_fraction > 0.4
            && overexposed.to_string().contains("SATURATED, try 1 ms"),
        "{overexposed}"
    );
}
