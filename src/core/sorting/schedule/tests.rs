use fastrand::Rng;

use super::*;
use crate::sorting::{BlastProfile, TrackingMode};
use crate::test_support::sample_uniform;

/// The belt position in millimetres equals the time in milliseconds.
const SPEED_MM_S: f64 = 1_000.0;
const VALVES_PER_OUTLET: usize = 8;
const DISTANCES_MM: [f64; 2] = [100.0, 400.0];
const ROUND_TRIP_MS: u32 = 4;

fn create_scheduler(rng: &mut Rng) -> BlastScheduler {
    let valve_count = VALVES_PER_OUTLET * DISTANCES_MM.len();
    let nozzles = Nozzles {
        valves_per_outlet: VALVES_PER_OUTLET,
        pixel_range: 0.0..64.0,
        distances_mm: DISTANCES_MM.to_vec(),
        delays: (0..valve_count).map(|_| Duration::from_millis(rng.u64(5..7))).collect(),
        flight_time: Duration::from_millis(rng.u64(0..10)),
        blast_profile: BlastProfile {
            lead_mm: sample_uniform(rng, 0.0..5.0),
            trail_mm: sample_uniform(rng, 0.0..5.0),
            neighbour_count: 0,
            min_pulse: Duration::from_millis(rng.u64(0..10)),
            merge_gap: Duration::from_millis(rng.u64(0..10)),
        },
    };
    let link = LinkTiming {
        round_trip: Duration::from_millis(ROUND_TRIP_MS.into()),
        lead_time: Duration::from_millis(10),
        jitter: Duration::from_millis(rng.u64(0..3)),
        ..LinkTiming::default()
    };
    BlastScheduler::new(nozzles, link, SPEED_MM_S)
}

fn set_time(scheduler: &mut BlastScheduler, now_ms: u32) {
    let tracker = BeltTracker::new(TrackingMode::Timed, SPEED_MM_S);
    scheduler.advance(&tracker, HostTime::ZERO + Duration::from_millis(now_ms.into()));
}

/// Returns a target that ranges from far too late to early at `now_ms`.
fn create_target(rng: &mut Rng, now_ms: u32) -> BlastTarget {
    let front = Position(f64::from(now_ms) - sample_uniform(rng, 0.0..140.0));
    let interval = BeltInterval { front, rear: front + sample_uniform(rng, 2.0..20.0) };
    let first_valve = rng.usize(..VALVES_PER_OUTLET);
    BlastTarget {
        outlet: rng.usize(..DISTANCES_MM.len()),
        valves: first_valve..rng.usize(first_valve + 1..=VALVES_PER_OUTLET),
        interval,
        centre: interval.midpoint(),
        latest_open: front + interval.length_mm() / 4.0,
        kernel: None,
        purge_mm: interval.length_mm(),
    }
}

/// Returns the time at which a valve must be signalled to hit `position`.
fn compute_signal_ms(blast: &Blast, position: Position) -> f64 {
    position.0 + 1e3 * blast.offset_s
}

#[test]
fn a_blast_is_never_late_and_an_early_target_is_never_dropped() {
    let mut dropped_count = 0;
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let mut scheduler = create_scheduler(&mut rng);
        for now_ms in (200..1_200).step_by(5) {
            set_time(&mut scheduler, now_ms);
            let target = create_target(&mut rng, now_ms);
            let mut blasts = Vec::new();
            let blast_count = scheduler.schedule_blasts(&target, &mut blasts);
            assert_eq!(blast_count as usize, blasts.len(), "seed {seed}");
            let arrival_ms = f64::from(now_ms + ROUND_TRIP_MS);
            let distance_mm = DISTANCES_MM[target.outlet];
            if blasts.is_empty() {
                // No valve delay exceeds 6 ms.
                assert!(target.latest_open.0 + distance_mm < arrival_ms + 6.0, "seed {seed}");
                dropped_count += 1;
                continue;
            }
            for blast in &blasts {
                assert!(compute_signal_ms(blast, blast.open) > arrival_ms - 1e-6, "seed {seed}");
                assert!(blast.open <= blast.latest_open, "seed {seed}");
                assert!(blast.close >= target.interval.rear + distance_mm, "seed {seed}");
            }
            let valves = blasts.iter().flat_map(|blast| blast.valves.clone());
            let expected_valves =
                target.valves.map(|valve| target.outlet * VALVES_PER_OUTLET + valve);
            assert!(valves.eq(expected_valves), "seed {seed}");
        }
    }
    assert!(dropped_count > 100);
}

#[test]
fn every_blast_has_exactly_one_outcome_despite_lost_and_duplicate_reports() {
    for seed in 0..10 {
        let mut rng = Rng::with_seed(seed);
        let mut scheduler = create_scheduler(&mut rng);
        let mut blasts = Vec::new();
        let mut resolved_ids = Vec::new();
        let mut outstanding_purge_mm = 0.0;
        for now_ms in (200..6_000).step_by(20) {
            set_time(&mut scheduler, now_ms);
            let target = create_target(&mut rng, now_ms);
            if now_ms < 3_000 && scheduler.schedule_blasts(&target, &mut blasts) > 0 {
                outstanding_purge_mm += target.purge_mm;
            }
            // The ID may be pending, already resolved, or not yet assigned.
            let mut next_id = Some(BlastId(rng.u64(..blasts.len() as u64 + 2)));
            while let Some(id) = next_id {
                if let Some(target) = scheduler.handle_report(id, rng.bool()) {
                    resolved_ids.push(id);
                    outstanding_purge_mm -= target.purge_mm;
                }
                next_id = scheduler.poll_timed_out_blast();
            }
        }
        resolved_ids.sort();
        assert!(resolved_ids.into_iter().eq(blasts.iter().map(|blast| blast.id)), "seed {seed}");
        assert!(outstanding_purge_mm.abs() < 1e-6, "seed {seed}");
        assert_eq!(scheduler.get_oldest_unreported(), None, "seed {seed}");
    }
}

#[test]
fn each_unreported_blast_times_out_two_seconds_after_its_own_end() {
    for seed in 0..5 {
        let mut rng = Rng::with_seed(seed);
        let mut scheduler = create_scheduler(&mut rng);
        let flight_ms = crate::units::to_millis(scheduler.nozzles.flight_time);
        let mut blasts = Vec::new();
        let mut timeout_count = 0;
        for now_ms in 200..3_500 {
            set_time(&mut scheduler, now_ms);
            if now_ms < 800 && now_ms % 20 == 0 {
                scheduler.schedule_blasts(&create_target(&mut rng, now_ms), &mut blasts);
            }
            while let Some(id) = scheduler.poll_timed_out_blast() {
                let blast = blasts.iter().find(|blast| blast.id == id).unwrap();
                let elapsed_ms = f64::from(now_ms) - (blast.close.0 + flight_ms);
                assert!((2_000.0..2_003.0).contains(&elapsed_ms), "seed {seed}: {elapsed_ms} ms");
                scheduler.handle_report(id, false);
                timeout_count += 1;
            }
        }
        assert_eq!(timeout_count, blasts.len(), "seed {seed}");
    }
}

#[test]
fn a_report_is_overdue_even_while_an_older_blast_has_not_ended() {
    let mut rng = Rng::with_seed(0);
    let mut scheduler = create_scheduler(&mut rng);
    let mut blasts = Vec::new();
    for outlet in [1, 0] {
        let interval = BeltInterval { front: Position(0.0), rear: Position(10.0) };
        let target = BlastTarget {
            outlet,
            valves: 0..1,
            interval,
            centre: interval.midpoint(),
            latest_open: interval.front,
            ..create_target(&mut rng, 0)
        };
        assert_eq!(scheduler.schedule_blasts(&target, &mut blasts), 1);
    }
    // The second blast ends by 125 ms, and a report may take 70 ms.
    for (now_ms, is_overdue) in [(130, false), (200, false), (201, true)] {
        set_time(&mut scheduler, now_ms);
        assert_eq!(scheduler.poll_timed_out_blast(), None);
        assert_eq!(scheduler.is_report_overdue(), is_overdue, "at {now_ms} ms");
    }
    scheduler.handle_report(blasts[1].id, true);
    assert!(!scheduler.is_report_overdue());
}
