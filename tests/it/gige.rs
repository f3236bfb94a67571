//! The GigE driver against Aravis's fake camera, and its frame and ROI arithmetic in isolation.

use std::path::Path;
use std::process::{Command, Stdio};

use seedsort_core::units::{Band, HostTime, LineNumber, to_f64};
use seedsort_core::vision::{RawSamples, RoiConstraints, ScanLine};
use seedsort_devices::camera::ClockMode;
use seedsort_devices::camera::gige::{FrameSync, FrameTimestamp, Profile};
use seedsort_devices::simulator::SharedProcessModel;
use seedsort_io::clock::Clock;
use seedsort_io::envi::EnviReader;
use seedsort_runtime::LineConfig;

use crate::support::belt::{self, RECIPE_TOML};
use crate::support::camera::{self, FakeCamera, enter_network_namespace};
use crate::support::daemon::{Process, wait_until};
use crate::support::{TestWorkspace, to_number, to_numbers};

/// Simulates a 64-band capture. `recipe` uses bands 4, 12 and 29, and `other` uses 4, 12 and 54.
fn create_workspace() -> TestWorkspace {
    let workspace = TestWorkspace::new();
    workspace.run_json("simulate lot --seconds 0.01");
    workspace.write("recipe/recipe.toml", RECIPE_TOML);
    workspace.write("other/recipe.toml", RECIPE_TOML.replace("1300]", "1600]"));
    workspace.write("recipe/model.onnx", belt::build_model_bytes());
    workspace.write("other/model.onnx", belt::build_model_bytes());
    workspace.write("line.toml", camera::build_line_config("recipe", 200, 4));
    workspace
}

#[test]
fn every_pixel_format_returns_the_counts_of_the_requested_bands() {
    let Some(program) = enter_network_namespace() else { return };
    let workspace = create_workspace();
    let _camera = FakeCamera::start(&program, &workspace, "S1");
    let bands = [1, 20, 21, 62].map(Band);
    let mut stored = vec![0_u16; 4 * 320];
    EnviReader::open(&workspace.path("lot")).unwrap().read_line(0, &bands, &mut stored).unwrap();
    assert!(stored.iter().any(|&count| count > 255) && stored.iter().any(|&count| count < 255));
    for (format, profile, max_count) in [
        ("Mono8", "generic", 255),
        ("Mono12", "generic", 4095),
        ("Mono16", "generic", u16::MAX),
        ("Mono12p", "fx17", 4095),
        ("Mono12Packed", "fx10", 4095),
    ] {
        let keys = format!("camera = {{pixel_format = '{format}', profile = '{profile}'}}");
        let settings = LineConfig::from_layers(
            &[&workspace.read("line.toml"), &keys],
            &workspace.path("line.toml"),
        )
        .unwrap();
        let mut camera = seedsort_runtime::open_camera(
            &settings,
            &SharedProcessModel::new(&settings.simulator),
            None,
        )
        .unwrap()
        .camera;
        camera.start(HostTime::ZERO, ClockMode::RealTime(Clock::start())).unwrap();
        let mut line = ScanLine::new(camera.sensor(), &bands);
        assert!(camera.read(&mut line).unwrap());
        let RawSamples::U16(counts) = &line.counts else { panic!("expected integer samples") };
        let expected: Vec<_> = stored.iter().map(|&count| count.min(max_count)).collect();
        assert!(counts[..expected.len()] == expected, "{format}");
    }
}

#[test]
fn the_generic_profile_reads_the_default_aravis_test_pattern() {
    let Some(program) = enter_network_namespace() else { return };
    let workspace = create_workspace();
    let _camera = Process(Command::new(program).stdin(Stdio::piped()).spawn().unwrap());
    wait_until("the camera", || {
        workspace.run_json("commission find 127.0.0.1")["cameras"][0].is_object()
    });
    let wavelengths: Vec<_> = (0..64).map(|band| (950 + 12 * band).to_string()).collect();
    workspace.write("wavelengths.txt", wavelengths.join("\n"));
    workspace.edit(
        "line.toml",
        "'fx17'",
        "'generic'\npixel_format = 'Mono8'\nfeatures = ['Width=200']",
    );
    workspace.edit(
        "line.toml",
        "exposure_ms = 0.2\nlines_per_second = 200",
        "exposure_ms = 10\nlines_per_second = 50",
    );
    let statistics = workspace.run_json("commission view");
    assert_eq!(statistics["wavelengths_nm"].as_array().unwrap().len(), 26, "{statistics}");
    // The test pattern is a ramp of one count per pixel.
    let cross_belt_profile = to_numbers(&statistics["across"]);
    let steps = cross_belt_profile
        .windows(2)
        .filter(|pair| ((pair[1] - pair[0]) * 255.0 - 1.0).abs() < 0.01);
    assert!(cross_belt_profile.len() == 200 && steps.count() > 170, "{cross_belt_profile:?}");
}

#[test]
fn a_camera_is_selected_by_serial_and_invalid_settings_are_rejected() {
    let Some(program) = enter_network_namespace() else { return };
    let workspace = create_workspace();
    let camera = FakeCamera::start(&program, &workspace, "4501");
    assert_eq!(workspace.run_json("commission find")["cameras"][0]["serial"], "4501");
    workspace.edit("line.toml", "address = '127.0.0.1'\n", "");
    workspace.assert_fails("commission view", &["camera.address or camera.serial"]);
    workspace.edit("line.toml", "[camera]", "[camera]\nserial = '4501'");
    let statistics = workspace.run_json("commission view");
    // Each band has four guard rows per side, and each ROI is aligned to even rows.
    assert_eq!(statistics["spectrum"].as_array().unwrap().len(), 18 + 10);
    for (setting, cause) in [
        ("SERIAL=4502", "but only 4501"),
        ("LINES_PER_SECOND=3000", "reads back as 2500"),
        ("PROFILE=fx71", "no camera profile"),
        ("TRIGGER=Line7", "TriggerSource"),
        ("WAVELENGTHS=line.toml", "line 3 does not begin with a wavelength"),
        ("EXPOSURE_MS=6", "camera.exposure_ms"),
    ] {
        workspace.assert_fails(
            &format!("SEEDSORT_CAMERA__{setting} check --config line.toml"),
            &[cause],
        );
    }
    workspace.write("wavelengths.txt", "1000\n1100\n1300");
    workspace.assert_fails("commission view", &["64 rows", "lists 3"]);
    drop(camera);
    workspace.assert_fails("commission view", &["camera 4501", "does not answer"]);
}

#[test]
fn invalid_references_are_rejected_and_the_stored_ones_are_unchanged() {
    let Some(program) = enter_network_namespace() else { return };
    let workspace = create_workspace();
    let mut camera = FakeCamera::start(&program, &workspace, "S1");
    workspace.assert_fails("check --config line.toml", &["no white reference"]);
    let daemon = workspace.start_daemon();
    workspace.assert_fails("control start", &["no white reference"]);
    workspace.assert_fails("calibrate white", &["too dim"]);
    camera.calibrate(&workspace);
    let read_references =
        || ["white", "dark"].map(|name| workspace.read(&format!("line.state/{name}.json")));
    let before = read_references();
    for (camera_commands, selection, cause) in [
        (&["white", "lamp 140"][..], "both", "saturated"),
        (&["lamp 100", "jam 100"], "both", "dark reference has light in it"),
        // Over the black belt, a shutter that is stuck open admits only 5% of the white level.
        (&["empty"], "dark", "dark reference has light in it: 5."),
    ] {
        camera_commands.iter().for_each(|camera_command| _ = camera.send_command(camera_command));
        workspace.assert_fails(&format!("calibrate {selection}"), &[cause]);
    }
    assert!(read_references() == before);
    workspace.run_json("control start");
    daemon.wait_for_status("execute", |status| status["state"] == "execute");
    workspace.assert_fails("calibrate", &["cannot calibrate"]);
    daemon.terminate();

    for (setting, cause) in [
        ("CAMERA__EXPOSURE_MS=0.19", "an exposure of 0.2 ms"),
        ("CAMERA__SPATIAL_BINNING=2", "binning of 1 x 1"),
    ] {
        let command = format!("SEEDSORT_{setting} check --config line.toml");
        workspace.assert_fails(&command, &["does not match", cause]);
    }
}

#[test]
fn a_recipe_that_changes_the_sensor_rois_requires_new_references() {
    let Some(program) = enter_network_namespace() else { return };
    let workspace = create_workspace();
    let mut camera = FakeCamera::start(&program, &workspace, "S1");
    camera.calibrate(&workspace);
    let daemon = workspace.start_daemon();
    workspace.run_json("control recipe other");
    daemon.wait_for_status("the new regions", |status| status["trouble"]["code"] == "references");
    workspace.assert_fails("control start", &["rows 0-17, 24-33", "rows 0-17, 50-59"]);
    camera.calibrate(&workspace);
    workspace.run_json("control start");
    daemon.wait_for_status("execute", |status| status["state"] == "execute");
    workspace.run_json("control hold");
    daemon.wait_for_status("held", |status| status["state"] == "held");
    workspace.assert_fails("control recipe 0", &["other rows of the sensor"]);
    workspace.run_json("control stop");
    workspace.assert_fails("control sample maize sound 1", &["camera.regions = false"]);
}

#[test]
fn a_restarted_camera_is_reconfigured_and_a_different_serial_is_rejected() {
    let Some(program) = enter_network_namespace() else { return };
    let workspace = create_workspace();
    workspace.edit("line.toml", "[camera]", "[camera]\nfeatures = ['GainRaw=3']");
    let mut camera = FakeCamera::start(&program, &workspace, "S1");
    camera.calibrate(&workspace);
    let daemon = workspace.start_daemon();
    workspace.run_json("control start");
    daemon.wait_for_status("execute", |status| status["state"] == "execute");
    drop(camera);
    assert_eq!(
        daemon.wait_for_status("a fault", |current_status| current_status["state"] == "aborted")["notice"]
            ["code"],
        "camera"
    );
    let other_camera = FakeCamera::start(&program, &workspace, "S2");
    daemon.wait_for_status("the error", |status| {
        status["trouble"].to_string().contains("but only S2")
    });
    drop(other_camera);

    // The camera starts in Mono8 with all rows and a long exposure, so the white reference matches
    // only if every setting is restored.
    let mut camera = FakeCamera::start(&program, &workspace, "S1");
    let status = daemon.wait_for_status("lines", |status| status["trouble"].is_null());
    assert!(to_number(&status["total"]["lines_lost"]) > 200.0, "{status}");
    let before = workspace.read("line.state/white.json");
    camera.calibrate(&workspace);
    let settings_and_counts = |text: &str| text.split_once("\"mode\"").unwrap().1.to_owned();
    assert!(before.contains("GainRaw=3"));
    assert!(
        settings_and_counts(&before)
            == settings_and_counts(&workspace.read("line.state/white.json"))
    );
}

#[test]
fn a_triggered_camera_times_out_only_while_the_belt_is_moving() {
    let Some(program) = enter_network_namespace() else { return };
    let workspace = create_workspace();
    workspace.edit("line.toml", "[camera]", "[camera]\ntrigger = 'Line0'");
    let mut camera = FakeCamera::start(&program, &workspace, "S1");
    let moving_belt_config = workspace.read("line.toml");
    workspace.write(
        "line.toml",
        moving_belt_config.clone()
            + "[simulator]\nramps = [{at_s = 0, over_s = 0.001, to_mm_s = 0}]",
    );
    camera.send_command("pulses 0");
    let daemon = workspace.start_daemon();
    camera.calibrate(&workspace);
    let (frame_count, status) = (camera.send_command("empty"), workspace.run_json("control start"));
    let later = daemon.wait_for_status("two seconds", |current| {
        to_number(&current["seconds"]) > to_number(&status["seconds"]) + 2.0
    });
    assert!(later["trouble"].is_null() && later["notice"]["code"] != "camera", "{later}");
    assert_eq!(camera.send_command("pulses 1"), frame_count);
    wait_until("triggered lines", || camera.send_command("empty") > frame_count);
    daemon.terminate();

    workspace.write("line.toml", moving_belt_config);
    let daemon = workspace.start_daemon();
    workspace.run_json("control start");
    daemon.wait_for_status("execute", |status| status["state"] == "execute");
    camera.send_command("pulses 0");
    assert_eq!(
        daemon.wait_for_status("a fault", |current_status| current_status["state"] == "aborted")["notice"]
            ["code"],
        "camera"
    );
}

#[test]
fn frame_sync_handles_id_wraps_id_jumps_and_network_delay() {
    let (mut frame_sync, mut rng) = (FrameSync::new(1000.0), fastrand::Rng::with_seed(1));
    let build_timestamp = |line: u64, id: u64, delay_s: f64| FrameTimestamp {
        id,
        // The camera's clock is 100 ppm slow.
        device_time_s: Some(to_f64(line) / 1000.1),
        latest_exposure: HostTime::from_seconds(1.0 + to_f64(line) / 1e3 + delay_s),
    };
    for line in (0..140_000).filter(|line| line % 65_535 != 535 && line % 1_000 != 7) {
        let has_no_delay = line == 0 || rng.u8(..10) == 0;
        let delay_s = if has_no_delay { 0.0 } else { 0.02 * rng.f64() };
        let (number, exposed) = frame_sync
            .map_frame(build_timestamp(line, (line + 65_000) % 65_535 + 1, delay_s))
            .unwrap();
        assert_eq!(number.0, line);
        assert!((exposed.seconds() - 1.0 - to_f64(line) / 1e3).abs() < 100e-6, "line {line}");
    }
    let number = |resolved: Option<(LineNumber, HostTime)>| resolved.map(|(number, _)| number.0);
    assert_eq!(
        number(frame_sync.map_frame(build_timestamp(140_000, 30_000, 0.0))),
        Some(140_000),
        "an ID jump"
    );
    frame_sync.end_stream(false);
    // After a restart, frame IDs and the device clock reset, and the first frame is 5 ms late.
    let first = (0..100).find_map(|id| {
        let late = build_timestamp(143_000 + id, id + 1, if id == 0 { 0.005 } else { 0.0 });
        Some(
            number(
                frame_sync
                    .map_frame(FrameTimestamp { device_time_s: Some(to_f64(id) / 1e3), ..late }),
            )? - id,
        )
    });
    assert_eq!(first, Some(143_000));
    let last = number(frame_sync.map_frame(build_timestamp(143_100, 101, 0.0))).unwrap();
    frame_sync.end_stream(true);
    assert_eq!(
        number(frame_sync.map_frame(build_timestamp(150_000, 1 << 40, 0.0))),
        Some(last + 1),
        "a pause"
    );
    assert_eq!(
        number(frame_sync.map_frame(build_timestamp(150_003, (1 << 40) + 3, 0.0))),
        Some(last + 4)
    );
}

#[test]
fn sensor_rois_cover_every_band_and_its_guard_rows() {
    let bands = [0, 30, 33, 61, 100, 223].map(Band);
    let constraints = RoiConstraints { guard_rows: 4, row_alignment: 2, max_roi_count: 16 };
    assert_eq!(constraints.cover_bands(&bands, 224).0, [0..6, 26..38, 56..66, 96..106, 218..224]);
    let merged = RoiConstraints { max_roi_count: 3, ..constraints }.cover_bands(&bands, 224);
    assert_eq!(merged.0, [0..66, 96..106, 218..224]);
    assert_eq!([100, 107].map(|band| merged.find_row(Band(band))), [Some(70), None]);
    let fx17 = Profile::load("fx17", Path::new(".")).unwrap();
    assert_eq!(fx17.regions.map(|regions| (regions.guard_rows, regions.step)), Some((4, 2)));
}
