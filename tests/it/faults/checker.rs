//! Checks a run's invariants using only the simulator's trace and the controller's records.

use std::f64::consts::PI;
use std::ops::Range;

use seedsort_core::sorting::{KernelRecord, RejectReason, SortOutcome};
use seedsort_core::units::to_f64;
use seedsort_devices::simulator::{AirPulse, Seed};

use super::silent::{self, SeedCondition};
use crate::support::simulation::{Signals, SimulationResult};

/// Distance by which an air pulse may extend beyond its target.
const BLAST_TOLERANCE_MM: f64 = 3.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InvariantViolation {
    /// An air pulse hit belt that had no ejection target.
    LateBlast,
    ValveLeftOpen,
    FeedLeftOn,
    BadKernelUncounted,
    CounterMismatch,
    /// A bad kernel that was not sorted left the nozzles with `product_ok` on.
    ProductOkOverUnsortedBelt,
    /// The feed stayed on for too long during a fault.
    UnboundedDamage,
}

#[derive(Debug)]
pub struct Violation {
    pub kind: InvariantViolation,
    pub detail: String,
}

pub struct CheckResult {
    pub violations: Vec<Violation>,
    /// Bad kernels that the model classified as good in time. No controller can detect those.
    pub false_negative_count: usize,
}

/// A simulated seed, with its ground truth and the controller's records of it.
struct TracedSeed<'a> {
    seed: &'a Seed,
    is_deflected: bool,
    records: Vec<&'a KernelRecord>,
}

pub fn check_invariants(result: &SimulationResult) -> CheckResult {
    let seeds: Vec<_> = result
        .trace
        .seeds
        .iter()
        .map(|(seed, nozzle_bar)| TracedSeed {
            seed,
            is_deflected: nozzle_bar.is_some(),
            records: result.get_seed_records(seed).collect(),
        })
        .collect();
    let mut violations = Vec::new();
    let mut false_negative_count = 0;
    for air_pulse in &result.trace.air_pulses {
        let belt = &result.belt;
        if air_pulse.interval_s.end.is_infinite()
            || air_pulse.interval_s.end - air_pulse.interval_s.start > 0.3
                && is_belt_stationary(result, air_pulse)
        {
            violations.push(Violation {
                kind: InvariantViolation::ValveLeftOpen,
                detail: format!(
                    "{air_pulse:?} at {} mm/s",
                    belt.speed_at(air_pulse.interval_s.start)
                ),
            });
        } else if !has_valid_target(result, air_pulse, &seeds) {
            violations.push(Violation {
                kind: InvariantViolation::LateBlast,
                detail: format!("{air_pulse:?}"),
            });
        }
    }
    if result.get_signals_at(f64::MAX) != Signals::BOTH_OFF {
        violations.push(Violation {
            kind: InvariantViolation::FeedLeftOn,
            detail: format!("{:?}", result.trace.signals.last()),
        });
    }
    let mut escapes = Vec::new();
    for TracedSeed { seed, is_deflected, records } in &seeds {
        let condition = SeedCondition::from_seed(result, seed);
        let is_false_negative = matches!(records[..], [record] if record.outcome == SortOutcome::Accepted && record.classification.as_ref().is_some_and(|classification| classification.outlet.is_none()));
        false_negative_count += usize::from(seed.is_bad && is_false_negative);
        let is_hidden = condition == SeedCondition::Merged && is_hidden_in_blob(result, seed);
        if seed.is_bad && !is_deflected && !is_false_negative && !is_hidden {
            let is_miss = is_missed(result, seed, records, condition);
            let is_purged = get_purged_belt(result).any(|belt| belt.contains(&seed.along_mm));
            escapes.push(silent::Escape { seed, condition, is_miss, is_purged });
            if condition != SeedCondition::Undersized
                && !is_counted(result, seed, records, condition)
            {
                violations.push(Violation {
                    kind: InvariantViolation::BadKernelUncounted,
                    detail: format!("{seed:?} {records:?}"),
                });
            }
        }
        if condition != SeedCondition::Merged && is_counted_twice(result, seed, records) {
            violations.push(Violation {
                kind: InvariantViolation::CounterMismatch,
                detail: format!("counted twice: {records:?}"),
            });
        }
    }
    violations.extend(silent::check_product_ok(result, &escapes));
    violations.extend(silent::check_damage(result, &escapes));
    let counters = result.summary.counters;
    let count = |sort_outcome| {
        result.records.iter().filter(|record| record.outcome == sort_outcome).count() as u64
    };
    let is_consistent = [counters.accepted, counters.rejected, counters.missed]
        == [SortOutcome::Accepted, SortOutcome::Rejected, SortOutcome::Missed].map(count)
        && counters.kernels == counters.accepted + counters.rejected + counters.missed
        && counters.reasons.iter().sum::<u64>() == counters.rejected + counters.missed
        && result.records.iter().map(|record| record.kernel.0).eq(0..counters.kernels);
    if !is_consistent {
        violations.push(Violation {
            kind: InvariantViolation::CounterMismatch,
            detail: format!("{counters:?}"),
        });
    }
    CheckResult { violations, false_negative_count }
}

fn is_missed(
    result: &SimulationResult,
    seed: &Seed,
    records: &[&KernelRecord],
    condition: SeedCondition,
) -> bool {
    let blobs = result.get_enclosing_records(seed).filter(|_| condition == SeedCondition::Merged);
    records.iter().copied().chain(blobs).any(|record| record.outcome == SortOutcome::Missed)
}

/// Returns whether `seed` shares a classification with another object: the blob that contains its
/// centre was accepted, or it overlaps a kernel and that blob's blast was confirmed. No controller
/// can detect either case.
fn is_hidden_in_blob(result: &SimulationResult, seed: &Seed) -> bool {
    let overlaps = |(other, _): &(Seed, _)| {
        other.along_mm != seed.along_mm
            && (other.along_mm - seed.along_mm).abs() < other.major_radius_mm + seed.major_radius_mm
            && other.intersects(seed)
    };
    result.get_enclosing_records(seed).any(|record| match record.outcome {
        SortOutcome::Accepted => true,
        SortOutcome::Rejected => result.trace.seeds.iter().any(overlaps),
        SortOutcome::Missed => false,
    })
}

/// Returns whether several records have a total area larger than `seed` can have. Otherwise the
/// seed was scanned once, and segmentation split it as two touching kernels.
fn is_counted_twice(result: &SimulationResult, seed: &Seed, records: &[&KernelRecord]) -> bool {
    let pixel_count: u64 = records.iter().map(|record| record.geometry.pixel_count).sum();
    let area_mm2 = to_f64(pixel_count) * result.line_config.get_scale().area_mm2();
    records.len() > 1
        && !records.iter().all(|record| is_partial(record))
        && area_mm2 > PI * seed.major_radius_mm.powi(2)
}

/// Returns whether the record covers only part of a kernel.
fn is_partial(record: &KernelRecord) -> bool {
    matches!(
        record.ejection.map(|ejection| ejection.reason),
        Some(RejectReason::Cut | RejectReason::Oversize)
    )
}

fn is_belt_stationary(result: &SimulationResult, air_pulse: &AirPulse) -> bool {
    result.belt.position_mm_at(air_pulse.interval_s.end)
        - result.belt.position_mm_at(air_pulse.interval_s.end - 0.3)
        < 0.01
}

/// Returns the belt intervals with lost lines, or with no positions from the link.
fn get_purged_belt(result: &SimulationResult) -> impl Iterator<Item = Range<f64>> {
    let faults = &result.line_config.simulator.faults;
    let intervals = faults.lines_lost_s.0.iter().chain(&faults.link_down_s.0).copied();
    let reboots = faults.reboots_s.iter().map(|&time_s| [time_s, time_s]);
    let belt = |[start_s, end_s]: [f64; 2]| {
        result.belt.position_mm_at(start_s - 0.05) - 1.0
            ..result.belt.position_mm_at(end_s + 0.05) + 8.0
    };
    intervals.chain(reboots).map(belt)
}

/// Returns whether `air_pulse` covers only kernels to be ejected, and purged or disturbed belt.
fn has_valid_target(
    result: &SimulationResult,
    air_pulse: &AirPulse,
    seeds: &[TracedSeed<'_>],
) -> bool {
    let is_marked_for_ejection = |record: &&KernelRecord| {
        record.ejection.is_some_and(|ejection| ejection.reason != RejectReason::Neighbour)
    };
    // Dust that touches a kernel becomes part of its blob.
    let dust_mm = if result.line_config.simulator.dust_fraction > 0.0 { 2.0 } else { 0.0 };
    let targets = seeds.iter().filter(|TracedSeed { seed, records, .. }| {
        let margin_mm = seed.major_radius_mm + 1.0 + dust_mm;
        air_pulse.across_mm.start < seed.across_mm + margin_mm
            && seed.across_mm - margin_mm < air_pulse.across_mm.end
            && (records.iter().any(is_marked_for_ejection)
                || dust_mm > 0.0
                    && result
                        .get_enclosing_records(seed)
                        .any(|record| is_marked_for_ejection(&record)))
    });
    let get_belt_range = |seed: &Seed| {
        let margin_mm = seed.major_radius_mm + dust_mm;
        seed.along_mm - margin_mm..seed.along_mm + margin_mm
    };
    let mut allowed: Vec<_> = targets
        .map(|target| get_belt_range(target.seed))
        .chain(get_purged_belt(result))
        .chain(silent::get_disturbed_belt(result))
        .collect();
    allowed.sort_by(|a, b| a.start.total_cmp(&b.start));
    let mut covered_end_mm = air_pulse.along_mm.start - 1e-9;
    for range in allowed {
        if range.start - BLAST_TOLERANCE_MM <= covered_end_mm {
            covered_end_mm = covered_end_mm.max(range.end + BLAST_TOLERANCE_MM);
        }
    }
    covered_end_mm >= air_pulse.along_mm.end
}

/// Returns whether an unejected bad kernel is counted as missed. If it was never fully scanned, it
/// suffices that `unsorted_mm` rises between its feeding and shortly after it passes the nozzles.
fn is_counted(
    result: &SimulationResult,
    seed: &Seed,
    records: &[&KernelRecord],
    condition: SeedCondition,
) -> bool {
    if is_missed(result, seed, records, condition) {
        return true;
    }
    let simulator_config = &result.line_config.simulator;
    let get_unsorted_mm_at = |belt_mm: f64| {
        let index = result
            .statuses
            .partition_point(|status| result.belt.position_mm_at(status.seconds) < belt_mm);
        result.statuses[index.min(result.statuses.len() - 1)].total.unsorted_mm
    };
    let lag_mm = 0.15 * simulator_config.speed_mm_s;
    let unsorted_before_mm =
        get_unsorted_mm_at(seed.along_mm - simulator_config.feeder_to_camera_mm - lag_mm);
    // With a frozen encoder, the controller cannot know when the belt has passed.
    let deadline_mm = match condition {
        SeedCondition::Untracked => f64::MAX,
        _ => seed.along_mm + simulator_config.camera_to_nozzles_mm + lag_mm,
    };
    let unsorted_after_mm = get_unsorted_mm_at(deadline_mm);
    let is_incompletely_scanned =
        condition == SeedCondition::Merged || records.iter().all(|record| is_partial(record));
    is_incompletely_scanned && unsorted_after_mm > unsorted_before_mm
}
