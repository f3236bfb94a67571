//! Classification by patch, label masks, and crops of bulk seed.

use png::{BitDepth, ColorType};

use crate::support::belt::{BAD_SPECTRUM, GOOD_SPECTRUM, SyntheticBelt};
use crate::support::simulation::Simulation;
use crate::support::{TestWorkspace, join_columns, to_number};

const SPOT: &str = "simulator.defect = 'spot'";

#[test]
fn patch_classification_detects_a_5_percent_spot_that_the_mean_spectrum_misses() {
    let workspace = TestWorkspace::new();
    workspace.write("line.toml", "");
    workspace.simulate_class_captures("whole", 1, 0.9);
    workspace.train("whole --every 4 --preprocess snv --out mean");
    let by_mean =
        Simulation::with_trained_recipe(4.0, SPOT, &workspace.path("mean")).run().ground_truth;
    assert!(by_mean.bad > 50 && 20 * by_mean.bad_removed < by_mean.bad, "{by_mean:?}");

    workspace.write("line.toml", SPOT);
    for seed in 0..3 {
        workspace.run_json(&format!("simulate marked/sound/{seed} --config line.toml --seconds 0.6 --seed {seed} --bad-share 0.6"));
    }
    let training_result = workspace.train("marked --every 4 --preprocess snv");
    assert!(
        training_result["groups"] == 3
            && training_result["optimistic"] == false
            && training_result["decision"]["reject"][0] == "mould",
        "{training_result}"
    );
    let by_region =
        Simulation::with_trained_recipe(4.0, SPOT, &workspace.path("r")).run().ground_truth;
    println!("by the mean: {by_mean:?}; by region: {by_region:?}");
    assert!(
        100 * by_region.bad_removed >= 95 * by_region.bad
            && 100 * by_region.good_lost <= by_region.good
    );
    workspace.assert_replay_matches_predict("r", "");

    // A recipe trained from an extracted table also classifies by patch.
    workspace.run_json("extract marked/sound/0 marked/sound/1 --out t.csv");
    workspace
        .train("--every 4 --preprocess snv --region-share 0.03 --reject mould --out from-table");
    assert_eq!(
        workspace.read_recipe("from-table")["regions"],
        serde_json::json!({"pixels": 2, "share": 0.03})
    );
    let [from_table, from_captures] =
        ["from-table", "r"].map(|recipe| workspace.run_json(&format!("predict {recipe} marked")));
    assert!(to_number(&from_captures["accuracy"]) > 0.95, "a masked kernel has the mask's class");
    assert!(
        to_number(&from_table["rejected"]) > 0.7 * to_number(&from_captures["rejected"]),
        "{from_table}"
    );
}

/// Draws one kernel of 8 x 8 pixels, whose top-left 2 x 4 pixels are bad.
fn create_spotted_kernel_workspace() -> TestWorkspace {
    SyntheticBelt::new(20, 40)
        .with_rectangle(6..14, 10..18, GOOD_SPECTRUM)
        .with_rectangle(6..8, 10..14, BAD_SPECTRUM)
        .to_workspace()
}

#[test]
fn a_kernel_is_rejected_exactly_at_the_configured_patch_fraction() {
    for (keys, expected) in [
        ("", "accepted"),
        ("regions = {pixels = 2, share = 0.125}", "rejected"),
        ("regions = {pixels = 2, share = 0.126}", "accepted"),
    ] {
        let workspace = create_spotted_kernel_workspace();
        workspace.edit("recipe/recipe.toml", "[segment]", &format!("{keys}\n[segment]"));
        workspace.run_json("replay lot --recipe recipe --kernels k.csv");
        assert_eq!(join_columns(&workspace.read_table("k.csv"), "fate"), [expected], "{keys}");
    }
}

fn encode_png(
    colour: ColorType,
    depth: BitDepth,
    line_count: u32,
    pixel: impl Fn(u32, u32) -> Vec<u8>,
) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, 40, line_count);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    if colour == ColorType::Indexed {
        encoder.set_palette(vec![0, 0, 0, 128, 0, 0]);
    }
    let data: Vec<_> =
        (0..line_count * 40).flat_map(|index| pixel(index / 40, index % 40)).collect();
    encoder.write_header().unwrap().write_image_data(&data).unwrap();
    bytes
}

#[test]
fn a_label_mask_is_read_in_each_png_colour_type() {
    use BitDepth::*;
    use ColorType::*;
    for (name, colour, depth, [background, foreground], class) in [
        ("lot.mask.png", Grayscale, Eight, [&[0][..], &[255]], "defect"),
        ("lot.mask.png", Grayscale, Eight, [&[255], &[0]], "defect"),
        ("lot.mask.png", Grayscale, Sixteen, [&[0, 0], &[0, 2]], "defect-2"),
        ("lot.mask.png", Indexed, Eight, [&[0], &[1]], "defect-800000"),
        ("LOT.Mask.dry rot.PNG", Rgb, Eight, [&[255; 3], &[200, 0, 0]], "dry rot"),
        ("lot.mask.rot.png", Rgba, Eight, [&[9, 9, 9, 0], &[0, 0, 0, 255]], "rot"),
    ] {
        let workspace = create_spotted_kernel_workspace();
        let is_marked = |y, x| (6..8).contains(&y) && (10..14).contains(&x);
        workspace.write(
            &format!("lot/{name}"),
            encode_png(colour, depth, 20, |y, x| {
                if is_marked(y, x) { foreground } else { background }.to_vec()
            }),
        );
        workspace.run_json("extract lot --recipe recipe --out t.csv");
        let rows =
            join_columns(&workspace.read_table("t.csv"), "patch first_line first_pixel class");
        assert_eq!(
            rows[..3],
            [format!("0 6 10 {class}"), format!("1 6 12 {class}"), "2 6 14 unmarked".into()],
            "{name}"
        );
        assert_eq!(rows.iter().filter(|row| row.ends_with("unmarked")).count(), 14);
    }
    let workspace = create_spotted_kernel_workspace();
    for (mask, cause) in [
        (encode_png(Grayscale, Eight, 19, |_, _| vec![0]), "40 x 19"),
        (encode_png(Grayscale, Eight, 20, |_, x| vec![az::cast(x)]), "more than 16 colours"),
        (b"no image".to_vec(), "cannot be read"),
    ] {
        workspace.write("lot/lot.mask.png", mask);
        workspace.assert_fails("extract lot --recipe recipe --out t.csv", &["lot.mask.png", cause]);
    }
}

#[test]
fn bulk_seed_is_split_into_crops_grouped_by_capture() {
    let (workspace, mut rng) = (TestWorkspace::new(), fastrand::Rng::with_seed(0));
    for (directory, spectrum) in [
        ("good/a", GOOD_SPECTRUM),
        ("good/b", GOOD_SPECTRUM),
        ("bad/a", BAD_SPECTRUM),
        ("bad/b", BAD_SPECTRUM),
    ] {
        let mut bulk_belt = SyntheticBelt::new(35, 40).with_rectangle(0..35, 0..40, spectrum);
        bulk_belt.reflectance.mapv_inplace(|value| value + 0.1 * rng.f32());
        std::fs::create_dir_all(workspace.path(&format!("bulk/{directory}"))).unwrap();
        std::fs::rename(
            bulk_belt.to_workspace().path("lot"),
            workspace.path(&format!("bulk/{directory}")),
        )
        .unwrap();
    }
    assert_eq!(workspace.run_json("extract bulk/good/a --crops 16 --out t.csv")["rows"], 4);
    assert_eq!(
        join_columns(&workspace.read_table("t.csv"), "first_line last_pixel pixels"),
        ["0 15 256", "0 31 256", "16 15 256", "16 31 256"]
    );
    let training_result = workspace.train("bulk --crops 8");
    assert!(
        training_result["rows"] == 4 * 20
            && training_result["groups"] == 4
            && training_result["accuracy"] == 1.0,
        "{training_result}"
    );
    assert_eq!(workspace.run_json("predict r bulk --crops 10")["accuracy"], 1.0);
}
