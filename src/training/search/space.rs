//! Expands search constraints into the candidates for one data set.

use seedsort_core::error::{Result, bail};
use seedsort_core::limits;

use super::constraints::{PreprocessingChain, SearchConstraints};
use crate::fold_trainer::FoldTrainer;
use crate::method::Method;
use crate::method_spec::{MethodKind, MethodSpec};
use crate::models::Learner;
use crate::preprocessing::PreprocessingMethod;
use crate::roi_cost::CameraModel;
use crate::samples::{Samples, Target};
use crate::select::Selector;

const PREPROCESSING_CANDIDATES: [&str; 10] = [
    "",
    "snv",
    "snv,detrend",
    "snv,derivative1:11",
    "savgol",
    "savgol,snv",
    "derivative1:11",
    "derivative2:21",
    "msc",
    "absorbance",
];

/// The candidates that satisfy a `SearchConstraints` for one data set.
pub(crate) struct SearchSpace {
    /// The preprocessing chains to compare. The first is the default.
    pub(super) preprocessing_chains: Vec<PreprocessingChain>,
    /// Whether `pca` and `lda` may be appended to a chain.
    pub(super) allows_projections: bool,
    /// The band selectors to compare. `None` uses all bands.
    pub(super) selections: Vec<Option<MethodSpec<Selector>>>,
    /// The models to compare, before their grids are expanded.
    pub(super) models: Vec<MethodSpec<Learner>>,
    /// The camera model for which bands are selected, if any.
    pub camera: Option<CameraModel>,
    /// Warnings about candidates that were excluded.
    pub notes: Vec<String>,
}

impl SearchSpace {
    /// Expands `constraints` into candidates for `samples`. Fails if they are incompatible, or if
    /// the first preprocessing chain cannot be applied to every row.
    pub(crate) fn new(samples: &Samples<'_>, constraints: &SearchConstraints) -> Result<Self> {
        let constraints = constraints.resolve(samples)?;
        let mut models = constraints.models.clone().unwrap_or_else(|| match samples.target {
            Target::Classes(_) => SearchConstraints::list_classifiers(false),
            Target::Values(_) => vec![Learner::Pls.to_spec()],
        });
        let notes = Vec::from_iter(exclude_oversize_svm(&mut models, samples.sample_count())?);
        let parse = |chain: &str| {
            chain.split_terminator(',').map(|step| step.parse().expect("a known step")).collect()
        };
        let mut chains = constraints
            .preprocess
            .clone()
            .map_or(PREPROCESSING_CANDIDATES.map(parse).to_vec(), |steps| vec![steps]);
        // Drop chains that fail on any row: they would fail in whichever fold contains that row.
        let all_samples: Vec<_> = (0..samples.sample_count()).collect();
        let mut trainer = FoldTrainer::new(samples, &all_samples, &[], None);
        let can_fail = |step: &&MethodSpec<PreprocessingMethod>| {
            !step.kind.is_projection() && step.kind != PreprocessingMethod::Osc
        };
        let mut check = |chain: &PreprocessingChain| {
            trainer
                .preprocess_training_set(
                    &chain.iter().take_while(can_fail).copied().collect::<Vec<_>>(),
                )
                .map(drop)
        };
        check(&chains[0])?;
        chains.retain(|chain| check(chain).is_ok());

        let band_count = samples.wavelengths.len();
        let expand_selector =
            |selector: MethodSpec<Selector>| selector.expand_grid(band_count).into_iter().map(Some);
        let selections = match constraints.select {
            Some(None) => vec![None],
            Some(Some(selector)) => expand_selector(selector).collect(),
            None => {
                let selectors = expand_selector(Selector::Spa.to_spec())
                    .chain(expand_selector(Selector::Cars.to_spec()));
                constraints.camera.is_none().then_some(None).into_iter().chain(selectors).collect()
            }
        };
        Ok(Self {
            preprocessing_chains: chains,
            allows_projections: constraints.preprocess.is_none(),
            selections,
            models,
            camera: constraints.camera,
            notes,
        })
    }

    /// Returns whether `method` satisfies the user's constraints. Other methods are evaluated only
    /// to rank preprocessing chains or selectors.
    pub(crate) fn is_allowed(&self, method: &Method) -> bool {
        self.selections.contains(&method.select)
            && self.models.iter().any(|model| model.kind == method.model.kind)
    }
}

/// Removes `svm` from `models` if `row_count` exceeds its limit, and then returns a warning.
/// Fails if no model remains.
fn exclude_oversize_svm(
    models: &mut Vec<MethodSpec<Learner>>,
    row_count: usize,
) -> Result<Option<String>> {
    let max_rows = limits::MAX_PAIRWISE_ROWS;
    if row_count <= max_rows || models.iter().all(|model| model.kind != Learner::Svm) {
        return Ok(None);
    }
    models.retain(|model| model.kind != Learner::Svm);
    if models.is_empty() {
        bail!(
            OutOfRange,
            "the number of rows for svm is {row_count}, and the limit is {max_rows}",
            "choose another --model, or train on fewer rows"
        );
    }
    Ok(Some(format!(
        "`svm` was not tried: there are {row_count} rows, and its limit is {max_rows}."
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn svm_is_excluded_or_refused_above_its_row_limit() {
        let max_rows = limits::MAX_PAIRWISE_ROWS;
        let mut models = vec![Learner::Svm.to_spec(), Learner::Lda.to_spec()];
        assert_eq!(exclude_oversize_svm(&mut models, max_rows), Ok(None));
        assert!(exclude_oversize_svm(&mut models, max_rows + 1).unwrap().is_some());
        assert_eq!(models, [Learner::Lda.to_spec()]);
        let error = exclude_oversize_svm(&mut vec![Learner::Svm.to_spec()], max_rows + 1);
        assert!(error.unwrap_err().cause().contains("the limit is 100000"));
    }
}
