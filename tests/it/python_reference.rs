//! Real maize, compared with the independent Python reference implementation.

use crate::support::{assert_close, external_tools, join_columns, parse_cell, to_number};

const GEOMETRY_COLUMNS: &str = "first_line last_line first_pixel last_pixel pixels";

fn assert_matches_reference(layout: &str, family: &str) {
    let Some((shared, python)) =
        external_tools::find_shared_directory().zip(external_tools::find_python())
    else {
        return;
    };
    let workspace = python.create_maize_workspace(&shared, layout);
    let read_sorted_rows = |name: &str| {
        let mut rows = workspace.read_table(name);
        rows.sort_by_key(|row| join_columns(std::slice::from_ref(row), GEOMETRY_COLUMNS));
        rows
    };
    for network in ["cnn-atm", "stacked1dcnn"] {
        let recipe = format!("recipes/{family}-{network}");
        let arguments =
            format!("lot --recipe {recipe} --kernels expected.csv --spectra spectra.npy");
        python.run_json(&workspace, shared.join("reference/sort.py"), &arguments);
        let expected = read_sorted_rows("expected.csv");
        assert!(expected.len() > 50);
        for engine in external_tools::list_engines() {
            workspace.run_json(&format!(
                "replay lot --recipe {recipe} --engine {engine} --kernels out.csv"
            ));
            let (actual, context) = (read_sorted_rows("out.csv"), format!("{recipe} on {engine}"));
            let compared_columns = format!("{GEOMETRY_COLUMNS} class fate");
            assert_eq!(
                join_columns(&actual, &compared_columns),
                join_columns(&expected, &compared_columns),
                "{context}"
            );
            let scores = [&actual, &expected]
                .map(|rows| rows.iter().map(|row| parse_cell(row, "score")).collect::<Vec<_>>());
            assert_close(&scores[0], &scores[1], 0.002, &context);
        }
        workspace
            .run_json(&format!("replay lot --recipe {recipe} --kernels out.csv --cubes {network}"));
        let arguments = format!("{network} out.csv expected.csv spectra.npy {recipe}");
        let compared = python.run_json(&workspace, "compare_cubes.py", &arguments);
        assert!(
            compared["cubes"] == expected.len() && to_number(&compared["worst"]) < 1e-5,
            "{compared}"
        );
    }
}

#[test]
fn slotted_maize_matches_the_python_reference() {
    assert_matches_reference("pockets", "pockets");
}

#[test]
fn slotted_maize_with_dead_elements_matches_the_python_reference() {
    assert_matches_reference("pockets --dead", "pockets");
}

#[test]
fn free_flow_fx17_maize_matches_the_python_reference() {
    assert_matches_reference("fx17 --lines 500", "fx17");
}
