//! The report's charts.

use maud::{Markup, html};
use ndarray::Axis;
use seedsort_core::error::Result;
use seedsort_core::units::to_f64;

use super::chart::{Chart, Series, Style};
use crate::curves::{CurvePoint, ScoreCurves};
use crate::fold_trainer::FoldTrainer;
use crate::linalg::{PrincipalComponents, centre_columns, multiply_matrices, select_rows};
use crate::metrics::format_percent;
use crate::nested_cv::TrainingRun;
use crate::samples::{Samples, Target};
use crate::search::MAX_SEARCH_ROWS;
use crate::split::subsample_stratified;

/// Renders the charts of one training run.
pub(crate) struct Plots<'a> {
    /// The training data.
    pub samples: &'a Samples<'a>,
    /// The results to plot.
    pub training_run: &'a TrainingRun,
}

type Points = Vec<(f64, f64)>;

impl<'a> Plots<'a> {
    fn zip_with_wavelengths(&self, values: impl IntoIterator<Item = f64>) -> Points {
        self.samples.wavelengths.iter().map(|nm| nm.0).zip(values).collect()
    }

    fn get_band_axis_label(&self) -> &'static str {
        if self.samples.source.has_wavelengths() { "wavelength, nm" } else { "band" }
    }

    /// Returns the selected wavelengths, or an empty list if the method has no selector.
    fn get_selected_wavelengths(&self) -> Vec<f64> {
        let bands = self
            .training_run
            .fitted
            .preprocessing
            .bands
            .iter()
            .filter(|_| self.training_run.method.select.is_some());
        bands.map(|&band| self.samples.wavelengths[band].0).collect()
    }

    fn get_class_name(&self, class: usize) -> &'a str {
        self.samples.classes().get(class).map_or("", String::as_str)
    }

    /// Renders the mean spectrum of each class, with markers at the selected bands.
    pub(crate) fn render_mean_spectra(&self) -> Markup {
        let classes =
            self.samples.group_by_class(&(0..self.samples.sample_count()).collect::<Vec<_>>());
        let series = classes.iter().enumerate().map(|(class, members)| {
            let sum = select_rows(self.samples.x.view(), members).sum_axis(Axis(0));
            let means = sum.iter().map(|&sum| f64::from(sum) / to_f64(members.len()));
            Series { name: self.get_class_name(class), points: self.zip_with_wavelengths(means) }
        });
        let x_markers = &self.get_selected_wavelengths();
        let caption = if x_markers.is_empty() {
            "Mean spectra. The model uses every band."
        } else {
            "Mean spectra. Vertical lines mark the selected bands."
        };
        Chart {
            caption,
            x_label: self.get_band_axis_label(),
            y_label: "mean value",
            style: Style::Line,
            series: series.collect(),
            x_markers,
        }
        .render()
    }

    /// Renders a scatter plot of the test predictions against the measured `values`.
    pub(crate) fn render_predicted_vs_measured(&self, values: &[f64]) -> Markup {
        let points = self
            .training_run
            .predictions
            .iter()
            .map(|(sample, outputs)| (values[sample], outputs[0]));
        let caption = "Held-out rows.";
        Chart {
            caption,
            x_label: "measured",
            y_label: "predicted",
            style: Style::Dots,
            series: vec![Series::unnamed(points.collect())],
            x_markers: &[],
        }
        .render()
    }

    /// Renders PCA scores, band importance, and the score, learning and precision-recall curves.
    pub(crate) fn render_diagnostics(&self) -> Result<Markup> {
        let samples = self.samples;
        let training_run = self.training_run;
        let subsample = subsample_stratified(
            samples,
            &(0..samples.sample_count()).collect::<Vec<_>>(),
            MAX_SEARCH_ROWS,
            &mut fastrand::Rng::with_seed(0),
        );
        let mut trainer = FoldTrainer::new(samples, &subsample, &[], None);
        let steps = training_run.method.get_band_steps();
        let (importance, caption) = match training_run.fitted.preprocessing.importance.clone() {
            Some(importance) => (importance, "Band importance, by the selector."),
            None => (
                trainer.compute_explained_variance(steps)?,
                "Band importance: the fraction of each preprocessed band's variance that the labels explain.",
            ),
        };
        let series = vec![Series::unnamed(self.zip_with_wavelengths(importance))];
        let importance = Chart {
            caption,
            x_label: self.get_band_axis_label(),
            y_label: "importance",
            style: Style::Line,
            series,
            x_markers: &self.get_selected_wavelengths(),
        }
        .render();
        let ScoreCurves { proxy_method, by_band_count, by_row_count } =
            ScoreCurves::compute(samples, training_run);
        let curve = |caption: &str, x_label, points: Vec<CurvePoint>| {
            let (y_label, factor) =
                if samples.classes().is_empty() { ("RMSE", 1.0) } else { ("accuracy, %", 100.0) };
            let series = vec![Series::unnamed(
                points.into_iter().map(|point| (point.count, factor * point.score)).collect(),
            )];
            Chart { caption, x_label, y_label, style: Style::LineAndDots, series, x_markers: &[] }
                .render()
        };
        let losses: Points = training_run
            .fitted
            .model
            .losses
            .iter()
            .zip(1_u32..)
            .map(|(&loss, epoch)| (epoch.into(), loss))
            .collect();
        Ok(html! {
            (self.render_pca_scores(&mut trainer)?)
            (importance)
            (curve(&format!("Score by band count on held-out rows, with a fast proxy method: {proxy_method}."), "bands", by_band_count))
            @if !by_row_count.is_empty() {
                (curve("Learning curve, on held-out rows. If it is still improving, more training data would help.", "training rows", by_row_count))
            }
            @if !losses.is_empty() {
                (Chart { caption: "Learning curve: the network's training loss.", x_label: "epoch", y_label: "loss", style: Style::Line, series: vec![Series::unnamed(losses)], x_markers: &[] }.render())
            }
            @if let Target::Classes(_) = samples.target { (self.render_precision_recall()) }
        })
    }

    fn render_pca_scores(&self, trainer: &mut FoldTrainer<'_>) -> Result<Markup> {
        let training_set =
            trainer.preprocess_training_set(self.training_run.method.get_band_steps())?;
        let (x, _) = centre_columns(training_set.x);
        let PrincipalComponents { variances, components } = PrincipalComponents::fit(x.view(), 2)?;
        let scores = multiply_matrices(x.view(), components.t());
        let mut series: Vec<_> = (0..self.samples.classes().len().max(1))
            .map(|class| Series { name: self.get_class_name(class), points: Vec::new() })
            .collect();
        for (row, &label) in scores.rows().into_iter().zip(training_set.labels) {
            let get_score = |axis: usize| row.get(axis).copied().unwrap_or(0.0);
            series[label].points.push((get_score(0), get_score(1)));
        }
        let explained_fraction = variances.sum() * to_f64(x.nrows() - 1) / x.pow2().sum();
        let caption = &format!(
            "PCA scores of the preprocessed spectra. These two components hold {} of the variance.",
            format_percent(explained_fraction)
        );
        Ok(Chart {
            caption,
            x_label: "PC 1",
            y_label: "PC 2",
            style: Style::Dots,
            series,
            x_markers: &[],
        }
        .render())
    }

    fn render_precision_recall(&self) -> Markup {
        let series = (0..self.samples.classes().len()).map(|class| {
            let curve =
                self.training_run.predictions.compute_precision_recall_curve(self.samples, class);
            let start = curve.first().map(|first| (0.0, first.precision));
            let points = curve.iter().map(|point| (point.recall, point.precision));
            Series {
                name: self.get_class_name(class),
                points: start.into_iter().chain(points).collect(),
            }
        });
        let caption = "Precision against recall, on held-out rows.";
        Chart {
            caption,
            x_label: "recall",
            y_label: "precision",
            style: Style::Line,
            series: series.collect(),
            x_markers: &[],
        }
        .render()
    }
}
