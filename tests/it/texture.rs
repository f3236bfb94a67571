//! Texture features and cube models, which use spatial information that the mean spectrum lacks.

use ndarray::Array2;
use seedsort_core::features::glcm;

use crate::support::simulation::Simulation;
use crate::support::{TestWorkspace, assert_close, external_tools, to_number, to_numbers};

const MOTTLE: &str = "simulator.defect = 'mottle'";

/// Simulates sound and mottled seed: a training set in `trays`, and a test set in `unseen`.
fn create_mottled_workspace() -> TestWorkspace {
    let workspace = TestWorkspace::new();
    workspace.write("line.toml", MOTTLE);
    workspace.simulate_class_captures("trays", 2, 0.7);
    workspace.simulate_class_captures("unseen", 1, 0.9);
    workspace
}

#[test]
fn the_features_agree_with_scikit_image() {
    let Some(python) = external_tools::find_python() else { return };
    for case in python.run_json(&TestWorkspace::new(), "texture.py", "check").as_array().unwrap() {
        let rows: Vec<Vec<u8>> = serde_json::from_value(case["image"].clone()).unwrap();
        let image = Array2::from_shape_vec((rows.len(), rows[0].len()), rows.concat()).unwrap();
        let expected = to_numbers(&case["features"]);
        for (actual, expected) in
            glcm::compute_features(image.view()).into_iter().zip(expected.chunks(6))
        {
            let actual = actual.map(f64::from);
            assert_close(&actual[..5], &expected[..5], 1e-6, "all but the last");
            assert_close(&actual[5..], &expected[5..], 1e-4, "the maximal correlation");
        }
    }
}

#[test]
fn texture_separates_classes_with_equal_mean_spectra() {
    let workspace = create_mottled_workspace();
    let measure_test_accuracy = |options: &str| {
        workspace.train(&format!("trays --every 8 {options}"));
        to_number(&workspace.run_json("predict r unseen")["accuracy"])
    };
    assert!(measure_test_accuracy("--model lda") < 0.65);
    assert!(measure_test_accuracy("--texture-only --model logistic:1") >= 0.9);
    assert_eq!(workspace.run_json("inspect r")["features"], 72);
    assert!(
        measure_test_accuracy("--texture --preprocess snv --select spa:4 --model svm:10:1") >= 0.9
    );
    assert_eq!(workspace.run_json("inspect r")["features"], 4 + 72);
    let report = workspace.read("r/report.html");
    assert!(
        report.matches("<img").count() == 2 * 3 * 3 && report.matches("class=\"map\"").count() == 8
    );

    for engine in external_tools::list_engines() {
        workspace.assert_replay_matches_predict("r", &format!("--engine {engine}"));
    }
    Simulation::with_trained_recipe(2.0, MOTTLE, &workspace.path("r")).run().assert_sorted();

    workspace.run_json("SEEDSORT_SIMULATOR__SPEED_MM_S=1000 simulate fast --seconds 0.1");
    workspace.assert_fails("replay fast --recipe r", &["0.500 x 0.500 mm", "0.500 x 1.000 mm"]);
    workspace.run_json("extract unseen/sound/65400 --out t.csv");
    workspace.assert_fails("predict r t.csv", &["t.csv", "no pixels"]);
    workspace
        .assert_fails(&TestWorkspace::build_train_arguments("--texture"), &["t.csv", "no pixels"]);
    workspace.edit("r/recipe.toml", "factors = [", "factors = [1.0, ");
    workspace.assert_fails("inspect r", &["texture.scaling does not fit"]);
}

#[test]
fn a_3d_network_separates_mottled_seed_and_runs_on_the_line() {
    let workspace = create_mottled_workspace();
    workspace
        .train("trays --every 16 --model hsi-3dresnet-18:12:4 --cube-pixels 24 --split stratified");
    let test_result = workspace.run_json("predict r unseen");
    assert!(to_number(&test_result["accuracy"]) >= 0.9, "{test_result}");
    workspace.assert_replay_matches_predict("r", "");
    let ground_truth =
        Simulation::with_trained_recipe(2.0, MOTTLE, &workspace.path("r")).run().ground_truth;
    assert!(
        ground_truth.bad > 20
            && 10 * ground_truth.bad_removed >= 9 * ground_truth.bad
            && 10 * ground_truth.good_lost <= ground_truth.good,
        "{ground_truth:?}"
    );
}

/// Kernel side is confounded with scan in this data set, so this shows only that the features work.
fn assert_classifies_wheat_sides(options: &str) {
    let Some((shared, python)) =
        external_tools::find_shared_directory().zip(external_tools::find_python())
    else {
        return;
    };
    let (workspace, data) = (TestWorkspace::new(), shared.join("data/wheat/wheat-kernels.npz"));
    let reference_output =
        python.run_json(&workspace, "texture.py", &format!("wheat {}", data.display()));
    let (baseline, training_result) =
        (workspace.train("wheat --model knn:5"), workspace.train(&format!("wheat {options}")));
    println!(
        "{options}: {}; mean spectra: {}; scikit-image: {reference_output}",
        training_result["accuracy"], baseline["accuracy"]
    );
    assert!(
        training_result["rows"] == reference_output["kernels"]
            && to_number(&baseline["accuracy"]) < 0.7,
        "{baseline}"
    );
    assert!(to_number(&training_result["accuracy"]) >= 0.8, "{training_result}");
}

#[test]
fn texture_classifies_the_sides_of_real_wheat() {
    assert_classifies_wheat_sides("--texture-only --model svm");
}

#[test]
#[ignore = "long: .ci/full runs it"]
fn a_3d_network_classifies_the_sides_of_real_wheat() {
    assert_classifies_wheat_sides("--model hsi-3dresnet-18:60:8");
}

#[test]
fn gdi_keeps_the_bands_whose_pixels_differ() {
    let workspace = TestWorkspace::new();
    workspace.write("line.toml", "");
    workspace.simulate_class_captures("trays", 1, 0.9);
    // Simulated mould absorbs most at short wavelengths, and weakens the oil band at 1210 nm.
    let gdi_nm = to_numbers(
        &workspace.train("trays --every 2 --range 950:1350 --select gdi:2")["wavelengths_nm"],
    );
    assert!(gdi_nm.len() == 2 && gdi_nm.iter().all(|&nm| nm < 1050.0), "{gdi_nm:?}");
    let spa_nm = to_numbers(&workspace.train("trays --every 2 --select spa:12")["wavelengths_nm"]);
    let refined = workspace.train("trays --every 2 --select spa:12,gdi:5");
    let refined_nm = to_numbers(&refined["wavelengths_nm"]);
    assert!(
        refined_nm.len() == 5 && refined_nm.iter().all(|nm| spa_nm.contains(nm)),
        "{refined_nm:?} of {spa_nm:?}"
    );
    assert!(refined["select"] == "spa:12,gdi:5" && refined["measured_bands"] == 5, "{refined}");
    workspace.assert_fails(
        &TestWorkspace::build_train_arguments("trays --select gdi,spa"),
        &["several selectors"],
    );
}
