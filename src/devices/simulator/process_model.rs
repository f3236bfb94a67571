//! Tracks simulated seeds from the feeder to the end of the belt, and records their outcomes.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use firmware_interface::Outputs;
use seedsort_core::error::{Result, check_range};
use serde::Serialize;

use super::air_jet::{AirPulse, find_deflecting_bar};
use super::feeder::Feeder;
use super::seed::{MAX_RADIUS_MM, Material, Seed};
use super::{Belt, SimulatorConfig};

/// The maximum delay from the start of the camera to the start of the feeder.
const MAX_STARTUP_DELAY_S: f64 = 0.1;
const UNDERSIZED_SCALE: f64 = 1.0 / 3.0;
/// Reserved for the seeds and air pulses on the belt, since the board runs on the control thread.
const BELT_CAPACITY: usize = 256;

/// The true outcome counts of a simulation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct GroundTruth {
    /// The number of bad objects.
    pub bad: u64,
    /// The number of bad objects that the reject bar deflected.
    pub bad_removed: u64,
    /// The number of good kernels.
    pub good: u64,
    /// The number of good kernels that the reject bar deflected.
    pub good_lost: u64,
    /// The number of objects, good or bad, that were deflected to a grade's outlet.
    #[serde(skip_serializing_if = "is_zero")]
    pub graded: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// A complete record of a simulation, for invariant checkers.
#[derive(Debug, Clone, Default)]
pub struct SimulationTrace {
    /// Each seed, with the index of the bar that deflected it.
    pub seeds: Vec<(Seed, Option<usize>)>,
    /// Every valve opening.
    pub air_pulses: Vec<AirPulse>,
    /// Each change of the feed permit or `product_ok`, with its time.
    pub signals: Vec<(f64, Outputs)>,
}

/// The state of the simulated feeder, belt and air jets.
pub struct ProcessModel {
    /// The simulator's configuration.
    pub config: SimulatorConfig,
    /// The belt's motion profile.
    pub belt: Belt,
    /// The outcome counts of the seeds that have passed the last bar.
    pub ground_truth: GroundTruth,
    /// The trace, which is recorded only if this is `Some`.
    pub trace: Option<SimulationTrace>,
    /// The cross-belt range, from the image edge, of a stationary white card on the scan line.
    pub card_mm: Option<Range<f64>>,
    feeder: Feeder,
    /// The next seed from `feeder`.
    next_seed: Option<Seed>,
    /// The belt position at which the feed began. At most `length_mm` is fed from there.
    origin_mm: Option<f64>,
    length_mm: f64,
    /// The belt position beyond which nothing is fed, regardless of `origin_mm`.
    end_mm: f64,
    seeds: VecDeque<Seed>,
    /// The number of seeds that precede the first element of `seeds`.
    finalized_count: usize,
    outputs: Outputs,
    air_pulses: Vec<AirPulse>,
}

/// A `ProcessModel` shared between the simulated cameras and board.
#[derive(Clone)]
pub struct SharedProcessModel(Arc<Mutex<ProcessModel>>);

impl SharedProcessModel {
    /// Creates a process with an empty belt and all outputs off.
    pub fn new(config: &SimulatorConfig) -> Self {
        let mut feeder = Feeder::new(config);
        Self(Arc::new(Mutex::new(ProcessModel {
            config: config.clone(),
            belt: Belt::new(config),
            ground_truth: GroundTruth::default(),
            trace: None,
            card_mm: None,
            next_seed: feeder.next(),
            feeder,
            origin_mm: None,
            length_mm: f64::MAX,
            end_mm: f64::MAX,
            seeds: VecDeque::with_capacity(BELT_CAPACITY),
            finalized_count: 0,
            outputs: Outputs::default(),
            air_pulses: Vec::with_capacity(BELT_CAPACITY),
        })))
    }

    /// Locks the process. Panics if the mutex is poisoned.
    pub fn lock(&self) -> MutexGuard<'_, ProcessModel> {
        self.0.lock().expect("the simulator panicked")
    }
}

impl ProcessModel {
    /// Sets the feeder's `bad_fraction`. Fails unless it is from 0 to 1.
    pub fn fill_hopper(&mut self, bad_fraction: f64) -> Result<()> {
        check_range("the fraction of bad seed", bad_fraction, 0.0, 1.0)?;
        self.feeder.config.bad_fraction = bad_fraction;
        // The pre-generated seed is from the previous mixture.
        self.next_seed = self.feeder.next();
        Ok(())
    }

    /// Limits the feed so that a camera running from `start_s` to `end_s` scans the last kernel.
    pub(super) fn limit_feed(&mut self, start_s: f64, end_s: f64) {
        let clearance_mm = self.config.feeder_to_camera_mm
            + 2.0 * MAX_RADIUS_MM
            + self.config.slots.map_or(0.0, |slots| slots.pitch_mm);
        self.length_mm = self.belt.position_mm_at(end_s - MAX_STARTUP_DELAY_S)
            - self.belt.position_mm_at(start_s)
            - clearance_mm;
        self.end_mm = self.belt.position_mm_at(end_s) - 2.0 * MAX_RADIUS_MM;
    }

    /// Places one sound kernel at the centre of the belt under the feeder, as an operator would.
    pub fn drop_kernel(&mut self, time_s: f64) {
        let mut seed =
            Seed::generate(&mut Rng::with_seed(self.finalized_count as u64), Material::Sound);
        seed.across_mm = self.config.width_mm() / 2.0;
        seed.along_mm = self.belt.position_mm_at(time_s) + self.config.feeder_to_camera_mm;
        self.seeds.push_back(seed);
    }

    /// Returns the seeds on the belt from `first_index` on, and the index after the last one.
    pub(super) fn get_seeds_from(
        &self,
        first_index: usize,
    ) -> (impl Iterator<Item = &Seed>, usize) {
        (
            self.seeds.range(first_index.saturating_sub(self.finalized_count)..),
            self.finalized_count + self.seeds.len(),
        )
    }

    /// Applies the board's `outputs` at `time_s`.
    pub(super) fn set_outputs(&mut self, outputs: Outputs, time_s: f64) {
        self.advance_to(time_s);
        for valve in outputs.valves.symmetric_difference(self.outputs.valves) {
            match self
                .air_pulses
                .iter_mut()
                .rfind(|pulse| pulse.valve == valve && pulse.interval_s.end.is_infinite())
            {
                Some(pulse) => {
                    pulse.close(time_s, &self.config, &self.belt);
                    if let Some(trace) = &mut self.trace {
                        trace.air_pulses.push(pulse.clone());
                    }
                }
                None => {
                    self.air_pulses.push(AirPulse::open(valve, time_s, &self.config, &self.belt))
                }
            }
        }
        if let Some(trace) = &mut self.trace
            && (outputs.feed != self.outputs.feed || outputs.product_ok != self.outputs.product_ok)
        {
            trace.signals.push((time_s, outputs));
        }
        self.outputs = outputs;
    }

    /// Feeds the belt while permitted, and finalises the kernels that have passed the last bar.
    pub(super) fn advance_to(&mut self, time_s: f64) {
        let under_feeder_mm = self.belt.position_mm_at(time_s) + self.config.feeder_to_camera_mm;
        if self.outputs.feed {
            let pitch_mm = self.config.slots.map(|slots| slots.pitch_mm);
            self.origin_mm.get_or_insert(
                pitch_mm.map_or(under_feeder_mm, |pitch| (under_feeder_mm / pitch).ceil() * pitch),
            );
        }
        if let Some(origin_mm) = self.origin_mm {
            let fed_mm = (under_feeder_mm.min(self.end_mm) - origin_mm).min(self.length_mm);
            while let Some(mut seed) = self.next_seed.take_if(|seed| seed.along_mm < fed_mm) {
                let faults = &self.config.faults;
                self.feeder.is_overfeeding = faults.overfeed_s.contains(time_s);
                self.next_seed = self.feeder.next();
                seed.along_mm += origin_mm;
                if faults.undersized_s.contains(time_s) {
                    seed.scale(UNDERSIZED_SCALE);
                }
                if self.outputs.feed && !faults.hopper_empty_s.contains(time_s) {
                    self.seeds.push_back(seed);
                }
            }
        }
        let margin_mm = MAX_RADIUS_MM + 6.0 * self.config.scatter_mm + 1.0;
        let last_bar_mm = self.config.bar_distances_mm().fold(0.0, f64::max);
        let cutoff_mm = self.belt.position_mm_at(time_s - self.config.flight_ms / 1e3)
            - last_bar_mm
            - margin_mm;
        self.finalize_seeds_before(cutoff_mm);
        self.air_pulses.retain(|pulse| pulse.along_mm.end > cutoff_mm - margin_mm);
    }

    /// Ends the run by finalising every seed that is still on the belt.
    pub fn drain_belt(&mut self) {
        self.finalize_seeds_before(f64::MAX);
        let open_pulses =
            self.air_pulses.drain(..).filter(|pulse| pulse.interval_s.end.is_infinite());
        if let Some(trace) = &mut self.trace {
            trace.air_pulses.extend(open_pulses);
        }
    }

    fn finalize_seeds_before(&mut self, along_mm: f64) {
        while let Some(seed) = self.seeds.pop_front_if(|seed| seed.along_mm < along_mm) {
            let bar = find_deflecting_bar(&seed, &self.air_pulses, &self.config);
            let ground_truth = &mut self.ground_truth;
            ground_truth.graded += u64::from(bar > Some(0));
            let is_removed = bar == Some(0);
            if seed.is_bad {
                ground_truth.bad += 1;
                ground_truth.bad_removed += u64::from(is_removed);
            } else {
                ground_truth.good += 1;
                ground_truth.good_lost += u64::from(is_removed);
            }
            self.finalized_count += 1;
            if let Some(trace) = &mut self.trace {
                trace.seeds.push((seed, bar));
            }
        }
    }
}
