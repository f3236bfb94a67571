//! Preprocessing, against SciPy and scikit-learn.

use seedsort_core::features::Preprocessor;
use serde_json::{Value, json};

use crate::support::{TestWorkspace, assert_close, external_tools, to_numbers};

fn create_preprocessor(
    band_count: u32,
    steps: Value,
) -> seedsort_core::error::Result<Preprocessor> {
    let wavelengths: Vec<_> = (0..band_count).map(|band| 1000 + 10 * band).collect();
    Preprocessor::new(
        &serde_json::from_value(json!({"wavelengths_nm": wavelengths, "steps": steps})).unwrap(),
    )
}

#[test]
fn every_step_agrees_with_python() {
    let Some(python) = external_tools::find_python() else { return };
    let reference_output = python.run_json(&TestWorkspace::new(), "steps.py", "");
    let spectrum: Vec<f32> =
        to_numbers(&reference_output["spectrum"]).into_iter().map(az::cast).collect();
    assert_eq!(reference_output["cases"].as_array().unwrap().len(), 16);
    for case in reference_output["cases"].as_array().unwrap() {
        let mut features = Vec::new();
        assert!(create_preprocessor(41, json!([case[0]])).unwrap().apply(&spectrum, &mut features));
        let actual: Vec<_> = features.into_iter().map(f64::from).collect();
        assert_close(&actual, &to_numbers(&case[1]), 1e-6, &case[0].to_string());
    }
}

#[test]
fn apply_returns_false_for_a_non_finite_result() {
    for (step, spectrum) in [
        (json!({"op": "snv"}), [0.3, 0.3, 0.3]),
        (json!({"op": "snv"}), [0.3, 0.300_000_04, 0.3]),
        (json!({"op": "msc", "reference": [1, 2, 4]}), [0.3, 0.3, 0.3]),
        (json!({"op": "absorbance"}), [0.3, 0.0, 0.3]),
        (json!({"op": "select", "wavelengths_nm": [1000]}), [0.3, f32::NAN, 0.3]),
    ] {
        assert!(
            !create_preprocessor(3, json!([step])).unwrap().apply(&spectrum, &mut Vec::new()),
            "{step}"
        );
    }
}

#[test]
fn invalid_step_parameters_are_rejected() {
    let pca = json!({"op": "pca", "mean": [0, 0, 0, 0, 0], "components": [[1, 0, 0, 0, 0], [0, 1, 0, 0, 0]]});
    let select = json!({"op": "select", "wavelengths_nm": [1000, 1020]});
    for (steps, cause) in [
        (json!([{"op": "savgol", "window": 7, "order": 1}]), "window is 7"),
        (json!([{"op": "savgol", "window": 4, "order": 1}]), "no middle"),
        (json!([{"op": "savgol", "window": 3, "order": 3}]), "order is 3"),
        (json!([select, {"op": "msc", "reference": [1, 2, 3, 4, 5]}]), "has 5 values, but 2"),
        (json!([select, {"op": "zscore", "mean": [0, 0], "std": [1, 0]}]), "std holds 0"),
        (json!([{"op": "select", "wavelengths_nm": [1051]}]), "1051 nm"),
        (json!([pca, select]), "no bands"),
    ] {
        let error = create_preprocessor(5, steps).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
