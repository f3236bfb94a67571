//! Writes a trained network as ONNX.

use ndarray::{ArrayD, Ix1, Ix2};

use super::layers::{Layer, NetworkSpec};
use crate::graph_builder::{GraphBuilder, INPUT_NAME, TrainedModel};

/// Builds the ONNX graph of `spec` with the trained `parameters`.
pub(crate) fn build_graph(
    spec: &NetworkSpec,
    parameters: &[ArrayD<f32>],
    feature_count: usize,
    class_count: usize,
) -> TrainedModel {
    let mut builder = GraphBuilder::with_cost(spec.cost);
    let mut x = INPUT_NAME.to_owned();
    let mut has_channels = false;
    let mut pairs = parameters.as_chunks().0.iter();
    let mut next_parameters = || pairs.next().expect("the spec lists every layer's parameters");
    let dense = |builder: &mut GraphBuilder, x: &str, [weights, bias]: &[ArrayD<f32>; 2]| {
        let weights = weights.view().into_dimensionality::<Ix2>();
        let bias = bias.view().into_dimensionality::<Ix1>();
        builder.add_affine(x, weights.expect("dense weights are 2D"), bias.expect("a bias is 1D"))
    };
    for layer in &spec.layers {
        x = match *layer {
            Layer::Attention => {
                let bottleneck = dense(&mut builder, &x, next_parameters());
                let bottleneck = builder.add_op("Relu", &[&bottleneck]);
                let gate_logits = dense(&mut builder, &bottleneck, next_parameters());
                let factors = builder.add_op("Sigmoid", &[&gate_logits]);
                builder.add_op("Mul", &[&x, &factors])
            }
            Layer::BandWeights => {
                unreachable!("only CNN-FES uses BandWeights, and it is not exported")
            }
            Layer::Convolution { .. } => {
                if !std::mem::replace(&mut has_channels, true) {
                    let axis = builder.add_int_constant(&[1]);
                    x = builder.add_op("Unsqueeze", &[&x, &axis]);
                }
                let [filters, bias] =
                    next_parameters().each_ref().map(|values| builder.add_floats(values));
                builder.add_op_with_attributes("Conv", &[&x, &filters, &bias], |node| {
                    node.with_ints("kernel_shape", &[3]).with_ints("pads", &[1, 1])
                })
            }
            Layer::Pool { stride } => builder.add_op_with_attributes("MaxPool", &[&x], |node| {
                node.with_ints("kernel_shape", &[2])
                    .with_ints("strides", &[az::cast(stride)])
                    .with_ints("pads", &[0, 0])
            }),
            Layer::Relu => builder.add_op("Relu", &[&x]),
            Layer::Elu => builder.add_op("Elu", &[&x]),
            Layer::Sigmoid => builder.add_op("Sigmoid", &[&x]),
            Layer::Dropout(_) => x,
            Layer::Dense { .. } => {
                if std::mem::take(&mut has_channels) {
                    x = builder.add_op("Flatten", &[&x]);
                }
                dense(&mut builder, &x, next_parameters())
            }
        };
    }
    builder.finish_with_softmax(&x, feature_count, class_count)
}
