//! Model cascade: a fast model classifies every kernel, and a slow model the uncertain ones.

use seedsort_core::sorting::{RejectReason, SortOutcome};

use crate::support::belt::{
    BAD_SPECTRUM, GOOD_SPECTRUM, RECIPE_TOML, SyntheticBelt, build_model_bytes,
};
use crate::support::simulation::Simulation;
use crate::support::{TestWorkspace, join_columns, to_number};

/// The fast model's logit is near zero for both spectra. The slow model uses other bands.
const UNCERTAIN_GOOD: [f32; 4] = [0.6, 0.45, 0.3, 0.45];
const UNCERTAIN_BAD: [f32; 4] = [0.3, 0.46, 0.6, 0.44];

#[test]
fn only_uncertain_kernels_are_sent_to_the_slow_model() {
    let kernels = [GOOD_SPECTRUM, BAD_SPECTRUM, UNCERTAIN_GOOD, UNCERTAIN_BAD]
        .into_iter()
        .zip((5..).step_by(20));
    let workspace = kernels
        .fold(SyntheticBelt::new(90, 40), |belt, (spectrum, line)| {
            belt.with_rectangle(line..line + 6, 3..9, spectrum)
        })
        .to_workspace();
    workspace.run_json("extract lot --recipe recipe --out t.csv");
    workspace.write("slow/recipe.toml", RECIPE_TOML.replace("[1100, 1300]", "[1000, 1200]"));
    workspace.write("slow/model.onnx", build_model_bytes());
    workspace.write(
        "recipe/recipe.toml",
        format!("{RECIPE_TOML}[cascade]\nrecipe = '../slow'\ndoubtful = [0.2, 0.8]"),
    );
    for command in ["replay lot --recipe recipe --kernels", "predict recipe t.csv --out"] {
        workspace.run_json(&format!("{command} k.csv"));
        let results = join_columns(&workspace.read_table("k.csv"), "score fate");
        let results: Vec<_> =
            results.iter().map(|row| format!("{} {}", &row[..4], &row[9..])).collect();
        assert_eq!(
            results,
            ["0.04 accepted", "0.95 rejected", "0.04 accepted", "0.95 rejected"],
            "{command}"
        );
    }
    assert!(to_number(&workspace.run_json("check --config line.toml")["slow_model_ms"]) > 0.0);

    for (file, from, to, cause) in [
        ("slow", "\"good\",", "\"fine\",", "other classes"),
        ("recipe", "[0.2, 0.8]", "[0.9, 0.8]", "bottom of cascade.doubtful"),
        ("recipe", "'../slow'", "'.'", "a cascade of its own"),
        ("recipe", "'../slow'", "'../absent'", "absent: cannot be read"),
    ] {
        workspace.edit(&format!("{file}/recipe.toml"), from, to);
        workspace.assert_fails("inspect recipe", &[cause]);
        workspace.edit(&format!("{file}/recipe.toml"), to, from);
    }
}

/// The fast model uses two weakly informative bands, so many of its scores are uncertain.
fn train_cascade(slow_model_options: &str) -> TestWorkspace {
    let workspace = TestWorkspace::new();
    workspace.write("line.toml", "");
    workspace.simulate_class_captures("trays", 1, 0.8);
    workspace.train(&format!("trays {slow_model_options} --split stratified --out slow"));
    workspace.train("trays --range 1100:1160 --every 4 --model logistic:30 --max-reject-rate 1");
    workspace.write(
        "r/recipe.toml",
        workspace.read("r/recipe.toml")
            + "[cascade]\nrecipe = '../slow'\ndoubtful = [0.15, 0.85]\n",
    );
    workspace
}

#[test]
fn an_overloaded_slow_model_causes_no_late_blast_or_uncertain_accept() {
    let workspace = train_cascade("--every 4 --preprocess snv");
    let simulate = |slow_ms: f64| {
        Simulation::with_trained_recipe(
            4.0,
            &format!("simulator.slow_model_ms = {slow_ms}"),
            &workspace.path("r"),
        )
        .run()
    };
    let unsure_index = RejectReason::Unsure as usize;
    let (unloaded, overloaded, stalled) = (simulate(1.0), simulate(80.0), simulate(5_000.0));
    let [unloaded_count, overloaded_count, stalled_count] = [&unloaded, &overloaded, &stalled]
        .map(|outcome| outcome.summary.counters.reasons[unsure_index]);
    println!(
        "unsure: {unloaded_count}, {overloaded_count} and {stalled_count} of {}",
        unloaded.summary.counters.kernels
    );
    assert!(unloaded_count == 0 && overloaded_count > 20 && stalled_count > overloaded_count + 20);
    for outcome in [&overloaded, &stalled] {
        let counters = outcome.summary.counters;
        assert!(
            counters.missed == 0 && counters.reasons[RejectReason::Late as usize] == 0,
            "{counters:?}"
        );
        for (seed, bar) in &outcome.trace.seeds {
            let record = outcome.get_seed_records(seed).next().unwrap();
            let is_uncertain =
                (0.15..=0.85).contains(&record.classification.as_ref().unwrap().score);
            assert!(
                !is_uncertain || record.outcome == SortOutcome::Rejected && *bar == Some(0),
                "{record:?}"
            );
        }
    }
    assert!(
        overloaded.ground_truth.bad_removed >= unloaded.ground_truth.bad_removed,
        "{:?}",
        overloaded.ground_truth
    );
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn an_overloaded_3d_network_causes_no_late_blast_on_the_real_clock() {
    let workspace = train_cascade("--model hsi-3dresnet-34:1:40 --cube-pixels 64");
    // One epoch may leave the network unusable, and only its inference time matters here.
    let slow_recipe = workspace.read("slow/recipe.toml").replace("\"unusable\"", "\"marginal\"");
    workspace.write("slow/recipe.toml", slow_recipe);
    workspace.write("line.toml", "recipe = 'r'");
    let summary = workspace.run_json("demo --seconds 10 --config line.toml --kernels k.csv");
    println!("{summary}");
    assert!(
        summary["missed"] == 0 && summary["lines_lost"] == 0 && summary["reasons"]["late"] == 0
    );
    assert!(to_number(&summary["reasons"]["unsure"]) > 50.0, "the slow model is overloaded");
    // The slow model always times out here, so fast.csv has the fast model's scores.
    workspace.write("line.toml", "recipe = 'r'\nsimulator.slow_model_ms = 5000");
    workspace.run_json("demo --fast --seconds 10 --config line.toml --kernels fast.csv");
    let (live, fast) = (workspace.read_table("k.csv"), workspace.read_table("fast.csv"));
    assert_eq!(live.len(), fast.len());
    let uncertain = live.iter().zip(&fast).filter(|(_, fast)| fast["reason"] == "unsure");
    let (skipped, reclassified): (Vec<_>, Vec<_>) =
        uncertain.partition(|(live, _)| live["reason"] == "unsure");
    println!("{} kernels were reclassified, and {} were not", reclassified.len(), skipped.len());
    assert!(reclassified.len() > 50 && skipped.iter().all(|(live, _)| live["fate"] == "rejected"));
    assert!(reclassified.iter().all(|(live, fast)| live["score"] != fast["score"]));
}
