//! Builds a trained recipe's decision section from the user's options, or from the class names.

use seedsort_core::error::{Result, bail};
use seedsort_core::recipe::{Decision, ModelSection, Output};
use seedsort_io::table::CategoricalColumn;

use super::class_names::infer_rejected_classes;
use super::samples::{Samples, Target};

/// The model's file name, relative to the recipe.
pub(crate) const MODEL_FILE: &str = "model.onnx";
const MISSING_CLASSES: MissingRule = MissingRule {
    cause: "the class names do not specify which classes to reject",
    options: "--reject or --keep",
};
const MISSING_LIMIT: MissingRule =
    MissingRule { cause: "the values have no limit", options: "--below or --above" };

/// Why no reject rule can be built, and the options that specify one.
struct MissingRule {
    cause: &'static str,
    options: &'static str,
}

/// The user's choices for the recipe's `[decision]` section.
#[derive(Debug, Clone, Default)]
pub struct DecisionOptions {
    /// The classes to reject. Default: by their names, if all are known words.
    pub reject: Vec<String>,
    /// The classes to accept, instead of --reject
    pub keep: Vec<String>,
    /// The summed probability of the rejected classes that rejects a kernel. Default: 0.5.
    pub threshold: Option<f64>,
    /// For regression: reject values below this.
    pub below: Option<f64>,
    /// For regression: reject values above this
    pub above: Option<f64>,
    /// Hold the feed if the rejected fraction exceeds this. Default: 0.5.
    pub max_reject_rate: Option<f64>,
}

impl DecisionOptions {
    /// Builds the `[model]` and `[decision]` sections. If neither the options nor the class names
    /// specify what to reject, the decision is empty, and a warning is appended to `notes`.
    pub fn build_decision(
        &self,
        samples: &Samples<'_>,
        notes: &mut Vec<String>,
    ) -> Result<(ModelSection, Decision)> {
        let Self { threshold, below, above, max_reject_rate, .. } = *self;
        let mut decision = Decision {
            reject: [&self.reject[..], &self.keep].concat(),
            threshold,
            below,
            above,
            max_reject_rate,
            ..Decision::default()
        };
        let (output, missing_rule) = match &samples.target {
            Target::Classes(names) => {
                let rejected_classes = self.resolve_rejected_classes(names)?;
                let missing_rule = rejected_classes.is_none().then_some(MISSING_CLASSES);
                if let Some(rejected_classes) = rejected_classes {
                    decision.reject = rejected_classes;
                    decision.threshold = threshold.or(Some(0.5));
                }
                (Output::Probabilities, missing_rule)
            }
            Target::Values(values) => {
                self.check_limits(values)?;
                (Output::Value, below.or(above).is_none().then_some(MISSING_LIMIT))
            }
        };
        match missing_rule {
            None => decision.max_reject_rate = max_reject_rate.or(Some(0.5)),
            Some(MissingRule { cause, options }) if decision.is_empty() => notes.push(format!(
                "The recipe has no [decision], because {cause}. It can predict, but cannot sort. To add one, train with {options}."
            )),
            Some(MissingRule { cause, options }) => bail!(
                InvalidArgument,
                "an option of the decision is set, but {cause}",
                "set {options}"
            ),
        }
        let model =
            ModelSection { file: MODEL_FILE.into(), output, classes: samples.classes().to_vec() };
        decision.check(&model)?;
        Ok((model, decision))
    }

    /// Fails if `below` or `above` is outside the range of the training `values`.
    fn check_limits(&self, values: &[f64]) -> Result<()> {
        let min_value = values.iter().copied().fold(f64::INFINITY, f64::min);
        let max_value = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        for (option, limit) in [("--below", self.below), ("--above", self.above)] {
            if let Some(limit) = limit
                && !(min_value..=max_value).contains(&limit)
            {
                bail!(
                    OutOfRange,
                    "{option} is {limit}, outside the training range of {min_value} to {max_value}",
                    "set {option} within that range, in the unit of --label, or add rows on both sides of the limit"
                );
            }
        }
        Ok(())
    }

    /// Returns `None` if no class is specified and the class names are ambiguous.
    fn resolve_rejected_classes(&self, names: &CategoricalColumn) -> Result<Option<Vec<String>>> {
        let classes = &names.categories;
        let valid_names = names.categories.join(", ");
        let mut specified_classes = Vec::new();
        let mut tokens = if self.keep.is_empty() { &self.reject[..] } else { &self.keep };
        while let [name, ..] = tokens {
            // The list was split at commas, but a class name may contain commas: match the longest.
            let match_tokens = |count| Some((count, names.position(&tokens[..count].join(","))?));
            let Some((count, class)) = (1..=tokens.len()).rev().find_map(match_tokens) else {
                bail!(InvalidArgument, "there is no class `{name}`", "choose from: {valid_names}")
            };
            specified_classes.push(class);
            tokens = &tokens[count..];
        }
        if specified_classes.is_empty() {
            return Ok(infer_rejected_classes(classes));
        }
        let rejected_classes = (0..classes.len())
            .filter(|class| specified_classes.contains(class) == self.keep.is_empty())
            .map(|class| classes[class].clone());
        Ok(Some(rejected_classes.collect()))
    }
}

#[cfg(test)]
mod tests {
    use seedsort_core::error::ErrorKind;

    use super::*;
    use crate::test_data::{build_label_table, read_classes, read_values};

    /// Returns the rejected classes and the number of warnings.
    fn resolve_classes(labels: &[&str], options: &DecisionOptions) -> Result<(Vec<String>, usize)> {
        let mut notes = Vec::new();
        let (_, decision) =
            options.build_decision(&read_classes(&build_label_table(labels)), &mut notes)?;
        Ok((decision.reject, notes.len()))
    }

    fn to_strings(names: &[&str]) -> Vec<String> {
        names.iter().map(|&name| name.to_owned()).collect()
    }

    #[test]
    fn known_class_names_decide_without_a_warning() {
        let result = resolve_classes(&["good", "mouldy"], &DecisionOptions::default());
        assert_eq!(result, Ok((to_strings(&["mouldy"]), 0)));
    }

    #[test]
    fn unknown_class_names_give_no_decision_and_refuse_its_other_options() {
        let labels = ["a", "b", "b", "c"];
        assert_eq!(resolve_classes(&labels, &DecisionOptions::default()), Ok((Vec::new(), 1)));
        let options = DecisionOptions { threshold: Some(0.3), ..DecisionOptions::default() };
        assert!(resolve_classes(&labels, &options).unwrap_err().to_string().contains("--reject"));
    }

    #[test]
    fn options_override_the_names_and_match_the_longest_name() {
        let labels = ["good", "red", "red,small", "small"];
        let reject = DecisionOptions {
            reject: to_strings(&["GOOD", "red", "small"]),
            ..DecisionOptions::default()
        };
        assert_eq!(resolve_classes(&labels, &reject), Ok((to_strings(&["good", "red,small"]), 0)));
        let keep = DecisionOptions { keep: reject.reject, ..DecisionOptions::default() };
        assert_eq!(resolve_classes(&labels, &keep), Ok((to_strings(&["red", "small"]), 0)));
    }

    #[test]
    fn an_unknown_class_is_rejected() {
        let options = DecisionOptions { reject: to_strings(&["c"]), ..DecisionOptions::default() };
        assert_eq!(
            resolve_classes(&["a", "b"], &options).unwrap_err().kind(),
            ErrorKind::InvalidArgument
        );
    }

    #[test]
    fn regression_limits_have_no_default_and_must_be_in_the_training_range() {
        let spectra = build_label_table(&[12, 9, 15]);
        let build_limits = |options: DecisionOptions| {
            let mut notes = Vec::new();
            let (_, decision) = options.build_decision(&read_values(&spectra), &mut notes).unwrap();
            (decision.below, decision.above, notes.len())
        };
        assert_eq!(build_limits(DecisionOptions::default()), (None, None, 1));
        let options = DecisionOptions { below: Some(11.0), ..DecisionOptions::default() };
        assert_eq!(build_limits(options), (Some(11.0), None, 0));
        for limit in [8.9, 15.1, f64::NAN].map(Some) {
            for (below, above) in [(limit, None), (None, limit)] {
                let options = DecisionOptions { below, above, ..DecisionOptions::default() };
                let result = options.build_decision(&read_values(&spectra), &mut Vec::new());
                assert_eq!(result.unwrap_err().kind(), ErrorKind::OutOfRange);
            }
        }
    }

    #[test]
    fn options_for_the_other_kind_of_label_are_rejected() {
        let spectra = build_label_table(&[1, 2]);
        let limit = DecisionOptions { below: Some(1.5), ..DecisionOptions::default() };
        assert!(limit.build_decision(&read_classes(&spectra), &mut Vec::new()).is_err());
        let threshold = DecisionOptions { threshold: Some(0.5), ..DecisionOptions::default() };
        assert!(threshold.build_decision(&read_values(&spectra), &mut Vec::new()).is_err());
    }
}
