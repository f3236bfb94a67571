//! Optimizations must preserve results: model rewriting, 8-bit quantization and multithreading.

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use seedsort_core::pipeline::InferenceRequest;
use seedsort_core::recipe::Recipe;
use seedsort_inference::{Classifier, Engine, Model};

use crate::support::simulation::DEMO_RECIPE;
use crate::support::spectra::{SyntheticTable, get_wavelength_nm};
use crate::support::{
    TestWorkspace, assert_close, external_tools, join_columns, parse_cell, to_number, to_numbers,
};

fn build_recipe_text(name: &str) -> String {
    let bands: Vec<_> = (0..37).map(get_wavelength_nm).collect();
    format!(
        "format = 1\nsegment = {{wavelength_nm = 950, threshold = 0.2, min_pixels = 1}}\nspectrum.wavelengths_nm = {bands:?}\n\
         model = {{file = '{name}.onnx', output = 'logits', classes = ['good', 'bad']}}\ndecision = {{reject = ['bad'], threshold = 0.5}}"
    )
}

#[test]
fn a_rewritten_network_matches_onnx_runtime_on_the_original_file() {
    let Some(python) = external_tools::find_python() else { return };
    let workspace = TestWorkspace::new();
    let reference_output = python.run_json(&workspace, "export_networks.py", ".");
    let request = |row| InferenceRequest {
        features: to_numbers(row).into_iter().map(az::cast).collect(),
        ..InferenceRequest::default()
    };
    let requests: Vec<_> =
        reference_output["inputs"].as_array().unwrap().iter().map(request).collect();
    for (name, expected) in reference_output["expected"].as_object().unwrap() {
        for engine in external_tools::list_engines() {
            let recipe =
                Recipe::parse(&build_recipe_text(name), &workspace.path("recipe.toml")).unwrap();
            let mut model = Model::load(&recipe, engine.parse::<Engine>().ok()).unwrap();
            // The native backend cannot run the other models, but they may still be rewritten
            // for ONNX Runtime.
            let is_chain = ["stacked", "batch-1", "gated", "odd"].contains(&name.as_str());
            assert!(
                model.is_rewritten() == is_chain || (*engine == "ort" && !is_chain),
                "{name} on {engine}"
            );
            for batch in [45, 1, 7] {
                let mut requests = requests.clone();
                requests.chunks_mut(batch).for_each(|batch| model.classify(batch));
                let actual: Vec<_> = requests
                    .iter()
                    .flat_map(|request| request.result.get_outputs().unwrap())
                    .map(|&value| value.into())
                    .collect();
                assert_close(
                    &actual,
                    &to_numbers(expected),
                    2e-5,
                    &format!("{name} on {engine}, {batch} at a time"),
                );
            }
        }
    }
}

#[test]
fn quantize_reports_exactly_the_decisions_that_change() {
    let workspace = SyntheticTable::new(600, 37, 2, &[3, 11], 1.0).to_workspace();
    for (model_index, model) in ["stacked1dcnn:3", "cnn-atm:3"].into_iter().enumerate() {
        workspace.train(&format!("--model {model}"));
        for engine in external_tools::list_engines() {
            let output_directory = format!("r8-{engine}-{model_index}");
            let report = workspace
                .run_json(&format!("quantize r t.csv --out {output_directory} --engine {engine}"));
            let predict = |recipe: &str, engine: &str| {
                workspace
                    .run_json(&format!("predict {recipe} t.csv --out p.csv --engine {engine}"));
                workspace.read_table("p.csv")
            };
            let (float, int8) = (predict("r", engine), predict(&output_directory, engine));
            let pairs = || float.iter().zip(&int8);
            let list_changed_rows = |outcome: &str| {
                let changed = pairs().zip(2..).filter(|((float_row, int8_row), _)| {
                    float_row["fate"] != outcome && int8_row["fate"] == outcome
                });
                changed.map(|(_, row)| format!("row {row}")).collect::<Vec<_>>()
            };
            assert_eq!(
                [&report["newly_accepted"], &report["newly_rejected"]],
                [&list_changed_rows("accepted").into(), &list_changed_rows("rejected").into()]
                    as [&serde_json::Value; 2]
            );
            let max_score_change = pairs()
                .map(|(float_row, int8_row)| {
                    (parse_cell(float_row, "score") - parse_cell(int8_row, "score")).abs()
                })
                .fold(0.0, f64::max);
            assert!(
                0.0 < max_score_change
                    && max_score_change < 0.05
                    && (max_score_change - to_number(&report["largest_score_change"])).abs() < 1e-5,
                "{report}"
            );
            let get_scores =
                |rows: &[_]| rows.iter().map(|row| parse_cell(row, "score")).collect::<Vec<_>>();
            assert_close(
                &get_scores(&predict(&output_directory, "rten")),
                &get_scores(&int8),
                0.02,
                "on the other engine",
            );
            workspace.assert_fails(
                &format!("quantize {output_directory} t.csv --out again"),
                &["8 bits already"],
            );
            workspace.assert_fails(
                &format!("quantize r t.csv --out {output_directory}"),
                &["not empty"],
            );
        }
    }
    workspace.train("");
    workspace.assert_fails("quantize r t.csv --out none", &["no layer"]);
    assert!(!workspace.path("none").exists() && !workspace.path("again").exists());
}

#[test]
fn quantize_calibrates_on_a_capture() {
    let workspace = TestWorkspace::new();
    workspace.run_json("simulate lot --seconds 1 --bad-share 0.4");
    workspace.create_symlink("r", DEMO_RECIPE.as_ref());
    let report = workspace.run_json("quantize r lot --out r8");
    let [float, int8] =
        ["r", "r8"].map(|recipe| workspace.run_json(&format!("replay lot --recipe {recipe}")));
    assert!(report["rows"] == float["kernels"] && to_number(&float["rejected"]) > 20.0, "{report}");
    assert_eq!((&report["changed"], &int8["rejected"]), (&0.into(), &float["rejected"]));
}

#[test]
fn outputs_are_identical_on_one_core_and_on_all_cores() {
    let workspace = TestWorkspace::with_simulator("");
    workspace.create_symlink("r", DEMO_RECIPE.as_ref());
    workspace.simulate_class_captures("trays", 2, 0.8);
    workspace.run_json("simulate lot --seconds 3");
    let captures: Vec<_> = workspace
        .list_directory("trays/bad")
        .iter()
        .map(|name| format!("trays/bad/{name}"))
        .collect();
    let generate_outputs = || {
        workspace.run_json("replay lot --recipe r --kernels k.csv");
        workspace.run_json(&format!("extract lot {} --out e.csv", captures.join(" ")));
        workspace.run_json("predict r trays --out p.csv");
        workspace.train("trays --select spa:6 --model random-forest  --out trained");
        ["k.csv", "e.csv", "p.csv", "trained/recipe.toml", "trained/model.onnx"]
            .map(|name| std::fs::read(workspace.path(name)).unwrap())
    };
    let all_core_outputs = generate_outputs();
    // The affinity applies to this thread, and its child processes inherit it.
    let (all_cores, mut single_core) = (sched_getaffinity(None).unwrap(), CpuSet::new());
    single_core.set(sched_getcpu());
    sched_setaffinity(None, &single_core).unwrap();
    let single_core_outputs = generate_outputs();
    sched_setaffinity(None, &all_cores).unwrap();
    assert!(all_core_outputs == single_core_outputs && workspace.read_table("k.csv").len() > 300);
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn a_line_sustains_the_benchmarked_rate_but_not_three_times_that_rate() {
    let workspace = TestWorkspace::new();
    workspace.run_json("simulate lot --seconds 1");
    workspace.create_symlink("r", DEMO_RECIPE.as_ref());
    assert!(
        to_number(&workspace.run_json("bench --recipe r --seconds 0.3")["kernels_per_second"])
            > 1_000.0
    );
    let benchmark = workspace.run_json("bench lot --recipe r");
    println!("{benchmark}");
    let count_losses = |rate: f64| {
        let (speed, repeat) = (0.5 * rate, (rate / 200.0).ceil());
        let line = format!(
            "recipe = 'r'\nstart = 'auto'\ndry_run = true\ncamera = {{kind = 'capture', path = 'lot', lines_per_second = {rate}, repeat = {repeat}}}\n\
             belt = {{speed_mm_s = {speed}, pixel_mm = 0.5, kernel_mm = 1000, camera_to_nozzles_mm = 20000}}\nejector = {{kind = 'simulator', valves = 32}}"
        );
        workspace.write("line.toml", line);
        let summary = workspace.run_json("run --config line.toml");
        to_number(&summary["lines_lost"]) + to_number(&summary["reasons"]["late"])
    };
    let rate = to_number(&benchmark["lines_per_second"]);
    assert!(count_losses(rate) == 0.0 && count_losses(3.0 * rate) > 0.0);
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn a_heavy_model_on_several_threads_matches_replay() {
    let Some((shared, python)) =
        external_tools::find_shared_directory().zip(external_tools::find_python())
    else {
        return;
    };
    let workspace = python.create_maize_workspace(&shared, "fx17 --lines 1000");
    // A small `kernel_mm` makes the worst-case model load far higher than this capture's load.
    let check_at = |speed: f64| {
        let line = format!(
            "recipe = 'recipes/fx17-stacked1dcnn'\nstart = 'auto'\ndry_run = true\ncamera = {{kind = 'capture', path = 'lot', lines_per_second = {}}}\n\
             belt = {{speed_mm_s = {speed}, pixel_mm = 0.5, kernel_mm = 2, camera_to_nozzles_mm = 100}}\nejector = {{kind = 'simulator', valves = 64}}",
            2.0 * speed
        );
        workspace.write("line.toml", line);
        workspace.run_json("check --config line.toml")
    };
    let speed = 10.0 * 0.75 / to_number(&check_at(10.0)["model_load"]);
    assert_eq!(check_at(speed)["model_threads"], 2);
    workspace.run_json("run --config line.toml --kernels live.csv");
    workspace.run_json("replay lot --config line.toml --kernels k.csv");
    let [live, replayed] = ["live.csv", "k.csv"]
        .map(|name| join_columns(&workspace.read_table(name), "kernel pixels class fate"));
    assert!(live == replayed && live.len() > 1_000);
}
