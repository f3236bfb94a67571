//! End to end: simulated captures, `train`, then `replay` and the simulated line.

use std::sync::LazyLock;

use seedsort_core::sorting::RejectReason;
use seedsort_devices::simulator::Material;

use crate::support::simulation::{Simulation, SimulationResult};
use crate::support::{TestWorkspace, external_tools, join_columns, to_number};

/// Simulates two captures of each class in `trays`, and trains the recipe `r` on them.
fn create_trained_workspace() -> TestWorkspace {
    let workspace = TestWorkspace::new();
    for (capture, seed, bad_fraction) in
        [("sound/a", 1, 0), ("sound/b", 2, 0), ("mouldy/a", 3, 1), ("mouldy/b", 4, 1)]
    {
        workspace.run_json(&format!(
            "SEEDSORT_SIMULATOR__TOUCHING_SHARE=0 simulate trays/{capture} --seconds 0.8 --seed {seed} --bad-share {bad_fraction}"
        ));
    }
    let training_result = workspace
        .run_json("train trays --every 3 --preprocess snv --select none --model lda --out r");
    assert!(
        to_number(&training_result["accuracy"]) > 0.99
            && training_result["groups"] == 4
            && training_result["optimistic"] == false,
        "{training_result}"
    );
    workspace
}

/// The contents of `recipe.toml` and `model.onnx`.
static RECIPE: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    let workspace = create_trained_workspace();
    ["r/recipe.toml", "r/model.onnx"].map(|name| std::fs::read(workspace.path(name)).unwrap())
});

fn simulate_sorting(seconds: f64, overrides: &str) -> SimulationResult {
    let workspace = TestWorkspace::new();
    workspace.write("recipe.toml", &RECIPE[0]);
    workspace.write("model.onnx", &RECIPE[1]);
    Simulation::with_trained_recipe(seconds, overrides, &workspace.path("")).run()
}

#[test]
fn replay_gives_the_scores_of_predict() {
    let workspace = create_trained_workspace();
    let recipe = workspace.read_recipe("r");
    assert_eq!(
        (&recipe["scale"]["line_mm"], &recipe["decision"]["max_reject_rate"]),
        (&0.5.into(), &0.5.into())
    );
    assert!((200.0..320.0).contains(&to_number(&recipe["segment"]["kernel_pixels"])));

    workspace.run_json("SEEDSORT_SIMULATOR__STONE_SHARE=0.1 simulate new/sound --seconds 0.8 --seed 9 --bad-share 0.3");
    workspace.run_json("extract new/sound --recipe r --out spectra.csv");
    for engine in external_tools::list_engines() {
        workspace
            .run_json(&format!("replay new/sound --recipe r --kernels k.csv --engine {engine}"));
        let replayed =
            join_columns(&workspace.read_table("k.csv"), "kernel pixels class score fate reason");
        assert!(
            replayed.len() > 50
                && ["unsure", "class", "accepted"]
                    .iter()
                    .all(|suffix| replayed.iter().any(|row| row.ends_with(suffix)))
        );
        for source in ["new", "spectra.csv"] {
            workspace.run_json(&format!("predict r {source} --out p.csv --engine {engine}"));
            assert_eq!(
                join_columns(
                    &workspace.read_table("p.csv"),
                    "kernel pixels class score fate reason"
                ),
                replayed
            );
        }
    }
}

#[test]
fn foreign_matter_and_black_seed_are_rejected_as_unsure() {
    let outcome = simulate_sorting(
        6.0,
        "[simulator]\nstone_share = 0.05\nsoybean_share = 0.05\nblack_share = 0.05",
    );
    outcome.assert_sorted();
    for material in [Material::Stone, Material::Soybean, Material::Black] {
        let seeds: Vec<_> =
            outcome.trace.seeds.iter().filter(|(seed, _)| seed.material == material).collect();
        let is_unsure = |seed| {
            outcome
                .get_seed_records(seed)
                .any(|record| record.get_reject_reason() == Some(RejectReason::Unsure))
        };
        assert!(seeds.len() > 20 && seeds.iter().all(|(seed, _)| is_unsure(seed)), "{material:?}");
    }
}

#[test]
fn no_kernel_is_a_speck_at_double_speed_or_oversize_at_half_speed() {
    for speed in [1000, 250] {
        let outcome = simulate_sorting(
            4.0,
            &format!(
                "belt.speed_mm_s = {speed}\n[simulator]\nspeed_mm_s = {speed}\nblack_share = 0.03"
            ),
        );
        outcome.assert_sorted();
        assert_eq!(outcome.summary.counters.specks, 0);
    }
}

#[test]
fn a_lot_of_another_species_holds_the_feed() {
    let outcome = simulate_sorting(3.0, "simulator.soybean_share = 1");
    assert!(
        outcome.ground_truth.bad < 250
            && outcome.ground_truth.bad_removed == outcome.ground_truth.bad,
        "{:?}",
        outcome.ground_truth
    );
}

#[test]
fn training_accepts_dark_seed_and_exported_cubes() {
    let workspace = TestWorkspace::new();
    let sound = workspace.run_json("simulate trays/sound --seconds 0.7 --bad-share 0");
    let black = workspace
        .run_json("SEEDSORT_SIMULATOR__BLACK_SHARE=1 simulate trays/black --seconds 0.7 --seed 1");
    let training_result = workspace.train("trays --every 4 --reject black");
    assert_eq!(
        to_number(&training_result["rows"]),
        to_number(&sound["good"]) + to_number(&black["bad"])
    );
    assert!(
        training_result["accuracy"] == 1.0 && training_result["optimistic"] == true,
        "{training_result}"
    );

    for class in ["sound", "black"] {
        workspace.run_json(&format!("replay trays/{class} --recipe r --cubes cubes/{class}"));
    }
    let from_cubes = workspace.train("cubes --every 4 --segment r --out from-cubes");
    assert_eq!(
        (&from_cubes["rows"], &from_cubes["optimistic"]),
        (&training_result["rows"], &true.into())
    );
    assert_eq!(workspace.run_json("predict from-cubes trays")["accuracy"], 1.0);

    workspace
        .run_json("SEEDSORT_SIMULATOR__KERNELS_PER_SECOND=0 simulate trays/nothing --seconds 0.2");
    workspace.assert_fails(
        &TestWorkspace::build_train_arguments("trays"),
        &["trays/nothing", "no whole kernel"],
    );
    workspace.assert_fails(
        &TestWorkspace::build_train_arguments("trays/sound"),
        &["one subdirectory for each class"],
    );
    workspace
        .assert_fails("extract trays/nothing --out none.csv", &["no kernels can be distinguished"]);
}
