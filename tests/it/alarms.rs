//! Alarms in virtual time: each is raised by its condition, and none on a healthy line.

use std::time::Duration;

use seedsort_core::recipe::Decision;
use seedsort_core::sorting::{Lanes, SortCounters};
use seedsort_core::units::HostTime;
use seedsort_supervisor::{Alarm, AlarmKind, Command, Status, Trend};

use crate::support::simulation::{Schedule, Simulation, SimulationResult};

fn find_alarm(status: &Status, name: AlarmKind) -> Option<&Alarm> {
    status.alarms.iter().find(|alarm| alarm.name == name)
}

/// Returns each alarm kind that was raised, with the time of its first occurrence in seconds.
fn list_raised_alarms(outcome: &SimulationResult) -> Vec<(AlarmKind, f64)> {
    let mut raised_alarms = Vec::new();
    for alarm in outcome.statuses.iter().flat_map(|status| &status.alarms) {
        if !raised_alarms.iter().any(|(name, _)| *name == alarm.name) {
            raised_alarms.push((alarm.name, alarm.raised_s));
        }
    }
    raised_alarms
}

/// Applies each `(time_s, bad_fraction)` hopper change and each `(time_s, command)` at its time.
fn run_script(
    seconds: f64,
    hopper_changes: &[(f64, f64)],
    commands: &[(f64, Command)],
) -> SimulationResult {
    let simulation = Simulation::new(seconds, "");
    let process_model = simulation.sorter.process_model.clone().unwrap();
    let mut hopper_changes = Schedule::new(hopper_changes.iter().copied());
    let mut commands = Schedule::new(commands.iter().cloned());
    simulation.run_with_operator(|controller, status| {
        if let Some(bad_fraction) = hopper_changes.pop_due(status.seconds) {
            process_model.lock().fill_hopper(bad_fraction).unwrap();
        }
        if let Some(command) = commands.pop_due(status.seconds) {
            controller.send_command(command).unwrap();
        }
    })
}

#[test]
fn a_healthy_line_raises_no_alarm_and_learns_its_reject_rate_band() {
    for seed in 0..3 {
        let outcome = Simulation::new(40.0, &format!("simulator.seed = {seed}")).run();
        assert_eq!(list_raised_alarms(&outcome), []);
        let (early, late) =
            (&outcome.get_status_at(3.0).recent, &outcome.get_status_at(35.0).recent);
        let [low, high] = late.normal_reject_rate;
        assert!(
            early.learning
                && !late.learning
                && (0.03..0.1).contains(&low)
                && (0.2..0.3).contains(&high),
            "{late:?}"
        );
        assert!((120.0..200.0).contains(&late.kernels_per_second), "{late:?}");
        // The nozzles are 300 ms from the camera.
        assert!((100.0..300.0).contains(&late.margin_ms.unwrap()), "{late:?}");
    }
}

#[test]
fn a_reject_rate_alarm_is_delayed_and_latches_until_acknowledged() {
    let acknowledge = Command::Acknowledge { alarm: Some(AlarmKind::RejectRateHigh) };
    let outcome =
        run_script(75.0, &[(10.0, 0.4), (25.0, 0.15), (50.0, 0.0)], &[(48.0, acknowledge)]);
    let [(AlarmKind::RejectRateHigh, high_s), (AlarmKind::RejectRateLow, _)] =
        list_raised_alarms(&outcome)[..]
    else {
        panic!("{:?}", list_raised_alarms(&outcome))
    };
    let is_above_band =
        |status: &&Status| status.recent.reject_rate > Some(status.recent.normal_reject_rate[1]);
    assert!(high_s >= outcome.statuses.iter().find(is_above_band).unwrap().seconds + 5.0);
    let get_alarm_state = |seconds| {
        find_alarm(outcome.get_status_at(seconds), AlarmKind::RejectRateHigh)
            .map(|alarm| (alarm.active, alarm.acknowledged))
    };
    assert_eq!(
        [24.0, 47.0, 49.0].map(get_alarm_state),
        [Some((true, false)), Some((false, false)), None]
    );
}

#[test]
fn a_sensitivity_change_relearns_the_band_only_from_a_normal_rate() {
    let commands = [(25.0, Command::Sensitivity { value: 51 })];
    let abnormal = run_script(45.0, &[(10.0, 0.4)], &commands);
    let get_band = |seconds| abnormal.get_status_at(seconds).recent.normal_reject_rate;
    assert_eq!(get_band(24.0), get_band(44.0));
    let mut later =
        abnormal.statuses.iter().filter(|status| (24.0..44.0).contains(&status.seconds));
    assert!(later.all(|status| status.has_alarm(AlarmKind::RejectRateHigh)));

    let normal = run_script(27.0, &[], &commands);
    assert_eq!(
        [24.0, 26.0].map(|seconds| normal.get_status_at(seconds).recent.learning),
        [false, true]
    );
}

#[test]
fn an_active_fault_is_listed_before_an_alarm_that_has_cleared() {
    let commands =
        [(44.0, Command::Abort), (44.5, Command::Acknowledge { alarm: Some(AlarmKind::Fault) })];
    let outcome = run_script(46.0, &[(10.0, 0.4), (25.0, 0.15)], &commands);
    let alarms = outcome.get_status_at(45.0).alarms.iter().map(|alarm| (alarm.name, alarm.active));
    assert!(alarms.eq([(AlarmKind::Fault, true), (AlarmKind::RejectRateHigh, false)]));
}

#[test]
fn a_shelved_alarm_is_unshelved_after_its_timeout() {
    let shelve = Command::Shelve { alarm: AlarmKind::RejectRateHigh, minutes: 0.1 };
    let outcome = run_script(35.0, &[(10.0, 0.4)], &[(25.0, shelve)]);
    let get_alarm_state = |seconds| {
        let alarm = find_alarm(outcome.get_status_at(seconds), AlarmKind::RejectRateHigh).unwrap();
        (alarm.shelved_s.is_some(), alarm.acknowledged)
    };
    assert_eq!(
        [24.0, 26.0, 30.5, 31.5].map(get_alarm_state),
        [(false, false), (true, true), (true, true), (false, false)]
    );
}

#[test]
fn a_recipe_can_set_the_normal_reject_rate_band() {
    let outcome = Simulation::with_recipe(9.0, "", |recipe| {
        recipe.decision.normal_reject_rate = Some([0.3, 0.4])
    })
    .run();
    assert!(
        matches!(list_raised_alarms(&outcome)[..], [(AlarmKind::RejectRateLow, _)]),
        "{:?}",
        list_raised_alarms(&outcome)
    );
}

#[test]
fn each_injected_fault_raises_its_alarm() {
    for (overrides, expected) in [
        ("simulator.faults.lines_lost_s = [[1.0, 1.05]]", &[AlarmKind::LinesLost][..]),
        ("simulator.faults.link_down_s = [[1.0, 9.0]]", &[AlarmKind::Fault, AlarmKind::Link]),
        ("simulator.faults.model_stalled_s = [[1.0, 9.0]]", &[AlarmKind::Held]),
        ("ejector.duty_limit = 0.01\nejector.duty_burst_ms = 25", &[AlarmKind::Held]),
    ] {
        let actual: Vec<_> = list_raised_alarms(&Simulation::new(5.0, overrides).run())
            .into_iter()
            .map(|(name, _)| name)
            .collect();
        assert!(expected.iter().all(|name| actual.contains(name)), "{overrides}: {actual:?}");
    }
    let dusty = Simulation::new(15.0, "simulator.dust_fraction = 0.005").run();
    assert!(
        matches!(list_raised_alarms(&dusty)[..], [(AlarmKind::Specks, _)]),
        "{:?}",
        list_raised_alarms(&dusty)
    );
}

#[test]
fn the_misses_alarm_is_raised_and_cannot_be_shelved() {
    let mut shelve_error = None;
    let outcome = Simulation::new(12.0, "ejector.duty_limit = 0.1\nejector.duty_burst_ms = 50")
        .run_with_operator(|controller, status| {
            if find_alarm(status, AlarmKind::Misses).is_some() {
                shelve_error = controller
                    .send_command(Command::Shelve { alarm: AlarmKind::Misses, minutes: 5.0 })
                    .err();
            }
        });
    assert!(
        shelve_error.is_some_and(|error| error.cause().contains("high priority")),
        "{:?}",
        outcome.summary.counters
    );
}

/// Returns the outlier lanes for each second. `reject_probability` maps a lane to its reject
/// probability, or to `None` if the lane gets no kernels.
fn find_outlier_lanes(
    has_slots: bool,
    reject_probability: impl Fn(usize) -> Option<f64>,
) -> Vec<Vec<usize>> {
    let (mut trend, mut counters, mut lanes) =
        (Trend::default(), SortCounters::default(), Lanes::new(16));
    let mut rng = fastrand::Rng::with_seed(5);
    let mut second = |second| {
        for _ in 0..200 {
            let lane = rng.usize(..16);
            let Some(reject_probability) = reject_probability(lane) else { continue };
            counters.kernels += 1;
            lanes.0[lane].kernels += 1;
            lanes.0[lane].rejected += u64::from(rng.f64() < reject_probability);
        }
        let now = HostTime::ZERO + Duration::from_secs(second);
        trend.record_sample(now, &counters, &lanes, None);
        trend
            .compute_statistics(now, &counters, &lanes, &Decision::default(), has_slots)
            .outlier_lanes
    };
    (0..3_000).map(&mut second).skip(20).collect()
}

#[test]
fn a_lane_is_an_outlier_only_if_its_reject_rate_differs_significantly() {
    for baseline_probability in [0.005, 0.05, 0.3] {
        assert!(
            find_outlier_lanes(true, |_| Some(baseline_probability)).iter().all(Vec::is_empty),
            "{baseline_probability}"
        );
    }
    let detects_lane_3 = |outliers_per_second: Vec<Vec<usize>>| {
        10 * outliers_per_second.iter().filter(|lanes| **lanes == [3]).count()
            > 9 * outliers_per_second.len()
    };
    assert!(detects_lane_3(find_outlier_lanes(false, |lane| Some(if lane == 3 {
        0.4
    } else {
        0.05
    }))));
    assert!(detects_lane_3(find_outlier_lanes(false, |lane| Some(if lane == 3 {
        0.0
    } else {
        0.3
    }))));
    assert!(detects_lane_3(find_outlier_lanes(true, |lane| (lane != 3).then_some(0.1))));
}
