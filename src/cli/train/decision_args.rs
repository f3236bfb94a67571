//! The options of `seedsort train` that set the recipe's `[decision]` section.

use seedsort_training::DecisionOptions;

#[derive(clap::Args)]
pub(super) struct DecisionArgs {
    /// The classes to reject [default: by their names, if all are known words such as `sound`]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    reject: Vec<String>,
    /// The classes to accept, instead of --reject
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with = "reject")]
    keep: Vec<String>,
    /// The summed probability of the rejected classes that rejects a kernel [default: 0.5]
    #[arg(long, value_name = "P")]
    threshold: Option<f64>,
    /// For regression: reject values below this
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    below: Option<f64>,
    /// For regression: reject values above this
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    above: Option<f64>,
    /// Hold the feed if the rejected fraction exceeds this [default: 0.5]
    #[arg(long, value_name = "SHARE")]
    max_reject_rate: Option<f64>,
}

impl DecisionArgs {
    pub(super) fn to_options(&self) -> DecisionOptions {
        DecisionOptions {
            reject: self.reject.clone(),
            keep: self.keep.clone(),
            threshold: self.threshold,
            below: self.below,
            above: self.above,
            max_reject_rate: self.max_reject_rate,
        }
    }
}
