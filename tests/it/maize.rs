//! Real maize with touching kernels or saturated pixels, sorted with the unmodified shared recipes.

use crate::support::{TestWorkspace, external_tools, to_number};

/// Sorts one belt for each of `belt_options`. Over all of them, each recipe must remove at least
/// 99% of the clearly bad kernels and lose at most 3% of the clearly good ones.
fn assert_sorted(belt_options: &[&str]) {
    let Some((shared, python)) =
        external_tools::find_shared_directory().zip(external_tools::find_python())
    else {
        return;
    };
    let workspace = TestWorkspace::new();
    workspace.create_symlink("shared", &shared);
    let mut totals = [("fx17-cnn-atm", [0.0; 4]), ("fx17-stacked1dcnn", [0.0; 4])];
    for options in belt_options {
        let belt =
            python.run_json(&workspace, "maize_belt.py", &format!("shared write lot {options}"));
        for (name, counts) in &mut totals {
            let recipe = format!("shared/recipes/{name}");
            let summary =
                workspace.run_json(&format!("replay lot --recipe {recipe} --kernels k.csv"));
            if *name == "fx17-stacked1dcnn" {
                // This recipe measures every band, so it finds every saturated pixel.
                let counted = summary["saturated_pixels"].as_u64().unwrap_or(0);
                assert_eq!(belt["saturated_pixels"], counted, "{options}");
            }
            let arguments = format!("shared score lot {recipe} k.csv");
            let score = python.run_json(&workspace, "maize_belt.py", &arguments);
            println!("{name}, {options}: {score}");
            for (count, key) in counts.iter_mut().zip(["bad", "bad_removed", "good", "good_lost"]) {
                *count += to_number(&score[key]);
            }
        }
    }
    for (name, [bad, bad_removed, good, good_lost]) in totals {
        assert!(bad > 100.0 && good > 100.0, "{name}: {bad} bad, {good} good");
        assert!(bad_removed >= 0.99 * bad, "{name}: {bad_removed} of {bad} removed");
        assert!(good_lost <= 0.03 * good, "{name}: {good_lost} of {good} lost");
    }
}

#[test]
fn maize_sorts_with_2_percent_of_pixels_saturated() {
    assert_sorted(&["--saturated 0.02 --seed 100"]);
}

#[test]
fn maize_sorts_with_10_percent_of_pixels_saturated() {
    for clipping in ["pixels", "bands", "glints"] {
        assert_sorted(&[&format!("--saturated 0.1 --clipping {clipping} --seed 101")]);
    }
}

#[test]
fn touching_maize_sorts_at_30_percent_coverage() {
    for layout in ["random", "chains", "clusters"] {
        assert_sorted(&[&format!("--layout {layout} --seed 102")]);
    }
}

#[test]
fn touching_and_saturated_maize_sorts() {
    assert_sorted(&["--layout clusters --saturated 0.1 --seed 103"]);
}

#[test]
fn touching_maize_sorts_from_the_first_line_of_short_belts() {
    assert_sorted(&[
        "--layout chains --lines 60 --seed 104",
        "--layout chains --lines 60 --seed 105",
        "--layout clusters --lines 60 --seed 106",
        "--layout clusters --lines 60 --seed 107",
    ]);
}
