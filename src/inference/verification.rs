//! Verifies a model's outputs against its recipe, and an optimized session against the original.

use seedsort_core::error::{Result, bail};
use seedsort_core::recipe::{ModelSection, Output, Recipe, TestVector};
use seedsort_core::sorting::{DecisionRule, is_distribution};

use super::executor::OutputRows;
use super::io_adapter::ModelSignature;
use super::model::Model;

/// Test vector tolerance. Allows for engines and processors that sum in a different order.
const VECTOR_TOLERANCE: f32 = 2e-3;
/// Test vector tolerance for int8, where summation order can shift a value by a quantization step.
const INT8_VECTOR_TOLERANCE: f32 = 5e-2;
/// Tolerance between the outputs of an optimized session and those of the original graph.
const OPTIMIZATION_TOLERANCE: f32 = 1e-4;
/// Tolerance of the sum of a row of probabilities.
const DISTRIBUTION_TOLERANCE: f64 = 1e-4;

/// Fails unless `outputs`, from a trial run, are of the kind and number that `recipe` declares.
pub(super) fn check_outputs(
    outputs: OutputRows<'_>,
    signature: &ModelSignature,
    recipe: &Recipe,
) -> Result<()> {
    check_output_width(outputs.width, &recipe.model)?;
    if recipe.model.output == Output::Value {
        return Ok(());
    }
    check_class_order(&signature.classes, &recipe.model.classes)?;
    check_normalization(outputs, signature.normalization_count, recipe)
}

fn check_output_width(output_width: usize, section: &ModelSection) -> Result<()> {
    let class_count = section.classes.len();
    match section.output {
        Output::Value if output_width == 1 => {}
        Output::Value => bail!(
            InvalidModel,
            "the model gives {output_width} values for a kernel, and a `value` model gives one",
            "set model.output to `probabilities` or `logits`, and list model.classes"
        ),
        _ if output_width == class_count || (output_width, class_count) == (1, 2) => {}
        _ => bail!(
            InvalidModel,
            "the model gives {output_width} values for a kernel, but model.classes lists {class_count}",
            "list one class for each output, in order"
        ),
    }
    Ok(())
}

/// Fails if the graph stores the recipe's `classes` in another order.
fn check_class_order(model_classes: &[String], classes: &[String]) -> Result<()> {
    if model_classes != classes
        && model_classes.len() == classes.len()
        && model_classes.iter().all(|name| classes.contains(name))
    {
        bail!(
            InvalidModel,
            "the model's classes are in the order {model_classes:?}, and model.classes is {classes:?}",
            "put model.classes in the model's order"
        );
    }
    Ok(())
}

/// Fails unless softmax is applied exactly once, by the graph or by the decision rule.
fn check_normalization(
    outputs: OutputRows<'_>,
    normalization_count: usize,
    recipe: &Recipe,
) -> Result<()> {
    if normalization_count > 1 {
        bail!(
            InvalidModel,
            "the model applies softmax twice, which compresses the range of its scores",
            "export it with one softmax, or with none and model.output = \"logits\""
        );
    }
    let is_finite = |row: &&[f32]| row.iter().all(|value| value.is_finite());
    let rows: Vec<_> = outputs.values.chunks(outputs.width).filter(is_finite).collect();
    let sums_to_one = |row: &&[f32]| {
        is_distribution(
            &row.iter().map(|&value| f64::from(value)).collect::<Vec<_>>(),
            DISTRIBUTION_TOLERANCE,
        )
    };
    let is_normalized = outputs.width > 1 && !rows.is_empty() && rows.iter().all(sums_to_one);
    if recipe.model.output == Output::Logits && (is_normalized || normalization_count > 0) {
        bail!(
            InvalidModel,
            "model.output is \"logits\", but the model gives probabilities, so softmax would be applied twice",
            "set model.output = \"probabilities\""
        );
    }
    let mut rule = DecisionRule::new(recipe);
    if let Some(row) = rows.iter().find(|row| rule.classify(row).is_none()) {
        bail!(
            InvalidModel,
            "model.output is \"probabilities\", but the model returned {row:?}, which are not probabilities",
            "set model.output = \"logits\", or export the model with its softmax"
        );
    }
    Ok(())
}

/// Returns the tolerance between two runs of a model that sum in a different order.
pub(super) fn get_rounding_tolerance(is_quantized: bool) -> f32 {
    if is_quantized { INT8_VECTOR_TOLERANCE } else { VECTOR_TOLERANCE }
}

/// Fails unless `model` reproduces each of the recipe's test vectors.
pub(super) fn check_test_vectors(model: &mut Model, recipe: &Recipe, tolerance: f32) -> Result<()> {
    for (TestVector { spectrum, outputs }, number) in recipe.test_vectors.iter().zip(1..) {
        let has_expected_length = spectrum.len() == recipe.spectrum.wavelengths_nm.len();
        let actual = if has_expected_length {
            model.compute_test_vector_outputs(spectrum)?
        } else {
            Vec::new()
        };
        if !are_outputs_close(outputs, &actual, tolerance) {
            let engine = model.engine();
            bail!(
                InvalidModel,
                "the recipe's test vector {number} expects {outputs:?}, but the engine {engine} returned {actual:?}",
                "restore the model and the [spectrum] that were trained together; if the change is intended, delete [[test_vectors]]"
            );
        }
    }
    Ok(())
}

/// Returns whether an optimized session's `actual` outputs can replace the `expected` ones.
pub(super) fn are_outputs_equivalent(expected: &[f32], actual: &[f32], output: Output) -> bool {
    // Probabilities near 0 always pass the absolute tolerance, so also check relative error.
    let is_relatively_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 0.01 * a + 1e-30;
    are_outputs_close(expected, actual, OPTIMIZATION_TOLERANCE)
        && (output != Output::Probabilities || expected.iter().zip(actual).all(is_relatively_close))
}

/// `tolerance` is absolute for expected values within -1..=1, and relative for the others.
fn are_outputs_close(expected: &[f32], actual: &[f32], tolerance: f32) -> bool {
    let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= tolerance * a.abs().max(1.0);
    expected.len() == actual.len() && expected.iter().zip(actual).all(is_close)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_optimized_session_must_reproduce_small_probabilities() {
        let expected = [1e-6, 1.0];
        assert!(are_outputs_equivalent(&expected, &[1.001e-6, 1.0], Output::Probabilities));
        assert!(!are_outputs_equivalent(&expected, &[2e-6, 1.0], Output::Probabilities));
        assert!(are_outputs_equivalent(&expected, &[2e-6, 1.0], Output::Logits));
        assert!(!are_outputs_equivalent(&expected, &[f32::NAN, 1.0], Output::Logits));
        assert!(!are_outputs_equivalent(&expected, &[1e-6], Output::Logits));
    }
}
