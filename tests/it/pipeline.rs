//! The pipeline with ejection in virtual time: one line per 2 ms and 1 mm, nozzles at 100 mm.

use std::ops::Range;
use std::time::Duration;

use ndarray::{Array3, s};
use seedsort_core::pipeline::{
    CameraCalibration, EjectionMode, InferenceFailure, InferenceRequest, Pipeline, PipelineConfig,
    RecipeStages,
};
use seedsort_core::recipe::Recipe;
use seedsort_core::sorting::{
    Blast, BlastProfile, BlastReport, KernelRecord, LinkTiming, Motion, Nozzles, RejectReason,
    SortOutcome, TrackingMode,
};
use seedsort_core::units::{HostTime, LineNumber, Position, to_f64};
use seedsort_core::vision::{RawSamples, Slots};

use crate::allocations::count_allocator_calls;
use crate::support::belt::{
    BAD_SPECTRUM, GOOD_SPECTRUM, RECIPE_TOML, SyntheticBelt, create_two_kernel_belt,
};

const MOTION: Motion = Motion { time: HostTime::ZERO, position: Position(0.0), speed_mm_s: 500.0 };

struct PipelineHarness {
    pipeline: Pipeline,
    counts: Array3<f32>,
    /// Inference latency. `model` replaces the features with the model's outputs.
    model_ms: u64,
    model: fn(&mut Vec<f32>),
    /// The `fired` value of each blast report, or `None` to send no reports.
    reported_fired: Option<bool>,
    lost_lines: Range<u64>,
    /// Lines due in this interval are delayed, and delivered together at its end.
    stall_ms: Range<u64>,
    next_line: u64,
    now_ms: u64,
    pending_requests: Vec<(u64, InferenceRequest)>,
    blasts: Vec<(HostTime, Blast)>,

    records: Vec<KernelRecord>,
}

impl PipelineHarness {
    fn new(belt: &SyntheticBelt, slots: Option<Slots>) -> Self {
        Self::with_options(belt, slots, "", |_| {})
    }

    /// `extra_recipe_keys` is appended to the recipe.
    fn with_options(
        belt: &SyntheticBelt,
        slots: Option<Slots>,
        extra_recipe_keys: &str,
        configure_nozzles: impl FnOnce(&mut Nozzles),
    ) -> Self {
        let recipe =
            Recipe::parse(&format!("{RECIPE_TOML}{extra_recipe_keys}"), "recipe.toml".as_ref())
                .unwrap();
        let (delays, transit) = (vec![Duration::from_millis(4); 4], Duration::from_millis(2));
        let mut nozzles = Nozzles {
            valves_per_outlet: 4,
            pixel_range: 0.0..40.0,
            distances_mm: vec![100.0],
            delays,
            flight_time: Duration::ZERO,
            blast_profile: BlastProfile::default(),
        };
        configure_nozzles(&mut nozzles);
        let nozzles = Some((
            nozzles,
            LinkTiming { round_trip: transit, lead_time: transit, ..LinkTiming::default() },
        ));
        let config = PipelineConfig {
            tracking_mode: TrackingMode::Timed,
            speed_mm_s: 500.0,
            line_mm: 1.0,
            slots,
            nozzles,
        };
        let calibration = CameraCalibration {
            sensor: belt.build_sensor(),
            references: belt.build_references(),
            scale: None,
            white_strip: None,
        };
        let stages = RecipeStages::new(
            &recipe,
            &calibration,
            None,
            seedsort_core::vision::BandMode::RecipeBands,
        )
        .unwrap();
        Self {
            pipeline: Pipeline::new(stages, config, EjectionMode::On),
            counts: belt.compute_counts(),
            model_ms: 0,
            model: |values| (values[0], values[1]) = (0.0, 10.0 * (values[1] - values[0])),
            reported_fired: Some(true),
            lost_lines: 0..0,
            stall_ms: 0..0,
            next_line: 0,
            now_ms: 0,
            pending_requests: Vec::with_capacity(1000),
            blasts: Vec::with_capacity(1000),

            records: Vec::with_capacity(1000),
        }
    }

    fn step(&mut self) {
        let now = HostTime::from_seconds(to_f64(self.now_ms) / 1e3);
        let line_count = self.counts.dim().0 as u64;
        while self.next_line < line_count
            && 2 * self.next_line <= self.now_ms
            && !self.stall_ms.contains(&self.now_ms)
        {
            if !self.lost_lines.contains(&self.next_line) {
                self.deliver_line(now);
            }
            self.next_line += 1;
            if self.next_line == line_count {
                self.pipeline.handle_end_of_input(now);
            }
        }
        self.pipeline.advance(now);
        self.pending_requests.extend(
            std::iter::from_fn(|| self.pipeline.pop_inference_request())
                .map(|request| (self.now_ms, request)),
        );
        for (_, mut request) in self
            .pending_requests
            .extract_if(.., |(submitted_ms, _)| self.now_ms - *submitted_ms >= self.model_ms)
        {
            (self.model)(&mut request.features);
            match &request.features[..] {
                [] => request.result.set_failure(InferenceFailure::Model),
                outputs => request.result.set_outputs(outputs),
            }
            self.pipeline.handle_inference_result(request, now);
        }
        self.blasts.extend(self.pipeline.drain_blasts().map(|blast| (now, blast)));
        for ((_, blast), fired) in
            self.blasts.iter().filter_map(|sent| Some((sent, self.reported_fired?)))
        {
            if (0.0..1.0).contains(&(MOTION.position_at(now) - blast.close)) {
                self.pipeline.handle_blast_report(BlastReport { blast: blast.id, fired });
            }
        }
        self.records.extend(self.pipeline.drain_records());
        self.now_ms += 1;
    }

    fn deliver_line(&mut self, now: HostTime) {
        let mut line = self.pipeline.take_line_buffer();
        let RawSamples::F32(counts) = &mut line.counts else { unreachable!() };
        for (band, row) in line.bands.iter().zip(counts.chunks_mut(40)) {
            let number = usize::try_from(self.next_line).unwrap();
            row.copy_from_slice(self.counts.slice(s![number, band.0, ..]).as_slice().unwrap());
        }
        (line.number, line.exposed_at) =
            (LineNumber(self.next_line), HostTime::from_seconds(to_f64(self.next_line) / 500.0));
        self.pipeline.handle_line(line, now);
    }

    fn run_to_completion(&mut self) -> Vec<(SortOutcome, Option<RejectReason>)> {
        while !self.pipeline.is_done() {
            assert!(self.now_ms < 20_000, "the pipeline never finishes");
            self.step();
        }
        for (sent, blast) in &self.blasts {
            let impact_position = MOTION.position_at(*sent + Duration::from_millis(2 + 4));
            assert!(
                impact_position.0 <= blast.open.0 + 1e-6 && blast.open <= blast.latest_open,
                "{blast:?} is late"
            );
        }
        let counters = self.pipeline.counters();
        assert_eq!(counters.kernels, counters.accepted + counters.rejected + counters.missed);
        assert_eq!(counters.kernels, self.records.len() as u64);
        self.records
            .iter()
            .map(|record| (record.outcome, record.ejection.map(|ejection| ejection.reason)))
            .collect()
    }

    /// Returns whether a blast of `valve` covers the belt position of scan line `line`.
    fn is_blasted(&self, valve: usize, line: f64) -> bool {
        let position = Position(line + 100.0);
        self.blasts.iter().any(|(_, blast)| {
            blast.valves.contains(&valve) && blast.open <= position && position <= blast.close
        })
    }
}

const ACCEPTED: (SortOutcome, Option<RejectReason>) = (SortOutcome::Accepted, None);

fn rejected_for(reason: RejectReason) -> (SortOutcome, Option<RejectReason>) {
    (SortOutcome::Rejected, Some(reason))
}

#[test]
fn a_blast_covers_exactly_its_kernel() {
    let mut harness = PipelineHarness::new(&create_two_kernel_belt(), None);
    assert_eq!(harness.run_to_completion(), [ACCEPTED, rejected_for(RejectReason::Class)]);
    let [(_, blast)] = harness.blasts.as_slice() else { panic!("{:?}", harness.blasts) };
    assert_eq!(blast.valves, 2..3);
    assert_eq!([blast.open.0, blast.latest_open.0, blast.close.0], [124.5, 127.5, 132.5]);
    assert_eq!(blast.offset_s, -0.004);
}

#[test]
fn a_stalled_model_rejects_every_kernel_in_time() {
    // The first kernel's deadline is at 201 ms, 177 ms after the line that completes its blob.
    for (model_ms, outcomes) in [
        (170, [ACCEPTED, rejected_for(RejectReason::Class)]),
        (180, [rejected_for(RejectReason::Late); 2]),
        (u64::MAX, [rejected_for(RejectReason::Late); 2]),
    ] {
        let mut harness =
            PipelineHarness { model_ms, ..PipelineHarness::new(&create_two_kernel_belt(), None) };
        assert_eq!(harness.run_to_completion(), outcomes, "{model_ms} ms");
        assert_eq!(
            harness.is_blasted(0, 5.0) && harness.is_blasted(0, 11.0),
            outcomes[0] != ACCEPTED
        );
    }
}

#[test]
fn a_nan_in_the_spectrum_never_reaches_the_model() {
    let belt = SyntheticBelt::new(30, 40)
        .with_rectangle(5..12, 3..9, GOOD_SPECTRUM)
        .with_rectangle(8..9, 5..6, [0.5, f32::NAN, 0.5, 0.3]);
    let mut harness = PipelineHarness {
        model: |_| panic!("the model was called"),
        ..PipelineHarness::new(&belt, None)
    };
    assert_eq!(harness.run_to_completion(), [rejected_for(RejectReason::Error)]);
}

#[test]
fn a_model_failure_or_nan_output_rejects_the_kernel() {
    let models: [fn(&mut Vec<f32>); 2] =
        [|values| values.copy_from_slice(&[9.0, f32::NAN]), Vec::clear];
    for model in models {
        let mut harness =
            PipelineHarness { model, ..PipelineHarness::new(&create_two_kernel_belt(), None) };
        assert_eq!(harness.run_to_completion(), [rejected_for(RejectReason::Error); 2]);
    }
}

#[test]
fn an_unconfirmed_blast_is_a_miss() {
    for reported_fired in [Some(false), None] {
        let mut harness = PipelineHarness {
            reported_fired,
            ..PipelineHarness::new(&create_two_kernel_belt(), None)
        };
        assert_eq!(
            harness.run_to_completion(),
            [ACCEPTED, (SortOutcome::Missed, Some(RejectReason::Class))]
        );
    }
}

#[test]
fn a_kernel_inside_a_confirmed_blast_of_another_is_a_neighbour() {
    let belt = SyntheticBelt::new(30, 40)
        .with_rectangle(5..12, 11..14, GOOD_SPECTRUM)
        .with_rectangle(5..12, 16..19, BAD_SPECTRUM);
    assert_eq!(
        PipelineHarness::new(&belt, None).run_to_completion(),
        [rejected_for(RejectReason::Neighbour), rejected_for(RejectReason::Class)]
    );
    assert_eq!(
        PipelineHarness { reported_fired: Some(false), ..PipelineHarness::new(&belt, None) }
            .run_to_completion()[0],
        ACCEPTED
    );
}

#[test]
fn both_kernels_of_a_double_are_ejected_by_the_valve_of_their_lane() {
    let belt = SyntheticBelt::new(60, 40)
        .with_rectangle(21..26, 12..18, GOOD_SPECTRUM)
        .with_rectangle(33..38, 8..15, GOOD_SPECTRUM)
        .with_rectangle(44..50, 12..18, GOOD_SPECTRUM);
    let slots = Slots {
        lanes: 4,
        first_pixel: 0,
        lane_pixels: 10,
        pitch_mm: 20.0,
        pulse: false,
        offset_mm: 0.0,
    };
    let mut harness = PipelineHarness::new(&belt, Some(slots));
    assert_eq!(
        harness.run_to_completion(),
        [rejected_for(RejectReason::Double), rejected_for(RejectReason::Double), ACCEPTED]
    );
    assert!(
        harness.is_blasted(1, 23.0)
            && harness.is_blasted(1, 35.0)
            && !harness.is_blasted(0, 35.0)
            && !harness.is_blasted(1, 47.0)
    );
}

#[test]
fn lost_lines_are_purged_and_adjacent_kernels_are_rejected_as_cut() {
    let belt = SyntheticBelt::new(90, 40)
        .with_rectangle(5..12, 3..9, GOOD_SPECTRUM)
        .with_rectangle(20..28, 3..9, GOOD_SPECTRUM)
        .with_rectangle(70..77, 3..9, GOOD_SPECTRUM);
    for (lost_lines, piece_count) in [(23..24, 1), (22..26, 2), (28..40, 1), (14..20, 1)] {
        let mut harness =
            PipelineHarness { lost_lines: lost_lines.clone(), ..PipelineHarness::new(&belt, None) };
        let outcomes =
            [&[ACCEPTED][..], &vec![rejected_for(RejectReason::Cut); piece_count], &[ACCEPTED]]
                .concat();
        assert_eq!(harness.run_to_completion(), outcomes, "{lost_lines:?}");
        assert!(
            lost_lines
                .clone()
                .all(|line| (0..4).all(|valve| harness.is_blasted(valve, to_f64(line))))
        );
        assert_eq!(harness.pipeline.counters().lines_lost, lost_lines.end - lost_lines.start);
    }
}

#[test]
fn unscanned_belt_is_purged_at_its_deadline_and_no_blast_is_late() {
    let belt = SyntheticBelt::new(400, 40)
        .with_rectangle(50..57, 3..9, GOOD_SPECTRUM)
        .with_rectangle(380..387, 3..9, GOOD_SPECTRUM);
    let mut harness = PipelineHarness { stall_ms: 60..500, ..PipelineHarness::new(&belt, None) };
    assert_eq!(
        harness.run_to_completion(),
        [(SortOutcome::Missed, Some(RejectReason::Late)), ACCEPTED]
    );
    assert!(
        (31..150).all(|line| harness.is_blasted(3, to_f64(line))) && !harness.is_blasted(3, 200.0)
    );
}

#[test]
fn an_object_longer_than_the_nozzle_distance_is_ejected_over_its_full_length() {
    let mut harness = PipelineHarness::new(
        &SyntheticBelt::new(400, 40).with_rectangle(10..350, 22..26, GOOD_SPECTRUM),
        None,
    );
    assert_eq!(harness.run_to_completion(), [rejected_for(RejectReason::Oversize)]);
    assert!((10..350).all(|line| harness.is_blasted(2, to_f64(line)) && !harness.is_blasted(1, to_f64(line))));
}

#[test]
fn a_stop_counts_blasts_that_never_fired_as_missed() {
    let mut harness = PipelineHarness::new(&create_two_kernel_belt(), None);
    (0..80).for_each(|_| harness.step());
    harness.pipeline.stop(None);
    let outcomes: Vec<_> = harness.pipeline.drain_records().map(|record| record.outcome).collect();
    assert_eq!(outcomes, [SortOutcome::Accepted, SortOutcome::Missed]);
}

#[test]
fn the_pipeline_does_not_allocate_after_warm_up() {
    let belt = (0..100).fold(SyntheticBelt::new(2000, 40), |belt, row| {
        belt.with_rectangle(20 * row + 2..20 * row + 9, 3..9, GOOD_SPECTRUM).with_rectangle(
            20 * row + 5..20 * row + 14,
            22..28,
            BAD_SPECTRUM,
        )
    });
    let mut harness = PipelineHarness::new(&belt, None);
    (0..1000).for_each(|_| harness.step());
    assert_eq!(count_allocator_calls(|| (0..2500).for_each(|_| harness.step())), 0);
    assert_eq!(harness.run_to_completion().len(), 200);
}

/// The valve range and the `[open, close]` positions of each blast.
type BlastExtents = Vec<(Range<usize>, [f64; 2])>;

fn run_with_nozzles(
    belt: &SyntheticBelt,
    configure_nozzles: impl FnOnce(&mut Nozzles),
) -> (BlastExtents, PipelineHarness) {
    let mut harness = PipelineHarness::with_options(belt, None, "", configure_nozzles);
    harness.run_to_completion();
    (
        harness
            .blasts
            .iter()
            .map(|(_, blast)| (blast.valves.clone(), [blast.open.0, blast.close.0]))
            .collect(),
        harness,
    )
}

#[test]
fn lead_trail_neighbours_and_min_pulse_extend_a_blast() {
    let shape = |shape| {
        run_with_nozzles(&create_two_kernel_belt(), |nozzles| nozzles.blast_profile = shape).0
    };
    assert_eq!(
        shape(BlastProfile { lead_mm: 2.0, trail_mm: 3.0, ..BlastProfile::default() }),
        [(2..3, [122.5, 135.5])]
    );
    assert_eq!(
        shape(BlastProfile { neighbour_count: 2, ..BlastProfile::default() }),
        [(0..4, [124.5, 132.5])]
    );
    assert_eq!(
        shape(BlastProfile { min_pulse: Duration::from_millis(40), ..BlastProfile::default() }),
        [(2..3, [118.5, 138.5])]
    );
}

#[test]
fn close_blasts_merge_into_one_cycle_of_their_valve() {
    let belt = SyntheticBelt::new(40, 40)
        .with_rectangle(5..12, 22..28, BAD_SPECTRUM)
        .with_rectangle(14..20, 25..33, BAD_SPECTRUM);
    let (blasts, harness) = run_with_nozzles(&belt, |nozzles| {
        nozzles.blast_profile.merge_gap = Duration::from_millis(6)
    });
    assert_eq!(blasts, [(2..3, [104.5, 111.5]), (2..3, [110.0, 119.5]), (3..4, [113.5, 119.5])]);
    assert_eq!(harness.pipeline.valve_cycles(), [0, 0, 1, 1]);
    assert_eq!(run_with_nozzles(&belt, |_| {}).1.pipeline.valve_cycles(), [0, 0, 2, 1]);
}

#[test]
fn a_graded_kernel_is_ejected_at_its_outlet_unless_it_is_uncertain() {
    let belt = SyntheticBelt::new(60, 40)
        .with_rectangle(5..12, 3..9, GOOD_SPECTRUM)
        .with_rectangle(25..33, 22..28, BAD_SPECTRUM)
        .with_rectangle(40..46, 0..6, GOOD_SPECTRUM);
    let mut harness = PipelineHarness::with_options(
        &belt,
        None,
        "[[decision.grades]]\nclasses = ['good']\nthreshold = 0.9",
        |nozzles| {
            nozzles.distances_mm.push(130.0);
            nozzles.delays.extend_from_within(..);
        },
    );
    assert_eq!(
        harness.run_to_completion(),
        [
            rejected_for(RejectReason::Class),
            rejected_for(RejectReason::Class),
            rejected_for(RejectReason::Cut)
        ]
    );
    let blasts: Vec<_> =
        harness.blasts.iter().map(|(_, blast)| (blast.valves.start, blast.open.0)).collect();
    assert_eq!(blasts, [(4, 134.5), (2, 124.5), (0, 139.5)]);
    assert_eq!(harness.pipeline.counters().outlets, [2, 1, 0]);
}
