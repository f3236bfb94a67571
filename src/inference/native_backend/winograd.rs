//! Convolutions of width 3 in Winograd's form F(4, 3): six products for four outputs, not twelve.
//!
//! The transforms are those of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".

use std::array::from_fn;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::buffer::{Buffer, ScratchBuffers};
use super::window::Window;

/// Number of channels transformed at a time.
const LANE_COUNT: usize = 16;
const OUTPUTS_PER_TILE: usize = 4;
const TERMS_PER_TILE: usize = 6;
/// Filter transform matrix, multiplied by 24: one row per term, one column per tap.
const FILTER_TRANSFORM: [[f32; 3]; TERMS_PER_TILE] =
    [[6., 0., 0.], [-4., -4., -4.], [-4., 4., -4.], [1., 2., 4.], [1., -2., 4.], [0., 0., 24.]];

type Lanes = [f32; LANE_COUNT];

/// A convolution with transformed weights.
pub(crate) struct Winograd {
    /// For each term, filters x channels.
    weights: Box<[Mat<f32>; TERMS_PER_TILE]>,
    bias: Vec<f32>,
    window: Window,
}

impl Winograd {
    /// Returns whether the width is 3, the stride is 1, and the channel and filter counts are
    /// multiples of `LANE_COUNT`.
    pub(crate) fn is_applicable(window: &Window, filter_count: usize) -> bool {
        window.width == 3
            && window.stride == 1
            && window.channel_count.is_multiple_of(LANE_COUNT)
            && filter_count.is_multiple_of(LANE_COUNT)
    }

    /// Transforms the weights that `get_weight(filter, channel, tap)` returns.
    pub(crate) fn new(
        window: Window,
        bias: Vec<f32>,
        get_weight: impl Fn(usize, usize, usize) -> f32,
    ) -> Self {
        let weights = Box::new(FILTER_TRANSFORM.map(|coefficients| {
            Mat::from_fn(bias.len(), window.channel_count, |filter, channel| {
                (0..3).map(|tap| coefficients[tap] * get_weight(filter, channel, tap)).sum::<f32>()
                    / 24.0
            })
        }));
        Self { weights, bias, window }
    }

    /// Convolves each kernel in `values` into `out`.
    #[inline(always)]
    pub(crate) fn convolve(&self, values: &[f32], scratch: &mut ScratchBuffers, out: &mut Buffer) {
        let Window { input_length, channel_count, output_length, .. } = self.window;
        let filter_count = self.bias.len();
        let kernel_count = values.len() / (input_length * channel_count);
        let tile_count = kernel_count * output_length.div_ceil(OUTPUTS_PER_TILE);
        let terms = scratch.input.resize(TERMS_PER_TILE * tile_count * channel_count);
        let products = scratch.products.resize(TERMS_PER_TILE * tile_count * filter_count);
        self.transform_input(values.as_chunks().0, terms.as_chunks_mut().0);
        let pairs = terms
            .chunks(tile_count * channel_count)
            .zip(products.chunks_mut(tile_count * filter_count));
        for (weights, (term, product)) in self.weights.iter().zip(pairs) {
            let product = MatMut::from_column_major_slice_mut(product, filter_count, tile_count);
            let term = MatRef::from_column_major_slice(term, channel_count, tile_count);
            matmul(product, Accum::Replace, weights, term, 1.0, Par::Seq);
        }
        self.transform_output(
            products.as_chunks().0,
            out.resize(kernel_count * output_length * filter_count).as_chunks_mut().0,
        );
    }

    /// Transforms each tile's six input positions into six terms.
    #[inline(always)]
    fn transform_input(&self, values: &[Lanes], terms: &mut [Lanes]) {
        let Window { input_length, channel_count, pad_begin, output_length, .. } = self.window;
        let vector_count = channel_count / LANE_COUNT;
        let term_stride = terms.len() / TERMS_PER_TILE;
        let mut index = 0;
        for kernel in values.chunks_exact(input_length * vector_count) {
            for tile_start in (0..output_length).step_by(OUTPUTS_PER_TILE) {
                for vector in 0..vector_count {
                    let load = |offset: usize| match (tile_start + offset).checked_sub(pad_begin) {
                        Some(position) if position < input_length => {
                            kernel[position * vector_count + vector]
                        }
                        _ => [0.0; LANE_COUNT],
                    };
                    let [a, b, c, d, e, f] = [load(0), load(1), load(2), load(3), load(4), load(5)];
                    let mut store =
                        |term: usize, lanes: Lanes| terms[term * term_stride + index] = lanes;
                    store(0, from_fn(|i| 4.0 * a[i] - 5.0 * c[i] + e[i]));
                    store(1, from_fn(|i| (e[i] - 4.0 * c[i]) + (d[i] - 4.0 * b[i])));
                    store(2, from_fn(|i| (e[i] - 4.0 * c[i]) - (d[i] - 4.0 * b[i])));
                    store(3, from_fn(|i| (e[i] - c[i]) + 2.0 * (d[i] - b[i])));
                    store(4, from_fn(|i| (e[i] - c[i]) - 2.0 * (d[i] - b[i])));
                    store(5, from_fn(|i| 4.0 * b[i] - 5.0 * d[i] + f[i]));
                    index += 1;
                }
            }
        }
    }

    /// Transforms each tile's six products into four outputs, and adds the bias.
    #[inline(always)]
    fn transform_output(&self, products: &[Lanes], out: &mut [Lanes]) {
        let bias = self.bias.as_chunks::<LANE_COUNT>().0;
        let term_stride = products.len() / TERMS_PER_TILE;
        let mut index = 0;
        for kernel in out.chunks_exact_mut(self.window.output_length * bias.len()) {
            for tile in kernel.chunks_mut(OUTPUTS_PER_TILE * bias.len()) {
                for (vector, &bias) in bias.iter().enumerate() {
                    let load = |term: usize| products[term * term_stride + index];
                    let [a, b, c, d, e, f] = [load(0), load(1), load(2), load(3), load(4), load(5)];
                    // A kernel's last tile may have fewer than four outputs.
                    let mut store = |position: usize, lanes: Lanes| {
                        if let Some(out) =
                            tile.get_mut(position * self.bias.len() / LANE_COUNT + vector)
                        {
                            *out = lanes;
                        }
                    };
                    store(0, from_fn(|i| (b[i] + c[i] + bias[i]) + (d[i] + e[i]) + a[i]));
                    store(1, from_fn(|i| (b[i] - c[i] + bias[i]) + 2.0 * (d[i] - e[i])));
                    store(2, from_fn(|i| (b[i] + c[i] + bias[i]) + 4.0 * (d[i] + e[i])));
                    store(3, from_fn(|i| (b[i] - c[i] + bias[i]) + 8.0 * (d[i] - e[i]) + f[i]));
                    index += 1;
                }
            }
        }
    }
}
