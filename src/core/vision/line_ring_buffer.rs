//! Ring buffer of the scan lines that open blobs still need, and a pool of free line buffers.

use std::collections::VecDeque;
use std::sync::Arc;

use super::scan_line::ScanLine;
use crate::limits;
use crate::units::{BeltInterval, LineNumber};

/// Lines are indexed in order of arrival, so lost lines leave no gaps in the indices.
pub(super) struct LineRingBuffer {
    lines: VecDeque<ScanLine>,
    intervals: VecDeque<BeltInterval>,
    start_index: u64,
    capacity: usize,
    buffer_pool: Vec<ScanLine>,
    template: ScanLine,
}

impl LineRingBuffer {
    pub(crate) fn new(template: ScanLine) -> Self {
        let capacity =
            (limits::MAX_RING_BYTES / template.size_bytes()).clamp(2, limits::MAX_RING_LINES);
        Self {
            lines: VecDeque::with_capacity(capacity + 1),
            intervals: VecDeque::with_capacity(capacity + 1),
            start_index: 0,
            capacity,
            buffer_pool: Vec::new(),
            template,
        }
    }

    /// Returns the maximum length of a measurable kernel, in lines.
    pub(crate) fn capacity(&self) -> u64 {
        self.capacity as u64
    }

    /// Returns the index that the next line will get.
    pub(crate) fn end_index(&self) -> u64 {
        self.start_index + self.lines.len() as u64
    }

    pub(crate) fn min_retained_index(&self) -> u64 {
        self.end_index().saturating_sub(self.capacity())
    }

    pub(crate) fn push(&mut self, line: ScanLine, interval: BeltInterval) {
        self.lines.push_back(line);
        self.intervals.push_back(interval);
    }

    /// Returns the line number and the belt interval of the line at `index`.
    pub(crate) fn get_line_location(&self, index: u64) -> (LineNumber, BeltInterval) {
        let index = az::cast::<u64, usize>(index - self.start_index);
        (self.lines[index].number, self.intervals[index])
    }

    #[inline(always)]
    pub(crate) fn iter_from(&self, index: u64) -> impl Iterator<Item = &ScanLine> {
        self.lines.range(az::cast::<u64, usize>(index - self.start_index)..)
    }

    pub(crate) fn release_before(&mut self, index: u64) {
        let count = az::cast::<u64, usize>(index - self.start_index);
        self.buffer_pool.extend(self.lines.drain(..count));
        self.intervals.drain(..count);
        self.start_index = index;
    }

    /// Returns whether `line` came from this pool. False for a buffer of a previous recipe.
    pub(crate) fn owns_buffer(&self, line: &ScanLine) -> bool {
        Arc::ptr_eq(&line.bands, &self.template.bands)
    }

    pub(crate) fn recycle(&mut self, line: ScanLine) {
        if self.owns_buffer(&line) {
            self.buffer_pool.push(line);
        }
    }

    /// Allocates until the ring and its pool hold `buffer_count` lines together.
    pub(crate) fn reserve(&mut self, buffer_count: usize) {
        let pool_length = buffer_count.saturating_sub(self.lines.len()).max(self.buffer_pool.len());
        self.buffer_pool.resize(pool_length, self.template.clone());
        self.buffer_pool.reserve(buffer_count + self.capacity);
    }

    /// Returns a free buffer. Allocates only if the pool is empty.
    pub(crate) fn acquire_buffer(&mut self) -> ScanLine {
        self.buffer_pool.pop().unwrap_or_else(|| self.template.clone())
    }
}
