//! Randomised fault injection in virtual time. A random seed reproduces a failure:
//! `FAULT_SEEDS=17..18 cargo test any_faults`.

mod checker;
mod silent;

use std::sync::Mutex;
use std::{env, thread};

use checker::{InvariantViolation, Violation, check_invariants};
use fastrand::Rng;
use seedsort_core::error::Result;
use seedsort_core::sorting::{Blast, BlastReport, LinkTiming};
use seedsort_core::units::HostTime;
use seedsort_devices::ejector::Ejector;
use seedsort_supervisor::{Command, EjectorEvent, EjectorSetpoint, State};
use silent::SilentFault;

use crate::support::simulation::{Simulation, SimulationResult, add_belt_rule};

const RUN_DURATION_S: f64 = 1.5;
/// Seeds added to every run, for rare cases: a purge that starts late on a slow link, a start while
/// no lines arrive, and a status that is older than the previous one.
const REGRESSION_SEEDS: [u64; 4] = [19_389, 84_053, 23_033, 106_806];

/// A narrow, fast belt with 40% bad seed.
const LINE_OVERRIDES: &str = "belt.speed_mm_s = 1000\nbelt.pixel_mm = 1\nejector.valves = 10\n\
                    [simulator]\nspeed_mm_s = 1000\npixel_mm = 1\npixels = 50\nvalves = 10\nkernels_per_second = 70\nbad_share = 0.4\n";

fn generate_scenario(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let mut sample_uniform = |low: f64, high: f64| low + (high - low) * rng.f64();
    let mut sample_intervals = |probability: f64, max_duration_s: f64| {
        let occurs = sample_uniform(0.0, 1.0) < probability;
        let start_s = sample_uniform(0.1, RUN_DURATION_S);
        let interval = [start_s, start_s + max_duration_s * sample_uniform(0.0, 1.0).powi(3)];
        format!("{:?}", &[interval][..usize::from(occurs)])
    };
    let lines = sample_intervals(0.6, 0.3);
    let model = sample_intervals(0.5, 0.5);
    let link = sample_intervals(0.3, 0.3);
    let reboots = if sample_uniform(0.0, 1.0) < 0.25 {
        vec![sample_uniform(0.1, RUN_DURATION_S)]
    } else {
        vec![]
    };
    let [drop, duplicate, corrupt, delay] = [(); 4].map(|()| sample_uniform(-0.1, 0.25).max(0.0));
    let flight_ms = sample_uniform(-20.0, 20.0).max(0.0);
    let mut encoder = "";
    let mut ramps = Vec::new();
    let mut at_s = 0.0;
    if sample_uniform(0.0, 1.0) < 0.8 {
        encoder = "belt.encoder.counts_per_mm = 20";
        for to_mm_s in [sample_uniform(-300.0, 1000.0).max(0.0), sample_uniform(300.0, 1000.0)] {
            let from_s = at_s + sample_uniform(0.05, 0.5);
            let duration_s = sample_uniform(0.25, 0.5);
            ramps.push(format!("{{at_s = {from_s}, over_s = {duration_s}, to_mm_s = {to_mm_s}}}"));
            at_s = from_s + duration_s;
        }
    }
    format!(
        "{encoder}\nbelt.flight_ms = {flight_ms}\n{LINE_OVERRIDES}seed = {seed}\nflight_ms = {flight_ms}\nramps = [{}]\n[simulator.faults]\n\
         drop_share = {drop}\nduplicate_share = {duplicate}\ncorrupt_share = {corrupt}\ndelay_share = {delay}\ndelay_ms = {}\n\
         line_delay_ms = {}\nencoder_jitter_mm = 0.05\nclock_drift_ppm = {}\nreboots_s = {reboots:?}\n\
         lines_lost_s = {lines}\nmodel_stalled_s = {model}\nlink_down_s = {link}\n",
        ramps.join(", "),
        sample_uniform(1.0, 120.0),
        sample_uniform(0.0, 5.0),
        sample_uniform(-100.0, 100.0),
    )
}

/// Seeds for a rare silent fault case: scan lines stop while the belt is dark.
const SILENT_FAULT_REGRESSION_SEEDS: [u64; 2] = [5_377, 6_125];

/// Returns the silent fault for `seed`. Half of the seeds have none.
fn get_silent_fault(seed: u64) -> SilentFault {
    if REGRESSION_SEEDS.contains(&seed) {
        SilentFault::default()
    } else {
        SilentFault::from_random_seed(seed)
    }
}

fn create_simulation(seed: u64) -> Simulation {
    let silent_fault = get_silent_fault(seed);
    let seconds = if silent_fault.is_long { 2.0 * RUN_DURATION_S + 0.5 } else { RUN_DURATION_S };
    Simulation::with_layers(
        seconds,
        &[&generate_scenario(seed), &silent_fault.settings],
        |recipe| {
            if silent_fault.has_belt_rule {
                add_belt_rule(recipe);
            }
        },
    )
}

/// Runs with an operator who clears faults and restarts as soon as the state allows it.
fn run_with_auto_restart(simulation: Simulation) -> SimulationResult {
    simulation.run_with_operator(|controller, status| match status.state {
        State::Aborted => drop(controller.send_command(Command::Clear)),
        State::Stopped | State::Holding | State::Held if status.seconds < RUN_DURATION_S => {
            drop(controller.send_command(Command::Start))
        }
        _ => {}
    })
}

/// Counts over all runs.
#[derive(Debug, Default)]
struct Totals {
    runs: u64,
    aborted_runs: u64,
    kernels: u64,
    rejected: u64,
    missed: u64,
    false_negatives: u64,
}

impl Totals {
    fn add_run(&mut self, result: &SimulationResult, false_negative_count: usize) {
        let counters = result.summary.counters;
        self.runs += 1;
        self.aborted_runs +=
            u64::from(result.statuses.iter().any(|status| status.state == State::Aborted));
        self.kernels += counters.kernels;
        self.rejected += counters.rejected;
        self.missed += counters.missed;
        self.false_negatives += false_negative_count as u64;
    }
}

#[test]
fn invariants_hold_under_any_faults() {
    let range = env::var("FAULT_SEEDS").unwrap_or("0..1000".to_owned());
    let (first, end) = range.split_once("..").unwrap();
    let seeds = Mutex::new(
        (first.parse::<u64>().unwrap()..end.parse().unwrap())
            .chain(REGRESSION_SEEDS)
            .chain(SILENT_FAULT_REGRESSION_SEEDS),
    );
    let totals = Mutex::new(Totals::default());
    let failures = Mutex::new(Vec::new());
    let next_seed = || seeds.lock().unwrap().next();
    let run_seeds = || {
        while let Some(seed) = next_seed() {
            let result = run_with_auto_restart(create_simulation(seed));
            let check = check_invariants(&result);
            if let Some(Violation { kind, detail }) = check.violations.first() {
                let settings = get_silent_fault(seed).settings;
                let message = format!("seed {seed}, {settings:?}: {kind:?}: {detail}");
                failures.lock().unwrap().push(message);
            }
            totals.lock().unwrap().add_run(&result, check.false_negative_count);
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(run_seeds);
        }
    });
    let failures = failures.into_inner().unwrap();
    let totals = totals.into_inner().unwrap();
    println!("{totals:?}");
    assert!(
        failures.is_empty(),
        "{} seeds failed:\n{}",
        failures.len(),
        failures[..failures.len().min(40)].join("\n")
    );
    // A line that never sorts would also violate no invariant.
    if totals.runs >= 100 {
        assert!(totals.rejected > 10 * totals.runs && totals.rejected > 3 * totals.missed);
        assert!(totals.missed > 0 && totals.aborted_runs > totals.runs / 10);
        assert!(totals.false_negatives * 500 < totals.rejected);
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum InjectedBug {
    FiresLate,
    NeverClosesValve,
    /// Drops every fifth blast, and reports it as fired.
    ForgesReports,
    /// Stops updating with the outputs on, as after `kill -9`, with a very long board watchdog.
    NeverStops,
    /// Sets `product_ok` whenever air is enabled, regardless of the camera's state.
    ProductOkWithoutEvidence,
    /// The feed permit stays on through a fault or a hold.
    KeepsFeeding,
}

struct FaultyEjector {
    inner: Box<dyn Ejector>,
    bug: InjectedBug,
    forged_events: Vec<EjectorEvent>,
}

impl Ejector for FaultyEjector {
    fn timing(&self) -> LinkTiming {
        self.inner.timing()
    }

    fn update_setpoint(&mut self, mut setpoint: EjectorSetpoint) {
        let output_command = &mut setpoint.output_command;
        output_command.product_ok |=
            self.bug == InjectedBug::ProductOkWithoutEvidence && output_command.air;
        output_command.feed |= self.bug == InjectedBug::KeepsFeeding;
        if self.bug != InjectedBug::NeverStops || setpoint.issued_at.seconds() < 1.0 {
            self.inner.update_setpoint(setpoint);
        }
    }

    fn send(&mut self, blast: Blast) {
        match self.bug {
            InjectedBug::FiresLate => {
                self.inner.send(Blast { offset_s: blast.offset_s + 0.006, ..blast })
            }
            InjectedBug::NeverClosesValve => {
                self.inner.send(Blast { close: blast.close + 1e5, ..blast })
            }
            InjectedBug::ForgesReports if blast.id.0.is_multiple_of(5) => self
                .forged_events
                .push(EjectorEvent::Report(BlastReport { blast: blast.id, fired: true })),
            _ => self.inner.send(blast),
        }
    }

    fn poll(&mut self, now: HostTime) -> Option<EjectorEvent> {
        self.forged_events.pop().or_else(|| self.inner.poll(now))
    }

    fn stop(&mut self, now: HostTime) -> Result<()> {
        if self.bug == InjectedBug::NeverStops { Ok(()) } else { self.inner.stop(now) }
    }
}

#[test]
fn checker_detects_injected_bugs() {
    let list_violations = |result: &SimulationResult| {
        Vec::from_iter(check_invariants(result).violations.iter().map(|violation| violation.kind))
    };
    let belt_stop_overrides = "ramps = [{at_s = 0.8, over_s = 0.1, to_mm_s = 0}]";
    let with_fault = |fault: &str| format!("{LINE_OVERRIDES}faults.{fault}");
    let failing_valves =
        format!("ejector.duty_limit = 0.01\nejector.duty_burst_ms = 1\n{LINE_OVERRIDES}");
    for (bug, overrides, violation) in [
        (
            InjectedBug::ProductOkWithoutEvidence,
            with_fault("camera_frozen_s = [[0.5, 0.8]]"),
            InvariantViolation::ProductOkOverUnsortedBelt,
        ),
        (
            InjectedBug::ProductOkWithoutEvidence,
            failing_valves.clone(),
            InvariantViolation::ProductOkOverUnsortedBelt,
        ),
        (
            InjectedBug::ForgesReports,
            LINE_OVERRIDES.to_owned(),
            InvariantViolation::ProductOkOverUnsortedBelt,
        ),
        (
            InjectedBug::KeepsFeeding,
            with_fault("lamp_off_s = [[0.5, 9]]"),
            InvariantViolation::UnboundedDamage,
        ),
        (
            InjectedBug::KeepsFeeding,
            with_fault("overfeed_s = [[0.3, 9]]"),
            InvariantViolation::UnboundedDamage,
        ),
        (InjectedBug::KeepsFeeding, failing_valves, InvariantViolation::UnboundedDamage),
        (InjectedBug::FiresLate, LINE_OVERRIDES.to_owned(), InvariantViolation::LateBlast),
        (
            InjectedBug::NeverClosesValve,
            format!("{LINE_OVERRIDES}{belt_stop_overrides}"),
            InvariantViolation::ValveLeftOpen,
        ),
        (
            InjectedBug::ForgesReports,
            LINE_OVERRIDES.to_owned(),
            InvariantViolation::BadKernelUncounted,
        ),
        (
            InjectedBug::NeverStops,
            format!("ejector.watchdog_ms = 60000\n{LINE_OVERRIDES}"),
            InvariantViolation::FeedLeftOn,
        ),
    ] {
        let mut simulation = Simulation::new(RUN_DURATION_S, &overrides);
        simulation.sorter.ejector = Box::new(FaultyEjector {
            inner: simulation.sorter.ejector,
            bug,
            forged_events: Vec::new(),
        });
        // Operator restarts would legitimately turn the feed on.
        let result = if bug == InjectedBug::KeepsFeeding {
            simulation.run()
        } else {
            run_with_auto_restart(simulation)
        };
        assert!(list_violations(&result).contains(&violation), "{bug:?} with {overrides}");
    }

    let run_without_bug = || run_with_auto_restart(Simulation::new(RUN_DURATION_S, LINE_OVERRIDES));
    assert_eq!(list_violations(&run_without_bug()), []);
    let mut undercounted = run_without_bug();
    let mut double_counted = run_without_bug();
    undercounted.summary.counters.rejected -= 1;
    double_counted.records[6].geometry = double_counted.records[5].geometry.clone();
    assert!(
        list_violations(&undercounted).contains(&InvariantViolation::CounterMismatch)
            && list_violations(&double_counted).contains(&InvariantViolation::CounterMismatch)
    );
}
