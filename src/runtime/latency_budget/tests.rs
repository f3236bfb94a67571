use std::time::Duration;

use seedsort_core::error::ErrorKind;

use super::*;
use crate::test_support::{LINE_TOML, RECIPE_TOML, SLOTS_TOML};

const SAMPLE_COUNT: usize = 40;
const LINK_TIMING: LinkTiming = LinkTiming {
    round_trip: Duration::from_millis(2),
    lead_time: Duration::from_millis(5),
    jitter: Duration::from_millis(1),
    poll_interval: Duration::from_millis(3),
    max_blasts_per_second: 1_000.0,
};

fn parse_line(layers: &[&str]) -> LineConfig {
    LineConfig::from_layers(&[&[LINE_TOML], layers].concat(), "line.toml".as_ref()).unwrap()
}

fn create_timing(ms_per_kernel: u64) -> InferenceTiming {
    InferenceTiming::new(vec![Duration::from_millis(ms_per_kernel)])
}

fn compute_budget(layers: &[&str], ms_per_kernel: u64, thread_count: usize) -> LatencyBudget {
    let recipe = Recipe::parse(RECIPE_TOML, "recipe.toml".as_ref()).unwrap();
    let timing = create_timing(ms_per_kernel);
    LatencyBudget::new(
        &parse_line(layers),
        &recipe,
        SAMPLE_COUNT,
        &timing,
        thread_count,
        LINK_TIMING,
    )
}

fn get_term_ms(budget: &LatencyBudget, name: &str) -> f64 {
    budget.terms.iter().find(|term| term.name == name).unwrap().ms
}

/// Returns the number that follows `prefix` in the message of `error`.
fn parse_suggestion(error: &Error, prefix: &str) -> Option<f64> {
    let message = error.to_string();
    message.split_once(prefix)?.1.split(',').next()?.parse().ok()
}

#[track_caller]
fn assert_close(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-9, "{actual} is not {expected}");
}

#[test]
fn each_term_matches_a_calculation_from_the_settings() {
    let settings = "belt = {flight_ms = 2, slots.pulse = true}\n\
        ejector = {lead_mm = 5, valve_delays_ms = [3, 9, 3, 3]}";
    let budget = compute_budget(&[SLOTS_TOML, settings], 1, 1);
    // The belt takes 2 ms per mm and per scan line, and a row of four kernels is 20 mm long.
    let expected_terms = [
        ("kernel", 2.0 * (20.0 + 5.0)),
        ("camera", 2.0 * 2.0),
        ("tracking", 2.0 * 20.0 + 3.0),
        ("model", 2.0 * 4.0),
        ("scheduling", to_millis(limits::WAKE_MARGIN)),
        ("link", 5.0),
        ("valve", 9.0 - 2.0),
    ];
    assert_eq!(budget.terms.len(), expected_terms.len());
    for (name, expected_ms) in expected_terms {
        assert_close(get_term_ms(&budget, name), expected_ms);
    }
    assert_close(budget.margin_ms, 200.0 - expected_terms.iter().map(|(_, ms)| ms).sum::<f64>());
    assert_close(budget.model_load, 4.0 / 40.0);
    // Half of 100 kernels a second.
    assert_close(budget.link_load, 50.0 / 1_000.0);
    assert_eq!(budget.check_limits(), Ok(()));
}

#[test]
fn a_real_camera_and_an_encoder_add_their_delays() {
    let camera = "camera = {kind = 'gige', serial = 1, wavelengths = 'w.txt', exposure_ms = 1}";
    let budget = compute_budget(&[camera, "belt.encoder.counts_per_mm = 10"], 1, 1);
    assert_close(get_term_ms(&budget, "camera"), 12.0);
    assert_close(get_term_ms(&budget, "tracking"), 3.0);
}

#[test]
fn the_speed_tolerance_is_half_a_small_kernel_less_jitter_at_the_furthest_outlet() {
    let budget = compute_budget(&["belt.camera_to_grade_nozzles_mm = [200]"], 1, 1);
    assert_close(budget.speed_tolerance.percent, 100.0 * (1.5 - 0.5) / 200.0);
}

#[test]
fn more_threads_carry_a_model_that_overloads_one_core() {
    // A row of four kernels takes 48 ms to classify, and one arrives every 40 ms.
    let error = compute_budget(&[SLOTS_TOML], 12, 1).check_limits().unwrap_err();
    assert!(error.cause().contains("needs 120% of its time"), "{error}");
    assert_eq!(parse_suggestion(&error, "belt.speed_mm_s to "), Some(416.0));
    let config = parse_line(&[SLOTS_TOML]);
    let thread_count =
        LatencyBudget::compute_thread_count(&config, SAMPLE_COUNT, &create_timing(12));
    assert_eq!(thread_count, 3);
    assert_eq!(compute_budget(&[SLOTS_TOML], 12, thread_count).check_limits(), Ok(()));
}

#[test]
fn the_suggested_distance_and_speed_are_the_limits_of_the_budget() {
    let mut failure_count = 0;
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let settings = format!(
            "belt = {{speed_mm_s = {}, camera_to_nozzles_mm = {}}}\n\
             ejector = {{valve_delay_ms = {}, lead_mm = {}}}",
            rng.u32(200..1_500),
            rng.u32(30..120),
            200.0 * rng.f64(),
            5.0 * rng.f64(),
        );
        let budget = compute_budget(&[&settings], 1, 1);
        if budget.margin_ms >= 0.0 {
            continue;
        }
        failure_count += 1;
        let error = budget.check_limits().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LatencyBudget, "seed {seed}");
        for (key, step) in [("belt.camera_to_nozzles_mm", -1.0), ("belt.speed_mm_s", 1.0)] {
            let limit = parse_suggestion(&error, &format!("{key} to ")).expect(key);
            let compute_margin_ms = |value: f64| {
                compute_budget(&[&settings, &format!("{key} = {value}")], 1, 1).margin_ms
            };
            assert!(compute_margin_ms(limit) >= 0.0, "seed {seed}: {key} = {limit} fails");
            assert!(
                compute_margin_ms(limit + step) < 0.0,
                "seed {seed}: {key} = {limit} has slack"
            );
        }
    }
    assert!(failure_count >= 20, "only {failure_count} lines exceeded the budget");
}
