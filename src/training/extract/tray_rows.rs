//! Groups the kernels of a tray into rows, from their centres.

use seedsort_core::statistics::select_median;

/// Rows may have a slope of up to `MAX_SLOPE_STEPS` x `SLOPE_STEP`: 8.5 degrees.
const MAX_SLOPE_STEPS: i32 = 30;
/// Slopes up to 45 degrees are tried, so that the diagonals of a steeper tray are not taken as rows.
const SEARCHED_SLOPE_STEPS: i32 = 200;
const SLOPE_STEP: f64 = 0.005;
/// Each of these is tried as the smallest gap between the centres of adjacent rows.
const ROW_GAP_THRESHOLDS: [f64; 3] = [1.0, 0.7, 0.5];
/// The maximum range of the centres of one row, along the scan.
const MAX_ROW_SPREAD: f64 = 1.25;
/// Every gap between rows is at least this multiple of every gap within a row.
const MIN_GAP_RATIO: f64 = 1.5;
/// The gaps beside a short row are at least this fraction of the largest gap between rows.
const MIN_SHORT_ROW_GAP_FRACTION: f64 = 0.6;
/// Two centres that are closer than this across the scan are in the same column.
const COLUMN_TOLERANCE: f64 = 0.5;
/// The limits of `has_regular_spacing`. Random positions have a relative deviation of about 0.35.
const MIN_REGULAR_KERNEL_COUNT: usize = 9;
const MAX_RELATIVE_SPACING_DEVIATION: f64 = 0.15;

/// A kernel's centre. The unit of each axis is the median extent of a kernel along that axis, which
/// is also the unit of this module's distances.
#[derive(Debug, Clone, Copy)]
pub(super) struct KernelCentre {
    /// The coordinate across the scan.
    pub x: f64,
    /// The coordinate along the scan.
    pub y: f64,
}

/// A centre after the removal of the tray's tilt from `y`.
#[derive(Clone, Copy)]
struct AlignedCentre {
    index: usize,
    x: f64,
    y: f64,
}

/// Returns the indices of `centres` in rows of ascending `y`, each in ascending `x`. Returns `None`
/// if no grouping is distinct, or if the groupings with the fewest rows disagree or are steep.
pub(super) fn find_rows(centres: &[KernelCentre]) -> Option<Vec<Vec<usize>>> {
    let mut groupings = Vec::new();
    let mut min_row_count = usize::MAX;
    for step in -SEARCHED_SLOPE_STEPS..=SEARCHED_SLOPE_STEPS {
        let slope = f64::from(step) * SLOPE_STEP;
        let mut aligned: Vec<_> = centres
            .iter()
            .enumerate()
            .map(|(index, &KernelCentre { x, y })| AlignedCentre { index, x, y: y - slope * x })
            .collect();
        aligned.sort_by(|a, b| a.y.total_cmp(&b.y));
        for threshold in ROW_GAP_THRESHOLDS {
            let rows: Vec<_> = aligned.chunk_by(|a, b| b.y - a.y < threshold).collect();
            if rows.len() > min_row_count || !are_rows_distinct(&rows) {
                continue;
            }
            min_row_count = rows.len();
            if step.abs() <= MAX_SLOPE_STEPS {
                groupings.push(rows.into_iter().map(sort_indices_by_x).collect::<Vec<_>>());
            }
        }
    }
    groupings.retain(|rows| rows.len() == min_row_count);
    groupings.dedup();
    groupings.pop().filter(|_| groupings.is_empty())
}

fn sort_indices_by_x(row: &[AlignedCentre]) -> Vec<usize> {
    let mut row = row.to_vec();
    row.sort_by(|a, b| a.x.total_cmp(&b.x));
    row.iter().map(|centre| centre.index).collect()
}

/// Returns whether each centre clearly belongs to its row. All of `rows` are in ascending `y`.
fn are_rows_distinct(rows: &[&[AlignedCentre]]) -> bool {
    let has_common_column = |a: &[AlignedCentre], b: &[AlignedCentre]| {
        a.iter()
            .any(|a| b.iter().any(|b| a.index != b.index && (a.x - b.x).abs() < COLUMN_TOLERANCE))
    };
    let get_row_gap = |pair: &[&[AlignedCentre]]| pair[1][0].y - pair[0][pair[0].len() - 1].y;
    let inner_gaps = rows.iter().flat_map(|row| row.windows(2)).map(|pair| pair[1].y - pair[0].y);
    let max_inner_gap = inner_gaps.fold(0.0, f64::max);
    let max_row_gap = rows.windows(2).map(get_row_gap).fold(0.0, f64::max);
    let max_row_length = rows.iter().map(|row| row.len()).max().unwrap_or(0);
    let is_single_row = |row: &&[AlignedCentre]| {
        row[row.len() - 1].y - row[0].y <= MAX_ROW_SPREAD && !has_common_column(row, row)
    };
    let is_separated = |pair: &[&[AlignedCentre]]| {
        let gap = get_row_gap(pair);
        // A short row close to another row may be displaced kernels of that row.
        let has_short_row = pair.iter().any(|row| 2 * row.len() <= max_row_length);
        let could_be_one_row = gap < 1.0 || pair[0].len() + pair[1].len() <= max_row_length;
        gap >= MIN_GAP_RATIO * max_inner_gap
            && (!has_short_row || gap >= MIN_SHORT_ROW_GAP_FRACTION * max_row_gap)
            && (!could_be_one_row || has_common_column(pair[0], pair[1]))
    };
    rows.iter().all(is_single_row) && rows.windows(2).all(is_separated)
}

/// Returns whether the distances between nearest neighbours are nearly equal, as on a tray at any
/// angle, and unlike in free flow.
pub(super) fn has_regular_spacing(centres: &[KernelCentre]) -> bool {
    if centres.len() < MIN_REGULAR_KERNEL_COUNT {
        return false;
    }
    let compute_spacing = |(index, centre): (usize, &KernelCentre)| {
        let others = centres[..index].iter().chain(&centres[index + 1..]);
        others.map(|other| (other.x - centre.x).hypot(other.y - centre.y)).fold(f64::MAX, f64::min)
    };
    let spacings: Vec<_> = centres.iter().enumerate().map(compute_spacing).collect();
    let median = compute_median(spacings.iter().copied());
    let deviation = compute_median(spacings.iter().map(|spacing| (spacing - median).abs()));
    deviation <= MAX_RELATIVE_SPACING_DEVIATION * median
}

/// Returns the upper median of `values`, or NaN if there are none.
pub(super) fn compute_median(values: impl Iterator<Item = f64>) -> f64 {
    select_median(&mut values.collect::<Vec<_>>(), f64::total_cmp)
        .map_or(f64::NAN, |median| median.upper)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use seedsort_core::units::to_f64;

    use super::*;

    /// Returns 37 centres in reading order, in rows of 7.
    fn generate_tray(rng: &mut Rng, pitch: f64, jitter: f64, degrees: f64) -> Vec<KernelCentre> {
        let (sine, cosine) = degrees.to_radians().sin_cos();
        let generate_centre = |index: usize| {
            let [x, y] = [index % 7, index / 7]
                .map(|cell| pitch * to_f64(cell) + jitter * (2.0 * rng.f64() - 1.0));
            KernelCentre { x: x * cosine - y * sine, y: x * sine + y * cosine }
        };
        (0..37).map(generate_centre).collect()
    }

    #[test]
    fn rows_are_found_with_jitter_and_tilt() {
        for seed in 0..40 {
            let mut rng = Rng::with_seed(seed);
            let pitch = 1.5 + 2.0 * rng.f64();
            let degrees = 14.0 * rng.f64() - 7.0;
            let rows = find_rows(&generate_tray(&mut rng, pitch, 0.3, degrees));
            assert_eq!(rows.map(|rows| rows.concat()), Some((0..37).collect()), "seed {seed}");
        }
    }

    #[test]
    fn large_jitter_or_tilt_never_gives_a_wrong_order() {
        for seed in 0..300 {
            let mut rng = Rng::with_seed(seed);
            let pitch = 1.2 + 2.0 * rng.f64();
            let jitter = 0.45 * pitch * rng.f64();
            let degrees = 50.0 * rng.f64() - 25.0;
            if let Some(rows) = find_rows(&generate_tray(&mut rng, pitch, jitter, degrees)) {
                assert_eq!(rows.concat(), Vec::from_iter(0..37), "seed {seed}");
            }
        }
    }

    #[test]
    fn a_kernel_between_two_rows_is_ambiguous() {
        let mut centres = generate_tray(&mut Rng::with_seed(0), 3.0, 0.1, 0.0);
        centres[10].y += 1.5;
        assert_eq!(find_rows(&centres), None);
        assert!(has_regular_spacing(&centres));
    }

    #[test]
    fn random_positions_have_no_rows_and_no_regular_spacing() {
        for seed in 0..20 {
            let mut rng = Rng::with_seed(seed);
            let generate_centre = |_| KernelCentre { x: 20.0 * rng.f64(), y: 60.0 * rng.f64() };
            let centres: Vec<_> = (0..100).map(generate_centre).collect();
            assert!(find_rows(&centres).is_none() && !has_regular_spacing(&centres), "seed {seed}");
        }
    }
}
