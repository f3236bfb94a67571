//! Streaming run-based connected-component labelling, with 8-connectivity.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use memchr::memchr;

use super::capacity::ensure_capacity;
use crate::recipe::Shape;
use crate::units::{BeltInterval, LineNumber, Position, to_f64};

/// Bounding box, area and centroid of a blob.
#[derive(Debug, Clone, Default)]
pub struct BlobGeometry {
    /// The first scan line that contains the blob.
    pub first_line: LineNumber,
    /// The last scan line that contains the blob, inclusive.
    pub last_line: LineNumber,
    /// The cross-belt extent, in pixels.
    pub columns: Range<usize>,
    /// The area, in pixels.
    pub pixel_count: u64,
    /// The number of pixels excluded from the measurements because they are saturated.
    pub saturated_pixel_count: u64,
    /// The extent along the belt.
    pub(crate) interval: BeltInterval,
    /// The end of the part that was blasted while the blob was still in view, if any.
    pub(crate) blasted_to: Option<Position>,
    /// At least one blast for a part still in view could not be scheduled in time.
    pub(crate) has_late_blast: bool,
    /// Shape measures. `None` unless the recipe requires them.
    pub shape: Option<Shape>,
    column_sum: f64,
    position_sum: f64,
}

impl BlobGeometry {
    /// Returns the cross-belt centroid, in pixel widths from the edge of the image.
    pub fn centroid_column(&self) -> f64 {
        self.column_sum / to_f64(self.pixel_count)
    }

    /// Returns the centroid along the belt.
    pub fn centroid_position(&self) -> Position {
        Position(self.position_sum / to_f64(self.pixel_count))
    }

    /// Returns the part of `interval` that has not been blasted.
    pub(crate) fn unblasted_interval(&self) -> BeltInterval {
        BeltInterval { front: self.blasted_to.unwrap_or(self.interval.front), ..self.interval }
    }

    /// Creates the geometry of a box with `pixel_count` uniformly distributed pixels.
    pub(crate) fn from_box(
        columns: Range<usize>,
        [first_line, last_line]: [LineNumber; 2],
        interval: BeltInterval,
        pixel_count: u64,
    ) -> Self {
        Self {
            first_line,
            last_line,
            pixel_count,
            interval,
            column_sum: to_f64(pixel_count) * to_f64(columns.start + columns.end) / 2.0,
            position_sum: to_f64(pixel_count) * interval.midpoint().0,
            columns,
            ..Self::default()
        }
    }

    fn from_run(columns: Range<usize>, line: LineNumber, interval: BeltInterval) -> Self {
        Self::from_box(columns.clone(), [line; 2], interval, columns.len() as u64)
    }

    fn merge(&mut self, other: &Self) {
        if self.blasted_to.or(other.blasted_to).is_some() {
            self.blasted_to =
                Some(self.unblasted_interval().front.min(other.unblasted_interval().front));
        }
        self.first_line = self.first_line.min(other.first_line);
        self.last_line = self.last_line.max(other.last_line);
        self.columns.start = self.columns.start.min(other.columns.start);
        self.columns.end = self.columns.end.max(other.columns.end);
        self.interval.front = self.interval.front.min(other.interval.front);
        self.interval.rear = self.interval.rear.max(other.interval.rear);
        self.pixel_count += other.pixel_count;
        self.has_late_blast |= other.has_late_blast;
        self.column_sum += other.column_sum;
        self.position_sum += other.position_sum;
    }
}

/// Consecutive foreground pixels of one scan line.
#[derive(Debug, Clone)]
pub(super) struct Run {
    /// The index of the line in the ring buffer.
    pub ring_index: u64,
    pub columns: Range<usize>,
}

impl Run {
    /// Returns the minimum `ring_index` of `runs`, or 0 if there are none.
    pub(crate) fn find_first_ring_index(runs: &[Self]) -> u64 {
        runs.iter().map(|run| run.ring_index).min().unwrap_or_default()
    }

    pub(crate) fn get_line_offset(&self, first_ring_index: u64) -> usize {
        az::cast(self.ring_index - first_ring_index)
    }

    /// Yields the line offset of each run from the first line, and its columns.
    pub(crate) fn iter_relative(
        runs: &[Self],
    ) -> impl Iterator<Item = (usize, Range<usize>)> + Clone {
        let first_ring_index = Self::find_first_ring_index(runs);
        runs.iter().map(move |run| (run.get_line_offset(first_ring_index), run.columns.clone()))
    }
}

#[derive(Default)]
pub(super) struct Blob {
    pub geometry: BlobGeometry,
    /// The blob is adjacent to unscanned lines.
    pub is_truncated: bool,
    /// The blob is longer than the ring buffer.
    pub exceeds_ring: bool,
    /// The blob consists of several kernels that were not separated. Set after it is closed.
    pub is_clump: bool,
    /// Convex hull area - blob area. Set after the blob is closed.
    pub concavity_pixels: u64,
    runs: Vec<Run>,
    /// The ring index of the first line. `None` once the mask (`runs`) has been dropped.
    mask_start_index: Option<u64>,
}

impl Blob {
    pub(crate) fn runs(&self) -> Option<&[Run]> {
        self.mask_start_index.map(|_| self.runs.as_slice())
    }

    pub(crate) fn get_solidity(&self) -> f64 {
        to_f64(self.geometry.pixel_count)
            / to_f64(self.geometry.pixel_count + self.concavity_pixels)
    }

    /// Appends `run` to this part of a split blob.
    pub(crate) fn add_run(&mut self, run: Run, line: LineNumber, interval: BeltInterval) {
        let geometry = BlobGeometry::from_run(run.columns.clone(), line, interval);
        match self.mask_start_index.replace(run.ring_index) {
            Some(_) => self.geometry.merge(&geometry),
            None => self.geometry = geometry,
        }
        self.runs.push(run);
    }

    pub(crate) fn drop_mask(&mut self) {
        self.mask_start_index = None;
        self.runs.clear();
    }

    fn merge(&mut self, other: &mut Self) {
        self.geometry.merge(&other.geometry);
        self.is_truncated |= other.is_truncated;
        self.exceeds_ring |= other.exceeds_ring;
        self.mask_start_index =
            self.mask_start_index.zip(other.mask_start_index).map(|(a, b)| a.min(b));
        // Copying the shorter list keeps the total merge cost near linear.
        if other.runs.len() > self.runs.len() {
            mem::swap(&mut self.runs, &mut other.runs);
        }
        self.runs.append(&mut other.runs);
        if self.mask_start_index.is_none() {
            self.drop_mask();
        }
    }
}

/// A run of the previous or the current line, and the open blob that it belongs to.
struct LabelledRun {
    columns: Range<usize>,
    blob_index: usize,
}

#[derive(Default)]
pub(super) struct BlobTracker {
    open: Vec<Blob>,
    /// Union-find parent of each open blob, for the merges of the current line.
    parents: Vec<usize>,
    /// The runs of the previous and the current line.
    previous_runs: Vec<LabelledRun>,
    current_runs: Vec<LabelledRun>,
    /// No gap precedes the next line. Initially false, so a kernel in line 0 is truncated.
    is_contiguous: bool,
    closed: VecDeque<Blob>,
    continued: Vec<Blob>,
    new_indices: Vec<usize>,
    run_list_pool: Vec<Vec<Run>>,
}

impl BlobTracker {
    /// Adds the `foreground` mask of a line, and closes the blobs that it does not continue.
    pub(crate) fn push_line(
        &mut self,
        foreground: &[u8],
        ring_index: u64,
        line: LineNumber,
        interval: BeltInterval,
    ) {
        self.parents.clear();
        self.parents.extend(0..self.open.len());
        let mut end = 0;
        let mut first_touching_index = 0;
        while let Some(offset) = memchr(1, &foreground[end..]) {
            let start = end + offset;
            end = memchr(0, &foreground[start..]).map_or(foreground.len(), |length| start + length);
            while self
                .previous_runs
                .get(first_touching_index)
                .is_some_and(|run| run.columns.end < start)
            {
                first_touching_index += 1;
            }
            let geometry = BlobGeometry::from_run(start..end, line, interval);
            let owner_index = match self.merge_touching(first_touching_index, end) {
                Some(owner_index) => {
                    self.open[owner_index].geometry.merge(&geometry);
                    owner_index
                }
                None => self.open_blob(geometry, ring_index),
            };
            let blob = &mut self.open[owner_index];
            if blob.mask_start_index.is_some() {
                blob.runs.push(Run { ring_index, columns: start..end });
            }
            self.current_runs.push(LabelledRun { columns: start..end, blob_index: owner_index });
        }
        self.close_ended_blobs(line);
        self.is_contiguous = true;
    }

    /// Preallocates for lines of `sample_count` pixels, `part_count` parts of a split blob, and
    /// `run_count` runs per blob. Run lists circulate between blobs, so each gets full capacity.
    pub(crate) fn reserve(&mut self, sample_count: usize, part_count: usize, run_count: usize) {
        let runs_per_line = sample_count.div_ceil(2);
        // The blobs of the previous line, and those that begin in this one.
        let blob_count = 2 * runs_per_line;
        ensure_capacity(&mut self.open, blob_count);
        ensure_capacity(&mut self.continued, blob_count);
        ensure_capacity(&mut self.parents, blob_count);
        ensure_capacity(&mut self.new_indices, blob_count);
        ensure_capacity(&mut self.previous_runs, runs_per_line);
        ensure_capacity(&mut self.current_runs, runs_per_line);
        self.closed.reserve(blob_count);
        let list_count = (runs_per_line + part_count).max(self.run_list_pool.len());
        self.run_list_pool.resize_with(list_count, Vec::new);
        self.run_list_pool.reserve(blob_count);
        for runs in &mut self.run_list_pool {
            ensure_capacity(runs, run_count);
        }
    }

    /// Marks all open blobs, and those that begin in the next line, as truncated.
    pub(crate) fn mark_discontinuity(&mut self) {
        self.is_contiguous = false;
        for blob in &mut self.open {
            blob.is_truncated = true;
        }
    }

    pub(crate) fn close_all(&mut self) {
        self.closed.extend(self.open.drain(..));
        self.previous_runs.clear();
    }

    pub(crate) fn take_closed(&mut self) -> Option<Blob> {
        self.closed.pop_front()
    }

    pub(crate) fn acquire_blob(&mut self) -> Blob {
        Blob { runs: self.run_list_pool.pop().unwrap_or_default(), ..Blob::default() }
    }

    pub(crate) fn recycle(&mut self, mut blob: Blob) {
        blob.runs.clear();
        self.run_list_pool.push(blob.runs);
    }

    pub(crate) fn open_mut(&mut self) -> &mut [Blob] {
        &mut self.open
    }

    pub(crate) fn iter_measurable(&self) -> impl Iterator<Item = &Blob> {
        self.open.iter().filter(|blob| blob.mask_start_index.is_some())
    }

    /// Drops the masks that start before `min_ring_index`, and returns the minimum start index of
    /// the remaining masks.
    pub(crate) fn drop_masks_before(&mut self, min_ring_index: u64) -> Option<u64> {
        for blob in &mut self.open {
            if blob.mask_start_index.is_some_and(|start_index| start_index < min_ring_index) {
                blob.drop_mask();
                blob.exceeds_ring = true;
            }
        }
        self.open.iter().filter_map(|blob| blob.mask_start_index).min()
    }

    fn open_blob(&mut self, geometry: BlobGeometry, ring_index: u64) -> usize {
        let runs = self.run_list_pool.pop().unwrap_or_default();
        self.parents.push(self.open.len());
        self.open.push(Blob {
            geometry,
            is_truncated: !self.is_contiguous,
            runs,
            mask_start_index: Some(ring_index),
            ..Blob::default()
        });
        self.open.len() - 1
    }

    /// Merges the blobs of `previous_runs[first_run_index..]` that touch a run with the exclusive
    /// end column `end`, and returns the index of the merged blob.
    fn merge_touching(&mut self, first_run_index: usize, end: usize) -> Option<usize> {
        let mut owner_index = None;
        for run in
            self.previous_runs[first_run_index..].iter().take_while(|run| run.columns.start <= end)
        {
            let other_index = find_root(&mut self.parents, run.blob_index);
            let owner_index = *owner_index.get_or_insert(other_index);
            if let Ok([target, source]) = self.open.get_disjoint_mut([owner_index, other_index]) {
                target.merge(source);
                self.parents[other_index] = owner_index;
            }
        }
        owner_index
    }

    /// Closes the blobs that `line` did not continue, and renumbers the others.
    fn close_ended_blobs(&mut self, line: LineNumber) {
        self.new_indices.clear();
        for (index, blob) in self.open.drain(..).enumerate() {
            self.new_indices.push(self.continued.len());
            if self.parents[index] != index {
                self.run_list_pool.push(blob.runs);
            } else if blob.geometry.last_line == line {
                self.continued.push(blob);
            } else {
                self.closed.push_back(blob);
            }
        }
        mem::swap(&mut self.open, &mut self.continued);
        self.previous_runs.clear();
        for run in self.current_runs.drain(..) {
            let blob_index = self.new_indices[find_root(&mut self.parents, run.blob_index)];
            self.previous_runs.push(LabelledRun { blob_index, ..run });
        }
    }
}

/// Returns the union-find root of `index`, with path halving.
pub(super) fn find_root(parents: &mut [usize], mut index: usize) -> usize {
    while parents[index] != index {
        parents[index] = parents[parents[index]];
        index = parents[index];
    }
    index
}
