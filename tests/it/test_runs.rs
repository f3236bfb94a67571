//! Samples, lane tests and the sensitivity, in virtual time.

use seedsort_core::recipe::{Decision, Sensitivity};
use seedsort_supervisor::{Command, HistoryEvent, State, Switch};

use crate::support::simulation::{Schedule, Simulation, SimulationResult};

/// Sends `commands` immediately to a stopped line whose seed is all bad. Each must succeed.
fn simulate_test_run(
    overrides: &str,
    commands: &[Command],
) -> (SimulationResult, Vec<HistoryEvent>) {
    let overrides = format!("start = 'command'\nsimulator.bad_share = 1.0\n{overrides}");
    let (mut commands, mut events) = (commands.iter(), Vec::new());
    let simulation = Simulation::with_recipe(6.0, &overrides, |recipe| {
        recipe.decision.max_reject_rate = Some(0.5)
    });
    let outcome = simulation.run_with_operator(|controller, status| {
        commands.by_ref().for_each(|command| controller.send_command(command.clone()).unwrap());
        events.extend(controller.take_history_events());
        if status.test_run.is_some() {
            for command in [
                Command::Start,
                Command::Lot { name: "x".into() },
                Command::Sensitivity { value: 9 },
            ] {
                assert!(
                    controller.send_command(command).unwrap_err().cause().contains("under way")
                );
            }
        }
    });
    let last = outcome.statuses.last().unwrap();
    assert_eq!(
        (last.state, last.test_run, last.lot.counters.kernels, last.lot.dry),
        (State::Stopped, None, 0, false)
    );
    assert!(outcome.trace.signals.iter().all(|(_, outputs)| !outputs.product_ok));
    assert!(outcome.statuses.iter().all(|status| status.alarms.is_empty()));
    (outcome, events)
}

#[test]
fn a_sample_feeds_for_its_duration_without_air_or_lot_counts() {
    let (outcome, _) = simulate_test_run(
        "",
        &[Command::Sample { product: "maize".into(), class: "bad".into(), seconds: 3.0 }],
    );
    assert!(
        outcome.trace.air_pulses.is_empty() && outcome.ground_truth.bad > 400,
        "{:?}",
        outcome.ground_truth
    );
    assert_eq!(outcome.summary.counters.kernels, outcome.ground_truth.bad);
    assert_eq!([2.9, 3.4].map(|seconds| outcome.get_signals_at(seconds).feed), [true, false]);
}

#[test]
fn a_lane_test_counts_the_rejects_of_each_lane() {
    let commands =
        [Command::Maintenance { switch: Switch::On }, Command::LaneTest { seconds: 3.0 }];
    let (outcome, events) = simulate_test_run("simulator.kernels_per_second = 60", &commands);
    let [HistoryEvent::LaneTest { lanes, is_complete: true, .. }] = &events[..] else {
        panic!("{events:?}")
    };
    assert!(outcome.ground_truth.bad_removed > 100);
    assert_eq!(
        lanes.0.iter().map(|lane| lane.rejected).sum::<u64>(),
        outcome.ground_truth.bad_removed
    );
}

#[test]
fn a_suspended_lane_test_ends_and_does_not_resume() {
    let commands =
        [Command::Maintenance { switch: Switch::On }, Command::LaneTest { seconds: 4.0 }];
    let (outcome, events) = simulate_test_run(
        "interlocks.bin_full = true\nsimulator.faults.bin_full_s = [[1.0, 2.0]]",
        &commands,
    );
    assert!(
        matches!(events[..], [HistoryEvent::LaneTest { is_complete: false, .. }]),
        "{events:?}"
    );
    assert_eq!([0.9, 2.5].map(|seconds| outcome.get_signals_at(seconds).feed), [true, false]);
}

/// Interrupts a test run of bad seed after 1 s, with a loaded belt.
fn interrupt_test_run(
    commands: &[Command],
    interruption: &Command,
) -> (SimulationResult, Vec<HistoryEvent>) {
    let mut commands =
        Schedule::new(commands.iter().map(|command| (0.0, command)).chain([(1.0, interruption)]));
    let mut events = Vec::new();
    let simulation = Simulation::new(4.0, "start = 'command'\nsimulator.bad_share = 1.0");
    let outcome = simulation.run_with_operator(|operator, status| {
        while let Some(command) = commands.pop_due(status.seconds) {
            operator.send_command(command.clone()).unwrap();
        }
        events.extend(operator.take_history_events());
    });
    let last = outcome.statuses.last().unwrap();
    assert!(last.total.kernels > 100);
    assert_eq!((last.lot.counters.kernels, last.lot.counters.unsorted_mm), (0, 0.0));
    assert_eq!(
        [0.9, 1.1, 2.0].map(|seconds| outcome.get_signals_at(seconds).feed),
        [true, false, false]
    );
    (outcome, events)
}

#[test]
fn an_interrupted_test_run_stops_the_feeder_and_adds_nothing_to_the_lot() {
    let lane_test =
        [Command::Maintenance { switch: Switch::On }, Command::LaneTest { seconds: 3.0 }];
    for interruption in [Command::Abort, Command::Maintenance { switch: Switch::Off }] {
        let (_, events) = interrupt_test_run(&lane_test, &interruption);
        assert!(
            matches!(events[..], [HistoryEvent::LaneTest { is_complete: false, .. }]),
            "{events:?}"
        );
    }
    let sample = Command::Sample { product: "maize".into(), class: "bad".into(), seconds: 3.0 };
    interrupt_test_run(&[sample], &Command::Abort);
}

#[test]
fn test_runs_are_rejected_while_the_line_is_sorting() {
    let mut refusal_count = 0;
    Simulation::new(1.0, "").run_with_operator(|controller, status| {
        if status.state != State::Execute {
            return;
        }
        let sample = Command::Sample { product: "a".into(), class: "b".into(), seconds: 1.0 };
        for (command, cause) in [
            (sample, "cannot record a sample"),
            (Command::LaneTest { seconds: 1.0 }, "maintenance"),
        ] {
            assert!(controller.send_command(command).unwrap_err().cause().contains(cause));
            refusal_count += 1;
        }
    });
    assert!(refusal_count > 0, "the line never reached Execute");
}

#[test]
fn higher_sensitivity_rejects_more_and_50_keeps_the_recipe_threshold() {
    let apply_sensitivity =
        |value, decision: &Decision| Sensitivity::new(value).unwrap().adjust_decision(decision);
    let classes = Decision { threshold: Some(0.3), ..Decision::default() };
    let thresholds =
        [0, 25, 50, 75, 100].map(|value| apply_sensitivity(value, &classes).threshold.unwrap());
    assert!(
        thresholds.is_sorted_by(|a, b| a > b) && thresholds[2] == 0.3 && thresholds[0] < 1.0,
        "{thresholds:?}"
    );
    let values = Decision { below: Some(4.0), above: Some(6.0), ..Decision::default() };
    let limits = [0, 100]
        .map(|value| apply_sensitivity(value, &values))
        .map(|decision| [decision.below, decision.above].map(Option::unwrap));
    crate::support::assert_close(limits.as_flattened(), &[3.1, 6.9, 4.9, 5.1], 1e-9, "limits");
    assert!(Sensitivity::new(101).is_err());
}
