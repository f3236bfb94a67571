//! Both engines against unmodified ONNX Runtime, on generated graphs.

use std::collections::{BTreeSet, HashMap};

use seedsort_core::pipeline::InferenceRequest;
use seedsort_core::recipe::Recipe;
use seedsort_inference::{AcceptedOperator, Classifier, Engine, Model};
use serde::Deserialize;

use crate::support::{TestWorkspace, assert_close, external_tools, parse_cell, to_number};

/// Absolute for expected values within -1..=1, and relative for the others.
const TOLERANCE: f32 = 1e-4;
/// The number of generated networks that the native backend supports on either engine.
const MIN_REWRITTEN_COUNT: usize = 8;

/// The output of `operator_graphs.py`.
#[derive(Deserialize)]
struct GeneratedGraphs {
    inputs: Vec<Vec<f32>>,
    graphs: Vec<GeneratedGraph>,
}

#[derive(Deserialize)]
struct GeneratedGraph {
    file: String,
    description: String,
    /// `Operator` and `Operator.attribute` for the nodes under test.
    features: Vec<String>,
    /// One row of outputs for each input row.
    expected: Vec<Vec<f32>>,
    /// Text in the error, for each engine that must refuse the graph.
    refusals: HashMap<String, Vec<String>>,
}

/// The outputs of a loaded model.
struct ModelRun {
    outputs: Vec<f32>,
    is_rewritten: bool,
}

fn run_graph(
    workspace: &TestWorkspace,
    graph: &GeneratedGraph,
    inputs: &[Vec<f32>],
    engine: &str,
) -> Result<ModelRun, String> {
    let wavelengths: Vec<_> = (1..=inputs[0].len()).collect();
    let classes: Vec<_> = (0..graph.expected[0].len()).map(|index| index.to_string()).collect();
    let text = format!(
        "format = 1\nsegment = {{wavelength_nm = 1, threshold = 0.2, min_pixels = 1}}\n\
         spectrum.wavelengths_nm = {wavelengths:?}\ndecision = {{reject = ['0'], threshold = 0.5}}\n\
         model = {{file = '{}', output = 'logits', classes = {classes:?}}}",
        graph.file
    );
    let recipe = Recipe::parse(&text, &workspace.path("recipe.toml")).unwrap();
    let mut model =
        Model::load(&recipe, engine.parse::<Engine>().ok()).map_err(|error| error.to_string())?;
    let create_request =
        |row: &Vec<f32>| InferenceRequest { features: row.clone(), ..InferenceRequest::default() };
    let mut batch: Vec<_> = inputs.iter().map(create_request).collect();
    model.classify(&mut batch);
    let outputs = batch.iter().filter_map(|request| request.result.get_outputs().ok());
    Ok(ModelRun {
        outputs: outputs.flatten().copied().collect(),
        is_rewritten: model.is_rewritten(),
    })
}

/// Returns how `result` differs from what `graph` expects on `engine`, if it does.
fn find_discrepancy(
    graph: &GeneratedGraph,
    engine: &str,
    result: &Result<ModelRun, String>,
) -> Option<String> {
    let expected = graph.expected.concat();
    match (result, graph.refusals.get(engine)) {
        (Ok(ModelRun { outputs, .. }), None) => {
            let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= TOLERANCE * a.abs().max(1.0);
            (outputs.len() != expected.len() || !expected.iter().zip(outputs).all(is_close))
                .then(|| format!("expected {expected:?}, found {outputs:?}"))
        }
        (Ok(_), Some(_)) => Some("expected a refusal".to_owned()),
        (Err(error), Some(texts)) if texts.iter().all(|text| error.contains(text)) => None,
        (Err(error), _) => Some(format!("unexpected error: {}", error.replace('\n', " "))),
    }
}

#[test]
fn each_accepted_operator_and_attribute_agrees_with_onnx_runtime() {
    let Some(python) = external_tools::find_python() else { return };
    let workspace = TestWorkspace::new();
    let GeneratedGraphs { inputs, graphs } =
        serde_json::from_value(python.run_json(&workspace, "operator_graphs.py", ".")).unwrap();
    let mut untested_features = BTreeSet::new();
    for operator in AcceptedOperator::iter_all() {
        let op_type = operator.op_type;
        untested_features.insert(op_type.to_owned());
        untested_features
            .extend(operator.iter_attributes().map(|name| format!("{op_type}.{name}")));
    }
    let mut failures = Vec::new();
    for &engine in external_tools::list_engines() {
        let mut rewritten_count = 0;
        for graph in &graphs {
            let result = run_graph(&workspace, graph, &inputs, engine);
            if let Some(discrepancy) = find_discrepancy(graph, engine, &result) {
                failures.push(format!("{engine}: {}: {discrepancy}", graph.description));
            }
            let Ok(run) = result else { continue };
            rewritten_count += usize::from(run.is_rewritten);
            if engine == "rten" {
                for feature in &graph.features {
                    untested_features.remove(feature);
                }
            }
        }
        println!("{engine}: {} graphs, {rewritten_count} rewritten", graphs.len());
        if rewritten_count < MIN_REWRITTEN_COUNT {
            failures.push(format!("{engine} rewrote only {rewritten_count} graphs"));
        }
    }
    failures.extend(untested_features.iter().map(|name| format!("no graph runs {name} on rten")));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Returns a workspace with a copy of the shared case `name`.
fn copy_shared_case(name: &str) -> Option<TestWorkspace> {
    let directory = external_tools::find_shared_directory()?.join("cases").join(name);
    let workspace = TestWorkspace::new();
    for file in ["t.csv", "expected.csv", "recipe/recipe.toml", "recipe/model.onnx"] {
        if let Ok(contents) = std::fs::read(directory.join(file)) {
            workspace.write(file, contents);
        }
    }
    Some(workspace)
}

#[test]
fn the_shared_svc_without_probabilities_is_refused() {
    let Some(workspace) = copy_shared_case("svc-inverted") else { return };
    for engine in external_tools::list_engines() {
        let command = format!("predict recipe t.csv --label truth --engine {engine}");
        workspace.assert_fails(&command, &["probability=True"]);
    }
}

#[test]
fn the_shared_same_lower_network_gives_the_expected_scores() {
    let Some(workspace) = copy_shared_case("same-lower-padding") else { return };
    let read_scores = |file: &str| -> Vec<_> {
        workspace.read_table(file).iter().map(|row| parse_cell(row, "score")).collect()
    };
    for engine in external_tools::list_engines() {
        workspace.run_json(&format!("predict recipe t.csv --engine {engine} --out {engine}.csv"));
        let actual = read_scores(&format!("{engine}.csv"));
        assert_close(&actual, &read_scores("expected.csv"), 1e-4, engine);
    }
}

#[test]
fn the_shared_model_with_a_constant_batch_size_runs() {
    let Some(workspace) = copy_shared_case("baked-batch") else { return };
    for engine in external_tools::list_engines() {
        let summary =
            workspace.run_json(&format!("predict recipe t.csv --label truth --engine {engine}"));
        assert_eq!(to_number(&summary["accuracy"]), 1.0, "{summary}");
    }
}
