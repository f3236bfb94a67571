use std::path::{Path, PathBuf};
use std::time::Duration;

use seedsort_core::error::{ErrorKind, Result};
use seedsort_core::recipe::Recipe;
use seedsort_core::sorting::LinkTiming;
use seedsort_devices::ejector::modbus::ModbusAddress;
use seedsort_devices::simulator::SharedProcessModel;

use super::*;
use crate::test_support::{LINE_TOML, RECIPE_TOML, SLOTS_TOML};
use crate::{InferenceTiming, LatencyBudget};

const GIGE_TOML: &str =
    "camera = {kind = 'gige', serial = 42, wavelengths = 'w.txt', exposure_ms = 1}";
const COILS_TOML: &str =
    "ejector = {kind = 'modbus-coils', address = 'plc', watchdog_ms = 500, first_input = 8}";
const QUEUE_TOML: &str = "ejector = {kind = 'modbus-queue', address = './port'}";
const SERIAL_TOML: &str = "ejector = {kind = 'serial', address = 'port'}";
const SECOND_CAMERA_TOML: &str = "belt.second_camera = {upstream_mm = 50, pixel_mm = 2}\n\
    second_camera = {kind = 'gige', serial = 1, wavelengths = 'w.txt', exposure_ms = 1, lines_per_second = 250}";

/// Parses `LINE_TOML` with `layers` over it. Parsing opens neither the files nor the devices.
fn parse_line(layers: &[&str]) -> Result<LineConfig> {
    LineConfig::from_layers(&[&[LINE_TOML], layers].concat(), Path::new("/plant/line.toml"))
}

fn get_gige_settings(config: &LineConfig) -> &GigeSettings {
    let CameraSource::Gige(settings) = &config.camera.source else { panic!("expected gige") };
    settings
}

#[test]
fn relative_paths_are_resolved_against_the_file() {
    let config = parse_line(&[
        "recipe = 'a'\nrecipes = ['b', '/c']\nstate = 's'\nrecording.path = 'r'\ncamera.dark = 'd'",
        SERIAL_TOML,
    ])
    .unwrap();
    assert_eq!(config.list_recipe_paths(), ["/plant/a", "/plant/b", "/c"].map(PathBuf::from));
    assert_eq!(config.get_state_directory(), Path::new("/plant/s"));
    assert_eq!(config.recording.path, Some("/plant/r".into()));
    let files = config.camera.get_capture_files().unwrap();
    assert_eq!(files.capture, Path::new("/plant/lot"));
    assert_eq!(files.dark, Some("/plant/d".into()));
    assert_eq!(files.white, None);
    let EjectorDevice::Serial { port_path, .. } = config.ejector.device else { panic!() };
    assert_eq!(port_path, Path::new("/plant/port"));
}

#[test]
fn defaults_depend_on_the_camera_the_slots_and_the_ejector() {
    let capture = parse_line(&[]).unwrap();
    assert_eq!(capture.belt.feeder_to_camera_mm, 0.0);
    assert_eq!(capture.belt.kernel_mm(), 15.0);
    assert_eq!(capture.get_state_directory(), Path::new("/plant/line.state"));
    assert_eq!(capture.maintenance_timeout, Duration::from_secs(600));
    assert_eq!(capture.ejector.valve_delays, None);
    let EjectorDevice::Simulator(settings) = capture.ejector.device else { panic!() };
    assert_eq!(settings.watchdog_timeout, Duration::from_secs(1));

    let real = parse_line(&[GIGE_TOML, SLOTS_TOML, SERIAL_TOML]).unwrap();
    assert_eq!(real.belt.feeder_to_camera_mm, 1_000.0);
    assert_eq!(real.belt.kernel_mm(), 20.0);
    assert_eq!(get_gige_settings(&real).selector, CameraSelector::Serial("42".to_owned()));
    assert_eq!(get_gige_settings(&real).profile, "generic");
    let EjectorDevice::Serial { baud, settings, .. } = real.ejector.device else { panic!() };
    assert_eq!(baud, 921_600);
    assert_eq!(settings.watchdog_timeout, Duration::from_millis(80));
}

#[test]
fn an_encoder_takes_precedence_over_a_slot_pulse() {
    let pulse = "belt.slots.pulse = true";
    let encoder = "belt.encoder.counts_per_mm = 10";
    for (layers, expected, send_ahead_ms) in [
        (&[SLOTS_TOML][..], BeltTracking::Timed, 100),
        (&[SLOTS_TOML, pulse], BeltTracking::SlotPulse { pitch_mm: 20.0 }, 20),
        (&[SLOTS_TOML, pulse, encoder], BeltTracking::Encoder { counts_per_mm: 10.0 }, 100),
    ] {
        let config = parse_line(layers).unwrap();
        assert_eq!(config.belt.tracking, expected);
        let EjectorDevice::Simulator(settings) = config.ejector.device else { panic!() };
        assert_eq!(settings.send_ahead_time, Duration::from_millis(send_ahead_ms));
    }
}

#[test]
fn a_modbus_address_is_a_host_with_a_default_port_or_a_path() {
    for (address, expected) in [
        ("plc", "plc:502"),
        ("plc:1502", "plc:1502"),
        ("127.0.0.1", "127.0.0.1:502"),
        ("::1", "[::1]:502"),
        ("ports/a", "/plant/ports/a at 19200"),
    ] {
        let config = parse_line(&[QUEUE_TOML, &format!("ejector.address = '{address}'")]).unwrap();
        let EjectorDevice::Queue { address, .. } = config.ejector.device else { panic!() };
        let actual = match address {
            ModbusAddress::Tcp(host) => host,
            ModbusAddress::Rtu { device, baud, .. } => format!("{} at {baud}", device.display()),
        };
        assert_eq!(actual, expected);
    }
}

#[test]
fn the_nozzles_extend_half_a_pitch_beyond_the_outer_jets() {
    for (layer, expected) in [
        ("", 0.0..64.0),
        (SLOTS_TOML, 0.0..40.0),
        ("ejector.valve_pixels = [15, 45]", 10.0..50.0),
        ("ejector.valve_pixels = [45, 15]", 50.0..10.0),
    ] {
        assert_eq!(parse_line(&[layer]).unwrap().build_nozzles(64).pixel_range, expected);
    }
}

#[test]
fn the_supervised_pixels_are_those_of_the_belt_or_else_under_the_nozzles() {
    for (layer, expected) in
        [("", 0..64), ("belt.pixels = [4, 59]", 4..60), ("ejector.valve_pixels = [75, 15]", 5..64)]
    {
        let config = parse_line(&[layer]).unwrap().build_controller_config(64);
        assert_eq!(config.geometry.belt_pixels, expected, "{layer}");
    }
}

#[test]
fn the_second_camera_has_its_own_scale_state_and_defaults() {
    let first = parse_line(&[GIGE_TOML, SLOTS_TOML, SECOND_CAMERA_TOML]).unwrap();
    let second = first.build_second_camera_config().unwrap();
    assert!(second.is_second_camera() && !first.is_second_camera());
    assert!(second.build_second_camera_config().is_none());
    assert_eq!(second.get_scale().pixel_mm, 2.0);
    assert_eq!(second.get_scale().line_mm, 2.0);
    assert!(second.belt.slots.is_none());
    assert_eq!(second.get_state_directory(), Path::new("/plant/line.state/second-camera"));
    assert!(get_gige_settings(&first).use_rois && !get_gige_settings(&second).use_rois);
    let error = parse_line(&[]).unwrap().select_camera(true).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
}

#[test]
fn an_invalid_combination_is_reported_with_its_key_and_file() {
    for (layers, expected) in [
        (&["camera.trigger = 'Line1'"][..], "only a gige camera"),
        (&["camera.kind = 'gige'"], "camera.address or camera.serial"),
        (&[GIGE_TOML, "camera.exposure_ms = 2.1"], "camera.exposure_ms"),
        (&["belt.camera_to_grade_nozzles_mm = [120, 110]"], "grade_nozzles_mm is 110"),
        (&["belt.pixels = [5, 4]"], "belt.pixels"),
        (&["ejector.kind = 'serial'"], "no ejector.address"),
        (&["ejector = {valves = 1, valve_pixels = [1, 9]}"], "two or more valves"),
        (&[QUEUE_TOML, "ejector.unit = 0"], "ejector.unit"),
        (&[COILS_TOML, "belt.encoder.counts_per_mm = 10"], "cannot read an encoder"),
        (&[COILS_TOML, "ejector.device_valves = 8"], "reports no valve count"),
        (&[COILS_TOML, "ejector = {first_coil = 2, first_signal_coil = 0}"], "also valves"),
        (&["belt.second_camera = {upstream_mm = 50, pixel_mm = 1}"], "only one of [second"),
        (&[SECOND_CAMERA_TOML, "camera.kind = 'simulator'"], "only one of the two"),
        (&[SECOND_CAMERA_TOML, "second_camera.exposure_ms = 5"], "in [second_camera], camera."),
        (&[SECOND_CAMERA_TOML, "belt.kernel_mm = 51"], "upstream_mm"),
    ] {
        let message = parse_line(layers).expect_err(expected).to_string();
        assert!(
            message.starts_with("/plant/line.toml: ") && message.contains(expected),
            "{message}"
        );
    }
}

/// The numeric keys that the property test mutates.
const NUMERIC_KEYS: &str = "maintenance_s plc.heartbeat_ms camera.lines_per_second camera.repeat \
    camera.exposure_ms camera.full_scale second_camera.lines_per_second belt.speed_mm_s \
    belt.pixel_mm belt.camera_to_nozzles_mm belt.feeder_to_camera_mm belt.flight_ms belt.kernel_mm \
    belt.encoder.counts_per_mm belt.slots.lanes belt.slots.lane_pixels belt.slots.first_pixel \
    belt.slots.pitch_mm belt.second_camera.pixel_mm ejector.valves ejector.device_valves \
    ejector.valve_delay_ms ejector.lead_mm ejector.min_pulse_ms ejector.merge_ms \
    ejector.duty_limit ejector.watchdog_ms ejector.scan_ms ejector.first_coil ejector.first_input \
    ejector.first_signal_coil recording.before_s simulator.pixels simulator.valve_delay_ms";
const ARRAY_KEYS: &str =
    "belt.pixels belt.camera_to_grade_nozzles_mm ejector.valve_pixels ejector.valve_delays_ms";
const VALUES: &str = "0 1 2 4 30 120 500 65535 9223372036854775807 -1 0.5 1e300 nan inf 'text'";

fn choose_word(rng: &mut fastrand::Rng, words: &'static str) -> &'static str {
    rng.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
}

/// Returns a valid line of a random kind, with one key or one byte mutated.
fn create_mutated_layers(rng: &mut fastrand::Rng) -> Vec<String> {
    let mut layers = vec![LINE_TOML.to_owned()];
    for choices in [
        &["", GIGE_TOML, SECOND_CAMERA_TOML, "camera.kind = 'simulator'"][..],
        &["", SLOTS_TOML],
        &["", COILS_TOML, QUEUE_TOML, SERIAL_TOML],
    ] {
        layers.push(choices[rng.usize(..choices.len())].to_owned());
    }
    match rng.u8(..8) {
        0 => {
            let index = rng.usize(..LINE_TOML.len());
            layers[0].replace_range(index..=index, &rng.char('\0'..='\u{ff}').to_string());
        }
        1 | 2 => {
            let values: Vec<_> = (0..rng.usize(..5)).map(|_| choose_word(rng, VALUES)).collect();
            layers.push(format!("{} = [{}]", choose_word(rng, ARRAY_KEYS), values.join(", ")));
        }
        _ => {
            let key = choose_word(rng, NUMERIC_KEYS);
            layers.push(format!("{key} = {}", choose_word(rng, VALUES)));
        }
    }
    layers
}

/// Derives everything that `Sorter::new` does, without opening a device.
fn derive_all_settings(config: &LineConfig, recipe: &Recipe, sample_count: usize) {
    let _ = config.check_required_settings();
    let _ = config.get_white_strip(sample_count);
    let _ = config.build_pipeline_config(sample_count);
    SharedProcessModel::new(&config.simulator);
    let nozzles = config.build_nozzles(sample_count);
    assert_eq!(nozzles.delays.len(), nozzles.valves_per_outlet * nozzles.distances_mm.len());
    assert!(nozzles.distances_mm.is_sorted());
    assert!((nozzles.pixel_range.end - nozzles.pixel_range.start).is_normal());
    assert!(config.build_controller_config(sample_count).geometry.belt_pixels.end <= sample_count);
    assert!(config.get_scale().area_mm2().is_normal());
    let timing = InferenceTiming::new(vec![Duration::from_micros(10)]);
    let link_timing = LinkTiming { max_blasts_per_second: 1e3, ..LinkTiming::default() };
    let budget = LatencyBudget::new(config, recipe, sample_count, &timing, 1, link_timing);
    assert!(budget.margin_ms.is_finite());
}

#[test]
fn a_mutated_file_is_either_rejected_or_usable() {
    const SEED_COUNT: u64 = 2_000;
    let recipe = Recipe::parse(RECIPE_TOML, "recipe.toml".as_ref()).unwrap();
    let mut valid_count = 0;
    for seed in 0..SEED_COUNT {
        let mut rng = fastrand::Rng::with_seed(seed);
        let layers = create_mutated_layers(&mut rng);
        let layers: Vec<_> = layers.iter().map(String::as_str).collect();
        let sample_count = rng.usize(1..=640);
        let parse_and_use = || {
            let config = LineConfig::from_layers(&layers, "/plant/line.toml".as_ref()).ok()?;
            derive_all_settings(&config, &recipe, sample_count);
            if let Some(second_config) = config.build_second_camera_config() {
                derive_all_settings(&second_config, &recipe, sample_count);
            }
            Some(())
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(parse_and_use));
        let outcome = outcome.unwrap_or_else(|_| panic!("seed {seed} panicked: {layers:#?}"));
        valid_count += u64::from(outcome.is_some());
    }
    assert!((SEED_COUNT / 10..SEED_COUNT * 9 / 10).contains(&valid_count), "{valid_count} valid");
}
