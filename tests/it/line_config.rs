//! `line.toml`, and the latency budget that `check` and `run` enforce.

use std::collections::VecDeque;
use std::time::Duration;

use seedsort_core::pipeline::InferenceRequest;
use seedsort_core::recipe::Recipe;
use seedsort_core::sorting::LinkTiming;
use seedsort_core::units::HostTime;
use seedsort_runtime::{InferenceTiming, LatencyBudget, LineConfig};
use serde_json::Value;

use crate::support::belt::{LINE_TOML, RECIPE_TOML, SLOTS_TOML, create_two_kernel_belt};
use crate::support::simulation::{DEMO_RECIPE, get_demo_line_config};
use crate::support::{TestWorkspace, assert_close, to_number};

#[test]
fn check_budget_terms_add_up_and_reflect_environment_overrides() {
    let workspace = create_two_kernel_belt().to_workspace();
    let budget = workspace
        .run_json("SEEDSORT_BELT__SPEED_MM_S=250 SEEDSORT_PORT=tcp check --config line.toml");
    let terms = budget["terms"].as_array().unwrap();
    let sum: f64 = terms.iter().map(|term| to_number(&term["ms"])).sum();
    assert_eq!((to_number(&budget["available_ms"]), to_number(&terms[0]["ms"])), (400.0, 60.0));
    assert!((400.0 - sum - to_number(&budget["margin_ms"])).abs() < 1e-9 && budget["ok"] == true);
}

#[test]
fn paths_are_relative_to_the_file() {
    let workspace = create_two_kernel_belt().to_workspace();
    workspace.write(
        "etc/line.toml",
        LINE_TOML.replace("\"recipe\"", "'../recipe'").replace("\"lot\"", "'../lot'"),
    );
    assert_eq!(workspace.run_json("check --config etc/line.toml")["ok"], true);
}

#[test]
fn config_errors_name_the_invalid_key() {
    for (from, to, cause) in [
        ("speed_mm_s", "sped_mm_s", "sped_mm_s"),
        ("pixel_mm = 1\n", "", "pixel_mm"),
        ("valves = 4", "valves = 4.5", "ejector.valves"),
        ("valves = 4", "valves = 0", "ejector.valves is 0"),
        ("valves = 4", "valves = 4\ndevice_valves = 3", "ejector.device_valves is 3"),
        ("speed_mm_s = 500", "speed_mm_s = nan", "belt.speed_mm_s"),
        ("speed_mm_s = 500", "speed_mm_s = 500,5", "line 8"),
        ("valves = 4", "valves = 4\nvalve_delays_ms = [1, 2]", "2 delays for 4 valves"),
        (
            "[ejector]",
            "[plc]\nlisten = '127.0.0.1:0'\nheartbeat_ms = 500\n[ejector]",
            "plc.writers",
        ),
        (
            "\"simulator\"",
            "'modbus-coils'\naddress = './no-port'\nwatchdog_ms = 500\nfirst_signal_coil = 3",
            "also valves",
        ),
        ("path = \"lot\"\n", "", "camera.path"),
        ("recipe = \"recipe\"\n", "", "no recipe"),
        ("[ejector]", "[wbe]\n[ejector]", "`wbe`"),
        ("\"simulator\"", "'modbus-coils'\naddress = './no-port'", "watchdog_ms"),
        ("[ejector]", &format!("{}[ejector]", SLOTS_TOML.replace("= 4", "= 3")), "lanes is 3"),
        ("[ejector]", &format!("{}[ejector]", SLOTS_TOML.replace("= 10", "= 11")), "44 pixels"),
    ] {
        let workspace = create_two_kernel_belt().to_workspace();
        workspace.edit("line.toml", from, to);
        workspace.assert_fails("check --config line.toml", &["line.toml", cause]);
    }
    let workspace = create_two_kernel_belt().to_workspace();
    workspace
        .assert_fails("SEEDSORT_BELT__SPED=1 check --config line.toml", &["SEEDSORT_BELT__SPED"]);
}

#[test]
fn a_line_that_exceeds_the_latency_budget_is_rejected_before_it_starts() {
    let workspace = create_two_kernel_belt().to_workspace();
    workspace.edit("line.toml", "valves = 4", "valves = 4\nvalve_delay_ms = 190");
    for command in ["check", "run --kernels out.csv"] {
        let expected =
            ["line.toml", "`valve`", "belt.camera_to_nozzles_mm", "ejector.valve_delay_ms"];
        workspace.assert_fails(&format!("{command} --config line.toml"), &expected);
    }
    assert!(!workspace.path("out.csv").exists());
}

#[test]
fn the_budget_names_the_term_to_change() {
    let check_budget = |line: &str, recipe: &str, model_ms: u64, link_ms: u64| {
        let line = LineConfig::from_layers(&[LINE_TOML, line], "line.toml".as_ref()).unwrap();
        let recipe =
            Recipe::parse(&format!("{RECIPE_TOML}{recipe}"), "recipe.toml".as_ref()).unwrap();
        let (timing, link) = (
            InferenceTiming::new(vec![Duration::from_millis(model_ms)]),
            Duration::from_millis(link_ms),
        );
        let budget = LatencyBudget::new(
            &line,
            &recipe,
            40,
            &timing,
            1,
            LinkTiming {
                round_trip: link,
                lead_time: 2 * link,
                jitter: link,
                poll_interval: link,
                max_blasts_per_second: 100.0,
            },
        );
        budget.check_limits().map_or_else(|error| error.to_string(), |()| "fits".to_owned())
    };
    for (actual, expected) in [
        (check_budget("", "", 1, 1), "fits"),
        (check_budget("", "", 40, 1), "`model`"),
        (check_budget("", "", 12, 1), "model cannot keep up"),
        (check_budget("", "", 1, 90), "`link`"),
        (check_budget("belt.pixel_mm = 3", "", 1, 1), "link cannot keep up"),
        (check_budget("belt.pixel_mm = 3", "", 1, 1), "lower belt.speed_mm_s to 374"),
        (check_budget("", "", 1, 15), "link cannot time a blast"),
        (
            check_budget("belt.camera_to_nozzles_mm = 15", "", 0, 0),
            "raise belt.camera_to_nozzles_mm to 18",
        ),
        (check_budget("camera.lines_per_second = 50", "", 1, 1), "only 1.5 lines"),
        (check_budget("", "[scale]\npixel_mm = 0.5\nline_mm = 0.5", 1, 1), "only 1.5 lines"),
    ] {
        assert!(actual.contains(expected), "{actual}");
    }
}

#[test]
fn the_batch_size_meets_every_deadline_in_the_batch() {
    let timing = InferenceTiming::new([2, 3, 4, 5].map(Duration::from_millis).to_vec());
    let compute_batch_size = |deadlines_ms: &[u64]| {
        let request = |&ms| InferenceRequest {
            deadline: HostTime::ZERO + Duration::from_millis(ms),
            ..InferenceRequest::default()
        };
        timing.select_batch_size(
            &deadlines_ms.iter().map(request).collect::<VecDeque<_>>(),
            HostTime::ZERO,
        )
    };
    assert_eq!(
        [
            compute_batch_size(&[99; 6]),
            compute_batch_size(&[3, 99, 99]),
            compute_batch_size(&[99, 4, 99, 99]),
            compute_batch_size(&[1, 99])
        ],
        [4, 2, 3, 1]
    );
}

#[test]
fn the_printed_speed_tolerance_matches_the_simulator_ground_truth() {
    let workspace = TestWorkspace::new();
    workspace.create_symlink("recipe", DEMO_RECIPE.as_ref());
    let mut tolerances = Vec::new();
    for (distance_mm, extra_air_mm) in [(150, 0), (300, 0), (150, 3)] {
        let write_line = |speed_error_percent: f64| {
            let text = get_demo_line_config()
                .replace("nozzles_mm = 150.0", &format!("nozzles_mm = {distance_mm}"));
            let speed_mm_s = 500.0 * (1.0 + speed_error_percent / 100.0);
            workspace.write(
                "line.toml",
                format!(
                    "{text}lead_mm = {extra_air_mm}\ntrail_mm = {extra_air_mm}\n[simulator]\n\
                     touching_share = 0\nspeed_mm_s = {speed_mm_s}\ncamera_to_nozzles_mm = {distance_mm}"
                ),
            );
        };
        write_line(0.0);
        // The figure is printed even if a busy machine fails the latency budget.
        let run = |arguments: &str| {
            workspace
                .build_command(&format!("{arguments} --config line.toml"))
                .output()
                .unwrap()
                .stdout
        };
        let run_json = |arguments: &str| {
            serde_json::from_slice::<Value>(&run(&format!("{arguments} --json"))).unwrap()
        };
        let percent = to_number(&run_json("check")["speed_tolerance_percent"]);
        let text = String::from_utf8(run("check")).unwrap();
        assert!(text.contains(&format!("{percent:.2} %   tolerated in belt.speed_mm_s")), "{text}");
        for (factor, expected) in
            [(-1.0, 1.0..=1.0), (1.0, 1.0..=1.0), (-2.0, 0.0..=0.8), (2.0, 0.0..=0.8)]
        {
            write_line(factor * percent);
            let ground_truth = &run_json("demo --fast --seconds 5")["truth"];
            let removed_fraction =
                to_number(&ground_truth["bad_removed"]) / to_number(&ground_truth["bad"]);
            println!("{distance_mm} mm, {factor} x {percent:.2}%: {ground_truth}");
            assert!(to_number(&ground_truth["bad"]) > 50.0 && expected.contains(&removed_fraction));
        }
        tolerances.push(percent);
    }
    // Half of a 5.48 mm kernel and the extra air, less 0.1 mm of jitter, over the distance.
    assert_close(&tolerances, &[1.759, 0.880, 3.759], 0.001, "the tolerances");
}

#[test]
fn a_restart_keeps_every_earlier_kernel_row() {
    let workspace = create_two_kernel_belt().to_workspace();
    // This file is from another configuration, and a crash truncated its last row.
    let mut expected_tables = vec!["kernel,outlet\n0,1\n1,".to_owned()];
    workspace.write("out.csv", &expected_tables[0]);
    for _ in 0..2 {
        workspace.run_json("run --config line.toml --kernels out.csv");
        assert_eq!(workspace.read_table("out.csv").len(), 2);
        expected_tables.push(workspace.read("out.csv"));
    }
    // A run that sorts no kernels adds no numbered file.
    workspace.edit("line.toml", "start = \"auto\"", "");
    for _ in 0..2 {
        let daemon = workspace.start_daemon();
        daemon.terminate();
    }
    let mut names = workspace.list_directory("");
    names.retain(|name| name.ends_with(".csv"));
    assert_eq!(names, ["out.1.csv", "out.2.csv", "out.3.csv", "out.csv"]);
    let actual_tables: Vec<_> = names[..3].iter().map(|name| workspace.read(name)).collect();
    assert_eq!(actual_tables, expected_tables);
}
