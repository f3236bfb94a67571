//! Checks that the foreground is resolved into single kernels, by area and not by kernel count.

use super::{Cusum, Failure, Geometry};
use crate::units::{Position, to_f64};

/// The fraction of the foreground that may be clumps or oversize objects.
const ALLOWED_UNRESOLVED_FRACTION: f64 = 0.35;
/// A further allowance, as a fraction of the belt's width, so that seams do not accumulate.
const ALLOWED_UNRESOLVED_COVERAGE: f64 = 0.02;
/// Unresolved areas, as lengths of fully covered belt, that clear `product_ok` and hold the feed.
const OVERLOAD_SUSPECT_MM: f64 = 20.0;
const OVERLOAD_HOLD_MM: f64 = 40.0;

/// The large specks that are allowed for each kernel, and for each millimetre of travel.
const ALLOWED_LARGE_SPECKS_PER_KERNEL: f64 = 1.0 / 3.0;
const ALLOWED_LARGE_SPECKS_PER_MM: f64 = 0.01;
/// The excess counts of large specks that clear `product_ok` and that hold the feed.
const UNDERSIZED_SUSPECT_COUNT: f64 = 5.0;
const UNDERSIZED_HOLD_COUNT: f64 = 20.0;

/// A pixel that is foreground for this many kernel lengths is obstructed.
const OBSTRUCTION_KERNEL_LENGTHS: f64 = 20.0;

/// The objects that segmentation has closed.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ObjectCounts {
    /// Single kernels: not oversize, and not clumps.
    pub kernel_count: u64,
    /// Specks that are large enough to be undersized seed and not dust.
    pub large_speck_count: u64,
    /// The area of those kernels and of all specks.
    pub resolved_pixels: u64,
}

pub(super) struct SegmentationMonitor {
    first_pixel: usize,
    width_pixels: f64,
    line_mm: f64,
    unresolved: Cusum,
    undersized: Cusum,
    /// For each pixel, the consecutive lines in which it has been foreground.
    run_lengths: Vec<u32>,
    longest_run: u32,
    obstruction_lines: u32,
}

impl SegmentationMonitor {
    pub(crate) fn new(geometry: &Geometry) -> Self {
        let obstruction_mm = OBSTRUCTION_KERNEL_LENGTHS * geometry.kernel_mm;
        Self {
            first_pixel: geometry.belt_pixels.start,
            width_pixels: geometry.get_width_pixels(),
            line_mm: geometry.line_mm,
            unresolved: Cusum::new(OVERLOAD_HOLD_MM),
            undersized: Cusum::new(UNDERSIZED_HOLD_COUNT),
            run_lengths: vec![0; geometry.belt_pixels.len()],
            longest_run: 0,
            obstruction_lines: az::saturating_cast((obstruction_mm / geometry.line_mm).ceil()),
        }
    }

    /// Foreground counts as unresolved from the line that shows it until its object is closed, so
    /// an object that never closes needs no special case.
    pub(crate) fn handle_line(
        &mut self,
        foreground: &[u8],
        objects: ObjectCounts,
        position: Position,
    ) {
        let mut foreground_pixels = 0_u32;
        let mut longest_run = 0;
        for (run_length, &is_foreground) in self.run_lengths.iter_mut().zip(foreground) {
            *run_length = if is_foreground == 0 { 0 } else { run_length.wrapping_add(1) };
            longest_run = longest_run.max(*run_length);
            foreground_pixels += u32::from(is_foreground);
        }
        self.longest_run = longest_run;

        let unresolved_pixels = (1.0 - ALLOWED_UNRESOLVED_FRACTION) * to_f64(foreground_pixels)
            - to_f64(objects.resolved_pixels);
        let coverage = unresolved_pixels / self.width_pixels - ALLOWED_UNRESOLVED_COVERAGE;
        self.unresolved.add(coverage * self.line_mm, position);

        let allowed_specks = ALLOWED_LARGE_SPECKS_PER_KERNEL * to_f64(objects.kernel_count)
            + ALLOWED_LARGE_SPECKS_PER_MM * self.line_mm;
        self.undersized.add(to_f64(objects.large_speck_count) - allowed_specks, position);
    }

    pub(crate) fn reset(&mut self) {
        self.unresolved.truncate(0.0);
        self.undersized.truncate(0.0);
    }

    pub(crate) fn is_suspect(&self) -> bool {
        self.unresolved.has_reached(OVERLOAD_SUSPECT_MM)
            || self.undersized.has_reached(UNDERSIZED_SUSPECT_COUNT)
            || self.longest_run >= self.obstruction_lines / 4
    }

    pub(crate) fn get_undersized_onset(&self) -> Option<Position> {
        self.undersized.get_onset(UNDERSIZED_SUSPECT_COUNT)
    }

    pub(crate) fn get_failure(&self) -> Option<Failure> {
        if self.unresolved.is_over_limit() {
            Some(Failure::Overload)
        } else if self.longest_run >= self.obstruction_lines {
            let index = self.run_lengths.iter().position(|&length| length == self.longest_run)?;
            Some(Failure::Obstruction(self.first_pixel + index))
        } else {
            self.undersized.is_over_limit().then_some(Failure::UndersizedSeed)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::{WIDTH, create_geometry};
    use super::*;

    /// Returns the first failure in 5 m of belt. `get_line` returns the foreground width and the
    /// closed objects.
    fn find_failure(get_line: impl Fn(usize) -> (usize, ObjectCounts)) -> Option<Failure> {
        let mut monitor = SegmentationMonitor::new(&create_geometry());
        (0..5_000).find_map(|mm| {
            let (width, objects) = get_line(mm);
            let foreground: Vec<_> = (0..WIDTH).map(|pixel| u8::from(pixel < width)).collect();
            monitor.handle_line(&foreground, objects, Position(to_f64(mm)));
            monitor.get_failure()
        })
    }

    /// A row of objects 10 mm long and 60 pixels wide in every 20 mm, which close as `objects`.
    fn find_failure_in_rows(objects: ObjectCounts) -> Option<Failure> {
        find_failure(|mm| match mm % 20 {
            ..10 => (60, ObjectCounts::default()),
            10 => (0, objects),
            _ => (0, ObjectCounts::default()),
        })
    }

    #[test]
    fn clumps_and_specks_report_failures_but_kernels_do_not() {
        let kernels = ObjectCounts { kernel_count: 6, large_speck_count: 1, resolved_pixels: 600 };
        assert_eq!(find_failure_in_rows(kernels), None);
        let clumps = ObjectCounts { resolved_pixels: 300, ..kernels };
        assert_eq!(find_failure_in_rows(clumps), Some(Failure::Overload));
        let specks = ObjectCounts { kernel_count: 3, large_speck_count: 3, ..kernels };
        assert_eq!(find_failure_in_rows(specks), Some(Failure::UndersizedSeed));
    }

    #[test]
    fn persistent_streak_reports_obstruction_but_seam_does_not() {
        let seam = |mm| (if mm % 1_000 < 20 { WIDTH } else { 0 }, ObjectCounts::default());
        assert_eq!(find_failure(seam), None);
        assert_eq!(find_failure(|_| (1, ObjectCounts::default())), Some(Failure::Obstruction(0)));
    }
}
