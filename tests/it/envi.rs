//! ENVI captures: data layouts, header syntax variants and vendor directory layouts.

use std::fs;

use ndarray::Axis;
use serde_json::Value;

use crate::support::belt::{BIL, EnviLayout, WAVELENGTHS_NM, create_two_kernel_belt};
use crate::support::{TestWorkspace, assert_close, external_tools, to_number, to_numbers};

const REPLAY: &str = "--recipe recipe --engine rten --kernels out.csv";

fn replay_to_csv(workspace: &TestWorkspace, capture: &str) -> String {
    workspace.run_json(&format!("replay {capture} {REPLAY}"));
    workspace.read("out.csv")
}

fn move_file(workspace: &TestWorkspace, from: &str, to: &str) {
    fs::create_dir_all(workspace.path(to).parent().unwrap()).unwrap();
    fs::rename(workspace.path(from), workspace.path(to)).unwrap();
}

#[test]
fn every_layout_gives_the_same_kernels() {
    let belt = create_two_kernel_belt();
    let baseline = replay_to_csv(&belt.to_workspace(), "lot");
    assert_eq!(baseline.lines().count(), 3);
    let means = belt
        .compute_counts()
        .mapv(f64::from)
        .mean_axis(Axis(2))
        .unwrap()
        .mean_axis(Axis(0))
        .unwrap();
    for interleave in ["bil", "bip", "bsq"] {
        for data_type in [1, 2, 3, 4, 5, 12, 13, 14, 15] {
            for (big_endian, offset) in [(false, 0), (true, 13)] {
                let layout = EnviLayout { interleave, data_type, big_endian, offset };
                let workspace = belt.to_workspace_with_layout(layout);
                assert_eq!(replay_to_csv(&workspace, "lot"), baseline, "{layout:?}");
                let actual = to_numbers(&workspace.run_json("inspect lot")["band_means"]);
                assert_close(&actual, &means.to_vec(), 1e-9, &format!("{layout:?}"));
            }
        }
    }
}

#[test]
fn signed_counts_keep_their_sign() {
    let workspace = TestWorkspace::new();
    for data_type in [2, 3, 14] {
        EnviLayout { data_type, ..BIL }.save(
            &workspace,
            "x",
            &ndarray::Array3::from_elem((2, 4, 3), -300.0),
        );
        assert_eq!(to_numbers(&workspace.run_json("inspect x.raw")["band_means"]), [-300.0; 4]);
    }
}

#[test]
fn header_syntax_variants_parse_to_the_same_values() {
    let workspace = create_two_kernel_belt().to_workspace();
    let (baseline, text) = (workspace.run_json("inspect lot"), workspace.read("lot/lot.hdr"));
    let list = "{1000, 1100, 1200, 1300}";
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: Vec<Vec<u8>> = vec![
        utf16,
        [text.as_bytes(), b"temperature = 20 \xb0C\n"].concat(),
        format!("\u{feff}{text}").into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.replace('\n', "\n\n").replace(" = ", "\t=").into(),
        text.to_uppercase().into(),
        text.replace("header offset", "headeroffset").replace("data type", "Data_Type").into(),
        text.replace("byte order = 0\n", "").replace("header offset = 0\n", "").into(),
        format!("{text}; lines = 7\n;bands = {{\n").into(),
        format!("{text}description = {{\nlines = 7\n{{nested}}\ninterleave = bsq }}\n").into(),
        format!("{text}default bands = {{0, 99.5, red}}\nmajor frame offsets = {{0, 0}}\n").into(),
        text.replace(list, "{\n1000\n,1100\n; second half\n,1200\n,1300\n}").into(),
        text.replace(list, "\n{1000,\n1100,\n1200,\n1.3e3,\n}").into(),
        text.replace(list, "{1.0, 1.1, 1.2, 1.3}\nwavelength units = Micrometers").into(),
        text.replace(list, "{1.0, 1.1, 1.2, 1.3}\nwavelength units = Unknown").into(),
    ];
    assert_eq!(to_numbers(&baseline["wavelengths_nm"]), WAVELENGTHS_NM);
    for variant in variants {
        workspace.write("lot/lot.hdr", &variant);
        assert_eq!(
            workspace.run_json("inspect lot"),
            baseline,
            "{}",
            String::from_utf8_lossy(&variant)
        );
    }
}

#[test]
fn invalid_headers_are_rejected_with_the_cause() {
    for (from, to, cause) in [
        ("interleave = bil\n", "", "interleave"),
        ("interleave = bil", "interleave = bli", "`bli`"),
        ("lines = 50", "lines = 51", "too short"),
        ("lines = 50", "lines = 0", "lines is 0"),
        ("lines = 50", "lines = 50\nlines = 49", "twice"),
        ("samples = 40", "samples = 99999999999", "samples is"),
        ("samples = 40\n", "", "`samples`"),
        ("header offset = 0", "header offset = 18446744073709551615", "too short"),
        ("data type = 12", "data type = 6", "complex"),
        ("byte order = 0", "byte order = 2", "byte order"),
        ("byte order = 0", "file compression = 1", "compression"),
        (", 1300}", "}", "3 wavelengths for 4 bands"),
        ("1300}", "1300", "never closed"),
        ("1300}", "nan}", "`nan`"),
        ("ENVI", "NROWS 50", "not an ENVI header"),
    ] {
        let workspace = create_two_kernel_belt().to_workspace();
        workspace.edit("lot/lot.hdr", from, to);
        workspace.assert_fails("inspect lot", &["lot.hdr", cause]);
    }
}

#[test]
fn a_capture_is_found_in_each_vendor_directory_layout() {
    let baseline = replay_to_csv(&create_two_kernel_belt().to_workspace(), "lot");
    for (directory, names, data, header) in [
        ("a/capture", ["a", "WHITEREF_a", "DARKREF_a"], ".raw", ".hdr"),
        ("a", ["raw_0", "whiteReference", "darkReference"], "", ".hdr"),
        ("a", ["scan.v1.2", "WHITEREF_scan.v1.2", "DARKREF_scan.v1.2"], ".bil", ".bil.hdr"),
        ("a", ["white-maize", "white", "dark"], ".IMG", ".HDR"),
        ("a", ["renamed", "WHITEREF_old", "DARKREF_old"], ".dat", ".hdr"),
    ] {
        let workspace = create_two_kernel_belt().to_workspace();
        for (old, new) in ["lot", "WHITEREF_lot", "DARKREF_lot"].iter().zip(names) {
            move_file(&workspace, &format!("lot/{old}.raw"), &format!("{directory}/{new}{data}"));
            move_file(&workspace, &format!("lot/{old}.hdr"), &format!("{directory}/{new}{header}"));
        }
        workspace.write(&format!("{directory}/._{}.hdr", names[0]), "left by macOS");
        let stem = format!("{directory}/{}", names[0]);
        for path in ["a".to_owned(), format!("{stem}{data}"), format!("{stem}{header}")] {
            assert_eq!(replay_to_csv(&workspace, &path), baseline, "{path}");
        }
    }
}

#[test]
fn a_data_file_is_paired_with_its_matching_header() {
    let workspace = create_two_kernel_belt().to_workspace();
    move_file(&workspace, "lot/lot.hdr", "lot/lot.raw.hdr");
    workspace
        .write("lot/lot.hdr", workspace.read("lot/lot.raw.hdr").replace("lines = 50", "lines = 2"));
    for (path, line_count) in
        [("lot", 50), ("lot/lot.raw", 50), ("lot/lot.raw.hdr", 50), ("lot/lot.hdr", 2)]
    {
        assert_eq!(workspace.run_json(&format!("inspect {path}"))["lines"], line_count, "{path}");
    }
    workspace.write("lot/lot.img", [0; 640]);
    assert_eq!(workspace.run_json("inspect lot/lot.hdr")["data"], "lot/lot.img");
}

#[test]
fn references_of_another_capture_are_not_used_implicitly() {
    let workspace = create_two_kernel_belt().to_workspace();
    BIL.save(&workspace, "lot/other", &create_two_kernel_belt().compute_counts());
    workspace.assert_fails(&format!("replay lot {REPLAY}"), &["several captures", "other.hdr"]);
    workspace.assert_fails(
        &format!("replay lot/other.hdr {REPLAY}"),
        &["no white reference", "--white"],
    );
    let with_explicit_references = replay_to_csv(
        &workspace,
        "lot/other.hdr --white lot/WHITEREF_lot.hdr --dark lot/DARKREF_lot.raw",
    );
    assert_eq!(with_explicit_references, replay_to_csv(&workspace, "lot/lot.hdr"));
}

#[test]
fn vendor_files_match_the_expected_metadata() {
    let Some(directory) =
        external_tools::find_shared_directory().map(|shared| shared.join("data/envi"))
    else {
        return;
    };
    let expected_by_name: Value =
        serde_json::from_slice(&fs::read(directory.join("expected.json")).unwrap()).unwrap();
    assert!(expected_by_name.as_object().unwrap().len() >= 18);
    for (name, expected) in expected_by_name.as_object().unwrap() {
        let (workspace, header) = (TestWorkspace::new(), directory.join(name));
        let command = if expected["data"].is_null() {
            workspace.create_symlink("x.hdr", &header);
            let bytes = expected["data_bytes"].as_u64().unwrap_or(0);
            fs::File::create(workspace.path("x.raw")).unwrap().set_len(bytes).unwrap();
            "inspect x.hdr".to_owned()
        } else {
            workspace.create_symlink("envi", &directory);
            format!("inspect envi/{name}")
        };
        if expected.get("refused").is_some() {
            workspace.assert_fails(&command, &["not an ENVI header"]);
            continue;
        }
        let actual = workspace.run_json(&command);
        for key in ["samples", "lines", "bands"] {
            assert_eq!(actual[key], expected[key], "{name}");
        }
        assert_eq!(
            actual["wavelengths_nm"].is_null(),
            expected["wavelength_ends_nm"].is_null(),
            "{name}"
        );
        for (key, endpoints_key) in
            [("wavelengths_nm", "wavelength_ends_nm"), ("band_means", "band_mean_ends")]
        {
            if let (Some(values), true) =
                (actual[key].as_array(), expected[endpoints_key].is_array())
            {
                assert_close(
                    &[to_number(&values[0]), to_number(&values[values.len() - 1])],
                    &to_numbers(&expected[endpoints_key]),
                    1e-6,
                    name,
                );
            }
        }
    }
}
