//! Network layers. A kernel's values are stored channels-last: `position * channels + channel`.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use rten_simd::{SimdOp, SimdUnaryOp};
use seedsort_core::simd::run_vectorized;

use super::buffer::{Buffer, ScratchBuffers};
use super::window::Window;
use super::winograd::Winograd;

/// With fewer outputs than this, a matrix product would leave most SIMD lanes unused.
const MIN_VECTORIZED_OUTPUTS: usize = 8;

/// An element-wise activation. All are monotonic, so they commute with max pooling.
#[derive(Clone, Copy)]
pub(crate) enum Activation {
    /// `max(x, 0)`.
    Relu,
    /// ELU with the given positive alpha.
    Elu(f32),
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// Hyperbolic tangent.
    Tanh,
}

/// One layer of a `Network`.
pub(crate) enum Layer {
    /// Fully connected layer.
    Dense {
        /// Outputs x inputs; transposed if there are fewer than `MIN_VECTORIZED_OUTPUTS` outputs.
        weights: Mat<f32>,
        /// One value per output.
        bias: Vec<f32>,
    },
    /// 1D convolution, computed as a matrix product.
    Convolution {
        /// One row per filter, indexed by `tap * channel_count + channel`.
        weights: Mat<f32>,
        /// One value per filter.
        bias: Vec<f32>,
        /// Geometry of the sliding window.
        window: Window,
    },
    /// 1D convolution of width 3, computed with Winograd's algorithm.
    Winograd(Winograd),
    /// Max pooling.
    Pool(Window),
    /// Element-wise activation.
    Activation(Activation),
    /// Softmax over each kernel's values.
    Softmax {
        /// Number of values per kernel.
        width: usize,
    },
    /// Element-wise product with the network's input.
    Gate,
}

impl Layer {
    /// Creates a dense layer whose weights are `get_weight(output, input)`.
    pub(crate) fn new_dense(
        input_count: usize,
        bias: Vec<f32>,
        get_weight: impl Fn(usize, usize) -> f32,
    ) -> Self {
        let weights = match bias.len() {
            ..MIN_VECTORIZED_OUTPUTS => {
                Mat::from_fn(input_count, bias.len(), |input, output| get_weight(output, input))
            }
            output_count => Mat::from_fn(output_count, input_count, get_weight),
        };
        Self::Dense { weights, bias }
    }
}

/// Intermediate buffers, reused between runs.
#[derive(Default)]
pub(crate) struct Workspace {
    current: Buffer,
    next: Buffer,
    scratch: ScratchBuffers,
}

impl Workspace {
    /// Applies `layers` in order to `input`, and returns the output of the last.
    pub(crate) fn apply_layers(&mut self, layers: &[Layer], input: &[f32]) -> &[f32] {
        let Self { current, next, scratch } = self;
        current.resize(input.len()).copy_from_slice(input);
        for layer in layers {
            let values = current.as_mut_slice();
            let is_in_place = run_vectorized(
                #[inline(always)]
                || {
                    match layer {
                        Layer::Dense { weights, bias } => apply_dense(weights, bias, values, next),
                        Layer::Convolution { weights, bias, window } => {
                            convolve(weights, bias, window, values, &mut scratch.input, next)
                        }
                        Layer::Winograd(layer) => layer.convolve(values, scratch, next),
                        Layer::Pool(window) => apply_max_pool(window, values, next),
                        Layer::Activation(activation) => apply_activation(*activation, values),
                        Layer::Softmax { width } => values
                            .chunks_mut(*width)
                            .for_each(|row| _ = rten_vecmath::Softmax::new_mut(row).dispatch()),
                        Layer::Gate => values.iter_mut().zip(input).for_each(|(a, b)| *a *= b),
                    }
                    matches!(layer, Layer::Activation(_) | Layer::Softmax { .. } | Layer::Gate)
                },
            );
            if !is_in_place {
                std::mem::swap(current, next);
            }
        }
        current.as_mut_slice()
    }
}

/// Computes `out = weights * values + bias`, adding `bias` to each column.
#[inline(always)]
fn apply_affine(weights: MatRef<'_, f32>, bias: &[f32], values: MatRef<'_, f32>, out: &mut [f32]) {
    for column in out.chunks_exact_mut(bias.len()) {
        column.copy_from_slice(bias);
    }
    let out = MatMut::from_column_major_slice_mut(out, bias.len(), values.ncols());
    matmul(out, Accum::Add, weights, values, 1.0, Par::Seq);
}

#[inline(always)]
fn apply_dense(weights: &Mat<f32>, bias: &[f32], values: &[f32], out: &mut Buffer) {
    let is_narrow = bias.len() < MIN_VECTORIZED_OUTPUTS;
    let weights = if is_narrow { weights.transpose() } else { weights.as_ref() };
    let input_count = weights.ncols();
    let kernel_count = values.len() / weights.ncols();
    let chunk_size = if is_narrow { 1 } else { kernel_count };
    let output_chunks = out.resize(kernel_count * bias.len()).chunks_mut(chunk_size * bias.len());
    for (values, out) in values.chunks(chunk_size * input_count).zip(output_chunks) {
        apply_affine(
            weights,
            bias,
            MatRef::from_column_major_slice(values, input_count, chunk_size),
            out,
        );
    }
}

/// Convolves each kernel. A window is contiguous in memory, so all windows form a strided matrix
/// with overlapping columns.
#[inline(always)]
fn convolve(
    weights: &Mat<f32>,
    bias: &[f32],
    window: &Window,
    values: &[f32],
    padded: &mut Buffer,
    out: &mut Buffer,
) {
    let Window { input_length, channel_count, width, stride, pad_begin, output_length } = *window;
    let padded =
        padded.resize((pad_begin + input_length + width + output_length * stride) * channel_count);
    padded.fill(0.0);
    let kernels = values.chunks_exact(input_length * channel_count);
    let output_chunks = out
        .resize(kernels.len() * output_length * bias.len())
        .chunks_mut(output_length * bias.len());
    for (kernel, out) in kernels.zip(output_chunks) {
        padded[pad_begin * channel_count..][..kernel.len()].copy_from_slice(kernel);
        let input_windows = MatRef::from_column_major_slice_with_stride(
            padded,
            width * channel_count,
            output_length,
            stride * channel_count,
        );
        apply_affine(weights.as_ref(), bias, input_windows, out);
    }
}

#[inline(always)]
fn apply_max_pool(window: &Window, values: &[f32], out: &mut Buffer) {
    let Window { input_length, channel_count, width, stride, output_length, .. } = *window;
    let kernels = values.chunks_exact(input_length * channel_count);
    let output_chunks = out
        .resize(kernels.len() * output_length * channel_count)
        .chunks_mut(output_length * channel_count);
    for (kernel, out) in kernels.zip(output_chunks) {
        for (position, out) in out.chunks_exact_mut(channel_count).enumerate() {
            let get_channels = |offset: usize| {
                &kernel[(position * stride + offset) * channel_count..][..channel_count]
            };
            for ((out, first), last) in
                out.iter_mut().zip(get_channels(0)).zip(get_channels(width - 1))
            {
                *out = max_keeping_nan(*first, *last);
            }
            for offset in 1..width - 1 {
                out.iter_mut()
                    .zip(get_channels(offset))
                    .for_each(|(out, other)| *out = max_keeping_nan(*out, *other));
            }
        }
    }
}

/// Returns the maximum. Unlike `f32::max`, it is one instruction and propagates a NaN in `value`.
#[inline(always)]
fn max_keeping_nan(value: f32, other: f32) -> f32 {
    if other > value { other } else { value }
}

#[inline(always)]
fn apply_activation(activation: Activation, values: &mut [f32]) {
    match activation {
        // A conditional would compile to a masked store, which is slow.
        Activation::Relu => values.iter_mut().for_each(|value| *value *= f32::from(*value > 0.0)),
        Activation::Elu(alpha) => rten_vecmath::Elu { alpha }.map_mut(values),
        Activation::Sigmoid => rten_vecmath::Sigmoid {}.map_mut(values),
        Activation::Tanh => rten_vecmath::Tanh {}.map_mut(values),
    }
}
