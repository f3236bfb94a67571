//! Decides whether a blob is one kernel or several, and separates it into single kernels.

use super::KernelDetector;
use crate::units::to_f64;
use crate::vision::blobs::{Blob, Run};
use crate::vision::scan_line::ScanLine;
use crate::vision::split::Pass;

/// With a configured `kernel_pixels`, splitting is tried if concavity >= this x `kernel_pixels`.
/// Concavity is convex hull area - blob area.
const MIN_CONCAVITY: f64 = 0.02;
/// Otherwise it is tried if concavity >= this x min(estimated `kernel_pixels`, blob area).
const MIN_CONCAVITY_IF_ESTIMATED: f64 = 0.04;
/// A part is split again at shallow necks if area > `RESPLIT_MIN_AREA` x `kernel_pixels` and
/// solidity < `RESPLIT_MAX_SOLIDITY`.
const RESPLIT_MIN_AREA: f64 = 1.2;
const RESPLIT_MAX_SOLIDITY: f64 = 0.97;
/// A second split is accepted only if its parts retain at most this fraction of the concavity.
const MAX_REMAINING_CONCAVITY: f64 = 0.5;
/// A blob is a clump if area > `CLUMP_MIN_AREA` x `kernel_pixels` and
/// solidity < `CLUMP_MAX_SOLIDITY`.
const CLUMP_MIN_AREA: f64 = 1.5;
const CLUMP_MAX_SOLIDITY: f64 = 0.93;
/// Without `max_pixels`, a blob with area > this x `kernel_pixels` is a clump at any solidity.
const CONVEX_CLUMP_MIN_AREA: f64 = 2.5;
/// A blob with area > this x `kernel_pixels` is not split. This bounds the time per blob.
pub(super) const MAX_SPLIT_KERNELS: usize = 64;
/// The same bound in pixels, while no kernel size is known.
const MAX_SPLIT_PIXELS: u64 = 1 << 16;
/// Kernel area / area of its largest inscribed circle. For maize it is 1.1 to 1.7.
const AREA_PER_INSCRIBED_CIRCLE: f64 = 1.6;
/// Filling the gap in a ring of kernels enlarges that circle's area by up to about this factor.
const MAX_KERNELS_PER_FILLED_CIRCLE: f64 = 3.0;
/// A blob is a size sample if solidity >= `SAMPLE_MIN_SOLIDITY` and the aspect ratio of its
/// bounding box <= `SAMPLE_MAX_ELONGATION`.
const SAMPLE_MIN_SOLIDITY: f64 = 0.9;
const SAMPLE_MAX_ELONGATION: f64 = 8.0;

/// A blob with its holes filled.
#[derive(Clone, Copy)]
struct FilledShape {
    /// The area of one of its kernels, as estimated from its largest inscribed circle.
    kernel_pixels: f64,
    hole_pixels: u64,
    solidity: f64,
}

fn sum_concavity(parts: &[Blob]) -> u64 {
    parts.iter().map(|part| part.concavity_pixels).sum()
}

impl KernelDetector {
    /// Returns the estimate of `kernel_pixels` that applies to `next_line`: 0 while there is none,
    /// and `None` if the recipe needs none.
    pub(crate) fn get_estimated_kernel_pixels(&self, next_line: &ScanLine) -> Option<u64> {
        let estimate = next_line.recorded_kernel_pixels.or(self.size_estimator.get_estimate());
        self.is_estimating_size().then_some(estimate.unwrap_or(0))
    }

    fn is_estimating_size(&self) -> bool {
        self.segmentation.kernel_pixels.is_none() && self.detects_clumps
    }

    fn get_kernel_pixels(&self) -> Option<u64> {
        self.segmentation.kernel_pixels.or(self.size_estimator.get_estimate())
    }

    /// Fills the empty `parts` with the kernels of `blob`, in the order of their rear ends.
    pub(super) fn separate_blob(&mut self, mut blob: Blob, parts: &mut Vec<Blob>) {
        if !self.detects_clumps || blob.is_truncated || blob.runs().is_none() {
            return parts.push(blob);
        }
        self.measure_concavity(&mut blob);
        let kernel_pixels = self.get_kernel_pixels();
        let pixel_count = blob.geometry.pixel_count;
        let max_pixels = kernel_pixels
            .map_or(MAX_SPLIT_PIXELS, |area| area.saturating_mul(MAX_SPLIT_KERNELS as u64));
        let min_concavity_pixels = match self.segmentation.kernel_pixels {
            Some(configured_pixels) => MIN_CONCAVITY * to_f64(configured_pixels),
            None => {
                MIN_CONCAVITY_IF_ESTIMATED
                    * to_f64(kernel_pixels.unwrap_or(pixel_count).min(pixel_count))
            }
        };
        if pixel_count > max_pixels {
            blob.is_clump = self.is_clump(&blob) || kernel_pixels.is_none();
            return parts.push(blob);
        }
        if to_f64(blob.concavity_pixels) < min_concavity_pixels {
            blob.is_clump = self.is_clump(&blob);
            return parts.push(blob);
        }
        self.split_blob(&blob, parts);
        if parts.len() > 1 && self.segmentation.split == Some(true) {
            parts.sort_unstable_by_key(|part| {
                (part.geometry.last_line, part.geometry.columns.start)
            });
            self.blobs.recycle(blob);
        } else {
            blob.is_clump = parts.len() > 1 || parts.iter().any(|part| part.is_clump);
            parts.drain(..).for_each(|part| self.blobs.recycle(part));
            parts.push(blob);
        }
    }

    /// Fills the empty `parts` with at least one part, and marks those that remain clumps.
    fn split_blob(&mut self, blob: &Blob, parts: &mut Vec<Blob>) {
        let filled = self.load_filled(blob);
        self.append_parts(blob, filled.kernel_pixels, parts);
        // A hole is a dark spot in one kernel or a gap between several: keep the more convex parts.
        let filled_count = parts.len();
        if filled_count > 1 && filled.hole_pixels > 0 {
            let kernel_pixels = self.load_with_holes(blob, Pass::OpenHoles, filled);
            self.append_parts(blob, kernel_pixels, parts);
            let (filled_parts, open_parts) = parts.split_at(filled_count);
            let discarded = if sum_concavity(open_parts) <= sum_concavity(filled_parts) {
                0..filled_count
            } else {
                filled_count..parts.len()
            };
            parts.drain(discarded).for_each(|part| self.blobs.recycle(part));
        }
        // A part that is split again appends its own parts, which are examined in turn.
        let mut index = 0;
        while index < parts.len() {
            let mut part = std::mem::take(&mut parts[index]);
            if self.try_resplit(&part, parts) {
                parts.swap_remove(index);
                self.blobs.recycle(part);
            } else {
                part.is_clump = self.is_clump(&part);
                parts[index] = part;
                index += 1;
            }
        }
    }

    /// Splits `part` at shallow necks if it is too large and too concave for one kernel, and
    /// returns whether it appended the result to `parts`.
    fn try_resplit(&mut self, part: &Blob, parts: &mut Vec<Blob>) -> bool {
        let kernel_pixels =
            self.get_kernel_pixels().unwrap_or_else(|| self.size_estimator.get_max_sample());
        let is_large = to_f64(part.geometry.pixel_count) > RESPLIT_MIN_AREA * to_f64(kernel_pixels);
        if !is_large || part.get_solidity() >= RESPLIT_MAX_SOLIDITY {
            return false;
        }
        let filled = self.load_filled(part);
        if filled.solidity >= RESPLIT_MAX_SOLIDITY {
            return false;
        }
        let first_index = parts.len();
        let kernel_pixels = self.load_with_holes(part, Pass::ShallowNecks, filled);
        self.append_parts(part, kernel_pixels, parts);
        let max_concavity = MAX_REMAINING_CONCAVITY * to_f64(part.concavity_pixels);
        let new_parts = &parts[first_index..];
        let is_accepted = new_parts.len() > 1 && to_f64(sum_concavity(new_parts)) <= max_concavity;
        if !is_accepted {
            parts.drain(first_index..).for_each(|part| self.blobs.recycle(part));
        }
        is_accepted
    }

    /// Splits `blob`, which is loaded in the splitter, and appends the result to `parts`.
    /// `local_pixels` is the kernel area estimated from the shape of `blob`.
    fn append_parts(&mut self, blob: &Blob, local_pixels: f64, parts: &mut Vec<Blob>) {
        let runs = blob.runs().expect("a blob that is split has its runs");
        let kernel_pixels =
            match (self.segmentation.kernel_pixels, self.size_estimator.get_estimate()) {
                (Some(configured_pixels), _) => to_f64(configured_pixels),
                // The estimate is too large just after a change to smaller seed.
                (None, estimate) => estimate.map_or(local_pixels, to_f64).min(local_pixels),
            };
        let first_index = parts.len();
        let Self { splitter, blobs, ring, .. } = self;
        splitter.split(runs, &blob.geometry.columns, kernel_pixels, |part_number, run| {
            let index = first_index + part_number;
            parts.resize_with(parts.len().max(index + 1), || blobs.acquire_blob());
            let (line, interval) = ring.get_line_location(run.ring_index);
            parts[index].add_run(run, line, interval);
        });
        for part in &mut parts[first_index..] {
            self.measure_concavity(part);
        }
    }

    fn load_filled(&mut self, blob: &Blob) -> FilledShape {
        let kernel_pixels = self.load_splitter(blob, Pass::FilledHoles);
        let pixel_count = self.splitter.count_pixels();
        let solidity =
            to_f64(pixel_count) / to_f64(blob.geometry.pixel_count + blob.concavity_pixels);
        FilledShape {
            kernel_pixels,
            hole_pixels: pixel_count - blob.geometry.pixel_count,
            solidity,
        }
    }

    /// Calls `load_splitter`. A dark spot shrinks the inscribed circle, so `filled` sets a lower
    /// bound on the result.
    fn load_with_holes(&mut self, blob: &Blob, pass: Pass, filled: FilledShape) -> f64 {
        self.load_splitter(blob, pass).max(filled.kernel_pixels / MAX_KERNELS_PER_FILLED_CIRCLE)
    }

    /// Returns the area of one kernel of `blob`, as estimated from its largest inscribed circle.
    fn load_splitter(&mut self, blob: &Blob, pass: Pass) -> f64 {
        let runs = blob.runs().expect("a blob that is split has its runs");
        let aspect = self.get_pixel_aspect();
        let radius = self.splitter.load_blob(runs, &blob.geometry.columns, az::cast(aspect), pass);
        AREA_PER_INSCRIBED_CIRCLE * std::f64::consts::PI * f64::from(radius).powi(2) / aspect
    }

    /// Returns `line_mm` / `pixel_mm`, or 1 without a scale.
    fn get_pixel_aspect(&self) -> f64 {
        self.measurement_options.scale.map_or(1.0, |scale| scale.line_mm / scale.pixel_mm)
    }

    fn measure_concavity(&mut self, blob: &mut Blob) {
        let hull_pixels = blob
            .runs()
            .map_or(0, |runs| self.shape_measurer.count_hull_pixels(Run::iter_relative(runs)));
        blob.concavity_pixels = hull_pixels.saturating_sub(blob.geometry.pixel_count);
    }

    fn is_clump(&mut self, blob: &Blob) -> bool {
        let pixel_count = to_f64(blob.geometry.pixel_count);
        let is_concave = blob.get_solidity() < CLUMP_MAX_SOLIDITY;
        match self.get_kernel_pixels().map(|kernel_pixels| pixel_count / to_f64(kernel_pixels)) {
            Some(area) => {
                area > CONVEX_CLUMP_MIN_AREA && self.segmentation.max_pixels.is_none()
                    || area > CLUMP_MIN_AREA && is_concave
            }
            None if is_concave
                && pixel_count > CLUMP_MIN_AREA * to_f64(self.size_estimator.get_max_sample()) =>
            {
                let filled = self.load_filled(blob);
                filled.solidity < CLUMP_MAX_SOLIDITY
                    && pixel_count > self.load_with_holes(blob, Pass::OpenHoles, filled)
            }
            None => false,
        }
    }

    /// Adds the area of an untruncated `blob` to the estimator if it is shaped like one kernel. The
    /// test does not use the estimate, so a wrong estimate cannot sustain itself.
    pub(super) fn sample_kernel_size(&mut self, blob: &Blob) {
        let geometry = &blob.geometry;
        let line_count = geometry.last_line.0.saturating_sub(geometry.first_line.0) + 1;
        let ratio = to_f64(line_count) * self.get_pixel_aspect() / to_f64(geometry.columns.len());
        if self.is_estimating_size()
            && blob.runs().is_some()
            && blob.get_solidity() >= SAMPLE_MIN_SOLIDITY
            && ratio.max(ratio.recip()) <= SAMPLE_MAX_ELONGATION
        {
            self.size_estimator.add_sample(geometry.pixel_count);
        }
    }
}
