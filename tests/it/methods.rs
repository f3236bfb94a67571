//! Each model and band selector: agreement with scikit-learn, parameter counts, and ONNX export.

use ndarray::Array2;
use seedsort_core::units::to_f64;
use seedsort_training::split::compute_kennard_stone_order;

use crate::support::spectra::{SyntheticTable, get_wavelength_nm};
use crate::support::{
    TestWorkspace, assert_close, external_tools, parse_cell, to_number, to_numbers,
};

const MODELS: &str =
    "lda pls-da svm random-forest decision-tree knn naive-bayes logistic boosted-trees elm";
const NETWORKS: &str = "bpnn cnn-atm:25 basic1dcnn:40 stacked1dcnn:25";

fn read_scores(workspace: &TestWorkspace) -> Vec<f64> {
    workspace.read_table("p.csv").iter().map(|row| parse_cell(row, "score")).collect()
}

#[test]
fn fitted_models_and_steps_match_scikit_learn() {
    let Some(python) = external_tools::find_python() else { return };
    let synthetic_table = SyntheticTable::new(140, 16, 3, &[2, 7, 12], 1.5);
    let workspace = synthetic_table.to_workspace();
    let reference_output = python.run_json(&workspace, "fitted.py", "");
    let predict = |options: &str| {
        workspace.train(options);
        workspace.run_json(&format!(
            "predict r t.csv --out p.csv --label {}",
            if options.contains("oil") { "oil" } else { "class" }
        ))
    };
    assert_eq!(reference_output["scores"].as_object().unwrap().len(), 6);
    for (model, expected) in reference_output["scores"].as_object().unwrap() {
        predict(&format!("--model {model}"));
        assert_close(
            &read_scores(&workspace),
            &to_numbers(expected),
            if model == "logistic:1" { 2e-3 } else { 2e-5 },
            model,
        );
    }
    for (model, expected) in reference_output["classes"].as_object().unwrap() {
        predict(&format!("--model {model}"));
        let mismatch_count = workspace
            .read_table("p.csv")
            .iter()
            .zip(expected.as_array().unwrap())
            .filter(|(row, class)| row["class"] != **class)
            .count();
        // seedsort combines the pairwise SVMs by probability; scikit-learn combines them by vote.
        assert!(
            mismatch_count <= if model.starts_with("svm") { 2 } else { 0 },
            "{model}: {mismatch_count}"
        );
    }
    let regressed = predict("--label oil --model pls:4");
    assert_close(&read_scores(&workspace), &to_numbers(&reference_output["pls:4"]), 2e-5, "pls");
    assert_close(&[to_number(&regressed["r2"])], &[to_number(&reference_output["r2"])], 1e-5, "r2");
    let scored = predict("--model lda:0");
    for (name, expected) in reference_output["metrics"].as_object().unwrap() {
        assert_close(&[to_number(&scored[name])], &[to_number(expected)], 1e-9, name);
    }
    assert_eq!(scored["confusion"], reference_output["confusion"]);

    for (step, key, expected) in [
        ("pca:5", "components", "pca"),
        ("osc", "weights", "osc"),
        ("zscore", "mean", "mean"),
        ("zscore", "std", "std"),
        ("msc", "reference", "mean"),
    ] {
        workspace.train(&format!("--preprocess {step}"));
        let fitted = workspace.read_recipe("r")["spectrum"]["steps"][0][key].take();
        let flat = if fitted[0].is_array() {
            fitted.as_array().unwrap().iter().flat_map(to_numbers).collect()
        } else {
            to_numbers(&fitted)
        };
        assert_close(&flat, &to_numbers(&reference_output[expected]), 1e-9, step);
    }
    let points = Array2::from_shape_fn((140, 16), |(row, band)| {
        f64::from(synthetic_table.0[row + 1][band + 2].parse::<f32>().unwrap())
    });
    let mut order: Vec<_> = compute_kennard_stone_order(&points).into_iter().map(to_f64).collect();
    order[..2].sort_by(f64::total_cmp);
    assert_eq!(order, to_numbers(&reference_output["kennard_stone"]));
}

/// Trains each of `models` on a table with one constant band, and runs it on every engine.
fn assert_trains_and_exports(models: &str, synthetic_table: &SyntheticTable) {
    let workspace = synthetic_table
        .map_cells(|row, column, cell| if row > 0 && column == 9 { "0.3" } else { cell }.into())
        .to_workspace();
    let mut directories = Vec::new();
    for model in models.split(' ') {
        let (directory, label) =
            (model.replace(':', "-"), if model == "pls" { "oil" } else { "class" });
        let training_result = workspace.train(&format!(
            "--model {model} --label {label} --out {directory} --split stratified"
        ));
        let metric = if model == "pls" { "r2" } else { "accuracy" };
        assert!(to_number(&training_result[metric]) > 0.85, "{model}: {training_result}");
        let scores_by_engine = external_tools::list_engines().iter().map(|engine| {
            let predicted = workspace.run_json(&format!(
                "predict {directory} t.csv --label {label} --out p.csv --engine {engine}"
            ));
            assert!(to_number(&predicted[metric]) > 0.95, "{model} on {engine}: {predicted}");
            read_scores(&workspace)
        });
        let scores_by_engine: Vec<_> = scores_by_engine.collect();
        assert_close(&scores_by_engine[0], scores_by_engine.last().unwrap(), 1e-4, model);
        directories.push(directory);
    }
    let Some(python) = external_tools::find_python() else { return };
    let errors = python.run_json(&workspace, "run_trained.py", &directories.join(" "));
    assert!(directories.iter().all(|directory| to_number(&errors[directory]) < 1e-4), "{errors}");
}

#[test]
fn every_classical_model_learns_and_runs_on_every_engine() {
    assert_trains_and_exports(&format!("{MODELS} pls"), &SyntheticTable::new_separable());
}

#[test]
#[cfg_attr(not(feature = "networks"), ignore = "it trains networks")]
fn every_network_learns_and_runs_on_every_engine() {
    // With fewer rows, a network of this size overfits the noise.
    assert_trains_and_exports(NETWORKS, &SyntheticTable::new(300, 24, 3, &[3, 11, 19], 6.0));
}

#[test]
#[cfg_attr(not(feature = "networks"), ignore = "it trains networks")]
fn network_parameter_counts_match_the_papers() {
    for (model, band_count, class_count, parameter_count) in [
        ("cnn-atm", 24, 2, 33_453),
        ("stacked1dcnn", 296, 7, 1_310_247),
        ("stacked1dcnn", 224, 7, 1_015_335),
        ("basic1dcnn", 296, 7, 311_975),
        ("basic1dcnn", 224, 7, 238_247),
    ] {
        let synthetic_table = SyntheticTable::new(35, band_count, 2, &[1], 1.0);
        let workspace = synthetic_table
            .map_cells(|row, column, cell| {
                if row > 0 && column == 0 { format!("c{}", row % class_count) } else { cell.into() }
            })
            .to_workspace();
        workspace.train(&format!("--model {model}:1 --split stratified --axis wavelength"));
        assert_eq!(
            workspace.run_json("inspect r/model.onnx")["parameters"],
            parameter_count,
            "{model}"
        );
    }
}

fn assert_selects_informative_bands(selector: &str) {
    let informative_bands = [9, 41, 42, 88];
    let workspace = SyntheticTable::new(300, 100, 2, &informative_bands, 1.5).to_workspace();
    for options in ["--seed 1", "--seed 2 --preprocess snv", "--seed 3 --label oil --model pls:4"] {
        let selected_nm = to_numbers(
            &workspace.train(&format!("{options} --select {selector}:6 --split stratified"))["wavelengths_nm"],
        );
        assert!(
            selected_nm.len() == 6
                && informative_bands
                    .iter()
                    .all(|&band| selected_nm.contains(&get_wavelength_nm(band))),
            "{selector} {options}: {selected_nm:?}"
        );
        // Only a step that mixes bands requires all bands to be measured.
        let measured_band_count =
            to_numbers(&workspace.read_recipe("r")["spectrum"]["wavelengths_nm"]).len();
        assert_eq!(measured_band_count, if options.contains("snv") { 100 } else { 6 });
    }
}

#[test]
fn spa_cars_and_ga_select_the_informative_bands() {
    ["spa", "cars", "ga"].into_iter().for_each(assert_selects_informative_bands);
}

#[test]
#[cfg_attr(not(feature = "networks"), ignore = "it trains networks")]
fn cnn_fes_selects_the_informative_bands() {
    assert_selects_informative_bands("cnn-fes");
}

#[test]
fn every_step_gives_consistent_results_in_training_and_inference() {
    let workspace = SyntheticTable::new_separable().to_workspace();
    for steps in [
        "savgol:5,snv",
        "msc,detrend",
        "absorbance,derivative1",
        "derivative2:7,zscore",
        "osc:2,pca:12,lda",
    ] {
        workspace.train(&format!(
            "--preprocess {steps} --select spa:16 --range 960:1170 --model logistic:1"
        ));
        assert!(
            to_number(&workspace.run_json("predict r t.csv --label class")["accuracy"]) > 0.95,
            "{steps}"
        );
    }
    assert_eq!(
        to_numbers(&workspace.train("--range 980:1140 --every 8")["wavelengths_nm"]),
        [980.0, 1060.0, 1140.0]
    );
}
