//! The simulated line, checked against the simulator's ground truth.

use serde_json::Value;

use crate::support::{TestWorkspace, assert_counters_consistent, to_number};

/// Returns the fractions of bad kernels removed and of good kernels lost.
fn compute_removal_and_loss(summary: &Value) -> (f64, f64) {
    let compute_fraction = |numerator_key: &str, denominator_key: &str| {
        to_number(&summary["truth"][numerator_key]) / to_number(&summary["truth"][denominator_key])
    };
    (compute_fraction("bad_removed", "bad"), compute_fraction("good_lost", "good"))
}

fn assert_demo_accuracy(seed: u64) {
    let summary = TestWorkspace::new().run_json(&format!("demo --fast --seconds 20 --seed {seed}"));
    let (kernel_count, ground_truth) = (to_number(&summary["kernels"]), &summary["truth"]);
    let (removed, lost) = compute_removal_and_loss(&summary);
    assert!(kernel_count > 2000.0 && removed >= 0.99 && lost <= 0.01, "seed {seed}: {summary}");
    assert_eq!(
        kernel_count,
        to_number(&ground_truth["bad"]) + to_number(&ground_truth["good"]),
        "seed {seed}"
    );
    assert!(
        to_number(&ground_truth["bad"]) >= 0.1 * kernel_count && summary["missed"] == 0,
        "seed {seed}: {summary}"
    );
    assert_counters_consistent(&summary);
}

#[test]
fn the_demo_removes_99_percent_of_bad_and_loses_at_most_1_percent_of_good() {
    [0, 7, u64::MAX].into_iter().for_each(assert_demo_accuracy);
}

#[test]
#[ignore = "long: .ci/full runs it"]
fn the_demo_meets_its_accuracy_limits_for_300_random_seeds() {
    (0..300).for_each(assert_demo_accuracy);
}

#[test]
fn the_demo_is_deterministic_for_a_given_random_seed() {
    let workspace = TestWorkspace::new();
    for (seed, table) in [(5, "a.csv"), (5, "b.csv"), (6, "c.csv")] {
        workspace.run_json(&format!("demo --fast --seconds 2 --seed {seed} --kernels {table}"));
    }
    assert_eq!(workspace.read("a.csv"), workspace.read("b.csv"));
    assert_ne!(workspace.read("a.csv"), workspace.read("c.csv"));
}

#[test]
fn a_wrong_nozzle_distance_affects_the_ground_truth_but_not_the_counters() {
    let workspace = TestWorkspace::new();
    workspace.write("wrong.toml", "[belt]\ncamera_to_nozzles_mm = 170");
    let summary = workspace.run_json("demo --fast --seconds 5 --config wrong.toml");
    let (removed, lost) = compute_removal_and_loss(&summary);
    assert!(removed < 0.2 && lost > 0.01 && summary["missed"] == 0, "{summary}");

    let corrected = workspace.run_json(
        "SEEDSORT_SIMULATOR__CAMERA_TO_NOZZLES_MM=170 demo --fast --seconds 5 --config wrong.toml",
    );
    assert!(compute_removal_and_loss(&corrected).0 >= 0.99, "{corrected}");
}

#[test]
fn a_configured_valve_delay_compensates_for_a_slow_valve() {
    let measure_removed_fraction = |setting: &str| {
        compute_removal_and_loss(&TestWorkspace::new().run_json(&format!(
            "SEEDSORT_SIMULATOR__VALVE_DELAY_MS=20 {setting} demo --fast --seconds 3"
        )))
        .0
    };
    assert!(measure_removed_fraction("") < 0.2);
    assert!(measure_removed_fraction("SEEDSORT_EJECTOR__VALVE_DELAY_MS=20") >= 0.99);
}

#[test]
fn good_seed_lost_to_wide_nozzles_is_counted_as_neighbours() {
    let summary = TestWorkspace::new().run_json(
        "SEEDSORT_SIMULATOR__VALVES=2 SEEDSORT_EJECTOR__VALVES=2 demo --fast --seconds 10",
    );
    let (counted, lost) =
        (to_number(&summary["reasons"]["neighbour"]), to_number(&summary["truth"]["good_lost"]));
    assert!(lost > 100.0 && (counted / lost - 1.0).abs() < 0.2, "{summary}");
}

#[test]
fn the_demo_rejects_a_hardware_ejector() {
    let workspace = TestWorkspace::new();
    workspace.write(
        "real.toml",
        "[ejector]\nkind = 'modbus-coils'\naddress = './no-port'\nwatchdog_ms = 500",
    );
    workspace.assert_fails("demo --fast --config real.toml", &["real.toml", "seedsort run"]);
}
