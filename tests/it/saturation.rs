//! Saturated pixels: the sources of the full scale, and exclusion from measurements.

use ndarray::s;
use seedsort_devices::simulator::SharedProcessModel;
use seedsort_runtime::LineConfig;

use crate::support::belt::{BAD_SPECTRUM, BIL, EnviLayout, GOOD_SPECTRUM, SyntheticBelt};
use crate::support::{TestWorkspace, join_columns, parse_cell};

const REPLAY: &str = "replay lot --config line.toml --kernels k.csv";
const UNAFFECTED: &str = "0.047426 accepted";

/// A good 10 x 10 kernel under a white of about 2,500 counts. Its first `pixel_count` pixels have
/// `count` in `bands`.
fn write_capture(
    pixel_count: usize,
    bands: &[usize],
    count: f32,
    layout: EnviLayout,
) -> TestWorkspace {
    let mut belt = SyntheticBelt::new(30, 40).with_rectangle(10..20, 10..20, GOOD_SPECTRUM);
    belt.white = &belt.dark + 2_500.0;
    let workspace = belt.to_workspace_with_layout(layout);
    let mut counts = belt.compute_counts();
    for index in 0..pixel_count {
        for &band in bands {
            counts[[10 + index / 10, band, 10 + index % 10]] = count;
        }
    }
    layout.save(&workspace, "lot/lot", &counts);
    workspace
}

fn add_header_line(workspace: &TestWorkspace, line: &str) {
    workspace.edit("lot/lot.hdr", "ENVI\n", &format!("ENVI\n{line}\n"));
}

fn replay_saturated_pixels(workspace: &TestWorkspace) -> f64 {
    let summary = workspace.run_json(REPLAY);
    let counted = parse_cell(&workspace.read_table("k.csv")[0], "saturated_pixels");
    assert_eq!(summary["saturated_pixels"].as_f64().unwrap_or(0.0), counted);
    counted
}

#[test]
fn saturated_pixels_do_not_change_the_score_and_are_counted() {
    for data_type in [12, 2, 4] {
        for bands in [&[0, 1, 2, 3][..], &[3], &[1]] {
            let workspace = write_capture(23, bands, 4_095.0, EnviLayout { data_type, ..BIL });
            assert_eq!(replay_saturated_pixels(&workspace), 23.0);
            let rows = workspace.read_table("k.csv");
            assert_eq!(join_columns(&rows, "score fate"), [UNAFFECTED]);
            assert_eq!(join_columns(&rows, "pixels"), ["100"]);
        }
    }
    // The recipe does not measure band 2.
    assert_eq!(replay_saturated_pixels(&write_capture(23, &[2], 4_095.0, BIL)), 0.0);
}

#[test]
fn a_kernel_that_is_more_than_half_saturated_is_unsure() {
    for (pixel_count, expected) in
        [(50, "accepted  50"), (51, "rejected unsure 51"), (100, "rejected unsure 100")]
    {
        let workspace = write_capture(pixel_count, &[0, 1, 2, 3], 4_095.0, BIL);
        workspace.run_json(REPLAY);
        assert_eq!(
            join_columns(&workspace.read_table("k.csv"), "fate reason saturated_pixels"),
            [expected]
        );
    }
}

#[test]
fn a_slope_rule_does_not_hide_a_saturated_kernel() {
    let workspace = write_capture(100, &[0, 1, 2, 3], 4_095.0, BIL);
    let rule = "slope = { from_nm = 1300, to_nm = 1100, min = 0.1 }\n[model]";
    workspace.edit("recipe/recipe.toml", "[model]", rule);
    workspace.run_json(REPLAY);
    assert_eq!(join_columns(&workspace.read_table("k.csv"), "fate reason"), ["rejected unsure"]);
}

#[test]
fn the_full_scale_is_inferred_only_from_a_peak_at_a_standard_maximum() {
    for (count, expected) in
        [(1_023.0, 0.0), (4_094.0, 0.0), (5_000.0, 0.0), (16_383.0, 5.0), (65_535.0, 5.0)]
    {
        assert_eq!(replay_saturated_pixels(&write_capture(5, &[3], count, BIL)), expected);
    }
    // In 16-bit data under a dim white, one higher count shows that 4095 is not the maximum.
    let mut belt = SyntheticBelt::new(30, 40).with_rectangle(10..20, 10..20, GOOD_SPECTRUM);
    belt.white = &belt.dark + 4_000.0;
    let workspace = belt.to_workspace();
    let mut counts = belt.compute_counts();
    counts.slice_mut(s![10, 3, 10..15]).fill(4_095.0);
    counts[[15, 1, 15]] = 4_500.0;
    BIL.save(&workspace, "lot/lot", &counts);
    assert_eq!(replay_saturated_pixels(&workspace), 0.0);
}

#[test]
fn the_header_or_line_config_sets_the_full_scale() {
    for (count, header_line, expected) in [
        (4_095.0, "bit depth = 16", 0.0),
        (4_100.0, "bit depth = 12", 5.0),
        (3_000.0, "ceiling = 3000", 5.0),
        (4_095.0, "ceiling = 8190\nbit depth = 12", 0.0),
        // The white reference exceeds 1023, so the full scale is inferred.
        (4_095.0, "bit depth = 10", 5.0),
        (4_095.0, "ceiling = none", 5.0),
    ] {
        let workspace = write_capture(5, &[3], count, BIL);
        add_header_line(&workspace, header_line);
        assert_eq!(replay_saturated_pixels(&workspace), expected, "{header_line}");
    }
    let workspace = write_capture(5, &[3], 3_000.0, BIL);
    add_header_line(&workspace, "ceiling = 4095");
    workspace.edit("line.toml", "[belt]", "full_scale = 3000\n[belt]");
    assert_eq!(replay_saturated_pixels(&workspace), 5.0);
    let line = LineConfig::load(&workspace.path("line.toml")).unwrap();
    let camera =
        seedsort_runtime::open_camera(&line, &SharedProcessModel::new(&line.simulator), None)
            .unwrap()
            .camera;
    assert_eq!(camera.sensor().full_scale, Some(3_000.0));
}

#[test]
fn a_saturated_patch_does_not_bias_the_mean_against_its_region() {
    // The left 12 columns are bad and the right 8 good. The patch covers 36 bad pixels.
    let belt = SyntheticBelt::new(30, 40)
        .with_rectangle(10..20, 10..22, BAD_SPECTRUM)
        .with_rectangle(10..20, 22..30, GOOD_SPECTRUM);
    let scores = [0, 6].map(|patch_side| {
        let workspace = belt.to_workspace();
        let mut counts = belt.compute_counts();
        counts.slice_mut(s![12..12 + patch_side, .., 12..12 + patch_side]).fill(255.0);
        BIL.save(&workspace, "lot/lot", &counts);
        workspace.run_json(REPLAY);
        parse_cell(&workspace.read_table("k.csv")[0], "score")
    });
    assert!(scores[0] > 0.6 && (scores[0] - scores[1]).abs() < 1e-4, "{scores:?}");
}

#[test]
fn cubes_and_extracted_spectra_leave_saturated_pixels_out() {
    let workspace = write_capture(23, &[2], 4_095.0, BIL);
    workspace.run_json(&format!("{REPLAY} --cubes cubes"));
    let bytes = std::fs::read(workspace.path("cubes/kernel-000000.raw")).unwrap();
    let values: Vec<_> = bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect();
    assert_eq!(values.iter().filter(|&&value| value != 0.0).count(), 4 * 77);
    assert!(values.iter().all(|&value| value < 0.61));

    workspace.run_json("extract lot --out spectra.csv");
    let rows = workspace.read_table("spectra.csv");
    let (_, reflectance) = rows[0].iter().find(|(column, _)| column.starts_with("1200")).unwrap();
    assert!((reflectance.parse::<f32>().unwrap() - GOOD_SPECTRUM[2]).abs() < 1e-4, "{reflectance}");
}

#[test]
fn a_simulated_capture_states_its_full_scale() {
    let workspace = TestWorkspace::new();
    workspace.run_json("simulate lot --seconds 0.01");
    assert!(workspace.read("lot/lot.hdr").contains("\nceiling = 4095\n"));
}
