//! Quantizes a model's large layers to int8 in standard ONNX. Each layer is placed between a
//! `DequantizeLinear` and a `QuantizeLinear`, which ONNX Runtime fuses into one integer operator.

use std::collections::{BTreeMap, HashMap};

use az::SaturatingAs;
use prost::Message;
use seedsort_core::error::{Result, bail};
use seedsort_core::features::{KernelData, ModelInputBuilder};
use seedsort_core::recipe::Recipe;

use super::engine::Engine;
use super::input_layout::InputLayout;
use super::onnx::{Graph, Model, Node, Tensor, ValueInfo, element};
use super::{backend, io_adapter};

/// Smaller layers gain no speed. The first layer is usually smaller, so the input stays in float.
const MIN_WEIGHT_COUNT: usize = 2_048;
/// Without VNNI, x86 sums pairs of products in 16 bits, which weights of up to 127 would overflow.
const MAX_QUANTIZED_WEIGHT: f32 = 63.0;
/// Operators that only move or clip values, so input and output can share quantization parameters.
const PASS_THROUGH_OPS: [&str; 5] = ["Relu", "MaxPool", "Flatten", "Reshape", "Identity"];

/// `value = scale * (quantized - zero_point)`.
#[derive(Clone, Copy)]
struct QuantizationParameters {
    scale: f32,
    zero_point: u8,
}

impl QuantizationParameters {
    /// Returns the parameters that cover 0 and each `[minimum, maximum]` in `ranges`.
    fn from_ranges<'a>(ranges: impl Iterator<Item = &'a [f32; 2]>) -> Self {
        let [low, high] =
            ranges.fold([0.0_f32; 2], |[a, b], &[low, high]| [a.min(low), b.max(high)]);
        let scale = ((high - low) / 255.0).max(1e-6);
        Self { scale, zero_point: (-low / scale).round().saturating_as() }
    }
}

/// Returns whether `model` has a `QuantizeLinear` node.
pub(super) fn is_quantized(model: &Model) -> bool {
    model.graph.node.iter().any(|node| node.op_type == "QuantizeLinear")
}

/// Quantizes `model`, calibrating the activation ranges on `kernels`.
pub fn quantize(
    mut model: Model,
    recipe: &Recipe,
    engine: Engine,
    kernels: impl Iterator<Item = KernelData>,
) -> Result<Model> {
    if is_quantized(&model) {
        bail!(
            InvalidModel,
            "the model is in 8 bits already",
            "give the recipe that it was made from"
        );
    } else if model.opset() < 13 {
        bail!(
            InvalidModel,
            "the model's opset is older than 13",
            "export it again with opset 13 or later"
        );
    }
    let mut input_builder = ModelInputBuilder::new(recipe, false)?;
    let signature = io_adapter::adapt_io(&mut model.graph, &input_builder.dimensions)?;
    let layers = find_quantizable_layers(&model.graph);
    if layers.is_empty() {
        bail!(
            InvalidModel,
            "the model has no layer that int8 quantization would make faster",
            "use the recipe unquantized"
        );
    }
    let sources = find_range_sources(&model.graph, &layers);
    let mut calibration_model = build_calibration_model(&model, sources.values());
    backend::convert_for_engine(&mut calibration_model, &signature.layout, engine)?;
    let extremes = run_calibration(
        &calibration_model,
        engine,
        &signature.layout,
        &mut input_builder,
        kernels,
    )?;
    let fit_parameters = |(index, name): (usize, &String)| {
        let ranges = extremes.as_chunks().0.iter().skip(index).step_by(sources.len());
        (name.clone(), QuantizationParameters::from_ranges(ranges))
    };
    let parameters: HashMap<_, _> = sources.keys().enumerate().map(fit_parameters).collect();
    for &index in &layers {
        let input = parameters[&model.graph.node[index].input[0]];
        quantize_weights(&mut model.graph, index, input.scale);
    }
    quantize_activations(&mut model.graph, &parameters);
    model.graph.prune();
    Ok(model)
}

/// Runs a model from `build_calibration_model` on `kernels`, and returns the concatenated outputs.
fn run_calibration(
    model: &Model,
    engine: Engine,
    layout: &InputLayout,
    input_builder: &mut ModelInputBuilder,
    kernels: impl Iterator<Item = KernelData>,
) -> Result<Vec<f32>> {
    let mut session = engine.load(model.encode_to_vec())?;
    let batch_size = layout.fixed_batch_size.unwrap_or(1);
    let batch_length = batch_size * layout.feature_count();
    let shape: Vec<_> = layout.iter_batch_shape(batch_size).collect();
    let mut rows = Vec::new();
    let mut extremes = Vec::new();
    for kernel_data in kernels {
        input_builder.append_rows(&kernel_data, &mut rows, &mut Vec::new());
        while rows.len() >= batch_length {
            session.run(&shape, &rows[..batch_length], &mut extremes)?;
            rows.drain(..batch_length);
        }
    }
    if extremes.is_empty() || !extremes.iter().all(|value| value.is_finite()) {
        bail!(
            InvalidModel,
            "the model gave no finite values to calibrate on",
            "provide more rows of the seed type that the recipe was trained on"
        );
    }
    Ok(extremes)
}

/// Returns the node indices of the layers with at least `MIN_WEIGHT_COUNT` weights. The last layer
/// is excluded, because its outputs are the scores.
fn find_quantizable_layers(graph: &Graph) -> Vec<usize> {
    let is_layer = |(_, node): &(usize, &Node)| node.op_type == "Conv" || node.is_dense_gemm();
    let mut layers: Vec<_> = graph.node.iter().enumerate().filter(is_layer).collect();
    layers.pop();
    layers
        .into_iter()
        .filter(|(_, node)| is_quantizable(graph, node))
        .map(|(index, _)| index)
        .collect()
}

/// Returns whether `layer` has at least `MIN_WEIGHT_COUNT` constant float weights, and either no
/// bias or a constant one for each output.
fn is_quantizable(graph: &Graph, layer: &Node) -> bool {
    let Some(weights) = layer.input.get(1).and_then(|name| graph.find_initializer(name)) else {
        return false;
    };
    let is_valid_bias = |name: &String| {
        let bias = graph.find_initializer(name).and_then(Tensor::to_floats);
        bias.is_some_and(|bias| bias.len() == weights.sizes()[get_output_axis(layer)])
    };
    weights.to_floats().is_some_and(|values| values.len() >= MIN_WEIGHT_COUNT)
        && layer.input.get(2).is_none_or(is_valid_bias)
}

/// Returns the axis of the layer's weights that indexes its outputs.
fn get_output_axis(layer: &Node) -> usize {
    usize::from(layer.op_type == "Gemm" && layer.get_int("transB") != Some(1))
}

/// Maps each value to be quantized to the value whose range it uses. For a layer's output, that is
/// the end of the following chain of `PASS_THROUGH_OPS`, so saturation implements any `Relu` in it.
fn find_range_sources(graph: &Graph, layers: &[usize]) -> BTreeMap<String, String> {
    let mut sources = BTreeMap::new();
    for &layer in layers {
        let input = &graph.node[layer].input[0];
        sources.entry(input.clone()).or_insert(input.clone());
        let find_successor = |&index: &usize| {
            let value = &graph.node[index].output[0];
            let consumers =
                graph.node.iter().enumerate().filter(|(_, node)| node.input.contains(value));
            let [(next, node)] = consumers.collect::<Vec<_>>()[..] else { return None };
            PASS_THROUGH_OPS.contains(&node.op_type.as_str()).then_some(next)
        };
        let path: Vec<_> = std::iter::successors(Some(layer), find_successor).collect();
        let end = &graph.node[path[path.len() - 1]].output[0];
        sources
            .extend(path.iter().map(|&index| (graph.node[index].output[0].clone(), end.clone())));
    }
    sources
}

/// Builds a model that outputs the minimum and maximum of each of `values`.
fn build_calibration_model<'a>(model: &Model, values: impl Iterator<Item = &'a String>) -> Model {
    let mut model = model.clone();
    let mut parts = Vec::new();
    let graph = &mut model.graph;
    for (value, op_type) in values.flat_map(|value| [(value, "ReduceMin"), (value, "ReduceMax")]) {
        let [reduced, part] =
            ["reduced", "part"].map(|suffix| format!("seedsort.{suffix}{}", parts.len()));
        graph.node.extend([
            Node::new(op_type, &[value], &reduced),
            Node::new("Reshape", &[&reduced, "seedsort.one"], &part),
        ]);
        parts.push(part);
    }
    graph.node.push(Node {
        input: parts,
        ..Node::new("Concat", &[], "seedsort.extremes").with_int("axis", 0)
    });
    graph.initializer.push(Tensor::from_integers("seedsort.one", &[1]));
    graph.output = vec![ValueInfo::new_float_tensor("seedsort.extremes", &[])];
    graph.prune();
    model
}

/// Quantizes the weights and bias of the node at `index`, with one scale per output channel.
/// Appends their `DequantizeLinear` nodes to the graph.
fn quantize_weights(graph: &mut Graph, index: usize, input_scale: f32) {
    let layer = graph.node[index].clone();
    let get_floats =
        |input_index: usize| graph.find_initializer(layer.input.get(input_index)?)?.to_floats();
    let weights = get_floats(1).expect("a quantizable layer has float weights");
    let bias = get_floats(2);
    let axis = get_output_axis(&layer);
    let sizes =
        graph.find_initializer(&layer.input[1]).expect("the weights were read above").sizes();
    let get_output_index = |weight_index: usize| {
        weight_index / sizes[axis + 1..].iter().product::<usize>() % sizes[axis]
    };
    // The minimum scale keeps the bias within 32 bits if all of an output's weights are near 0.
    let mut scales: Vec<_> = (0..sizes[axis])
        .map(|output| {
            1e-9 * bias.as_ref().map_or(0.0, |bias| bias[output].abs()) / input_scale + 1e-12
        })
        .collect();
    for (weight_index, weight) in weights.iter().enumerate() {
        let scale = &mut scales[get_output_index(weight_index)];
        *scale = scale.max(weight.abs() / MAX_QUANTIZED_WEIGHT);
    }
    let quantized = weights.iter().enumerate().map(|(weight_index, weight)| {
        (weight / scales[get_output_index(weight_index)])
            .round()
            .saturating_as::<i8>()
            .cast_unsigned()
    });
    let mut replace_input = |input_index: usize,
                             sizes: &[usize],
                             axis: usize,
                             data_type: i32,
                             bytes: Vec<u8>,
                             scales: Vec<f32>| {
        let [name, quantized, scale, zero_point] = ["float", "whole", "scale", "zero"]
            .map(|part| format!("{}.input{input_index}.{part}", layer.output[0]));
        let zeros = vec![0; bytes.len() / sizes.iter().product::<usize>() * scales.len()];
        graph.initializer.extend([
            Tensor::from_bytes(&quantized, sizes, data_type, bytes),
            Tensor::from_bytes(&zero_point, &[scales.len()], data_type, zeros),
            Tensor::from_floats(&scale, &[scales.len()], scales),
        ]);
        graph.node.push(
            Node::new("DequantizeLinear", &[&quantized, &scale, &zero_point], &name)
                .with_int("axis", az::cast(axis)),
        );
        graph.node[index].input[input_index] = name;
    };
    replace_input(1, &sizes, axis, element::INT8, quantized.collect(), scales.clone());
    if let Some(bias) = bias {
        let scales: Vec<_> = scales.iter().map(|scale| scale * input_scale).collect();
        let quantized = bias
            .iter()
            .zip(&scales)
            .flat_map(|(bias, scale)| (bias / scale).round().saturating_as::<i32>().to_le_bytes());
        replace_input(2, &[bias.len()], 0, element::INT32, quantized.collect(), scales);
    }
}

/// Inserts a quantize and dequantize pair after each value in `parameters`, and moves the weights'
/// `DequantizeLinear` nodes to the start of the graph.
fn quantize_activations(graph: &mut Graph, parameters: &HashMap<String, QuantizationParameters>) {
    let (weights, nodes): (Vec<_>, Vec<_>) = std::mem::take(&mut graph.node)
        .into_iter()
        .partition(|node| node.op_type == "DequantizeLinear");
    graph.node = weights;
    for mut node in nodes {
        let value = node.output[0].clone();
        let Some(&QuantizationParameters { scale, zero_point }) = parameters.get(&value) else {
            graph.node.push(node);
            continue;
        };
        if node.op_type == "Relu"
            && parameters
                .get(&node.input[0])
                .is_some_and(|input_parameters| input_parameters.zero_point == 0)
        {
            graph.node.push(Node { op_type: "Identity".to_owned(), ..node });
            continue;
        }
        let [float_name, quantized, scale_name, zero_point_name] =
            ["exact", "whole", "scale", "zero"].map(|part| format!("{value}.{part}"));
        graph.initializer.extend([
            Tensor::from_floats(&scale_name, &[], vec![scale]),
            Tensor::from_bytes(&zero_point_name, &[], element::UINT8, vec![zero_point]),
        ]);
        node.output[0].clone_from(&float_name);
        graph.node.extend([
            node,
            Node::new("QuantizeLinear", &[&float_name, &scale_name, &zero_point_name], &quantized),
            Node::new("DequantizeLinear", &[&quantized, &scale_name, &zero_point_name], &value),
        ]);
    }
}
