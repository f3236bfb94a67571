//! Splits touching kernels by a watershed on the distance transform of their blob.

use std::ops::Range;

use super::blobs::{Run, find_root};
use super::capacity::ensure_capacity;

/// Two basins stay separate if neck width < this x the width of the narrower basin.
const MAX_NECK_RATIO: f32 = 0.8;
/// An open hole cuts a kernel into basins that peak under this fraction of the blob's maximum
/// depth, and that together have at most this area, in kernels.
const FRAGMENT_MAX_DEPTH: f32 = 0.75;
const FRAGMENTS_MAX_AREA: f64 = 1.4;
/// A part with area < this x `kernel_pixels` is a tip or a chip, and is merged with a neighbour.
const MIN_PART_AREA: f64 = 0.35;
const NO_PARENT: usize = usize::MAX;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Pass {
    /// Holes are filled, so a kernel with a dark spot is not split.
    #[default]
    FilledHoles,
    /// Holes are background, as between three kernels that touch each other.
    OpenHoles,
    /// Holes are background, and any narrowing is a neck, as between kernels side by side.
    ShallowNecks,
}

#[derive(Default)]
pub(super) struct Splitter {
    pass: Pass,
    /// `line_mm` / `pixel_mm`.
    aspect: f32,
    max_depth: f32,
    /// The width of the blob's bounding box, including a border of two pixels on each side.
    width: usize,
    /// The distance of each pixel from the background, in pixel widths.
    depths: Vec<f32>,
    /// A forest whose roots are the peaks of the basins.
    parents: Vec<usize>,
    basin_areas: Vec<u64>,
    pixel_order: Vec<usize>,
    /// Unordered pairs of adjacent basins, by their peaks, in order of decreasing neck width.
    borders: Vec<[usize; 2]>,
    /// The root of each part, indexed by part number.
    peaks: Vec<usize>,
}

impl Splitter {
    pub(crate) fn reserve(&mut self, line_count: usize, width_pixels: usize) {
        let cell_count = (line_count + 4) * (width_pixels + 4);
        ensure_capacity(&mut self.depths, cell_count);
        ensure_capacity(&mut self.parents, cell_count);
        ensure_capacity(&mut self.basin_areas, cell_count);
        ensure_capacity(&mut self.pixel_order, cell_count);
        ensure_capacity(&mut self.borders, cell_count / 4);
        ensure_capacity(&mut self.peaks, cell_count / 4);
    }

    /// Computes the distance transform of a blob, and returns its maximum in pixel widths.
    /// `aspect` is `line_mm` / `pixel_mm`.
    pub(crate) fn load_blob(
        &mut self,
        runs: &[Run],
        columns: &Range<usize>,
        aspect: f32,
        pass: Pass,
    ) -> f32 {
        let first_ring_index = Run::find_first_ring_index(runs);
        let width = columns.len() + 4;
        let end = runs
            .iter()
            .map(|run| get_cells(run, first_ring_index, columns).end)
            .max()
            .unwrap_or_default();
        self.width = width;
        self.aspect = aspect;
        self.pass = pass;
        self.depths.clear();
        self.depths.resize(end.next_multiple_of(width) + 2 * width, -1.0);
        for run in runs {
            self.depths[get_cells(run, first_ring_index, columns)].fill(f32::MAX);
        }
        match pass {
            Pass::FilledHoles => self.fill_holes(),
            _ => self.depths.iter_mut().for_each(|depth| *depth = depth.max(0.0)),
        }
        self.compute_distance_transform(aspect);
        self.max_depth = self.depths.iter().copied().fold(0.0, f32::max);
        self.max_depth
    }

    /// Returns the area of the loaded blob, including any filled holes.
    pub(crate) fn count_pixels(&self) -> u64 {
        self.depths.iter().map(|&depth| u64::from(depth > 0.0)).sum()
    }

    /// Splits the loaded blob, and calls `on_run` with the part number of each resulting run. Part
    /// numbers are consecutive from 0.
    pub(crate) fn split(
        &mut self,
        runs: &[Run],
        columns: &Range<usize>,
        kernel_pixels: f64,
        mut on_run: impl FnMut(usize, Run),
    ) {
        match self.pass {
            Pass::ShallowNecks => self.flood_basins(1.0, 0.0),
            _ => self.flood_basins(MAX_NECK_RATIO, self.aspect.max(1.0).sqrt()),
        }
        let first_ring_index = Run::find_first_ring_index(runs);
        self.basin_areas.clear();
        self.basin_areas.resize(self.depths.len(), 0);
        for cell in runs.iter().flat_map(|run| get_cells(run, first_ring_index, columns)) {
            self.basin_areas[find_root(&mut self.parents, cell)] += 1;
        }
        if self.pass == Pass::OpenHoles {
            self.merge_fragments(az::cast(FRAGMENTS_MAX_AREA * kernel_pixels));
        }
        self.merge_small_basins(az::cast(MIN_PART_AREA * kernel_pixels));
        self.peaks.clear();
        for run in runs {
            let cells = get_cells(run, first_ring_index, columns);
            let mut start = run.columns.start;
            for cell in cells.clone() {
                self.parents[cell] = find_root(&mut self.parents, cell);
            }
            for basin_roots in self.parents[cells].chunk_by(usize::eq) {
                let part_number = self.peaks.iter().position(|&peak| peak == basin_roots[0]);
                let part_number = part_number.unwrap_or_else(|| {
                    self.peaks.push(basin_roots[0]);
                    self.peaks.len() - 1
                });
                on_run(
                    part_number,
                    Run { ring_index: run.ring_index, columns: start..start + basin_roots.len() },
                );
                start += basin_roots.len();
            }
        }
    }

    /// Marks enclosed background as foreground. A dark spot in a kernel would create two necks.
    fn fill_holes(&mut self) {
        let depths = &mut self.depths;
        let stack = &mut self.pixel_order;
        stack.clear();
        stack.push(0);
        while let Some(cell) = stack.pop() {
            for next in
                [cell.wrapping_sub(1), cell + 1, cell.wrapping_sub(self.width), cell + self.width]
            {
                if let Some(depth) = depths.get_mut(next).filter(|depth| **depth < 0.0) {
                    *depth = 0.0;
                    stack.push(next);
                }
            }
        }
        depths.iter_mut().filter(|depth| **depth < 0.0).for_each(|depth| *depth = f32::MAX);
    }

    /// Computes a 5 x 5 chamfer distance, which is within 3% of the Euclidean distance.
    fn compute_distance_transform(&mut self, aspect: f32) {
        let depths = &mut self.depths;
        let width = self.width;
        let length = |dx: f32, dy: f32| dx.hypot(dy * aspect);
        let steps = [
            (1, 1.0),
            (width, aspect),
            (width - 1, length(1.0, 1.0)),
            (width + 1, length(1.0, 1.0)),
            (width - 2, length(2.0, 1.0)),
            (width + 2, length(2.0, 1.0)),
            (2 * width - 1, length(1.0, 2.0)),
            (2 * width + 1, length(1.0, 2.0)),
        ];
        // Reversing the buffer turns the forward pass into the backward pass.
        for _ in 0..2 {
            for cell in 0..depths.len() {
                if depths[cell] > 0.0 {
                    let candidates =
                        steps.iter().map(|&(offset, length)| depths[cell - offset] + length);
                    depths[cell] = candidates.fold(depths[cell], f32::min);
                }
            }
            depths.reverse();
        }
    }

    /// Floods in order of decreasing depth. Two basins merge unless they meet at a depth below both
    /// `neck_ratio` x peak and peak - `min_prominence`, for the lower of their peaks.
    fn flood_basins(&mut self, neck_ratio: f32, min_prominence: f32) {
        let Self { width, depths, parents, pixel_order, borders, .. } = self;
        pixel_order.clear();
        pixel_order.extend((0..depths.len()).filter(|&cell| depths[cell] > 0.0));
        pixel_order.sort_unstable_by_key(|&cell| (!depths[cell].to_bits(), cell));
        parents.clear();
        parents.resize(depths.len(), NO_PARENT);
        borders.clear();
        for &cell in &*pixel_order {
            let up = cell - *width;
            let down = cell + *width;
            let neighbours = [cell - 1, cell + 1, up, down, up - 1, up + 1, down - 1, down + 1];
            let flooded = neighbours.into_iter().rev().filter(|&other| parents[other] != NO_PARENT);
            let deepest_neighbour = flooded.max_by_key(|&other| depths[other].to_bits());
            parents[cell] = deepest_neighbour.unwrap_or(cell);
            for other in neighbours {
                if parents[other] == NO_PARENT {
                    continue;
                }
                let mut pair = [find_root(parents, cell), find_root(parents, other)];
                pair.sort_by_key(|&peak| depths[peak].to_bits());
                let [lower, higher] = pair;
                if lower == higher {
                    continue;
                }
                if depths[cell] >= (neck_ratio * depths[lower]).min(depths[lower] - min_prominence)
                {
                    parents[lower] = higher;
                } else if borders.last() != Some(&pair) {
                    borders.push(pair);
                }
            }
        }
    }

    /// Merges the basins around a hole inside one kernel, up to a combined area of `max_pixels`.
    fn merge_fragments(&mut self, max_pixels: u64) {
        let Self { depths, max_depth, parents, basin_areas, borders, .. } = self;
        for pair in &*borders {
            let [a, b] = pair.map(|peak| find_root(parents, peak));
            let is_shallow = depths[a].max(depths[b]) < FRAGMENT_MAX_DEPTH * *max_depth;
            if a != b && is_shallow && basin_areas[a] + basin_areas[b] <= max_pixels {
                parents[a] = b;
                basin_areas[b] += basin_areas[a];
            }
        }
    }

    /// Merges each basin under `min_pixels` with the neighbour that shares its widest neck.
    fn merge_small_basins(&mut self, min_pixels: u64) {
        let Self { parents, basin_areas, borders, .. } = self;
        for pair in &*borders {
            let [a, b] = pair.map(|peak| find_root(parents, peak));
            if a != b && basin_areas[a].min(basin_areas[b]) < min_pixels {
                parents[a] = b;
                basin_areas[b] += basin_areas[a];
            }
        }
    }
}

/// Returns the indices of `run` in the padded box at `first_ring_index` and `columns`.
fn get_cells(run: &Run, first_ring_index: u64, columns: &Range<usize>) -> Range<usize> {
    let start =
        (run.get_line_offset(first_ring_index) + 2) * (columns.len() + 4) + 2 + run.columns.start
            - columns.start;
    start..start + run.columns.len()
}
