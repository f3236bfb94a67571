//! `auto` training on public seed data sets, compared with their published scores.

use std::path::Path;

use crate::support::{TestWorkspace, external_tools, to_number};

/// Returns the header and the non-empty rows.
fn read_table_lines(shared: &Path, table: &str) -> (String, Vec<String>) {
    let text = std::fs::read_to_string(shared.join("data/tables").join(table)).unwrap();
    let mut lines = text
        .lines()
        .filter(|line| line.contains(char::is_alphanumeric))
        .map(|line| format!("{line}\n"));
    (lines.next().unwrap(), lines.collect())
}

/// Holds out every fourth row as the test set.
fn assert_reaches_accuracy(table: &str, label: &str, published_accuracy: f64) {
    let Some(shared) = external_tools::find_shared_directory() else { return };
    let (workspace, (header, rows)) = (TestWorkspace::new(), read_table_lines(&shared, table));
    for (name, is_test) in [("training.csv", false), ("test.csv", true)] {
        let rows = rows.iter().zip(0..).filter(|(_, index)| (index % 4 == 3) == is_test);
        workspace
            .write(name, header.clone() + &rows.map(|(row, _)| row.as_str()).collect::<String>());
    }
    let training_result =
        workspace.run_json(&format!("train training.csv --label {label} --out r"));
    let test_result = workspace.run_json(&format!("predict r test.csv --label {label}"));
    let [preprocess, select, model, nested_accuracy, seconds] =
        ["preprocess", "select", "model", "accuracy", "seconds"].map(|key| &training_result[key]);
    println!(
        "{table}: {preprocess} {select} {model} in {seconds} s; {nested_accuracy} by folds; {} {} on the test rows",
        test_result["accuracy"], test_result["interval"]
    );
    assert!(
        to_number(&test_result["accuracy"]) >= published_accuracy && to_number(seconds) < 120.0
    );
}

#[test]
#[ignore = "long, and on the real clock: .ci/full runs it"]
fn auto_reaches_the_published_score_on_sorghum() {
    assert_reaches_accuracy("sorghum.csv", "Predictor", 0.86);
}

#[test]
#[ignore = "long, and on the real clock: .ci/full runs it"]
fn auto_reaches_the_published_score_on_seed_quality() {
    assert_reaches_accuracy("seed-quality.csv", "class", 0.978);
}

#[test]
fn shuffled_sorghum_labels_score_at_chance_level() {
    let Some(shared) = external_tools::find_shared_directory() else { return };
    let (workspace, (header, rows)) =
        (TestWorkspace::new(), read_table_lines(&shared, "sorghum.csv"));
    let (mut labels, spectra): (Vec<_>, Vec<_>) =
        rows.iter().map(|row| row.split_once(',').unwrap()).unzip();
    fastrand::Rng::with_seed(0).shuffle(&mut labels);
    workspace.write(
        "t.csv",
        header
            + &labels
                .iter()
                .zip(spectra)
                .map(|(label, spectrum)| format!("{label},{spectrum}"))
                .collect::<String>(),
    );
    let accuracy = to_number(
        &workspace.train("--label Predictor --preprocess osc --select cars:20")["accuracy"],
    );
    assert!((0.05..0.15).contains(&accuracy), "{accuracy}");
}

#[test]
fn wheat_accuracy_drops_when_folds_are_grouped_by_scan() {
    let Some(shared) = external_tools::find_shared_directory() else { return };
    let workspace = TestWorkspace::new();
    workspace.create_symlink("t.csv", &shared.join("data/tables/wheat-scans.csv"));
    let [ungrouped, grouped] = ["", "--group scan"]
        .map(|group| workspace.train(&format!("--label variety --preprocess snv {group}")));
    assert!(
        to_number(&ungrouped["accuracy"]) > 0.97 && to_number(&grouped["accuracy"]) < 0.75,
        "{grouped}"
    );
    assert!(to_number(&grouped["unsure"]) < 0.02, "a new scan must not be an outlier: {grouped}");
}
