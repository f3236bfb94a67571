//! Renders a chart as inline SVG, with an HTML legend and caption.

use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;

use crate::linalg::find_value_range;

/// Colour-blind-safe colours from the Paul Tol and Okabe-Ito palettes.
const COLOURS: [u32; 10] = [
    0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x332288, 0x999933, 0x882255,
    0x555555,
];
const WIDTH_PX: u32 = 560;
const HEIGHT_PX: u32 = 340;
const MAX_POINTS: usize = 600;

/// How the series of a chart are drawn.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// Lines only.
    Line,
    /// Point markers only.
    Dots,
    /// Lines with point markers.
    LineAndDots,
}

/// One line or set of markers.
pub(crate) struct Series<'a> {
    /// The legend entry. An empty name has none.
    pub name: &'a str,
    /// The (x, y) coordinates.
    pub points: Vec<(f64, f64)>,
}

impl Series<'_> {
    /// Creates a series with no legend entry.
    pub(crate) fn unnamed(points: Vec<(f64, f64)>) -> Self {
        Self { name: "", points }
    }
}

/// A line or scatter chart.
pub(crate) struct Chart<'a> {
    /// Text shown below the legend.
    pub caption: &'a str,
    /// The x axis label. It enters the SVG unescaped, so must not be user input.
    pub x_label: &'static str,
    /// The y axis label, also unescaped.
    pub y_label: &'static str,
    /// How all the series are drawn.
    pub style: Style,
    /// The series, in order of colour.
    pub series: Vec<Series<'a>>,
    /// The x coordinates at which to draw vertical lines.
    pub x_markers: &'a [f64],
}

fn get_series_colour(series_index: usize) -> RGBColor {
    let [_, red, green, blue] = COLOURS[series_index % COLOURS.len()].to_be_bytes();
    RGBColor(red, green, blue)
}

/// Returns the colour of series `series_index` as `#rrggbb`.
pub(crate) fn format_css_colour(series_index: usize) -> String {
    format!("#{:06x}", COLOURS[series_index % COLOURS.len()])
}

/// Renders a legend entry for each non-empty name.
pub(crate) fn render_legend<'a>(names: impl Iterator<Item = &'a str>) -> Markup {
    html! {
        @for (index, name) in names.enumerate().filter(|(_, name)| !name.is_empty()) {
            span.key { i style={ "background: " (format_css_colour(index)) } {} (name) }
        }
    }
}

impl Chart<'_> {
    /// Renders the chart as an HTML `figure`.
    pub(crate) fn render(&self) -> Markup {
        let mut svg = String::new();
        self.draw(&mut svg).expect("drawing into a string cannot fail");
        html! {
            figure {
                (PreEscaped(svg))
                figcaption {
                    (render_legend(self.series.iter().map(|series| series.name)))
                    div { (self.caption) }
                }
            }
        }
    }

    fn draw(&self, svg: &mut String) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        let is_finite = |(x, y): &&(f64, f64)| x.is_finite() && y.is_finite();
        let points = || self.series.iter().flat_map(|series| &series.points).filter(is_finite);
        let x_range = compute_axis_range(points().map(|&(x, _)| x));
        let y_range = compute_axis_range(points().map(|&(_, y)| y));
        let area = SVGBackend::with_string(svg, (WIDTH_PX, HEIGHT_PX)).into_drawing_area();
        let mut builder = ChartBuilder::on(&area);
        builder.margin(10).margin_right(24).x_label_area_size(42).y_label_area_size(62);
        let mut chart = builder.build_cartesian_2d(x_range, y_range.clone())?;
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0)
            .bold_line_style(BLACK.mix(0.07))
            .x_labels(8)
            .y_labels(7)
            .label_style(("sans-serif", 17));
        mesh.x_label_formatter(&format_tick)
            .y_label_formatter(&format_tick)
            .x_desc(self.x_label)
            .y_desc(self.y_label)
            .draw()?;
        let vertical_line =
            |&x: &f64| PathElement::new([(x, y_range.start), (x, y_range.end)], BLACK.mix(0.3));
        chart.draw_series(self.x_markers.iter().map(vertical_line))?;
        for (index, Series { points, .. }) in self.series.iter().enumerate() {
            let step = points.len().div_ceil(MAX_POINTS).max(1);
            let points =
                points.iter().step_by(step).chain(points.last()).filter(is_finite).copied();
            if self.style != Style::Dots {
                chart.draw_series(LineSeries::new(
                    points.clone(),
                    get_series_colour(index).stroke_width(2),
                ))?;
            }
            if self.style != Style::Line {
                chart.draw_series(points.map(|point| {
                    Circle::new(point, 3, get_series_colour(index).mix(0.6).filled())
                }))?;
            }
        }
        area.present()
    }
}

fn format_tick(value: &f64) -> String {
    // Converting to `f32` removes the rounding error accumulated by the tick step.
    az::cast::<f64, f32>((value * 1e9).round() / 1e9 + 0.0).to_string()
}

/// Returns the range of `values`, padded by 3% on each side and never empty.
fn compute_axis_range(values: impl Iterator<Item = f64>) -> std::ops::Range<f64> {
    let range = find_value_range(values);
    let (low, high) = if range.is_empty() { (0.0, 1.0) } else { range.into_inner() };
    let padding = if high - low > 1e-6 * high.abs() {
        0.03 * (high - low)
    } else {
        0.01 * high.abs().max(1.0)
    };
    low - padding..high + padding
}
