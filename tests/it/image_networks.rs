//! Image networks, externally trained cube models, and ONNX Runtime execution providers.

use seedsort_core::features::Preprocessor;
use seedsort_core::recipe::{Spectrum, Step};
use seedsort_core::units::Wavelength;
use serde_json::json;

use crate::support::belt::create_two_kernel_belt;
use crate::support::spectra::SyntheticTable;
use crate::support::{TestWorkspace, assert_close, external_tools, parse_cell, to_number};

#[test]
fn the_band_pair_matrix_matches_the_paper() {
    let wavelengths_nm = [1.0, 2.0, 3.0].map(Wavelength).to_vec();
    let mut preprocessor =
        Preprocessor::new(&Spectrum::new(wavelengths_nm, vec![Step::Pairs {}])).unwrap();
    // A zero is replaced by 0.01.
    let matrix = [0.5, 2.0, 50.0, 1.5, 0.25, 25.0, 25.5, 26.0, 0.01];
    let expected = matrix.map(|value| value - matrix.iter().sum::<f64>() / 9.0);
    assert_close(
        preprocessor.apply_f64([0.5, 0.25, 0.0].into_iter()),
        &expected,
        1e-12,
        "the matrix",
    );
}

#[test]
fn both_vggs_learn_from_a_table() {
    let workspace = SyntheticTable::new(160, 16, 2, &[3, 11], 8.0).to_workspace();
    for model in ["vgg", "vgg-dilated"] {
        let training_result = workspace.train(&format!("--model {model}:10:4 --split stratified"));
        assert!(to_number(&training_result["accuracy"]) >= 0.9, "{model}: {training_result}");
        for engine in external_tools::list_engines() {
            assert!(
                to_number(
                    &workspace
                        .run_json(&format!("predict r t.csv --label class --engine {engine}"))["accuracy"]
                ) >= 0.9
            );
        }
    }
    workspace.assert_fails(
        &TestWorkspace::build_train_arguments("--model vgg --preprocess snv"),
        &["`snv` does not output reflectance"],
    );
    workspace.assert_fails(
        &TestWorkspace::build_train_arguments("--model vgg,lda"),
        &["cannot be combined"],
    );
    workspace
        .assert_fails(&TestWorkspace::build_train_arguments("--model resnet-18"), &["no pixels"]);
}

/// Returns each model's input shape, count of convolution and dense layers, and weight count.
fn train_and_inspect(models: &[&str], options: &str) -> Option<serde_json::Value> {
    let (workspace, python) = (TestWorkspace::new(), external_tools::find_python()?);
    workspace.write("line.toml", "");
    workspace.simulate_class_captures("trays", 1, 0.4);
    for model in models {
        workspace.train(&format!(
            "trays --every 16 --model {model} --out {model} --split stratified {options}"
        ));
        for engine in external_tools::list_engines() {
            assert_eq!(
                workspace.run_json(&format!("inspect {model} --engine {engine}"))["test_vectors"],
                4
            );
        }
    }
    Some(python.run_json(&workspace, "run_image_network.py", &models.join(" ")))
}

#[test]
fn each_network_exports_standard_onnx_with_the_layer_count_of_its_paper() {
    // A ResNet has 3 extra convolutions in its shortcuts. C3DAM adds one per block, and one at the
    // input.
    let models = [
        ("vgg:1:2", json!([1, 4, 4]), 13 + 3),
        ("vgg-dilated:1:2", json!([1, 4, 4]), 8 + 3),
        ("resnet-18:1:2", json!([4, 12, 12]), 18 + 3),
        ("resnet-34:1:2", json!([4, 12, 12]), 34 + 3),
        ("3dresnet-18:1:2", json!([1, 4, 12, 12]), 18 + 3),
        ("3dresnet-34:1:2", json!([1, 4, 12, 12]), 34 + 3),
        ("hsi-3dresnet-18:1:2", json!([1, 4, 12, 12]), 18 + 3 + 9),
        ("hsi-3dresnet-34:1:2", json!([1, 4, 12, 12]), 34 + 3 + 17),
    ];
    let Some(actual) =
        train_and_inspect(&models.each_ref().map(|model| model.0), "--cube-pixels 12")
    else {
        return;
    };
    for (model, input, convolutions) in models {
        assert!(
            actual[model]["input"] == input && actual[model]["convolutions"] == convolutions,
            "{model}: {actual}"
        );
    }
}

#[test]
#[ignore = "long: .ci/full runs it"]
fn parameter_counts_of_the_3d_networks_and_c3dam_match_the_paper() {
    for (baseline, millions, blocks) in
        [("3dresnet-18:1", 5.5, [2; 4]), ("3dresnet-34:1", 10.5, [3, 4, 6, 3])]
    {
        let with_attention = format!("hsi-{baseline}");
        let Some(actual) = train_and_inspect(&[baseline, &with_attention], "") else { return };
        let [baseline, with_attention] =
            [baseline, &with_attention].map(|model| to_number(&actual[model]["weights"]));
        assert!((baseline / 1e6 / millions - 1.0).abs() < 0.02, "{actual}");
        // C3DAM has 3 weights per pair of channels, at the input and in every block.
        let pairs: u32 =
            blocks.iter().zip([26, 52, 104, 208]).map(|(count, width)| count * width * width).sum();
        assert_eq!(with_attention - baseline, f64::from(3 * (1 + pairs)), "{actual}");
    }
}

#[test]
fn an_external_3d_convolution_model_runs_on_cubes_or_fails_with_a_remedy() {
    let Some(python) = external_tools::find_python() else { return };
    let workspace = create_two_kernel_belt().to_workspace();
    python.run_json(&workspace, "run_image_network.py", "");
    workspace.edit("recipe/recipe.toml", "model.onnx", "../conv3d.onnx");
    workspace.assert_fails("inspect recipe", &["[N, 1, 2, 8, 8]", "[cube]"]);
    workspace.edit("recipe/recipe.toml", "[spectrum]", "[cube]\npixels = 8\n[spectrum]");
    workspace.assert_fails(
        "inspect recipe --engine rten",
        &["the built-in engine cannot run", "install ONNX Runtime"],
    );
    if external_tools::list_engines().contains(&"ort") {
        workspace.run_json("replay lot --recipe recipe --kernels k.csv --engine ort");
        let scores: Vec<_> =
            workspace.read_table("k.csv").iter().map(|row| parse_cell(row, "score")).collect();
        let expected = [42.0 * -0.3, 48.0 * 0.3].map(|sum: f64| 1.0 / (1.0 + (-sum / 10.0).exp()));
        assert_close(&scores, &expected, 1e-3, "the scores");
    }
}

#[test]
fn an_unavailable_execution_provider_is_an_error() {
    let workspace = create_two_kernel_belt().to_workspace();
    workspace.assert_fails(
        "ORT_DYLIB_PATH=nowhere.so inspect recipe --engine cuda",
        &["is not ONNX Runtime"],
    );
    if !external_tools::list_engines().contains(&"ort") {
        return;
    }
    for (engine, package) in [
        ("cuda", "onnxruntime-gpu"),
        ("tensorrt", "TensorRT"),
        ("openvino", "onnxruntime-openvino"),
    ] {
        workspace.assert_fails(
            &format!("replay lot --recipe recipe --engine {engine}"),
            &[engine, "not available", package],
        );
    }
    workspace.edit("line.toml", "[camera]", "engine = 'cuda'\n[camera]");
    workspace.assert_fails("check --config line.toml", &["`cuda` is not available"]);
    assert_eq!(workspace.run_json("replay lot --config line.toml --engine ort")["engine"], "ort");
}
