//! Exports an image network as ONNX. Bands are folded into the batch dimension, and a window along
//! the bands into the channels. The graph then has only 2D convolutions, which every engine
//! supports and optimises.

use ndarray::{ArrayD, Axis};
use seedsort_inference::onnx::Node;

use super::branch_stack::BranchStack;
use super::forward::BatchNormStatistics;
use super::layers::{AxisWindow, ImageNetworkSpec, Layer, TensorShape, Window};
use crate::graph_builder::{GraphBuilder, INPUT_NAME, TrainedModel};

/// Builds the ONNX graph of `spec`. `input_shape` excludes the batch dimension.
pub(crate) fn build_graph(
    spec: &ImageNetworkSpec,
    parameters: &[ArrayD<f32>],
    statistics: &[BatchNormStatistics],
    input_shape: Vec<usize>,
    class_count: usize,
) -> TrainedModel {
    let mut builder = GraphBuilder::with_cost(spec.cost);
    let mut parameters = parameters.iter();
    let mut statistics = statistics.iter();
    let mut branches = BranchStack::new();
    let mut next_parameter = || parameters.next().expect("the spec lists every layer's parameters");
    let TensorShape { channels, extent: [_, height, width] } = spec.input_shape;
    let mut x = builder.add_reshape(INPUT_NAME, &[channels, height, width]);
    for &(layer, shape) in &spec.layers {
        let TensorShape { channels, extent: [depth, height, width] } = shape;
        x = match layer {
            Layer::Convolution(window, filters) => {
                add_convolution(&mut builder, x, shape, window, filters, next_parameter())
            }
            Layer::Bias => {
                let bias = builder
                    .add_floats(&next_parameter().view().insert_axis(Axis(1)).insert_axis(Axis(2)));
                builder.add_op("Add", &[&x, &bias])
            }
            Layer::BatchNorm { gain, shift } => {
                let gain = builder.add_floats(&(next_parameter() + gain));
                let shift = builder.add_floats(&(next_parameter() + shift));
                let running = statistics.next().expect("every batch-norm layer has statistics");
                let mean = builder.add_floats(&running.mean);
                let variance = builder.add_floats(&running.variance);
                builder.add_op("BatchNormalization", &[&x, &gain, &shift, &mean, &variance])
            }
            Layer::Pool([spectral, vertical, horizontal]) => {
                if spectral != AxisWindow::IDENTITY {
                    x = builder.add_reshape(&x, &[1, depth, channels * height * width]);
                    x = builder.add_op_with_attributes("MaxPool", &[&x], |node| {
                        with_window(node, [spectral, AxisWindow::IDENTITY])
                    });
                    x = builder.add_reshape(&x, &[channels, height, width]);
                }
                if vertical == AxisWindow::IDENTITY {
                    x
                } else {
                    builder.add_op_with_attributes("MaxPool", &[&x], |node| {
                        with_window(node, [vertical, horizontal])
                    })
                }
            }
            Layer::Relu => builder.add_op("Relu", &[&x]),
            Layer::Sigmoid => builder.add_op("Sigmoid", &[&x]),
            Layer::GlobalAveragePool => {
                x = builder.add_reshape(&x, &[depth, channels, height * width]);
                x = builder.add_op_with_attributes("ReduceMean", &[&x], |node| {
                    node.with_ints("axes", &[1, 3])
                });
                builder.add_reshape(&x, &[channels, 1, 1])
            }
            Layer::PushBranch => branches.push(x),
            Layer::SwapBranch => branches.swap(x),
            Layer::Add => builder.add_op("Add", &[&x, &branches.pop()]),
            Layer::Multiply => builder.add_op("Mul", &[&x, &branches.pop()]),
        };
    }
    let logits = builder.add_op("Flatten", &[&x]);
    builder.add_op("Softmax", &[&logits]);
    builder.finish_with_input_shape(&input_shape, class_count)
}

fn add_convolution(
    builder: &mut GraphBuilder,
    mut x: String,
    shape: TensorShape,
    [spectral, vertical, horizontal]: Window,
    filters: usize,
    weights: &ArrayD<f32>,
) -> String {
    let TensorShape { channels, extent: [depth, height, width] } = shape;
    if spectral != AxisWindow::IDENTITY {
        x = builder.add_reshape(&x, &[depth, channels * height * width]);
        let pads = builder
            .add_int_constant(&[0, spectral.padding, 0, 0, spectral.padding, 0].map(az::cast));
        x = builder.add_op("Pad", &[&x, &pads]);
        let taps = |output| {
            (0..spectral.kernel_size)
                .map(move |tap| az::cast(spectral.compute_padded_index(output, tap)))
        };
        let taps = builder.add_int_constant(
            &(0..spectral.compute_output_length(depth)).flat_map(taps).collect::<Vec<_>>(),
        );
        x = builder.add_op_with_attributes("Gather", &[&x, &taps], |node| node.with_int("axis", 1));
        x = builder.add_reshape(&x, &[spectral.kernel_size * channels, height, width]);
    }
    let tap_major = weights
        .to_shape((
            spectral.kernel_size,
            vertical.kernel_size,
            horizontal.kernel_size,
            channels,
            filters,
        ))
        .expect("the weight count matches the window");
    let filter_major = tap_major.view().permuted_axes([4, 0, 3, 1, 2]);
    let weights = builder.add_floats(
        &filter_major
            .to_shape((
                filters,
                spectral.kernel_size * channels,
                vertical.kernel_size,
                horizontal.kernel_size,
            ))
            .expect("the weight count matches the window"),
    );
    let dilations = [vertical.dilation, horizontal.dilation].map(az::cast);
    builder.add_op_with_attributes("Conv", &[&x, &weights], |node| {
        with_window(node, [vertical, horizontal]).with_ints("dilations", &dilations)
    })
}

fn with_window(node: Node, [vertical, horizontal]: [AxisWindow; 2]) -> Node {
    node.with_ints("kernel_shape", &[vertical.kernel_size, horizontal.kernel_size].map(az::cast))
        .with_ints("strides", &[vertical.stride, horizontal.stride].map(az::cast))
        .with_ints(
            "pads",
            &[vertical.padding, horizontal.padding, vertical.padding, horizontal.padding]
                .map(az::cast),
        )
}
