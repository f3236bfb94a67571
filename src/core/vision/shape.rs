//! Measures a kernel's size and shape in millimetres, from its pixel runs.

use std::ops::Range;

use super::capacity::ensure_capacity;
use crate::recipe::{Scale, Shape};
use crate::units::to_f64;

/// Measures shapes with reusable buffers. A run is a line offset and a range of columns.
#[derive(Default)]
pub struct ShapeMeasurer {
    /// For each line, its extent. `None` if the line has no run.
    extents: Vec<Option<Extent>>,
    hull_vertices: Vec<Vertex>,
}

/// The raw moments of a set of pixels up to second order, with `x` and `y` in millimetres.
#[derive(Default)]
struct MomentSums {
    count: f64,
    x: f64,
    y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

/// The first and last column of the runs of one line.
#[derive(Clone, Copy)]
struct Extent {
    left: i64,
    right: i64,
}

/// A vertex of one side of a convex hull. `x` increases outwards, and `y` is the line offset.
#[derive(Clone, Copy)]
struct Vertex {
    x: i64,
    y: i64,
}

impl ShapeMeasurer {
    pub(super) fn reserve(&mut self, line_count: usize) {
        ensure_capacity(&mut self.extents, line_count);
        ensure_capacity(&mut self.hull_vertices, line_count);
    }

    /// Measures the shape of `runs`. Length and width are the axes of the ellipse with the same
    /// second moments.
    pub fn measure_shape(
        &mut self,
        runs: impl Iterator<Item = (usize, Range<usize>)> + Clone,
        scale: Scale,
    ) -> Shape {
        let mut sums = MomentSums::default();
        for (line, columns) in runs.clone() {
            let count = to_f64(columns.len());
            let x_mm = to_f64(columns.start + columns.end) / 2.0 * scale.pixel_mm;
            let y_mm = to_f64(line) * scale.line_mm;
            sums.count += count;
            sums.x += count * x_mm;
            sums.y += count * y_mm;
            sums.xx += count * (x_mm.powi(2) + (count * scale.pixel_mm).powi(2) / 12.0);
            sums.yy += count * (y_mm.powi(2) + scale.line_mm.powi(2) / 12.0);
            sums.xy += count * x_mm * y_mm;
        }
        let MomentSums { count, x, y, xx, yy, xy } = sums;
        let x_variance = (xx - x * x / count) / count;
        let y_variance = (yy - y * y / count) / count;
        let covariance = (xy - x * y / count) / count;
        // The eigenvalues of the covariance matrix are `mean` +/- `spread`.
        let mean = x_variance.midpoint(y_variance);
        let spread = ((x_variance - y_variance) / 2.0).hypot(covariance);
        let [length, width] = [mean + spread, mean - spread].map(|variance| 4.0 * variance.sqrt());
        let solidity = count / to_f64(self.count_hull_pixels(runs));
        Shape([count * scale.area_mm2(), length, width, width / length, solidity].map(az::cast))
    }

    /// Counts the pixels whose centres lie in the convex hull of the pixel centres of `runs`.
    pub(crate) fn count_hull_pixels(
        &mut self,
        runs: impl Iterator<Item = (usize, Range<usize>)>,
    ) -> u64 {
        self.extents.clear();
        for (line, columns) in runs {
            self.extents.resize(self.extents.len().max(line + 1), None);
            let [left, right] = [columns.start, columns.end - 1].map(az::cast::<usize, i64>);
            let extent = self.extents[line].get_or_insert(Extent { left, right });
            *extent = Extent { left: extent.left.min(left), right: extent.right.max(right) };
        }
        // Each line has right - left + 1 pixels.
        let negated_left_sum = self.sum_hull_side(|extent| -extent.left);
        let right_sum = self.sum_hull_side(|extent| extent.right);
        let line_count =
            self.hull_vertices[self.hull_vertices.len() - 1].y - self.hull_vertices[0].y + 1;
        az::cast(negated_left_sum + right_sum + line_count)
    }

    /// Builds one side of the hull by the monotone chain algorithm, and returns the sum over all
    /// lines of the greatest integer `x` inside it.
    fn sum_hull_side(&mut self, get_x: impl Fn(Extent) -> i64) -> i64 {
        self.hull_vertices.clear();
        for (extent, y) in self.extents.iter().zip(0..) {
            let Some(x) = extent.map(&get_x) else { continue };
            while let [.., a, b] = self.hull_vertices[..]
                && (b.x - a.x) * (y - a.y) <= (x - a.x) * (b.y - a.y)
            {
                self.hull_vertices.pop();
            }
            self.hull_vertices.push(Vertex { x, y });
        }
        let sum_edge = |&[a, b]: &[Vertex; 2]| {
            (1..=b.y - a.y).map(|dy| a.x + ((b.x - a.x) * dy).div_euclid(b.y - a.y)).sum::<i64>()
        };
        self.hull_vertices[0].x + self.hull_vertices.array_windows().map(sum_edge).sum::<i64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns whether `point` is in the convex hull of `corners`: inside their bounding box, and
    /// not separated from them by a line through two of them.
    fn is_in_hull(point: Vertex, corners: &[Vertex]) -> bool {
        let is_left = |a: &Vertex, b: &Vertex, c: &Vertex| {
            (b.x - a.x) * (c.y - a.y) > (b.y - a.y) * (c.x - a.x)
        };
        let is_separating =
            |a, b| is_left(a, b, &point) && !corners.iter().any(|c| is_left(a, b, c));
        corners.iter().any(|corner| corner.x <= point.x)
            && corners.iter().any(|corner| corner.x >= point.x)
            && !corners.iter().any(|a| corners.iter().any(|b| is_separating(a, b)))
    }

    #[test]
    fn hull_pixel_count_equals_a_brute_force_count() {
        const WIDTH: usize = 12;
        let to_vertex = |line, column| Vertex {
            x: az::cast::<usize, _>(column),
            y: az::cast::<usize, _>(line),
        };
        let mut measurer = ShapeMeasurer::default();
        for seed in 0..50 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let line_count = rng.usize(1..7);
            let mut runs = Vec::new();
            let mut corners = Vec::new();
            for line in (0..line_count).chain([rng.usize(..line_count)]) {
                let first_column = rng.usize(..WIDTH);
                let last_column = rng.usize(first_column..WIDTH);
                runs.push((line, first_column..last_column + 1));
                corners.extend([to_vertex(line, first_column), to_vertex(line, last_column)]);
            }
            let pixels =
                (0..line_count * WIDTH).map(|index| to_vertex(index / WIDTH, index % WIDTH));
            let expected = pixels.filter(|&pixel| is_in_hull(pixel, &corners)).count() as u64;
            assert_eq!(measurer.count_hull_pixels(runs.into_iter()), expected, "seed {seed}");
        }
    }
}
