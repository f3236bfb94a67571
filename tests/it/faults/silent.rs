//! Silent faults, which no device reports: their random selection, and the invariants that bound
//! their effect. The invariants use only the simulator's settings, its seeds and the board's pins.

use std::ops::Range;

use fastrand::Rng;
use firmware_interface::Outputs;
use seedsort_devices::simulator::{Seed, TimeIntervals};

use super::checker::{InvariantViolation, Violation};
use crate::support::simulation::SimulationResult;

/// A failed blast is known only from its report. Covers an overdue report and the board's lease.
const MISS_LATENCY_S: f64 = 0.25;
/// A frozen encoder reads as a stopped belt after 200 ms. This adds the board's lease.
const ENCODER_LATENCY_S: f64 = 0.35;
/// Undersized seed is distinguished from chips by count, so some passes before `product_ok` drops.
const MAX_UNDERSIZED_ESCAPES: usize = 10;
/// Maximum number of missed bad kernels from one feeding period.
const MAX_MISSES_PER_FEED: usize = 32;

#[derive(Default)]
pub struct SilentFault {
    /// Overrides for `line.toml`.
    pub settings: String,
    pub has_belt_rule: bool,
    /// Whether the run must be extended, because detection takes 2 s.
    pub is_long: bool,
}

impl SilentFault {
    pub fn from_random_seed(seed: u64) -> Self {
        let mut rng = Rng::with_seed(!seed);
        let kind = rng.u32(..24);
        let has_belt_rule = kind < 12 && rng.bool();
        let first_pixel = rng.usize(..=34);
        let mut sample_uniform = |low: f64, high: f64| low + (high - low) * rng.f64();
        let at_s = sample_uniform(0.3, 1.0);
        let transient = format!("[[{at_s}, {}]]", at_s + sample_uniform(0.0, 1.0).powi(3));
        let permanent = format!("[[{at_s}, 99]]");
        let light_fraction = sample_uniform(0.05, 0.25);
        let faults = "[simulator.faults]";
        let settings = match kind {
            0 => format!("{faults}\nlamp_off_s = {transient}"),
            1 => format!("{faults}\nlamp_off_s = {permanent}"),
            2 => format!(
                "{faults}\nlamp_fade = {{at_s = {at_s}, over_s = 0.01, to = {light_fraction}}}"
            ),
            3 => {
                let pixels = [first_pixel, first_pixel + 15];
                format!(
                    "{faults}\ndim_zone = {{at_s = {at_s}, pixels = {pixels:?}, to = {light_fraction}}}"
                )
            }
            4 => format!("{faults}\ncamera_frozen_s = {transient}"),
            5 => format!("{faults}\ncamera_frozen_s = {permanent}"),
            6 => {
                format!("belt.encoder.counts_per_mm = 20\n{faults}\nencoder_frozen_s = {permanent}")
            }
            7 => format!("{faults}\noverfeed_s = {permanent}"),
            8 => format!("{faults}\nundersized_s = {permanent}"),
            9 => "ejector.duty_limit = 0.01\nejector.duty_burst_ms = 1".to_owned(),
            10 => format!("{faults}\nhopper_empty_s = {transient}\nglint_fraction = 0.05"),
            11 => format!(
                "[simulator]\ndust_fraction = 0.002\n\
                 seam = {{period_mm = 700, length_mm = 6, reflectance = {}}}",
                sample_uniform(0.0, 1.0).powi(3)
            ),
            _ => String::new(),
        };
        Self { settings, has_belt_rule, is_long: kind == 5 }
    }
}

/// A simulated condition of a seed that limits what a controller can detect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SeedCondition {
    Normal,
    /// It may be part of a blob with other kernels, dust, a seam or a dim zone.
    Merged,
    Undersized,
    /// It reached the nozzles after the encoder froze.
    Untracked,
}

impl SeedCondition {
    pub fn from_seed(result: &SimulationResult, seed: &Seed) -> Self {
        let simulator = &result.line_config.simulator;
        let nozzle_mm = seed.along_mm + simulator.camera_to_nozzles_mm + seed.major_radius_mm;
        let radius_mm = seed.major_radius_mm;
        let overlaps_seed = |belt: Range<f64>| {
            (belt.start - radius_mm..belt.end + radius_mm).contains(&seed.along_mm)
        };
        if get_belt_during(result, &simulator.faults.encoder_frozen_s, 0.0)
            .any(|belt| nozzle_mm >= belt.start)
        {
            Self::Untracked
        } else if seed.major_radius_mm <= 2.0 {
            Self::Undersized
        } else if simulator.dust_fraction > 0.0 || get_disturbed_belt(result).any(overlaps_seed) {
            Self::Merged
        } else {
            Self::Normal
        }
    }
}

/// A bad kernel that stayed in the product, although the model did not classify it as good.
pub struct Escape<'a> {
    pub seed: &'a Seed,
    pub condition: SeedCondition,
    /// The controller scheduled a blast for it, which failed.
    pub is_miss: bool,
    /// It was within lost lines, and the purge failed to eject it.
    pub is_purged: bool,
}

/// Returns the belt intervals that were `offset_mm` upstream of the camera during `intervals`.
fn get_belt_during<'a>(
    result: &'a SimulationResult,
    intervals: &'a TimeIntervals,
    offset_mm: f64,
) -> impl Iterator<Item = Range<f64>> + 'a {
    let get_mm = move |seconds| result.belt.position_mm_at(seconds) + offset_mm;
    intervals.0.iter().map(move |&[from_s, to_s]| get_mm(from_s)..get_mm(to_s))
}

/// Returns the belt intervals in which the image did not show separate kernels, so that any air
/// pulse is valid.
pub fn get_disturbed_belt(result: &SimulationResult) -> impl Iterator<Item = Range<f64>> {
    let simulator = &result.line_config.simulator;
    let faults = &simulator.faults;
    let permanent =
        [faults.lamp_fade.map(|fade| fade.start_s), faults.dim_zone.map(|zone| zone.start_s)];
    let permanent =
        permanent.into_iter().flatten().map(|at_s| result.belt.position_mm_at(at_s)..f64::MAX);
    let seams = simulator.seam.into_iter().flat_map(|seam| {
        let ends = (1..4).map(move |revolution| f64::from(revolution) * seam.period_mm);
        ends.map(move |end_mm| end_mm - seam.length_mm..end_mm)
    });
    // A blast that is open when the encoder freezes stays open until the board detects a stop.
    let at_nozzles =
        get_belt_during(result, &faults.encoder_frozen_s, -simulator.camera_to_nozzles_mm);
    let kernel_mm = 12.0;
    // An overfed layer merges with the preceding kernel, which extends it by half a kernel length.
    let mat_offset_mm = simulator.feeder_to_camera_mm - kernel_mm / 2.0;
    get_belt_during(result, &faults.lamp_off_s, 0.0)
        .chain(get_belt_during(result, &faults.camera_frozen_s, 0.0))
        .chain(get_belt_during(result, &faults.overfeed_s, mat_offset_mm))
        .chain(permanent)
        .chain(seams)
        .chain(at_nozzles.map(|belt| belt.start..belt.start + 0.15 * simulator.speed_mm_s))
        .map(move |belt| belt.start - kernel_mm..belt.end + kernel_mm)
}

/// Returns the periods, in seconds, in which `is_on` holds for the board's outputs.
fn get_on_periods(result: &SimulationResult, is_on: fn(Outputs) -> bool) -> Vec<Range<f64>> {
    let mut periods: Vec<Range<f64>> = Vec::new();
    for &(seconds, outputs) in &result.trace.signals {
        let open_period = periods.last_mut().filter(|period| period.end == f64::MAX);
        match (open_period, is_on(outputs)) {
            (Some(period), false) => period.end = seconds,
            (None, true) => periods.push(seconds..f64::MAX),
            _ => {}
        }
    }
    periods
}

/// Checks that `product_ok` is off when an escape passes the nozzles, allowing detection latency.
pub fn check_product_ok(result: &SimulationResult, escapes: &[Escape<'_>]) -> Option<Violation> {
    get_on_periods(result, |outputs| outputs.product_ok).into_iter().find_map(|period| {
        let covered = escapes.iter().filter(|escape| {
            let latency_s = match escape.condition {
                SeedCondition::Untracked => ENCODER_LATENCY_S,
                _ if escape.is_miss || escape.is_purged => MISS_LATENCY_S,
                _ => 0.0,
            };
            let seconds = result.get_nozzle_time(escape.seed.along_mm);
            period.contains(&seconds) && period.contains(&(seconds + latency_s))
        });
        let (undersized, others): (Vec<_>, Vec<_>) =
            covered.partition(|escape| escape.condition == SeedCondition::Undersized);
        let escape = others.first().or(undersized.get(MAX_UNDERSIZED_ESCAPES))?;
        let detail = format!("on for {period:?} s over {:?} {:?}", escape.condition, escape.seed);
        Some(Violation { kind: InvariantViolation::ProductOkOverUnsortedBelt, detail })
    })
}

/// Checks that no feeding period overlaps a fault by more than that fault's bound, in mm of belt.
pub fn check_damage(result: &SimulationResult, escapes: &[Escape<'_>]) -> Option<Violation> {
    let simulator = &result.line_config.simulator;
    let faults = &simulator.faults;
    let from_time =
        |at_s: Option<f64>| TimeIntervals(at_s.map(|at_s| [at_s, 99.0]).into_iter().collect());
    let bounds = [
        ("lamp off", faults.lamp_off_s.clone(), 450.0),
        ("lamp faded", from_time(faults.lamp_fade.map(|fade| fade.start_s)), 450.0),
        ("dim zone", from_time(faults.dim_zone.map(|zone| zone.start_s)), 550.0),
        ("frozen camera", faults.camera_frozen_s.clone(), 2_500.0),
        ("frozen encoder", faults.encoder_frozen_s.clone(), 450.0),
        ("overfeed", faults.overfeed_s.clone(), 800.0),
    ];
    // The board may not observe the pause between a hold and an immediate restart.
    let split_at_starts = |period: Range<f64>| {
        let starts = result.start_times.iter().copied().filter(|time| period.contains(time));
        let bounds: Vec<_> = [period.start].into_iter().chain(starts).chain([period.end]).collect();
        bounds.array_windows().map(|&[start, end]| start..end).collect::<Vec<_>>()
    };
    get_on_periods(result, |outputs| outputs.feed).into_iter().flat_map(split_at_starts).find_map(
        |period| {
            let end_s = period.end.min(result.statuses.last()?.seconds);
            let fed_belt =
                result.belt.position_mm_at(period.start)..result.belt.position_mm_at(end_s);
            let overrun = bounds.iter().find_map(|(name, intervals, max_mm)| {
                let overlap_mm = get_belt_during(result, intervals, 0.0)
                    .map(|belt| belt.end.min(fed_belt.end) - belt.start.max(fed_belt.start))
                    .find(|overlap_mm| overlap_mm > max_mm)?;
                Some(format!("fed {overlap_mm} mm with {name}, in {period:?} s"))
            });
            let miss_count = escapes
                .iter()
                .filter(|escape| escape.is_miss && escape.condition == SeedCondition::Normal)
                .filter(|escape| {
                    fed_belt.contains(&(escape.seed.along_mm - simulator.feeder_to_camera_mm))
                })
                .count();
            let misses = (miss_count > MAX_MISSES_PER_FEED).then(|| format!("{miss_count} misses"));
            Some(Violation {
                kind: InvariantViolation::UnboundedDamage,
                detail: overrun.or(misses)?,
            })
        },
    )
}
