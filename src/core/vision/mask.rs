//! Binary mask of a kernel, laid out for vector operations on the ring buffer.

use std::iter::successors;
use std::mem;
use std::ops::Range;

use super::blobs::Run;
use super::capacity::ensure_capacity;
use super::scan_line::{RawSample, RawSamples, SIMD_LANE_COUNT, ScanLine};
use crate::simd::run_vectorized;

/// A saturated pixel is in a patch if at least this many of its 8 neighbours are saturated.
const MIN_PATCH_NEIGHBOURS: usize = 3;
/// The offsets of the 8 neighbours.
const DIRECTIONS: [Direction; 8] = [
    Direction { lines: 0, pixels: -1 },
    Direction { lines: 0, pixels: 1 },
    Direction { lines: -1, pixels: 0 },
    Direction { lines: 1, pixels: 0 },
    Direction { lines: -1, pixels: -1 },
    Direction { lines: 1, pixels: 1 },
    Direction { lines: -1, pixels: 1 },
    Direction { lines: 1, pixels: -1 },
];

/// The offset from a pixel to one of its neighbours.
#[derive(Clone, Copy)]
struct Direction {
    lines: isize,
    pixels: isize,
}

/// The coordinates of a pixel, relative to the first line and column of a mask.
pub(super) struct MaskPixel {
    pub line_offset: usize,
    pub column_offset: usize,
}

#[derive(Default)]
pub(super) struct Mask {
    /// The ring index of the first line.
    pub first_ring_index: u64,
    pub columns: Range<usize>,
    /// The width, rounded up to a multiple of `SIMD_LANE_COUNT`.
    stride: usize,
    /// All ones inside the kernel, zero outside.
    cells: Vec<u16>,
    /// Scratch space for `erode`. After `remove_saturated`, the previous value of `cells`.
    scratch: Vec<u16>,
}

impl Mask {
    pub(crate) fn rasterize(&mut self, runs: &[Run], columns: Range<usize>) {
        self.first_ring_index = Run::find_first_ring_index(runs);
        let row = |run: &Run| run.get_line_offset(self.first_ring_index);
        let height = runs.iter().map(row).max().unwrap_or_default() + 1;
        self.stride = columns.len().next_multiple_of(SIMD_LANE_COUNT);
        self.cells.clear();
        self.cells.resize(height * self.stride, 0);
        for run in runs {
            let start = row(run) * self.stride + run.columns.start - columns.start;
            self.cells[start..][..run.columns.len()].fill(u16::MAX);
        }
        self.columns = columns;
    }

    /// Applies up to `depth` 3 x 3 erosions, and stops before one that would empty the mask.
    pub(crate) fn erode(&mut self, depth: usize) {
        let stride = self.stride;
        for _ in 0..depth {
            self.scratch.clear();
            self.scratch.resize(self.cells.len(), 0);
            let inner_rows = self.scratch.chunks_exact_mut(stride).skip(1);
            for (row, window) in inner_rows.zip(self.cells.windows(3 * stride).step_by(stride)) {
                let column = |x: usize| window[x] & window[stride + x] & window[2 * stride + x];
                for (x, cell) in row.iter_mut().enumerate().take(stride - 1).skip(1) {
                    *cell = column(x - 1) & column(x) & column(x + 1);
                }
            }
            if !self.scratch.contains(&u16::MAX) {
                return;
            }
            mem::swap(&mut self.cells, &mut self.scratch);
        }
    }

    /// Removes the pixels whose count is at least `clip_level` in any of `rows`, and returns their
    /// number. `lines` start at `first_ring_index`, and have `sample_count` pixels in each row.
    pub(crate) fn remove_saturated<'a>(
        &mut self,
        lines: impl Iterator<Item = &'a ScanLine>,
        sample_count: usize,
        rows: &[usize],
        clip_level: f32,
    ) -> u64 {
        let initial_count = self.count_pixels();
        self.scratch.clone_from(&self.cells);
        let columns = &self.columns;
        for (cells, line) in self.cells.chunks_exact_mut(self.stride).zip(lines) {
            let starts = rows.iter().map(|row| row * sample_count + columns.start);
            let cells = &mut cells[..columns.len()];
            run_vectorized(
                #[inline(always)]
                || match &line.counts {
                    RawSamples::U16(counts) => clear_clipped(cells, counts, starts, clip_level),
                    RawSamples::F32(counts) => clear_clipped(cells, counts, starts, clip_level),
                },
            );
        }
        initial_count - self.count_pixels()
    }

    /// Yields, for each pixel that `remove_saturated` removed as part of a patch, the nearest
    /// remaining pixel in one of 8 directions.
    pub(crate) fn find_patch_substitutes(&self) -> impl Iterator<Item = MaskPixel> {
        let is_removed = |index: &usize| self.scratch[*index] != self.cells[*index];
        (0..self.cells.len()).filter(is_removed).filter_map(move |index| {
            let neighbours =
                DIRECTIONS.iter().filter_map(|&step| self.get_neighbour_index(index, step));
            if neighbours.filter(is_removed).count() < MIN_PATCH_NEIGHBOURS {
                return None;
            }
            let candidates = DIRECTIONS.iter().filter_map(|&step| {
                let ray = successors(Some(index), |&index| self.get_neighbour_index(index, step));
                let (end, step_count) = ray.zip(0..).find(|(index, _)| !is_removed(index))?;
                let squared_distance =
                    (step.lines.pow(2) + step.pixels.pow(2)) * step_count * step_count;
                (self.cells[end] != 0).then_some((squared_distance, end))
            });
            let (_, nearest) = candidates.min_by_key(|&(squared_distance, _)| squared_distance)?;
            Some(MaskPixel {
                line_offset: nearest / self.stride,
                column_offset: nearest % self.stride,
            })
        })
    }

    /// Returns the index of the cell at `step` from `index`, if it is in the mask's box.
    fn get_neighbour_index(&self, index: usize, step: Direction) -> Option<usize> {
        let line = (index / self.stride).checked_add_signed(step.lines)?;
        let pixel = (index % self.stride).checked_add_signed(step.pixels)?;
        let neighbour = line * self.stride + pixel;
        (pixel < self.stride && neighbour < self.cells.len()).then_some(neighbour)
    }

    pub(crate) fn count_pixels(&self) -> u64 {
        self.cells.iter().map(|&cell| u64::from(cell & 1)).sum()
    }

    pub(crate) fn reserve(&mut self, line_count: usize, width_pixels: usize) {
        let cell_count = line_count * width_pixels.next_multiple_of(SIMD_LANE_COUNT);
        ensure_capacity(&mut self.cells, cell_count);
        ensure_capacity(&mut self.scratch, cell_count);
    }

    #[inline(always)]
    pub(crate) fn rows(&self) -> impl ExactSizeIterator<Item = &[u16]> {
        self.cells.chunks_exact(self.stride)
    }
}

/// Clears the `cells` whose count reaches `clip_level` in a row that begins at one of `starts`.
#[inline(always)]
fn clear_clipped<T: RawSample>(
    cells: &mut [u16],
    counts: &[T],
    starts: impl Iterator<Item = usize> + Clone,
    clip_level: f32,
) {
    for (cells, offset) in cells.chunks_mut(SIMD_LANE_COUNT).zip((0..).step_by(SIMD_LANE_COUNT)) {
        let mut peaks = [T::zeroed(); SIMD_LANE_COUNT];
        for start in starts.clone() {
            let counts = &counts[start + offset..][..SIMD_LANE_COUNT];
            for lane in 0..SIMD_LANE_COUNT {
                peaks[lane] = counts[lane].update_peak(peaks[lane], u16::MAX);
            }
        }
        for (cell, peak) in cells.iter_mut().zip(peaks) {
            *cell = if peak.into() >= clip_level { 0 } else { *cell };
        }
    }
}
