//! Captures whose references, byte order or file format would give wrong spectra.

use std::fs;
use std::process::Command;

use ndarray::{Array2, Array3, Axis, s};

use crate::support::belt::{BIL, SyntheticBelt, create_two_kernel_belt};
use crate::support::{TestWorkspace, assert_close, external_tools, parse_cell};

const EXTRACT: &str = "extract lot --out s.csv";

/// Creates a 12-bit belt whose illumination depends on the band and the pixel.
fn create_12_bit_belt() -> SyntheticBelt {
    let mut belt = create_two_kernel_belt();
    let illumination = Array2::from_shape_fn((4, 40), |(band, x)| 2_000 + 400 * band + 3 * x);
    belt.white = &belt.dark + illumination.mapv(az::cast::<usize, f32>);
    belt
}

fn repeat_line(counts: &Array2<f32>, line_count: usize) -> Array3<f32> {
    ndarray::stack(Axis(0), &vec![counts.view(); line_count]).unwrap()
}

fn extract_table(workspace: &TestWorkspace, command: &str) -> String {
    workspace.run_json(command);
    workspace.read("s.csv")
}

#[test]
fn belt_lines_in_a_white_are_excluded_unless_they_are_the_majority() {
    let belt = create_12_bit_belt();
    let workspace = belt.to_workspace();
    let expected = extract_table(&workspace, EXTRACT);
    let mut white = repeat_line(&belt.white, 10);
    white.slice_mut(s![..3, .., ..]).mapv_inplace(|count| 0.1 * count);
    white.slice_mut(s![3, .., ..]).mapv_inplace(|count| 0.9 * count);
    BIL.save(&workspace, "lot/WHITEREF_lot", &white);
    assert_eq!(extract_table(&workspace, EXTRACT), expected);
    white.slice_mut(s![7.., .., ..]).mapv_inplace(|count| 0.1 * count);
    BIL.save(&workspace, "lot/WHITEREF_lot", &white);
    workspace.assert_fails(EXTRACT, &["WHITEREF_lot.hdr", "6 of its 10 lines"]);
}

#[test]
fn reference_files_get_the_checks_of_live_references() {
    let belt = create_12_bit_belt();
    let signal = &belt.white - &belt.dark;
    for (name, counts, header_line, cause) in [
        ("WHITEREF_lot", (&belt.white * 1.5).mapv(|count| count.min(4_095.0)), "", "saturated"),
        ("WHITEREF_lot", belt.white.mapv(|count| count.min(3e3)), "ceiling = 3000", "saturated"),
        ("WHITEREF_lot", &belt.dark + &signal * 0.05, "", "too dim"),
        ("DARKREF_lot", &belt.dark + &signal * 0.05, "", "light in it"),
        ("DARKREF_lot", &belt.dark + 1_500.0, "bit depth = 12", "light in it"),
    ] {
        let workspace = belt.to_workspace();
        BIL.save(&workspace, &format!("lot/{name}"), &repeat_line(&counts, 2));
        workspace.edit("lot/lot.hdr", "ENVI", &format!("ENVI\n{header_line}"));
        workspace.assert_fails(EXTRACT, &[name, cause]);
    }
}

#[test]
fn a_reference_with_another_exposure_or_gain_is_refused() {
    for key in ["shutter", ";Exposure (ms)", "integration time", "gain"] {
        let workspace = create_two_kernel_belt().to_workspace();
        for header in ["lot/lot.hdr", "lot/WHITEREF_lot.hdr"] {
            workspace.edit(header, "ENVI", &format!("ENVI\n{key} = 15"));
        }
        workspace.run_json(EXTRACT);
        workspace.edit("lot/WHITEREF_lot.hdr", "= 15", "= 7.5");
        workspace.assert_fails(EXTRACT, &["WHITEREF_lot.hdr", "7.5", key.trim_start_matches(';')]);
    }
}

#[test]
fn a_wrong_byte_order_is_refused() {
    for name in ["lot/lot.hdr", "lot/WHITEREF_lot.hdr"] {
        let workspace = create_12_bit_belt().to_workspace();
        workspace.edit(name, "byte order = 0", "byte order = 1");
        for command in [EXTRACT, &format!("inspect {name}")] {
            workspace.assert_fails(command, &[name, "set `byte order = 0`"]);
        }
    }
}

#[test]
fn a_tiff_file_is_refused_with_or_without_a_header() {
    let workspace = create_two_kernel_belt().to_workspace();
    workspace.write("t.tif", [b"II*\0".to_vec(), vec![1; 20_000]].concat());
    workspace.assert_fails("inspect t.tif", &["TIFF"]);
    workspace.write("t.hdr", workspace.read("lot/lot.hdr"));
    for path in ["t.tif", "t.hdr"] {
        workspace.assert_fails(&format!("inspect {path}"), &["t.tif", "TIFF"]);
    }
}

#[test]
fn a_data_file_may_have_any_extension() {
    let workspace = create_two_kernel_belt().to_workspace();
    let expected = extract_table(&workspace, EXTRACT);
    for name in ["lot", "WHITEREF_lot", "DARKREF_lot"] {
        let path = workspace.path(&format!("lot/{name}.raw"));
        fs::rename(&path, path.with_extension("xyz")).unwrap();
    }
    workspace.write("lot/lot.log", "0 dropped frames");
    assert_eq!(extract_table(&workspace, EXTRACT), expected);
    workspace
        .write("lot/lot.xyz", [fs::read(workspace.path("lot/lot.xyz")).unwrap(), vec![0]].concat());
    assert_eq!(extract_table(&workspace, "extract lot/lot.xyz --out s.csv"), expected);
}

#[test]
fn the_shared_capture_cases_give_their_expected_results() {
    let Some(shared) = external_tools::find_shared_directory() else { return };
    let copy_case = |name: &str| {
        let workspace = TestWorkspace::new();
        let source = shared.join("cases").join(name).join(".");
        let mut command = Command::new("cp");
        command.args(["-r", "--no-preserve=mode"]).arg(source).arg(workspace.path(""));
        assert!(command.status().unwrap().success());
        workspace
    };
    for (case, arguments) in [
        ("reflectance-scene", "results/REFLECTANCE_010.hdr"),
        ("white-with-belt-lines", "cap"),
        (
            "other-extension",
            "cap/scan.spe --white cap/WHITEREF_scan.spe --dark cap/DARKREF_scan.spe",
        ),
    ] {
        let workspace = copy_case(case);
        workspace.run_json(&format!("extract {arguments} --out s.csv"));
        let rows = workspace.read_table("s.csv");
        assert_eq!(rows.len(), 6, "{case}");
        let actual = ["950", "1000", "1050", "1100", "1150"].map(|nm| parse_cell(&rows[0], nm));
        assert_close(&actual, &[0.557, 0.5596, 0.5578, 0.5527, 0.5332], 0.003, case);
    }
    for (case, directory) in
        [("reflectance-trays-as-one-kernel", "trays"), ("cubes-scale-factor", "cubes")]
    {
        let report = copy_case(case).run_json(&format!("predict recipe {directory}"));
        assert_eq!([&report["rows"], &report["accepted"]], [12, 6], "{case}");
    }
    let workspace = copy_case("reflectance-trays-as-one-kernel");
    assert_eq!(workspace.run_json("replay trays/sound --recipe recipe")["accepted"], 6);
    for (case, command, cause) in [
        ("white-other-shutter", "extract cap --out s.csv", "white reference"),
        ("wrong-byte-order", "extract cap --out s.csv", "byte order"),
        ("tiff-with-envi-header", "inspect t.tif", "TIFF"),
    ] {
        copy_case(case).assert_fails(command, &[cause]);
    }
}
