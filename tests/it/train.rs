//! `train`: leak-free scores, the method search, reject classes, and the report.

use serde_json::json;

use crate::support::spectra::SyntheticTable;
use crate::support::{TestWorkspace, external_tools, to_number, to_numbers};

#[test]
fn random_labels_score_at_chance_level() {
    let workspace = SyntheticTable::new(80, 200, 2, &[], 0.0).to_workspace();
    for options in [
        "--preprocess osc --select cars:20 --model lda",
        "--preprocess auto --select auto --model lda,knn",
    ] {
        let training_result = workspace.train(options);
        let interval = to_numbers(&training_result["interval"]);
        assert!(
            interval[0] < 0.5 && interval[1] > 0.5 && training_result["scored"] == 80,
            "{training_result}"
        );
    }
    // Scoring on the training rows shows the accuracy that data leakage would report.
    workspace.train("--preprocess osc --select cars:20");
    assert!(to_number(&workspace.run_json("predict r t.csv --label class")["accuracy"]) > 0.9);
}

/// The classes have the same distribution, but each scan has an offset in a different band.
fn create_scan_workspace(scan_count: usize, group_column: &str) -> TestWorkspace {
    let synthetic_table =
        SyntheticTable::new(160, 24, 2, &[], 0.0).map_cells(|row, column_index, cell| {
            match (row, column_index) {
                (0, 1) => group_column.into(),
                (_, 1) => format!("s{}", row % scan_count),
                (1.., 2..) if column_index - 2 == row % scan_count => {
                    (cell.parse::<f64>().unwrap() + 0.1).to_string()
                }
                _ => cell.into(),
            }
        });
    synthetic_table.to_workspace()
}

#[test]
fn a_group_stays_on_one_side_of_every_split() {
    let workspace = create_scan_workspace(20, "scan");
    let ungrouped = workspace.train("--model knn:1");
    assert!(
        to_number(&ungrouped["accuracy"]) > 0.95
            && ungrouped["notes"].to_string().contains("--group")
    );
    for split in ["folds", "stratified", "kennard-stone"] {
        let training_result =
            workspace.train(&format!("--model knn:1 --group SCAN --split {split}"));
        assert!(
            to_number(&training_result["accuracy"]) < 0.75
                && to_number(&training_result["scored"]) % 8.0 == 0.0,
            "{training_result}"
        );
        assert_eq!(training_result["optimistic"], split == "kennard-stone");
    }
    let by_capture = create_scan_workspace(20, "capture").train("--model knn:1");
    assert!(to_number(&by_capture["accuracy"]) < 0.75 && by_capture["groups"] == 20);
}

#[test]
fn one_capture_per_class_is_flagged_as_optimistic() {
    let workspace = create_scan_workspace(2, "capture");
    let training_result = workspace.train("");
    assert!(training_result["optimistic"] == true && training_result["scored"] == 160);
    assert!(
        training_result["notes"].to_string().contains("more captures")
            && workspace.read("r/report.html").contains("optimistic")
    );
}

#[test]
fn auto_prefers_few_bands_and_a_simple_model_and_is_deterministic() {
    let workspace = SyntheticTable::new(60, 40, 2, &[5, 30], 9.0).to_workspace();
    let training_result =
        workspace.run_json("train t.csv --label class --out r --split stratified");
    assert!(
        training_result["accuracy"] == 1.0 && training_result["measured_bands"] == 8,
        "{training_result}"
    );
    assert!(to_number(&workspace.run_json("inspect r/model.onnx")["parameters"]) < 100.0);
    let trials = training_result["trials"].to_string();
    assert!(
        ["svm", "random-forest", "pca", "cars", "snv"].iter().all(|name| trials.contains(name))
    );
    workspace.run_json("train t.csv --label class --out again/r --split stratified");
    assert_eq!(workspace.read("r/recipe.toml"), workspace.read("again/r/recipe.toml"));
}

#[test]
fn a_zero_time_limit_still_produces_a_recipe_and_a_note() {
    let training_result = SyntheticTable::new_separable()
        .to_workspace()
        .run_json("train t.csv --label class --out r --time-limit 0");
    assert!(
        training_result["trials"] == json!([])
            && training_result["notes"].to_string().contains("--time-limit")
    );
    assert!(to_number(&training_result["accuracy"]) > 0.9);
}

#[test]
fn camera_aware_selection_clusters_bands_and_raises_the_line_rate() {
    let fx17 =
        |band: usize| format!("{:.2}", 935.0 + seedsort_core::units::to_f64(band) * 785.0 / 223.0);
    let synthetic_table = SyntheticTable::new(120, 224, 2, &[40, 150], 5.0);
    let workspace = synthetic_table
        .map_cells(
            |row, column, cell| if row == 0 && column > 1 { fx17(column - 2) } else { cell.into() },
        )
        .to_workspace();
    let training_result = workspace.train("--camera fx17 --preprocess snv --select cars:10");
    assert!(
        to_number(&training_result["accuracy"]) > 0.95 && training_result["measured_bands"] == 10,
        "{training_result}"
    );
    // Five bands and eight guard rows each, from an even row to an even row.
    assert_eq!(
        training_result["readout"]["regions"],
        json!([{"start": 34, "end": 48}, {"start": 144, "end": 158}])
    );
    assert_eq!(training_result["readout"]["lines_per_second"], 527.0 * 224.0 / 28.0);
}

#[test]
fn regression_outputs_are_rejected_by_limits() {
    let workspace = SyntheticTable::new_separable().to_workspace();
    let training_result = workspace.train("--label oil --model auto --below 5.9");
    assert!(
        training_result["accuracy"].is_null() && to_number(&training_result["r2"]) > 0.95,
        "{training_result}"
    );
    workspace.run_json("predict r t.csv --out p.csv");
    let rows = workspace.read_table("p.csv");
    assert!(
        rows.iter()
            .all(|row| (crate::support::parse_cell(row, "score") < 5.9)
                == (row["reason"] == "class"))
    );
    assert!(rows.iter().any(|row| row["reason"] == "class"));
    workspace.assert_fails(
        &TestWorkspace::build_train_arguments("--model pls"),
        &["row 2, column `class`, holds `sound`, which is not a number"],
    );
}

#[test]
fn reject_classes_come_from_the_options_or_the_class_names() {
    for (names, options, rejected, has_note) in [
        (["sound", "mouldy", "broken"], "", json!(["broken", "mouldy"]), false),
        (["a", "Damaged", "b"], "", json!(null), true),
        (["not viable", "viable", "mould-free"], "", json!(null), true),
        (["b", "a", "c"], "", json!(null), true),
        (["sound", "mouldy", "broken"], "--reject SOUND", json!(["sound"]), false),
        (["10", "9", "0"], "--keep 0", json!(["9", "10"]), false),
    ] {
        let synthetic_table = SyntheticTable::new_separable().map_cells(|row, column, cell| {
            if row > 0 && column == 0 { names[(row - 1) % 3] } else { cell }.into()
        });
        let training_result = synthetic_table.to_workspace().train(options);
        assert_eq!(training_result["decision"]["reject"], rejected);
        assert_eq!(training_result["notes"].to_string().contains("--reject"), has_note);
    }
}

#[test]
fn invalid_options_are_rejected_and_overwriting_requires_a_flag() {
    let workspace = SyntheticTable::new_separable().to_workspace();
    for (options, cause) in [
        ("--model forest", "random-forest"),
        ("--preprocess snv:3", "more parameters than"),
        ("--preprocess savgol:4", "no middle"),
        ("--select cars:0", "number of bands is 0"),
        ("--model pls,lda", "mixes"),
        ("--range 2000:2500", "950 nm to 1180 nm"),
        ("--reject stone", "broken, mouldy, sound"),
        ("--group lot", "class, oil"),
    ] {
        workspace.assert_fails(&TestWorkspace::build_train_arguments(options), &[cause]);
    }
    workspace.assert_fails("train t.csv --out r", &["--label", "class, oil"]);
    assert_eq!(workspace.list_directory(""), ["t.csv"]);
    workspace.train("");
    workspace.write("r/mine.txt", "kept");
    workspace.assert_fails("train t.csv --label class --out r", &["recipe.toml", "--overwrite"]);
    workspace.train("--model knn");
    assert_eq!(
        workspace.list_directory("r"),
        ["mine.txt", "model.onnx", "recipe.toml", "report.html"]
    );
}

#[test]
fn a_model_or_step_that_was_changed_fails_the_test_vectors() {
    let workspace = SyntheticTable::new(90, 24, 3, &[3, 11, 19], 1.5).to_workspace();
    workspace.train("--preprocess snv");
    workspace.train("--preprocess snv --model naive-bayes --out other");
    std::fs::copy(workspace.path("r/model.onnx"), workspace.path("other/model.onnx")).unwrap();
    workspace.edit("r/recipe.toml", "op = \"snv\"", "op = \"detrend\"");
    for engine in external_tools::list_engines() {
        workspace.assert_fails(&format!("inspect r --engine {engine}"), &["test vector"]);
        workspace.assert_fails(&format!("predict other t.csv --engine {engine}"), &["test vector"]);
    }
}

#[test]
fn the_report_is_self_contained_and_escapes_class_names() {
    let workspace = SyntheticTable::new_separable()
        .map_cells(|_, _, cell| cell.replace("broken", "<script>alert(1)</script>"))
        .to_workspace();
    workspace.train("--model lda,svm --select spa:6 --keep sound");
    let report = workspace.read("r/report.html");
    assert!(!report.contains("<script") && report.contains("&lt;script&gt;alert(1)"));
    assert!(
        !report.contains("src=")
            && !report.contains("href=")
            && report.matches("<svg").count() == 7
    );
    for part in [
        "Confusion matrix",
        "kappa",
        "Specificity",
        "mAP",
        "svm:10:1",
        "microseconds per kernel",
        "Good seed lost",
        "PCA scores",
        "Band importance",
        "by band count",
        "Learning curve",
        "against recall",
    ] {
        assert!(report.contains(part), "{part}");
    }
}

#[test]
fn a_recipe_trained_by_an_earlier_release_loads() {
    let workspace = TestWorkspace::new();
    workspace.create_symlink(
        "r",
        &std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/recipe-1-trained"),
    );
    let recipe = workspace.run_json("inspect r");
    assert_eq!(
        (&recipe["test_vectors"], &recipe["steps"]),
        (&json!(4), &json!(["snv", "osc", "select", "pca", "lda"]))
    );
    assert!(to_number(&recipe["foreign_limit"]) >= 6.0);
}
