//! Belt tracking and blast timing, checked against the simulator's air pulses.

use seedsort_core::recipe::Outlet;
use seedsort_core::sorting::SortOutcome;
use seedsort_core::units::to_f64;
use seedsort_supervisor::{State, StopCode};

use crate::support::simulation::{Signals, Simulation, SimulationResult, get_stop_code};

const ENCODER: &str = "belt.encoder.counts_per_mm = 20\n";
const STOP_AND_GO: &str = "simulator.ramps = [{at_s = 1.5, over_s = 0.3, to_mm_s = 0}, {at_s = 3, over_s = 0.3, to_mm_s = 500}]\n";
const SLOTS: &str = "belt.slots = {lanes = 8, lane_pixels = 40, pitch_mm = 20, pulse = true}\nejector.valves = 8\n\
                       simulator.pockets = {lanes = 8, pitch_mm = 20}\nsimulator.valves = 8\n";

/// Returns the distance from each bad kernel's centre to the nearest pulse centre, ascending.
fn compute_aim_errors_mm(outcome: &SimulationResult) -> Vec<f64> {
    let compute_error_mm = |seed: &seedsort_devices::simulator::Seed| {
        let lane_pulses = outcome
            .trace
            .air_pulses
            .iter()
            .filter(|air_pulse| air_pulse.across_mm.contains(&seed.across_mm));
        lane_pulses
            .map(|air_pulse| {
                (air_pulse.along_mm.start.midpoint(air_pulse.along_mm.end) - seed.along_mm).abs()
            })
            .fold(f64::MAX, f64::min)
    };
    let mut errors: Vec<_> = outcome
        .trace
        .seeds
        .iter()
        .filter(|(seed, _)| seed.is_bad)
        .map(|(seed, _)| compute_error_mm(seed))
        .collect();
    errors.sort_by(f64::total_cmp);
    errors
}

/// Ramps repeatedly between 3 m/s and 0.3 m/s at up to 5.4 m/s2, with encoder jitter, line
/// delivery delay and 15 ms of flight time.
fn assert_aim_error_below_1_mm(seconds: u32, seed: u64) {
    let format_ramps = |cycle: u32| {
        format!(
            "{{at_s = {}.5, over_s = 0.5, to_mm_s = 300}}, {{at_s = {}.2, over_s = 0.5, to_mm_s = 3000}}",
            2 * cycle,
            2 * cycle + 1
        )
    };
    let ramps: Vec<_> = (0..seconds / 2).map(format_ramps).collect();
    let outcome = Simulation::new(
        seconds.into(),
        &format!(
            "{ENCODER}camera.lines_per_second = 6000\nbelt.speed_mm_s = 3000\nbelt.flight_ms = 15\n[simulator]\n\
             seed = {seed}\nspeed_mm_s = 3000\nflight_ms = 15\nkernels_per_second = 500\nbad_share = 0.5\ngap_mm = 8\n\
             ramps = [{}]\nfaults = {{encoder_jitter_mm = 0.05, line_delay_ms = 3, clock_drift_ppm = 80}}",
            ramps.join(", ")
        ),
    )
    .run();
    let (counters, ground_truth) = (outcome.summary.counters, outcome.ground_truth);
    assert_eq!(
        (counters.kernels, counters.rejected, counters.missed),
        (
            ground_truth.bad + ground_truth.good,
            ground_truth.bad_removed + ground_truth.good_lost,
            0
        )
    );
    // A misclassified bad kernel gets no blast, so it also counts as an aim error.
    let errors = compute_aim_errors_mm(&outcome);
    let quantile_mm = |per_mille: usize| errors[(errors.len() - 1) * per_mille / 1000];
    println!(
        "{} blasts: median {:.2} mm, 99.9% {:.2} mm",
        errors.len(),
        quantile_mm(500),
        quantile_mm(999)
    );
    assert!(errors.len() > 100 * seconds as usize && quantile_mm(999) < 1.0);
}

#[test]
fn blasts_are_centred_through_ramps_at_3_m_s() {
    assert_aim_error_below_1_mm(8, 0);
}

#[test]
#[ignore = "long: .ci/full runs it"]
fn blasts_are_centred_for_100_seconds() {
    assert_aim_error_below_1_mm(100, 1);
}

#[test]
fn a_belt_stop_counts_no_kernel_twice_and_leaves_no_valve_open() {
    let overrides = format!(
        "{ENCODER}{STOP_AND_GO}simulator.bad_share = 0.8\nsimulator.gap_mm = 6\nsimulator.faults.encoder_jitter_mm = 0.1"
    );
    let outcome = Simulation::new(5.0, &overrides).run();
    outcome.assert_sorted();
    let air_pulses = &outcome.trace.air_pulses;
    assert!(
        air_pulses.iter().any(|air_pulse| air_pulse.interval_s.contains(&1.8)),
        "no blast was active when the belt stopped"
    );
    assert!(
        !air_pulses
            .iter()
            .any(|air_pulse| air_pulse.interval_s.start < 2.99 && air_pulse.interval_s.end > 2.0)
    );
    let status = outcome.get_status_at(2.5);
    assert_eq!(
        (status.state, get_stop_code(status)),
        (State::Suspended, Some(StopCode::BeltStopped))
    );
    assert!(!outcome.get_signals_at(2.5).feed && outcome.get_signals_at(3.5).feed);
}

#[test]
fn timed_tracking_counts_the_loaded_belt_as_unsorted_after_a_stop() {
    let outcome =
        Simulation::new(6.0, &format!("interlocks.belt_running = true\n{STOP_AND_GO}")).run();
    let (counters, ground_truth) = (outcome.summary.counters, outcome.ground_truth);
    assert!(
        counters.missed > 0
            && counters.unsorted_mm >= 150.0
            && counters.kernels <= ground_truth.bad + ground_truth.good,
        "{counters:?}"
    );
    assert_eq!(
        (outcome.get_signals_at(1.4), outcome.get_signals_at(2.5), outcome.get_signals_at(4.5)),
        (Signals::BOTH_ON, Signals::BOTH_OFF, Signals::BOTH_ON)
    );
    let resume_position_mm = outcome.belt.position_mm_at(3.4);
    assert!(
        outcome
            .trace
            .seeds
            .iter()
            .all(|(seed, bar)| !seed.is_bad || bar.is_some() || seed.along_mm < resume_position_mm)
    );
}

#[test]
fn slot_pulse_tracking_follows_speed_drift_and_deceleration() {
    let slowdown =
        "simulator.speed_mm_s = 470\nsimulator.ramps = [{at_s = 1, over_s = 2, to_mm_s = 250}]\n";
    for encoder in ["", ENCODER] {
        let outcome = Simulation::new(5.0, &format!("{SLOTS}{slowdown}{encoder}")).run();
        outcome.assert_sorted();
        assert!(*compute_aim_errors_mm(&outcome).last().unwrap() < 2.0);
        // Each kernel is centred in its slot, so the tracked slot index must differ from the
        // simulator's by a constant.
        let offset = |(seed, _): &(seedsort_devices::simulator::Seed, _)| {
            to_f64(outcome.get_seed_records(seed).next().unwrap().slot_index.unwrap().slot)
                - (seed.along_mm / 20.0).floor()
        };
        assert!(
            outcome.trace.seeds.iter().all(|seed| offset(seed) == offset(&outcome.trace.seeds[0]))
        );
    }
    let without_pulse =
        Simulation::new(5.0, &format!("{}{slowdown}", SLOTS.replace("true", "false")))
            .run()
            .ground_truth;
    assert!(without_pulse.bad_removed * 2 < without_pulse.bad, "{without_pulse:?}");
}

#[test]
fn a_stop_with_slot_pulses_causes_no_double_count_or_false_reject() {
    let outcome = Simulation::new(6.0, &format!("{SLOTS}{STOP_AND_GO}simulator.bad_share = 0.3"))
        .run_with_operator(|controller, status| {
            if matches!(status.state, State::Holding | State::Held) {
                controller.send_command(seedsort_supervisor::Command::Start).unwrap();
            }
        });
    for (seed, bar) in &outcome.trace.seeds {
        let sort_outcomes: Vec<_> =
            outcome.get_seed_records(seed).map(|record| record.outcome).collect();
        assert!(
            sort_outcomes.len() <= 1
                && (!seed.is_bad
                    || bar.is_some()
                    || sort_outcomes
                        .iter()
                        .all(|&sort_outcome| sort_outcome == SortOutcome::Missed)),
            "{seed:?} {sort_outcomes:?}"
        );
    }
    assert!(
        !outcome
            .trace
            .air_pulses
            .iter()
            .any(|air_pulse| air_pulse.interval_s.start < 2.99 && air_pulse.interval_s.end > 2.0)
    );
    assert!(
        outcome.summary.counters.unsorted_mm > 0.0
            && outcome.get_signals_at(5.0) == Signals::BOTH_ON
    );
}

#[test]
fn blast_timing_compensates_for_per_valve_delay_and_flight_time() {
    let delays = format!("{:?}", (0..32).map(|valve| 2 + valve % 3 * 14).collect::<Vec<_>>());
    let simulator_config = format!(
        "simulator.valve_delays_ms = {delays}\nsimulator.flight_ms = 12\nsimulator.gap_mm = 8\n"
    );
    for tracking in ["", ENCODER] {
        let outcome = Simulation::new(
            3.0,
            &format!("{simulator_config}{tracking}ejector.valve_delays_ms = {delays}\nbelt.flight_ms = 12"),
        )
        .run();
        outcome.assert_sorted();
        assert!(*compute_aim_errors_mm(&outcome).last().unwrap() < 1.0);
    }
    assert!(
        *compute_aim_errors_mm(&Simulation::new(3.0, &simulator_config).run()).last().unwrap()
            > 5.0
    );
}

#[test]
fn a_wider_blast_compensates_for_scatter() {
    let measure_removed_fraction = |blast_profile: &str| {
        let ground_truth =
            Simulation::new(8.0, &format!("simulator.scatter_mm = 3\n{blast_profile}"))
                .run()
                .ground_truth;
        to_f64(ground_truth.bad_removed) / to_f64(ground_truth.bad)
    };
    assert!(measure_removed_fraction("") < 0.95);
    assert!(
        measure_removed_fraction("[ejector]\nlead_mm = 5\ntrail_mm = 5\nneighbour_valves = 1")
            > 0.99
    );
}

#[test]
fn three_outlets_reject_and_grade_in_one_pass() {
    let nozzle_bars = "belt.camera_to_grade_nozzles_mm = [180, 210]\nsimulator.camera_to_grade_nozzles_mm = [180, 210]\nsimulator.gap_mm = 8";
    let build_grade = |threshold| Outlet {
        classes: vec!["mouldy".into()],
        threshold: Some(threshold),
        below: None,
        above: None,
    };
    let outcome = Simulation::with_recipe(4.0, nozzle_bars, |recipe| {
        recipe.decision.grades = vec![build_grade(0.003), build_grade(0.001)]
    })
    .run();
    outcome.assert_sorted();
    assert!(
        outcome.summary.counters.outlets.iter().all(|&count| count > 20),
        "{:?}",
        outcome.summary.counters
    );
    for (seed, bar) in &outcome.trace.seeds {
        assert_eq!(
            outcome.get_seed_records(seed).next().unwrap().ejection.map(|ejection| ejection.outlet),
            *bar
        );
    }
}
