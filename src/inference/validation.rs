//! Static limits on a model file: its node count, its nesting depth and its control flow.
//!
//! Also rejects a model in which input values determine a tensor's size or an unbounded loop's trip
//! count. Such a model could pass `probe`, and then exhaust memory or hang on one kernel.

use std::collections::HashMap;

use prost::Message;
use prost::bytes::Bytes;
use seedsort_core::error::{Error, ErrorKind, Result, bail};

use super::onnx::{Function, Graph, Model, Node, Tensor, ValueInfo, element};

/// Counts the nodes of every subgraph, and those of a function once per call.
const MAX_NODE_COUNT: usize = 20_000;
const MAX_SIMPLE_NODE_COUNT: usize = 256;
/// Maximum nesting of subgraphs and function calls.
const MAX_NESTING_DEPTH: usize = 24;
/// Maximum product of the constant trip counts of nested loops.
const MAX_LOOP_ITERATIONS: u64 = 100_000;

/// Returns the indices of the inputs whose values set the output size of `op_type`.
fn get_size_input_indices(op_type: &str) -> &'static [usize] {
    match op_type {
        "ConstantOfShape" | "HannWindow" | "HammingWindow" | "BlackmanWindow" => &[0],
        "Expand" | "Tile" | "Pad" | "OneHot" | "Upsample" | "CenterCropPad" | "AffineGrid"
        | "Col2Im" | "DFT" => &[1],
        "MaxUnpool" => &[2],
        "MelWeightMatrix" => &[0, 1],
        "Range" => &[0, 1, 2],
        // Before opset 11 the scales are input 1; from opset 11 that is the region of interest.
        "Resize" => &[1, 2, 3],
        _ => &[],
    }
}

/// Returns whether `model` has at most `MAX_SIMPLE_NODE_COUNT` nodes, and no functions, control
/// flow or operators that set a tensor's size.
pub(super) fn is_simple_graph(model: &Model) -> bool {
    let is_simple = |node: &Node| {
        get_size_input_indices(&node.op_type).is_empty()
            && !matches!(node.op_type.as_str(), "If" | "Loop" | "Scan" | "SequenceMap")
    };
    let nodes = &model.graph.node;
    model.functions.is_empty()
        && nodes.len() <= MAX_SIMPLE_NODE_COUNT
        && nodes.iter().all(is_simple)
}

/// Fails if `model` exceeds a static limit, or if its cost can depend on input values.
pub(super) fn check_graph(model: &Model) -> Result<()> {
    let functions: Vec<Function> =
        model.functions.iter().map(decode_message).collect::<Result<_>>()?;
    let mut analysis = Analysis {
        functions: functions
            .iter()
            .map(|function| ((&*function.domain, &*function.name, &*function.overload), function))
            .collect(),
        ..Analysis::default()
    };
    let graph = &model.graph;
    let model_input = analysis.add_value(&[]);
    let context = Context { depth: 0, iteration_count: 1, condition: analysis.add_value(&[]) };
    analysis.visit_graph(graph, &vec![model_input; graph.input.len()], context)?;
    analysis.check_independence(model_input)
}

/// Decodes a nested message of a model.
pub(super) fn decode_message<T: Message + Default>(bytes: &Bytes) -> Result<T> {
    T::decode(bytes.clone()).map_err(|cause| {
        Error::from_source(
            ErrorKind::InvalidModel,
            "it is not a valid ONNX model",
            cause,
            "export the model again",
        )
    })
}

/// Reads a tensor of one 64-bit integer.
fn read_integer(tensor: &Tensor) -> Option<i64> {
    match (tensor.data_type, &tensor.raw_data, tensor.int64_data.as_slice()) {
        (element::INT64, Some(bytes), _) => Some(i64::from_le_bytes(bytes[..].try_into().ok()?)),
        (element::INT64, None, &[integer]) => Some(integer),
        _ => None,
    }
}

/// An index into `Analysis::values`.
type ValueId = usize;

#[derive(Default)]
struct Value {
    /// The values that are computed from this one's contents.
    dependents: Vec<ValueId>,
    constant: Option<i64>,
    /// The error to report if this value depends on the contents of the model's input.
    restriction: Option<Error>,
}

#[derive(Clone, Copy)]
struct Context {
    depth: usize,
    iteration_count: u64,
    /// A value that depends on every condition under which this graph runs.
    condition: ValueId,
}

/// Builds the data-flow graph of a model, through its subgraphs and functions.
#[derive(Default)]
struct Analysis<'a> {
    /// Keyed by domain, name and overload.
    functions: HashMap<(&'a str, &'a str, &'a str), &'a Function>,
    values: Vec<Value>,
    /// Name scopes, innermost last.
    scopes: Vec<HashMap<String, ValueId>>,
    node_count: usize,
}

impl Analysis<'_> {
    fn add_value(&mut self, sources: &[ValueId]) -> ValueId {
        let id = self.values.len();
        self.values.push(Value::default());
        self.add_dependencies(sources, id);
        id
    }

    fn add_dependencies(&mut self, sources: &[ValueId], dependent: ValueId) {
        for &source in sources {
            self.values[source].dependents.push(dependent);
        }
    }

    fn add_constant(&mut self, constant: Option<i64>) -> ValueId {
        let id = self.add_value(&[]);
        self.values[id].constant = constant;
        id
    }

    /// Returns the value called `name`, or a new value if `name` is empty (omitted) or undefined.
    fn resolve_name(&mut self, name: &str) -> ValueId {
        let mut scopes = self.scopes.iter().rev().filter(|_| !name.is_empty());
        let id = scopes.find_map(|scope| scope.get(name).copied());
        id.unwrap_or_else(|| self.add_value(&[]))
    }

    fn visit_graph(
        &mut self,
        graph: &Graph,
        arguments: &[ValueId],
        context: Context,
    ) -> Result<Vec<ValueId>> {
        let get_name = |value_info: &ValueInfo| value_info.name.clone();
        let mut scope: HashMap<_, _> =
            graph.input.iter().map(get_name).zip(arguments.iter().copied()).collect();
        for tensor in &graph.initializer {
            scope.insert(tensor.name.clone(), self.add_constant(read_integer(tensor)));
        }
        let output_names: Vec<_> = graph.output.iter().map(get_name).collect();
        self.visit_nodes(&graph.node, scope, &output_names, context)
    }

    fn visit_nodes(
        &mut self,
        nodes: &[Node],
        mut scope: HashMap<String, ValueId>,
        output_names: &[String],
        context: Context,
    ) -> Result<Vec<ValueId>> {
        if context.depth > MAX_NESTING_DEPTH {
            bail!(
                InvalidModel,
                "the model nests subgraphs or functions deeper than the limit of {MAX_NESTING_DEPTH}",
                "export it with less nested control flow, and without recursion"
            );
        }
        self.node_count += nodes.len();
        if self.node_count > MAX_NODE_COUNT {
            bail!(
                InvalidModel,
                "the model has more than the limit of {MAX_NODE_COUNT} nodes",
                "export a smaller model, without unrolling its loops"
            );
        }
        // Engines accept nodes in any order, so every name is declared before any is resolved.
        for name in nodes.iter().flat_map(|node| &node.output) {
            scope.insert(name.clone(), self.add_value(&[]));
        }
        self.scopes.push(scope);
        for node in nodes {
            self.visit_node(node, context)?;
        }
        let outputs = output_names.iter().map(|name| self.resolve_name(name)).collect();
        self.scopes.pop();
        Ok(outputs)
    }

    fn visit_node(&mut self, node: &Node, context: Context) -> Result<()> {
        let inputs: Vec<_> = node.input.iter().map(|name| self.resolve_name(name)).collect();
        let op_type = node.op_type.as_str();
        let inner_context = Context { depth: context.depth + 1, ..context };
        let function = self.functions.get(&(&*node.domain, op_type, &*node.overload)).copied();
        for &input in get_size_input_indices(op_type).iter().filter_map(|&index| inputs.get(index))
        {
            self.values[input]
                .restriction
                .get_or_insert_with(|| make_unbounded_size_error(op_type));
        }
        let results = match (op_type, function) {
            ("Loop", _) => self.visit_loop(node, &inputs, inner_context)?,
            (_, Some(function)) => {
                self.visit_subgraphs(node, &inputs, inner_context)?;
                let scope = function.input.iter().cloned().zip(inputs).collect();
                self.visit_nodes(&function.node, scope, &function.output, inner_context)?
            }
            ("Shape" | "Size", _) => Vec::new(),
            ("Identity", _) => inputs,
            ("Cast", _) if node.get_int("to") == Some(element::INT64.into()) => inputs,
            ("Constant", _) => {
                let tensor = node.get_attribute("value").and_then(|attribute| attribute.t.as_ref());
                let tensor: Option<Tensor> = tensor.map(decode_message).transpose()?;
                let constant = tensor.as_ref().and_then(read_integer).or(node.get_int("value_int"));
                vec![self.add_constant(constant)]
            }
            _ => vec![self.visit_subgraphs(node, &inputs, inner_context)?; node.output.len()],
        };
        for (name, result) in node.output.iter().zip(results) {
            let output = self.resolve_name(name);
            self.add_dependencies(&[result], output);
            self.values[output].constant = self.values[result].constant;
        }
        Ok(())
    }

    /// Returns a value that depends on the node's inputs and on the outputs of any subgraphs.
    fn visit_subgraphs(
        &mut self,
        node: &Node,
        inputs: &[ValueId],
        context: Context,
    ) -> Result<ValueId> {
        let result = self.add_value(inputs);
        for bytes in node.attribute.iter().filter_map(|attribute| attribute.g.as_ref()) {
            let graph: Graph = decode_message(bytes)?;
            let condition = self.add_value(&[context.condition]);
            if node.op_type == "If" {
                self.add_dependencies(inputs, condition);
            }
            // A `Scan` passes the body's outputs back to its inputs.
            let arguments = vec![result; graph.input.len()];
            let outputs = self.visit_graph(&graph, &arguments, Context { condition, ..context })?;
            self.add_dependencies(&outputs, result);
        }
        Ok(result)
    }

    /// Visits a `Loop`, whose inputs are the trip count, the condition and the carried values. The
    /// body takes the iteration number in place of the trip count, and returns the condition and
    /// the carried values.
    fn visit_loop(
        &mut self,
        node: &Node,
        inputs: &[ValueId],
        mut context: Context,
    ) -> Result<Vec<ValueId>> {
        let unbounded_error = Error::new(
            ErrorKind::InvalidModel,
            format!(
                "the model has a `Loop` without a constant trip count within the limit of {MAX_LOOP_ITERATIONS} iterations, nested loops included"
            ),
            "export it with a fixed number of iterations",
        );
        let body = node.get_attribute("body").and_then(|attribute| attribute.g.as_ref());
        let (Some(body), [trip_count, ..]) = (body, inputs) else { return Err(unbounded_error) };
        let body: Graph = decode_message(body)?;
        let constant_count =
            self.values[*trip_count].constant.map(|count| count.max(1).unsigned_abs());
        let bounded_count = constant_count
            .map(|count| count.saturating_mul(context.iteration_count))
            .filter(|&count| count <= MAX_LOOP_ITERATIONS);
        // Exporters write a `while` loop with no trip count, or with the largest integer.
        let is_count_computed = constant_count.is_none() && !node.input[0].is_empty();
        if bounded_count.is_none() && !is_count_computed && !can_exit_early(node, &body) {
            return Err(unbounded_error);
        }
        context.iteration_count = bounded_count.unwrap_or(context.iteration_count);

        let mut arguments = vec![self.add_value(&[])];
        arguments.extend(inputs[1..].iter().map(|&input| self.add_value(&[input])));
        context.condition = self.add_value(&[context.condition, *trip_count]);
        self.add_dependencies(arguments.get(1..2).unwrap_or_default(), context.condition);
        if bounded_count.is_none() {
            // The trip count must then be independent of the input, so that `probe` can measure it.
            self.values[context.condition].restriction = Some(unbounded_error);
        }
        let outputs = self.visit_graph(&body, &arguments, context)?;
        for (&output, &argument) in outputs.iter().zip(&arguments[1..]) {
            self.add_dependencies(&[output], argument);
        }
        self.add_dependencies(outputs.get(..1).unwrap_or_default(), context.condition);
        let mut results = Vec::new();
        for (index, &output) in outputs.iter().enumerate().skip(1) {
            let final_value = arguments.get(index + 1).copied().unwrap_or(output);
            results.push(self.add_value(&[final_value, context.condition]));
        }
        Ok(results)
    }

    fn check_independence(mut self, model_input: ValueId) -> Result<()> {
        let mut pending = vec![model_input];
        while let Some(id) = pending.pop() {
            // Taking the value empties it, so a cycle is followed once.
            let Value { dependents, restriction, .. } = std::mem::take(&mut self.values[id]);
            if let Some(error) = restriction {
                return Err(error);
            }
            pending.extend(dependents);
        }
        Ok(())
    }
}

fn make_unbounded_size_error(op_type: &str) -> Error {
    let cause = format!(
        "the output size of the model's `{op_type}` node depends on the input's values, and so has no limit"
    );
    let remedy = "export it with sizes that depend only on constants and on tensor shapes";
    Error::new(ErrorKind::InvalidModel, cause, remedy)
}

/// Returns whether the loop has a condition input and its body computes a new condition.
fn can_exit_early(node: &Node, body: &Graph) -> bool {
    let has_condition = node.input.get(1).is_some_and(|name| !name.is_empty());
    let mut condition = body.output.first().map(|value_info| &value_info.name);
    for node in body.node.iter().rev() {
        if node.output.iter().any(|output| Some(output) == condition) {
            match node.op_type.as_str() {
                "Identity" => condition = node.input.first(),
                op_type => return has_condition && op_type != "Constant",
            }
        }
    }
    false
}

#[cfg(test)]
mod tests;
