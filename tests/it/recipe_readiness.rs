//! Recipes with no decision, the quality grade, and the recipes that a line refuses.

use serde_json::json;

use crate::support::spectra::SyntheticTable;
use crate::support::{TestWorkspace, parse_cell, to_number};

const LINE_COMMANDS: [&str; 3] = [
    "check --config line.toml",
    "run --config line.toml",
    "demo --fast --seconds 0.1 --config line.toml",
];

/// Replaces the label of each row with `names[row % names.len()]`.
fn relabel_rows(table: &SyntheticTable, names: &[&str]) -> SyntheticTable {
    table.map_cells(|row, column, cell| {
        if row > 0 && column == 0 { names[(row - 1) % names.len()] } else { cell }.into()
    })
}

/// Writes a simulated line whose recipe is `r`.
fn write_line_config(workspace: &TestWorkspace) {
    let text = include_str!("../../demo/line.toml").replace("\"recipe\"", "\"r\"");
    workspace.write("line.toml", text);
}

fn assert_line_refuses(workspace: &TestWorkspace, expected: &[&str]) {
    write_line_config(workspace);
    // `check` is first: if the refusal is missing, it fails the test before `run` can block.
    LINE_COMMANDS.iter().for_each(|command| workspace.assert_fails(command, expected));
}

#[test]
fn unknown_class_names_give_a_recipe_that_predicts_but_does_not_sort() {
    let table = SyntheticTable::new(60, 24, 2, &[3, 11], 8.0);
    let workspace = relabel_rows(&table, &["Gesund", "Fusarium"]).to_workspace();
    let training_result = workspace.train("");
    assert!(training_result["decision"].is_null());
    assert!(training_result["notes"].to_string().contains("--reject"));
    assert!(workspace.read_recipe("r").get("decision").is_none());
    assert!(!workspace.read("r/report.html").contains("bad seed removed"));

    let result = workspace.run_json("predict r t.csv --label class --out p.csv");
    assert!(result["accuracy"] == 1.0 && result["accepted"].is_null(), "{result}");
    for row in workspace.read_table("p.csv") {
        assert!(row["class"] == row["given_class"] && row["fate"].is_empty());
        assert!(parse_cell(&row, "score") > 0.5);
    }
    workspace.run_json("simulate lot --seconds 0.1");
    workspace.assert_fails("replay lot --recipe r", &["no [decision]", "--reject"]);
    assert_line_refuses(&workspace, &["no [decision]", "--reject"]);

    workspace.train("--reject Fusarium");
    assert_eq!(workspace.run_json("predict r t.csv")["accepted"], 30);
}

#[test]
fn values_need_a_limit_within_the_training_range() {
    let workspace = SyntheticTable::new_separable().to_workspace();
    assert!(workspace.train("--label oil --model pls:3")["decision"].is_null());
    assert_line_refuses(&workspace, &["--below", "--reject"]);
    let arguments = TestWorkspace::build_train_arguments("--label oil --model pls:3 --below 59");
    workspace.assert_fails(&arguments, &["--below is 59", "training range"]);
}

#[test]
fn the_grade_follows_the_score_and_the_held_out_row_count() {
    let create_table = |row_count, shift| SyntheticTable::new(row_count, 8, 2, &[3, 6], shift);
    for (table, options, grade, reason) in [
        (create_table(80, 8.0), "", "usable", "kappa"),
        (create_table(300, 1.3), "", "marginal", "kappa"),
        (create_table(80, 0.0), "", "unusable", "kappa"),
        (create_table(60, 8.0), "--split stratified", "marginal", "row count"),
        (create_table(28, 8.0), "--split stratified", "unusable", "row count"),
        (create_table(200, 8.0), "--split kennard-stone", "marginal", "optimistic"),
        (create_table(80, 0.0), "--label oil --model pls:3", "usable", "RPD"),
        (create_table(80, 0.0), "--label oil --model pls:2 --range 950:970", "unusable", "RPD"),
    ] {
        let workspace = table.to_workspace();
        let quality = workspace.train(options)["quality"].take();
        assert_eq!(quality["grade"], grade, "{options}: {quality}");
        assert!(quality["reasons"].to_string().contains(reason), "{options}: {quality}");
        assert_eq!(workspace.read_recipe("r")["quality"], quality);
        assert!(workspace.read("r/report.html").contains(&format!("is <b>{grade}</b>")));
    }
}

#[test]
fn confusion_between_rejected_classes_does_not_lower_the_grade() {
    let table = SyntheticTable::new(120, 8, 2, &[3, 6], 8.0);
    let names = ["sound", "mouldy", "sound", "broken", "sound", "rotten"];
    let workspace = relabel_rows(&table, &names).to_workspace();
    assert!(to_number(&workspace.train("")["kappa"]) < 0.75);
    let output = workspace.build_command(&TestWorkspace::build_train_arguments("")).output();
    assert!(output.unwrap().stdout.starts_with(b"quality       usable\n"));
}

#[test]
fn a_line_refuses_an_unchecked_segmentation_or_unit_and_replay_does_not() {
    let workspace = SyntheticTable::new_separable().to_workspace();
    workspace.run_json("simulate lot --seconds 0.1");
    workspace.train("--out estimated");
    workspace.train("--segment estimated");
    assert_line_refuses(&workspace, &["--segment", "--unit"]);
    workspace.run_json("replay lot --recipe r");
    workspace.edit("r/recipe.toml", "estimated = true\n", "");
    assert_line_refuses(&workspace, &["--unit"]);
}

#[test]
fn a_line_refuses_an_unusable_recipe_in_any_position() {
    let workspace = TestWorkspace::new();
    workspace.write("line.toml", "");
    workspace.simulate_class_captures("trays", 1, 0.5);
    workspace.train("trays --every 8");
    write_line_config(&workspace);
    workspace.run_json(LINE_COMMANDS[2]);
    workspace.train("trays --every 8 --out slow");
    workspace.edit("slow/recipe.toml", "grade = \"marginal\"", "grade = \"unusable\"");
    let capture = workspace.list_directory("trays/bad").remove(0);
    workspace.run_json(&format!("replay trays/bad/{capture} --recipe slow"));

    let cascade = "[cascade]\nrecipe = '../slow'\ndoubtful = [0.2, 0.8]\n";
    workspace.write("r/recipe.toml", workspace.read("r/recipe.toml") + cascade);
    assert_line_refuses(&workspace, &["slow/recipe.toml", "unusable"]);
    workspace.write("r/recipe.toml", workspace.read("slow/recipe.toml"));
    assert_line_refuses(&workspace, &["r/recipe.toml", "unusable"]);
}

#[test]
fn a_table_from_extract_has_a_known_unit() {
    let workspace = TestWorkspace::new();
    workspace.run_json("simulate sound --seconds 0.6 --bad-share 0");
    workspace.run_json("simulate bad --seconds 0.6 --bad-share 1 --seed 1");
    workspace.run_json("extract sound bad --out t.csv");
    workspace.train("--label capture --group kernel --every 8");
    write_line_config(&workspace);
    workspace.run_json(LINE_COMMANDS[2]);
    workspace.write("copy.csv", workspace.read("t.csv"));
    workspace.train("copy.csv --label capture --group kernel --every 8");
    assert_eq!(workspace.read_recipe("r")["training_data"]["unknown_unit"], false);
}

#[test]
fn predict_counts_training_rows_and_excludes_unsure_rows_from_the_rmse() {
    let table = SyntheticTable::new_separable();
    let workspace = table.to_workspace();
    workspace.train("--label oil --model pls:3 --below 5.9 --range 960:1170");
    let mut new_table = SyntheticTable::new(30, 24, 3, &[3, 11, 19], 6.0);
    workspace.write("new.csv", new_table.to_text(","));
    let result = workspace.run_json("predict r new.csv --label oil");
    assert_eq!((&result["training_rows"], &result["notes"]), (&json!(0), &json!([])));

    new_table.0.extend_from_slice(&table.0[5..12]);
    workspace.write("new.csv", new_table.to_text(","));
    let baseline = workspace.run_json("predict r new.csv --label oil");
    assert_eq!(baseline["training_rows"], 7);
    assert!(baseline["notes"].to_string().contains("7 of these rows were in the training data"));

    new_table.0.push(table.with_cell(1, 5, "9.0").0.swap_remove(1));
    workspace.write("new.csv", new_table.to_text(","));
    let result = workspace.run_json("predict r new.csv --label oil");
    assert_eq!((&result["rows"], &result["scored"]), (&json!(38), &json!(37)));
    assert_eq!((&result["rmse"], &result["reasons"]["unsure"]), (&baseline["rmse"], &json!(1)));
}
