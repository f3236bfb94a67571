//! Linear algebra for wide data, where a features x features matrix would dominate the cost.

use std::cell::OnceCell;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::linalg::{
    compute_gram, compute_thin_qr, multiply_matrices, select_rows, select_submatrix,
};

/// Up to this feature count, a features x features matrix takes at most 8 MiB.
pub(crate) const MAX_NARROW_FEATURES: usize = 1_024;

/// Returns whether `x`, as rows x features, is cheaper to process without its Gram matrix.
pub(crate) fn is_wide(x: ArrayView2<'_, f64>) -> bool {
    x.ncols() > MAX_NARROW_FEATURES.max(2 * x.nrows())
}

/// Maps coordinates in an orthonormal basis of a matrix's rows back to features.
///
/// The weights of a linear model with an isotropic penalty lie in the span of the centred rows, so
/// fitting it to their coordinates gives the same model.
pub(crate) struct RowSpace {
    /// Features x coordinates. `None` if the coordinates are the features.
    basis: Option<Array2<f64>>,
}

impl RowSpace {
    /// The identity: the coordinates are the features.
    pub(crate) const FEATURES: Self = Self { basis: None };

    /// Replaces `x` by its rows x rows coordinates if it is wide, and otherwise leaves it unchanged.
    pub(crate) fn reduce(x: &mut Array2<f64>) -> Self {
        if !is_wide(x.view()) {
            return Self::FEATURES;
        }
        let factors = compute_thin_qr(x.t());
        *x = factors.r.t().as_standard_layout().into_owned();
        Self { basis: Some(factors.q) }
    }

    /// Converts `weights` from coordinates x outputs to features x outputs.
    pub(crate) fn expand_weights(&self, weights: Array2<f64>) -> Array2<f64> {
        match &self.basis {
            Some(basis) => multiply_matrices(basis.view(), weights.view()),
            None => weights,
        }
    }
}

/// The Gram matrix `x^T * x`.
pub(crate) enum GramMatrix {
    /// All elements, as features x features.
    Dense(Array2<f64>),
    /// Elements are computed on demand.
    Lazy {
        /// `x^T`, as features x rows.
        transposed: Array2<f64>,
        /// The rows of the Gram matrix that have been requested.
        cached_rows: Vec<OnceCell<Array1<f64>>>,
    },
}

impl GramMatrix {
    /// Creates the Gram matrix of `x`. It is dense unless `x` is wide.
    pub(crate) fn new(x: ArrayView2<'_, f64>) -> Self {
        if !is_wide(x) {
            return Self::Dense(compute_gram(x));
        }
        Self::Lazy {
            transposed: x.t().as_standard_layout().into_owned(),
            cached_rows: vec![OnceCell::new(); x.ncols()],
        }
    }

    /// Returns the squared norm of each feature.
    pub(crate) fn compute_diagonal(&self) -> Array1<f64> {
        match self {
            Self::Dense(gram) => gram.diag().to_owned(),
            Self::Lazy { transposed, .. } => transposed.map_axis(Axis(1), |row| row.dot(&row)),
        }
    }

    /// Returns the dot product of `feature` with each feature.
    pub(crate) fn get_row(&self, feature: usize) -> ArrayView1<'_, f64> {
        match self {
            Self::Dense(gram) => gram.row(feature),
            Self::Lazy { transposed, cached_rows } => {
                let compute_row = || {
                    let column = transposed.row(feature).insert_axis(Axis(1));
                    multiply_matrices(transposed.view(), column).remove_axis(Axis(1))
                };
                cached_rows[feature].get_or_init(compute_row).view()
            }
        }
    }

    /// Returns the Gram matrix of `features` alone.
    pub(crate) fn select_features(&self, features: &[usize]) -> Array2<f64> {
        match self {
            Self::Dense(gram) => select_submatrix(gram.view(), features, features),
            Self::Lazy { transposed, .. } => {
                compute_gram(select_rows(transposed.view(), features).t())
            }
        }
    }
}
