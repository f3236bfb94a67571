//! Lays out the report's page, and renders its tables.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use seedsort_core::error::Result;
use seedsort_core::recipe::Shape;

use super::images;
use super::plots::Plots;
use super::threshold_tradeoff::ThresholdTradeoff;
use crate::metrics::{ClassificationMetrics, RegressionMetrics, format_percent};
use crate::nested_cv::TrainingRun;
use crate::samples::{Samples, Target};
use crate::search::Trial;
use crate::split::Split;
use crate::trained_recipe::TrainedRecipe;

/// Renders the report for `trained` as an HTML document.
pub(crate) fn render_report(samples: &Samples<'_>, trained: &TrainedRecipe) -> Result<String> {
    let TrainedRecipe { recipe, training_run, notes, .. } = trained;
    let plots = Plots { samples, training_run };
    let tradeoff = ThresholdTradeoff::compute(samples, &training_run.predictions, &recipe.decision);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (recipe.name) ": training report" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (recipe.name) }
                @if let Some(quality) = &recipe.quality {
                    div class={ "quality " (quality.grade) } {
                        p.headline { "This recipe is " b { (quality.grade) } }
                        ul { @for reason in &quality.reasons { li { (reason) } } }
                    }
                }
                p.headline { @if samples.classes().is_empty() { "RMSE " } @else { "Accuracy " } b { (training_run.metrics.format_primary_metric()) } @if training_run.is_optimistic { ", optimistic" } }
                @if let Some(summary) = tradeoff.format_summary() { p.headline { (summary) } }
                @if !notes.is_empty() { ul.notes { @for note in notes { li { (note) } } } }
                div.pair { (render_summary(samples, trained)) (plots.render_mean_spectra()) }
                h2 { "Scores" }
                @if let Some(metrics) = &training_run.metrics.classes { (render_classification_metrics(metrics)) }
                @if let (Some(metrics), Target::Values(values)) = (&training_run.metrics.values, &samples.target) {
                    div.pair { (plots.render_predicted_vs_measured(values)) (render_regression_metrics(metrics)) }
                }
                @if tradeoff.format_summary().is_some() {
                    h2 { "Bad seed removed against good seed lost" }
                    (tradeoff.render_section())
                }
                h2 { "Methods compared" }
                (render_method_comparison(samples, training_run))
                h2 { "Diagnostic plots" }
                div.pair { (plots.render_diagnostics()?) }
                (images::render_component_images(samples, training_run))
                (images::render_class_maps(samples, training_run)?)
            }
        }
    };
    Ok(page.into_string())
}

fn render_summary(samples: &Samples<'_>, trained: &TrainedRecipe) -> Markup {
    let TrainedRecipe { recipe, training_run, engine, us_per_kernel, roi_estimate, .. } = trained;
    let split = match training_run.options.split {
        Split::Folds => {
            format!(
                "{} folds, each excluded from the search that it scores",
                training_run.test_sets.len()
            )
        }
        Split::Stratified => {
            "one random part of each class, excluded from the search that it scores".to_owned()
        }
        Split::KennardStone => {
            "one Kennard-Stone part of each class, excluded from the search that it scores"
                .to_owned()
        }
    };
    let preprocessing = &training_run.fitted.preprocessing;
    let selected_wavelengths: Vec<_> =
        preprocessing.bands.iter().map(|&band| samples.wavelengths[band].0.to_string()).collect();
    html! {
        dl {
            dt { "Trained on" } dd { (samples.source.table.path.file_name().unwrap_or_default().display()) ": " (samples.sample_count()) " rows"
                @if let Some(groups) = &samples.groups { " in " (groups.categories.len()) " groups" } }
            dt { "Scored on" } dd { (split) }
            dt { "Method" } dd { code { (training_run.method) } }
            dt { "Bands" } dd { (preprocessing.bands.len()) " used, " (preprocessing.measured_bands.len()) " measured"
                @if training_run.method.select.is_some() { ": " (selected_wavelengths.join(", ")) } }
            @if let Some(texture) = &recipe.texture { dt { "Texture" } dd { (texture.feature_count()) " features" @if texture.excludes_spectrum { ", and no spectrum" } } }
            @if recipe.has_shape_features() { dt { "Shape" } dd { (Shape::NAMES.join(", ")) } }
            @if let Some(cube) = recipe.cube { dt { "Cube" } dd { (cube.pixels) " x " (cube.pixels) " pixels" } }
            @if let Some(patch_config) = recipe.regions { dt { "Regions" } dd { "The rows and scores are of patches of " (patch_config.pixels) " x " (patch_config.pixels) " pixels. A kernel is rejected if " (format_percent(patch_config.reject_fraction)) " of it is." } }
            dt { "Rejects" } dd { (recipe.decision) }
            dt { "Unsure" } dd { (format_percent(training_run.unsure_fraction)) " of the held-out rows" }
            dt { "Speed" } dd { (format!("{us_per_kernel:.1}")) " microseconds per kernel, with " (engine) " on the training computer" }
            @if let Some(roi_estimate) = roi_estimate { dt { "Camera" } dd { (roi_estimate) } }
        }
    }
}

fn render_classification_metrics(metrics: &ClassificationMetrics) -> Markup {
    let ClassificationMetrics {
        average_accuracy,
        kappa,
        precision,
        recall,
        f1,
        map,
        confusion,
        per_class,
    } = metrics;
    html! {
        p {
            "Average accuracy " b { (format_percent(*average_accuracy)) } ", kappa " b { (format!("{kappa:.3}")) }
            ", precision " b { (format_percent(*precision)) } ", recall " b { (format_percent(*recall)) }
            ", F1 " b { (format_percent(*f1)) } ", mAP " b { (format_percent(*map)) } "."
        }
        div.scroll { table {
            tr { @for name in ["Class", "Rows", "Sensitivity (recall)", "Specificity", "Precision", "F1", "Average precision"] { th { (name) } } }
            @for class_metrics in per_class {
                tr { th { (class_metrics.class) } td { (class_metrics.row_count) }
                    @for fraction in [class_metrics.sensitivity, class_metrics.specificity, class_metrics.precision, class_metrics.f1, class_metrics.average_precision] { td { (format_percent(fraction)) } } }
            }
        } }
        h3 { "Confusion matrix" }
        div.scroll { table {
            tr { th { "True class (rows), predicted (columns)" } @for class_metrics in per_class { th { (class_metrics.class) } } }
            @for (class, row) in confusion.iter().enumerate() {
                tr { th { (per_class[class].class) }
                    @for (predicted_class, &count) in row.iter().enumerate() { td.right[predicted_class == class].wrong[predicted_class != class && count > 0] { (count) } } }
            }
        } }
    }
}

fn render_regression_metrics(metrics: &RegressionMetrics) -> Markup {
    let rows = [
        ("RMSE", metrics.rmse),
        ("R\u{b2}", metrics.r2),
        ("Bias", metrics.bias),
        ("RPD", metrics.rpd),
    ];
    html! { table { @for (name, value) in rows { tr { th { (name) } td { (format!("{value:.4}")) } } } } }
}

/// Renders the best trial of each (model, selector) pair, and all trials in a collapsed section.
fn render_method_comparison(samples: &Samples<'_>, training_run: &TrainingRun) -> Markup {
    let mut sorted_trials: Vec<_> = training_run.trials.iter().collect();
    sorted_trials.sort_by(|a, b| a.loss.total_cmp(&b.loss));
    let family = |trial: &Trial| {
        (trial.method.model.kind, trial.method.select.map(|selector| selector.kind))
    };
    let is_best = |trial: &&&Trial| {
        trial.method == training_run.method
            || sorted_trials
                .iter()
                .find(|other| family(other) == family(trial))
                .is_some_and(|best| best.method == trial.method)
    };
    let is_regression = samples.classes().is_empty();
    let table = |trials: &[&Trial]| {
        html! {
            div.scroll { table {
                tr { th { "Model" } th.text { "Preprocessing" } th.text { "Bands" } th { @if is_regression { "RMSE" } @else { "Accuracy" } } th { "Loss" } th { "Model, \u{b5}s per kernel" } }
                @for Trial { method, score, loss, model_us, .. } in trials {
                    tr.chosen[*method == training_run.method] {
                        th { (method.model) } td.text { (method.format_preprocessing()) } td.text { (method.format_selector()) }
                        td { @if is_regression { (format!("{score:.4}")) } @else { (format_percent(*score)) } }
                        td { (format!("{loss:.4}")) } td { (format!("{model_us:.1}")) }
                    }
                }
            } }
        }
    };
    html! {
        @if sorted_trials.is_empty() { p { "The method was given in full, so none was compared." } } @else {
            p.small { "These figures were used to select the method, so the best are overestimates. The lowest loss is selected; among ties, the fastest method." }
            (table(&sorted_trials.iter().filter(is_best).copied().collect::<Vec<_>>()))
            details { summary { "All " (sorted_trials.len()) " trials" } (table(&sorted_trials)) }
            details { summary { "What each fold's own search chose" } ol { @for test_set in &training_run.test_sets { li { code { (test_set.method) } } } } }
        }
    }
}
