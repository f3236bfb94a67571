use std::ops::Range;

use fastrand::Rng;
use seedsort_core::sorting::BlastId;
use seedsort_core::units::Position;

use super::*;
use crate::ejector::OutputCommand;

const VALVE_COUNT: usize = 4;
const WRITE_DURATION: Duration = Duration::from_millis(5);
const NO_DUTY_LIMIT: DutyLimit = DutyLimit { permille: 1000, burst_ms: 0 };
/// The belt moves 1 mm per ms, so a position in mm equals its time in ms.
const MOTION: Motion = Motion { time: HostTime::ZERO, position: Position(0.0), speed_mm_s: 1000.0 };

fn time_from_ms(ms: u32) -> HostTime {
    HostTime::ZERO + Duration::from_millis(ms.into())
}

fn make_blast(id: u64, valves: Range<usize>, open_ms: u32, duration_ms: u32) -> Blast {
    Blast {
        id: BlastId(id),
        valves,
        open: Position(open_ms.into()),
        latest_open: Position((open_ms + duration_ms / 2).into()),
        close: Position((open_ms + duration_ms).into()),
        offset_s: 0.0,
    }
}

fn make_setpoint(test_valve: Option<u16>) -> EjectorSetpoint {
    let output_command = OutputCommand { air: true, test_valve, ..OutputCommand::default() };
    EjectorSetpoint { output_command, motion: MOTION, issued_at: HostTime::ZERO }
}

#[test]
fn a_valve_index_out_of_range_opens_no_coil() {
    let mut scheduler = CoilScheduler::new(VALVE_COUNT, WRITE_DURATION, NO_DUTY_LIMIT);
    scheduler.enqueue_blast(make_blast(0, VALVE_COUNT - 1..VALVE_COUNT + 1, 100, 40));
    let setpoint = make_setpoint(Some(az::cast(VALVE_COUNT)));
    assert_eq!(scheduler.begin_write(&setpoint, time_from_ms(100)), [false; VALVE_COUNT]);
    let mut reports = Vec::new();
    scheduler.end_write(time_from_ms(105), |report| reports.push(report));
    assert_eq!(reports, [BlastReport { blast: BlastId(0), fired: false }]);
}

#[test]
fn a_coil_is_on_exactly_while_one_of_its_blasts_is_open() {
    for seed in 0..50 {
        let mut rng = Rng::with_seed(seed);
        let mut scheduler = CoilScheduler::new(VALVE_COUNT, WRITE_DURATION, NO_DUTY_LIMIT);
        let mut blasts = Vec::new();
        for id in 0..20 {
            let first_valve = rng.usize(..VALVE_COUNT);
            let valves = first_valve..rng.usize(first_valve + 1..=VALVE_COUNT);
            let blast = make_blast(id, valves, rng.u32(10..1000), rng.u32(4..60));
            scheduler.enqueue_blast(blast.clone());
            blasts.push(blast);
        }
        let mut coils = vec![false; VALVE_COUNT];
        let mut reports = Vec::new();
        for ms in 0..1100 {
            // The half millisecond keeps the comparison clear of rounding at an edge.
            let now = time_from_ms(ms) + Duration::from_micros(500);
            if now >= scheduler.get_next_write_time(MOTION) {
                coils = scheduler.begin_write(&make_setpoint(None), now).to_vec();
                scheduler.end_write(now + WRITE_DURATION, |report| reports.push(report));
            }
            let position = MOTION.position_at(now + WRITE_DURATION);
            for (valve, &is_on) in coils.iter().enumerate() {
                let expected = blasts.iter().any(|blast| {
                    blast.valves.contains(&valve) && (blast.open..blast.close).contains(&position)
                });
                assert_eq!(is_on, expected, "seed {seed}, valve {valve} at {ms} ms");
            }
        }
        reports.sort_by_key(|report| report.blast.0);
        let expected: Vec<_> =
            blasts.iter().map(|blast| BlastReport { blast: blast.id, fired: true }).collect();
        assert_eq!(reports, expected, "seed {seed}");
    }
}

#[test]
fn a_coil_closes_on_time_after_the_belt_stops() {
    let mut scheduler = CoilScheduler::new(VALVE_COUNT, WRITE_DURATION, NO_DUTY_LIMIT);
    scheduler.enqueue_blast(make_blast(0, 0..1, 100, 40));
    assert!(scheduler.begin_write(&make_setpoint(None), time_from_ms(96))[0]);
    scheduler.end_write(time_from_ms(101), drop);
    let motion = Motion { speed_mm_s: 0.0, ..MOTION };
    assert!(scheduler.get_next_write_time(motion) <= time_from_ms(136));
    assert!(
        !scheduler
            .begin_write(&EjectorSetpoint { motion, ..make_setpoint(None) }, time_from_ms(136))[0]
    );
}

#[test]
fn continuous_demand_is_limited_to_the_burst_time_and_duty_cycle() {
    const DURATION_MS: u32 = 3000;
    for seed in 0..10 {
        let mut rng = Rng::with_seed(seed);
        let limit = DutyLimit { permille: rng.u16(100..600), burst_ms: rng.u16(40..200) };
        let mut scheduler = CoilScheduler::new(VALVE_COUNT, WRITE_DURATION, limit);
        // Valve 0 has overlapping blasts, and valve 1 is under test.
        let mut on_times_ms = [0_u32; 2];
        let mut burst_times_ms = [0_u16; 2];
        for ms in 0..DURATION_MS {
            scheduler.enqueue_blast(make_blast(ms.into(), 0..1, ms + 5, 10));
            let coils = scheduler.begin_write(&make_setpoint(Some(1)), time_from_ms(ms));
            for valve in 0..2 {
                on_times_ms[valve] += u32::from(coils[valve]);
                burst_times_ms[valve] = if coils[valve] { burst_times_ms[valve] + 1 } else { 0 };
                assert!(burst_times_ms[valve] <= limit.burst_ms + 1, "seed {seed}, valve {valve}");
            }
            scheduler.end_write(time_from_ms(ms + 1), drop);
        }
        let sustained_ms = DURATION_MS * u32::from(limit.permille) / 1000;
        let expected_ms = sustained_ms..=sustained_ms + u32::from(limit.burst_ms) + 1;
        for on_time_ms in on_times_ms {
            assert!(expected_ms.contains(&on_time_ms), "seed {seed}: on for {on_time_ms} ms");
        }
    }
}
