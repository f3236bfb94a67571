//! A recipe on a camera or table whose bands are not at the recipe's wavelengths, and `--range`.

use std::path::Path;

use seedsort_core::recipe::{Recipe, Resample};
use seedsort_core::units::{Band, to_f64};
use seedsort_core::vision::find_required_bands;

use crate::support::belt::{RECIPE_TOML, build_model_bytes, create_two_kernel_belt};
use crate::support::{TestWorkspace, assert_close, external_tools, parse_cell, to_numbers};

/// Returns the test recipe at 1125 and 1275 nm, with `keys` added to `[spectrum]`.
fn build_shifted_recipe(keys: &str) -> String {
    RECIPE_TOML.replace("[1100, 1300]", "[1125, 1275]") + keys
}

/// Runs `command`, whose last option takes the output table, and returns its scores.
fn compute_scores(workspace: &TestWorkspace, command: &str) -> Vec<f64> {
    workspace.run_json(&format!("{command} scores.csv"));
    workspace.read_table("scores.csv").iter().map(|row| parse_cell(row, "score")).collect()
}

/// Asserts the logits of the two kernels in `replay`, and in `predict` on a capture and, unless
/// `recipe` needs pixels, on a table.
fn assert_logits(recipe: &str, slow_recipe: &str, expected_logits: [f64; 2]) {
    let workspace = create_two_kernel_belt().to_workspace();
    workspace.run_json("extract lot --recipe recipe --out t.csv");
    workspace.write("recipe/recipe.toml", recipe);
    workspace.write("slow/recipe.toml", slow_recipe);
    workspace.write("slow/model.onnx", build_model_bytes());
    std::fs::create_dir_all(workspace.path("classes/good")).unwrap();
    std::fs::rename(workspace.path("lot"), workspace.path("classes/good/lot")).unwrap();
    let expected = expected_logits.map(|logit| 1.0 / (1.0 + (-logit).exp()));
    for command in [
        "replay classes/good/lot --recipe recipe --kernels",
        "predict recipe t.csv --out",
        "predict recipe classes --out",
    ] {
        if command.contains("t.csv") && recipe.contains("[regions]") {
            continue;
        }
        let description = format!("{command}\n{recipe}");
        assert_close(&compute_scores(&workspace, command), &expected, 1e-4, &description);
    }
}

#[test]
fn replay_and_predict_follow_spectrum_resample() {
    assert_logits(&build_shifted_recipe(""), "", [-3.0, 3.0]);
    assert_logits(&build_shifted_recipe("resample = 'linear'"), "", [-2.25, 2.25]);
}

#[test]
fn the_pixels_of_a_kernel_are_interpolated() {
    let keys = "resample = 'linear'\n[regions]\npixels = 2\nshare = 0.5";
    assert_logits(&build_shifted_recipe(keys), "", [-2.25, 2.25]);
}

#[test]
fn each_stage_of_a_cascade_has_its_own_resample() {
    let cascade = "[cascade]\nrecipe = '../slow'\ndoubtful = [0.5, 1.0]";
    let linear = build_shifted_recipe("resample = 'linear'\n");
    let nearest = build_shifted_recipe("");
    assert_logits(&format!("{linear}{cascade}"), &nearest, [-2.25, 3.0]);
    assert_logits(&format!("{nearest}{cascade}"), &linear, [-3.0, 2.25]);
}

#[test]
fn only_recipes_from_train_default_to_linear() {
    let parse_resample =
        |text: &str| Recipe::parse(text, Path::new("recipe.toml")).unwrap().get_common_resample();
    let trained = include_str!("../formats/recipe-1-trained/recipe.toml");
    let (_, without_comment) = trained.split_once('\n').unwrap();
    let (without_foreign, _) = trained.split_once("[foreign]").unwrap();
    for text in [trained, without_comment, without_foreign] {
        assert_eq!(parse_resample(text), Some(Resample::Linear));
    }
    let overridden = trained.replace("[spectrum]", "[spectrum]\nresample = 'nearest'");
    for text in [include_str!("../formats/recipe-1/recipe.toml"), &overridden] {
        assert_eq!(parse_resample(text), Some(Resample::Nearest));
    }
}

#[test]
fn the_camera_delivers_both_neighbours_only_of_an_interpolated_wavelength() {
    let sensor = create_two_kernel_belt().build_sensor();
    for (text, expected) in [
        (build_shifted_recipe("resample = 'linear'"), &[0, 1, 2, 3][..]),
        (build_shifted_recipe(""), &[0, 1, 3]),
        (format!("{RECIPE_TOML}resample = 'linear'"), &[0, 1, 3]),
    ] {
        let recipe = Recipe::parse(&text, Path::new("recipe.toml")).unwrap();
        let bands =
            find_required_bands(&recipe.segment, &recipe.get_camera_targets(false), &sensor);
        assert_eq!(bands.unwrap(), Vec::from_iter(expected.iter().copied().map(Band)));
    }
}

#[test]
fn extract_interpolates_to_the_axis_of_the_first_capture() {
    let workspace = create_two_kernel_belt().to_workspace();
    std::fs::create_dir(workspace.path("other")).unwrap();
    for name in workspace.list_directory("lot") {
        let copy_name = format!("other/{}", name.replace("lot", "other"));
        std::fs::copy(workspace.path(&format!("lot/{name}")), workspace.path(&copy_name)).unwrap();
        if name.ends_with(".hdr") {
            workspace.edit(&copy_name, "1000, 1100, 1200, 1300", "1025, 1125, 1225, 1325");
        }
    }
    workspace.run_json("extract lot other --recipe recipe --out s.csv");
    let row = &workspace.read_table("s.csv")[2];
    let spectrum = ["1000", "1100", "1200", "1300"].map(|nm| parse_cell(row, nm));
    assert_close(&spectrum, &[0.5, 0.575, 0.525, 0.35], 1e-4, "the good kernel of `other`");
}

#[test]
fn range_limits_the_bands_of_the_segmentation() {
    let assert_in_range = |segment: &serde_json::Value, min_nm: f64, max_nm: f64| {
        let mut wavelengths_nm = to_numbers(&segment["belt"]["wavelengths_nm"]);
        wavelengths_nm.extend(segment["wavelength_nm"].as_f64());
        assert!(wavelengths_nm.iter().all(|nm| (min_nm..=max_nm).contains(nm)), "{segment}");
    };
    let workspace = TestWorkspace::new();
    workspace.write("line.toml", "");
    workspace.simulate_class_captures("trays", 1, 0.6);
    workspace.train("trays --range 950:1150 --every 4 --reject bad --model lda:0.1");
    assert_in_range(&workspace.read_recipe("r")["segment"], 950.0, 1150.0);
    workspace.run_json("simulate lot --seconds 0.6");
    let extracted = workspace.run_json("extract lot --range 950:1150 --out s.csv");
    assert_in_range(&extracted["segment"], 950.0, 1150.0);

    let train = "train s.csv --label pixels --model pls:2 --preprocess none --select none --below 240 --overwrite --out r";
    workspace.write(
        "s.kernels/segment.toml",
        "[segment]\nwavelength_nm = 1100\nthreshold = 0.2\nmin_pixels = 9\n\
         belt = { wavelengths_nm = [1000, 1600], reflectance = [0.1, 0.2], distance = 0.05 }",
    );
    workspace.run_json(&format!("{train} --range 950:1150"));
    assert_in_range(&workspace.read_recipe("r")["segment"], 950.0, 1150.0);
    workspace
        .assert_fails(&format!("{train} --range 1200:1700"), &["1100 nm", "--range 1200:1700"]);
}

#[test]
fn a_shift_of_2_nm_moves_the_mean_oil_of_real_maize_by_under_0_06_percent() {
    let Some((python, shared)) =
        external_tools::find_python().zip(external_tools::find_shared_directory())
    else {
        return;
    };
    let workspace = TestWorkspace::new();
    workspace.create_symlink("shared", &shared);
    let mut command =
        python.build_command(&workspace, "shifted_maize.py", "shared lot=0 up=2 down=-2");
    assert!(command.status().unwrap().success());
    let extracted =
        workspace.run_json("extract lot --range 950:1950 --labels lot/truth.csv --out s.csv");
    assert_eq!(extracted["labels"]["matched"], 37);
    // The range omits the outermost bands, which a shifted camera does not cover.
    workspace
        .train("s.csv --label oil --range 950:1950 --preprocess snv --model pls:8 --below 3.3");
    let compute_mean_oil = |command: &str| {
        let scores = compute_scores(&workspace, command);
        assert_eq!(scores.len(), 37, "{command}");
        scores.iter().sum::<f64>() / to_f64(scores.len())
    };
    let baseline = compute_mean_oil("predict r s.csv --out");
    for name in ["up", "down"] {
        workspace.run_json(&format!("extract {name} --recipe r --out {name}.csv"));
        for command in
            [format!("replay {name} --recipe r --kernels"), format!("predict r {name}.csv --out")]
        {
            let change = compute_mean_oil(&command) - baseline;
            println!("{command}: {change:+.3}");
            assert!(change.abs() < 0.06, "{command}: {change}");
        }
    }
    workspace.edit("r/recipe.toml", "\"linear\"", "\"nearest\"");
    let change = compute_mean_oil("predict r up.csv --out") - baseline;
    println!("nearest: {change:+.3}");
    assert!(change.abs() > 0.06, "{change}");
}
