//! The forward pass of an image network in `burn`. Activations are a matrix with one row per
//! position of each image, so a convolution is a gather (im2col) and one matrix product.

use burn::module::Param;
use burn::tensor::activation::{relu, sigmoid};
use burn::tensor::{Int, Tensor, TensorData};
use ndarray::Array1;

use super::branch_stack::BranchStack;
use super::layers::{AxisWindow, ImageNetworkSpec, Layer, TensorShape, Window};
use crate::network::training::{Network, get_device};

/// ONNX's default `BatchNormalization` epsilon.
const EPSILON: f32 = 1e-5;
/// The weight of the latest batch in a running mean.
const MOMENTUM: f32 = 0.1;

/// The running per-channel statistics of one batch normalisation layer.
pub(crate) struct BatchNormStatistics {
    /// The mean of each channel.
    pub mean: Array1<f32>,
    /// The variance of each channel.
    pub variance: Array1<f32>,
}

impl BatchNormStatistics {
    /// Moves the running statistics towards those of the latest `batch`.
    fn update(&mut self, batch: Self) {
        self.mean += &((batch.mean - &self.mean) * MOMENTUM);
        self.variance += &((batch.variance - &self.variance) * MOMENTUM);
    }
}

/// Returns the logits for `images` (`image_count` x channels x positions); updates `statistics`.
pub(crate) fn forward(
    spec: &ImageNetworkSpec,
    network: &Network,
    images: Vec<f32>,
    image_count: usize,
    statistics: &mut Vec<BatchNormStatistics>,
) -> Tensor<2> {
    let mut parameters = network.parameters.iter().map(Param::val);
    let mut next_parameter = || parameters.next().expect("the spec lists every layer's parameters");
    let TensorShape { channels, extent } = spec.input_shape;
    let position_count = extent.iter().product();
    let images = Tensor::<3>::from_data(
        TensorData::new(images, [image_count, channels, position_count]),
        &get_device(),
    );
    let mut x = images.swap_dims(1, 2).reshape([image_count * position_count, channels]);
    let mut branches = BranchStack::new();
    let mut batch_norm_index = 0;
    for &(layer, input_shape) in &spec.layers {
        x = match layer {
            Layer::Convolution(window, filters) => {
                let x = apply_per_axis(x, window, image_count, input_shape.extent, unfold);
                let weights = next_parameter().reshape([x.dims()[1], filters]);
                x.matmul(weights)
            }
            Layer::Bias => x + next_parameter().unsqueeze(),
            Layer::BatchNorm { gain, shift } => {
                let mean = x.clone().mean_dim(0);
                let centred = x - mean.clone();
                let variance = centred.clone().square().mean_dim(0);
                let to_array = |row: Tensor<2>| row.into_data().iter::<f32>().collect();
                let batch = BatchNormStatistics {
                    mean: to_array(mean),
                    variance: to_array(variance.clone()),
                };
                match statistics.get_mut(batch_norm_index) {
                    Some(running) => running.update(batch),
                    None => statistics.push(batch),
                }
                batch_norm_index += 1;
                centred * ((next_parameter() + gain).unsqueeze() / (variance + EPSILON).sqrt())
                    + (next_parameter() + shift).unsqueeze()
            }
            Layer::Pool(window) => {
                apply_per_axis(x, window, image_count, input_shape.extent, max_pool)
            }
            Layer::Relu => relu(x),
            Layer::Sigmoid => sigmoid(x),
            Layer::GlobalAveragePool => {
                let position_count = input_shape.extent.iter().product();
                x.reshape([image_count, position_count, input_shape.channels])
                    .mean_dim(1)
                    .reshape([image_count, input_shape.channels])
            }
            Layer::PushBranch => branches.push(x),
            Layer::SwapBranch => branches.swap(x),
            Layer::Add => x + branches.pop(),
            Layer::Multiply => x * branches.pop(),
        };
    }
    x
}

/// Indexes matrix rows as `outer` x `length` x `inner`, with `window` on the middle axis.
#[derive(Clone, Copy)]
struct WindowIndexer {
    window: AxisWindow,
    outer: usize,
    length: usize,
    inner: usize,
}

impl WindowIndexer {
    /// Returns the input row of each of `taps`, for each output in order. For a tap in the padding,
    /// uses `get_padding_row(nearest valid row)`.
    fn build_row_indices(
        self,
        taps: std::ops::Range<usize>,
        get_padding_row: impl Fn(usize) -> usize,
    ) -> Tensor<1, Int> {
        let Self { window: axis_window, outer, length, inner } = self;
        let mut rows = Vec::<i64>::new();
        for start in (0..outer).map(|outer| outer * length) {
            for output in 0..axis_window.compute_output_length(length) {
                for inner_index in 0..inner {
                    rows.extend(taps.clone().map(|tap| {
                        let padded_index = axis_window.compute_padded_index(output, tap);
                        let clamped_index =
                            padded_index.saturating_sub(axis_window.padding).min(length - 1);
                        let row = (start + clamped_index) * inner + inner_index;
                        az::cast::<usize, i64>(
                            if clamped_index + axis_window.padding == padded_index {
                                row
                            } else {
                                get_padding_row(row)
                            },
                        )
                    }));
                }
            }
        }
        let index_count = rows.len();
        Tensor::from_data(TensorData::new(rows, [index_count]), &get_device())
    }
}

/// Applies `operation` to one axis at a time, from the last. This copies far fewer, longer rows
/// than applying the 3D window at once.
fn apply_per_axis(
    mut x: Tensor<2>,
    window: Window,
    image_count: usize,
    mut extent: [usize; 3],
    operation: fn(Tensor<2>, WindowIndexer) -> Tensor<2>,
) -> Tensor<2> {
    for (axis, axis_window) in window
        .into_iter()
        .enumerate()
        .rev()
        .filter(|&(_, axis_window)| axis_window != AxisWindow::IDENTITY)
    {
        let outer = image_count * extent[..axis].iter().product::<usize>();
        let inner = extent[axis + 1..].iter().product();
        x = operation(x, WindowIndexer { window: axis_window, outer, length: extent[axis], inner });
        extent[axis] = axis_window.compute_output_length(extent[axis]);
    }
    x
}

/// Concatenates the rows of each window into one row (im2col), with zero padding.
fn unfold(x: Tensor<2>, indexer: WindowIndexer) -> Tensor<2> {
    let [row_count, column_count] = x.dims();
    let kernel_size = indexer.window.kernel_size;
    let x = if indexer.window.padding > 0 {
        Tensor::cat(vec![x, Tensor::zeros([1, column_count], &get_device())], 0)
    } else {
        x
    };
    let gathered = x.select(0, indexer.build_row_indices(0..kernel_size, |_| row_count));
    let output_count = gathered.dims()[0] / kernel_size;
    gathered.reshape([output_count, kernel_size * column_count])
}

fn max_pool(x: Tensor<2>, indexer: WindowIndexer) -> Tensor<2> {
    let taps = (0..indexer.window.kernel_size)
        .map(|tap| x.clone().select(0, indexer.build_row_indices(tap..tap + 1, |nearest| nearest)));
    taps.reduce(|max, tap| relu(tap - max.clone()) + max).expect("a window has a tap")
}
