//! The silent failures of `docs/failure-modes.md`, and normal conditions that must not trip.

use seedsort_core::recipe::Recipe;
use seedsort_core::units::to_f64;
use seedsort_devices::simulator::GroundTruth;
use seedsort_inference::Model;
use seedsort_io::recipe_file::load_recipe;
use seedsort_runtime::{LineConfig, Sorter};
use seedsort_supervisor::{Command, State, StopCode};

use crate::support::belt::{BAD_SPECTRUM, SyntheticBelt};
use crate::support::simulation::{
    DEMO_RECIPE, Signals, Simulation, SimulationResult, get_stop_code,
};
use crate::support::{TestWorkspace, external_tools, to_number};

const ENCODER: &str = "belt.encoder.counts_per_mm = 20";

fn run_with_threshold_recipe(seconds: f64, overrides: &str) -> SimulationResult {
    Simulation::new(seconds, overrides).run()
}

fn run_with_demo_recipe(seconds: f64, overrides: &str) -> SimulationResult {
    Simulation::with_trained_recipe(seconds, overrides, DEMO_RECIPE.as_ref()).run()
}

fn create_sorter(workspace: &TestWorkspace) -> Sorter {
    let line = LineConfig::load(&workspace.path("line.toml")).unwrap();
    let recipe = load_recipe(&line.recipe_path.clone().unwrap()).unwrap();
    Sorter::new(&line, &recipe, Model::load(&recipe, None).unwrap(), None).unwrap()
}

/// The feed must turn off permanently within 3 s of `onset_s`, when the failure reaches the
/// camera, and `product_ok` must be off while any belt fed after `onset_s` is at the nozzles.
#[track_caller]
fn assert_fails_closed(outcome: &SimulationResult, onset_s: f64, expected: StopCode) -> String {
    let status = outcome.get_status_at(onset_s + 3.0);
    assert_eq!(get_stop_code(status), Some(expected), "{status}");
    let signals = &outcome.trace.signals;
    let feed_off_s = signals.windows(2).rfind(|pair| pair[0].1.feed).unwrap()[1].0;
    assert!(feed_off_s < onset_s + 3.0, "the feed ran until {feed_off_s} s");

    let from_s = outcome.get_nozzle_time(outcome.belt.position_mm_at(onset_s));
    let last_seed_mm = outcome.trace.seeds.last().unwrap().0.along_mm;
    let to_s = outcome.get_nozzle_time(last_seed_mm);
    let turns_on = |(seconds, outputs): &(f64, firmware_interface::Outputs)| {
        (from_s..to_s).contains(seconds) && outputs.product_ok
    };
    assert!(
        !outcome.get_signals_at(from_s).product_ok && !signals.iter().any(turns_on),
        "{signals:?}"
    );
    status.stop_reason.as_ref().unwrap().to_string()
}

#[test]
fn a_lamp_that_fails_or_fades_is_a_fault_with_either_kind_of_recipe() {
    for fault in ["lamp_off_s = [[2, 1000]]", "lamp_fade = {at_s = 2, over_s = 0.01, to = 0.25}"] {
        for run in [run_with_threshold_recipe, run_with_demo_recipe] {
            let outcome = run(6.0, &format!("simulator.faults.{fault}"));
            assert_fails_closed(&outcome, 2.0, StopCode::Lamp);
            assert_eq!(outcome.get_signals_at(1.9), Signals::BOTH_ON);
            assert!(
                outcome.summary.counters.unsorted_mm > 150.0 && outcome.ground_truth.good_lost < 5
            );
        }
    }
}

#[test]
fn a_lamp_that_is_off_or_dim_from_the_start_is_a_fault() {
    for (run, fault, expected) in [
        (
            run_with_threshold_recipe as fn(f64, &str) -> SimulationResult,
            "lamp_off_s = [[0, 9]]",
            StopCode::NoImage,
        ),
        (
            run_with_threshold_recipe,
            "lamp_fade = {at_s = 0, over_s = 0.001, to = 0.25}",
            StopCode::BlindZone,
        ),
        (run_with_demo_recipe, "lamp_off_s = [[0.001, 9]]", StopCode::Lamp),
    ] {
        let outcome = run(4.0, &format!("simulator.faults.{fault}"));
        let status = outcome.get_status_at(3.0);
        assert_eq!((status.state, get_stop_code(status)), (State::Aborted, Some(expected)));
        assert!(outcome.trace.signals.iter().all(|(_, outputs)| !outputs.product_ok));
    }
}

#[test]
fn a_lamp_fault_clears_only_after_illumination_returns() {
    let mut cleared_s = None;
    Simulation::new(5.0, "simulator.faults.lamp_off_s = [[1, 3]]").run_with_operator(
        |operator, status| {
            if status.state == State::Aborted && operator.send_command(Command::Clear).is_ok() {
                cleared_s.get_or_insert(status.seconds);
            }
        },
    );
    assert!((3.0..3.2).contains(&cleared_s.unwrap()), "{cleared_s:?}");
}

#[test]
fn a_dim_quarter_of_the_image_is_a_fault_that_names_its_pixels() {
    for at_s in [0.0, 2.0] {
        for run in [run_with_threshold_recipe, run_with_demo_recipe] {
            let zone = format!("{{at_s = {at_s}, pixels = [80, 159], to = 0.2}}");
            let outcome = run(6.0, &format!("simulator.faults.dim_zone = {zone}"));
            let message = assert_fails_closed(&outcome, at_s, StopCode::BlindZone);
            // Zones are about 15 pixels wide, and the last one is only half dim.
            let names_pixels = ["76 to 151", "76 to 166"].iter().any(|span| message.contains(span));
            assert!(names_pixels, "{message}");
        }
    }
}

#[test]
fn pixels_outside_the_belt_range_are_not_supervised() {
    let rail = "simulator.faults.dim_zone = {at_s = 0, pixels = [0, 19], to = 0}";
    let outcome = run_with_threshold_recipe(4.0, &format!("belt.pixels = [20, 319]\n{rail}"));
    assert_eq!(outcome.get_signals_at(3.0), Signals::BOTH_ON);
}

#[test]
fn a_belt_overload_holds_the_feed() {
    for run in [run_with_threshold_recipe, run_with_demo_recipe] {
        let outcome = run(4.0, "[simulator]\nkernels_per_second = 2000\ngap_mm = -3");
        assert_fails_closed(&outcome, 0.3, StopCode::Overload);
        assert_eq!(outcome.summary.hold.map(|hold| hold.code), Some(StopCode::Overload));
        assert!(outcome.ground_truth.good_lost < 1_000, "{:?}", outcome.ground_truth);
    }
}

#[test]
fn an_object_that_stays_in_view_holds_the_feed() {
    let simulation = Simulation::new(5.0, "");
    let process_model = simulation.sorter.process_model.clone().unwrap();
    let outcome = simulation.run_with_operator(|_, status| {
        process_model.lock().card_mm = (status.seconds >= 1.0).then_some(50.0..52.0);
    });
    let message = assert_fails_closed(&outcome, 1.0, StopCode::Obstruction);
    assert!(message.contains("at pixel 10"), "{message}");
}

#[test]
fn a_frozen_camera_is_a_fault_and_a_brief_freeze_is_unsorted_belt() {
    let outcome = run_with_threshold_recipe(6.0, "simulator.faults.camera_frozen_s = [[2, 9]]");
    assert!(outcome.summary.counters.unsorted_mm > 1_000.0);
    let status = outcome.get_status_at(5.0);
    assert_eq!(
        (status.state, get_stop_code(status)),
        (State::Aborted, Some(StopCode::FrozenImage))
    );
    assert_eq!(
        [1.9, 2.05, 4.1].map(|seconds| outcome.get_signals_at(seconds).product_ok),
        [true, false, false]
    );

    let brief = run_with_threshold_recipe(4.0, "simulator.faults.camera_frozen_s = [[2, 2.04]]");
    assert!(
        (19.0..22.0).contains(&brief.summary.counters.unsorted_mm),
        "{:?}",
        brief.summary.counters
    );
    assert_eq!(
        [2.32, 3.0].map(|seconds| brief.get_signals_at(seconds)),
        [Signals::FEED_ONLY, Signals::BOTH_ON]
    );
}

#[test]
fn a_frozen_encoder_is_a_fault() {
    let frozen = format!("{ENCODER}\nsimulator.faults.encoder_frozen_s = [[2, 9]]");
    let outcome = run_with_threshold_recipe(6.0, &frozen);
    assert_fails_closed(&outcome, 2.0, StopCode::Encoder);
    assert_eq!(outcome.get_signals_at(2.15), Signals::BOTH_OFF);

    // With no kernels in view, only the belt-running input reveals the fault.
    let empty =
        format!("{frozen}\nsimulator.kernels_per_second = 0\ninterlocks.belt_running = true");
    let outcome = run_with_threshold_recipe(6.0, &empty);
    assert_eq!(outcome.get_stop_code_at(4.5), Some(StopCode::Encoder));
}

#[test]
fn failed_blasts_at_1_percent_defects_pass_at_most_15_bad_kernels() {
    for seed in 0..5 {
        let overrides = format!(
            "ejector.duty_limit = 0.01\nejector.duty_burst_ms = 1\n\
             [simulator]\nbad_share = 0.01\nseed = {seed}"
        );
        let outcome = run_with_threshold_recipe(20.0, &overrides);
        let GroundTruth { bad, bad_removed, .. } = outcome.ground_truth;
        assert_eq!(outcome.get_stop_code_at(19.0), Some(StopCode::Misses));
        assert!((1..=15).contains(&(bad - bad_removed)), "{:?}", outcome.ground_truth);
        for (seed, _) in
            outcome.trace.seeds.iter().filter(|(seed, bar)| seed.is_bad && bar.is_none())
        {
            assert!(
                !outcome.get_signals_at(outcome.get_nozzle_time(seed.along_mm) + 0.02).product_ok
            );
        }
    }
}

#[test]
fn undersized_kernels_counted_as_specks_hold_the_feed() {
    let wrong_scale = run_with_demo_recipe(4.0, "belt.pixel_mm = 0.05");
    assert_fails_closed(&wrong_scale, 0.2, StopCode::Undersized);
    // The empty belt after the hold is not counted.
    let seeds = &wrong_scale.trace.seeds;
    let fed_mm = seeds.last().unwrap().0.along_mm - seeds[0].0.along_mm;
    assert!((wrong_scale.summary.counters.unsorted_mm - fed_mm).abs() < 20.0);

    let undersized = run_with_threshold_recipe(6.0, "simulator.faults.undersized_s = [[2, 9]]");
    assert_fails_closed(&undersized, 2.2, StopCode::Undersized);

    let raise_limit_to_median = |recipe: &mut Recipe| recipe.segment.min_pixels = 240;
    let half = Simulation::with_recipe(4.0, "", raise_limit_to_median).run();
    assert_fails_closed(&half, 0.2, StopCode::Undersized);
}

#[test]
fn an_empty_hopper_suspends_the_line_until_the_feed_resumes() {
    let outcome = run_with_threshold_recipe(8.0, "simulator.faults.hopper_empty_s = [[2, 6]]");
    outcome.assert_sorted();
    let status = outcome.get_status_at(5.0);
    assert_eq!(
        (status.state, get_stop_code(status)),
        (State::Suspended, Some(StopCode::HopperEmpty))
    );
    assert_eq!(
        [5.0, 6.4].map(|seconds| outcome.get_signals_at(seconds)),
        [Signals::FEED_ONLY, Signals::BOTH_ON]
    );
    assert_eq!(outcome.get_status_at(6.4).state, State::Execute);
    assert!(outcome.statuses.iter().all(|status| status.alarms.is_empty()));
}

#[test]
fn repeated_empty_lines_are_a_fault_only_beyond_the_limit() {
    let run_capture = |line_count| {
        let workspace = SyntheticBelt::new(line_count, 40)
            .with_rectangle(5..12, 3..9, BAD_SPECTRUM)
            .to_workspace();
        let sorter = create_sorter(&workspace);
        sorter.run_in_virtual_time(&mut |_| Ok(()), &mut |_| {}).unwrap()
    };
    let healthy = run_capture(500);
    assert_eq!(
        (healthy.fault, healthy.counters.rejected, healthy.counters.unsorted_mm),
        (None, 1, 0.0)
    );
    assert!(run_capture(1_500).fault.unwrap().cause().contains("repeats old lines"));
}

#[test]
fn real_maize_sorts_under_supervision_with_product_ok_on() {
    let Some((shared, python)) =
        external_tools::find_shared_directory().zip(external_tools::find_python())
    else {
        return;
    };
    let slots = "[belt.slots]\nlanes = 7\nlane_pixels = 45\npitch_mm = 13.75";
    for (layout, family, valves, pixel_mm, section) in
        [("pockets", "pockets", 7, 0.25, slots), ("fx17 --lines 3000", "fx17", 64, 0.5, "")]
    {
        let workspace = python.create_maize_workspace(&shared, layout);
        let speed_mm_s = 500.0 * pixel_mm;
        let settings = format!(
            "recipe = 'recipes/{family}-cnn-atm'\nstart = 'auto'\n\
             [camera]\nkind = 'capture'\npath = 'lot'\nlines_per_second = 500\n\
             [belt]\nspeed_mm_s = {speed_mm_s}\npixel_mm = {pixel_mm}\ncamera_to_nozzles_mm = 100\n\
             [ejector]\nkind = 'simulator'\nvalves = {valves}\n{section}"
        );
        workspace.write("line.toml", settings);
        let sorter = create_sorter(&workspace);
        let mut statuses = Vec::new();
        let summary = sorter
            .run_in_virtual_time(&mut |_| Ok(()), &mut |controller| {
                statuses.push(controller.create_telemetry_batch().status);
            })
            .unwrap();
        let replayed = workspace.run_json("replay lot --config line.toml");
        assert_eq!(
            (summary.fault, summary.counters.missed, summary.counters.unsorted_mm),
            (None, 0, 0.0)
        );
        assert_eq!(to_f64(summary.counters.kernels), to_number(&replayed["kernels"]));
        let mut steady = statuses.iter().filter(|status| (1.5..4.0).contains(&status.seconds));
        let failure = steady.find(|status| status.state != State::Execute || !status.product_ok);
        assert!(failure.is_none(), "{layout}: {}", failure.unwrap());
    }
}

/// Runs a dense and a sparse feed through every normal disturbance, each for `cycle_count` minutes.
fn assert_no_false_trips(cycle_count: u32) {
    const CYCLE_S: f64 = 60.0;
    let starts = (0..cycle_count).map(|cycle| f64::from(cycle) * CYCLE_S);
    let empty_hopper: Vec<_> =
        starts.clone().map(|start_s| [start_s + 10.0, start_s + 17.0]).collect();
    let belt_stops = starts.flat_map(|start_s| [(start_s + 25.0, 0), (start_s + 29.0, 250)]);
    let ramps: Vec<_> = belt_stops
        .map(|(at_s, speed)| format!("{{at_s = {at_s}, over_s = 0.5, to_mm_s = {speed}}}"))
        .collect();
    for (seam_reflectance, feed) in
        [(0.4, "kernels_per_second = 520\ngap_mm = -1"), (0.01, "kernels_per_second = 40")]
    {
        let overrides = format!(
            "camera.lines_per_second = 250\nejector.valves = 16\nejector.duty_limit = 1\n\
             interlocks.belt_running = true\n\
             [belt]\nspeed_mm_s = 250\npixel_mm = 1\nencoder.counts_per_mm = 20\n\
             [simulator]\nspeed_mm_s = 250\npixel_mm = 1\npixels = 160\nvalves = 16\n{feed}\n\
             dust_fraction = 0.002\nramps = [{}]\n\
             seam = {{period_mm = 4000, length_mm = 10, reflectance = {seam_reflectance}}}\n\
             faults = {{hopper_empty_s = {empty_hopper:?}, encoder_jitter_mm = 0.05}}",
            ramps.join(", ")
        );
        let Simulation { sorter, .. } =
            Simulation::with_recipe(f64::from(cycle_count) * CYCLE_S, &overrides, |recipe| {
                *recipe = load_recipe(DEMO_RECIPE.as_ref()).unwrap();
                recipe.decision.max_reject_rate = None;
            });
        let process_model = sorter.process_model.clone().unwrap();
        process_model.lock().trace = None;
        let mut telemetry = None;
        let mut previous_second = u64::MAX;
        let mut stop_codes = Vec::new();
        let (mut feeding_count, mut product_ok_count) = (0_u32, 0_u32);
        let mut foreground_pixels = 0;
        let mut count_pixels = |record: seedsort_core::sorting::KernelRecord| {
            foreground_pixels += record.geometry.pixel_count;
            Ok(())
        };
        let summary = sorter.run_in_virtual_time(&mut count_pixels, &mut |controller| {
            let telemetry = telemetry.get_or_insert_with(|| controller.create_telemetry_batch());
            controller.write_telemetry_batch(telemetry);
            let status = &telemetry.status;
            let stop_code = get_stop_code(status);
            let is_normal =
                matches!(stop_code, None | Some(StopCode::HopperEmpty | StopCode::BeltStopped));
            assert!(is_normal, "at {} s with {feed}: {status}", status.seconds);
            if !stop_codes.contains(&stop_code) {
                stop_codes.push(stop_code);
            }
            feeding_count += u32::from(status.state == State::Execute);
            product_ok_count += u32::from(status.state == State::Execute && status.product_ok);
            let second: u64 = az::cast(status.seconds);
            if std::mem::replace(&mut previous_second, second) != second {
                match second % 60 {
                    0 => process_model.lock().fill_hopper(0.0).unwrap(),
                    20 => process_model.lock().fill_hopper(0.4).unwrap(),
                    40 => controller.handle_command(Command::Stop).unwrap(),
                    45 => controller.handle_command(Command::Start).unwrap(),
                    _ => {}
                }
            }
        });
        let summary = summary.unwrap();
        let fed_pixels = f64::from(cycle_count) * 43.0 * 250.0 * 160.0;
        let coverage = to_f64(foreground_pixels) / fed_pixels;
        let product_ok_fraction = f64::from(product_ok_count) / f64::from(feeding_count);
        println!(
            "{feed:?}: coverage {coverage:.2}, product_ok {product_ok_fraction:.3}\n{summary}"
        );
        assert_eq!((stop_codes.len(), summary.fault), (3, None));
        assert!(product_ok_fraction > 0.9);
        assert!(seam_reflectance < 0.1 || coverage >= 0.5, "the coverage is {coverage}");
    }
}

#[test]
fn normal_disturbances_raise_no_fault_and_no_hold() {
    assert_no_false_trips(2);
}

#[test]
#[ignore = "long: .ci/full runs it"]
fn normal_disturbances_raise_no_fault_and_no_hold_in_24_hours() {
    assert_no_false_trips(12 * 60);
}
