//! Table format variants give the same recipe as the baseline table, or an error with the cause.

use crate::support::spectra::SyntheticTable;
use crate::support::{TestWorkspace, external_tools, join_columns};

fn train_recipe_files(workspace: &TestWorkspace, table: &str) -> (String, Vec<u8>) {
    workspace.train(table);
    (workspace.read("r/recipe.toml"), std::fs::read(workspace.path("r/model.onnx")).unwrap())
}

fn insert_thousands_separator(number: &str, separator: &str) -> String {
    if number.len() > 3 {
        format!("{}{separator}{}", &number[..1], &number[1..])
    } else {
        number.into()
    }
}

#[test]
fn csv_dialects_give_the_same_recipe() {
    let synthetic_table = SyntheticTable::new_separable();
    let (workspace, text) = (synthetic_table.to_workspace(), synthetic_table.to_text(","));
    let baseline = train_recipe_files(&workspace, "t.csv");
    let decimal_commas = synthetic_table.map_cells(|_, _, cell| cell.replace('.', ","));
    let map_header = |transform: fn(&str) -> String| {
        synthetic_table.map_cells(|row, column, cell| {
            if row == 0 && column > 1 { transform(cell) } else { cell.into() }
        })
    };
    let reversed = SyntheticTable(
        synthetic_table.0.iter().map(|row| row.iter().rev().cloned().collect()).collect(),
    );
    let (head, tail) = text.split_at(text.match_indices('\n').nth(40).unwrap().0 + 1);
    for (name, text) in [
        ("semicolons", synthetic_table.to_text(";")),
        ("tabs", synthetic_table.to_text("\t")),
        ("decimal commas", decimal_commas.to_text(";")),
        (
            "quoted decimal commas",
            decimal_commas.map_cells(|_, _, cell| format!("\"{cell}\"")).to_text(","),
        ),
        (
            "Windows",
            format!("\u{feff}sep=;\r\n{}", decimal_commas.to_text(";").replace('\n', "\r\n")),
        ),
        ("a title", format!("Lot 7, tray 2, scanned 5.1.2027\n,,\n\n{text}")),
        ("a note", format!("{text}\n\nExported by the laboratory\n")),
        ("empty rows", text.replace('\n', "\n,,,,\n\n")),
        ("spaces", synthetic_table.to_text(" , ")),
        ("a closing separator", text.replace('\n', ",\n")),
        (
            "an index",
            synthetic_table
                .map_cells(|row, column, cell| match (row, column) {
                    (0, 0) => format!(",{cell}"),
                    (_, 0) => format!("{row},{cell}"),
                    _ => cell.into(),
                })
                .to_text(","),
        ),
        (
            "letter case",
            synthetic_table
                .with_cell(0, 0, "CLASS")
                .with_cell(7, 0, "Sound")
                .with_cell(8, 0, "MOULDY ")
                .to_text(","),
        ),
        ("units", map_header(|nm| format!("{nm} nm")).to_text(",")),
        ("R's names", map_header(|nm| format!("X{nm}.0")).to_text(",")),
        (
            "micrometres",
            map_header(|nm| (nm.parse::<f64>().unwrap() / 1e3).to_string()).to_text(","),
        ),
        (
            "names with exponents",
            map_header(|nm| format!("{}E+02", nm.parse::<f64>().unwrap() / 1e2)).to_text(","),
        ),
        ("grouped names", map_header(|nm| insert_thousands_separator(nm, ",")).to_text(";")),
        (
            "names grouped by points",
            map_header(|nm| insert_thousands_separator(nm, ".")).to_text(";"),
        ),
        (
            "names grouped by spaces",
            map_header(|nm| insert_thousands_separator(nm, "\u{a0}")).to_text(";"),
        ),
        ("full-width digits", synthetic_table.with_cell(0, 3, "９６０").to_text(",")),
        ("reversed columns", reversed.to_text(",")),
        ("joined files", format!("{head}{}\n{tail}", synthetic_table.0[0].join(","))),
        (
            "exponents",
            synthetic_table
                .map_cells(|row, column, cell| {
                    if row > 0 && column > 1 {
                        format!("{:E}", cell.parse::<f64>().unwrap())
                    } else {
                        cell.into()
                    }
                })
                .to_text(","),
        ),
    ] {
        workspace.write("other.csv", text);
        assert!(train_recipe_files(&workspace, "other.csv") == baseline, "{name}");
    }
}

#[test]
fn a_workbook_gives_the_same_recipe() {
    let Some(python) = external_tools::find_python() else { return };
    let workspace = SyntheticTable::new_separable().to_workspace();
    python.run_json(&workspace, "workbook.py", "");
    let baseline = train_recipe_files(&workspace, "t.csv");
    assert!(
        train_recipe_files(&workspace, "one.xlsx") == baseline
            && train_recipe_files(&workspace, "two.xlsx --sheet COPY") == baseline
    );
    workspace.assert_fails(
        &TestWorkspace::build_train_arguments("two.xlsx"),
        &["two.xlsx", "2 of its sheets", "Spectra, Copy"],
    );
    workspace.assert_fails(
        &TestWorkspace::build_train_arguments("gap.xlsx"),
        &["row 9, column `960`, is empty"],
    );
    assert_eq!(workspace.run_json("inspect one.xlsx")["rows"], 90);
}

#[test]
fn invalid_or_ambiguous_cells_are_reported_by_row_and_column() {
    let synthetic_table = SyntheticTable::new_separable();
    let counts = synthetic_table.map_cells(|row, column, cell| {
        if row > 0 && column > 1 { format!("1,{}", &cell[2..5]) } else { cell.into() }
    });
    let genotypes =
        synthetic_table.map_cells(|_, _, cell| cell.replace("sound", "AA").replace("mouldy", "Aa"));
    for (text, cause) in [
        (synthetic_table.with_cell(5, 3, "").to_text(","), "row 6, column `960`, is empty"),
        (
            synthetic_table.with_cell(5, 3, "").to_text(",").replace('\n', "\r\n\r\n"),
            "row 11, column `960`, is empty",
        ),
        (synthetic_table.with_cell(5, 3, "NaN").to_text(","), "row 6, column `960`, holds `NaN`"),
        (synthetic_table.with_cell(5, 3, "1e99").to_text(","), "row 6, column `960`, holds `1e99`"),
        (
            synthetic_table.with_cell(5, 3, "0,5").to_text(";"),
            "row 6, column `960`, holds `0,5`, but row 2 has `0.",
        ),
        (counts.to_text("\t"), "could be decimal or group thousands"),
        (synthetic_table.with_cell(5, 3, "0,5").to_text(","), "row 6 has 27 cells"),
        (synthetic_table.with_cell(9, 0, "").to_text(","), "row 10, column `class`, is empty"),
        (
            synthetic_table.with_cell(9, 0, "Total").to_text(","),
            "row 10, column `class`, holds `Total`, and its class has too few rows: 1",
        ),
        (genotypes.to_text(","), "`Aa`, which may or may not be the same as `AA`"),
        (synthetic_table.with_cell(0, 0, "kind").to_text(","), "no column `class`"),
        (
            synthetic_table.with_cell(0, 4, "#REF!").to_text(","),
            "column 5 has numbers like those of the band `960`",
        ),
        (
            synthetic_table.with_cell(0, 25, "").to_text(","),
            "column 26 has numbers like those of the band `1170`",
        ),
        (
            synthetic_table.with_cell(0, 3, "950").to_text(","),
            "columns 3 and 4 are both the band `950`",
        ),
        (
            synthetic_table
                .map_cells(|row, column, cell| {
                    if row > 0 && column == 0 { "sound" } else { cell }.into()
                })
                .to_text(","),
            "as does every other",
        ),
        (SyntheticTable(synthetic_table.0[..1].to_vec()).to_text(","), "no rows"),
        ("class,weight\na,1\n".into(), "no columns of bands"),
        (String::new(), "no table"),
    ] {
        let workspace = TestWorkspace::new();
        workspace.write("t.csv", text);
        workspace.assert_fails(&TestWorkspace::build_train_arguments(""), &["t.csv", cause]);
        assert_eq!(workspace.list_directory(""), ["t.csv"]);
    }
}

#[test]
fn skipped_rows_are_reported() {
    let workspace = SyntheticTable::new_separable().with_cell(9, 0, "").to_workspace();
    let training_result = workspace.train("--skip-unlabelled");
    assert_eq!(training_result["rows"], 89);
    assert!(
        training_result["notes"]
            .to_string()
            .contains("1 excluded, because the label is empty: row 10")
    );
}

#[test]
fn a_row_that_fails_a_step_is_reported_and_auto_skips_the_step() {
    let workspace = SyntheticTable::new_separable().with_cell(5, 3, "-0.01").to_workspace();
    workspace.assert_fails(
        &TestWorkspace::build_train_arguments("--preprocess absorbance"),
        &["row 6", "absorbance", "960 nm"],
    );
    assert!(!workspace.train("--preprocess auto")["trials"].to_string().contains("absorbance"));
}

#[test]
fn predict_keeps_the_other_columns_as_text_and_names_an_unknown_label() {
    let synthetic_table =
        SyntheticTable::new_separable().map_cells(|_, _, cell| cell.replace("broken", "=1+1"));
    let workspace = synthetic_table.to_workspace();
    workspace.train("--keep sound");
    let predicted = workspace.run_json("predict r t.csv --label class --out p.csv");
    assert_eq!((&predicted["rows"], &predicted["accuracy"]), (&90.into(), &1.0.into()));
    let rows = join_columns(&workspace.read_table("p.csv"), "given_class class fate reason");
    assert_eq!(
        rows[..3],
        ["sound sound accepted", "mouldy mouldy rejected class", "'=1+1 '=1+1 rejected class"]
    );
    assert!(workspace.run_json("predict r t.csv")["accuracy"].is_null());

    workspace.write("u.csv", synthetic_table.with_cell(4, 0, "stone").to_text(","));
    workspace.assert_fails(
        "predict r u.csv --label class --out q.csv",
        &["row 5, column `class`, holds `stone`"],
    );
    workspace.write(
        "u.csv",
        SyntheticTable(synthetic_table.0.iter().map(|row| row[..20].to_vec()).collect())
            .to_text(","),
    );
    workspace.assert_fails("predict r u.csv --out q.csv", &["u.csv", "1140 nm"]);
    workspace.assert_fails("predict r t.csv --out t.csv", &["inputs"]);
    assert!(!workspace.path("q.csv").exists());
}
