//! Tables as laboratories export them: other encodings, units, orientations and missing values.

use std::process::Command;

use crate::support::belt::create_two_kernel_belt;
use crate::support::spectra::SyntheticTable;
use crate::support::{TestWorkspace, assert_close, external_tools, parse_cell};

const TRAIN: &str =
    "train t.csv --label class --model lda --preprocess snv --select none --out out";

/// Copies a directory of `shared/cases` into a new workspace.
fn copy_case(name: &str) -> Option<TestWorkspace> {
    let source = external_tools::find_shared_directory()?.join("cases").join(name).join(".");
    let workspace = TestWorkspace::new();
    let mut command = Command::new("cp");
    command.args(["-r", "--no-preserve=mode"]).arg(source).arg(workspace.path(""));
    assert!(command.status().unwrap().success());
    Some(workspace)
}

/// Encodes `text`, whose characters must be below U+0100, as Latin-1.
fn encode_latin1(text: &str) -> Vec<u8> {
    text.chars().map(|character| u8::try_from(character).unwrap()).collect()
}

#[test]
fn undecodable_cells_are_an_error_only_where_they_are_used() {
    let workspace = TestWorkspace::new();
    let table = SyntheticTable::new_separable().with_cell(3, 1, "écarté");
    workspace.write("t.csv", encode_latin1(&table.to_text(",")));
    workspace.train("");
    workspace.run_json("predict r t.csv --label class");
    workspace.assert_fails(&TestWorkspace::build_train_arguments("--group oil"), &["--encoding"]);
    workspace.assert_fails("predict r t.csv --out p.csv", &["row 4, column `oil`", "--encoding"]);
    workspace.run_json("predict r t.csv --out p.csv --encoding latin1");
    assert_eq!(workspace.read_table("p.csv")[2]["oil"], "écarté");
    workspace.write("u.csv", encode_latin1("variété,n\na,1\n"));
    assert_eq!(workspace.run_json("inspect u.csv --encoding latin1")["columns"][0], "variété");
}

#[test]
fn a_label_sheet_takes_an_encoding() {
    let workspace = create_two_kernel_belt().to_workspace();
    workspace.write("lab.csv", encode_latin1("kernel,grade\n1,cassé\n"));
    let arguments = "extract lot --recipe recipe --labels lab.csv --out s.csv";
    workspace.assert_fails(arguments, &["lab.csv", "--encoding"]);
    workspace.assert_fails(&format!("{arguments} --unit percent"), &["--unit"]);
    workspace.run_json(&format!("{arguments} --encoding windows-1252"));
    assert!(workspace.read("s.csv").contains("cassé"));
}

#[test]
fn missing_value_markers_are_treated_as_empty_labels() {
    let table =
        SyntheticTable::new_separable().map_cells(|row, column, cell| match (row, column) {
            (1..=6, 0 | 1) => ["NA", "#N/A", "nan"][row % 3].into(),
            _ => cell.into(),
        });
    let workspace = table.to_workspace();
    workspace.assert_fails(
        &TestWorkspace::build_train_arguments(""),
        &["row 2, column `class`, holds `#N/A`", "--skip-unlabelled"],
    );
    assert_eq!(workspace.train("--skip-unlabelled")["rows"], 84);
    assert_eq!(workspace.train("--skip-unlabelled --label oil --model pls:3")["rows"], 84);
}

#[test]
fn every_unit_gives_the_same_scores() {
    let table = SyntheticTable::new(90, 24, 3, &[3, 11, 19], 3.0);
    let workspace = table.to_workspace();
    let predict_scores = |arguments: &str| -> Vec<f64> {
        workspace.run_json(&format!("predict r {arguments} --out p.csv"));
        workspace.read_table("p.csv").iter().map(|row| parse_cell(row, "score")).collect()
    };
    workspace.train("");
    let expected = predict_scores("t.csv");
    for unit in ["percent", "absorbance"] {
        let converted = table.map_cells(|row, column, cell| match cell.parse::<f64>() {
            Ok(value) if row > 0 && column > 1 => {
                if unit == "percent" { 100.0 * value } else { -value.log10() }.to_string()
            }
            _ => cell.into(),
        });
        workspace.write("u.csv", converted.to_text(","));
        workspace.train(&format!("u.csv --unit {unit}"));
        assert_close(&predict_scores("t.csv"), &expected, 1e-3, unit);
        assert_close(&predict_scores(&format!("u.csv --unit {unit}")), &expected, 1e-3, unit);
    }
}

#[test]
fn workbook_layouts_give_the_same_model_or_name_the_sheet() {
    let Some(python) = external_tools::find_python() else { return };
    let workspace = SyntheticTable::new_separable().to_workspace();
    python.run_json(&workspace, "workbook_variants.py", "");
    let train_model = |table: &str| {
        workspace.train(table);
        std::fs::read(workspace.path("r/model.onnx")).unwrap()
    };
    let expected = train_model("t.csv");
    // A dense array up to XFD1048576 would have 17 billion cells.
    for table in ["CA.xlsx", "XFD.xlsx", "columns.xlsx"] {
        assert!(train_model(table) == expected, "{table}");
    }
    for options in ["split.xlsx", "split.xlsx --sheet Spectra"] {
        let arguments = TestWorkspace::build_train_arguments(options);
        workspace.assert_fails(&arguments, &["`class` is in sheet `Laboratory`"]);
    }
}

#[test]
fn ambiguous_shared_cases_are_refused_and_train_with_the_named_option() {
    for (case, option, value, row_count) in [
        ("gbk-classes-merged", "--encoding", "gbk", 60),
        ("na-class", "--skip-unlabelled", "", 34),
        ("wavenumbers-bare", "--axis", "wavenumber", 40),
    ] {
        let Some(workspace) = copy_case(case) else { return };
        workspace.assert_fails(TRAIN, &[option]);
        assert_eq!(workspace.run_json(&format!("{TRAIN} {option} {value}"))["rows"], row_count);
        let recipe = workspace.read_recipe("out");
        let class_count = recipe["model"]["classes"].as_array().unwrap().len();
        assert_eq!(class_count, if value == "gbk" { 3 } else { 2 }, "{case}");
        assert_eq!(recipe["spectrum"]["wavelengths_nm"][1], 1000.0, "{case}");
    }
}

#[test]
fn the_other_shared_cases_give_their_expected_results() {
    let Some(workspace) = copy_case("transposed") else { return };
    let report = workspace.run_json("predict recipe t.csv");
    assert_eq!((&report["rows"], &report["accepted"]), (&40.into(), &20.into()));

    let workspace = copy_case("labels-in-other-sheet").unwrap();
    workspace.assert_fails(&TRAIN.replace("t.csv", "t.xlsx"), &["sheet `Y`"]);

    let workspace = copy_case("three-band-families").unwrap();
    let arguments = "train t.csv --label Fat --out out";
    workspace.assert_fails(arguments, &["spectrum_", "wr_raw_", "sample_raw_", "--band-prefix"]);
    workspace.train("--label Fat --model pls:3 --band-prefix spectrum_ --unit reflectance");

    let workspace = copy_case("table-absorbance").unwrap();
    workspace.run_json(&format!("{TRAIN} --segment recipe --unit absorbance"));
    assert_eq!(workspace.run_json("replay cap --recipe out")["accepted"], 6);

    let workspace = copy_case("matlab-file").unwrap();
    workspace.assert_fails("train spectra.mat --label y --out out", &["MATLAB"]);
    workspace.assert_fails("inspect spectra.mat", &["MATLAB"]);
}
