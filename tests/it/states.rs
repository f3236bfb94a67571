//! States, interlocks and commands, in virtual time.

use seedsort_supervisor::{Command, State, StopCode, Switch};

use crate::support::simulation::{Schedule, Signals, Simulation, SimulationResult};

/// Sends each `(time_s, command, expected_error)` at its time. An empty `expected_error` means that
/// the command must succeed.
fn run_script(simulation: Simulation, steps: &[(f64, Command, &str)]) -> SimulationResult {
    let mut steps = Schedule::new(steps.iter().map(|step @ (time_s, ..)| (*time_s, step)));
    let outcome = simulation.run_with_operator(|controller, status| {
        while let Some((time_s, command, expected_error)) = steps.pop_due(status.seconds) {
            match controller.send_command(command.clone()) {
                Ok(()) => {
                    assert!(expected_error.is_empty(), "{command:?} at {time_s} s did not fail")
                }
                Err(error) => assert!(
                    !expected_error.is_empty() && error.to_string().contains(expected_error),
                    "{command:?} at {time_s} s: {error}"
                ),
            }
        }
    });
    assert!(steps.is_empty());
    outcome
}

fn list_states(outcome: &SimulationResult) -> Vec<State> {
    let mut states: Vec<_> = outcome
        .statuses
        .iter()
        .map(|status| status.state)
        .filter(|&state| state != State::Starting)
        .collect();
    states.dedup();
    states
}

fn has_air_pulse_between(outcome: &SimulationResult, start_s: f64, end_s: f64) -> bool {
    outcome
        .trace
        .air_pulses
        .iter()
        .any(|air_pulse| air_pulse.interval_s.end > start_s && air_pulse.interval_s.start < end_s)
}

fn build_lot_command(name: &str) -> Command {
    Command::Lot { name: name.to_owned() }
}

#[test]
fn the_line_waits_for_start_and_stop_drains_the_belt() {
    let steps = [
        (0.5, Command::Reset, ""),
        (1.0, Command::Start, ""),
        (3.0, Command::Stop, ""),
        (3.1, Command::Start, "stopping"),
    ];
    let outcome = run_script(Simulation::new(4.0, "start = 'command'"), &steps);
    outcome.assert_sorted();
    assert_eq!(
        list_states(&outcome),
        [State::Stopped, State::Idle, State::Execute, State::Stopping, State::Stopped]
    );
    let signals = [0.9, 1.2, 2.0, 3.2, 4.0].map(|seconds| outcome.get_signals_at(seconds));
    assert_eq!(
        signals,
        [
            Signals::BOTH_OFF,
            Signals::FEED_ONLY,
            Signals::BOTH_ON,
            Signals::PRODUCT_OK_ONLY,
            Signals::BOTH_OFF
        ]
    );
    assert_eq!(outcome.summary.counters.unsorted_mm, 0.0);
}

#[test]
fn a_fault_latches_and_sorting_resumes_only_on_command() {
    for (overrides, stop_code, expected_error) in [
        (
            "interlocks.air_pressure = true\nsimulator.faults.no_air_s = [[1, 2.5]]",
            StopCode::AirPressure,
            "pressure",
        ),
        (
            "interlocks.lamp = true\nsimulator.faults.lamp_off_s = [[1, 2.5]]",
            StopCode::Lamp,
            "lamp",
        ),
        ("simulator.faults.link_down_s = [[0.93, 2.5]]", StopCode::Link, "not answered"),
        ("simulator.faults.reboots_s = [1]", StopCode::Link, ""),
    ] {
        let steps = [
            (2.0, Command::Start, "latched"),
            (2.1, Command::Clear, expected_error),
            (3.0, Command::Clear, ""),
            (3.5, Command::Start, ""),
        ];
        let outcome = run_script(Simulation::new(5.0, overrides), &steps);
        assert_eq!(
            list_states(&outcome),
            [
                State::Execute,
                State::Aborted,
                State::Stopped,
                State::Execute,
                State::Completing,
                State::Complete
            ]
        );
        assert_eq!(
            (
                outcome.get_stop_code_at(1.5),
                outcome.get_signals_at(1.02),
                outcome.get_signals_at(3.4)
            ),
            (Some(stop_code), Signals::BOTH_OFF, Signals::BOTH_OFF)
        );
        assert!(
            !has_air_pulse_between(&outcome, 1.02, 3.5)
                && has_air_pulse_between(&outcome, 3.5, 5.0),
            "{stop_code:?}"
        );
        let counters = outcome.summary.counters;
        assert!(
            counters.missed > 0 && (250.0..400.0).contains(&counters.unsorted_mm),
            "{counters:?}"
        );
    }
}

#[test]
fn a_camera_timeout_or_belt_overspeed_is_a_fault() {
    let overspeed = "belt.encoder.counts_per_mm = 20\nsimulator.ramps = [{at_s = 1, over_s = 0.2, to_mm_s = 700}]";
    for (overrides, stop_code) in [
        ("simulator.faults.lines_lost_s = [[1, 2.5]]", StopCode::Camera),
        (overspeed, StopCode::Overspeed),
    ] {
        let outcome = Simulation::new(4.0, overrides).run();
        assert_eq!(
            (outcome.get_status_at(3.5).state, outcome.get_stop_code_at(3.5)),
            (State::Aborted, Some(stop_code))
        );
        assert!(outcome.summary.fault.is_some() && !has_air_pulse_between(&outcome, 2.1, 9.0));
    }
}

#[test]
fn a_full_bin_suspends_the_feed_until_it_is_emptied() {
    let outcome = Simulation::new(
        4.0,
        "interlocks.bin_full = true\nsimulator.faults.bin_full_s = [[1, 2.5]]",
    )
    .run();
    outcome.assert_sorted();
    assert_eq!(
        list_states(&outcome)[..4],
        [State::Execute, State::Suspending, State::Suspended, State::Execute]
    );
    assert_eq!(
        (outcome.get_stop_code_at(2.0), outcome.get_signals_at(2.0)),
        (Some(StopCode::BinFull), Signals::PRODUCT_OK_ONLY)
    );
}

#[test]
fn excessive_rejects_uncertainty_misses_or_lost_lines_hold_the_feed() {
    for (overrides, limit, stop_code) in [
        ("simulator.bad_share = 0.6", Some(0.3), StopCode::RejectRate),
        ("simulator.faults.model_stalled_s = [[0.5, 9]]", None, StopCode::Doubt),
        ("[ejector]\nduty_limit = 0.01\nduty_burst_ms = 5", None, StopCode::Misses),
        ("simulator.faults.lines_lost_s = [[1, 1.6]]", None, StopCode::UnseenBelt),
    ] {
        let outcome = Simulation::with_recipe(4.0, overrides, |recipe| {
            recipe.decision.max_reject_rate = limit
        })
        .run();
        assert_eq!(
            (outcome.get_status_at(3.5).state, outcome.get_stop_code_at(3.5)),
            (State::Held, Some(stop_code))
        );
        assert!(!outcome.get_signals_at(2.5).feed);
    }
    let below_limit =
        Simulation::with_recipe(4.0, "", |recipe| recipe.decision.max_reject_rate = Some(0.3))
            .run();
    assert_eq!(below_limit.get_status_at(3.5).state, State::Execute);
}

#[test]
fn a_lot_changes_only_on_an_empty_belt_and_has_separate_counts() {
    let steps = [
        (1.0, build_lot_command("early"), "seed is on the belt"),
        (1.5, Command::Hold, ""),
        (1.6, build_lot_command("early"), "seed is on the belt"),
        (2.5, build_lot_command(&"x".repeat(33)), "32"),
        (2.5, build_lot_command("B 7"), ""),
        (2.6, Command::Start, ""),
    ];
    let outcome = run_script(Simulation::new(4.5, ""), &steps);
    outcome.assert_sorted();
    let (first, last) = (&outcome.get_status_at(2.45).lot, &outcome.statuses.last().unwrap().lot);
    assert!(last.name == "B 7" && first.counters.kernels > 100 && last.counters.kernels > 100);
    assert_eq!(first.counters.kernels + last.counters.kernels, outcome.summary.counters.kernels);
}

#[test]
fn a_dry_run_counts_without_air_and_never_sets_product_ok() {
    let off = Command::DryRun { switch: Switch::Off };
    let (dry_run, normal) = (
        run_script(Simulation::new(2.0, "dry_run = true"), &[(1.0, off, "execute")]),
        Simulation::new(2.0, "").run(),
    );
    assert_eq!(dry_run.summary.counters, normal.summary.counters);
    assert!(
        dry_run.trace.air_pulses.is_empty()
            && !dry_run.summary.air
            && normal.summary.air
            && dry_run.get_status_at(1.5).lot.dry
    );
    assert_eq!(dry_run.get_signals_at(1.5), Signals::FEED_ONLY);
}

#[test]
fn maintenance_stops_the_feed_allows_valve_tests_and_times_out() {
    let valve = |valve| Command::Valve { valve, ms: 50 };
    let steps = [
        (0.9, valve(3), "only in maintenance"),
        (1.0, Command::Maintenance { switch: Switch::On }, ""),
        (1.1, valve(3), "stopping"),
        (2.0, valve(32), "between 0 and 31"),
        (2.0, Command::Start, "maintenance"),
        (2.5, valve(3), ""),
        (3.1, valve(3), "only in maintenance"),
    ];
    let outcome = run_script(Simulation::new(4.0, "maintenance_s = 2"), &steps);
    let test_pulses: Vec<_> = outcome
        .trace
        .air_pulses
        .iter()
        .filter(|air_pulse| air_pulse.interval_s.start > 2.0)
        .collect();
    assert!(
        matches!(test_pulses[..], [air_pulse] if air_pulse.valve == 3 && (air_pulse.interval_s.end - air_pulse.interval_s.start - 0.05).abs() < 0.005),
        "{test_pulses:?}"
    );
    assert!(
        !outcome.get_signals_at(1.05).feed
            && outcome.get_status_at(3.5).state == State::Stopped
            && !outcome.get_status_at(3.5).maintenance
    );
    let count_openings = |valve| {
        outcome.trace.air_pulses.iter().filter(|air_pulse| air_pulse.valve == valve).count() as u64
    };
    assert_eq!(
        outcome.statuses.last().unwrap().valve_cycles,
        (0..32).map(count_openings).collect::<Vec<_>>()
    );
}
