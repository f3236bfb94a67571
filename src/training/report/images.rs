//! Renders the report's kernel images and class maps.

use std::collections::BTreeMap;

use maud::{Markup, html};
use seedsort_core::error::Result;
use seedsort_core::features::{TextureExtractor, glcm};
use seedsort_io::grayscale_png;
use seedsort_io::table::CAPTURE_COLUMN;

use super::chart::{format_css_colour, render_legend};
use crate::extract::BOUNDING_BOX_COLUMNS;
use crate::linalg::argmax;
use crate::nested_cv::TrainingRun;
use crate::samples::Samples;

const MAX_KERNELS_PER_CLASS: usize = 3;
const MAX_CLASSES: usize = 16;
const MAX_MAPS: usize = 4;
/// A map shows at most this many test rows, from the start of the capture.
const MAX_ROWS_PER_MAP: usize = 3_000;

/// Renders principal-component images of a few rows per class, if pixel data is available.
pub(crate) fn render_component_images(samples: &Samples<'_>, training_run: &TrainingRun) -> Markup {
    let all_samples = (0..samples.sample_count()).collect::<Vec<_>>();
    let preprocessing = &training_run.fitted.preprocessing;
    let fit_texture = || {
        (!samples.auxiliary.cubes.is_empty())
            .then(|| samples.fit_texture(&all_samples, &preprocessing.measured_bands).ok())
            .flatten()
    };
    let Some(texture) = preprocessing.texture.clone().or_else(fit_texture) else { return html! {} };
    let encode_image = |sample: usize, component: usize| {
        let levels = TextureExtractor::default().compute_image(
            &texture,
            component,
            samples.get_cube(sample, &preprocessing.measured_bands).view(),
        );
        let greys: Vec<_> = levels
            .iter()
            .map(|&level| if level == glcm::BACKGROUND_LEVEL { 0 } else { 38 + 7 * level })
            .collect();
        grayscale_png::encode_data_url(&greys, levels.ncols())
    };
    html! {
        h2 { "Component images" }
        div.scroll { table.kernels {
            tr { th { "Class" } @for component in 1..=texture.components.len() { th.text { "PC " (component) } } }
            @for (class, members) in samples.group_by_class(&all_samples).iter().enumerate().take(MAX_CLASSES) {
                tr { th { (samples.classes().get(class).map_or("", String::as_str)) }
                    @for component in 0..texture.components.len() { td.text {
                        @for &sample in members.iter().step_by(members.len().div_ceil(MAX_KERNELS_PER_CLASS)) { img alt="" src=(encode_image(sample, component)); }
                    } } }
            }
        } }
    }
}

/// One test row's inclusive bounding box in its capture, and its classes.
struct LabelledBox {
    first_line: f64,
    last_line: f64,
    first_pixel: f64,
    last_pixel: f64,
    true_class: usize,
    predicted_class: usize,
}

/// Renders maps of true and predicted classes for up to `MAX_MAPS` captures. Renders nothing for
/// regression, or if the table has no bounding-box and capture columns.
pub(crate) fn render_class_maps(
    samples: &Samples<'_>,
    training_run: &TrainingRun,
) -> Result<Markup> {
    let table = &samples.source.table;
    let box_columns = BOUNDING_BOX_COLUMNS
        .into_iter()
        .map(|name| table.find_column(name))
        .collect::<Result<Option<Vec<_>>>>()?;
    let Some(box_columns) = box_columns else { return Ok(html! {}) };
    let Some(capture_column) = table.find_column(CAPTURE_COLUMN)? else { return Ok(html! {}) };
    if samples.classes().is_empty() {
        return Ok(html! {});
    }
    let mut captures = BTreeMap::<&str, Vec<LabelledBox>>::new();
    for (sample, probabilities) in training_run.predictions.iter() {
        let row = samples.rows[sample];
        let edges: Vec<_> =
            box_columns.iter().map(|&column| table.cell(row, column).parse()).collect();
        if let [Ok(first_line), Ok(last_line), Ok(first_pixel), Ok(last_pixel)] = edges[..] {
            captures.entry(table.cell(row, capture_column)).or_default().push(LabelledBox {
                first_line,
                last_line,
                first_pixel,
                last_pixel,
                true_class: samples.get_class(sample),
                predicted_class: argmax(probabilities.iter().copied()),
            });
        }
    }
    for boxes in captures.values_mut() {
        boxes.sort_by(|a, b| a.first_line.total_cmp(&b.first_line));
        boxes.truncate(MAX_ROWS_PER_MAP);
    }
    let step = captures.len().div_ceil(MAX_MAPS).max(1);
    Ok(html! {
        @if !captures.is_empty() {
            h2 { "Class maps" }
            p.small { (render_legend(samples.classes().iter().map(String::as_str))) "Held-out rows, at their belt positions. The belt runs from right to left." }
        }
        @for (name, boxes) in captures.iter().step_by(step) {
            div.pair {
                figure { (render_class_map(boxes, |labelled| labelled.true_class)) figcaption { (name) ", true" } }
                figure { (render_class_map(boxes, |labelled| labelled.predicted_class)) figcaption { (name) ", predicted" } }
            }
        }
    })
}

/// Draws `boxes`, which must be non-empty and sorted by `first_line`, with lines along the x axis.
fn render_class_map(boxes: &[LabelledBox], get_class: fn(&LabelledBox) -> usize) -> Markup {
    let start_line = boxes[0].first_line;
    let end_line = boxes.iter().map(|labelled| labelled.last_line + 1.0).fold(1.0, f64::max);
    let end_pixel = boxes.iter().map(|labelled| labelled.last_pixel + 1.0).fold(1.0, f64::max);
    let mut paths = BTreeMap::<usize, String>::new();
    for labelled in boxes {
        let LabelledBox { first_line, last_line, first_pixel, last_pixel, .. } = labelled;
        *paths.entry(get_class(labelled)).or_default() += &format!(
            "M{first_line} {first_pixel}H{}V{}H{first_line}z",
            last_line + 1.0,
            last_pixel + 1.0
        );
    }
    html! {
        svg.map viewBox={ (start_line) " 0 " (end_line - start_line) " " (end_pixel) } {
            @for (&class, path) in &paths { path fill=(format_css_colour(class)) d=(path) {} }
        }
    }
}
