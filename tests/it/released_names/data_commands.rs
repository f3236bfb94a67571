//! JSON keys, CSV columns and recipe keys of the commands that need no daemon.

use super::snapshot::NameSet;
use crate::support::TestWorkspace;
use crate::support::spectra::SyntheticTable;

/// Runs `arguments` with `--json`, and adds the keys of the result.
fn add_result(names: &mut NameSet, workspace: &TestWorkspace, scope: &str, arguments: &str) {
    names.add_key_paths(scope, &workspace.run_json(arguments));
}

#[test]
fn keys_and_columns_of_capture_commands_are_unchanged() {
    let workspace = TestWorkspace::new();
    let mut names = NameSet::default();
    for (scope, arguments) in [
        ("simulate", "simulate trays/sound --seconds 0.5 --bad-share 0"),
        ("simulate", "simulate trays/mouldy --seconds 0.5 --bad-share 1 --seed 1"),
        ("train", &TestWorkspace::build_train_arguments("trays --every 8 --preprocess snv")),
        ("predict", "predict r trays --out predict.csv"),
        ("replay", "replay trays/mouldy --recipe r --kernels replay.csv"),
        ("extract", "extract trays/sound --recipe r --out extract.csv"),
        ("inspect CAPTURE", "inspect trays/sound"),
        ("inspect RECIPE", "inspect r"),
        ("inspect MODEL", "inspect r/model.onnx"),
        ("demo", "demo --fast --seconds 0.7 --kernels demo.csv"),
    ] {
        add_result(&mut names, &workspace, scope, arguments);
    }
    for file_name in ["predict.csv", "replay.csv", "extract.csv", "demo.csv"] {
        names.add_csv_header(file_name, &workspace.read(file_name));
    }
    names.add_key_paths("recipe.toml", &workspace.read_recipe("r"));
    names.assert_contains_snapshot("capture-commands");
}

#[test]
fn keys_and_columns_of_table_commands_are_unchanged() {
    let workspace = SyntheticTable::new_separable().to_workspace();
    let mut names = NameSet::default();
    add_result(&mut names, &workspace, "inspect", "inspect t.csv");
    for (task, label, options) in [
        ("classification", "class", "--select spa:4 --camera fx17"),
        ("regression", "oil", "--model pls:3 --below 5.9"),
    ] {
        let training_result = workspace.train(&format!("--label {label} {options}"));
        names.add_key_paths(&format!("train, {task}"), &training_result);
        names.add_key_paths(&format!("recipe.toml, {task}"), &workspace.read_recipe("r"));
        let scope = format!("predict, {task}");
        let arguments = format!("predict r t.csv --label {label} --out p.csv");
        add_result(&mut names, &workspace, &scope, &arguments);
        names.add_csv_header(&scope, &workspace.read("p.csv"));
    }
    names.assert_contains_snapshot("table-commands");
}

#[test]
fn keys_of_setup_commands_are_unchanged() {
    let workspace = TestWorkspace::with_web_server("");
    let mut names = NameSet::default();
    for command in ["check", "calibrate", "commission view"] {
        add_result(&mut names, &workspace, command, &format!("{command} --config line.toml"));
    }
    let white_reference = serde_json::from_str(&workspace.read("line.state/white.json")).unwrap();
    names.add_key_paths("white.json", &white_reference);
    add_result(&mut names, &workspace, "init", "init --config new.toml");
    names.assert_contains_snapshot("setup-commands");
}
