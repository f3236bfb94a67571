//! Layer lists of the one-dimensional networks, shared by training and export.

use super::architecture::Architecture;

/// One layer of a one-dimensional network.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Layer {
    /// CNN-ATM's gate: two dense layers and a sigmoid give a factor for each band.
    Attention,
    /// CNN-FES's gate: the softmax of a weight for each band, scaled to a mean of 1.
    BandWeights,
    /// Convolution with kernel size 3, padded to preserve the length.
    Convolution {
        /// Number of output channels.
        filters: usize,
    },
    /// Max pooling with window size 2.
    Pool {
        /// Step between windows.
        stride: usize,
    },
    /// Rectified linear activation.
    Relu,
    /// Exponential linear activation.
    Elu,
    /// Logistic activation.
    Sigmoid,
    /// Dropout with this probability, in training only.
    Dropout(f32),
    /// Fully connected layer. It flattens its input.
    Dense {
        /// Number of outputs.
        units: usize,
    },
}

use Layer::{Attention, BandWeights, Convolution, Dense, Dropout, Elu, Pool, Relu, Sigmoid};

/// Ratio of the input width to the bottleneck width in CNN-ATM's gate.
const ATTENTION_REDUCTION_RATIO: usize = 8;

/// The layers and parameter shapes of a one-dimensional network.
pub(crate) struct NetworkSpec {
    /// The layers, in execution order.
    pub layers: Vec<Layer>,
    /// The shape of each weight and bias, in the order in which the layers use them.
    pub parameter_shapes: Vec<Vec<usize>>,
    /// Multiplications per kernel in the convolutions.
    pub cost: usize,
}

impl Architecture {
    /// Builds the layer list. Pooling precedes the activation, which is equivalent and cheaper.
    pub(super) fn build_spec(self, feature_count: usize, class_count: usize) -> NetworkSpec {
        let layers = match self {
            Self::Bpnn => vec![Dense { units: 64 }, Sigmoid],
            Self::CnnAtm => {
                let blocks =
                    [16, 64, 128].map(|filters| [Convolution { filters }, Pool { stride: 1 }, Elu]);
                [&[Attention], blocks.as_flattened()].concat()
            }
            Self::Basic1dcnn => {
                let blocks =
                    [16, 32, 64].map(|filters| [Convolution { filters }, Pool { stride: 2 }, Relu]);
                [blocks.as_flattened(), &[Dense { units: 128 }, Relu, Dropout(0.1)]].concat()
            }
            Self::Stacked1dcnn => {
                let blocks = [32, 64, 128].map(|filters| {
                    [
                        Convolution { filters },
                        Relu,
                        Convolution { filters },
                        Pool { stride: 2 },
                        Relu,
                        Dropout(0.1),
                    ]
                });
                [blocks.as_flattened(), &[Dense { units: 256 }, Relu]].concat()
            }
        };
        NetworkSpec::new(layers, feature_count, class_count)
    }
}

impl NetworkSpec {
    /// Builds the CNN-FES network. It is much narrower than the paper's, because it is trained
    /// 6 times per fold.
    pub(crate) fn build_cnn_fes(feature_count: usize, output_count: usize) -> Self {
        let block = [Convolution { filters: 4 }, Pool { stride: 1 }, Relu];
        let layers =
            [&[BandWeights][..], &block, &block, &[Dense { units: 10 }, Relu, Dropout(0.25)]];
        Self::new(layers.concat(), feature_count, output_count)
    }

    /// Appends the output layer, and removes pooling layers whose input length is below 2.
    fn new(mut layers: Vec<Layer>, feature_count: usize, output_count: usize) -> Self {
        layers.push(Dense { units: output_count });
        let mut channels = 1;
        let mut length = feature_count;
        let mut parameter_shapes = Vec::new();
        let mut cost = 0;
        layers.retain(|layer| {
            match *layer {
                Attention => {
                    let bottleneck_width = (length / ATTENTION_REDUCTION_RATIO).max(1);
                    parameter_shapes.extend([
                        vec![length, bottleneck_width],
                        vec![bottleneck_width],
                        vec![bottleneck_width, length],
                        vec![length],
                    ]);
                }
                BandWeights => parameter_shapes.push(vec![length]),
                Convolution { filters } => {
                    parameter_shapes.extend([vec![filters, channels, 3], vec![filters]]);
                    cost += filters * channels * 3 * length;
                    channels = filters;
                }
                Pool { .. } if length < 2 => return false,
                Pool { stride } => length = (length - 2) / stride + 1,
                Dense { units } => {
                    parameter_shapes.extend([vec![channels * length, units], vec![units]]);
                    channels = 1;
                    length = units;
                }
                Relu | Elu | Sigmoid | Dropout(_) => {}
            }
            true
        });
        Self { layers, parameter_shapes, cost }
    }
}
