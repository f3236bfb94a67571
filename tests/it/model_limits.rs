//! Very long, deeply nested, non-terminating or oversized models: each runs correctly or is
//! rejected.

use prost::Message;
use seedsort_inference::onnx::{
    Attribute, Function, Graph, Model, Node, OperatorSet, Tensor, TensorType, Type, ValueInfo,
    element,
};

use crate::support::belt::{self, RECIPE_TOML, create_two_kernel_belt};
use crate::support::{TestWorkspace, external_tools, join_columns};

const BOOL: i32 = 9;
const GRAPH_ATTRIBUTE: i32 = 5;

fn create_port(name: &str, element: i32) -> ValueInfo {
    ValueInfo {
        name: name.into(),
        kind: Type { tensor: Some(TensorType { element_type: element, shape: None }) },
    }
}

fn create_integer(name: &str, value: i64) -> Tensor {
    Tensor::from_bytes(name, &[], element::INT64, value.to_le_bytes().into())
}

fn create_graph_attribute(name: &str, graph: &Graph) -> Attribute {
    let g = Some(graph.encode_to_vec().into());
    Attribute { name: name.into(), g, kind: GRAPH_ATTRIBUTE, ..Attribute::default() }
}

/// The test recipe's model, with `nodes` between its logits, `logits`, and its output, `y`.
fn create_model(nodes: Vec<Node>, constants: Vec<Tensor>) -> Model {
    let mut model = Model::decode(&belt::build_model_bytes()[..]).unwrap();
    model.graph.node[0].output = vec!["logits".into()];
    model.graph.node.extend(nodes);
    model.graph.initializer.extend(constants);
    model.graph.initializer.extend([
        Tensor::from_bytes("true", &[], BOOL, vec![1]),
        Tensor::from_floats("threshold", &[], vec![1000.0]),
    ]);
    model
}

/// An even `node_count` of negations, which is the identity.
fn create_chain(input: &str, output: &str, node_count: usize) -> Vec<Node> {
    let mut names: Vec<_> = (0..=node_count).map(|index| format!("{output}.{index}")).collect();
    (names[0], names[node_count]) = (input.into(), output.into());
    names.windows(2).map(|pair| Node::new("Neg", &[&pair[0]], &pair[1])).collect()
}

/// Computes `output`, which depends on the values of `input` and is true for every real kernel.
fn create_value_test(input: &str, output: &str) -> Vec<Node> {
    let maximum = format!("{output}.maximum");
    vec![
        Node::new("ReduceMax", &[input], &maximum).with_int("keepdims", 0),
        Node::new("Less", &[&maximum, "threshold"], output),
    ]
}

/// `depth` nested `If` nodes. The innermost branch is a chain of `node_count` nodes.
fn create_nested_model(depth: usize, node_count: usize) -> Model {
    let create_branch = |node: Vec<Node>| Graph {
        name: "branch".into(),
        output: vec![ValueInfo::new_float_tensor(&node.last().unwrap().output[0], &[])],
        node,
        ..Graph::default()
    };
    let mut nodes = create_chain("logits", "innermost", node_count);
    for level in (0..depth).rev() {
        let output = if level == 0 { "y".to_owned() } else { format!("then{level}") };
        let else_nodes = vec![Node::new("Neg", &["logits"], &format!("else{level}"))];
        let attribute = vec![
            create_graph_attribute("then_branch", &create_branch(nodes)),
            create_graph_attribute("else_branch", &create_branch(else_nodes)),
        ];
        nodes = vec![Node { attribute, ..Node::new("If", &["is_small"], &output) }];
    }
    create_model([create_value_test("logits", "is_small"), nodes].concat(), Vec::new())
}

/// A `Loop` whose `body_nodes` compute `NAME.continue` and `NAME.out` from `NAME.index`,
/// `NAME.condition` and `NAME.in`, where NAME is `output`.
fn create_loop(trip_count: &str, input: &str, output: &str, body_nodes: Vec<Node>) -> Node {
    let port = |suffix: &str, element| create_port(&format!("{output}.{suffix}"), element);
    let mut body = Graph {
        name: "body".into(),
        node: body_nodes,
        input: vec![
            port("index", element::INT64),
            port("condition", BOOL),
            port("in", element::FLOAT),
        ],
        output: vec![port("continue", BOOL), port("out", element::FLOAT)],
        ..Graph::default()
    };
    for scalar in &mut body.input[..2] {
        scalar.kind.tensor.as_mut().unwrap().shape = Some(Default::default());
    }
    let attribute = vec![create_graph_attribute("body", &body)];
    Node { attribute, ..Node::new("Loop", &[trip_count, "true", input], output) }
}

/// A loop that negates the logits in each iteration. `condition_nodes` compute `y.continue`.
fn create_loop_model(trip_count: Option<i64>, condition_nodes: Vec<Node>) -> Model {
    let body_nodes = [condition_nodes, vec![Node::new("Neg", &["y.in"], "y.out")]].concat();
    let node = create_loop(trip_count.map_or("", |_| "count"), "logits", "y", body_nodes);
    let constants = [("count", trip_count.unwrap_or(0)), ("minus_one", -1), ("nine", 9)];
    create_model(vec![node], constants.map(|(name, value)| create_integer(name, value)).into())
}

fn create_constant_condition(loop_name: &str) -> Vec<Node> {
    let [input, output] = ["condition", "continue"].map(|suffix| format!("{loop_name}.{suffix}"));
    vec![Node::new("Identity", &[&input], &output)]
}

/// Expands one value to `tensor_count` tensors of `side` x `side` floats, and sums them.
fn create_expanding_model(side: i64, tensor_count: usize) -> Model {
    let mut nodes = vec![Node::new("ReduceMax", &["logits"], "seed0").with_int("keepdims", 0)];
    let names: Vec<_> = (0..tensor_count).map(|index| format!("large{index}")).collect();
    for (index, name) in names.iter().enumerate() {
        let seed = format!("seed{}", index + 1);
        nodes.push(Node::new("Cos", &[&format!("seed{index}")], &seed));
        nodes.push(Node::new("Expand", &[&seed, "sides"], name));
    }
    nodes.extend([
        Node::new("Sum", &names.iter().map(String::as_str).collect::<Vec<_>>(), "sum"),
        Node::new("ReduceMax", &["sum"], "offset").with_int("keepdims", 0),
        Node::new("Add", &["logits", "offset"], "y"),
    ]);
    create_model(nodes, vec![Tensor::from_integers("sides", &[side, side])])
}

/// The graph calls the function `f`, whose body is `nodes`, from `in` to `out`.
fn create_function_model(nodes: Vec<Node>) -> Model {
    let mut model = create_model(vec![create_call("logits", "y")], Vec::new());
    model.opset_import.push(OperatorSet { domain: "local".into(), version: 1 });
    let function = Function {
        name: "f".into(),
        domain: "local".into(),
        input: vec!["in".into()],
        output: vec!["out".into()],
        node: nodes,
        ..Function::default()
    };
    let mut bytes = function.encode_to_vec();
    for operator_set in &model.opset_import {
        // FunctionProto.opset_import
        prost::encoding::message::encode(9, operator_set, &mut bytes);
    }
    model.functions.push(bytes.into());
    model
}

fn create_call(input: &str, output: &str) -> Node {
    Node { domain: "local".into(), ..Node::new("f", &[input], output) }
}

fn write_recipe(workspace: &TestWorkspace, directory: &str, model: &Model) {
    workspace.write(&format!("{directory}/recipe.toml"), RECIPE_TOML);
    workspace.write(&format!("{directory}/model.onnx"), model.encode_to_vec());
}

#[track_caller]
fn assert_scores_unchanged(model: &Model, engines: &[&str]) {
    let workspace = create_two_kernel_belt().to_workspace();
    write_recipe(&workspace, "tested", model);
    for engine in engines {
        let [expected, actual] = ["recipe", "tested"].map(|recipe| {
            workspace.run_json(&format!(
                "replay lot --recipe {recipe} --engine {engine} --kernels out.csv"
            ));
            join_columns(&workspace.read_table("out.csv"), "class score fate")
        });
        assert_eq!(expected.len(), 2);
        assert_eq!(actual, expected, "{engine}");
    }
}

#[track_caller]
fn assert_model_rejected(model: &Model, expected_cause: &str) {
    let workspace = create_two_kernel_belt().to_workspace();
    write_recipe(&workspace, "tested", model);
    for engine in external_tools::list_engines() {
        let command = format!("replay lot --recipe tested --engine {engine}");
        workspace.assert_fails(&command, &["tested/model.onnx", expected_cause]);
    }
}

#[test]
fn a_chain_runs_up_to_the_node_limit() {
    let create = |node_count| create_model(create_chain("logits", "y", node_count), Vec::new());
    assert_scores_unchanged(&create(19_998), external_tools::list_engines());
    assert_model_rejected(&create(20_000), "limit of 20000 nodes");
}

#[test]
fn a_long_chain_runs_inside_a_subgraph() {
    assert_scores_unchanged(&create_nested_model(1, 10_000), external_tools::list_engines());
    assert_model_rejected(&create_nested_model(1, 20_000), "limit of 20000 nodes");
}

#[test]
fn subgraphs_run_up_to_the_nesting_limit() {
    assert_scores_unchanged(&create_nested_model(24, 2), external_tools::list_engines());
    assert_model_rejected(&create_nested_model(25, 2), "limit of 24");
    assert_model_rejected(&create_nested_model(2_000, 2), "limit of 24");
}

#[test]
fn a_function_runs_unless_it_is_recursive() {
    // rten has no local functions.
    let engines = &external_tools::list_engines()[1..];
    assert_scores_unchanged(&create_function_model(create_chain("in", "out", 2)), engines);
    assert_model_rejected(&create_function_model(vec![create_call("in", "out")]), "limit of 24");
}

#[test]
fn bounded_loops_run() {
    let counter_test = vec![Node::new("Less", &["y.index", "nine"], "y.continue")];
    for model in [
        create_loop_model(Some(10), create_constant_condition("y")),
        create_loop_model(Some(10), create_value_test("y.in", "y.continue")),
        create_loop_model(Some(i64::MAX), counter_test),
    ] {
        assert_scores_unchanged(&model, external_tools::list_engines());
    }
}

#[test]
fn unbounded_loops_are_rejected_without_running() {
    let inner_body =
        [create_constant_condition("y.out"), create_chain("y.out.in", "y.out.out", 2)].concat();
    let inner_loop = create_loop("count", "y.in", "y.out", inner_body);
    let outer_body = [create_constant_condition("y"), vec![inner_loop]].concat();
    let outer_loop = create_loop("count", "logits", "y", outer_body);
    for model in [
        create_loop_model(None, create_constant_condition("y")),
        create_loop_model(Some(100_001), create_constant_condition("y")),
        create_loop_model(Some(i64::MAX), create_constant_condition("y")),
        create_loop_model(Some(i64::MAX), create_value_test("y.in", "y.continue")),
        create_loop_model(None, create_value_test("logits", "y.continue")),
        create_model(vec![outer_loop], vec![create_integer("count", 1_000)]),
    ] {
        assert_model_rejected(&model, "limit of 100000 iterations");
    }
}

#[test]
#[ignore = "it takes 20 s of processor time on each engine: .ci/full runs it"]
fn an_endless_loop_with_a_computed_condition_exceeds_the_time_limit() {
    let always_true = vec![Node::new("Greater", &["y.index", "minus_one"], "y.continue")];
    assert_model_rejected(&create_loop_model(Some(i64::MAX), always_true), "limit of 20 s");
}

#[test]
fn a_tensor_size_that_depends_on_input_values_is_rejected() {
    let nodes = vec![
        Node::new("ReduceMax", &["logits"], "maximum"),
        Node::new("Reshape", &["maximum", "one"], "vector"),
        Node::new("Cast", &["vector"], "size").with_int("to", element::INT64.into()),
        Node::new("ConstantOfShape", &["size"], "zeros"),
        Node::new("ReduceSum", &["zeros"], "offset"),
        Node::new("Add", &["logits", "offset"], "y"),
    ];
    let model = create_model(nodes, vec![Tensor::from_integers("one", &[1])]);
    assert_model_rejected(&model, "`ConstantOfShape` node depends on the input's values");

    let nodes = vec![
        Node::new("Shape", &["logits"], "size"),
        Node::new("ConstantOfShape", &["size"], "zeros"),
        Node::new("Add", &["logits", "zeros"], "y"),
    ];
    assert_scores_unchanged(&create_model(nodes, Vec::new()), external_tools::list_engines());
}

#[test]
#[ignore = "it fills 2 GiB of memory: .ci/full runs it"]
fn intermediate_tensors_are_subject_to_the_memory_limit() {
    assert_scores_unchanged(&create_expanding_model(100, 16), external_tools::list_engines());
    // 16 tensors of 256 MiB.
    assert_model_rejected(&create_expanding_model(8_192, 16), "limit of 2048 MiB");
}

#[test]
fn the_daemon_survives_each_model_and_then_loads_another() {
    for engine in external_tools::list_engines() {
        let workspace = create_two_kernel_belt().to_workspace();
        workspace.edit("line.toml", "start = \"auto\"", &format!("engine = '{engine}'"));
        // At 1 mm/s the latency budget holds for any model, even on a loaded machine.
        workspace.edit("line.toml", "speed_mm_s = 500", "speed_mm_s = 1");
        let _daemon = workspace.start_daemon();
        for (model, expected_cause) in [
            (create_loop_model(None, create_constant_condition("y")), "`Loop`"),
            (create_nested_model(2_000, 2), "nests"),
            // No computer has the address space for this tensor of 4 PiB.
            (create_expanding_model(1 << 25, 1), "alloc"),
        ] {
            write_recipe(&workspace, "refused", &model);
            workspace.assert_fails("control recipe refused", &["model.onnx", expected_cause]);
        }
        write_recipe(
            &workspace,
            "long",
            &create_model(create_chain("logits", "y", 5_000), Vec::new()),
        );
        let status = workspace.run_json("control recipe long");
        assert!(status["recipe"]["path"].as_str().unwrap().contains("long"), "{status}");
    }
}
