//! Size and shape, as rules and as features.

use crate::support::belt::{BELT_SPECTRUM, GOOD_SPECTRUM, SyntheticBelt};
use crate::support::simulation::Simulation;
use crate::support::{TestWorkspace, assert_close, join_columns, parse_cell, to_number};

/// Draws a 6 x 12 mm rectangle, a 4 x 4 mm square and an L, at 0.5 mm per pixel and 1 mm per line.
fn create_workspace() -> TestWorkspace {
    let belt = SyntheticBelt::new(60, 40)
        .with_rectangle(3..15, 4..16, GOOD_SPECTRUM)
        .with_rectangle(20..24, 4..12, GOOD_SPECTRUM)
        .with_rectangle(30..40, 4..24, GOOD_SPECTRUM)
        .with_rectangle(30..36, 12..24, BELT_SPECTRUM);
    let workspace = belt.to_workspace();
    workspace.edit("line.toml", "pixel_mm = 1", "pixel_mm = 0.5");
    workspace
}

#[test]
fn shape_measurements_are_in_millimetres() {
    let workspace = create_workspace();
    workspace.run_json("extract lot --recipe recipe --config line.toml --out t.csv");
    let rows = workspace.read_table("t.csv");
    let get_measurements = |row: usize| {
        ["area_mm2", "length_mm", "width_mm", "aspect", "solidity"]
            .map(|name| parse_cell(&rows[row], name))
    };
    // The axes of the ellipse with a rectangle's second moments are 2 / sqrt(3) times its sides.
    let axis = |mm: f64| mm * 2.0 / 3_f64.sqrt();
    assert_close(
        &get_measurements(0),
        &[72.0, axis(12.0), axis(6.0), 0.5, 1.0],
        1e-5,
        "the rectangle",
    );
    assert_close(&get_measurements(1), &[16.0, axis(4.0), axis(4.0), 1.0, 1.0], 1e-5, "the square");
    // The hull adds 0, 2, 4, 6, 8 and 10 pixels to the lines beside the notch.
    assert_close(&get_measurements(2)[4..], &[128.0 / 158.0], 1e-6, "the L");
}

#[test]
fn shape_limits_reject_kernels_in_replay_and_predict() {
    let workspace = create_workspace();
    workspace.run_json("extract lot --recipe recipe --config line.toml --out t.csv");
    let base_recipe = workspace.read("recipe/recipe.toml");
    for (rules, rejected_index) in
        [("max.length_mm = 13.5", 0), ("min.area_mm2 = 20", 1), ("min.solidity = 0.9", 2)]
    {
        workspace.write("recipe/recipe.toml", format!("{base_recipe}[shape]\n{rules}"));
        assert_eq!(
            workspace.run_json("replay lot --config line.toml --kernels k.csv")["reasons"]["shape"],
            1
        );
        workspace.run_json("predict recipe t.csv --out p.csv");
        let expected: Vec<_> =
            (0..3).map(|kernel| if kernel == rejected_index { "shape" } else { "" }).collect();
        assert_eq!(
            [
                join_columns(&workspace.read_table("k.csv"), "reason"),
                join_columns(&workspace.read_table("p.csv"), "reason")
            ],
            [&expected[..]; 2]
        );
    }
    workspace.assert_fails("replay lot --recipe recipe", &["size of a pixel is not known"]);
    for (rules, cause) in [
        ("min.girth = 1", "`girth`"),
        ("min.solidity = 90", "solidity is 90"),
        ("min.width_mm = 3\nmax.width_mm = 2", "shape.min.width_mm"),
    ] {
        workspace.write("recipe/recipe.toml", format!("{base_recipe}[shape]\n{rules}"));
        workspace.assert_fails("inspect recipe", &[cause]);
    }
}

#[test]
fn broken_kernels_are_learned_from_their_shape() {
    let (workspace, broken) =
        (TestWorkspace::new(), "[simulator]\ndefect = 'break'\ntouching_share = 0\n");
    workspace.write("line.toml", broken);
    workspace.simulate_class_captures("trays", 2, 0.7);
    let training_result = workspace.train("trays --every 16 --shape --model logistic:1");
    assert!(
        to_number(&training_result["accuracy"]) > 0.99
            && workspace.run_json("inspect r")["features"] == 4 + 5,
        "{training_result}"
    );
    workspace.assert_replay_matches_predict("r", "");
    let faster = format!("belt.speed_mm_s = 700\n{broken}speed_mm_s = 700");
    let ground_truth =
        Simulation::with_trained_recipe(2.0, &faster, &workspace.path("r")).run().ground_truth;
    assert!(
        ground_truth.bad > 20
            && 10 * ground_truth.bad_removed >= 9 * ground_truth.bad
            && 50 * ground_truth.good_lost <= ground_truth.good,
        "{ground_truth:?}"
    );
}
