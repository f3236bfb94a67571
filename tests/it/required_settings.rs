//! Settings that a line must have before it sorts: for a real camera, and for its valve count.

use std::time::Duration;

use firmware_interface::{Board, Sensors};
use seedsort_core::units::HostTime;
use seedsort_devices::ejector::board::Session;
use seedsort_runtime::{EjectorDevice, LineConfig};
use seedsort_supervisor::{EjectorEvent, EjectorSetpoint};

use crate::support::belt::{LINE_TOML, SLOTS_TOML, create_two_kernel_belt};
use crate::support::camera::{self, FakeCamera, enter_network_namespace};
use crate::support::external_tools::{self, ValveServer};
use crate::support::{TestWorkspace, to_number};

const REAL_CAMERA: &str =
    "camera = {kind = 'gige', address = '127.0.0.1', wavelengths = 'w.txt', exposure_ms = 1}";
const SERIAL: &str = "ejector.kind = 'serial'\nejector.address = './no-port'";
const COILS: &str =
    "[ejector]\nkind = 'modbus-coils'\naddress = './no-port'\nwatchdog_ms = 500\nfirst_input = 0";
const INTERLOCKS: &str = "interlocks = {air_pressure = false, belt_running = true}";
const DELAY: &str = "ejector.valve_delay_ms = 0";
const KEYS: [&str; 6] = [
    "ejector.kind",
    "ejector.first_signal_coil",
    "interlocks.air_pressure",
    "ejector.valve_delay_ms",
    "interlocks.belt_running",
    "belt.slots.pulse",
];

fn load_line(layers: &[&str]) -> LineConfig {
    LineConfig::from_layers(&[&[LINE_TOML], layers].concat(), "line.toml".as_ref()).unwrap()
}

#[track_caller]
fn assert_missing_keys(layers: &[&str], expected: &[&str]) {
    let result = load_line(&[&[REAL_CAMERA], layers].concat()).check_required_settings();
    assert_eq!(result.is_ok(), expected.is_empty(), "{result:?}");
    let message = result.err().map(|error| error.to_string()).unwrap_or_default();
    let actual: Vec<_> = KEYS.into_iter().filter(|key| message.contains(key)).collect();
    assert_eq!(actual, expected, "{message}");
}

#[test]
fn one_error_names_exactly_the_missing_settings_of_a_real_camera() {
    let [kind, feed_permit, air_pressure, delay, belt_running, pulse] = KEYS;
    assert_missing_keys(&[], &[kind, air_pressure, delay, belt_running]);
    assert_missing_keys(
        &[COILS, SLOTS_TOML],
        &[feed_permit, air_pressure, delay, belt_running, pulse],
    );
    assert_missing_keys(&[INTERLOCKS, DELAY], &[kind]);
    assert_missing_keys(&[COILS, INTERLOCKS, DELAY], &[feed_permit]);
    assert_missing_keys(&[COILS, INTERLOCKS, DELAY, "ejector.first_signal_coil = 16"], &[]);
    assert_missing_keys(&[SERIAL, DELAY, "interlocks.belt_running = true"], &[air_pressure]);
    assert_missing_keys(&[SERIAL, INTERLOCKS], &[delay]);
    assert_missing_keys(&[SERIAL, INTERLOCKS, DELAY], &[]);
    assert_missing_keys(&[SERIAL, INTERLOCKS, "ejector.valve_delays_ms = [1, 2, 1, 2]"], &[]);

    let air_only = "interlocks.air_pressure = true";
    assert_missing_keys(&[SERIAL, DELAY, air_only], &[belt_running]);
    assert_missing_keys(&[SERIAL, DELAY, air_only, "belt.encoder.counts_per_mm = 10"], &[]);
    assert_missing_keys(&[SERIAL, DELAY, INTERLOCKS, SLOTS_TOML], &[pulse]);
    assert_missing_keys(&[SERIAL, DELAY, air_only, SLOTS_TOML, "belt.slots.pulse = true"], &[]);

    // A command can end a dry run on real valves, so only the simulated ejector is exempt.
    assert_missing_keys(&["dry_run = true"], &[]);
    assert_missing_keys(&["dry_run = true", SERIAL], &[air_pressure, delay, belt_running]);
    assert_eq!(load_line(&[COILS]).check_required_settings(), Ok(()), "a capture needs none");
}

#[test]
fn a_real_second_camera_needs_the_same_settings() {
    let second_camera = "belt.second_camera = {upstream_mm = 50, pixel_mm = 1}\n\
        second_camera = {kind = 'gige', serial = 1, wavelengths = 'w.txt', exposure_ms = 1, lines_per_second = 500}";
    let error = load_line(&[second_camera]).check_required_settings().unwrap_err();
    assert!(error.cause().contains("interlocks.air_pressure"), "{error}");
}

#[test]
fn check_and_run_reject_the_init_template_until_required_settings_are_set() {
    let workspace = create_two_kernel_belt().to_workspace();
    workspace.run_json("init --camera fx17 --config real.toml");
    workspace.edit("real.toml", "# address = \"169.254.10.2\"", "address = '127.0.0.1'");
    workspace.edit("real.toml", "# recipe = \"recipes/maize\"", "recipe = 'recipe'");
    for command in ["check", "run", "run --dry-run"] {
        let expected = ["real.toml", "interlocks.air_pressure", "ejector.valve_delay_ms"];
        workspace.assert_fails(&format!("{command} --config real.toml"), &expected);
    }
    workspace.edit("real.toml", "# air_pressure", "air_pressure");
    workspace.edit("real.toml", "# valve_delay_ms", "valve_delay_ms");
    let line = LineConfig::load(&workspace.path("real.toml")).unwrap();
    assert_eq!(line.check_required_settings(), Ok(()));
}

#[test]
fn a_real_camera_with_the_simulated_ejector_calibrates_and_stays_in_a_dry_run() {
    let Some(program) = enter_network_namespace() else { return };
    let mut belt = create_two_kernel_belt();
    belt.white *= 15.0;
    let workspace = belt.to_workspace();
    let dry_line = camera::build_line_config("recipe", 100, 4).replace("belt_running = true", "");
    workspace.write("line.toml", dry_line.replace("dry_run = true", ""));
    let mut camera = FakeCamera::start(&program, &workspace, "S1");
    camera.calibrate(&workspace);
    workspace.run_json("commission view");
    workspace.assert_fails("check --config line.toml", &["ejector.kind is \"simulator\""]);
    workspace.assert_fails("run --config line.toml", &["ejector.kind is \"simulator\""]);

    workspace.write("line.toml", dry_line);
    let _daemon = workspace.start_daemon();
    workspace.assert_fails("control dry-run off", &["ejector.kind is \"simulator\""]);
    assert_eq!(workspace.run_json("control status")["dry_run"], true);
}

#[test]
fn a_distance_measured_without_a_valve_delay_reports_the_delay_to_set() {
    let workspace = TestWorkspace::with_simulator("");
    assert!(workspace.run_json("commission distance").get("note").is_none());
    workspace.edit("line.toml", "valve_delay_ms = 1.0", "");
    let measured = workspace.run_json("commission distance");
    // The simulated valves take 1 ms, which is 0.5 mm of belt.
    assert!((to_number(&measured["camera_to_nozzles_mm"]) - 149.5).abs() <= 1.0, "{measured}");
    assert!(measured["note"].as_str().unwrap().contains("ejector.valve_delay_ms = 0"));
}

#[test]
fn a_simulated_board_with_a_different_valve_count_is_rejected() {
    let workspace = TestWorkspace::with_simulator("");
    for (valve_count, remedy) in [(16, "ejector.device_valves = 32"), (40, "lower ejector.valves")]
    {
        for command in ["check", "run", "demo --seconds 1", "demo --fast"] {
            workspace.assert_fails(
                &format!("SEEDSORT_EJECTOR__VALVES={valve_count} {command} --config line.toml"),
                &["the device has 32 valves", remedy],
            );
        }
    }
}

#[test]
fn a_line_configured_for_part_of_a_larger_board_sorts() {
    // The first 16 valves span the image, and the other 16 are outside the belt.
    for setting in ["device_valves = 32", "valve_pixels = [10, 310]"] {
        let workspace = TestWorkspace::with_simulator("simulator.valves_mm = [0, 320]");
        workspace.edit("line.toml", "valves = 32", "valves = 16");
        assert!(workspace.run_json("commission valves")["valve_pixels"].is_array());
        workspace.edit("line.toml", "valves = 16", &format!("valves = 16\n{setting}"));
        let ground_truth =
            &workspace.run_json("demo --fast --seconds 2 --config line.toml")["truth"];
        assert!(
            to_number(&ground_truth["bad"]) > 20.0
                && ground_truth["bad_removed"] == ground_truth["bad"],
            "{ground_truth}"
        );
    }
}

#[test]
fn a_queue_device_with_more_valves_is_rejected() {
    let Some(python) = external_tools::find_python() else { return };
    let workspace = create_two_kernel_belt().to_workspace();
    let server = ValveServer::start(&python, &workspace, "queue tcp 0");
    let keys = format!("kind = 'modbus-queue'\naddress = '{}'", server.address);
    workspace.edit("line.toml", "kind = \"simulator\"", &keys);
    for command in ["check", "run"] {
        workspace.assert_fails(
            &format!("{command} --config line.toml"),
            &["ejector.device_valves = 32"],
        );
    }
}

fn create_session(layers: &[&str]) -> Session {
    let EjectorDevice::Simulator(settings) = load_line(layers).ejector.device else {
        unreachable!()
    };
    Session::new(settings, 1)
}

/// Exchanges messages with a new board, and returns the last error unless the session is live.
fn connect_board(session: &mut Session, valve_count: u16) -> Result<(), String> {
    let mut board = Board::new(valve_count, Sensors::default());
    let now = HostTime::ZERO + Duration::from_millis(1);
    for _ in 0..3 {
        session.events.clear();
        let request = session.build_request(&EjectorSetpoint::default(), now);
        session.handle_reply(&board.handle_request(&request).unwrap(), now);
    }
    match session.events.pop_back() {
        Some(EjectorEvent::LinkDown(error)) if !session.is_active() => Err(error.to_string()),
        event => session.is_active().then_some(()).ok_or(format!("{event:?}")),
    }
}

#[test]
fn the_valve_count_is_checked_on_every_reconnection() {
    let mut session = create_session(&[]);
    assert_eq!(connect_board(&mut session, 4), Ok(()));
    assert!(connect_board(&mut session, 32).unwrap_err().contains("the device has 32 valves"));
    assert_eq!(connect_board(&mut session, 4), Ok(()));
}

#[test]
fn unused_valves_require_device_valves_unless_the_mapping_is_explicit() {
    let valve_pixels = "ejector.valve_pixels = [5, 35]";
    let second_bar = "belt.camera_to_grade_nozzles_mm = [120]";
    for (layers, is_accepted) in [
        (&[][..], false),
        (&["ejector.device_valves = 32"], true),
        (&["ejector.device_valves = 16"], false),
        (&[SLOTS_TOML], true),
        (&[SLOTS_TOML, "ejector.device_valves = 16"], false),
        (&[valve_pixels], true),
        (&[valve_pixels, second_bar], false),
        (&["ejector.valves = 16", second_bar], true),
    ] {
        let result = connect_board(&mut create_session(layers), 32);
        assert_eq!(result.is_ok(), is_accepted, "{layers:?}: {result:?}");
    }
}
