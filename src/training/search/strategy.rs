//! Decides which trials to run, and in which order.

use seedsort_core::units::to_f64;

use super::constraints::PreprocessingChain;
use super::space::SearchSpace;
use super::trials::{Trial, TrialRunner};
use crate::fold_trainer::FoldTrainer;
use crate::method::Method;
use crate::method_spec::{MethodKind, MethodSpec};
use crate::models::Learner;
use crate::preprocessing::PreprocessingMethod;
use crate::samples::Samples;
use crate::split::{FOLD_COUNT, SplitGroups, exclude_samples, subsample_stratified};
use crate::training_set::FitOptions;

/// Approximate maximum number of rows used to compare methods. The best is refitted on all rows.
pub(crate) const MAX_SEARCH_ROWS: usize = 2_000;
/// Number of best preprocessing chains on which all the fast models are evaluated.
const PREPROCESSING_SHORTLIST_SIZE: usize = 2;
/// Number of grid points of one model that are used to rank preprocessing chains and selectors.
const PROBE_MODEL_COUNT: usize = 3;
const PCA_COMPONENT_COUNTS: [usize; 5] = [10, 20, 40, 60, 80];
/// With fewer ungrouped rows than this, the best `REPEATED_CV_METHOD_COUNT` methods are
/// re-evaluated on `REPEATED_CV_REPEATS` additional fold assignments.
const REPEATED_CV_ROW_LIMIT: usize = 1_000;
const REPEATED_CV_METHOD_COUNT: usize = 12;
const REPEATED_CV_REPEATS: usize = 3;

/// The outcome of one search.
pub(crate) struct SearchResult {
    /// The selected method.
    pub method: Method,
    /// All successful trials. Empty if there was only one candidate.
    pub trials: Vec<Trial>,
    /// Whether the deadline passed before all candidates were evaluated.
    pub timed_out: bool,
}

impl SearchSpace {
    /// Selects the best method by cross-validation on `rows`. Calls `on_trial` after each trial.
    pub(crate) fn search(
        &self,
        samples: &Samples<'_>,
        rows: &[usize],
        fit_options: FitOptions,
        on_trial: &(dyn Fn() + Sync),
    ) -> SearchResult {
        let default_method = Method {
            preprocess: self.preprocessing_chains[0].clone(),
            select: self.selections[0],
            model: self.models[0].expand_grid()[0],
        };
        if self.preprocessing_chains.len()
            * self.selections.len()
            * self.models.len()
            * self.models[0].expand_grid().len()
            == 1
        {
            return SearchResult { method: default_method, trials: Vec::new(), timed_out: false };
        }
        let mut rng = fit_options.create_rng();
        let rows = subsample_stratified(samples, rows, MAX_SEARCH_ROWS, &mut rng);
        let split_groups = SplitGroups::new(samples, &rows);
        let mut create_runner = |repeat_count: usize| {
            let folds = (0..repeat_count)
                .flat_map(|_| split_groups.assign_folds(samples, FOLD_COUNT, &mut rng));
            let fold_trainers = folds.map(|test_samples| {
                FoldTrainer::new(
                    samples,
                    &exclude_samples(&rows, &test_samples),
                    &test_samples,
                    self.camera,
                )
            });
            TrialRunner {
                samples,
                fold_trainers: fold_trainers.collect(),
                fit_options,
                trials: Vec::new(),
                timed_out: false,
                on_trial,
            }
        };
        let mut runner = create_runner(1);
        let method = runner.run_stages(self, default_method);
        runner.fold_trainers.clear();
        let is_noisy = samples.groups.is_none() && rows.len() < REPEATED_CV_ROW_LIMIT;
        let repeated_cv_method = (is_noisy && !runner.timed_out)
            .then(|| runner.run_repeated_cv(self, &method, create_runner(REPEATED_CV_REPEATS)));
        SearchResult {
            method: repeated_cv_method.flatten().unwrap_or(method),
            trials: runner.trials,
            timed_out: runner.timed_out,
        }
    }
}

impl TrialRunner<'_> {
    /// Runs the search stages, fastest first, so that a short time limit skips the fewest trials.
    fn run_stages(&mut self, space: &SearchSpace, default_method: Method) -> Method {
        let (networks, mut proxy_models): (Vec<_>, Vec<_>) =
            space.models.iter().partition(|model| model.kind.is_network());
        // Networks are too slow to rank preprocessing and bands; logistic is the closest proxy.
        if proxy_models.is_empty() {
            proxy_models.push(Learner::Logistic.with_parameter(1));
        }
        let probes: Vec<_> =
            proxy_models[0].expand_grid().into_iter().take(PROBE_MODEL_COUNT).collect();
        let is_ensemble = |model: &MethodSpec<Learner>| {
            matches!(model.kind, Learner::RandomForest | Learner::BoostedTrees)
        };
        let (ensembles, fast_models): (Vec<_>, Vec<_>) =
            proxy_models.iter().flat_map(|model| model.expand_grid()).partition(is_ensemble);

        let chains = self.shortlist_preprocessing(&space.preprocessing_chains, &probes);
        let chain = &chains[0];
        if space.selections.contains(&None) {
            for chain in &chains {
                self.evaluate_models(chain, None, &fast_models);
                if space.allows_projections && networks.len() < space.models.len() {
                    self.evaluate_projections(chain, &fast_models);
                }
            }
        }
        for selector in space.selections.iter().filter(|selector| selector.is_some()) {
            self.evaluate_models(chain, *selector, &probes);
        }
        if let Some(Method { select, .. }) =
            self.select_best_method(|method| method.select.is_some())
        {
            self.evaluate_models(chain, select, &fast_models);
        }
        let is_allowed = |method: &Method| space.selections.contains(&method.select);
        let select = self
            .select_best_method(is_allowed)
            .map_or(default_method.select, |method| method.select);
        self.evaluate_models(chain, select, &ensembles);
        if space.models.len() > 1 {
            self.evaluate_models(chain, select, &networks);
        }
        self.select_best_method(|method| space.is_allowed(method)).unwrap_or(Method {
            preprocess: chain.clone(),
            select,
            ..default_method
        })
    }

    /// Re-evaluates the best methods on the new folds of `repeated_runner`, because on few rows the
    /// best of many trials is partly chance. Returns `None` on timeout, with fewer than 2
    /// candidates, or if a candidate trains a network.
    fn run_repeated_cv(
        &mut self,
        space: &SearchSpace,
        best_method: &Method,
        mut repeated_runner: Self,
    ) -> Option<Method> {
        let mut shortlist: Vec<_> = (0..self.trials.len())
            .filter(|&index| space.is_allowed(&self.trials[index].method))
            .collect();
        shortlist.sort_by(|&a, &b| self.trials[a].loss.total_cmp(&self.trials[b].loss));
        let mut ranks = 0..;
        shortlist.retain(|&index| {
            ranks.next() < Some(REPEATED_CV_METHOD_COUNT)
                || self.trials[index].method == *best_method
        });
        // Restore the trial order, so that consecutive methods share cached stages.
        shortlist.sort_unstable();
        let is_slow = |&index: &usize| self.trials[index].method.trains_networks();
        if shortlist.len() < 2 || shortlist.iter().any(is_slow) {
            return None;
        }
        for &index in &shortlist {
            let Method { preprocess, select, model } = &self.trials[index].method;
            repeated_runner.evaluate_models(preprocess, *select, &[*model]);
        }
        self.timed_out = repeated_runner.timed_out;
        if self.timed_out {
            return None;
        }
        for trial in &mut repeated_runner.trials {
            let original_trial = self
                .trials
                .iter_mut()
                .find(|original_trial| original_trial.method == trial.method)?;
            let pooled = |original_value: f64, repeated_mean: f64| {
                (original_value + to_f64(REPEATED_CV_REPEATS) * repeated_mean)
                    / to_f64(REPEATED_CV_REPEATS + 1)
            };
            trial.loss = pooled(original_trial.loss, trial.loss);
            trial.score = pooled(original_trial.score, trial.score);
            *original_trial = trial.clone();
        }
        repeated_runner.select_best_method(|_| true)
    }

    fn shortlist_preprocessing(
        &mut self,
        chains: &[PreprocessingChain],
        probes: &[MethodSpec<Learner>],
    ) -> Vec<PreprocessingChain> {
        let mut shortlist: Vec<PreprocessingChain> = Vec::new();
        if chains.len() > 1 {
            chains.iter().for_each(|chain| self.evaluate_models(chain, None, probes));
        }
        while let Some(method) = self.select_best_method(|method| {
            shortlist.len() < PREPROCESSING_SHORTLIST_SIZE
                && !shortlist.contains(&method.preprocess)
        }) {
            shortlist.push(method.preprocess);
        }
        if shortlist.is_empty() { chains[..1].to_vec() } else { shortlist }
    }

    /// Evaluates `chain` + PCA with an LDA model, and `chain` + PCA + LDA with SVM and k-NN models.
    fn evaluate_projections(&mut self, chain: &PreprocessingChain, models: &[MethodSpec<Learner>]) {
        let row_count = self.samples.sample_count();
        let band_count = self.samples.wavelengths.len();
        let filter_models = |kinds: &[Learner]| {
            models.iter().copied().filter(|model| kinds.contains(&model.kind)).collect::<Vec<_>>()
        };
        let nonlinear_models = filter_models(&[Learner::Svm, Learner::Knn]);
        let mut lda = filter_models(&[Learner::Lda]);
        // After PCA there are few features, so LDA needs no shrinkage.
        lda.retain(|model| model.first_parameter < Some(1e-7));
        for component_count in PCA_COMPONENT_COUNTS
            .into_iter()
            .filter(|&count| count < band_count && 3 * count < row_count)
        {
            let mut steps =
                [chain, &[PreprocessingMethod::Pca.with_parameter(component_count)][..]].concat();
            self.evaluate_models(&steps, None, &lda);
            steps.push(PreprocessingMethod::Lda.to_spec());
            self.evaluate_models(&steps, None, &nonlinear_models);
        }
    }
}
