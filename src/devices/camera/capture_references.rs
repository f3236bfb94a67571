//! Reads and checks the dark and white references of a capture.

use ndarray::Array2;
use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_core::statistics::select_median;
use seedsort_core::vision::{References, STANDARD_FULL_SCALES, Sensor};
use seedsort_io::envi::{EnviHeader, EnviReader, ReferenceKind};

use super::reference_checks::{
    check_dark_level, check_light_leak, check_white_level, check_white_saturation,
    compute_peak_signal,
};

/// Wavelengths within this tolerance differ only by rounding.
const WAVELENGTH_TOLERANCE_NM: f64 = 0.51;
/// The relative tolerance of an exposure or gain.
const SETTING_TOLERANCE: f64 = 0.01;
/// Lamp flicker does not take a line of the white tile below this fraction of the brightest line.
const MIN_TILE_SIGNAL_RATIO: f64 = 0.8;
/// In a white that also shows the belt, tile lines are within this fraction of the median line.
const TILE_SIGNAL_TOLERANCE: f64 = 0.02;

/// Reads the mean counts of `white` and `dark`. Fails unless their headers match `capture`.
pub(super) fn read_references(
    white: &mut EnviReader,
    dark: &mut EnviReader,
    capture: &EnviHeader,
) -> Result<References> {
    for (reference, kind) in [(&*white, ReferenceKind::White), (&*dark, ReferenceKind::Dark)] {
        check_reference_matches(reference.header(), capture, kind)
            .map_err(|error| error.at(&reference.files().header))?;
        reference.check_byte_order()?;
    }
    let dark_counts = dark.compute_mean_line(|| ())?;
    let white_counts = read_tile_mean(white, sum_finite(&dark_counts))?;
    // An element that is always `data ignore value` becomes NaN, and is replaced as a dead one.
    let convert_counts = |counts: Array2<f64>, reader: &EnviReader| {
        let ignore_value = reader.header().ignore_value.filter(|&value| value != 0.0);
        counts
            .mapv(az::cast)
            .mapv(|count| if Some(count) == ignore_value { f32::NAN } else { count })
    };
    Ok(References {
        white: convert_counts(white_counts, white),
        dark: convert_counts(dark_counts, dark),
        source: white.files().header.clone(),
    })
}

fn sum_finite(counts: &Array2<f64>) -> f64 {
    counts.iter().filter(|count| count.is_finite()).sum()
}

/// Averages the lines of `white` that show the tile. Fails unless they are the majority.
fn read_tile_mean(white: &mut EnviReader, dark_sum: f64) -> Result<Array2<f64>> {
    let line_count = white.header().line_count;
    let mut signals = Vec::new();
    let mean = white
        .compute_mean_of_lines(0..line_count, |line| signals.push(sum_finite(line) - dark_sum))?;
    let min_signal = MIN_TILE_SIGNAL_RATIO * signals.iter().copied().fold(0.0, f64::max);
    // A white that is no brighter than the dark is reported by `check_references`.
    if min_signal == 0.0 || signals.iter().all(|&signal| signal >= min_signal) {
        return Ok(mean);
    }
    let median = select_median(&mut signals.clone(), f64::total_cmp).expect("`lines` >= 1").upper;
    let is_tile = |signal: f64| (signal - median).abs() <= TILE_SIGNAL_TOLERANCE * median;
    let tile_lines: Vec<u64> =
        (0..).zip(&signals).filter(|(_, signal)| is_tile(**signal)).map(|(line, _)| line).collect();
    if median < min_signal || 2 * tile_lines.len() <= signals.len() {
        let dim_count = signals.iter().filter(|&&signal| signal < min_signal).count();
        let cause = format!(
            "the white reference is not uniform: {dim_count} of its {line_count} lines are under {:.0}% of the brightest line",
            100.0 * MIN_TILE_SIGNAL_RATIO
        );
        let remedy = "crop it to the lines that show the white tile, or name another with --white";
        return Err(Error::new(ErrorKind::References, cause, remedy).at(&white.files().header));
    }
    white.compute_mean_of_lines(tile_lines, |_| ())
}

/// Returns the full scale from `ceiling`, or else from `bit depth`. `bit depth` is ignored if the
/// white reference exceeds its maximum, which shows that the counts were binned or scaled.
pub(super) fn read_full_scale(header: &EnviHeader, references: &References) -> Option<f32> {
    let depth_maximum = header.bit_depth.map(|bits| f32::from(bits).exp2() - 1.0);
    let is_plausible = |&maximum: &f32| !references.white.iter().any(|&count| count > maximum);
    header.ceiling.or(depth_maximum.filter(is_plausible))
}

/// Applies the checks of a live camera's references. `bright_count` is the level of the capture's
/// bright pixels.
pub(super) fn check_references(
    references: &References,
    sensor: &Sensor,
    bright_count: f32,
    [white_reader, dark_reader]: [&EnviReader; 2],
) -> Result<()> {
    references.find_usable_bands(sensor)?;
    let white = references.white.view();
    let dark = references.dark.view();
    let locate_white_error = |error: Error| {
        let remedy = "name a white reference with --white that shows the lit tile at the capture's exposure, without saturation";
        error.wrap(remedy).at(&references.source)
    };
    let locate_dark_error = |error: Error| error.at(&dark_reader.files().header);
    let white_peak = white.fold(0.0, |peak, &count| f32::max(peak, count));
    let full_scale = sensor
        .full_scale
        .or(read_full_scale(white_reader.header(), references))
        .or(STANDARD_FULL_SCALES.contains(&white_peak).then_some(white_peak));
    if let Some(full_scale) = full_scale {
        check_white_saturation(white, sensor.wavelengths.iter().copied(), full_scale)
            .map_err(locate_white_error)?;
        check_dark_level(dark, full_scale).map_err(locate_dark_error)?;
    }
    // An underexposed white is valid for a capture that is equally underexposed.
    if bright_count > compute_peak_signal(white, None) {
        let min_full_scale = STANDARD_FULL_SCALES.into_iter().find(|&count| count >= bright_count);
        check_white_level(white, Some(dark), full_scale.or(min_full_scale).unwrap_or(bright_count))
            .map_err(locate_white_error)?;
    }
    check_light_leak(white, dark).map_err(locate_dark_error)
}

fn check_reference_matches(
    reference: &EnviHeader,
    capture: &EnviHeader,
    kind: ReferenceKind,
) -> Result<()> {
    let describe_shape = |header: &EnviHeader| {
        format!("{} samples x {} bands", header.sample_count, header.band_count)
    };
    let pairs = reference.wavelengths.iter().flatten().zip(capture.wavelengths.iter().flatten());
    let shifted = pairs.enumerate().find(|(_, (a, b))| (a.0 - b.0).abs() > WAVELENGTH_TOLERANCE_NM);
    let changed_setting = reference.camera_settings.iter().find_map(|actual| {
        let expected = capture.camera_settings.iter().find(|setting| setting.key == actual.key)?;
        ((actual.value - expected.value).abs() > SETTING_TOLERANCE * expected.value.abs())
            .then_some((actual, expected))
    });
    let (actual, expected) = if describe_shape(reference) != describe_shape(capture) {
        (describe_shape(reference), describe_shape(capture))
    } else if let Some((band, (actual, expected))) = shifted {
        (format!("band {band} at {actual}"), format!("it at {expected}"))
    } else if let Some((actual, expected)) = changed_setting {
        (actual.description.clone(), expected.description.clone())
    } else {
        return Ok(());
    };
    let kind = kind.name();
    bail!(
        InvalidInput,
        "the {kind} reference does not match the capture: it has {actual}, and the capture has {expected}",
        "use references that were taken with the capture's camera settings"
    )
}
