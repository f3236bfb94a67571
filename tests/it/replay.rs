//! `replay` on synthetic belts: recipe options, uncertain kernels, invalid input and outputs.

use ndarray::s;

use crate::support::belt::{
    BAD_SPECTRUM, BIL, GOOD_SPECTRUM, LINE_TOML, SLOTS_TOML, SyntheticBelt, create_two_kernel_belt,
};
use crate::support::{Row, TestWorkspace, assert_close, join_columns, parse_cell, to_numbers};

const REPLAY: &str = "replay lot --recipe recipe --kernels out.csv";

fn run_replay(workspace: &TestWorkspace, extra_options: &str) -> Vec<Row> {
    workspace.run_json(&format!("{REPLAY} {extra_options}"));
    workspace.read_table("out.csv")
}

fn create_workspace_with_segment_keys(belt: &SyntheticBelt, keys: &str) -> TestWorkspace {
    let workspace = belt.to_workspace();
    workspace.edit("recipe/recipe.toml", "min_pixels = 9", &format!("min_pixels = 9\n{keys}"));
    workspace
}

#[test]
fn the_kernel_table_and_summary_have_the_expected_values() {
    let workspace =
        create_two_kernel_belt().with_rectangle(40..42, 5..9, BAD_SPECTRUM).to_workspace();
    let summary = workspace.run_json(REPLAY);
    assert_eq!(
        workspace.read("out.csv"),
        "kernel,first_line,last_line,first_pixel,last_pixel,pixels,lane,slot,class,score,fate,reason,saturated_pixels\n\
         0,5,11,3,8,42,,,good,0.047426,accepted,,0\n\
         1,25,32,22,27,48,,,bad,0.952574,rejected,class,0\n"
    );
    let counts = ["lines", "lines_lost", "kernels", "accepted", "rejected", "missed", "specks"];
    assert_eq!(counts.map(|key| summary[key].as_u64().unwrap()), [50, 0, 2, 1, 1, 0, 1]);
    assert_eq!(summary["air"], false);
}

#[test]
fn kernels_cut_by_any_edge_are_rejected_and_still_scored() {
    let belt = SyntheticBelt::new(50, 40)
        .with_rectangle(0..5, 10..15, GOOD_SPECTRUM)
        .with_rectangle(10..15, 0..5, GOOD_SPECTRUM)
        .with_rectangle(20..25, 35..40, GOOD_SPECTRUM);
    let rows = run_replay(
        &belt
            .with_rectangle(30..35, 1..39, GOOD_SPECTRUM)
            .with_rectangle(45..50, 10..15, GOOD_SPECTRUM)
            .to_workspace(),
        "",
    );
    let cut = "good rejected cut";
    assert_eq!(join_columns(&rows, "class fate reason"), [cut, cut, cut, "good accepted", cut]);
}

#[test]
fn oversize_kernels_are_rejected() {
    let belt = SyntheticBelt::new(5000, 40)
        .with_rectangle(5..12, 3..9, GOOD_SPECTRUM)
        .with_rectangle(20..30, 3..9, GOOD_SPECTRUM)
        .with_rectangle(100..4900, 20..22, GOOD_SPECTRUM);
    let rows = run_replay(&create_workspace_with_segment_keys(&belt, "max_pixels = 42"), "");
    assert_eq!(join_columns(&rows, "pixels reason"), ["42", "60 oversize", "9600 oversize"]);
    // A blob longer than the line ring buffer is oversize even without `max_pixels`.
    assert_eq!(join_columns(&run_replay(&belt.to_workspace(), ""), "reason"), ["", "", "oversize"]);
}

#[test]
fn kernels_are_assigned_to_slots_by_centre_and_doubles_are_rejected() {
    let belt = SyntheticBelt::new(70, 40)
        .with_rectangle(2..7, 2..8, GOOD_SPECTRUM)
        .with_rectangle(13..19, 2..8, GOOD_SPECTRUM)
        .with_rectangle(15..26, 17..25, GOOD_SPECTRUM);
    let workspace = belt
        .with_rectangle(41..46, 32..38, GOOD_SPECTRUM)
        .with_rectangle(50..68, 32..38, BAD_SPECTRUM)
        .to_workspace();
    workspace.write("line.toml", format!("{LINE_TOML}{SLOTS_TOML}"));
    let rows = run_replay(&workspace, "--config line.toml");
    assert_eq!(
        join_columns(&rows, "lane slot reason"),
        ["0 0 double", "0 0 double", "2 1", "3 2 double", "3 2 double"]
    );
}

#[test]
fn size_limits_are_rescaled_to_the_line_resolution() {
    let workspace = create_workspace_with_segment_keys(
        &create_two_kernel_belt(),
        "max_pixels = 90\n[scale]\npixel_mm = 1\nline_mm = 0.5",
    );
    workspace.edit("recipe/recipe.toml", "min_pixels = 9", "min_pixels = 80");
    assert!(run_replay(&workspace, "").is_empty());
    assert_eq!(
        join_columns(&run_replay(&workspace, "--config line.toml"), "pixels reason"),
        ["42", "48 oversize"]
    );
}

#[test]
fn erosion_excludes_edge_pixels_from_the_spectrum() {
    let belt = SyntheticBelt::new(30, 40)
        .with_rectangle(5..10, 3..35, BAD_SPECTRUM)
        .with_rectangle(6..9, 4..34, GOOD_SPECTRUM)
        .with_rectangle(20..22, 3..30, GOOD_SPECTRUM);
    assert_eq!(join_columns(&run_replay(&belt.to_workspace(), ""), "class"), ["good", "good"]);
    assert!(parse_cell(&run_replay(&belt.to_workspace(), "")[0], "score") > 0.4);
    for depth in [1, 9] {
        let rows = run_replay(
            &create_workspace_with_segment_keys(&belt, &format!("erode_pixels = {depth}")),
            "",
        );
        assert_eq!(join_columns(&rows, "pixels score"), ["160 0.047426", "54 0.047426"]);
    }
}

#[test]
fn a_slope_rule_segments_seed_from_a_bright_tray() {
    let belt = SyntheticBelt::new(30, 40).with_rectangle(0..30, 0..40, [0.7; 4]).with_rectangle(
        5..12,
        3..9,
        GOOD_SPECTRUM,
    );
    let rows = run_replay(
        &create_workspace_with_segment_keys(
            &belt,
            "[segment.slope]\nfrom_nm = 1100\nto_nm = 1300\nmax = -0.1",
        ),
        "",
    );
    assert_eq!(join_columns(&rows, "pixels fate"), ["42 accepted"]);
}

#[test]
fn spectral_distance_from_the_belt_segments_black_seed() {
    let belt = create_two_kernel_belt().with_rectangle(40..45, 5..10, [0.0, 0.0, 0.0, 0.04]);
    assert_eq!(run_replay(&belt.to_workspace(), "").len(), 2);
    let rule =
        "[segment.belt]\nwavelengths_nm = [1000, 1200]\nreflectance = [0.1, 0.1]\ndistance = 0.05";
    assert_eq!(
        join_columns(
            &run_replay(&create_workspace_with_segment_keys(&belt, rule), ""),
            "pixels class"
        ),
        ["42 good", "48 bad", "25 bad"]
    );
}

#[test]
fn a_dead_element_is_replaced_by_the_nearest_valid_pixel_lower_on_a_tie() {
    let mut belt = SyntheticBelt::new(20, 40)
        .with_rectangle(5..12, 10..16, GOOD_SPECTRUM)
        .with_rectangle(5..12, 20..26, GOOD_SPECTRUM);
    for pixel in [12, 16, 20] {
        belt.white[[0, pixel]] = belt.dark[[0, pixel]] + 2.0;
    }
    assert_eq!(
        join_columns(&run_replay(&belt.to_workspace(), ""), "first_pixel last_pixel"),
        ["10 16", "21 25"]
    );
}

#[test]
fn mismatched_references_are_rejected() {
    let mut blind = create_two_kernel_belt();
    blind.white.slice_mut(s![2, 10..30]).fill(0.0);
    assert_eq!(
        run_replay(&blind.to_workspace(), "--cubes cubes").len(),
        2,
        "the recipe does not use that band"
    );
    blind.white.slice_mut(s![3, 10..20]).fill(0.0);
    blind
        .to_workspace()
        .assert_fails(REPLAY, &["WHITEREF_lot.hdr", "pixels 10 to 19", "1300 nm", "blind lane"]);

    let workspace = create_two_kernel_belt().to_workspace();
    workspace.assert_fails(
        &format!("{REPLAY} --white lot/DARKREF_lot.hdr --dark lot/WHITEREF_lot.hdr"),
        &["swapped"],
    );
    BIL.save(&workspace, "narrow", &SyntheticBelt::new(2, 39).compute_counts());
    workspace.assert_fails(
        &format!("{REPLAY} --dark narrow.hdr"),
        &["narrow.hdr", "39 samples", "40 samples"],
    );
    workspace.edit("lot/lot.hdr", "ENVI", "ENVI\ntint = 4");
    workspace.edit("lot/WHITEREF_lot.hdr", "ENVI", "ENVI\ntint = 2");
    workspace.assert_fails(REPLAY, &["WHITEREF_lot.hdr", "exposure of 2 ms"]);
    workspace.edit("lot/WHITEREF_lot.hdr", "1200", "1210");
    workspace.assert_fails(REPLAY, &["WHITEREF_lot.hdr", "1210 nm"]);
}

#[test]
fn an_invalid_recipe_is_rejected_without_changing_any_file() {
    for (from, to, file, cause) in [
        ("[1100, 1300]", "[1100, 1401]", "recipe.toml", "1401 nm"),
        ("[1100, 1300]", "[1100, 1200, 1300]", "model.onnx", "takes 2 values"),
        ("[1100, 1300]", "[1100, 1300]\nsteps = [{op = 'snv', ddof = 1}]", "recipe.toml", "ddof"),
        ("min_pixels", "min_pixel", "recipe.toml", "min_pixel"),
        ("format = 1", "format = 2\nnew = 1", "recipe.toml", "format 2"),
        ("reject = [\"bad\"]", "reject = [\"Bad\"]", "recipe.toml", "`Bad`"),
        ("\"good\", ", "\"good\", \"fair\", ", "model.onnx", "lists 3"),
        ("threshold = 0.5", "threshold = 50", "recipe.toml", "decision.threshold"),
        ("model.onnx", "none.onnx", "none.onnx", "cannot be read"),
        ("model.onnx", "recipe.toml", "recipe.toml", "not an ONNX model"),
    ] {
        let workspace = create_two_kernel_belt().to_workspace();
        workspace.write("out.csv", "earlier");
        workspace.edit("recipe/recipe.toml", from, to);
        workspace.assert_fails(&format!("{REPLAY} --cubes cubes"), &[file, cause]);
        assert_eq!(workspace.list_directory(""), ["line.toml", "lot", "out.csv", "recipe"]);
        assert_eq!(workspace.read("out.csv"), "earlier");
    }
}

#[test]
fn cubes_hold_every_band_and_are_never_overwritten() {
    let workspace = create_two_kernel_belt().to_workspace();
    run_replay(&workspace, "--cubes cubes");
    assert_eq!(workspace.list_directory("cubes").len(), 4);
    let cube = workspace.run_json("inspect cubes/kernel-000001.hdr");
    assert_eq!((&cube["lines"], &cube["samples"]), (&8.into(), &6.into()));
    assert_close(&to_numbers(&cube["band_means"]), &BAD_SPECTRUM.map(f64::from), 1e-6, "the cube");
    workspace.assert_fails(&format!("{REPLAY} --cubes cubes"), &["cubes", "not empty"]);
}

#[test]
fn the_kernel_table_never_overwrites_an_input_and_escapes_formulas() {
    let workspace = create_two_kernel_belt().to_workspace();
    workspace
        .assert_fails("replay lot --recipe recipe --kernels lot/lot.raw", &["lot.raw", "inputs"]);
    workspace.edit("recipe/recipe.toml", "\"good\"", "'=1+1, \"x\"'");
    assert_eq!(run_replay(&workspace, "")[0]["class"], "'=1+1, \"x\"");
}
