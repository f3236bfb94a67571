//! Nested cross-validation. Each test set is scored by a search that excludes it, and the same
//! search on all rows selects the recipe's method.

use std::time::{Duration, Instant};

use seedsort_core::error::Result;
use seedsort_core::recipe::OutlierModel;
use seedsort_io::parallel::{get_core_count, parallel_map};

use super::fold_trainer::{FittedPipeline, FoldTrainer};
use super::method::Method;
use super::metrics::{Metrics, Predictions, compute_ratio, format_percent};
use super::outlier;
use super::samples::Samples;
use super::scoring_sample::select_scored_samples;
use super::search::{SearchConstraints, SearchResult, SearchSpace, Trial};
use super::split::{Split, SplitGroups, exclude_samples};
use super::training_set::FitOptions;

/// A warning is added if more than this fraction of the test rows would be rejected as `unsure`.
const UNSURE_WARNING_FRACTION: f64 = 0.02;

/// Options for one training run.
#[derive(Debug, Clone, Copy)]
pub struct TrainingOptions {
    /// How the test sets are chosen.
    pub split: Split,
    /// Seed for the splits and fits.
    pub seed: u64,
    /// Total time limit of all searches. It excludes fitting the selected methods.
    pub time_limit: Duration,
}

/// The selected method, its fit to all rows, and the held-out evaluation.
pub struct TrainingRun {
    /// The options of the run.
    pub(crate) options: TrainingOptions,
    /// The method selected by the search on all rows.
    pub method: Method,
    /// `method` fitted to all rows.
    pub fitted: FittedPipeline,
    /// The outlier model fitted to all rows.
    pub(crate) outlier_model: OutlierModel,
    /// The trials of the search on all rows.
    pub trials: Vec<Trial>,
    /// The test sets of the outer split.
    pub(crate) test_sets: Vec<TestSet>,
    /// Predictions for all test sets.
    pub predictions: Predictions,
    /// Metrics of `predictions`.
    pub metrics: Metrics,
    /// Fraction of the test rows that would be rejected as `unsure`.
    pub unsure_fraction: f64,
    /// Whether the split may overestimate the score on a new lot.
    pub is_optimistic: bool,
    /// Warnings for the user.
    pub(crate) notes: Vec<String>,
}

/// One test set of the outer split.
pub(crate) struct TestSet {
    /// Sample indices, in ascending order.
    pub samples: Vec<usize>,
    /// The method selected by a search that excluded `samples`.
    pub method: Method,
}

/// The result of searching and fitting with one test set excluded.
struct FoldResult {
    search_result: SearchResult,
    fitted: FittedPipeline,
    outlier_model: OutlierModel,
    outlier_count: usize,
}

/// Returns the time limit of each of `job_count` jobs, so that `parallel_map` takes `time_limit`.
pub(crate) fn divide_time_limit(time_limit: Duration, job_count: usize) -> Duration {
    time_limit / az::cast::<usize, u32>(job_count.div_ceil(get_core_count()))
}

impl TrainingRun {
    /// Runs nested cross-validation on `samples`. Calls `on_trial` after each trial of a method.
    pub fn run(
        samples: &Samples<'_>,
        constraints: &SearchConstraints,
        options: TrainingOptions,
        on_trial: &(dyn Fn() + Sync),
    ) -> Result<Self> {
        Self::run_nested_cv(samples, constraints, options, on_trial)
            .map_err(|error| error.at(&samples.source.table.path))
    }

    fn run_nested_cv(
        samples: &Samples<'_>,
        constraints: &SearchConstraints,
        options: TrainingOptions,
        on_trial: &(dyn Fn() + Sync),
    ) -> Result<Self> {
        let space = SearchSpace::new(samples, constraints)?;
        let all_samples = (0..samples.sample_count()).collect::<Vec<_>>();
        let split_groups = SplitGroups::new(samples, &all_samples);
        let fit_options = FitOptions { seed: options.seed, deadline: None };
        let test_sets = split_groups.build_test_sets(
            samples,
            options.split,
            &mut fit_options.create_rng().fork(),
        )?;
        // The first set is empty: its fold trains on all rows, and gives the recipe.
        let holdout_sets = [&[Vec::new()], &test_sets[..]].concat();
        let fold_time_limit = divide_time_limit(options.time_limit, holdout_sets.len());
        let run_fold = |test_samples: &Vec<usize>| {
            let train_samples = exclude_samples(&all_samples, test_samples);
            let search_options =
                FitOptions { deadline: Some(Instant::now() + fold_time_limit), ..fit_options };
            let search_result = space.search(samples, &train_samples, search_options, on_trial);
            let scored_samples = select_scored_samples(
                samples,
                &search_result.method,
                train_samples.len(),
                test_samples,
            );
            let fitted = FoldTrainer::new(samples, &train_samples, &scored_samples, space.camera)
                .fit(&search_result.method, fit_options)?;
            let bands = &fitted.preprocessing.measured_bands;
            let outlier_model = outlier::fit(samples, &train_samples, bands)?;
            let outlier_count =
                outlier::find_outliers(&outlier_model, samples, test_samples, bands)?.len();
            Ok(FoldResult { search_result, fitted, outlier_model, outlier_count })
        };
        let mut fold_results =
            parallel_map(&holdout_sets, run_fold).into_iter().collect::<Result<Vec<_>>>()?;
        let timed_out = fold_results.iter().any(|fold| fold.search_result.timed_out);
        let FoldResult { search_result, fitted, outlier_model, .. } = fold_results.remove(0);
        let predictions = Predictions::concatenate(
            &fold_results.iter().map(|fold| &fold.fitted.predictions).collect::<Vec<_>>(),
        );
        let test_count = test_sets.iter().map(Vec::len).sum();
        let mut notes = space.notes;
        if predictions.samples.len() < test_count {
            notes.push(format!(
                "The score is from {} of the {test_count} held-out rows, because `knn` compares each with every training row. The recipe uses all rows.",
                predictions.samples.len()
            ));
        }
        let mut training_run = Self {
            options,
            method: search_result.method,
            fitted,
            outlier_model,
            trials: search_result.trials,
            metrics: Metrics::compute(samples, &predictions),
            unsure_fraction: compute_ratio(
                fold_results.iter().map(|fold| fold.outlier_count).sum(),
                test_count,
            ),
            test_sets: test_sets
                .into_iter()
                .zip(fold_results)
                .map(|(samples, fold)| TestSet { samples, method: fold.search_result.method })
                .collect(),
            predictions,
            is_optimistic: !split_groups.single_group_classes.is_empty()
                || options.split == Split::KennardStone,
            notes,
        };
        training_run.add_warnings(samples, &split_groups, timed_out)?;
        Ok(training_run)
    }

    fn add_warnings(
        &mut self,
        samples: &Samples<'_>,
        split_groups: &SplitGroups,
        timed_out: bool,
    ) -> Result<()> {
        let mut push_note = |text: String| self.notes.push(text);
        if !split_groups.single_group_classes.is_empty() {
            let class_names: Vec<_> = split_groups
                .single_group_classes
                .iter()
                .filter_map(|&class| samples.classes().get(class))
                .map(|name| format!("`{name}`"))
                .collect();
            let subject = if class_names.is_empty() {
                "all rows".to_owned()
            } else {
                format!("each of {}", class_names.join(", "))
            };
            push_note(format!(
                "The score is optimistic: {subject} came from one capture or group, which was split by position. \
                 Add more captures of each class, from other lots or days."
            ));
        }
        if self.options.split == Split::KennardStone {
            push_note("The score is optimistic: Kennard-Stone trains on the atypical rows and tests on the typical ones.".to_owned());
        }
        if samples.groups.is_none() {
            push_note("Rows were split individually. If several share a scan or a lot, name its column with --group, or the score is overestimated.".to_owned());
        }
        if timed_out {
            push_note("The search stopped at --time-limit with methods untried, so another run may choose differently.".to_owned());
        }
        if self.unsure_fraction > UNSURE_WARNING_FRACTION {
            push_note(format!(
                "{} of the held-out rows would be rejected as unsure. Train on more lots.",
                format_percent(self.unsure_fraction)
            ));
        }
        let all_samples: Vec<_> = (0..samples.sample_count()).collect();
        let outliers = outlier::find_outliers(
            &self.outlier_model,
            samples,
            &all_samples,
            &self.fitted.preprocessing.measured_bands,
        )?;
        if !outliers.is_empty() {
            let rows: Vec<_> = outliers.iter().map(|&sample| samples.rows[sample]).collect();
            push_note(format!(
                "These training rows look like foreign matter: {}.",
                samples.source.table.describe_rows(&rows)
            ));
        }
        Ok(())
    }
}
