//! Computes the score as a function of band count and training row count, for the report.

use std::time::{Duration, Instant};

use seedsort_core::units::to_f64;
use seedsort_io::parallel::parallel_map;

use super::fold_trainer::FoldTrainer;
use super::method::Method;
use super::method_spec::MethodKind;
use super::metrics::compute_mean;
use super::models::Learner;
use super::nested_cv::{TrainingRun, divide_time_limit};
use super::samples::Samples;
use super::search::MAX_SEARCH_ROWS;
use super::select::Selector;
use super::split::{exclude_samples, subsample_stratified};
use super::training_set::FitOptions;

const BAND_COUNTS: [usize; 7] = [1, 2, 4, 8, 16, 32, 64];
const ROW_DIVISORS: [usize; 3] = [8, 4, 2];
/// The curves take at most the search's time limit, or this if it is longer.
const MIN_TIME_LIMIT: Duration = Duration::from_secs(4);

/// Accuracy or RMSE curves, averaged over the test sets.
pub(crate) struct ScoreCurves {
    /// The fast method used instead of the recipe's for `by_band_count`.
    pub proxy_method: Method,
    /// The score at each band count.
    pub by_band_count: Vec<CurvePoint>,
    /// The score at each training row count. Empty if the method trains a network, which is too slow.
    pub by_row_count: Vec<CurvePoint>,
}

/// The score of a method with a given number of bands or training rows.
#[derive(Clone, Copy)]
pub(crate) struct CurvePoint {
    /// The number of bands or training rows.
    pub count: f64,
    /// Accuracy or RMSE.
    pub score: f64,
}

/// The curves of one test set. A point is `None` if its fit failed or timed out.
struct TestSetCurves {
    by_band_count: Vec<Option<CurvePoint>>,
    by_row_count: Vec<Option<CurvePoint>>,
}

impl ScoreCurves {
    /// Computes both curves by refitting on each split of `training_run`.
    pub(crate) fn compute(samples: &Samples<'_>, training_run: &TrainingRun) -> Self {
        let method = &training_run.method;
        let seed = training_run.options.seed;
        let time_limit = training_run.options.time_limit.max(MIN_TIME_LIMIT);
        let curve_time_limit = divide_time_limit(time_limit, training_run.test_sets.len()) / 2;
        let proxy_model = if samples.classes().is_empty() {
            Learner::Pls.with_parameter(64)
        } else {
            Learner::Lda.with_parameter(1e-6)
        };
        let proxy_method = Method {
            preprocess: method.get_band_steps().to_vec(),
            select: Some(Selector::Spa.to_spec()),
            model: proxy_model,
        };
        let curves = parallel_map(&training_run.test_sets, |test_set| {
            TestSetCurves::compute(
                samples,
                &test_set.samples,
                method,
                &proxy_method,
                seed,
                curve_time_limit,
            )
        });
        let by_band_count = average_curves(&curves, |curves| &curves.by_band_count);
        let mut by_row_count = average_curves(&curves, |curves| &curves.by_row_count);
        if !by_row_count.is_empty() {
            let train_counts = training_run
                .test_sets
                .iter()
                .map(|test_set| to_f64(samples.sample_count() - test_set.samples.len()));
            by_row_count.push(CurvePoint {
                count: compute_mean(train_counts),
                score: training_run.predictions.compute_primary_metric(&samples.target),
            });
        }
        Self { proxy_method, by_band_count, by_row_count }
    }
}

impl TestSetCurves {
    fn compute(
        samples: &Samples<'_>,
        test_samples: &[usize],
        method: &Method,
        proxy_method: &Method,
        seed: u64,
        curve_time_limit: Duration,
    ) -> Self {
        let start_curve = || FitOptions { seed, deadline: Some(Instant::now() + curve_time_limit) };
        let all_samples: Vec<_> = (0..samples.sample_count()).collect();
        let train_samples = exclude_samples(&all_samples, test_samples);
        let subsample = |rows: &[usize], target_count| {
            subsample_stratified(samples, rows, target_count, &mut fastrand::Rng::with_seed(seed))
        };
        let test_samples = subsample(test_samples, MAX_SEARCH_ROWS);
        let create_trainer = |rows: &[usize]| FoldTrainer::new(samples, rows, &test_samples, None);
        let compute_point =
            |trainer: &mut FoldTrainer<'_>, method: &Method, count: usize, fit_options| {
                let predictions = trainer.fit(method, fit_options).ok()?.predictions;
                Some(CurvePoint {
                    count: to_f64(count),
                    score: predictions.compute_primary_metric(&samples.target),
                })
            };

        let mut trainer = create_trainer(&subsample(&train_samples, MAX_SEARCH_ROWS));
        let fit_options = start_curve();
        let mut by_band_count = Vec::new();
        for band_count in BAND_COUNTS {
            if band_count <= samples.wavelengths.len() && 3 * band_count < samples.sample_count() {
                let select = Some(Selector::Spa.with_parameter(band_count));
                let method = Method { select, ..proxy_method.clone() };
                by_band_count.push(compute_point(&mut trainer, &method, band_count, fit_options));
            }
        }

        let mut by_row_count = Vec::new();
        if !method.trains_networks() {
            let fit_options = start_curve();
            let max_row_count = train_samples.len().min(2 * MAX_SEARCH_ROWS);
            for divisor in ROW_DIVISORS {
                let rows = subsample(&train_samples, max_row_count / divisor);
                by_row_count.push(compute_point(
                    &mut create_trainer(&rows),
                    method,
                    rows.len(),
                    fit_options,
                ));
            }
        }
        Self { by_band_count, by_row_count }
    }
}

/// Averages one curve over the test sets, omitting a point that any of them lacks.
fn average_curves(
    test_sets: &[TestSetCurves],
    get_curve: fn(&TestSetCurves) -> &[Option<CurvePoint>],
) -> Vec<CurvePoint> {
    let average_point = |index: usize| {
        let points: Vec<_> =
            test_sets.iter().map(|curves| get_curve(curves)[index]).collect::<Option<_>>()?;
        Some(CurvePoint {
            count: compute_mean(points.iter().map(|point| point.count)),
            score: compute_mean(points.iter().map(|point| point.score)),
        })
    };
    (0..get_curve(&test_sets[0]).len()).filter_map(average_point).collect()
}
