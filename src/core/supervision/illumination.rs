//! Checks that every part of the belt is lit, by comparing the empty belt with its reference level.

use std::ops::Range;

use super::background::BackgroundEstimator;
use super::{Cusum, Failure, Geometry};
use crate::units::{Position, to_f64};
use crate::vision::{ProbeLevels, ProbeLine};

/// A pixel is dark below this fraction of the belt's reference reflectance.
const DARK_FRACTION: f32 = 0.5;
/// Above this reflectance, seed may be darker than the belt.
const BRIGHT_BELT_REFLECTANCE: f32 = 0.15;
/// The fraction of a zone that may be dark: shadows on a dark belt, and seed on a bright one.
const ALLOWED_DARK_ON_DARK_BELT: f64 = 0.35;
const ALLOWED_DARK_ON_BRIGHT_BELT: f64 = 0.9;
/// A recipe's belt reflectance below this is too close to the noise, so it is measured instead.
const MIN_RECIPE_REFERENCE: f32 = 0.02;

/// A background pixel is faint if reflectance > max(this x belt level, threshold / this).
const FAINT_CONTRAST: f32 = 4.0;
/// The faint pixels allowed per foreground pixel (kernel edges), and per pixel (dust).
const ALLOWED_FAINT_PER_FOREGROUND: f64 = 2.0;
const ALLOWED_FAINT_PER_PIXEL: f64 = 0.02;
/// A zone counts as fully faint at this fraction, since seed covers only part of a belt.
const FULLY_FAINT_FRACTION: f64 = 0.2;

/// The lengths of fully dark or faint belt that clear `product_ok` and that are a fault.
const SUSPECT_MM: f64 = 20.0;
const FAULT_MM: f64 = 75.0;
/// A zone is half a kernel wide, within these limits.
const MIN_ZONE_PIXELS: usize = 8;
const MAX_ZONE_PIXELS: usize = 32;

/// A strip of the belt along its direction of travel.
struct Zone {
    /// Relative to the first supervised pixel.
    pixels: Range<usize>,
    dark: Cusum,
    faint: Cusum,
}

pub(super) struct IlluminationMonitor {
    levels: ProbeLevels,
    first_pixel: usize,
    line_mm: f64,
    background: BackgroundEstimator,
    /// The belt's reflectance under full light: the recipe's, or else the first lit estimate.
    reference: Option<f32>,
    zones: Vec<Zone>,
}

impl IlluminationMonitor {
    pub(crate) fn new(geometry: &Geometry, levels: ProbeLevels) -> Self {
        let width = geometry.belt_pixels.len();
        let zone_width = az::saturating_cast::<f64, usize>(geometry.kernel_mm / geometry.pixel_mm);
        let zone_count = (width / (zone_width / 2).clamp(MIN_ZONE_PIXELS, MAX_ZONE_PIXELS)).max(1);
        let create_zone = |index: usize| Zone {
            pixels: index * width / zone_count..(index + 1) * width / zone_count,
            dark: Cusum::new(FAULT_MM),
            faint: Cusum::new(FAULT_MM),
        };
        Self {
            levels,
            first_pixel: geometry.belt_pixels.start,
            line_mm: geometry.line_mm,
            background: BackgroundEstimator::new(geometry),
            reference: levels.belt_reflectance.filter(|&level| level >= MIN_RECIPE_REFERENCE),
            zones: (0..zone_count)
                .map(create_zone)
                .filter(|zone| !zone.pixels.is_empty())
                .collect(),
        }
    }

    /// Returns whether the whole line is dark.
    pub(crate) fn handle_line(&mut self, line: ProbeLine<'_>, position: Position) -> bool {
        self.background.handle_line(line);
        self.reference = self.reference.or(self.background.get_lit_level());
        let is_dark = self.is_dark(line);
        let dark_level = self.get_dark_level();
        let allowed_dark = self.get_allowed_dark_fraction();
        let faint_level = self.get_faint_level();
        for zone in &mut self.zones {
            let line = line.crop(zone.pixels.clone());
            let counts = PixelCounts::new(line, dark_level, faint_level);
            let pixel_count = to_f64(zone.pixels.len());
            let dark_fraction = if is_dark { 1.0 } else { to_f64(counts.dark) / pixel_count };
            let dark_weight = (dark_fraction - allowed_dark) / (1.0 - allowed_dark);
            zone.dark.add(dark_weight * self.line_mm, position);

            let unexplained =
                to_f64(counts.faint) - ALLOWED_FAINT_PER_FOREGROUND * to_f64(counts.foreground);
            let faint_weight =
                (unexplained / pixel_count - ALLOWED_FAINT_PER_PIXEL) / FULLY_FAINT_FRACTION;
            zone.faint.add(faint_weight.min(1.0) * self.line_mm, position);
        }
        is_dark
    }

    /// Returns whether most of `line` is dark, and it shows no lit object.
    pub(crate) fn is_dark(&self, line: ProbeLine<'_>) -> bool {
        let Some(reference) = self.reference else { return false };
        let dark_level = self.get_dark_level();
        let lit_level = self.levels.threshold.unwrap_or(reference + BRIGHT_BELT_REFLECTANCE);
        let dark_count = line.reflectance.iter().filter(|&&value| value < dark_level).count();
        to_f64(dark_count)
            > self.get_allowed_dark_fraction().max(0.5) * to_f64(line.reflectance.len())
            && !line.reflectance.iter().any(|&value| value > lit_level.max(reference))
    }

    pub(crate) fn is_belt_lit(&self) -> bool {
        self.reference.is_some()
    }

    pub(crate) fn has_background_level(&self) -> bool {
        self.reference.or(self.background.get_level()).is_some()
    }

    pub(crate) fn require_confirmation(&mut self) {
        for zone in &mut self.zones {
            zone.dark.truncate(SUSPECT_MM);
            zone.faint.truncate(SUSPECT_MM);
        }
    }

    /// Returns whether any zone has accumulated `SUSPECT_MM` of dark or faint belt.
    pub(crate) fn is_suspect(&self) -> bool {
        self.iter_sums().any(|sum| sum.has_reached(SUSPECT_MM))
    }

    /// Returns where the dark or faint belt began, if the last line still showed it.
    pub(crate) fn get_onset(&self) -> Option<Position> {
        self.iter_sums().filter_map(|sum| sum.get_onset(SUSPECT_MM)).reduce(Position::min)
    }

    pub(crate) fn get_failure(&self) -> Option<Failure> {
        match self.find_failed_pixels(|zone| &zone.dark) {
            Some(_) if self.zones.iter().all(|zone| zone.dark.has_reached(SUSPECT_MM)) => {
                Some(Failure::DarkBelt)
            }
            Some(pixels) => Some(Failure::DarkZone(pixels)),
            None => self.find_failed_pixels(|zone| &zone.faint).map(Failure::UnsegmentedZone),
        }
    }

    /// Returns the span of all suspect zones, once one of them is over its limit.
    fn find_failed_pixels(&self, get_sum: fn(&Zone) -> &Cusum) -> Option<Range<usize>> {
        self.zones.iter().find(|zone| get_sum(zone).is_over_limit())?;
        let is_suspect = |zone: &&Zone| get_sum(zone).has_reached(SUSPECT_MM);
        let first = self.zones.iter().find(is_suspect)?;
        let last = self.zones.iter().rfind(is_suspect)?;
        Some(self.first_pixel + first.pixels.start..self.first_pixel + last.pixels.end)
    }

    fn iter_sums(&self) -> impl Iterator<Item = &Cusum> {
        self.zones.iter().flat_map(|zone| [&zone.dark, &zone.faint])
    }

    fn get_dark_level(&self) -> f32 {
        self.reference.map_or(f32::NEG_INFINITY, |reference| DARK_FRACTION * reference)
    }

    fn get_allowed_dark_fraction(&self) -> f64 {
        if self.reference > Some(BRIGHT_BELT_REFLECTANCE) {
            ALLOWED_DARK_ON_BRIGHT_BELT
        } else {
            ALLOWED_DARK_ON_DARK_BELT
        }
    }

    /// Returns the reflectance above which a background pixel is faint. This detects seed under
    /// light that was dim from the start, which the reference level cannot show.
    fn get_faint_level(&self) -> f32 {
        match (self.levels.threshold, self.background.get_level()) {
            (Some(threshold), Some(level)) if !self.levels.has_slope_rule => {
                let level = level.max(self.reference.unwrap_or(0.0));
                (FAINT_CONTRAST * level).max(threshold / FAINT_CONTRAST)
            }
            _ => f32::INFINITY,
        }
    }
}

#[derive(Default)]
struct PixelCounts {
    dark: u32,
    faint: u32,
    foreground: u32,
}

impl PixelCounts {
    fn new(line: ProbeLine<'_>, dark_level: f32, faint_level: f32) -> Self {
        let mut counts = Self::default();
        for (&value, &foreground) in line.reflectance.iter().zip(line.foreground) {
            counts.dark += u32::from(value < dark_level);
            counts.faint += u32::from(value > faint_level) & u32::from(foreground == 0);
            counts.foreground += u32::from(foreground);
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::{TestLine, create_geometry};
    use super::*;

    /// Returns the first failure in 2 m of belt, with its position. `get_light` takes a position
    /// and a pixel.
    fn find_failure(
        belt: f32,
        get_light: impl Fn(usize, usize) -> f32,
    ) -> Option<(usize, Failure)> {
        let levels =
            ProbeLevels { threshold: Some(0.2), belt_reflectance: None, has_slope_rule: false };
        let mut monitor = IlluminationMonitor::new(&create_geometry(), levels);
        (0..2_000).find_map(|mm| {
            let line = TestLine::new(|pixel| {
                let is_kernel = mm % 30 < 10 && pixel % 16 < 8;
                get_light(mm, pixel) * if is_kernel { 0.5 } else { belt }
            });
            monitor.handle_line(line.as_probe(), Position(to_f64(mm)));
            Some((mm, monitor.get_failure()?))
        })
    }

    #[test]
    fn steady_light_dark_seam_and_black_belt_report_no_failure() {
        assert_eq!(find_failure(0.05, |_, _| 1.0), None);
        assert_eq!(find_failure(0.05, |mm, _| if mm % 500 < 40 { 0.1 } else { 1.0 }), None);
        assert_eq!(find_failure(0.0, |_, _| 1.0), None);
    }

    #[test]
    fn lamp_failure_is_detected_after_fault_length() {
        let failure = find_failure(0.05, |mm, _| if mm < 500 { 1.0 } else { 0.25 });
        assert_eq!(failure, Some((574, Failure::DarkBelt)));
    }

    #[test]
    fn initially_dim_zone_reports_its_pixel_range() {
        let failure = find_failure(0.05, |_, pixel| if pixel / 16 == 2 { 0.2 } else { 1.0 });
        assert_eq!(failure.unwrap().1, Failure::DarkZone(32..48));
    }

    #[test]
    fn initially_dim_light_reports_unsegmented_zone() {
        let failure = find_failure(0.1, |_, _| 0.3);
        assert!(matches!(failure, Some((..600, Failure::UnsegmentedZone(_)))), "{failure:?}");
    }
}
