//! Parses an ONNX graph into a chain of layers.

use faer::Mat;

use super::layer::{Activation, Layer};
use super::window::Window;
use super::winograd::Winograd;
use crate::onnx::{Graph, Node, Tensor, element};

/// The layers parsed from a graph.
pub(crate) struct LayerChain {
    /// The layers, in execution order.
    pub layers: Vec<Layer>,
    /// Number of layers up to the last convolution or pooling, including its activation.
    pub convolution_stage_length: usize,
    /// Maximum number of values per kernel in the input or in a convolution's output.
    pub max_layer_size: usize,
    /// Output shape of the last layer, with `channel_count`. A dense layer has one channel.
    length: usize,
    channel_count: usize,
}

/// Parses `graph`. Returns `None` if it has no convolution or has an unsupported layer.
pub(crate) fn parse_layer_chain(graph: &Graph, feature_count: usize) -> Option<LayerChain> {
    let mut chain = LayerChain {
        layers: Vec::new(),
        convolution_stage_length: 0,
        max_layer_size: feature_count,
        length: feature_count,
        channel_count: 1,
    };
    let mut last_value = &graph.input.first()?.name;
    let mut input_names = vec![last_value];
    // Skipped nodes are assumed to compute sizes for a reshape. If they do more, parsing fails or
    // the caller's output comparison rejects the result.
    for node in &graph.node {
        if node.op_type == "Shape" || !node.input.contains(last_value) {
            continue;
        }
        let ([output], "") = (node.output.as_slice(), node.domain.as_str()) else { return None };
        let other_inputs: Vec<_> = node.input.iter().filter(|name| *name != last_value).collect();
        match (node.op_type.as_str(), other_inputs.as_slice()) {
            ("Mul", [other_input])
                if input_names.contains(other_input)
                    && chain.convolution_stage_length == 0
                    && chain.length == feature_count =>
            {
                chain.layers.push(Layer::Gate)
            }
            _ if node.input[0] == *last_value => chain.add_node(node, graph)?,
            _ => return None,
        }
        last_value = output;
        input_names.extend(chain.layers.is_empty().then_some(last_value));
    }
    (chain.convolution_stage_length > 0
        && chain.channel_count == 1
        && *last_value == graph.output.first()?.name)
        .then_some(chain)
}

impl LayerChain {
    fn add_node(&mut self, node: &Node, graph: &Graph) -> Option<()> {
        let get_weights = |index: usize| graph.find_initializer(node.input.get(index)?);
        let activation = match node.op_type.as_str() {
            // The next layer determines the shape.
            "Identity" | "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => return Some(()),
            "Transpose" => return (self.channel_count == 1).then_some(()),
            "Cast" => return (node.get_int("to")? == i64::from(element::FLOAT)).then_some(()),
            "Conv" => return self.add_convolution(node, get_weights(1)?, get_weights(2)),
            "Gemm" => return self.add_dense(node, get_weights(1)?, get_weights(2)),
            "MaxPool" => return self.add_pooling(node),
            "Softmax" if self.channel_count == 1 => {
                self.layers.push(Layer::Softmax { width: self.length });
                return Some(());
            }
            "Relu" => Activation::Relu,
            "Elu" => Activation::Elu(
                Some(node.get_float("alpha").unwrap_or(1.0)).filter(|alpha| *alpha > 0.0)?,
            ),
            "Sigmoid" => Activation::Sigmoid,
            "Tanh" => Activation::Tanh,
            _ => return None,
        };
        // An activation that directly follows the convolution stage becomes part of it.
        if self.convolution_stage_length > 0 && self.convolution_stage_length == self.layers.len() {
            self.convolution_stage_length += 1;
        }
        self.layers.push(Layer::Activation(activation));
        Some(())
    }

    /// Parses the window attributes of `node`, and sets `self.length` to the output length.
    fn parse_window(&mut self, node: &Node, width: usize) -> Option<Window> {
        let get_sizes = |name: &str, default: &[usize]| match node.get_attribute(name) {
            Some(attribute) => attribute.ints.iter().map(|&size| size.try_into().ok()).collect(),
            None => Some(default.to_vec()),
        };
        let strides = get_sizes("strides", &[1])?;
        let pads = get_sizes("pads", &[0, 0])?;
        let (&[stride @ (1..)], &[pad_begin, pad_end]) = (&strides[..], &pads[..]) else {
            return None;
        };
        let is_supported = get_sizes("dilations", &[1])? == [1]
            && node.get_string("auto_pad").is_none_or(|text| text == b"NOTSET")
            && node.get_int("ceil_mode").unwrap_or(0) == 0
            && (node.op_type == "Conv" || pad_begin + pad_end == 0);
        if !is_supported {
            return None;
        }
        let Self { length, channel_count, .. } = *self;
        self.length = (pad_begin + length + pad_end).checked_sub(width)? / stride + 1;
        Some(Window {
            input_length: length,
            channel_count,
            width,
            stride,
            pad_begin,
            output_length: self.length,
        })
    }

    fn add_convolution(
        &mut self,
        node: &Node,
        weights: &Tensor,
        bias: Option<&Tensor>,
    ) -> Option<()> {
        let &[filter_count, channel_count, width] = weights.sizes().as_slice() else { return None };
        let values = weights.to_floats()?;
        let bias = read_bias(node, bias, filter_count)?;
        let window = self
            .parse_window(node, width)
            .filter(|window| window.channel_count == channel_count)?;
        let get_weight = |filter: usize, channel: usize, tap: usize| {
            values[(filter * channel_count + channel) * width + tap]
        };
        self.layers.push(if Winograd::is_applicable(&window, filter_count) {
            Layer::Winograd(Winograd::new(window, bias, get_weight))
        } else {
            let weights = Mat::from_fn(filter_count, width * channel_count, |filter, index| {
                get_weight(filter, index % channel_count, index / channel_count)
            });
            Layer::Convolution { weights, bias, window }
        });
        self.convolution_stage_length = self.layers.len();
        self.channel_count = filter_count;
        self.max_layer_size = self.max_layer_size.max(self.length * filter_count);
        Some(())
    }

    /// Inserts the pooling before a preceding activation: the result is the same, with less work.
    fn add_pooling(&mut self, node: &Node) -> Option<()> {
        let &[width @ (1..)] = node.get_attribute("kernel_shape")?.ints.as_slice() else {
            return None;
        };
        let window =
            self.parse_window(node, az::cast(width)).filter(|window| window.channel_count > 1)?;
        let activation = self.layers.pop_if(|last| matches!(last, Layer::Activation(_)));
        self.layers.extend([Layer::Pool(window)].into_iter().chain(activation));
        self.convolution_stage_length = self.layers.len();
        Some(())
    }

    /// Adds a dense layer, permuting the weights from ONNX's channels-first order to channels-last.
    fn add_dense(&mut self, node: &Node, weights: &Tensor, bias: Option<&Tensor>) -> Option<()> {
        let Self { length, channel_count, .. } = *self;
        let input_count = length * channel_count;
        let is_output_major = node.get_int("transB") == Some(1);
        let &[row_count, column_count] = weights.sizes().as_slice() else { return None };
        let (output_count, weight_input_count) =
            if is_output_major { (row_count, column_count) } else { (column_count, row_count) };
        if weight_input_count != input_count || !node.is_dense_gemm() {
            return None;
        }
        let values = weights.to_floats()?;
        let bias = read_bias(node, bias, output_count)?;
        let onnx_indices: Vec<_> = (0..input_count)
            .map(|index| index % channel_count * length + index / channel_count)
            .collect();
        let [output_stride, input_stride] =
            if is_output_major { [input_count, 1] } else { [1, output_count] };
        self.layers.push(Layer::new_dense(input_count, bias, |output, input| {
            values[output * output_stride + onnx_indices[input] * input_stride]
        }));
        self.length = output_count;
        self.channel_count = 1;
        Some(())
    }
}

fn read_bias(node: &Node, bias: Option<&Tensor>, output_count: usize) -> Option<Vec<f32>> {
    match node.input.get(2).filter(|name| !name.is_empty()) {
        Some(_) => bias?.to_floats().filter(|bias| bias.len() == output_count),
        None => Some(vec![0.0; output_count]),
    }
}
