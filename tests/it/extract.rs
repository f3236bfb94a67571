//! `extract`: the kernel table, the annotated images, and the join of laboratory labels.

use serde_json::json;

use crate::support::belt::{
    BAD_SPECTRUM, GOOD_SPECTRUM, LINE_TOML, SLOTS_TOML, create_two_kernel_belt,
};
use crate::support::{assert_close, external_tools, join_columns, parse_cell, to_number};

#[test]
fn writes_each_kernel_with_or_without_a_recipe() {
    let workspace = create_two_kernel_belt().to_workspace();
    for options in ["--recipe recipe", ""] {
        let extracted = workspace.run_json(&format!("extract lot {options} --out s.csv"));
        assert_eq!(
            (&extracted["kernels"], &extracted["pictures"]),
            (&json!(2), &json!(["s.kernels/lot.svg"]))
        );
        let rows = workspace.read_table("s.csv");
        assert_eq!(join_columns(&rows, "capture kernel"), ["lot 0", "lot 1"]);
        for (row, expected) in rows.iter().zip([GOOD_SPECTRUM, BAD_SPECTRUM]) {
            assert_close(
                &["1000", "1100", "1200", "1300"].map(|nm| parse_cell(row, nm)),
                &expected.map(f64::from),
                1e-3,
                options,
            );
        }
    }
    let image = workspace.read("s.kernels/lot.svg");
    assert!(
        image.contains(">0</text>")
            && image.contains(">1</text>")
            && image.contains("base64,iVBOR")
    );
    workspace.assert_fails("extract lot lot --out s.csv", &["twice"]);
}

#[test]
fn labels_are_joined_and_unmatched_rows_are_reported() {
    let workspace = create_two_kernel_belt().to_workspace();
    workspace.write(
        "lab.csv",
        "Results\n\nCapture;Kernel;Oil;Remark\nLOT.hdr;1;3,25;=cmd\nlot;7;4,5;x\nother;0;1,5;x\n",
    );
    let labels = workspace.run_json("extract lot --out s.csv --labels lab.csv")["labels"].take();
    assert_eq!(
        join_columns(&workspace.read_table("s.csv"), "kernel Oil Remark"),
        ["0", "1 3.25 '=cmd"]
    );
    let unmatched = ["row 5 (lot, kernel 7)", "row 6 (other, kernel 0)"];
    assert_eq!(
        labels,
        json!({"matched": 1, "results_without_kernel": unmatched, "kernels_without_result": ["kernel 0 of lot"]})
    );

    workspace.write("line.toml", format!("{LINE_TOML}{SLOTS_TOML}"));
    workspace.run_json("extract lot --config line.toml --out s.csv");
    let lane_and_slot =
        join_columns(&workspace.read_table("s.csv"), "lane slot")[1].replace(' ', ",");
    workspace.write("lab.csv", format!("lane,slot,class\n{lane_and_slot},bad\n"));
    workspace.run_json("extract lot --config line.toml --out s.csv --labels lab.csv");
    assert_eq!(join_columns(&workspace.read_table("s.csv"), "kernel class"), ["0", "1 bad"]);

    for (labels_csv, cause) in [
        ("lane,slot,class\n0,0,bad\n", "[belt.slots]"),
        ("kernel,class\n1,bad\n1,good\n", "row 3, column `kernel`, names the same kernel as row 2"),
        ("kernel,class\n8,bad\n", "none of its rows"),
        ("seed,class\n1,bad\n", "no column `kernel`"),
    ] {
        workspace.write("lab.csv", labels_csv);
        workspace.assert_fails("extract lot --out new.csv --labels lab.csv", &["lab.csv", cause]);
    }
    assert!(!workspace.path("new.csv").exists() && !workspace.path("new.kernels").exists());
}

#[test]
fn real_maize_with_laboratory_labels_trains_an_oil_recipe() {
    let Some((python, shared)) =
        external_tools::find_python().zip(external_tools::find_shared_directory())
    else {
        return;
    };
    let workspace = python.create_maize_workspace(&shared, "pockets");
    let slots = "[belt.slots]\nlanes = 7\nlane_pixels = 45\npitch_mm = 55\n";
    workspace.write("line.toml", LINE_TOML.replace("valves = 4", "valves = 7") + slots);
    let extracted =
        workspace.run_json("extract lot --config line.toml --labels lot/truth.csv --out s.csv");
    let kernel_count = workspace.read_table("lot/truth.csv").len();
    assert_eq!(
        extracted["labels"],
        json!({"matched": kernel_count, "results_without_kernel": [], "kernels_without_result": []})
    );

    workspace.train("s.csv --label oil_percent --model pls:12 --below 3.3");
    assert_eq!(
        workspace.read_recipe("r")["segment"]["kernel_pixels"],
        extracted["segment"]["kernel_pixels"]
    );
    assert!(
        to_number(&workspace.run_json("predict r s.csv --label oil_percent --out p.csv")["r2"])
            > 0.8
    );
    workspace.run_json("replay lot --recipe r --config line.toml --kernels k.csv");
    assert_eq!(
        join_columns(&workspace.read_table("k.csv"), "kernel score fate"),
        join_columns(&workspace.read_table("p.csv"), "kernel score fate")
    );
}
