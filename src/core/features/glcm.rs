//! Haralick features of a grey-level co-occurrence matrix: at distance 1, symmetric, and only of
//! pairs with both pixels inside the kernel.

use std::sync::LazyLock;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::{ArrayView1, ArrayView2};

use crate::simd::run_vectorized;
use crate::units::to_f64;

/// The number of grey levels.
pub(crate) const LEVEL_COUNT: usize = 32;
/// The level that marks a pixel outside the kernel.
pub const BACKGROUND_LEVEL: u8 = 32;
/// After this many squarings, the error from nearly equal eigenvalues is under 1e-4.
const MAX_SQUARINGS: usize = 14;

type LevelMatrix = [[f32; LEVEL_COUNT]; LEVEL_COUNT];

/// n ln n, for the counts that occur in a typical kernel.
static N_LOG_N_TABLE: LazyLock<Vec<f64>> =
    LazyLock::new(|| (0..1_024).map(compute_n_log_n).collect());
/// 1 / (1 + d^2), for d from -31 to 31.
static HOMOGENEITY_WEIGHTS: LazyLock<Vec<f32>> = LazyLock::new(|| {
    (-31_i8..32).map(|difference| (1.0 + f32::from(difference).powi(2)).recip()).collect()
});

fn compute_n_log_n(count: u32) -> f64 {
    f64::from(count) * f64::from(count.max(1)).ln()
}

/// Computes, for 0, 45, 90 and 135 degrees: entropy, homogeneity, energy, correlation, the first
/// information measure of correlation, and the maximal correlation coefficient.
pub fn compute_features(image: ArrayView2<'_, u8>) -> [[f32; 6]; 4] {
    let sample_count = image.ncols();
    let image = image.as_standard_layout();
    let mut rows = image.as_slice().expect("standard layout").chunks_exact(sample_count).peekable();
    let mut counts_by_angle = [[[0_u32; LEVEL_COUNT + 1]; LEVEL_COUNT + 1]; 4];
    while let Some(row) = rows.next() {
        let next_row = rows.peek().copied().unwrap_or_default();
        for (x, &level) in row.iter().enumerate().filter(|&(_, &level)| level < BACKGROUND_LEVEL) {
            let neighbours = [
                row.get(x + 1),
                next_row.get(x + 1),
                next_row.get(x),
                next_row.get(x.wrapping_sub(1)),
            ];
            for (counts, other) in counts_by_angle.iter_mut().zip(neighbours) {
                counts[usize::from(level)]
                    [usize::from(other.copied().unwrap_or(BACKGROUND_LEVEL))] += 1;
            }
        }
    }
    counts_by_angle.each_ref().map(|counts| {
        run_vectorized(
            #[inline(always)]
            || compute_angle_features(counts),
        )
    })
}

#[inline(always)]
fn compute_angle_features(counts: &[[u32; LEVEL_COUNT + 1]; LEVEL_COUNT + 1]) -> [f32; 6] {
    let n_log_n_table = N_LOG_N_TABLE.as_slice();
    let homogeneity_weights = HOMOGENEITY_WEIGHTS.as_slice();
    let n_log_n = |count: u32| {
        n_log_n_table.get(count as usize).copied().unwrap_or_else(|| compute_n_log_n(count))
    };
    let mut matrix: LevelMatrix = [[0.0; LEVEL_COUNT]; LEVEL_COUNT];
    let mut marginals = [0_u32; LEVEL_COUNT];
    let mut joint_n_log_n = 0.0;
    let mut homogeneity_sum = 0.0;
    let mut square_sum = 0.0;
    let mut product_sum = 0.0;
    for (i, row) in matrix.iter_mut().enumerate() {
        let symmetric_counts: [u32; LEVEL_COUNT] =
            std::array::from_fn(|j| counts[i][j] + counts[j][i]);
        marginals[i] = symmetric_counts.iter().sum();
        if marginals[i] == 0 {
            continue;
        }
        *row = symmetric_counts.map(az::cast);
        let dot = |other: &[f32]| f64::from(ArrayView1::from(&*row).dot(&ArrayView1::from(other)));
        joint_n_log_n += n_log_n(symmetric_counts[i])
            + 2.0 * symmetric_counts[..i].iter().map(|&count| n_log_n(count)).sum::<f64>();
        homogeneity_sum += dot(&homogeneity_weights[LEVEL_COUNT - 1 - i..][..LEVEL_COUNT]);
        square_sum += dot(&*row);
        product_sum += to_f64(i)
            * to_f64(
                symmetric_counts
                    .iter()
                    .zip(0..)
                    .map(|(&count, j)| u64::from(count) * j)
                    .sum::<u64>(),
            );
    }
    let compute_moment = |power: i32| {
        marginals
            .iter()
            .zip(0..)
            .map(|(&n, i)| f64::from(n) * f64::from(i).powi(power))
            .sum::<f64>()
    };
    let total = compute_moment(0);
    let level_count = marginals.iter().filter(|&&count| count > 0).count();
    if level_count < 2 {
        // A constant image has a correlation of 1, as in scikit-image.
        return [0.0, 1.0, 1.0, 1.0, 0.0, 0.0];
    }
    let entropy = total.ln() - joint_n_log_n / total;
    let marginal_entropy =
        total.ln() - marginals.iter().map(|&count| n_log_n(count)).sum::<f64>() / total;
    let mean_squared = (compute_moment(1) / total).powi(2);
    let correlation =
        (product_sum / total - mean_squared) / (compute_moment(2) / total - mean_squared);
    let information = (entropy - 2.0 * marginal_entropy) / marginal_entropy;
    let maximal =
        compute_maximal_correlation(&mut matrix, marginals.map(az::cast), az::cast(total));
    [entropy, homogeneity_sum / total, square_sum.sqrt() / total, correlation, information, maximal]
        .map(az::cast)
}

/// Computes the spectral radius of p(i,j) / sqrt(p(i) p(j)) with its first eigenvector removed.
/// Taking the norms of repeated squares is several times faster than an eigendecomposition.
#[inline(always)]
fn compute_maximal_correlation(
    matrix: &mut LevelMatrix,
    marginals: [f32; LEVEL_COUNT],
    total: f32,
) -> f64 {
    let roots = marginals.map(f32::sqrt);
    let inverses = roots.map(|root| if root > 0.0 { root.recip() } else { 0.0 });
    for (i, row) in matrix.iter_mut().enumerate() {
        for (j, cell) in row.iter_mut().enumerate() {
            *cell = *cell * inverses[i] * inverses[j] - roots[i] / total * roots[j];
        }
    }
    let mut source = matrix.as_flattened_mut();
    let mut target = &mut [0.0; LEVEL_COUNT * LEVEL_COUNT][..];
    let mut radius = 1.0;
    let mut exponent = 1.0;
    for squaring in 0..=MAX_SQUARINGS {
        let squared_norm = ArrayView1::from(&*source).dot(&ArrayView1::from(&*source));
        if squared_norm < 1e-12 {
            return 0.0;
        }
        radius *= f64::from(squared_norm).powf(exponent / 2.0);
        // The square of a matrix of norm 1 has norm 1 only if there is one nonzero eigenvalue.
        if squaring > 0 && squared_norm > 0.99 {
            break;
        }
        let square = MatRef::from_column_major_slice(source, LEVEL_COUNT, LEVEL_COUNT);
        let output = MatMut::from_column_major_slice_mut(target, LEVEL_COUNT, LEVEL_COUNT);
        matmul(output, Accum::Replace, square, square, squared_norm.recip(), Par::Seq);
        std::mem::swap(&mut source, &mut target);
        exponent /= 2.0;
    }
    radius
}
