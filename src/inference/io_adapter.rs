//! Normalises any exporter's graph to one float input and one float output.

use std::collections::HashSet;

use seedsort_core::error::{Result, bail};

use super::input_layout::InputLayout;
use super::onnx::{Graph, Node, ValueInfo, element};

const FLOAT_TYPES: [Option<i32>; 3] =
    [Some(element::FLOAT), Some(element::DOUBLE), Some(element::FLOAT16)];

/// Operators that change only the shape or type of scores.
const RESHAPING_OPS: [&str; 6] = ["Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze"];

/// The input layout and output properties of a graph.
pub(super) struct ModelSignature {
    /// The shape of the input.
    pub layout: InputLayout,
    /// Number of consecutive softmax or sigmoid nodes at the output, counted up to 2.
    pub normalization_count: usize,
    /// Class names stored in the graph. Empty if the exporter stored none.
    pub classes: Vec<String>,
}

/// Rewrites `graph` to have one float input and one float output, and returns its signature.
/// `recipe_shape` is the shape of the input that the recipe produces for one kernel.
pub(super) fn adapt_io(graph: &mut Graph, recipe_shape: &[usize]) -> Result<ModelSignature> {
    // Old exporters list the weights as inputs too.
    let weight_names: HashSet<_> = graph.initializer.iter().map(|tensor| &tensor.name).collect();
    graph.input.retain(|value_info| !weight_names.contains(&value_info.name));
    let [input] = graph.input.as_slice() else {
        let input_count = graph.input.len();
        bail!(
            InvalidModel,
            "the model has {input_count} inputs",
            "export it with the spectrum as its only input"
        );
    };
    if !FLOAT_TYPES.contains(&input.element_type()) {
        bail!(
            InvalidModel,
            "the model's input is not floating point",
            "export it with a float32 input"
        );
    }
    let sizes = input.sizes().unwrap_or(vec![None, None]);
    let layout = InputLayout::resolve(&sizes, recipe_shape)?;
    let classes = read_class_names(graph);
    let scores = find_scores_value(graph)?;
    check_svm_scores(graph, &scores)?;
    let normalization_count = count_normalizations(graph, &scores);

    // A quantized model was adapted before, with fewer nodes; the node count keeps names unique.
    let names = ["input", "output"].map(|role| format!("seedsort.{role}{}", graph.node.len()));
    let [input_name, output_name] = names.each_ref().map(String::as_str);
    let input_cast = Node::new("Cast", &[input_name], &input.name);
    let input_cast = input_cast.with_int("to", input.element_type().unwrap_or_default().into());
    let mut value_info = ValueInfo { name: input_name.to_owned(), ..input.clone() };
    if let Some(tensor) = &mut value_info.kind.tensor {
        tensor.element_type = element::FLOAT;
    }
    graph.node.insert(0, input_cast);
    graph
        .node
        .push(Node::new("Cast", &[&scores], output_name).with_int("to", element::FLOAT.into()));
    graph.input = vec![value_info];
    graph.output = vec![ValueInfo::new_float_tensor(output_name, &[])];
    graph.prune();
    Ok(ModelSignature { layout, normalization_count, classes })
}

/// Returns the name of the value that holds the scores. Skips label outputs, and uses the input of
/// a `ZipMap` instead of its output.
fn find_scores_value(graph: &Graph) -> Result<String> {
    let get_scores_name = |value_info: &ValueInfo| match find_source_node(graph, &value_info.name) {
        Some(node) if node.op_type == "ZipMap" => node.input.first().cloned(),
        Some(node) if node.op_type == "ArgMax" => None,
        _ => FLOAT_TYPES.contains(&value_info.element_type()).then(|| value_info.name.clone()),
    };
    let mut candidates: Vec<_> = graph
        .output
        .iter()
        .filter_map(|value_info| Some((value_info, get_scores_name(value_info)?)))
        .collect();
    let is_probability_output =
        |value_info: &ValueInfo| value_info.name.to_lowercase().contains("prob");
    if candidates.iter().any(|(value_info, _)| is_probability_output(value_info)) {
        candidates.retain(|(value_info, _)| is_probability_output(value_info));
    }
    match candidates.as_slice() {
        [(_, value)] => Ok(value.clone()),
        [] => bail!(
            InvalidModel,
            "the model gives only labels, and no scores",
            "export it with its probabilities or logits"
        ),
        ambiguous => {
            let names: Vec<_> =
                ambiguous.iter().map(|(value_info, _)| value_info.name.as_str()).collect();
            let names = names.join(", ");
            bail!(
                InvalidModel,
                "any of the model's outputs could be the scores: {names}",
                "export it with one output, or name the right one `probabilities`"
            )
        }
    }
}

/// Returns the node that computes `value`, skipping `RESHAPING_OPS`.
fn find_source_node<'a>(graph: &'a Graph, mut value: &'a str) -> Option<&'a Node> {
    // Nodes are in topological order, so one reverse pass follows the chain.
    for node in graph.node.iter().rev() {
        if node.output.iter().any(|output| output == value) {
            if !RESHAPING_OPS.contains(&node.op_type.as_str()) {
                return Some(node);
            }
            value = node.input.first()?;
        }
    }
    None
}

/// Returns the node that computes `value`, then the one that computes its first input, and so on.
fn iter_source_nodes<'a>(graph: &'a Graph, value: &'a str) -> impl Iterator<Item = &'a Node> {
    let find_predecessor = |node: &&'a Node| find_source_node(graph, node.input.first()?);
    // The limit ends a cycle in an invalid graph.
    std::iter::successors(find_source_node(graph, value), find_predecessor).take(graph.node.len())
}

fn is_normalization(node: &&Node) -> bool {
    matches!(node.op_type.as_str(), "Softmax" | "Sigmoid")
}

fn count_normalizations(graph: &Graph, scores: &str) -> usize {
    iter_source_nodes(graph, scores).take(2).take_while(is_normalization).count()
}

/// Fails if `scores` come from an SVM in a form that ranks the predicted class last.
///
/// Without `prob_a`, an `SVMClassifier` gives a decision value for each pair of classes, with the
/// sign opposite to scikit-learn's. Its exporter corrects that in most forms, but not in these.
fn check_svm_scores<'a>(graph: &'a Graph, scores: &'a str) -> Result<()> {
    let is_svm = |node: &&Node| {
        node.op_type == "SVMClassifier" && !node.get_ints("vectors_per_class").is_empty()
    };
    let has_probabilities =
        |svm: &Node| svm.get_attribute("prob_a").is_some_and(|values| !values.floats.is_empty());
    let find_input_svm =
        |node: &'a Node| find_source_node(graph, node.get_input(0)?).filter(is_svm);
    let source = iter_source_nodes(graph, scores).find(|node| !is_normalization(node));
    // `OneVsRestClassifier` slices one column from each SVM.
    let slices = graph.node.iter().filter(|node| node.op_type == "Slice");
    let mut svms = source.filter(is_svm).into_iter().chain(slices.filter_map(find_input_svm));
    if svms.any(|svm| !has_probabilities(svm)) {
        bail!(
            InvalidModel,
            "the model's `SVMClassifier` node has no `prob_a`, so its outputs are decision values for pairs of classes, and not a score for each class",
            "fit the SVC with probability=True, or inside CalibratedClassifierCV, export it again, and set model.output = \"probabilities\""
        );
    }
    let product = source.filter(|node| node.op_type == "Mul");
    if product.and_then(find_input_svm).is_some_and(has_probabilities) {
        bail!(
            InvalidModel,
            "the model's scores are the negated probabilities of its `SVMClassifier` node",
            "export an SVC that has probability=True without the option raw_scores"
        );
    }
    Ok(())
}

fn read_class_names(graph: &Graph) -> Vec<String> {
    let labels = graph.node.iter().find_map(|node| node.get_attribute("classlabels_strings"));
    let labels = labels.iter().flat_map(|labels| &labels.strings);
    labels.map(|name| String::from_utf8_lossy(name).into_owned()).collect()
}
