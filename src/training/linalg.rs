//! Linear algebra on `ndarray` arrays, using `faer`'s products and factorisations.

use std::ops::RangeInclusive;

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::solvers::{Llt, Solve};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::traits::RealField;
use faer::{Accum, MatMut, MatRef, Par, Side};
use ndarray::{Array1, Array2, ArrayView2, Axis, LinalgScalar, Zip, s};
use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::units::to_f64;

/// An eigenvalue below this fraction of the largest is treated as rounding error.
const MIN_RELATIVE_VARIANCE: f64 = 1e-13;
const BLOCK_ROWS: usize = 256;

/// Borrows `a` as a `faer` matrix. `a` must be contiguous, in row-major or column-major order.
fn as_faer_matrix<T>(a: ArrayView2<'_, T>) -> MatRef<'_, T> {
    let (row_count, column_count) = a.dim();
    let is_row_major = a.is_standard_layout();
    // An empty slice of an array keeps strides that `ndarray` does not regard as contiguous.
    let values =
        if a.is_empty() { &[] } else { a.to_slice_memory_order().expect("matrices are dense") };
    if is_row_major {
        MatRef::from_row_major_slice(values, row_count, column_count)
    } else {
        MatRef::from_column_major_slice(values, row_count, column_count)
    }
}

fn as_faer_matrix_mut<T>(a: &mut Array2<T>) -> MatMut<'_, T> {
    let (row_count, column_count) = a.dim();
    MatMut::from_row_major_slice_mut(
        a.as_slice_mut().expect("a new array is dense"),
        row_count,
        column_count,
    )
}

/// Returns the matrix product `a * b`. Both must be contiguous.
pub(crate) fn multiply_matrices<T: RealField + LinalgScalar>(
    a: ArrayView2<'_, T>,
    b: ArrayView2<'_, T>,
) -> Array2<T> {
    let mut result = Array2::zeros((a.nrows(), b.ncols()));
    matmul(
        as_faer_matrix_mut(&mut result),
        Accum::Replace,
        as_faer_matrix(a),
        as_faer_matrix(b),
        T::one(),
        Par::Seq,
    );
    result
}

/// Returns the Gram matrix `x^T * x`.
pub(crate) fn compute_gram(x: ArrayView2<'_, f64>) -> Array2<f64> {
    let mut result = Array2::zeros((x.ncols(), x.ncols()));
    add_lower_gram(&mut result, x);
    mirror_lower_triangle(result)
}

/// Returns `x^T * x * column`, without forming the Gram matrix.
pub(crate) fn multiply_by_gram(x: ArrayView2<'_, f64>, column: ArrayView2<'_, f64>) -> Array2<f64> {
    multiply_matrices(x.t(), multiply_matrices(x, column).view())
}

fn add_lower_gram(result: &mut Array2<f64>, x: ArrayView2<'_, f64>) {
    let triangular_block = BlockStructure::TriangularLower;
    let full_block = BlockStructure::Rectangular;
    let left = as_faer_matrix(x).transpose();
    let right = as_faer_matrix(x);
    triangular::matmul(
        as_faer_matrix_mut(result),
        triangular_block,
        Accum::Add,
        left,
        full_block,
        right,
        full_block,
        1.0,
        Par::Seq,
    );
}

fn mirror_lower_triangle(mut lower: Array2<f64>) -> Array2<f64> {
    for row in 1..lower.ncols() {
        for column in 0..row {
            lower[[column, row]] = lower[[row, column]];
        }
    }
    lower
}

/// Sufficient statistics for a linear regression of `y` on `x`.
pub(crate) struct Moments {
    /// Column means of `x`.
    pub mean: Array1<f64>,
    /// `(x - mean)^T * (x - mean)`.
    pub gram: Array2<f64>,
    /// `(x - mean)^T * y`.
    pub cross: Array2<f64>,
}

impl Moments {
    /// Computes the moments, centring `BLOCK_ROWS` rows at a time to stay in the CPU cache.
    pub(crate) fn compute<T: Copy + Into<f64>>(
        x: ArrayView2<'_, T>,
        y: ArrayView2<'_, f64>,
    ) -> Self {
        let feature_count = x.ncols();
        let width = x.ncols() + y.ncols();
        let mut mean = Array1::zeros(feature_count);
        x.rows()
            .into_iter()
            .for_each(|row| mean.zip_mut_with(&row, |sum, &value| *sum += value.into()));
        mean /= to_f64(x.nrows());
        let mut joint_gram = Array2::zeros((width, width));
        let mut block = Array2::zeros((BLOCK_ROWS.min(x.nrows()), width));
        for (x, y) in
            x.axis_chunks_iter(Axis(0), BLOCK_ROWS).zip(y.axis_chunks_iter(Axis(0), BLOCK_ROWS))
        {
            let mut block = block.slice_mut(s![..x.nrows(), ..]);
            Zip::from(block.slice_mut(s![.., ..feature_count]))
                .and(x)
                .and_broadcast(&mean)
                .for_each(|centred, &value, mean| *centred = value.into() - mean);
            block.slice_mut(s![.., feature_count..]).assign(&y);
            add_lower_gram(&mut joint_gram, block.view());
        }
        let joint_gram = mirror_lower_triangle(joint_gram);
        let extract_block = |columns| {
            joint_gram
                .slice(s![..feature_count, ..])
                .slice_axis(Axis(1), columns)
                .as_standard_layout()
                .into_owned()
        };
        Self {
            mean,
            gram: extract_block((..feature_count).into()),
            cross: extract_block((feature_count..).into()),
        }
    }
}

/// Returns the mean of each column of `x`.
pub(crate) fn compute_column_means(x: ArrayView2<'_, f64>) -> Array1<f64> {
    x.sum_axis(Axis(0)) / to_f64(x.nrows())
}

/// Returns `x` with its column means subtracted, and those means.
pub(crate) fn centre_columns(x: ArrayView2<'_, f64>) -> (Array2<f64>, Array1<f64>) {
    let mean = compute_column_means(x);
    (&x - &mean, mean)
}

/// Returns `x` with its column means subtracted.
pub(crate) fn subtract_column_means(x: ArrayView2<'_, f64>) -> Array2<f64> {
    &x - &compute_column_means(x)
}

/// Returns the sum of squares of each column of `x`.
pub(crate) fn sum_column_squares(x: ArrayView2<'_, f64>) -> Array1<f64> {
    let mut squares = Array1::zeros(x.ncols());
    for row in x.rows() {
        squares.zip_mut_with(&row, |sum, value| *sum += value * value);
    }
    squares
}

/// Returns the eigenvalues of `symmetric` in descending order, and the eigenvectors as rows.
pub(crate) fn compute_eigenpairs(
    symmetric: ArrayView2<'_, f64>,
) -> Result<(Array1<f64>, Array2<f64>)> {
    let decomposition = as_faer_matrix(symmetric)
        .self_adjoint_eigen(Side::Lower)
        .map_err(|_| make_ill_conditioned_error())?;
    let size = symmetric.nrows();
    let values = decomposition.S();
    let vectors = decomposition.U();
    Ok((
        Array1::from_shape_fn(size, |rank| values[size - 1 - rank]),
        Array2::from_shape_fn((size, size), |(rank, index)| vectors[(index, size - 1 - rank)]),
    ))
}

/// Principal components, in descending order of variance.
#[derive(Clone)]
pub(crate) struct PrincipalComponents {
    /// Sample variance along each component.
    pub variances: Array1<f64>,
    /// Components x features. Each row has unit norm, and its largest-magnitude entry is positive.
    pub components: Array2<f64>,
}

impl PrincipalComponents {
    /// Computes up to `max_components` components of `centred`, omitting those of zero variance.
    pub(crate) fn fit(centred: ArrayView2<'_, f64>, max_components: usize) -> Result<Self> {
        // `x^T * x` and `x * x^T` have the same non-zero eigenvalues, so decompose the smaller.
        let is_wide = centred.nrows() < centred.ncols();
        let (values, vectors) =
            compute_eigenpairs(compute_gram(if is_wide { centred.t() } else { centred }).view())?;
        let component_count = values
            .iter()
            .take(max_components)
            .take_while(|&&value| value > MIN_RELATIVE_VARIANCE * values[0])
            .count();
        let vectors = vectors.slice(s![..component_count, ..]);
        let mut components =
            if is_wide { multiply_matrices(vectors, centred) } else { vectors.to_owned() };
        for mut component in components.rows_mut() {
            let largest = component.iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs()));
            component /= component.dot(&component).sqrt().copysign(largest.unwrap_or(1.0));
        }
        let variances = &values.slice(s![..component_count]) / to_f64(centred.nrows().max(2) - 1);
        Ok(Self { variances, components })
    }
}

/// The factors of `a = q * r`.
pub(crate) struct ThinQr {
    /// Orthonormal columns, with the shape of `a`.
    pub q: Array2<f64>,
    /// Square and upper triangular.
    pub r: Array2<f64>,
}

/// Factorises `a`, which must have at least as many rows as columns, and may have any rank.
pub(crate) fn compute_thin_qr(a: ArrayView2<'_, f64>) -> ThinQr {
    let factors = as_faer_matrix(a).qr();
    let to_array =
        |matrix: MatRef<'_, f64>| Array2::from_shape_fn(matrix.shape(), |index| matrix[index]);
    ThinQr { q: to_array(factors.compute_thin_Q().as_ref()), r: to_array(factors.thin_R()) }
}

fn factorise_cholesky(positive_definite: ArrayView2<'_, f64>) -> Result<Llt<f64>> {
    as_faer_matrix(positive_definite)
        .llt(Side::Lower)
        .map_err(|source| make_ill_conditioned_error().with_source(source))
}

/// Returns the lower-triangular `w` such that `w * positive_definite * w^T = I`.
/// `w^T * w` is then the inverse of `positive_definite`.
pub(crate) fn compute_whitening_matrix(
    positive_definite: ArrayView2<'_, f64>,
) -> Result<Array2<f64>> {
    let factor = factorise_cholesky(positive_definite)?;
    let mut inverse = Array2::zeros(positive_definite.dim());
    invert_lower_triangular(as_faer_matrix_mut(&mut inverse), factor.L(), Par::Seq);
    Ok(inverse)
}

/// Solves `positive_definite * x = right_hand_side` by Cholesky factorisation.
pub(crate) fn solve_positive_definite(
    positive_definite: ArrayView2<'_, f64>,
    right_hand_side: ArrayView2<'_, f64>,
) -> Result<Array2<f64>> {
    let factor = factorise_cholesky(positive_definite)?;
    let solution = factor.solve(as_faer_matrix(right_hand_side));
    Ok(Array2::from_shape_fn(right_hand_side.dim(), |index| solution[index]))
}

/// Adds `amount` to each diagonal element of `square`.
pub(crate) fn add_to_diagonal(square: &mut Array2<f64>, amount: f64) {
    square.diag_mut().mapv_inplace(|value| value + amount);
}

/// Copies the columns of `x` at `indices` into a row-major array.
pub(crate) fn select_columns<T: Copy>(x: ArrayView2<'_, T>, indices: &[usize]) -> Array2<T> {
    Array2::from_shape_fn((x.nrows(), indices.len()), |(row, column)| x[[row, indices[column]]])
}

/// Copies the rows of `x` at `indices` into a row-major array. Each row must be contiguous.
pub(crate) fn select_rows<T: Copy>(x: ArrayView2<'_, T>, indices: &[usize]) -> Array2<T> {
    let mut values = Vec::with_capacity(indices.len() * x.ncols());
    for &row in indices {
        values.extend_from_slice(x.row(row).to_slice().expect("rows are dense"));
    }
    Array2::from_shape_vec((indices.len(), x.ncols()), values).expect("whole rows were copied")
}

/// Copies the elements of `x` in `rows` and `columns` into a row-major array.
pub(crate) fn select_submatrix<T: Copy>(
    x: ArrayView2<'_, T>,
    rows: &[usize],
    columns: &[usize],
) -> Array2<T> {
    let mut values = Vec::with_capacity(rows.len() * columns.len());
    for &row in rows {
        let row = x.row(row);
        values.extend(columns.iter().map(|&column| row[column]));
    }
    Array2::from_shape_vec((rows.len(), columns.len()), values).expect("every row has each column")
}

/// Converts `x` to one `Vec` per row.
pub(crate) fn to_nested_vec(x: ArrayView2<'_, f64>) -> Vec<Vec<f64>> {
    x.rows().into_iter().map(|row| row.to_vec()).collect()
}

/// Returns the indices of `values` in descending order of value. The sort is stable.
pub(crate) fn argsort_descending(values: &[f64]) -> Vec<usize> {
    let mut order: Vec<_> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    order
}

/// Returns the minimum and maximum of `values`, ignoring NaN. The range is empty if there are none.
pub(crate) fn find_value_range(values: impl IntoIterator<Item = f64>) -> RangeInclusive<f64> {
    let (min, max) = values
        .into_iter()
        .fold((f64::MAX, f64::MIN), |(min, max), value| (min.min(value), max.max(value)));
    min..=max
}

/// Returns the index of the first maximum, or 0 if `values` is empty.
pub(crate) fn argmax(values: impl IntoIterator<Item = f64>) -> usize {
    let mut best_index = 0;
    let mut best_value = f64::NEG_INFINITY;
    for (index, value) in values.into_iter().enumerate() {
        if value > best_value {
            best_index = index;
            best_value = value;
        }
    }
    best_index
}

fn make_ill_conditioned_error() -> Error {
    Error::new(
        ErrorKind::Training,
        "the spectra have too little variance to fit this method",
        "check that the rows are spectra and are not all identical",
    )
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use ndarray::array;

    use super::*;

    fn build_random_matrix(rng: &mut Rng, row_count: usize, column_count: usize) -> Array2<f64> {
        Array2::from_shape_simple_fn((row_count, column_count), || rng.f64() - 0.5)
    }

    #[track_caller]
    fn assert_close(actual: &Array2<f64>, expected: &Array2<f64>, seed: u64) {
        assert_eq!(actual.dim(), expected.dim(), "seed {seed}");
        assert!(
            (actual - expected).iter().all(|error| error.abs() < 1e-9),
            "seed {seed}: expected {expected}, found {actual}"
        );
    }

    #[test]
    fn products_match_ndarray_in_both_memory_orders() {
        for seed in 0..10 {
            let mut rng = Rng::with_seed(seed);
            let [row_count, inner_count, column_count] = [(); 3].map(|()| rng.usize(1..9));
            let a = build_random_matrix(&mut rng, row_count, inner_count);
            let b = build_random_matrix(&mut rng, inner_count, column_count);
            assert_close(&multiply_matrices(a.view(), b.view()), &a.dot(&b), seed);
            assert_close(&multiply_matrices(b.t(), a.t()), &b.t().dot(&a.t()), seed);
            assert_close(&compute_gram(a.view()), &a.t().dot(&a), seed);
        }
    }

    #[test]
    fn moments_match_their_definition_across_block_boundaries() {
        for (seed, row_count) in (0..).zip([3, BLOCK_ROWS, 2 * BLOCK_ROWS + 1]) {
            let mut rng = Rng::with_seed(seed);
            let x = build_random_matrix(&mut rng, row_count, 4) + 3.0;
            let y = build_random_matrix(&mut rng, row_count, 2);
            let centred = &x - x.mean_axis(Axis(0)).unwrap();
            let moments = Moments::compute(x.view(), y.view());
            assert_close(&moments.gram, &centred.t().dot(&centred), seed);
            assert_close(&moments.cross, &centred.t().dot(&y), seed);
        }
    }

    #[test]
    fn cholesky_solves_and_whitens() {
        for seed in 0..10 {
            let mut rng = Rng::with_seed(seed);
            let x = build_random_matrix(&mut rng, 12, 5);
            let matrix = x.t().dot(&x);
            let expected = build_random_matrix(&mut rng, 5, 2);
            let solution =
                solve_positive_definite(matrix.view(), matrix.dot(&expected).view()).unwrap();
            assert_close(&solution, &expected, seed);
            let whitening = compute_whitening_matrix(matrix.view()).unwrap();
            assert_close(&whitening.dot(&matrix).dot(&whitening.t()), &Array2::eye(5), seed);
        }
    }

    #[test]
    fn an_indefinite_matrix_is_a_training_error() {
        let error = compute_whitening_matrix(array![[1.0, 2.0], [2.0, 1.0]].view()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Training);
    }

    #[test]
    fn principal_components_diagonalise_the_covariance_of_tall_and_wide_data() {
        // Centring removes one degree of freedom, so 4 rows have rank 3.
        for (seed, (row_count, column_count, rank)) in (0..).zip([(20, 5, 5), (4, 9, 3)]) {
            let x = build_random_matrix(&mut Rng::with_seed(seed), row_count, column_count);
            let x = subtract_column_means(x.view());
            let PrincipalComponents { variances, components } =
                PrincipalComponents::fit(x.view(), usize::MAX).unwrap();
            assert_close(&components.dot(&components.t()), &Array2::eye(rank), seed);
            let covariance = x.t().dot(&x) / to_f64(row_count - 1);
            let reconstructed = components.t().dot(&Array2::from_diag(&variances)).dot(&components);
            assert_close(&reconstructed, &covariance, seed);
            assert!(variances.iter().is_sorted_by(|a, b| a >= b), "seed {seed}");
            for component in components.rows() {
                let range = find_value_range(component.iter().copied());
                assert!(*range.end() >= -range.start(), "seed {seed}: the sign of {component}");
            }
        }
    }

    #[test]
    fn tall_and_wide_data_can_have_zero_principal_components() {
        for (row_count, column_count) in [(1, 2), (4, 9), (9, 4)] {
            let x = build_random_matrix(&mut Rng::with_seed(0), row_count, column_count);
            for (x, max_components) in [(x.clone(), 0), (0.0 * x, 2)] {
                let fitted = PrincipalComponents::fit(x.view(), max_components).unwrap();
                let scores = multiply_matrices(x.view(), fitted.components.t());
                assert_eq!(scores.dim(), (row_count, 0));
            }
        }
    }

    #[test]
    fn a_submatrix_follows_the_order_of_its_indices() {
        let x = array![[1, 2, 3], [4, 5, 6]];
        assert_eq!(select_submatrix(x.view(), &[1, 0, 1], &[2, 0]), array![[6, 4], [3, 1], [6, 4]]);
        assert_eq!(select_submatrix(x.view(), &[], &[2]).dim(), (0, 1));
    }

    #[test]
    fn ties_favour_the_lowest_index() {
        assert_eq!(argmax([f64::NAN, 1.0, 3.0, 3.0]), 2);
        assert_eq!(argmax([]), 0);
        assert_eq!(argsort_descending(&[1.0, 3.0, 1.0, 3.0]), [1, 3, 0, 2]);
    }

    #[test]
    fn a_value_range_ignores_nan() {
        assert_eq!(find_value_range([2.0, f64::NAN, -1.0]), -1.0..=2.0);
        assert!(find_value_range([]).is_empty());
    }
}
