//! Reflectance images: scans of many kernels, single-kernel cubes and missing values.

use ndarray::{Array3, s};

use crate::support::belt::{
    BAD_SPECTRUM, BELT_SPECTRUM, BIL, EnviLayout, GOOD_SPECTRUM, SyntheticBelt,
    create_two_kernel_belt,
};
use crate::support::{TestWorkspace, assert_close, external_tools, join_columns, parse_cell};

const FLOAT: EnviLayout = EnviLayout { data_type: 4, ..BIL };
const VERDICT_COLUMNS: &str =
    "first_line last_line first_pixel last_pixel pixels class fate reason";

fn save_image(
    workspace: &TestWorkspace,
    name: &str,
    layout: EnviLayout,
    values: &Array3<f32>,
    header_line: &str,
) {
    layout.save(workspace, name, values);
    workspace.edit(&format!("{name}.hdr"), "ENVI\n", &format!("ENVI\n{header_line}\n"));
}

fn replay_verdicts(workspace: &TestWorkspace, arguments: &str) -> Vec<String> {
    workspace.run_json(&format!("replay {arguments} --engine rten --kernels k.csv"));
    join_columns(&workspace.read_table("k.csv"), VERDICT_COLUMNS)
}

#[track_caller]
fn assert_extracts_both_kernels(workspace: &TestWorkspace, arguments: &str) {
    workspace.run_json(&format!("extract {arguments} --out s.csv"));
    let rows = workspace.read_table("s.csv");
    let actual: Vec<_> =
        rows.iter().flat_map(|row| ["1100", "1300"].map(|nm| parse_cell(row, nm))).collect();
    assert_close(&actual, &[0.6, 0.3, 0.3, 0.6], 1e-4, arguments);
}

fn create_cube(spectrum: [f32; 4]) -> Array3<f32> {
    SyntheticBelt::new(10, 10).with_rectangle(2..8, 2..8, spectrum).reflectance
}

#[test]
fn float_and_scaled_scans_give_the_result_of_raw_counts() {
    let belt = create_two_kernel_belt();
    let workspace = belt.to_workspace();
    let expected = replay_verdicts(&workspace, "lot --recipe recipe");
    for (data_type, factor) in [(4, 1.0), (5, 1.0), (4, 100.0), (12, 1e4), (2, 1e4), (1, 250.0)] {
        let key = format!("reflectance scale factor = {factor}\nbit depth = 12");
        let values = (&belt.reflectance * factor).mapv(|value| (value * 100.0).round() / 100.0);
        let layout = EnviLayout { data_type, ..BIL };
        save_image(&workspace, "scan/x", layout, &values, if factor > 1.0 { &key } else { "" });
        assert_eq!(replay_verdicts(&workspace, "scan --recipe recipe"), expected, "{layout:?}");
        assert_extracts_both_kernels(&workspace, "scan");
    }
}

#[test]
fn an_image_of_unknown_scale_is_refused() {
    let belt = create_two_kernel_belt();
    let workspace = belt.to_workspace();
    for (layout, factor, header_line, option) in [
        (FLOAT, 100.0, "", ""),
        (BIL, 1e4, "", "--reflectance"),
        (FLOAT, 1.0, "reflectance scale factor = 10000", ""),
    ] {
        save_image(&workspace, "scan/x", layout, &(&belt.reflectance * factor), header_line);
        let command = format!("replay scan --recipe recipe {option}");
        workspace.assert_fails(&command, &["x.hdr", "reflectance scale factor"]);
    }
    workspace
        .assert_fails("extract scan --white lot/WHITEREF_lot.hdr --out s.csv", &["calibrated"]);
}

#[test]
fn reflectance_beside_references_needs_the_option_or_the_key() {
    let belt = create_two_kernel_belt();
    let workspace = belt.to_workspace();
    let expected = replay_verdicts(&workspace, "lot --recipe recipe");
    FLOAT.save(&workspace, "lot/lot", &belt.reflectance);
    workspace.assert_fails("replay lot --recipe recipe", &["--reflectance"]);
    assert_eq!(replay_verdicts(&workspace, "lot --recipe recipe --reflectance"), expected);
    assert_extracts_both_kernels(&workspace, "lot --reflectance");
    save_image(&workspace, "lot/lot", FLOAT, &belt.reflectance, "reflectance scale factor = 1");
    assert_eq!(replay_verdicts(&workspace, "lot --recipe recipe"), expected);

    let key = "reflectance scale factor = 4095";
    save_image(&workspace, "lot/lot", BIL, &belt.compute_counts(), key);
    workspace.edit("lot/WHITEREF_lot.hdr", "ENVI", &format!("ENVI\n{key}"));
    assert_eq!(replay_verdicts(&workspace, "lot --recipe recipe"), expected);
}

#[test]
fn missing_values_are_excluded_from_spectra() {
    let belt = create_two_kernel_belt();
    let workspace = belt.to_workspace();
    for missing in [-9_999.0, 15.0, f32::NAN] {
        let key = format!("data ignore value = {missing}");
        let mut values = belt.reflectance.clone();
        values[[8, 1, 5]] = missing;
        values.slice_mut(s![28, .., 25]).fill(missing);
        values.slice_mut(s![40.., .., ..]).fill(missing);
        values.slice_mut(s![.., 2, ..]).fill(missing);
        save_image(&workspace, "scan/x", FLOAT, &values, &key);
        assert_extracts_both_kernels(&workspace, "scan");
    }
    let masked = belt.reflectance.mapv(|value| if value == BELT_SPECTRUM[0] { 0.0 } else { value });
    FLOAT.save(&workspace, "scan/x", &masked);
    assert_extracts_both_kernels(&workspace, "scan");

    let mut counts = belt.compute_counts();
    counts[[8, 1, 5]] = 9_999.0;
    counts.slice_mut(s![40.., .., ..]).fill(9_999.0);
    save_image(&workspace, "lot/lot", BIL, &counts, "data ignore value = 9999");
    assert_extracts_both_kernels(&workspace, "lot");
}

#[test]
fn a_class_directory_holds_scans_and_scaled_cubes() {
    let workspace = create_two_kernel_belt().to_workspace();
    for (class, spectrum) in [("good", GOOD_SPECTRUM), ("bad", BAD_SPECTRUM)] {
        let mut tray = SyntheticBelt::new(100, 30);
        for index in 0..20 {
            let [line, pixel] = [2 + index / 2 * 9, 5 + index % 2 * 12];
            tray = tray.with_rectangle(line..line + 5, pixel..pixel + 5, spectrum);
        }
        let mut rng = fastrand::Rng::with_seed(0);
        let values = tray.reflectance.mapv(|value| value + 0.01 * rng.f32());
        for directory in ["trays", "scans"] {
            FLOAT.save(&workspace, &format!("{directory}/{class}/tray"), &values);
        }
        let cube = create_cube(spectrum) * 1e4;
        let name = format!("trays/{class}/cube");
        save_image(&workspace, &name, BIL, &cube, "reflectance scale factor = 10000");
    }
    let report = workspace.run_json("predict recipe trays");
    assert_eq!([&report["rows"], &report["accepted"]], [42, 21]);
    let options = "--model lda --preprocess none --select none --reject bad --out trained";
    assert_eq!(workspace.run_json(&format!("train scans {options}"))["rows"], 40);
}

#[test]
fn cubes_are_joined_to_laboratory_values_by_file_name() {
    let workspace = TestWorkspace::new();
    for (name, spectrum) in
        [("a/k1", GOOD_SPECTRUM), ("a/k2", BAD_SPECTRUM), ("b/k1", BAD_SPECTRUM)]
    {
        FLOAT.save(&workspace, &format!("cubes/{name}"), &create_cube(spectrum));
    }
    for (inputs, table, expected) in [
        ("cubes/a", "file,oil\nK2.hdr,5\nk1.raw,4\n", &["k1 36 4", "k2 36 5"][..]),
        ("cubes/a/k2.hdr cubes/a/k1.raw", "kernel,oil\nk1,4\nk3,6\n", &["k2 36", "k1 36 4"]),
        ("cubes", "file,oil\nb\\k1,6\nk1,7\nk2,5\n", &["k1 36", "k2 36 5", "k1 36 6"]),
    ] {
        workspace.write("lab.csv", table);
        workspace.run_json(&format!("extract {inputs} --labels lab.csv --out s.csv"));
        assert_eq!(join_columns(&workspace.read_table("s.csv"), "kernel pixels oil"), expected);
    }
    for (table, cause) in [("file,oil\nk1,4\nk1.hdr,5\n", "same cube"), ("x,oil\n1,4\n", "`file`")]
    {
        workspace.write("lab.csv", table);
        workspace.assert_fails("extract cubes/a --labels lab.csv --out s.csv", &["lab.csv", cause]);
    }
}

#[test]
fn real_maize_has_the_same_verdicts_as_counts_floats_and_scaled_integers() {
    let Some((shared, python)) =
        external_tools::find_shared_directory().zip(external_tools::find_python())
    else {
        return;
    };
    let workspace = python.create_maize_workspace(&shared, "fx17 --lines 300");
    python.run_json(&workspace, "reflectance_scans.py", "lot/capture lot");
    let recipe = "--recipe recipes/fx17-stacked1dcnn";
    let read_scores = || -> Vec<_> {
        workspace.read_table("k.csv").iter().map(|row| parse_cell(row, "score")).collect()
    };
    let expected = replay_verdicts(&workspace, &format!("lot {recipe}"));
    let expected_scores = read_scores();
    for outcome in ["accepted", "rejected"] {
        assert!(expected.iter().filter(|verdict| verdict.contains(outcome)).count() > 5);
    }
    for scan in ["float", "scaled"] {
        assert_eq!(replay_verdicts(&workspace, &format!("{scan} {recipe}")), expected, "{scan}");
        assert_close(&read_scores(), &expected_scores, 0.002, scan);
    }
}
