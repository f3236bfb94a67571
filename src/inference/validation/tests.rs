use super::*;
use crate::onnx::Attribute;

fn create_graph(inputs: &[&str], nodes: Vec<Node>, outputs: &[&str]) -> Graph {
    let declare =
        |names: &[&str]| names.iter().map(|name| ValueInfo::new_float_tensor(name, &[])).collect();
    Graph { input: declare(inputs), node: nodes, output: declare(outputs), ..Graph::default() }
}

/// Creates a model from `x` to `y`.
fn create_model(nodes: Vec<Node>) -> Model {
    Model { graph: create_graph(&["x"], nodes, &["y"]), ..Model::default() }
}

fn create_chain(node_count: usize) -> Vec<Node> {
    let create_node =
        |index| Node::new("Relu", &[&format!("v{index}")], &format!("v{}", index + 1));
    (0..node_count).map(create_node).collect()
}

fn attach_subgraph(mut node: Node, name: &str, graph: &Graph) -> Node {
    let g = Some(graph.encode_to_vec().into());
    node.attribute.push(Attribute { name: name.into(), g, ..Attribute::default() });
    node
}

fn create_constant(name: &str, value: i64) -> Node {
    Node::new("Constant", &[], name).with_int("value_int", value)
}

/// Creates a `Loop` that carries `x` to `y`, and runs `body_nodes` `trip_count` times.
fn create_counted_loop(trip_count: i64, body_nodes: Vec<Node>) -> Vec<Node> {
    let body = create_graph(&["iteration", "condition", "x"], body_nodes, &["condition", "y"]);
    let node = attach_subgraph(Node::new("Loop", &["count", "", "x"], "y"), "body", &body);
    vec![create_constant("count", trip_count), node]
}

#[track_caller]
fn assert_rejected(model: &Model, expected_cause: &str) {
    let error = check_graph(model).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidModel);
    assert!(error.cause().contains(expected_cause), "{error}");
}

#[test]
fn the_node_limit_counts_a_function_once_per_call() {
    let function = Function {
        name: "F".into(),
        node: create_chain(MAX_NODE_COUNT / 4 - 1),
        ..Function::default()
    };
    let mut model = create_model(vec![Node::new("F", &["x"], "y"); 4]);
    model.functions.push(function.encode_to_vec().into());
    check_graph(&model).unwrap();
    model.graph.node.push(Node::new("Relu", &["x"], "unused"));
    assert_rejected(&model, "nodes");
}

#[test]
fn nesting_is_accepted_up_to_the_limit() {
    let create_nested_model = |depth| {
        let wrap_in_branch = |nodes, _| {
            let branch = create_graph(&[], nodes, &["y"]);
            vec![attach_subgraph(Node::new("If", &["x"], "y"), "then_branch", &branch)]
        };
        create_model((0..depth).fold(Vec::new(), wrap_in_branch))
    };
    check_graph(&create_nested_model(MAX_NESTING_DEPTH)).unwrap();
    assert_rejected(&create_nested_model(MAX_NESTING_DEPTH + 1), "nests");
}

#[test]
fn a_recursive_function_is_rejected() {
    let call = Node::new("F", &["x"], "y");
    let function = Function { name: "F".into(), node: vec![call.clone()], ..Function::default() };
    let mut model = create_model(vec![call]);
    model.functions.push(function.encode_to_vec().into());
    assert_rejected(&model, "nests");
}

#[test]
fn the_trip_counts_of_nested_loops_are_multiplied() {
    let create_nested_loops = |inner_count| {
        let inner_loop = create_counted_loop(inner_count, vec![Node::new("Relu", &["x"], "y")]);
        create_model(create_counted_loop(100, inner_loop))
    };
    let max_inner_count = az::cast(MAX_LOOP_ITERATIONS / 100);
    check_graph(&create_nested_loops(max_inner_count)).unwrap();
    assert_rejected(&create_nested_loops(max_inner_count + 1), "`Loop`");
    assert_rejected(&create_nested_loops(i64::MAX), "`Loop`");
}

#[test]
fn a_size_may_depend_on_the_shape_of_the_input_but_not_on_its_values() {
    let create_expanding_model = |size_op_type| {
        // The consumer comes first, because engines accept nodes in any order.
        create_model(vec![
            Node::new("Expand", &["x", "size"], "y"),
            Node::new("Abs", &["measurement"], "size"),
            Node::new(size_op_type, &["x"], "measurement"),
        ])
    };
    check_graph(&create_expanding_model("Shape")).unwrap();
    assert_rejected(&create_expanding_model("ArgMax"), "`Expand`");
}

#[test]
fn only_a_small_graph_without_control_flow_or_sizes_is_simple() {
    assert!(is_simple_graph(&create_model(create_chain(MAX_SIMPLE_NODE_COUNT))));
    assert!(!is_simple_graph(&create_model(create_chain(MAX_SIMPLE_NODE_COUNT + 1))));
    for op_type in ["If", "Loop", "Scan", "Tile"] {
        assert!(
            !is_simple_graph(&create_model(vec![Node::new(op_type, &["x"], "y")])),
            "{op_type}"
        );
    }
}
