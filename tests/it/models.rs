//! ONNX models from other exporters, on both engines.

use seedsort_core::pipeline::InferenceRequest;
use seedsort_core::recipe::Recipe;
use seedsort_core::sorting::DecisionRule;
use seedsort_inference::{Classifier, Engine, Model};
use serde_json::Value;

use crate::support::belt::{RECIPE_TOML, create_two_kernel_belt};
use crate::support::{TestWorkspace, assert_close, external_tools, to_numbers};

const CLASSIFIER: &str =
    "classes = ['good', 'spoilt']\n[decision]\nreject = ['spoilt']\nthreshold = 0.5";

fn compute_scores(
    workspace: &TestWorkspace,
    inputs: &Value,
    engine: &str,
    name: &str,
    output: &str,
    extra_keys: &str,
) -> Result<Vec<f64>, String> {
    let text = format!(
        "format = 1\nsegment = {{wavelength_nm = 1, threshold = 0.2, min_pixels = 1}}\n\
         spectrum.wavelengths_nm = [1, 2, 3, 4, 5, 6]\n[model]\nfile = '{name}.onnx'\noutput = '{output}'\n{extra_keys}"
    );
    let recipe = Recipe::parse(&text, &workspace.path("recipe.toml")).unwrap();
    let mut model =
        Model::load(&recipe, engine.parse::<Engine>().ok()).map_err(|error| error.to_string())?;
    let request = |row| InferenceRequest {
        features: to_numbers(row).into_iter().map(az::cast).collect(),
        ..InferenceRequest::default()
    };
    let mut batch: Vec<_> = inputs.as_array().unwrap().iter().map(request).collect();
    model.classify(&mut batch);
    let mut rule = DecisionRule::new(&recipe);
    Ok(batch
        .iter()
        .map(|request| rule.classify(request.result.get_outputs().unwrap()).unwrap().score)
        .collect())
}

#[test]
fn each_export_variant_gives_the_expected_scores_or_is_rejected() {
    let Some(python) = external_tools::find_python() else { return };
    let workspace = TestWorkspace::new();
    let reference_output = python.run_json(&workspace, "export_models.py", ".");
    for engine in external_tools::list_engines() {
        let run = |name, output, extra_keys| {
            compute_scores(
                &workspace,
                &reference_output["inputs"],
                engine,
                name,
                output,
                extra_keys,
            )
        };
        let assert_matches = |name, output, extra_keys| {
            let actual =
                run(name, output, extra_keys).unwrap_or_else(|error| panic!("{engine}: {error}"));
            let tolerance = if name == "halves" { 2e-3 } else { 1e-5 };
            assert_close(
                &actual,
                &to_numbers(&reference_output["expected"][name]),
                tolerance,
                &format!("{name} on {engine}"),
            );
        };
        let assert_rejected = |name, output, extra_keys, cause: &str| {
            let error = run(name, output, extra_keys).unwrap_err();
            assert!(error.contains(cause) && error.contains(name), "{engine}: {error}");
        };
        let readable = "plain channel-first channel-last open-width no-batch batch-1 batch-8 doubles halves \
                        label-first weights-as-inputs external one-probability zipmap lda mlp";
        readable.split(' ').for_each(|name| assert_matches(name, "probabilities", CLASSIFIER));
        for name in ["logits", "log-softmax", "one-logit"] {
            assert_matches(name, "logits", CLASSIFIER);
            assert_rejected(name, "probabilities", CLASSIFIER, "set model.output = \"logits\"");
        }
        assert_matches("regression", "value", "[decision]\nbelow = 0");
        match *engine {
            "ort" => assert_matches("forest", "probabilities", CLASSIFIER),
            _ => assert_rejected("forest", "probabilities", CLASSIFIER, "install ONNX Runtime"),
        }
        for name in ["plain", "one-probability", "zipmap"] {
            assert_rejected(name, "logits", CLASSIFIER, "twice");
        }
        assert_rejected("softmax-twice", "probabilities", CLASSIFIER, "twice");
        assert_rejected("image", "probabilities", CLASSIFIER, "[N, 2, 3]");
        assert_rejected("plain", "value", "[decision]\nabove = 1", "gives 2 values");
        let swapped =
            "classes = ['spoilt', 'good']\n[decision]\nreject = ['spoilt']\nthreshold = 0.5";
        assert_rejected("zipmap", "probabilities", swapped, "order");
    }
}

#[test]
fn the_summary_names_the_inference_engine() {
    let workspace = create_two_kernel_belt().to_workspace();
    for engine in external_tools::list_engines() {
        assert_eq!(
            workspace.run_json(&format!("replay lot --recipe recipe --engine {engine}"))["engine"],
            *engine
        );
    }
    assert_eq!(
        workspace.run_json("ORT_DYLIB_PATH=./none.so replay lot --recipe recipe")["engine"],
        "rten"
    );
    workspace.assert_fails(
        "ORT_DYLIB_PATH=./none.so replay lot --recipe recipe --engine ort",
        &["none.so"],
    );
}

#[test]
fn the_decision_rule_rejects_at_its_threshold_and_returns_none_for_invalid_output() {
    let create_rule =
        |text: String| DecisionRule::new(&Recipe::parse(&text, "recipe.toml".as_ref()).unwrap());
    let three_class_recipe =
        RECIPE_TOML.replace("logits", "probabilities").replace("\"bad\"]", "\"bad\", \"worse\"]");
    let mut class_rule = create_rule(three_class_recipe);
    let classification = class_rule.classify(&[0.5, 0.25, 0.25]).unwrap();
    assert_eq!(
        (classification.class.as_deref(), classification.score, classification.outlet),
        (Some("good"), 0.5, Some(0))
    );
    for outputs in
        [&[1.0, 0.0, f32::NAN][..], &[f32::INFINITY, 0.0, 0.0], &[0.0; 3], &[1.0, 0.0], &[]]
    {
        assert_eq!(class_rule.classify(outputs), None, "{outputs:?}");
    }
    let limits = "below = 3\nabove = 5";
    let mut value_rule = create_rule(
        RECIPE_TOML
            .replace("logits", "value")
            .replace("reject = [\"bad\"]\nthreshold = 0.5", limits),
    );
    let rejects = [2.9, 3.0, 5.0, 5.1, f32::NAN].map(|oil| {
        value_rule.classify(&[oil]).map(|classification| classification.outlet.is_some())
    });
    assert_eq!(rejects, [Some(true), Some(false), Some(false), Some(true), None]);
}
