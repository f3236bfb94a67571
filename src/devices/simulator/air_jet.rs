//! Models where each air jet strikes and whether it deflects a kernel.

use std::ops::Range;

use seedsort_core::units::to_f64;

use super::seed::Seed;
use super::{Belt, SimulatorConfig};

/// The fraction of a kernel's area that air must cover to deflect it. Less only spins it.
const MIN_DEFLECTION_COVERAGE: f64 = 0.4;
/// The number of coverage grid steps from a kernel's centre to each side.
const GRID_RADIUS_STEPS: i32 = 5;

/// One opening of one valve, and the area of the seed stream that its air struck.
#[derive(Debug, Clone)]
pub struct AirPulse {
    /// The valve index, counted over all bars.
    pub valve: usize,
    /// The index of the nozzle bar. Bar 0 is the reject bar.
    pub(crate) bar: usize,
    /// The time during which the valve was energised. It ends at infinity until the valve closes.
    pub interval_s: Range<f64>,
    /// The range of belt positions struck. It ends at infinity until the valve closes.
    pub along_mm: Range<f64>,
    /// The cross-belt range struck, from the image edge.
    pub across_mm: Range<f64>,
}

impl AirPulse {
    pub(super) fn open(valve: usize, time_s: f64, config: &SimulatorConfig, belt: &Belt) -> Self {
        Self {
            valve,
            bar: valve / config.valve_count,
            interval_s: time_s..f64::INFINITY,
            along_mm: compute_impact_position_mm(valve, time_s, config, belt)..f64::INFINITY,
            across_mm: config.get_jet_range_mm(valve),
        }
    }

    pub(super) fn close(&mut self, time_s: f64, config: &SimulatorConfig, belt: &Belt) {
        self.interval_s.end = time_s;
        self.along_mm.end = compute_impact_position_mm(self.valve, time_s, config, belt);
    }
}

/// Computes the belt position whose seed is struck if `valve` is energised at `time_s`.
fn compute_impact_position_mm(
    valve: usize,
    time_s: f64,
    config: &SimulatorConfig,
    belt: &Belt,
) -> f64 {
    let delay_ms = config.valve_delays_ms.get(valve).unwrap_or(&config.valve_delay_ms);
    let bar_mm = config.bar_distances_mm().nth(valve / config.valve_count).unwrap_or_default();
    belt.position_mm_at(time_s + (delay_ms - config.flight_ms) / 1e3) - bar_mm
}

/// Returns the index of the first bar that deflects `seed`.
pub(super) fn find_deflecting_bar(
    seed: &Seed,
    pulses: &[AirPulse],
    config: &SimulatorConfig,
) -> Option<usize> {
    let scatter_across_mm = seed.scatter_across * config.scatter_mm;
    let scatter_along_mm = seed.scatter_along * config.scatter_mm;
    let overlaps = |range: &Range<f64>, centre: f64| {
        range.start < centre + seed.major_radius_mm && centre - seed.major_radius_mm < range.end
    };
    let overlaps_seed = |pulse: &&AirPulse| {
        overlaps(&pulse.along_mm, seed.along_mm + scatter_along_mm)
            && overlaps(&pulse.across_mm, seed.across_mm + scatter_across_mm)
    };
    let candidate_pulses = pulses.iter().filter(overlaps_seed);
    let deflects = |&bar: &usize| {
        let steps = || {
            (-GRID_RADIUS_STEPS..=GRID_RADIUS_STEPS)
                .map(|step| seed.major_radius_mm * to_f64(step) / to_f64(GRID_RADIUS_STEPS))
        };
        let grid =
            steps().flat_map(|x| steps().map(move |y| (seed.across_mm + x, seed.along_mm + y)));
        let mut point_count = 0;
        let mut hit_count = 0;
        for (x, y) in grid.filter(|&(x, y)| seed.compute_normalized_radius_squared(x, y) < 1.0) {
            let x = x + scatter_across_mm;
            let y = y + scatter_along_mm;
            let covers = |pulse: &&AirPulse| {
                pulse.bar == bar && pulse.along_mm.contains(&y) && pulse.across_mm.contains(&x)
            };
            point_count += 1;
            hit_count += i32::from(candidate_pulses.clone().any(|pulse| covers(&pulse)));
        }
        to_f64(hit_count) >= MIN_DEFLECTION_COVERAGE * to_f64(point_count)
    };
    candidate_pulses.clone().map(|pulse| pulse.bar).filter(deflects).min()
}
