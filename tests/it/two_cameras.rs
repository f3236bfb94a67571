//! Two cameras on one belt.

use seedsort_core::features::Preprocessor;
use seedsort_core::recipe::{Spectrum, Step};
use seedsort_core::sorting::{RejectReason, SortOutcome};
use seedsort_core::units::Wavelength;

use crate::support::belt::{BAD_SPECTRUM, BIL, GOOD_SPECTRUM, SyntheticBelt};
use crate::support::simulation::Simulation;
use crate::support::{TestWorkspace, assert_close, join_columns, to_number};

/// The second camera is mirrored, and differs from the first in line rate, pixel size and offset.
const LINE: &str = "[second_camera]\nkind = 'simulator'\nlines_per_second = 800\n\
    [belt.second_camera]\nupstream_mm = 50\npixel_mm = 0.4\noffset_mm = 163\nmirrored = true\n\
    [simulator]\ndefect = 'cross'\ntouching_share = 0\nsecond_camera = {offset_mm = 163, mirrored = true}\n";

#[test]
fn each_camera_spectrum_is_preprocessed_separately() {
    let wavelengths_nm = [500.0, 600.0, 1000.0, 1100.0, 1200.0].map(Wavelength).to_vec();
    let spectrum = Spectrum::new(wavelengths_nm, vec![Step::Snv {}]);
    let mut preprocessor = Preprocessor::with_seam(&spectrum, Some(Wavelength(900.0))).unwrap();
    let expected = [-1.0, 1.0, -(1.5_f64.sqrt()), 0.0, 1.5_f64.sqrt()];
    assert_close(
        preprocessor.apply_f64([0.1, 0.2, 5.0, 7.0, 9.0].into_iter()),
        &expected,
        1e-12,
        "SNV",
    );
}

#[test]
fn a_defect_that_requires_both_cameras_is_detected() {
    let workspace = TestWorkspace::new();

    workspace.write("line.toml", LINE);
    workspace.simulate_class_captures("trays", 2, 0.9);
    workspace.assert_fails(
        &TestWorkspace::build_train_arguments("trays"),
        &["where the second camera is"],
    );
    let demo_config: toml::Table = include_str!("../../demo/line.toml").parse().unwrap();
    let mut line: toml::Table = LINE.parse().unwrap();
    line["belt"].as_table_mut().unwrap().extend(demo_config["belt"].as_table().unwrap().clone());
    line.extend(["camera", "ejector"].map(|key| (key.to_owned(), demo_config[key].clone())));
    workspace.write("line.toml", line.to_string());

    let measure_accuracy = |bands: &str| {
        let training_result = workspace.train(&format!(
            "trays --config line.toml --every 2 --preprocess snv --model svm:10:1 {bands}"
        ));
        to_number(&training_result["accuracy"])
    };
    let [visible, infrared, both] =
        ["--range 400:940", "--range 949:1800", ""].map(measure_accuracy);
    println!("visible {visible}, infrared {infrared}, both {both}");
    assert!(visible < 0.65 && infrared < 0.65 && both > 0.95);
    workspace.assert_replay_matches_predict("r", "--config line.toml");
    let ground_truth =
        Simulation::with_trained_recipe(4.0, LINE, &workspace.path("r")).run().ground_truth;
    println!("{ground_truth:?}");
    assert!(
        ground_truth.bad > 50
            && 100 * ground_truth.bad_removed >= 95 * ground_truth.bad
            && 100 * ground_truth.good_lost <= 3 * ground_truth.good
    );

    // While the second camera loses lines, no kernel is accepted on the first camera's data alone.
    let outage = Simulation::with_trained_recipe(
        3.0,
        &format!("{LINE}faults.second_lines_lost_s = [[1.0, 1.2]]"),
        &workspace.path("r"),
    )
    .run();
    let unscanned = outage.trace.seeds.iter().filter(|(seed, _)| {
        (outage.belt.position_mm_at(1.0)..outage.belt.position_mm_at(1.2))
            .contains(&(seed.along_mm - 50.0))
    });
    assert!(
        unscanned.clone().count() > 15 && unscanned.into_iter().all(|(_, bar)| *bar == Some(0))
    );
    assert!(
        outage.summary.counters.reasons[RejectReason::Unmatched as usize] > 15
            && outage.summary.counters.lines_lost > 150
    );
    assert!(outage.records.iter().all(|record| record.outcome != SortOutcome::Missed));

    workspace.write("line.toml", "recipe = 'r'");
    workspace.assert_fails("demo --fast --config line.toml", &["needs a second camera"]);
}

/// The second camera is 20 mm upstream, with bands from 400 nm. Each camera detects one kernel that
/// the other does not.
fn create_two_camera_workspace() -> TestWorkspace {
    let first = SyntheticBelt::new(130, 40)
        .with_rectangle(30..36, 3..9, GOOD_SPECTRUM)
        .with_rectangle(50..56, 13..19, GOOD_SPECTRUM)
        .with_rectangle(70..76, 23..29, GOOD_SPECTRUM);
    let second = SyntheticBelt::new(130, 40)
        .with_rectangle(10..16, 3..9, GOOD_SPECTRUM)
        .with_rectangle(30..36, 13..19, BAD_SPECTRUM)
        .with_rectangle(70..76, 32..38, GOOD_SPECTRUM);
    let workspace = first.to_workspace();
    let one_line = |counts: &ndarray::Array2<f32>| counts.clone().insert_axis(ndarray::Axis(0));
    for (name, counts) in [
        ("vis", second.compute_counts()),
        ("WHITEREF_vis", one_line(&second.white)),
        ("DARKREF_vis", one_line(&second.dark)),
    ] {
        BIL.save(&workspace, &format!("lot/second/{name}"), &counts);
        workspace.edit(
            &format!("lot/second/{name}.hdr"),
            "1000, 1100, 1200, 1300",
            "400, 500, 600, 700",
        );
    }
    workspace.edit("recipe/recipe.toml", "[1100, 1300]", "[500, 1200]\n[second_camera]\nseam_nm = 900\nsegment = {wavelength_nm = 400, threshold = 0.2, min_pixels = 9}");
    let keys = "[second_camera]\nkind = 'capture'\npath = 'lot/second'\nlines_per_second = 500\n[belt.second_camera]\nupstream_mm = 20\npixel_mm = 1\n";
    workspace.write("line.toml", workspace.read("line.toml") + keys);
    workspace
}

const EXPECTED_ROWS: [&str; 4] = [
    "30 3 good accepted",
    "50 13 bad rejected class",
    "70 23  rejected unmatched",
    "90 32  rejected unmatched",
];

#[test]
fn a_kernel_detected_by_only_one_camera_is_rejected() {
    let workspace = create_two_camera_workspace();
    workspace.run_json("replay lot --config line.toml --kernels k.csv");
    assert_eq!(
        join_columns(&workspace.read_table("k.csv"), "first_line first_pixel class fate reason"),
        EXPECTED_ROWS
    );
    workspace.assert_fails("replay lot --recipe recipe", &["needs a second camera", "--config"]);
    workspace.assert_fails(
        "SEEDSORT_BELT__SECOND_CAMERA__UPSTREAM_MM=2 check --config line.toml",
        &["upstream_mm is 2"],
    );
    workspace.edit("recipe/recipe.toml", "seam_nm = 900", "seam_nm = 1500");
    workspace.assert_fails("inspect recipe", &["same side"]);
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn unmatched_kernels_are_rejected_on_the_real_clock() {
    let workspace = create_two_camera_workspace();
    assert_eq!(workspace.run_json("run --config line.toml --kernels k.csv")["missed"], 0);
    assert_eq!(
        join_columns(&workspace.read_table("k.csv"), "first_line first_pixel class fate reason"),
        EXPECTED_ROWS
    );
}
