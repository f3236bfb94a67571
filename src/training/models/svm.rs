//! One-versus-one support vector machines with an RBF kernel, trained by sequential minimal
//! optimisation (SMO) with Fan, Chen and Lin's working-set selection.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use rten_simd::SimdUnaryOp;
use rten_vecmath::Exp;
use seedsort_core::error::Result;
use seedsort_core::simd::run_vectorized;
use seedsort_core::units::to_f64;

use super::svm_coupling::{PairwiseMargins, list_class_pairs};
use super::temperature_scaling::fit_inverse_temperature;
use crate::graph_builder::{GraphBuilder, INPUT_NAME, TrainedModel};
use crate::linalg::{multiply_matrices, select_rows, subtract_column_means, sum_column_squares};
use crate::training_set::{FitOptions, TrainingSet};

const TOLERANCE: f32 = 1e-3;
const MAX_ITERATIONS_PER_ROW: usize = 200;
/// The kernel cache is cleared when it holds more than this many values.
const MAX_CACHED_VALUES: usize = 1 << 26;
/// Kernel rows are computed in batches of this size, which cost little more than a single row.
const KERNEL_BATCH_ROWS: usize = 64;
const SIMD_LANES: usize = 16;

/// Fits one SVM per class pair with penalty `c`. `gamma` is divided by the total feature variance.
pub(crate) fn fit(
    training_set: TrainingSet<'_>,
    c: f64,
    gamma: f64,
    fit_options: FitOptions,
) -> Result<TrainedModel> {
    let total_variance = sum_column_squares(subtract_column_means(training_set.x).view()).sum()
        / to_f64(training_set.row_count());
    let gamma = gamma / total_variance.max(1e-12);
    // Scaled so that the kernel is exp(a.b - a.a / 2 - b.b / 2).
    let scale = (2.0 * gamma).sqrt();
    let x = training_set.x.mapv(|value| az::cast::<f64, f32>(value * scale));
    let class_count = training_set.output_count();
    let mut class_rows = vec![Vec::new(); class_count];
    training_set.labels.iter().enumerate().for_each(|(row, &label)| class_rows[label].push(row));
    let mut weights = Array2::<f32>::zeros((training_set.row_count(), class_count));
    let mut bias = Array2::<f32>::zeros((class_count, class_count));
    for (first, second) in list_class_pairs(class_count) {
        let mut members = [&class_rows[first][..], &class_rows[second]].concat();
        members.sort_unstable();
        let binary_labels: Vec<_> =
            members.iter().map(|&row| usize::from(training_set.labels[row] == second)).collect();
        let mut solver =
            SmoSolver::new(select_rows(x.view(), &members), &binary_labels, az::cast(c));
        let offset = solver.solve(fit_options)?;
        let margins = Array2::from_shape_fn((members.len(), 2), |(row, binary_label)| {
            let sign = if binary_labels[row] == 0 { 1.0 } else { -1.0 };
            if binary_label == 0 { f64::from(sign - solver.gradients[row] + offset) } else { 0.0 }
        });
        let factor: f32 = az::cast(fit_inverse_temperature(margins.view(), &binary_labels));
        bias[[first, second]] = factor * offset;
        for (&row, weight) in members.iter().zip(solver.weights) {
            let opposing_class = if training_set.labels[row] == first { second } else { first };
            weights[[row, opposing_class]] = factor * weight.abs();
        }
    }
    let support: Vec<_> = (0..training_set.row_count())
        .filter(|&row| weights.row(row).iter().any(|&w| w != 0.0))
        .collect();
    let vectors = select_rows(x.view(), &support);
    let margins = PairwiseMargins {
        labels: support.iter().map(|&row| training_set.labels[row]).collect(),
        weights: select_rows(weights.view(), &support),
        bias,
    };

    let mut builder = GraphBuilder::with_cost(10 * support.len());
    let scaled = builder.add_broadcast_op("Mul", INPUT_NAME, ndarray::aview1(&[scale]));
    let dot_products = builder.add_affine(
        &scaled,
        vectors.t(),
        (-compute_half_squared_norms(vectors.view())).view(),
    );
    let norm_term = builder
        .add_op_with_attributes("ReduceSumSquare", &[&scaled], |node| node.with_ints("axes", &[1]));
    let norm_term = builder.add_broadcast_op("Mul", &norm_term, ndarray::aview1(&[0.5]));
    let exponent = builder.add_op("Sub", &[&dot_products, &norm_term]);
    let kernel = builder.add_op("Exp", &[&exponent]);
    let logits = margins.add_logits(&mut builder, &kernel);
    Ok(builder.finish_with_softmax(&logits, training_set.feature_count(), class_count))
}

fn compute_half_squared_norms(x: ArrayView2<'_, f32>) -> Array1<f32> {
    x.map_axis(Axis(1), |row| 0.5 * row.dot(&row))
}

/// The SMO solver for one class pair. The `f32` vectors have one entry per row, and are padded to a
/// multiple of `SIMD_LANES` with entries whose bounds are both zero.
struct SmoSolver {
    x: Array2<f32>,
    half_squared_norms: Array1<f32>,
    kernel_cache: Vec<Vec<f32>>,
    cached_value_count: usize,
    /// Signed dual coefficients, between `lower_bounds` and `upper_bounds`.
    weights: Vec<f32>,
    lower_bounds: Vec<f32>,
    upper_bounds: Vec<f32>,
    /// Each row's target sign (+1 or -1) minus its margin without the offset.
    gradients: Vec<f32>,
    gains: Vec<f32>,
}

impl SmoSolver {
    /// Creates a solver in which binary label 0 has positive margins.
    fn new(x: Array2<f32>, binary_labels: &[usize], c: f32) -> Self {
        let size = binary_labels.len().next_multiple_of(SIMD_LANES);
        let map_labels = |values: [f32; 2]| {
            (0..size)
                .map(|row| binary_labels.get(row).map_or(0.0, |&binary_label| values[binary_label]))
                .collect()
        };
        Self {
            half_squared_norms: compute_half_squared_norms(x.view()),
            kernel_cache: vec![Vec::new(); binary_labels.len()],
            cached_value_count: 0,
            weights: vec![0.0; size],
            lower_bounds: map_labels([0.0, -c]),
            upper_bounds: map_labels([c, 0.0]),
            gradients: map_labels([1.0, -1.0]),
            gains: vec![0.0; size],
            x,
        }
    }

    /// Optimises `weights`, and returns the offset (bias) of the decision function.
    fn solve(&mut self, fit_options: FitOptions) -> Result<f32> {
        let mut offset = 0.0;
        for step in 0..MAX_ITERATIONS_PER_ROW * self.kernel_cache.len() {
            if step.is_multiple_of(256) {
                fit_options.check_deadline()?;
            }
            if self.cached_value_count > MAX_CACHED_VALUES {
                self.kernel_cache = vec![Vec::new(); self.kernel_cache.len()];
                self.cached_value_count = 0;
            }
            let (_, max_negated_gradient) = self.find_max_gain(
                |gradient, _, can_decrease, _| if can_decrease { -gradient } else { f32::MIN },
                None,
            );
            let (up_row, max_gradient) = self.find_max_gain(
                |gradient, can_increase, _, _| if can_increase { gradient } else { f32::MIN },
                None,
            );
            offset = (max_gradient - max_negated_gradient) / 2.0;
            if max_gradient + max_negated_gradient < TOLERANCE {
                break;
            }
            self.cache_kernel_row(up_row);
            let curvature = |kernel: f32| (2.0 - 2.0 * kernel).max(1e-7);
            let gain = |gradient: f32, _, can_decrease: bool, kernel| {
                if can_decrease & (gradient < max_gradient) {
                    (max_gradient - gradient).powi(2) / curvature(kernel)
                } else {
                    f32::MIN
                }
            };
            let (down_row, _) = self.find_max_gain(gain, Some(up_row));
            self.cache_kernel_row(down_row);
            let Self {
                weights, lower_bounds, upper_bounds, gradients, kernel_cache: kernel, ..
            } = self;
            let unconstrained_step =
                (max_gradient - gradients[down_row]) / curvature(kernel[up_row][down_row]);
            let up_slack = upper_bounds[up_row] - weights[up_row];
            let down_slack = weights[down_row] - lower_bounds[down_row];
            let change = unconstrained_step.min(up_slack).min(down_slack);
            weights[up_row] =
                if change == up_slack { upper_bounds[up_row] } else { weights[up_row] + change };
            weights[down_row] = if change == down_slack {
                lower_bounds[down_row]
            } else {
                weights[down_row] - change
            };
            for (gradient, (up_kernel, down_kernel)) in
                gradients.iter_mut().zip(kernel[up_row].iter().zip(&kernel[down_row]))
            {
                *gradient -= change * (up_kernel - down_kernel);
            }
        }
        Ok(offset)
    }

    /// Sets `gains` to `gain(gradient, can_increase, can_decrease, kernel value with other)` for
    /// each row. Returns the index and value of the first maximum.
    fn find_max_gain(
        &mut self,
        gain: impl Fn(f32, bool, bool, f32) -> f32,
        other: Option<usize>,
    ) -> (usize, f32) {
        let Self {
            weights,
            lower_bounds,
            upper_bounds,
            gradients,
            gains,
            kernel_cache: kernel,
            ..
        } = self;
        let size = gains.len();
        let kernel = other.map_or(&*gradients, |row| &kernel[row]);
        let weights = &weights[..size];
        let lower_bounds = &lower_bounds[..size];
        let upper_bounds = &upper_bounds[..size];
        let gradients = &gradients[..size];
        let kernel = &kernel[..size];
        run_vectorized(
            #[inline(always)]
            || {
                for (row, out) in gains.iter_mut().enumerate() {
                    *out = gain(
                        gradients[row],
                        weights[row] < upper_bounds[row],
                        weights[row] > lower_bounds[row],
                        kernel[row],
                    );
                }
                let vectors = gains.as_chunks::<SIMD_LANES>().0;
                let mut lane_maxima = [f32::MIN; SIMD_LANES];
                for vector in vectors {
                    for (max_gain, &gain) in lane_maxima.iter_mut().zip(vector) {
                        *max_gain = if gain > *max_gain { gain } else { *max_gain };
                    }
                }
                let max_gain = lane_maxima.into_iter().fold(f32::MIN, f32::max);
                let chunk_start =
                    vectors.iter().position(|vector| vector.contains(&max_gain)).unwrap_or(0)
                        * SIMD_LANES;
                (
                    chunk_start
                        + gains[chunk_start..]
                            .iter()
                            .position(|&gain| gain == max_gain)
                            .unwrap_or(0),
                    max_gain,
                )
            },
        )
    }

    /// If `row` is not cached, computes the `KERNEL_BATCH_ROWS` uncached kernel rows of highest
    /// gain. `row` must be the last result of `find_max_gain`, so that it is among them.
    fn cache_kernel_row(&mut self, row: usize) {
        if !self.kernel_cache[row].is_empty() {
            return;
        }
        let mut missing_rows: Vec<_> =
            (0..self.kernel_cache.len()).filter(|&row| self.kernel_cache[row].is_empty()).collect();
        let compare_by_gain = |row: &usize, other: &usize| {
            self.gains[*other].total_cmp(&self.gains[*row]).then(row.cmp(other))
        };
        if missing_rows.len() > KERNEL_BATCH_ROWS {
            missing_rows.select_nth_unstable_by(KERNEL_BATCH_ROWS, compare_by_gain);
            missing_rows.truncate(KERNEL_BATCH_ROWS);
        }
        let dot_products =
            multiply_matrices(select_rows(self.x.view(), &missing_rows).view(), self.x.t());
        for (&row, dot_products) in missing_rows.iter().zip(dot_products.rows()) {
            let mut kernel =
                (&dot_products - &self.half_squared_norms - self.half_squared_norms[row])
                    .into_raw_vec_and_offset()
                    .0;
            Exp {}.map_mut(&mut kernel);
            kernel.resize(self.gains.len(), 0.0);
            self.kernel_cache[row] = kernel;
        }
        self.cached_value_count += dot_products.len();
    }
}
