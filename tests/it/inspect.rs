//! `inspect` on models, recipes and tables.

use serde_json::json;

use crate::support::TestWorkspace;
use crate::support::belt::create_two_kernel_belt;

#[test]
fn shows_a_model_and_a_recipe() {
    let workspace = create_two_kernel_belt().to_workspace();
    let model = workspace.run_json("inspect recipe/model.onnx");
    assert_eq!((&model["inputs"], &model["parameters"]), (&json!(["x [N, 2]"]), &json!(4)));
    let recipe = workspace.run_json("inspect recipe");
    assert_eq!((&recipe["classes"], &recipe["features"]), (&json!(["good", "bad"]), &json!(2)));
    let text = workspace.build_command("inspect recipe/recipe.toml").output().unwrap().stdout;
    assert!(String::from_utf8(text).unwrap().contains("classes         good, bad\n"));
}

#[test]
fn inspect_reads_a_table_in_each_csv_dialect() {
    let workspace = TestWorkspace::new();
    for text in [
        "class,900,910\na,0.1,0.2\nb,0.3,0.4\n",
        "\u{feff}class;900;910\r\na;0,1;0,2\r\n;;\r\nb;0,3;0,4\r\n;;\r\n",
        "Lot 7, tray 2\n\nclass\t900\t910\na\t0.1\t0.2\nb\t0.3\t0.4",
        "Lot 7,,\nclass, 900, 910\n\"a;b\",0.1,0.2\nb,0.3,0.4\n",
    ] {
        workspace.write("t.CSV", text);
        assert_eq!(
            workspace.run_json("inspect t.CSV"),
            json!({"kind": "table", "rows": 2, "columns": ["class", "900", "910"]})
        );
    }
}
