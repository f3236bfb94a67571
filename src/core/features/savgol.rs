//! The Savitzky-Golay filter. At each end it evaluates the polynomial fitted to the first or last
//! complete window, as SciPy does by default.

use ndarray::{Array1, Array2, ArrayView1, s};

use crate::error::{Result, bail, check_range};
use crate::limits;
use crate::units::to_f64;

/// Precomputed filter coefficients.
pub(crate) struct SavgolFilter {
    /// Row `i` maps the values of a window to the output at index `i` of that window.
    weights: Array2<f64>,
}

impl SavgolFilter {
    /// Creates a filter. Fails unless `window` is odd and at most `band_count`, and
    /// `derivative` <= `order` <= min(`window` - 1, `MAX_SAVGOL_ORDER`).
    pub(crate) fn new(
        window: usize,
        order: usize,
        derivative: usize,
        band_count: usize,
    ) -> Result<Self> {
        check_range("savgol's window", window, 1, band_count)?;
        if window.is_multiple_of(2) {
            bail!(
                InvalidRecipe,
                "savgol's window is {window}, which has no middle element",
                "use an odd number"
            );
        }
        check_range("savgol's order", order, 0, limits::MAX_SAVGOL_ORDER.min(window - 1))?;
        check_range("savgol's derivative", derivative, 0, order)?;

        // With polynomials that are orthonormal over the window, the least-squares fit is a sum of
        // projections. Row `k` of a basis element holds its `k`th derivative.
        let x = Array1::from_shape_fn(window, |i| to_f64(i) - to_f64(window / 2));
        let mut basis: Vec<Array2<f64>> = Vec::new();
        let mut weights = Array2::zeros((window, window));
        for _ in 0..=order {
            let mut next = Array2::zeros((derivative + 1, window));
            match basis.last() {
                None => next.row_mut(0).fill(1.0),
                Some(last) => {
                    next = last * &x;
                    for k in 1..=derivative {
                        next.row_mut(k).scaled_add(to_f64(k), &last.row(k - 1));
                    }
                }
            }
            for earlier_polynomial in &basis {
                let projection = next.row(0).dot(&earlier_polynomial.row(0));
                next.scaled_add(-projection, earlier_polynomial);
            }
            next /= next.row(0).dot(&next.row(0)).sqrt();
            for (mut row, &coefficient) in weights.rows_mut().into_iter().zip(next.row(derivative))
            {
                row.scaled_add(coefficient, &next.row(0));
            }
            basis.push(next);
        }
        Ok(Self { weights })
    }

    /// Writes the filtered `x` to `output`, which must be empty.
    pub(crate) fn apply(&self, x: &[f64], output: &mut Vec<f64>) {
        let window = self.weights.nrows();
        let half = window / 2;
        let first = &x[..window];
        let last = &x[x.len() - window..];
        let evaluate =
            |index: usize, values: &[f64]| self.weights.row(index).dot(&ArrayView1::from(values));
        output.extend((0..half).map(|index| evaluate(index, first)));
        output.resize(x.len() - half, 0.0);
        for (shift, weight) in self.weights.slice(s![half, ..]).iter().enumerate() {
            for (sum, value) in output[half..].iter_mut().zip(&x[shift..]) {
                *sum += weight * value;
            }
        }
        output.extend((half + 1..window).map(|index| evaluate(index, last)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::sample_uniform;

    /// Evaluates a derivative of the polynomial with ascending `coefficients`, by the power rule.
    fn evaluate_derivative(coefficients: &[f64], derivative: usize, x: f64) -> f64 {
        let terms = coefficients.iter().enumerate().skip(derivative).map(|(power, coefficient)| {
            let factor: f64 = (power - derivative + 1..=power).map(to_f64).product();
            coefficient * factor * x.powi(az::cast(power - derivative))
        });
        terms.sum()
    }

    #[test]
    fn polynomials_and_their_derivatives_are_exact_up_to_both_ends() {
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let window = 2 * rng.usize(..12) + 1;
            let order = rng.usize(..window.min(limits::MAX_SAVGOL_ORDER + 1));
            let derivative = rng.usize(..=order.min(3));
            let band_count = window + rng.usize(..20);
            let coefficients: Vec<_> =
                (0..=order).map(|_| sample_uniform(&mut rng, -1.0..1.0)).collect();
            let spacing = 2.0 / to_f64(band_count);
            let evaluate_band = |band: usize, derivative: usize| {
                evaluate_derivative(&coefficients, derivative, to_f64(band) * spacing - 1.0)
            };
            let input: Vec<_> = (0..band_count).map(|band| evaluate_band(band, 0)).collect();
            let mut output = Vec::new();
            SavgolFilter::new(window, order, derivative, band_count)
                .unwrap()
                .apply(&input, &mut output);
            assert_eq!(output.len(), band_count, "seed {seed}");
            for (band, value) in output.iter().enumerate() {
                let error =
                    value / spacing.powi(az::cast(derivative)) - evaluate_band(band, derivative);
                assert!(error.abs() < 1e-6, "seed {seed}, band {band}: {error}");
            }
        }
    }

    /// An interpolating filter also reproduces polynomials, so this checks the least-squares fit.
    #[test]
    fn impulse_response_has_the_quadratic_five_point_coefficients() {
        let mut impulse = [0.0; 11];
        impulse[5] = 35.0;
        let mut output = Vec::new();
        SavgolFilter::new(5, 2, 0, impulse.len()).unwrap().apply(&impulse, &mut output);
        for (value, expected) in output[3..8].iter().zip([-3.0, 12.0, 17.0, 12.0, -3.0]) {
            assert!((value - expected).abs() < 1e-9, "{output:?}");
        }
    }
}
